"""Reads what the recorders left, and merges it into kernels and workloads."""

import json
import shlex
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from modelblaster.engine.capture.format import Argument, Call, Kernel, Variable, Workload
from modelblaster.engine.capture.symbols import demangled

_TALLY = struct.Struct("8Q")  # launches, how many were timed, their nanoseconds, and those of each sample
_MOST_OTHERS = 16
_HEAVIER = 2  # than the first sample, for a later one to stand in its place


@dataclass
class _Shape:
    lines: list[dict[str, Any]] = field(default_factory=list)
    tally: tuple[int, ...] = ()

    def workload(self, flags: tuple[str, ...]) -> Workload:
        launches, timed, nanoseconds = self.tally[:3]
        launches = max(launches, timed)
        call = _call(self._typical())
        others = _distinct(call, map(_call, self.lines))
        return Workload(launches, nanoseconds * 1e-9 * launches / max(timed, 1), call, others, flags)

    def _typical(self) -> dict[str, Any]:
        """The first sample, whose outputs do not yet hold their results, unless a later one did far more work."""

        def stored(line: dict[str, Any]) -> int:
            return sum("contents" in each for each in line.get("arguments", ()))

        def time(line: dict[str, Any]) -> int:
            return self.tally[3 + int(line["sample"])] if line["sample"] >= 0 else 0

        most = max(map(stored, self.lines))
        fullest = [line for line in self.lines if stored(line) == most]
        slowest = max(fullest, key=time)
        return slowest if time(slowest) > _HEAVIER * time(fullest[0]) else fullest[0]


def read_spool(spool: Path) -> tuple[list[Kernel], list[str]]:
    """The kernels by time, most first, and the problems that the recorders met."""
    grouped: dict[tuple[str, str, str], list[Workload]] = defaultdict(list)
    devices: dict[tuple[str, str, str], str] = {}
    problems: list[str] = []
    for log in sorted(spool.glob("*.log")):
        for shape in _shapes(log, problems):
            first = shape.lines[0]
            key = first["api"], first["name"], first["source"]
            flags = _flags(_text(spool, first["options"]), Path(_text(spool, first["folder"])))
            grouped[key].append(shape.workload(flags))
            devices[key] = devices.get(key) or _text(spool, first["device"])
    kernels = [_kernel(*key, devices[key], workloads) for key, workloads in grouped.items()]
    return sorted(kernels, key=lambda each: (-each.seconds, -each.launches)), list(dict.fromkeys(problems))


def _shapes(log: Path, problems: list[str]) -> Iterator[_Shape]:
    shapes: dict[int, _Shape] = defaultdict(_Shape)
    for text in log.read_text(errors="replace").split("\n"):
        try:
            line = json.loads(text)
        except ValueError:  # the program was killed in the middle of it
            continue
        if "problem" in line:
            problems.append(line["problem"])
        else:
            shapes[line["shape"]].lines.append(line)
    tallies = Path(f"{log}.tally").read_bytes() if shapes else b""
    for number, shape in shapes.items():
        shape.tally = _TALLY.unpack_from(tallies, number * _TALLY.size)
        if any(shape.tally[:2]):  # or the driver refused every one
            yield shape


def _text(spool: Path, blob: str) -> str:
    return (spool / blob).read_text(errors="replace") if blob else ""


def _argument(fields: dict[str, Any]) -> Argument:
    return replace(Argument(**fields), inside=tuple(fields.get("inside", ())) or None)


def _call(line: dict[str, Any]) -> Call:
    arguments = tuple(map(_argument, line["arguments"])) if "arguments" in line else None
    block = tuple(line["block"]) if "block" in line else None
    variables = tuple(Variable(**each | {"name": demangled(each["name"])}) for each in line.get("variables", ()))
    return Call(tuple(line["size"]), block, tuple(line["offset"]), line["shared"], arguments, variables)


def _distinct(call: Call, others: Iterable[Call]) -> tuple[Call, ...]:
    return tuple(dict.fromkeys(each.keeping(()) for each in (call, *others)))[1 : 1 + _MOST_OTHERS]


def _flags(options: str, folder: Path) -> tuple[str, ...]:
    try:
        words = iter(shlex.split(options))
    except ValueError:
        words = iter(options.split())
    flags = (word + next(words, "") if word in ("-D", "-U", "-I") else word for word in words)
    return tuple(f"-I{(folder / flag[2:]).resolve()}" if flag.startswith("-I") else flag for flag in flags)


def _kernel(language: str, symbol: str, source: str, device: str, workloads: list[Workload]) -> Kernel:
    merged: dict[object, Workload] = {}
    for each in sorted(workloads, key=lambda each: -each.seconds):  # as several processes may have made them
        call = each.call
        buffers = tuple((one.size, *one.address) if one.kind == "buffer" else None for one in call.arguments or ())
        twin = merged.setdefault(key := (each.flags, replace(call, arguments=None, variables=()), buffers), each)
        if twin is not each:
            others = _distinct(twin.call, (*twin.others, call, *each.others))
            merged[key] = Workload(
                twin.launches + each.launches, twin.seconds + each.seconds, twin.call, others, twin.flags
            )
    ranked = tuple(sorted(merged.values(), key=lambda each: -each.seconds))
    launches, seconds = sum(each.launches for each in ranked), sum(each.seconds for each in ranked)
    name = demangled(symbol) if language == "cuda" else symbol
    return Kernel(name, language, launches, seconds, ranked, device, f"{source}.cl" if source else None)
