"""Attention on dense keys and values, and the online softmax that its variants share."""
