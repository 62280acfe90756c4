"""Python files that hold a PyTorch model. They are only parsed here; an episode's process runs them."""
