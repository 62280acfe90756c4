"""Reads a kernel as a `Nest`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS, DISTINCT_UNLESS_SHARED, SHORT_WALKS
from modelblaster.engine.forms.collisions import between_points
from modelblaster.engine.forms.cooperation.alone import alone, same_block
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.domain import Domain, OpenAxis
from modelblaster.engine.forms.flat_grid import flattened
from modelblaster.engine.forms.flat_index import split_one
from modelblaster.engine.forms.identity import Keyed
from modelblaster.engine.forms.in_place import shared_buffers
from modelblaster.engine.forms.launches import Launches
from modelblaster.engine.forms.nest import Dimension, Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.normalise.kernel import normalised, refolded
from modelblaster.engine.forms.stages import function_nest
from modelblaster.engine.forms.threads import COUNTS, Threads
from modelblaster.engine.forms.totals import passed_totals
from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.effects import assigned, declared
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Name, Thread, ThreadId
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.statements import Assign, Body, Break, Continue, Declare, For, Return
from modelblaster.engine.ir.types import INT, Space
from modelblaster.engine.ir.walk import find, names_in, substitute, substitute_body, transform, transform_body, walk
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language


def find_nest(subject: Subject, *, same_launch: bool = False, split: bool = True) -> Nest:
    """Raises `DeclinedError` if the kernel's threads are not plainly independent.

    The axes are exactly what the launches in view compute, so a schedule may launch them as it likes. With
    `same_launch` they are what the guards allow, and a schedule must clip them to `Dimension.launched`. Only then may
    the nest have `conditions`, or a point read other elements of a buffer than those that it writes.
    With `split`, a flat index that the author takes apart becomes several axes.
    In a plain C function the axes are its outer loops; see `stages`.
    """
    if isinstance(found := _found(Keyed(id(subject), subject), same_launch, split), str):
        raise DeclinedError(found)
    return found


@lru_cache(maxsize=16)  # every schedule asks again for each setting
def _found(subject: Keyed[Subject], same_launch: bool, split: bool) -> Nest | str:
    try:
        return _nest(subject.value, same_launch, split)
    except DeclinedError as error:
        return str(error)


def _nest(subject: Subject, same_launch: bool, split: bool) -> Nest:
    if subject.unit.language is Language.RVV:
        return function_nest(subject)
    if (plain := alone(subject, also_transposes=same_launch)) is not subject:
        nest = _nest(plain, same_launch, split)
        return replace(nest, conditions=(*nest.conditions, *same_block(subject))) if same_launch else nest
    nest = _read(subject, same_launch, split, {})
    # Knowing that a total is a product can make whole axes of what would be ragged ones under a guard.
    totals = passed_totals(subject) if split and len(nest.axes) > len(nest.dimensions) else {}
    used = {name: value for name, value in totals.items() if name in names_in(axis.stop for axis in nest.axes)}
    if not used:
        return nest
    nest = _read(subject, same_launch, split, used)
    facts = (f"`{name}` is `{show(value)}`, as in every launch in this file" for name, value in used.items())
    return replace(nest, assumptions=(*nest.assumptions, *facts))


def _read(subject: Subject, same_launch: bool, split: bool, totals: dict[str, Expr]) -> Nest:
    taken = {*subject.unit.identifiers, *Launches(subject).grid_counts}
    body, assumed = refolded(normalised(subject, taken), taken)
    if not same_launch:
        subject, body = flattened(subject, body)
    launches = Launches(subject)
    threads = Threads(launches.block)
    body, sources = threads.name_indices(substitute_body(body, totals), taken)
    if not sources:
        raise DeclinedError("it does not use a thread index")
    _check_no_spare_threads(launches, list(sources.values()), body)
    reader = _Reader(launches, threads, sources, taken, same_launch, split)
    domain, strided = reader.read(body, clipped=set())
    if clipped := reader.uncovered(domain, strided):
        domain, strided = reader.read(body, clipped)
    nest = reader.nest(domain, strided)
    conditions = list(nest.conditions)
    for read in _other_elements(nest):
        if not same_launch or (needed := between_points(read, nest, subject.kernel.params)) is None:
            raise DeclinedError(f"it reads `{show(read.node)}`, which another thread may write")
        conditions += needed
    return replace(nest, assumptions=nest.assumptions + assumed, conditions=tuple(dict.fromkeys(conditions)))


@dataclass(frozen=True)
class _Reader:
    launches: Launches
    threads: Threads
    sources: dict[Name, ThreadId]
    taken: set[str]
    same_launch: bool
    split: bool

    def read(self, body: Body, clipped: set[Name]) -> tuple[Domain, set[Name]]:
        """The domain, with the `clipped` indices bounded by the launch, and the indices that loops stride over."""
        fixed = {param.id for param in self.launches.subject.kernel.params} | names_in(body) - declared(body)
        fixed |= self.launches.grid_counts.keys()
        fixed -= assigned(body) | {name.id for name in self.sources}
        axes = [OpenAxis(name, name.id) for name in self.sources]
        domain = Domain(
            axes, {name.id: name for name in self.sources}, fixed, body, conditions=[] if self.same_launch else None
        )
        domain.peel()
        strided = set()
        while (name := self._unroll_stride(domain)) is not None:
            strided.add(name)
            domain.peel()
        is_guarded = any(isinstance(each, Expr) for each in domain.head)
        for axis in domain.axes:
            if axis.name in clipped:
                domain.head.append(axis.name < self._limit(self.sources[axis.name]))
        if not is_guarded and not self.same_launch:
            domain.absorb_bounds()  # before an offset such as `i = index + 1` makes a limit an unsigned difference
        while True:
            domain.adopt_names()
            domain.absorb_bounds()
            if not (self.split and split_one(domain, self.taken)):
                return domain, strided

    def _limit(self, source: ThreadId) -> Expr:
        return Cast(_launched(source), of=INT) if self.same_launch else self.launches.count(_launched(source))

    def _unroll_stride(self, domain: Domain) -> Name | None:
        """A loop that starts at a thread's index and steps by their number is that index with a guard."""
        loop = domain.rest[0] if len(domain.rest) == 1 else None
        if not isinstance(loop, For) or (span := counted(loop)) is None or _leaves_early(loop.body):
            return None
        scope = domain.scope
        for name, source in self.sources.items():
            step = self.threads.poly(scope.poly(span.step).expr())
            if scope.poly(span.start) - name or step != self.threads.poly(_launched(source)):
                continue
            outside = replace(domain, rest=(replace(loop, init=(), step=()),)).body
            if name.id in names_in(drop_unused(outside)) or assigned(loop.body) - declared(loop.body):
                return None
            if not isinstance(loop.init[0], Declare) or any(getattr(each, "shape", ()) for each in domain.head):
                return None
            if _revisits(loop, span.name, domain, self.launches.are_known and self._is_single(source)):
                return None
            domain.head = [each for each in domain.head if not _holds(each, name, domain)]
            domain.head += [Declare(span.name, name), span.name < span.stop]
            domain.rest = loop.body
            return name
        return None

    def _is_single(self, source: ThreadId) -> bool:
        try:
            return self.launches.are_single(_launched(source))
        except DeclinedError:
            return False

    def uncovered(self, domain: Domain, strided: set[Name]) -> set[Name]:
        """The indices that have no guard, or whose launch may stop short of it."""
        found = set()
        for name, source in self.sources.items():
            needed = _needed(domain, name)
            if needed is None and name in strided:
                raise DeclinedError("the end of its strided loop is not the same in every thread")
            if needed is None:
                found.add(name)
            elif name not in strided and not self.same_launch:
                wanted = transform(domain.scope.poly(needed).expr(), self._size)
                if not self.launches.cover(_launched(source), domain.scope.poly(wanted)):
                    found.add(name)
        return found

    def _size(self, expr: Expr) -> Expr | None:
        """What the original launch gave for a block size or a count, once that launch is gone."""
        return self.launches.count(expr) if isinstance(expr, ThreadId) and not self.same_launch else None

    def nest(self, domain: Domain, strided: set[Name]) -> Nest:
        axes, dimensions = [], []
        for axis in domain.axes:
            if axis.stop is None:
                raise DeclinedError(f"the range of `{axis.name.id}` could not be worked out")
            axes.append(Range(axis.name, transform(axis.start, self._size), transform(axis.stop, self._size)))
        for name, source in self.sources.items():
            own = tuple(axis.name for axis in domain.axes if axis.origin == name.id)
            needed = _needed(domain, name)
            assert needed is not None
            position = domain.positions[name.id]
            dimensions.append(Dimension(source, _launched(source), own, position, needed, name in strided))
        body = drop_unused(domain.body)
        limits = [Return(each) for axis in axes for each in (axis.start, axis.stop)]
        uniform = drop_unused((*domain.uniform, *body, *limits, *(Return(each.needed) for each in dimensions)))
        kept = declared(uniform) & declared(domain.uniform)
        shared = transform_body([each for each in domain.uniform if each.name.id in kept], self._size)
        return Nest(
            uniform=tuple(each for each in shared if isinstance(each, Declare)),
            axes=tuple(axes),
            body=transform_body(body, self._size),
            dimensions=tuple(dimensions),
            names=frozenset(self.taken),
            assumptions=_assumptions(self.launches.subject),
            conditions=tuple(domain.conditions or ()),
        )


def _assumptions(subject: Subject) -> tuple[str, ...]:
    stepped = (each.target for loop in find(subject.kernel.body, For) for each in find(loop, Assign))
    walks = any(target.type.depth for target in stepped)  # its place becomes a product in the counter's type
    return (DISTINCT_UNLESS_SHARED if shared_buffers(subject) else DISTINCT_BUFFERS, *[SHORT_WALKS] * walks)


def _launched(source: ThreadId) -> ThreadId:
    return replace(source, kind=COUNTS[source.kind])


def _holds(item: Declare | Expr, name: Name, domain: Domain) -> bool:
    return isinstance(item, Declare) and name.id in names_in(domain.scope.inline(item.name))


def _revisits(loop: For, counter: Name, domain: Domain, is_single: bool) -> bool:
    """Whether a thread may come back to an element in a later round of a strided loop, which is no race.

    With several threads, only a remainder can keep each element to one of them: any other repeat would race.
    """
    found = [each for each in accesses_in((loop,), domain.scope) if each.buffer.type.space is not Space.PRIVATE]
    for write in found:
        if write.use is not Use.WRITE or write.index is None or write.index.coefficient(counter):
            continue
        digits = [each for each in find(write.index.atoms, Binary) if counter.id in names_in(each)]
        ops = {each.op for each in digits}
        wraps = bool(ops & {"%", "&"}) and not ops & {"/", ">>"}
        if is_single or wraps:
            return True
    return False


def _leaves_early(body: Body) -> bool:
    return any(isinstance(node, Return | Break | Continue) for node in walk(body))


def _needed(domain: Domain, name: Name) -> Expr | None:
    """One more than the last value of a thread index at which there is work."""
    scope, position = domain.scope, domain.positions[name.id]
    for guard in domain.head:
        match guard:
            case Binary("<", left, right) if scope.poly(left) == scope.poly(position) and domain.is_uniform(right):
                return right
    own = [axis for axis in domain.axes if axis.origin == name.id]
    last = {axis.name.id: axis.stop - 1 for axis in own if axis.stop is not None}
    if len(last) < len(own):
        return None
    if position == own[0].name:
        return own[0].stop
    return Poly.of(substitute(position, last) + 1).expr()


def _check_no_spare_threads(launches: Launches, sources: list[ThreadId], body: Body) -> None:
    """Threads that repeat another's work do no harm, if that is only to store the same values."""
    found = [each for each in accesses_in(body) if each.buffer.type.space is not Space.PRIVATE]
    written = {each.buffer for each in found if each.changes}
    repeatable = all(each.use is Use.WRITE for each in found if each.buffer in written)
    for dim in range(3):
        used = {source.kind for source in sources if source.dim == dim}
        kinds = {Thread.GROUP, Thread.LOCAL} - used if used else {Thread.GLOBAL}
        for kind in kinds if Thread.GLOBAL not in used else ():
            count = _launched(ThreadId(kind, dim))
            if not launches.are_single(count) and not (repeatable and launches.cover(count, Poly.of(1))):
                raise DeclinedError(f"its launch has threads along {'xyz'[dim]} that it does not tell apart")


def _other_elements(nest: Nest) -> Iterator[Access]:
    """The reads of a written buffer that are not plainly of a point's own elements."""
    if any(find(nest.body, Return)):
        raise DeclinedError("a thread may return from the middle of its work")
    for access in nest.accesses:
        same = [each for each in nest.accesses if each.buffer == access.buffer]
        if access.use is Use.ATOMIC and any(each.use is not Use.ATOMIC for each in same):
            raise DeclinedError(f"`{access.buffer.id}` is used both atomically and plainly")
        writes = [each.subscripts for each in same if each.use is Use.WRITE]
        if access.use is Use.READ and writes and not any(_alike(access, each) for each in same if each.changes):
            yield access


def _alike(read: Access, write: Access) -> bool:
    """Whether they are the same elements, once their loops' counters are matched up."""

    def shape(access: Access) -> list[Poly]:
        counters = [span.name for loop in access.loops if (span := counted(loop))]
        used = [name for name in counters if any(name.id in index.names for index in access.subscripts)]
        numbered = {name.id: Name(f"#{n}", of=INT) for n, name in enumerate(used)}
        return [index.substitute(numbered) for index in access.subscripts]

    return shape(read) == shape(write)
