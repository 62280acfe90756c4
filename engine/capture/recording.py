"""Runs a program under the recorders, and stores what they saw."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from modelblaster.engine.capture import store
from modelblaster.engine.capture.definitions import Locator
from modelblaster.engine.capture.files import ProgramFiles
from modelblaster.engine.capture.format import FORMAT, Capture
from modelblaster.engine.capture.spooled import read_spool
from modelblaster.engine.capture.trimming import within
from modelblaster.engine.errors import InputError
from modelblaster.targets.capture.building import INSTALL_COMPILER, RecorderError
from modelblaster.targets.capture.running import handling_signals, has_nvidia_driver, recording, run_program


def record(
    command: Sequence[str], cap: int, kernel: str | None = None, *, output_apart: bool = False
) -> tuple[Capture, store.Stored | None]:
    """Nothing is stored if no kernel ran. With `kernel`, only its buffers are kept."""
    folder, started = Path.cwd(), datetime.now(UTC).isoformat(timespec="milliseconds")
    files = ProgramFiles(command, folder)
    # With a library's kernels left out, the room for contents goes to the user's.
    names = files.cuda_names() if has_nvidia_driver() else ()
    with store.spool() as spool, handling_signals(lambda *_: None):  # a second Ctrl-C must not lose the recording
        (spool / "names").write_text("\n".join(names))
        try:
            with recording(spool, cap, kernel) as environment:
                status = _run(command, environment, output_apart)
        except RecorderError as error:
            raise InputError(f"{error}; to fix it: {INSTALL_COMPILER}") from None
        kernels, warnings = read_spool(spool)
        locator = Locator(files, spool, kernels)
        kernels = within(cap, [locator.located(each) for each in kernels])
        capture = Capture(FORMAT, tuple(command), str(folder), started, status, tuple(kernels), tuple(warnings))
        if not kernels:
            return capture, None
        stored = store.keep(capture, spool)
    for old in store.superseded_by(stored):
        store.forget(old.id)
    return capture, stored


def _run(command: Sequence[str], environment: dict[str, str], output_apart: bool) -> int:
    try:
        return run_program(command, environment, output_apart=output_apart)
    except OSError as error:
        is_here = isinstance(error, FileNotFoundError) and "/" not in command[0] and Path(command[0]).is_file()
        advice = f"; for the one in this folder, write ./{command[0]}" * is_here
        raise InputError(f"cannot run {command[0]}: {error.strerror}{advice}") from None
