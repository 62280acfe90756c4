"""Judging on a device that is in another machine."""
