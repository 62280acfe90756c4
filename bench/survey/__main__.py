"""How far ModelBlaster gets with the kernels of any checkout, untouched, and what stops it most often.

    python -m bench.survey CHECKOUT... [--until STAGE] [--only PATTERN] [--results FILE]

The stages are found, workload, builds, applies and verdict. Only the last runs a kernel or needs a GPU.
What the results file already holds is not done again. Nothing in a checkout is changed.
"""

import argparse
import asyncio
import gc
import multiprocessing
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from bench.survey.census import kernels_in, source_files
from bench.survey.episodes import share_the_device
from bench.survey.records import STAGES, Journal, Record
from bench.survey.stages import Surveyor, attempt, read_kernels
from bench.survey.tables import print_causes, print_table
from modelblaster.server.cli.inputs import open_input
from modelblaster.server.cli.main import ALLOCATIONS

_PASSED_ON = ("budget", "max_evals", "precision")


@dataclass(frozen=True)
class Job:
    """A file with work left."""

    root: Path
    path: Path
    records: list[Record]  # of the kernels that await a stage
    known: frozenset[str]  # every kernel that has been counted or met


def _name(root: Path, path: Path) -> str:
    return path.relative_to(root if root.is_dir() else root.parent).as_posix()


def _jobs(roots: list[Path], journal: Journal, options: argparse.Namespace) -> Iterator[Job]:
    earlier = defaultdict[tuple[str, str], dict[str, Record]](dict)
    for record in journal.records.values():
        earlier[record.root, record.file][record.kernel] = record
    for root, path in ((top, each) for top in roots for each in source_files(top)):
        place = str(root), _name(root, path)
        known = {name: Record(*place, name) for name in kernels_in(path)} | earlier[place]
        records = [Record(*each.key, each.counted) if each.cause and options.again else each for each in known.values()]
        if records := [each for each in records if each.awaits(options.until) and each.matches(options.only)]:
            yield Job(root, path, records, frozenset(known))


async def _work(jobs: list[Job], taken: Synchronized, journal: Journal, options: argparse.Namespace) -> None:
    deadline = time.monotonic() + options.seconds
    passed_on = [f"--{name.replace('_', '-')}={value}" for name in _PASSED_ON if (value := getattr(options, name))]
    async with AsyncExitStack() as exits:
        surveyor = Surveyor(options.until, options.device, passed_on, options.variants, exits)
        while time.monotonic() <= deadline:
            with taken.get_lock():
                at, taken.value = taken.value, taken.value + 1
            if at >= len(jobs):
                return
            await _survey_file(surveyor, jobs[at], journal, options.only, deadline)
    print("Out of time: the same command goes on from here.\n")


async def _survey_file(surveyor: Surveyor, job: Job, journal: Journal, only: re.Pattern[str], deadline: float) -> None:
    kernels = {}
    with attempt(*job.records):
        file = open_input(job.path, lenient=True)
        unit = read_kernels(file, with_sites=surveyor.until != "found")
        for kernel in reversed(unit.kernels):  # the census knows one by the macro that names it
            kernels[next((each for each in unit.names_of(kernel) if each in job.known), kernel.name)] = kernel
    place = str(job.root), _name(job.root, job.path)
    uncounted = [Record(*place, name, counted=False) for name in reversed(kernels) if name not in job.known]
    for record in [*(each for each in uncounted if each.matches(only)), *job.records]:
        if record.kernel not in kernels:
            record.passed, record.cause = 0, record.cause or _why_unread(record.kernel, bool(kernels))
        else:
            record.passed = max(record.passed, 1)
            if time.monotonic() <= deadline:
                await surveyor.advance(record, file, unit, kernels[record.kernel])
        journal.add(record)


def _why_unread(name: str, has_others: bool) -> str:
    return f"`{name}` is not among the file's kernels" if has_others else "no kernel is read in the file"


def survey(roots: list[Path], results: Path, options: argparse.Namespace) -> list[Record]:
    journal, context = Journal(results), multiprocessing.get_context("fork")
    jobs, taken = list(_jobs(roots, journal, options)), context.Value("i", 0)
    share_the_device(options.jobs)
    workers = [
        context.Process(target=lambda: asyncio.run(_work(jobs, taken, journal, options))) for _ in jobs[: options.jobs]
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        print("A worker died, so some kernels are missing: the same command tries them again.\n")
    records = Journal(results).records.values()
    return sorted(
        (each for each in records if Path(each.root) in roots and each.matches(options.only)),
        key=lambda each: (roots.index(Path(each.root)), each.file),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=Path, metavar="CHECKOUT", help="a folder or a file")
    parser.add_argument("--until", choices=STAGES, default="applies", help="the last stage (default: applies)")
    parser.add_argument("--only", type=re.compile, default="", metavar="PATTERN", help="a regex, for FILE:KERNEL")
    parser.add_argument("--results", type=Path, metavar="FILE", help="where to keep results, and resume from")
    parser.add_argument("--again", action="store_true", help="try the kernels that failed again")
    parser.add_argument("--jobs", type=int, default=1, help="files at once; on a CPU they disturb each other's timings")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no kernel after this long")
    parser.add_argument("--variants", action="store_true", help="also compile what a schedule writes")
    parser.add_argument("--causes", type=int, default=8, metavar="N", help="how many to list for each stage")
    for name in ("device", *_PASSED_ON):
        parser.add_argument(f"--{name.replace('_', '-')}", help="as for `modelblaster optimize`")
    options = parser.parse_args()
    gc.set_threshold(ALLOCATIONS)
    if missing := [each for each in options.checkouts if not each.exists()]:
        parser.error(f"there is no {missing[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        results = options.results or Path(scratch, "results")
        records = survey([each.resolve() for each in options.checkouts], results, options)
    print_table(records)
    print_causes(records, options.causes)


if __name__ == "__main__":
    main()
