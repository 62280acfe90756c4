"""What the search does and finds, a line each, for MODELBLASTER_DEBUG=1."""

import os
import sys
import time
import traceback

from modelblaster.engine.episode import workshop
from modelblaster.engine.errors import DEBUG

_STARTED = time.monotonic()


def note(message: str) -> None:
    if os.environ.get(DEBUG):
        print(f"[{time.monotonic() - _STARTED:6.1f}] {message}", file=sys.stderr, flush=True)


def our_fault(error: Exception) -> str:
    """Of an exception that should cost one candidate, and not the run."""
    note("".join(traceback.format_exception(error)))
    return workshop.our_fault(error)
