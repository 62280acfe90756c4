"""Runs an episode through the command, as a user would."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_COMMAND = shutil.which("modelblaster", path=Path(sys.executable).parent) or "modelblaster"

_CRASH = re.compile("Traceback|internal error|a fault of ours")


@dataclass(frozen=True)
class Outcome:
    speedup: float | None = None  # 1.0 if nothing was faster, None if there is no verdict
    seconds: float | None = None  # the time of the variant, or else of the original
    reason: str = ""
    crashed: bool = False
    is_beside: bool = False  # the variant is a second kernel, which nothing calls yet
    report: dict | None = None


def optimize(path: Path, kernel: str, options: Sequence[str]) -> Outcome:
    command = [_COMMAND, "optimize", str(path), "--kernel", kernel]
    done = subprocess.run([*command, "--json", "--no-llm", *options], capture_output=True, text=True, check=False)
    if not done.stdout:
        return Outcome(reason=done.stderr.strip().rpartition("\n")[2], crashed=bool(_CRASH.search(done.stderr)))
    report = json.loads(done.stdout)["kernels"][0]
    seconds = report["seconds"] or {}
    if report["status"] not in ("improved", "unchanged") or not seconds.get("before"):
        return Outcome(reason=report["reason"] or "the original was not timed", report=report)
    if fault := next(filter(_CRASH.search, report["warnings"]), None):
        return Outcome(reason=fault, crashed=True, report=report)
    is_beside = report["entry"] not in (None, report["name"])
    return Outcome(report["speedup"] or 1.0, seconds.get("after") or seconds["before"], "", False, is_beside, report)


def share_the_device(jobs: int) -> None:
    if jobs > 1:  # ncu keeps the GPU from every other episode for seconds at a time
        os.environ["MODELBLASTER_COUNTERS"] = "off"
