"""The search for a faster model: changes to its graph outside, episodes on its kernels inside."""
