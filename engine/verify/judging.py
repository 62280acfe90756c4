"""What an episode asks of a judge, wherever that sits."""

from typing import Protocol, Self

from modelblaster.engine.verify.results import Baseline, Confirmation, Screening
from modelblaster.engine.workload.case import Subject


class Judging(Protocol):
    """`Judge` says what each method does."""

    @property
    def parallelism(self) -> int: ...

    @property
    def warnings(self) -> list[str]: ...

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    async def baseline(self) -> Baseline: ...

    async def prepare(self, candidate: Subject) -> None: ...

    async def screen(self, candidate: Subject, best: float | None = None) -> Screening: ...

    async def confirm(
        self, candidate: Subject, deadline: float | None = None, *, timed: bool = True
    ) -> Confirmation: ...

    def confirm_seconds(self) -> float: ...
