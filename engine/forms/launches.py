"""What the launches in view say about the threads that run."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import cdiv
from modelblaster.engine.ir.evaluate import UnknownValueError, evaluate, try_evaluate
from modelblaster.engine.ir.expressions import Alias, Call, Cast, Expr, Name, Thread, ThreadId, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import expand, find, names_in, transform
from modelblaster.engine.workload.case import Origin, Subject

_SAMPLES = 60
_CEILINGS = (4, 40, 700, 5000)
_HUGE = (1 << 17, 1 << 24, 1 << 30)  # past the grids that host code likes to cap
_ROUND = 1024 * 9 * 125 * 7  # fills the last block of any usual size, where a launch that is off by one falls short


@dataclass(frozen=True)
class Launches:
    subject: Subject

    @property
    def are_known(self) -> bool:
        return all(case.launch_origin is not Origin.GUESS for case in self.subject.cases)

    @property
    def block(self) -> tuple[int | None, ...]:
        """The block size in each dimension, where all launches give the same constant."""
        sizes = []
        for dim in range(3):
            counts = [launch_count(case.launch, Thread.LOCAL_SIZE, dim) for case in self.subject.cases]
            values = {None if count is None else Poly.of(count).constant for count in counts}
            sizes.append(values.pop() if len(values) == 1 and self.are_known else None)
        return tuple(sizes)

    @property
    def grid_counts(self) -> dict[str, int]:
        """The host's variables that are no argument, but one side of the grid at every CUDA launch; and which side."""
        cases, kernel = self.subject.cases, self.subject.kernel
        if any(case.launch_origin is not Origin.SITE or not case.launch.in_blocks for case in cases):
            return {}
        sides = [{(Poly.of(size).expr(), dim) for dim, size in enumerate(case.launch.size)} for case in cases]
        shared = sorted(set.intersection(*sides), key=lambda each: each[1])
        own = {*(each.id for each in kernel.inputs), *kernel.template_params}
        own |= {each.name for each in find(kernel.body, Alias)}  # a local for the count would hide these
        return {size.id: dim for size, dim in shared if isinstance(size, Name) and size.id not in own}

    def count(self, which: ThreadId) -> Expr:
        """A block size, a block count or a thread count, over the kernel's parameters and `grid_counts`."""
        if not self.are_known:
            raise DeclinedError("what it computes depends on its launch, which is a guess")
        counts = [launch_count(case.launch, which.kind, which.dim) for case in self.subject.cases]
        if counts[0] is None or len({count and Poly.of(count) for count in counts}) > 1:
            raise DeclinedError("what it computes depends on its launch, which is not always the same")
        params = {param.id: param for param in self.subject.kernel.params}
        if which.kind is not Thread.LOCAL_SIZE:
            params |= {name: Name(name, of=INT) for name in self.grid_counts}
        if missing := sorted(names_in(counts[0]) - set(params)):
            raise only_launch_knows(missing[0])
        return _in_c(counts[0], params)

    def cover(self, which: ThreadId, needed: Poly) -> bool:
        """Whether the count reaches `needed` at every size tried. A guessed launch is taken to."""
        return not self.are_known or all(count >= want for count, want in self._samples(which, needed))

    def are_single(self, which: ThreadId) -> bool:
        return not self.are_known or all(count <= 1 for count, _ in self._samples(which, Poly()))

    def _samples(self, which: ThreadId, needed: Poly) -> Iterator[tuple[float, float]]:
        wanted = needed.expr()
        for case in self.subject.cases:
            count = launch_count(case.launch, which.kind, which.dim)
            if count is None:
                raise DeclinedError("what it computes depends on a local size that the driver chooses")
            sites = [each for each in self.subject.unit.sites_of(self.subject.kernel) if each.launch == case.launch]
            for pinned in [site.scalars for site in sites] or [{}]:
                for scalars in _scalars(case.scalars, pinned):
                    if all(try_evaluate(condition, scalars) for condition in self.subject.requires):
                        try:
                            yield evaluate(count, scalars), evaluate(wanted, scalars)
                        except UnknownValueError:
                            if scalars is case.scalars:
                                raise DeclinedError("its launch could not be compared with its guard") from None


def only_launch_knows(name: str) -> DeclinedError:
    return DeclinedError(f"what it computes depends on `{name}`, which only its launch knows")


def _scalars(given: Mapping[str, float], pinned: Mapping[str, Expr]) -> Iterator[Mapping[str, float]]:
    yield given
    draw = random.Random(0)
    free = [name for name, value in given.items() if isinstance(value, int)]
    trials = [{name: draw.randint(1, _CEILINGS[n % len(_CEILINGS)]) for name in free} for n in range(_SAMPLES)]
    trials += [{name: size} for name in free for size in (*_HUGE, _ROUND, _ROUND + 1)]
    for trial in trials:
        scalars = {**given, **trial}
        fixed = {name: try_evaluate(value, scalars) for name, value in pinned.items()}
        yield scalars | {name: value for name, value in fixed.items() if value is not None}


def launch_count(launch: Launch, kind: Thread, dim: int) -> Expr | None:
    if dim >= len(launch.size):
        return as_expr(1)
    size, block = launch.size[dim], launch.block and launch.block[dim]
    if not block:
        return size if kind is Thread.GLOBAL_SIZE and not launch.in_blocks else None
    groups = size if launch.in_blocks else cdiv(size, block)
    return {Thread.LOCAL_SIZE: block, Thread.GROUP_COUNT: groups, Thread.GLOBAL_SIZE: groups * block}[kind]


def _in_c(count: Expr, params: Mapping[str, Name]) -> Expr:
    """The count as device code can say it: without the host's constants or an annotation's `cdiv`."""

    def rule(each: Expr) -> Expr | None:
        if not names_in(each) and (value := try_evaluate(each)) is not None and isinstance(value, int):
            return as_expr(value)
        if isinstance(each, Call) and each.op == "cdiv":
            return cdiv(*(transform(arg, rule) for arg in each.args))
        if isinstance(each, Alias):
            return transform(expand(each), rule)
        return params[each.id] if isinstance(each, Name) else None

    text = transform(count, rule)
    return text if text.type.is_integer else Cast(text, of=INT)
