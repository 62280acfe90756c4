"""Does experience pay? Counts the evaluations that it takes to come within 10% of the best speed known.

    python -m bench.ablation --device opencl:cpu
    python -m bench.ablation --device rvv:spacemit-x60 --source opencl:cpu
    python -m bench.ablation --device opencl:gpu --source cuda:0 --only gemm,softmax,stencils --budget 15

Each draft gets one real episode from an empty knowledge base. Its times fill a table, and if it is an example its
outcomes train the knowledge bases for other drafts. The planner is then run against that table, for each seed and
knowledge base, and a design that the table lacks is measured. docs/learning.md has the method in full.
"""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from bench.learning import report
from bench.learning.drafts import family_of
from bench.learning.lab import Lab
from bench.learning.replay import replay
from bench.learning.survey import OutOfTimeError, Survey, add_options, pool, survey_of
from bench.learning.table import EMPTY, Count, Table
from modelblaster.engine.episode.experience import Experience
from modelblaster.kb.store import open_store

TRAINED = "trained"
KEPT = 0.8  # of the episodes that a knowledge base may learn from; the seed picks which


class Ablation:
    def __init__(self, survey: Survey, source: Survey | None, seeds: int, scratch: Path) -> None:
        self.survey, self.seeds, self.scratch = survey, range(seeds), scratch
        self.teachers: Mapping[str, Survey | None] = {EMPTY: None, TRAINED: survey} | (
            {f"from {source.folder.name}": source} if source else {}
        )

    async def run(self, draft: Path) -> None:
        """A whole real episode with the trained knowledge base, to check the replays by."""
        if TRAINED not in Table.load(self.survey.table_file(draft)).runs:
            copy = shutil.copyfile(
                await self._knowledge(self._lessons(TRAINED, draft, 0)), self.scratch / "copy.sqlite"
            )
            async with self.survey.lab(draft) as lab:
                await lab.run(TRAINED, copy)

    async def replay(self, draft: Path, again: bool) -> report.Row:
        lessons = {(arm, seed): self._lessons(arm, draft, seed) for arm in self.teachers for seed in self.seeds}
        keys = {(arm, seed): f"{arm} {seed} {_name(files)}" for (arm, seed), files in lessons.items()}
        async with self.survey.lab(draft) as lab:
            counts = lab.table.replays
            if again:
                counts.clear()
            # A new best design empties `counts`, so all are counted toward the same one.
            while missing := next((each for each, key in keys.items() if key not in counts), None):
                counts[keys[missing]] = await self._count(lab, lessons[missing], missing[1])
        by_arm = {arm: [counts[keys[arm, seed]] for seed in self.seeds] for arm in self.teachers}
        return report.Row(draft.stem, lab.table, by_arm)

    async def _count(self, lab: Lab, lessons: list[Path], seed: int) -> Count:
        experience, best = Experience(lab.device), lab.table.best.time
        async with open_store(await self._knowledge(lessons)) as store:
            await experience.consult(store)
        count = await replay(lab, experience, random.Random(seed))
        return count if lab.table.best.time == best else await self._count(lab, lessons, seed)

    def _lessons(self, arm: str, draft: Path, seed: int) -> list[Path]:
        if (teacher := self.teachers[arm]) is None:
            return []
        others = [each for each in teacher.outcome_files() if family_of(each.stem) != family_of(draft.stem)]
        return random.Random(seed).sample(others, round(KEPT * len(others)))

    async def _knowledge(self, lessons: list[Path]) -> Path:
        if not (path := self.scratch / f"{_name(lessons)}.sqlite").exists():
            async with open_store(path) as store:
                await pool(store, lessons)
        return path


def _name(lessons: list[Path]) -> int:
    return zlib.crc32(" ".join(f"{each.parent.name}/{each.name}" for each in lessons).encode())


async def ablate(survey: Survey, source: Survey | None, options: argparse.Namespace) -> None:
    if source:
        await source.teach()
    await survey.complete()
    with tempfile.TemporaryDirectory() as scratch:
        ablation = Ablation(survey, source, options.seeds, Path(scratch))
        for draft in survey.drafts if options.real else ():
            await ablation.run(draft)
        tables = {draft: Table.load(survey.table_file(draft)) for draft in survey.drafts}
        rows = [await ablation.replay(each, options.again) for each in tables if report.needs_search(tables[each])]
    print(f"{survey.device.name}, {survey.device.timing}; {options.seeds} seeds\n")
    if rows:
        report.print_replays(rows)
    report.print_runs({draft.stem: Table.load(survey.table_file(draft)) for draft in survey.drafts})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_options(parser)
    parser.add_argument("--source", metavar="DEVICE", help="also try a knowledge base that was trained on this device")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--real", action="store_true", help="also run a real episode with the trained knowledge base")
    parser.add_argument("--again", action="store_true", help="keep the times but count afresh, as for a changed policy")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    survey = survey_of(parser, options, options.device)
    source = survey_of(parser, options, options.source) if options.source else None
    try:
        asyncio.run(ablate(survey, source, options))
    except OutOfTimeError:
        print("The time is up. Run it again to go on.", file=sys.stderr)
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
