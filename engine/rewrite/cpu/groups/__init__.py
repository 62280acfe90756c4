"""Runs a whole work-group in one work-item: the code between two barriers becomes a loop over the others."""
