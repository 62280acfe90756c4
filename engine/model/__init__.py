"""Whole PyTorch models: from an exported graph to kernels, and the loop that chooses between ways of running it."""
