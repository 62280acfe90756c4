"""`modelblaster capture`. Standard output is the program's, so the ranking goes to standard error."""

import os
import shlex
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from modelblaster.engine.capture.finding import percent
from modelblaster.engine.capture.format import Call, Capture, Kernel
from modelblaster.engine.capture.recording import record
from modelblaster.engine.capture.store import Stored, captures, forget
from modelblaster.engine.capture.trimming import chosen, lacks_contents
from modelblaster.engine.errors import InputError
from modelblaster.engine.figures import duration
from modelblaster.server.cli.output import complain, counted, print_json, say, say_table

_MOST_ROWS = 20
_NOTHING = "the program launched no OpenCL or CUDA kernel that could be seen, so nothing is stored"


def run(arguments: Namespace) -> int:
    command = arguments.program[arguments.program[:1] == ["--"] :]
    if command and (arguments.list or arguments.forget):
        raise InputError("--list and --forget take no program")
    if arguments.forget:
        return _forget(arguments.forget, arguments.json)
    if arguments.list:
        return _list(arguments.json)
    if not command:
        raise InputError("name the program to run: modelblaster capture -- PROGRAM [ARGUMENT ...]")
    capture, stored = record(command, arguments.max_size, arguments.kernel, output_apart=arguments.json)
    for warning in (*capture.warnings, *([] if stored else [_NOTHING])):
        complain(warning)
    if stored and arguments.kernel and not any(arguments.kernel in each.name for each in capture.kernels):
        complain(f"the program launched no kernel called `{arguments.kernel}`, so no contents are kept")
    if arguments.json:
        print_json(_document(capture, stored))
    elif stored:
        with redirect_stdout(sys.stderr):
            say()
            _show(stored)
            _advise(stored, arguments.kernel)
    return capture.status


def _forget(wanted: str, as_json: bool) -> int:
    forgotten = forget(None if wanted == "all" else wanted)
    if not forgotten and wanted != "all":
        raise InputError(f"there is no capture {wanted}; `modelblaster capture --list` shows them")
    if as_json:
        print_json({"forgotten": forgotten})
    else:
        say(f"Deleted {counted(len(forgotten), 'capture')}.")
    return 0


def _list(as_json: bool) -> int:
    found = captures()
    if as_json:
        print_json({"captures": [_document(each.capture, each) for each in found]})
        return 0
    for at, stored in enumerate(found):
        if at:
            say()
        _show(stored)
    if not found:
        say("There are no captures. To make one: modelblaster capture -- PROGRAM")
    return 0


def _show(stored: Stored) -> None:
    capture = stored.capture
    ending = f", exit status {capture.status}" * bool(capture.status)
    when = capture.recorded_at[:16].replace("T", " ")
    details = f" ({when} UTC, {stored.size() / 2**20:.1f} MiB{ending})"
    say((f"Capture {stored.id}", "bold"), f": {shlex.join(capture.command)}", (details, "dim"))
    rows = [
        [
            each.name if len(each.name) <= 60 else each.name[:57] + "...",
            _where(stored, each),
            percent(capture.share(each.seconds)) if each.seconds else "",
            duration(each.seconds) if each.seconds else "unknown",
            f"{each.launches:,}",
            str(len(each.workloads)),
        ]
        for each in capture.kernels[:_MOST_ROWS]
    ]
    say_table(["Kernel", "Source", "Share", "Time", "Launches", "Workloads"], rows, numeric=4)
    if left := len(capture.kernels) - len(rows):
        say(f"and {counted(left, 'kernel')} more; --json has them all")


def _advise(stored: Stored, only: str | None) -> None:
    known = [each for each in stored.capture.kernels if each.definitions and (only or "") in each.name]
    if bare := [each.name for each in known if any(lacks_contents(one.call) for one in chosen(each.workloads))]:
        say(f"Not all contents were kept for {', '.join(bare[:5])}. If they are large, try --max-size or --kernel.")
    if known:
        path = _relative(_path(stored, known[0]))
        say("Episodes now use these workloads. To start with the slowest:")
        say((f"  modelblaster optimize {shlex.quote(path)} --kernel {known[0].bare_name}", "bold"))
    elif not only:
        say("No kernel's source was found. Run this from the folder of the project that holds it.")


def _path(stored: Stored, kernel: Kernel) -> Path | None:
    return Path(kernel.files[0]) if kernel.files else stored.source(kernel)


def _where(stored: Stored, kernel: Kernel) -> str:
    if not kernel.files:
        return "a string" if kernel.definitions else "not found"
    return _relative(_path(stored, kernel)) + f" (+{len(kernel.files) - 1})" * (len(kernel.files) > 1)


def _relative(path: Path | None) -> str:
    return min(str(path), os.path.relpath(path or "."), key=len)


def _document(capture: Capture, stored: Stored | None) -> dict[str, object]:
    def launch(call: Call) -> dict[str, object]:
        return {
            "threads": call.size,
            "block": call.block,
            "has_contents": not lacks_contents(call) and bool(call.blobs),
        }

    kernels = [
        {"name": each.name, "language": each.language, "device": each.device, "files": each.files}
        | {"source": str(source) if stored and (source := stored.source(each)) else None}
        | {"share": capture.share(each.seconds), "seconds": each.seconds, "launches": each.launches}
        | {
            "workloads": [
                {"launches": one.launches, "seconds": one.seconds, "flags": one.flags} | launch(one.call)
                for one in each.workloads
            ]
        }
        for each in capture.kernels
    ]
    return {
        "id": stored and stored.id,
        "path": stored and str(stored.folder),
        "command": capture.command,
        "recorded_at": capture.recorded_at,
        "status": capture.status,
        "bytes": stored.size() if stored else 0,
        "kernels": kernels,
        "warnings": capture.warnings,
    }
