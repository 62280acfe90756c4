"""The files that a model may come in, each read into a `Problem` without running any of it."""
