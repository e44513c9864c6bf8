"""A paged cache of keys and values, and attention over it."""
