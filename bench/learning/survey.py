"""One real episode for each draft, from an empty knowledge base. The ablation and the shipped seed both start here."""

import argparse
import asyncio
import math
import os
import sys
import tempfile
import time
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from bench.learning.drafts import drafts, group_of
from bench.learning.lab import Lab
from bench.learning.table import EMPTY, Table
from modelblaster.engine.critic import review
from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.verify.results import UnverifiableError
from modelblaster.kb.exchange import export_outcomes, import_outcomes
from modelblaster.kb.store import Store, open_store
from modelblaster.targets.device import Device
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language


class OutOfTimeError(Exception):
    """Everything so far is saved."""


@dataclass
class Survey:
    device: Device
    drafts: list[Path]
    folder: Path
    budget: float
    deadline: float

    def lab(self, draft: Path) -> aclosing[Lab]:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
        return aclosing(Lab(draft, self.device, self.table_file(draft), self.budget))

    def table_file(self, draft: Path) -> Path:
        return self.folder / f"{draft.stem}.json"

    def outcomes_file(self, draft: Path) -> Path:
        return self.folder / f"{draft.stem}.jsonl"

    def outcome_files(self) -> list[Path]:
        """Of every example that has had its episode, asked for now or not."""
        return [each for each in sorted(self.folder.glob("*.jsonl")) if group_of(each.stem) == "examples"]

    async def teach(self) -> None:
        """Only the examples, and only their outcomes, which bench.gpu may have left here."""
        self.drafts = [each for each in self.drafts if group_of(each.stem) == "examples"]
        await self._run_all([each for each in self.drafts if not self.outcomes_file(each).exists()])

    async def complete(self) -> None:
        await self._run_all([each for each in self.drafts if not self.table_file(each).exists()])
        for draft in self.drafts if not self.device.estimated else ():
            if Table.load(self.table_file(draft)).unsettled():
                async with self.lab(draft) as lab:
                    await lab.settle()

    async def _run_all(self, todo: list[Path]) -> None:
        """A draft that cannot run on this device is left out, and named."""
        for draft in todo:
            try:
                await self._run(draft)
            except (InputError, NeedsInputError, UnverifiableError) as error:
                print(f"{draft.name} is left out: {error}", file=sys.stderr)
                self.drafts.remove(draft)

    async def _run(self, draft: Path) -> None:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            async with self.lab(draft) as lab, open_store(knowledge := Path(folder, "knowledge.sqlite")) as store:
                await lab.run(EMPTY, knowledge)
                await export_outcomes(store, self.outcomes_file(draft))
        table, seconds = lab.table, time.monotonic() - started
        speedup, count = table.original.time / table.best.time, len(table.runs[EMPTY].tried)
        print(f"{draft.name}: {speedup:.1f}x among {count} designs, in {seconds:.0f} s", file=sys.stderr)


async def pool(store: Store, exports: list[Path]) -> int:
    """Imports episodes, and has the critic compare them, as none of them saw the others. Counts their outcomes."""
    count = sum([(await import_outcomes(store, each)).added for each in exports])
    tried = {(tuple(each["scope"]), each["technique"]) async for each in store.records()}
    await review.survey(store.database, tried)
    return count


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", required=True, help="such as opencl:cpu, rvv:spacemit-x60, cuda:0 or opencl:gpu")
    parser.add_argument("--only", help="drafts, families, examples or unseen, with commas between")
    parser.add_argument("--results", type=Path, default=Path("build/learning"), help="what it holds is not done again")
    parser.add_argument("--budget", type=float, default=60, help="seconds for each real episode")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start nothing after this; run again to go on")


def survey_of(parser: argparse.ArgumentParser, options: argparse.Namespace, wanted: str) -> Survey:
    os.environ |= {"MODELBLASTER_HOME": str(options.results / "home"), "MODELBLASTER_SEED": "off"}
    try:
        device = asyncio.run(choose_device(Language(wanted.partition(":")[0]), wanted))
        chosen = drafts(device.language, options.only)
    except (DeviceError, LookupError, ValueError) as error:
        parser.error(str(error))
    folder = options.results / target_of(device)
    folder.mkdir(parents=True, exist_ok=True)
    label, identity = folder / "device.txt", f"{device.name}; {device.driver}; {device.compiler}"
    if label.exists() and (known := label.read_text()) not in ("", identity):  # empty while another run writes it
        parser.error(f"{folder} holds the times of {known}; give another --results")
    label.write_text(identity)
    return Survey(device, chosen, folder, options.budget, time.monotonic() + 60 * options.minutes)


def target_of(device: Device) -> str:
    return f"opencl-{device.kind}" if device.language is Language.OPENCL else device.language.value
