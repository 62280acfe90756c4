"""Many files in one run: a journal to resume from, and the means to spread them over a Ray cluster."""
