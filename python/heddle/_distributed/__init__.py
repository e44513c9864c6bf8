"""Tensors and graphs that are spread over ranks and memories."""
