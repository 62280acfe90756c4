"""A RISC-V board with no Python and no compiler: functions are built and checked here, and timed there."""
