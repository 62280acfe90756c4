"""Real launches of the user's program: storing them, and making workloads of them."""
