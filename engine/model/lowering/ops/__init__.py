"""The formula of each ATen operation."""
