"""One kernel as the rules see it. What several rules ask is worked out once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

from modelblaster.engine.hints.flow.facts import Flow, Loop, Touch
from modelblaster.engine.hints.flow.scan import scan
from modelblaster.engine.hints.flow.values import RUNTIME, Value
from modelblaster.engine.hints.launches import KnownLaunch, known_launches
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.expressions import Call, Expr
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

T = TypeVar("T")

_COLLECTIVES = ("shfl", "reduce", "sub_group", "work_group", "ballot", "mma")
_LONGEST_QUOTE = 60
_MANY_STRIDES = 4


@dataclass
class View:
    unit: Unit
    kernel: Kernel
    kind: DeviceKind
    _shared: dict[object, Any] = field(default_factory=dict)

    def shared(self, work_out: Callable[[View], T]) -> T:
        """`work_out(self)`, once however many rules ask."""
        if work_out not in self._shared:
            self._shared[work_out] = work_out(self)
        return cast(T, self._shared[work_out])

    @cached_property
    def flow(self) -> Flow:
        return scan(self.kernel, self.unit.functions)

    @cached_property
    def global_touches(self) -> list[Touch]:
        return [touch for touch in self.flow.touches if touch.target.space is Space.GLOBAL]

    @cached_property
    def hot_touches(self) -> list[Touch]:
        """The plain global accesses that every thread makes; if some are in long loops, only those."""
        plain = [each for each in self.global_touches if each.use in (Use.READ, Use.WRITE) and not each.place.is_lone]
        return [each for each in plain if each.place.long_loop] or plain

    @cached_property
    def uses_local_memory(self) -> bool:
        return any(touch.target.space is Space.LOCAL for touch in self.flow.touches)

    @cached_property
    def uses_collectives(self) -> bool:
        names = {event.node.name.lower() for event in self.flow.calls if isinstance(event.node, Call)}
        return any(word in name for name in names for word in _COLLECTIVES)

    @cached_property
    def cooperates(self) -> bool:
        return self.uses_local_memory or self.uses_collectives or bool(self.flow.barriers)

    @property
    def is_vectorised(self) -> bool:
        """Whether it moves vectors through scalar buffers. Its scalar accesses are then edges and fallbacks."""
        return self.flow.moves_vectors

    @cached_property
    def is_plain(self) -> bool:
        """Whether all of it is understood, so that it cannot learn its thread's place from some other call."""
        calls = (event.node for event in self.flow.calls if isinstance(event.node, Call))
        is_known = (c.pure or c.name in self.unit.functions or c.is_atomic for c in calls)
        return not self.flow.is_partial and all(is_known)

    @cached_property
    def is_deliberate(self) -> bool:
        """Whether it shows signs of tuning, or serves layouts that it cannot choose: packed, or with given strides."""
        touches = self.global_touches
        widths = {touch.width for touch in touches}
        has_records = any(touch.member and not touch.target.buffer.type.bytes for touch in touches)
        is_packed = min(widths, default=4) <= 2 and (has_records or (1 in widths and len(widths) > 1))
        factors = {s for touch in touches for monomial in touch.offset.terms if len(monomial) > 1 for s in monomial}
        strides = [each for each in factors - self.flow.limits if each.varies == RUNTIME and not each.op]
        is_tuned = self.is_vectorised or self.uses_collectives or (self.uses_local_memory and len(widths) > 1)
        return is_packed or is_tuned or len(strides) >= _MANY_STRIDES

    @cached_property
    def launches(self) -> list[KnownLaunch]:
        return known_launches(self.unit, self.kernel)

    @cached_property
    def block(self) -> tuple[int, int, int] | None:
        """The shape of a block, if every launch in view has the same."""
        shapes = {launch.block for launch in self.launches}
        return shapes.pop() if len(shapes) == 1 else None

    def touches_in(self, loop: Loop, space: Space | None = Space.GLOBAL) -> list[Touch]:
        return [each for each in loop.touches if space in (None, each.target.space)]

    def quote(self, expr: Expr) -> str:
        text = " ".join(show(expr, self.kernel).split())
        return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"

    def amount(self, value: Value | None, otherwise: str = "many") -> str:
        """A number, or an expression in the kernel's names."""
        if value is not None and value.constant is not None:
            return f"{abs(value.constant):,}"
        expr = value.expr() if value else None
        return otherwise if expr is None else self.quote(expr)

    @property
    def language(self) -> Language:
        return self.unit.language

    @property
    def thread(self) -> str:
        return "thread" if self.language is Language.CUDA else "work-item"

    @property
    def group(self) -> str:
        return "block" if self.language is Language.CUDA else "work-group"

    @property
    def warp(self) -> str:
        return "warp" if self.language is Language.CUDA else "subgroup"

    @property
    def local_memory(self) -> str:
        return "shared memory" if self.language is Language.CUDA else "local memory"
