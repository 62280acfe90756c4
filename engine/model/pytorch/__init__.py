"""What runs in the model worker. Nothing outside this folder imports torch."""
