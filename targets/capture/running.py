"""Runs the user's program as a shell would, with the recorders loaded into it and into all that it starts."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from modelblaster.targets.capture.building import recorder
from modelblaster.targets.capture.cupti import cupti_libraries
from modelblaster.targets.language import Language

_ENDING = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)


@contextmanager
def recording(spool: Path, cap: int, kernel: str | None = None) -> Iterator[dict[str, str]]:
    """The environment in which a program is recorded. With `kernel`, no other's buffers are copied."""
    # LD_PRELOAD has no way to quote a space or a colon, so the libraries are given plain names.
    plain = tempfile.gettempdir() if not set(" :") & set(tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="modelblaster-", dir=plain) as folder:
        opencl = Path(folder, "opencl-recorder.so")
        opencl.symlink_to(recorder(Language.OPENCL))
        environment = dict(os.environ) | {
            "MODELBLASTER_SPOOL": os.fspath(spool),
            "MODELBLASTER_SPOOL_CAP": str(cap),
            "MODELBLASTER_SPOOL_KERNEL": (kernel or "").rpartition("::")[2],
            "MODELBLASTER_SPOOL_CUPTI": "\n".join(map(os.fspath, cupti_libraries())),
            "CUDA_INJECTION64_PATH": os.fspath(recorder(Language.CUDA)),
            "PYOPENCL_NO_CACHE": "1",  # a program built from its cache has no source
        }
        added = {"LD_PRELOAD": opencl, "OPENCL_LAYERS": opencl, "ASAN_OPTIONS": "verify_asan_link_order=0"}
        for name, value in added.items():
            environment[name] = ":".join(filter(None, (environment.get(name), str(value))))
        yield environment


def run_program(command: Sequence[str], environment: dict[str, str], *, output_apart: bool = False) -> int:
    """Its exit status, or 128 plus the signal that ended it. Raises `OSError` if it cannot be started.

    A signal is for the program to act on, so what was recorded until then is kept.
    With `output_apart`, its standard output goes to our standard error.
    """
    sys.stdout.flush()
    program = subprocess.Popen(command, env=environment, stdout=sys.stderr if output_apart else None, close_fds=False)

    def forward(number: int, _frame: object) -> None:
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_terminal():  # which has told it already
            program.send_signal(number)

    with handling_signals(forward):
        status = program.wait()
    return status if status >= 0 else 128 - status


@contextmanager
def handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Those that would end us. One that is ignored, as under `nohup`, stays so, and the program inherits that."""
    heeded = (number for number in _ENDING if signal.getsignal(number) is not signal.SIG_IGN)
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def has_nvidia_driver() -> bool:
    return any(Path(each).exists() for each in ("/dev/nvidiactl", "/dev/dxg"))


def _has_the_terminal() -> bool:
    try:
        with Path(os.ctermid()).open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
