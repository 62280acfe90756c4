"""How far each kernel got, kept one to a line so that a survey can be stopped and taken up again."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

STAGES = ("found", "workload", "builds", "applies", "verdict")


@dataclass
class Record:
    root: str
    file: str  # from the root
    kernel: str
    counted: bool = True  # by the census
    passed: int = 0  # how many of the stages
    cause: str = ""  # why not the next one; empty if that was not tried
    crashed: bool = False
    guesses: list[str] = field(default_factory=list)
    offered: list[str] = field(default_factory=list)  # the lines that it got this far with
    techniques: list[str] = field(default_factory=list)  # those that apply
    no_schedule: str = ""  # why none of them is a schedule
    speedup: float | None = None
    seconds: float | None = None  # the time of the variant, or else of the original

    @property
    def key(self) -> tuple[str, str, str]:
        return self.root, self.file, self.kernel

    def matches(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.file}:{self.kernel}"))

    def has_passed(self, stage: str) -> bool:
        return self.passed > STAGES.index(stage)

    def awaits(self, stage: str) -> bool:
        """Whether there is still something to try, up to and including `stage`."""
        return not self.cause and not self.has_passed(stage)


class Journal:
    """A later line about a kernel replaces an earlier one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        whole = (Record(**json.loads(line)) for line in lines if line.endswith("}"))  # the last may have been cut off
        self.records = {record.key: record for record in whole}

    def add(self, record: Record) -> None:
        self.records[record.key] = record
        with self._path.open("ab", buffering=0) as file:  # one write, since other workers append too
            file.write(f"\n{json.dumps(asdict(record))}".encode())
