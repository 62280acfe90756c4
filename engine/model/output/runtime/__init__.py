"""What `model_new.py` runs on. These files are copied beside it, and need no ModelBlaster there."""
