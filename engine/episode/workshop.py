"""Has the actor make designs, and keeps its refusals and breakdowns from reaching the search."""

from collections.abc import Iterable, Sequence

from modelblaster.engine.episode.actor import Actor, Steps
from modelblaster.engine.episode.tree import Design, Tree
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.llm.framing import one_line
from modelblaster.engine.rewrite.design import Step
from modelblaster.engine.rewrite.technique import Stage
from modelblaster.kb.outcome import Setting

ERROR = "error"


def our_fault(error: Exception) -> str:
    return one_line(f"a fault of ours ({type(error).__name__}: {error})")


def suspects(steps: Steps) -> frozenset[str]:
    """What may be to blame for a wrong result: each technique, and rounding that is not the original's."""
    is_exact = any(("exact", 1) in step.params for step in steps)
    return frozenset(step.technique for step in steps).union([] if is_exact else ["free rounding"])


class Workshop:
    def __init__(self, actor: Actor, tree: Tree) -> None:
        self.actor = actor
        self.tree = tree
        self.declined: dict[str, str] = {}  # each technique's first reason
        self.faults: dict[str, str] = {}  # each technique's first unexpected exception
        self.banned: list[frozenset[str]] = []  # suspects that together give wrong kernels
        self._spaces: dict[tuple[str, Steps], Sequence[Setting]] = {}
        self._made: set[Steps] = {()}
        self._refused: set[Steps] = set()

    def techniques(self, *stages: Stage) -> list[str]:
        return sorted(name for name, stage in self.actor.stages.items() if stage in stages)

    async def settings(self, technique: str, beside: Steps) -> Sequence[Setting]:
        """Empty if the technique does not apply in a design with those steps."""
        place = self._place(technique)
        key = (technique, self.ordered(step for step in beside if self._place(step.technique) < place))
        if key not in self._spaces:
            try:
                self._spaces[key] = await self.actor.settings(*key)
            except Exception as error:
                self._note(technique, error)
                self._spaces[key] = ()
        return self._spaces[key]

    async def fits(self, move: Step, beside: Steps) -> bool:
        """Whether the steps can be applied together. Nothing joins the tree."""
        steps = self.ordered([*beside, move])
        if steps not in self._refused and steps not in self._made:
            try:
                await self.actor.act(steps)
            except Exception as error:
                self._note(move.technique, error)
                self._refused.add(steps)
        return steps not in self._refused

    def refused(self, move: Step, beside: Steps) -> bool:
        return self.ordered([*beside, move]) in self._refused

    async def make(self, move: Step, beside: Steps) -> Design | None:
        """A new design, or None if it is declined or has been made. One whose technique broke is born failed."""
        steps = self.ordered([*beside, move])
        if steps in self._made or steps in self._refused:
            return None
        if any(banned <= suspects(steps) for banned in self.banned):
            return None
        schedule = next((each.technique for each in steps if self.actor.stages[each.technique] is Stage.SCHEDULE), None)
        variant, fault = None, ""
        try:
            variant = await self.actor.act(steps)
        except DeclinedError as error:
            self._note(move.technique, error)
            self._refused.add(steps)
            return None
        except Exception as error:
            fault = self._note(move.technique, error)
        self._made.add(steps)
        design = self.tree.add(steps, move, schedule, variant)
        if design and fault:
            design.failure, design.reason = ERROR, fault
        return design

    def _note(self, technique: str, error: Exception) -> str:
        if isinstance(error, DeclinedError):
            reason = " ".join(str(error).split())
        else:
            reason = our_fault(error)
            self.faults.setdefault(technique, reason)
        self.declined.setdefault(technique, reason)
        return reason

    def _place(self, technique: str) -> tuple[Stage, str]:
        return self.actor.stages[technique], technique

    def ordered(self, steps: Iterable[Step]) -> Steps:
        return tuple(sorted(steps, key=lambda step: self._place(step.technique)))
