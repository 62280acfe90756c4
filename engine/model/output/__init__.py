"""The folder that a user gets for a model: `model_new.py`, its kernels, the original and a small runtime."""
