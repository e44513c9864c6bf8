"""Graph IR as text. A `Builder` has a method for each op, on `Node`s with symbolic sizes."""
