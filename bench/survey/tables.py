"""The survey's table, and its causes of failure by frequency."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.survey.records import STAGES, Record

_GAIN = 1.3
_PARTICULARS = re.compile(r"(?:`[^`]*`(?:, | and )?)+|\"[^\"]*\"|'[^' ]*'|\b[A-Z][A-Z_\d]+\b(?:, )?|\d[\d,.]*|/\S+")
_HEADS = f"Checkout,Counted,Found,Workload,With an offered line,Builds,A technique,A schedule,Verdict,{_GAIN}x".split(
    ","
)


def print_table(records: Sequence[Record]) -> None:
    """A later stage counts kernels that the census missed too."""
    print(f"| {' | '.join(_HEADS)} | Geometric mean | Crashes |\n|{'---|' * (len(_HEADS) + 2)}")
    roots = list(dict.fromkeys(each.root for each in records))
    for root in roots:
        print(_row(Path(root).name, [each for each in records if each.root == root]))
    if len(roots) > 1:
        print(_row("All", records))


def _row(name: str, records: Sequence[Record]) -> str:
    def reached(stage: str, count: int) -> str:
        return (
            str(count)
            if any(not each.awaits(stage) and each.passed >= STAGES.index(stage) for each in records)
            else "-"
        )

    def passed(stage: str) -> list[Record]:
        return [each for each in records if each.has_passed(stage)]

    speedups = [each.speedup for each in records if each.speedup]
    cells = [
        sum(each.counted for each in records),
        sum(each.counted for each in passed("found")),
        reached("workload", sum(not each.offered for each in passed("workload"))),
        reached("workload", sum(bool(each.offered) for each in passed("workload"))),
        reached("builds", len(passed("builds"))),
        reached("applies", sum(bool(each.techniques) for each in records)),
        reached("applies", sum(not each.no_schedule for each in passed("applies"))),
        reached("verdict", len(speedups)),
        reached("verdict", sum(each >= _GAIN for each in speedups)),
        f"{statistics.geometric_mean(speedups):.2f}x" if speedups else "-",
        sum(each.crashed for each in records),
    ]
    return f"| {name} | {' | '.join(map(str, cells))} |"


def print_causes(records: Sequence[Record], most: int) -> None:
    for at, stage in enumerate(STAGES):
        _ranked(f"Stopped at `{stage}`", ((each, each.cause) for each in records if each.passed == at), most)
    _ranked("No schedule applies", ((each, each.no_schedule) for each in records), most)


def _ranked(title: str, causes: Iterable[tuple[Record, str]], most: int) -> None:
    kinds = defaultdict[str, list[tuple[Record, str]]](list)
    for record, cause in causes:
        if cause:
            kinds[re.sub("_+", "_", _PARTICULARS.sub("_", cause.partition(";")[0]))].append((record, cause))
    if kinds and most:
        print(f"\n{title}:")
    for alike in sorted(kinds.values(), key=len, reverse=True)[:most]:
        record, cause = alike[0]
        print(f"{len(alike):6} {cause[:170]}\n{'':6} e.g. {Path(record.root).name}/{record.file}: {record.kernel}")
