"""The recorders that `capture` loads into the user's program, and the running of that program."""
