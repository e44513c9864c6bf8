"""Products in which each token chooses its weights: experts and adapters."""
