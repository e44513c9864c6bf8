"""Matrix products of dense, quantized and scaled factors."""
