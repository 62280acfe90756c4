"""Changes to a model that may make it faster, a file each."""
