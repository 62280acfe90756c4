"""Reads threads that work together, through shared memory or shuffles, as threads that work alone."""
