"""How far ModelBlaster gets with the kernels of any checkout, untouched, and what stops it most often.

    python -m bench.survey CHECKOUT... [--until STAGE] [--only PATTERN] [--results FILE]

The stages are found, workload, builds, applies and verdict. Only the last runs a kernel or needs a GPU.
What the results file already holds is not done again. Nothing in a checkout is changed.
"""

import argparse
import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path

from bench.survey.census import kernels_in, source_files
from bench.survey.records import STAGES, Journal, Record
from bench.survey.stages import Surveyor, attempt
from bench.survey.tables import print_causes, print_table
from modelblaster.server.cli.inputs import open_input

_PASSED_ON = ("budget", "max_evals", "precision")


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--until", choices=STAGES, default="applies", help="the last stage (default: applies)")
    parser.add_argument("--only", type=re.compile, default="", metavar="PATTERN", help="a regex, for FILE:KERNEL")
    parser.add_argument("--results", type=Path, metavar="FILE", help="where to keep results, and resume from")
    parser.add_argument("--again", action="store_true", help="try the kernels that failed again")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no kernel after this long")
    parser.add_argument("--variants", action="store_true", help="also compile what a schedule writes")
    parser.add_argument("--causes", type=int, default=8, metavar="N", help="how many to list for each stage")
    for name in ("device", *_PASSED_ON):
        parser.add_argument(f"--{name.replace('_', '-')}", help="as for `modelblaster optimize`")
    return parser


async def survey(roots: list[Path], options: argparse.Namespace) -> list[Record]:
    journal, deadline = Journal(options.results), time.monotonic() + options.seconds
    given = {name: value for name in _PASSED_ON if (value := getattr(options, name))}
    passed_on = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    async with AsyncExitStack() as exits:
        surveyor = Surveyor(options.until, options.device, passed_on, options.variants, exits)
        for root, path, records in _pending(roots, journal, options):
            if time.monotonic() > deadline:
                print("Out of time: the same command goes on from here.\n")
                break
            await _survey_file(surveyor, path, records, root, journal, options.only, deadline)
    wanted = (each for each in journal.records.values() if options.only.search(f"{each.file}:{each.kernel}"))
    return [each for each in wanted if Path(each.root) in roots]


def _pending(
    roots: list[Path], journal: Journal, options: argparse.Namespace
) -> Iterator[tuple[Record, Path, list[Record]]]:
    """Each file with work left: a record to copy, its path, and its kernels."""
    for root in roots:
        for path in source_files(root):
            blank = Record(str(root), path.relative_to(root if root.is_dir() else root.parent).as_posix(), "")
            known = {key[2]: each for key, each in journal.records.items() if key[:2] == blank.key[:2]}
            records = []
            for name in dict.fromkeys([*kernels_in(path), *known]):
                record = known.get(name) or Record(blank.root, blank.file, name)
                if record.cause and options.again:
                    record = Record(*record.key, record.counted)
                if record.awaits(options.until) and options.only.search(f"{record.file}:{name}"):
                    records.append(record)
            if records:
                yield blank, path, records


async def _survey_file(
    surveyor: Surveyor,
    path: Path,
    records: list[Record],
    blank: Record,
    journal: Journal,
    only: re.Pattern[str],
    deadline: float,
) -> None:
    kernels = {}
    with attempt(*records):
        file = open_input(path, lenient=True)
        unit = file.read()
        kernels = {kernel.name: kernel for kernel in reversed(unit.kernels)}
    seen = {*kernels_in(path), *(key[2] for key in journal.records if key[:2] == blank.key[:2])}
    uncounted = [name for name in reversed(kernels) if name not in seen and only.search(f"{blank.file}:{name}")]
    for record in [*(Record(blank.root, blank.file, name, counted=False) for name in uncounted), *records]:
        if record.kernel not in kernels:
            record.passed, record.cause = 0, record.cause or _why_unread(record.kernel, bool(kernels))
        else:
            record.passed = max(record.passed, 1)
            if time.monotonic() <= deadline:
                await surveyor.advance(record, file, unit, kernels[record.kernel])
        journal.add(record)


def _why_unread(name: str, has_others: bool) -> str:
    return f"`{name}` is not among the file's kernels" if has_others else "no kernel is read in the file"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path, metavar="CHECKOUT", help="a folder or a file")
    options = parser.parse_args()
    if missing := [each for each in options.checkouts if not each.exists()]:
        parser.error(f"there is no {missing[0]}")
    records = asyncio.run(survey([each.resolve() for each in options.checkouts], options))
    print_table(records)
    print_causes(records, options.causes)


if __name__ == "__main__":
    main()
