"""Tools that a worker can run under, to find races and accesses out of bounds."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from modelblaster.targets.device import Device
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class Sanitizer:
    name: str
    launcher: tuple[str, ...]
    read: Callable[[str], list[str]]  # findings in the tool's output; its exit status says nothing
    second_opinion: "Sanitizer | None" = None  # a slower way to run it, which has fewer false alarms


def sanitizers_for(device: Device) -> list[Sanitizer]:
    """Those that are installed. One that cannot serve the device makes its worker raise `DeviceError`."""
    if device.language is Language.OPENCL and (oclgrind := shutil.which("oclgrind")):
        limits = ("--max-wgsize", str(device.max_block), "--local-mem-size", str(device.local_memory))
        launcher = (oclgrind, "--data-races", "--max-errors", "50", *limits)
        # It negates a vector of booleans wrongly, so in a loop that was vectorised it runs the lanes that are off.
        unoptimised = Sanitizer("oclgrind", (*launcher, "--build-options", "-cl-opt-disable"), read_oclgrind)
        return [Sanitizer("oclgrind", launcher, read_oclgrind, unoptimised)]
    if device.language is Language.CUDA and not device.host and (tool := _compute_sanitizer()):
        quiet = ("--report-api-errors", "no", "--show-backtrace", "no", "--print-limit", "20")
        return [
            Sanitizer(f"compute-sanitizer {check}", (tool, "--tool", check, *quiet), read_compute_sanitizer)
            for check in ("memcheck", "racecheck")
        ]
    return []


def read_oclgrind(log: str) -> list[str]:
    """A report is a heading at the margin, then indented details."""
    findings = []
    for heading, details in re.findall(r"^(\S.*)\n((?:\t.*\n|\n(?=\t))+)", log, re.MULTILINE):
        if re.match(r"Invalid|.*data race|Work-group divergence|Unaligned|Index \(", heading):
            lines = re.findall(r"At line (\d+)", details)
            findings.append(_finding(re.sub(r" address 0x\w+", "", heading), lines))
    return list(dict.fromkeys(findings))


def read_compute_sanitizer(log: str) -> list[str]:
    text = re.sub(r"^={9} ?", "", log, flags=re.MULTILINE)
    findings = []
    for heading, details in re.findall(r"^(\S.*)\n((?:  .*\n)*)", text, re.MULTILINE):
        lines = re.findall(r" in \S+:(\d+)", heading + details)
        if re.match(r"(Error|Warning): Race reported", heading):
            findings.append(_finding("data race in shared memory", lines))
        elif re.match(r"Invalid|Out-of-range|Misaligned|Illegal|Stack overflow", heading):
            findings.append(_finding(heading, lines))
    return list(dict.fromkeys(findings))


def _finding(what: str, lines: list[str]) -> str:
    numbers = sorted(set(lines), key=int)
    where = f" (line{'s' * (len(numbers) > 1)} {', '.join(numbers)})" if numbers else ""
    return what[0].lower() + what[1:] + where


def _compute_sanitizer() -> str | None:
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return shutil.which("compute-sanitizer") or shutil.which(f"{toolkit}/bin/compute-sanitizer")
