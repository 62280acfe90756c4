"""The problems of a KernelBench or SOL-ExecBench checkout, and the record of each."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from modelblaster.engine.model.formats.sol import DEFINITION, workloads_of

SETS = {
    "sample": "1:6,34,39,50,52,54,62,63,66,98 2:10,13,19,40,43,69,78,88,91,94 3:1,4,6,16,17,20,26,31,45,46",
    "all": "1 2 3",
}


@dataclass(frozen=True)
class Task:
    group: str  # the level, or SOL-ExecBench's problem
    number: int  # within the level, or of the workload
    path: Path

    @property
    def name(self) -> str:
        return f"{self.group}:{self.number}"

    @property
    def workload(self) -> int:
        return self.number if self.path.name == DEFINITION else 0


@dataclass
class Record:
    name: str
    title: str
    status: str = "failed"
    reason: str = ""
    verified: bool = False
    fallbacks: list[str] = field(default_factory=list)  # operations that could not be lowered
    collapses: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # changes to the model
    steps: list[tuple[str, str, float | None]] = field(default_factory=list)  # the slowest: what, how, seconds
    speedup: float | None = None  # as the search reports it
    elapsed: float = 0
    wrong: str = ""  # what the benchmark's own check found
    unwitnessed: str = ""  # why that check or the timing did not run
    errors: dict[str, float] = field(default_factory=dict)  # against float64, if that had to arbitrate
    seconds: dict[str, float] = field(default_factory=dict)  # of "eager", "compile", "ours" and "light"

    @property
    def group(self) -> str:
        return self.name.rpartition(":")[0]

    @property
    def counts(self) -> bool:
        return self.verified and not self.wrong and not self.unwitnessed


def find_tasks(checkout: Path, only: list[str]) -> list[Task]:
    """`only` holds names of sets, groups, and groups with numbers: "sample", "2", "1:6,34", "3:1-10"."""
    found = [
        Task(file.parent.name.removeprefix("level"), int(number[0]), file)
        for file in (*checkout.glob("level*/*.py"), *checkout.glob("KernelBench/level*/*.py"))
        if (number := re.match(r"\d+", file.name))
    ]
    default = ["all"] * bool(found)
    definitions = {
        file.read_bytes(): file for file in sorted(checkout.glob(f"examples/*/*/{DEFINITION}"), reverse=True)
    }
    for file in definitions.values():
        found += (Task(file.parent.name, at, file) for at in range(len(workloads_of(file))))
    wanted = [word for each in only or default for word in SETS.get(each, each).split()]
    chosen = [task for task in found if not wanted or any(_selects(each, task) for each in wanted)]
    return sorted(chosen, key=lambda task: (task.group, task.number))


def _selects(word: str, task: Task) -> bool:
    group, _, numbers = word.partition(":")
    spans = [each.split("-") for each in numbers.split(",") if each]
    return group in (task.group, "") and (
        not spans or any(int(each[0]) <= task.number <= int(each[-1]) for each in spans)
    )


def read_records(path: Path) -> dict[str, Record]:
    """A later line replaces an earlier one, and the last may have been cut off."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {each.name: each for each in (Record(**json.loads(line)) for line in lines if line.endswith("}}"))}


def add_record(path: Path, record: Record) -> None:
    with path.open("ab", buffering=0) as file:
        file.write(f"\n{json.dumps(asdict(record))}".encode())
