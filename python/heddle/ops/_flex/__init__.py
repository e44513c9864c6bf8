"""Attention with the user's own mask and score functions."""
