"""What a graph's function sees and calls while it is traced."""
