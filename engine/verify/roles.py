"""What each scalar of a kernel is for, and how much work given values make."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Name, Node
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, For, If
from modelblaster.engine.ir.walk import find, names_in, walk
from modelblaster.engine.verify.binding import params_of
from modelblaster.engine.workload.case import Case, Fill, Subject

Product = tuple[str, ...]

_UNKNOWN_TRIPS = 16
_WINDOW = 8


@dataclass(frozen=True)
class Roles:
    sizes: tuple[str, ...]
    strides: Mapping[str, tuple[Product, ...]]  # each is at least every one of these products of sizes
    derived: Mapping[str, tuple[Product, int]]  # sizes that in the workload are a product of others, plus a little
    windows: frozenset[str]  # small sizes that are no axis of the data: a filter's width, its step, its padding
    in_block: frozenset[str]  # sizes that set the block's shape
    in_output: frozenset[str]  # scalars in the extent of a buffer that may be written
    others: tuple[str, ...]  # flags, thresholds and coefficients
    enums: Mapping[str, tuple[int, ...]]  # with the values of their enumerators


def roles_of(subject: Subject, index: int) -> Roles:
    case, body = subject.cases[index], subject.kernel.body
    params = {param.id: param.type for param in params_of(subject, index)}
    sources = _sources(body)
    in_block = names_in(case.launch.block or ())
    bounding = names_in(case.launch.size) | in_block | _reaching((loop.condition for loop in find(body, For)), sources)
    compared = _reaching((each for each in find(body, Binary) if each.op in ("<", "<=", ">", ">=")), sources)
    in_extent = names_in(buffer.elements for buffer in case.buffers.values())
    in_range = names_in(bound for buffer in case.buffers.values() for bound in buffer.bounds or ())
    spaced = {name for name, each in case.spacings.items() if each.least is not None}
    decided = _pinned(subject, case, params) | spaced
    named = {name: tuple(dict.fromkeys(dict(of.enumerators).values())) for name, of in params.items() if not of.depth}
    enums = {name: values for name, values in named.items() if values and name not in decided}
    free = [name for name in case.scalars if name not in decided and name not in enums]
    whole = [name for name in free if (params[name].is_integer if name in params else type(case.scalars[name]) is int)]
    sizes = [name for name in whole if name in bounding | in_extent | in_range and case.scalars[name] > 0]
    firm = [name for name in sizes if name in bounding | compared | in_range or name not in params]
    strides = {name: covers for name in sizes if name not in firm and (covers := _covered(name, firm, case.scalars))}
    sizes = [name for name in sizes if name not in strides]
    written = (buffer.elements for name, buffer in case.buffers.items() if not params[name].const)
    return Roles(
        tuple(sizes),
        strides,
        _derived(sizes, case.scalars),
        frozenset(name for name in sizes if case.scalars[name] <= _WINDOW and name not in _axes(case)),
        frozenset(in_block),
        frozenset(names_in(written)),
        tuple(name for name in free if name in params and name not in sizes and name not in strides),
        enums,
    )


def _axes(case: Case) -> set[str]:
    """Names that extents are only multiplied by."""
    extents = [buffer.elements for buffer in case.buffers.values()]
    return names_in(extents) - names_in(each for each in find(extents, Binary) if each.op != "*")


def _pinned(subject: Subject, case: Case, params: Mapping[str, object]) -> set[str]:
    """Scalars that cannot change: they describe a loaded file, or repeat the value of a macro."""
    loaded = names_in(buffer.elements for buffer in case.buffers.values() if buffer.fill is Fill.LOAD)
    code = subject.unit.text[slice(*subject.kernel.body_span)]
    macros = {name for name in case.scalars if name not in params and name.isupper() and len(name) > 1 and name in code}
    return loaded | macros | {name for name, passed in case.passed.items() if names_in(passed)}


def _sources(body: Body) -> dict[str, set[str]]:
    sources: dict[str, set[str]] = {}
    for node in walk(body):
        match node:
            case Declare(Name(name), Node() as value) | Assign(Name(name), value) if not _reads_memory(value):
                sources.setdefault(name, set()).update(names_in(value))
    return sources


def _reads_memory(value: Node) -> bool:
    """A scalar that only helps to address a value does not become that value."""
    return any(name.type.depth for name in find(value, Name))


def _reaching(conditions: Iterable[Node], sources: Mapping[str, set[str]]) -> set[str]:
    pending = [name for condition in conditions if not _reads_memory(condition) for name in names_in(condition)]
    seen: set[str] = set()
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending.extend(sources.get(name, ()))
    return seen


def _products(names: Iterable[str], least: int = 1) -> list[Product]:
    names = list(names)[:10]
    return [each for count in range(least, 4) for each in itertools.combinations(names, count)]


def product(factors: Product, scalars: Mapping[str, float]) -> int:
    return math.prod(int(scalars[name]) for name in factors)


def _covered(stride: str, sizes: list[str], scalars: Mapping[str, float]) -> tuple[Product, ...]:
    """The products of sizes that a leading dimension may stand for. With a square workload there are several."""
    value = scalars[stride]
    return tuple(each for each in _products(sizes) if value / 2 < product(each, scalars) <= value)


def _derived(sizes: list[str], scalars: Mapping[str, float]) -> dict[str, tuple[Product, int]]:
    derived: dict[str, tuple[Product, int]] = {}
    for position, name in reversed(list(enumerate(sizes))):
        used = {factor for factors, _ in derived.values() for factor in factors}
        others = [other for other in sizes if other != name and other not in derived and scalars[other] > 1]
        products = [(each, 0) for each in _products(others, 2) if product(each, scalars) == scalars[name]]
        near = [((other,), int(scalars[name] - scalars[other])) for other in others if other in sizes[:position]]
        near = sorted((each for each in near if abs(each[1]) <= 8 < scalars[name]), key=lambda each: abs(each[1]))
        if name not in used and (products or near):
            derived[name] = (products or near)[0]
    return derived


def count_iterations(subject: Subject, index: int, scalars: Mapping[str, float]) -> float:
    """Roughly how many innermost iterations all threads make together."""
    launch = subject.cases[index].launch
    threads = launch.threads(scalars) if launch.in_blocks else [try_evaluate(n, scalars) or 1 for n in launch.size]
    block = launch.block_shape(scalars) or (1,) * len(threads)
    trips = 0.0
    for last in (0, 1):
        known = dict(scalars)
        for dim, (count, size) in enumerate(zip((*threads, 1, 1), (*block, 1, 1), strict=True)):
            groups = -(-count // max(size, 1))
            ids = {"global": count - 1, "local": size - 1, "group": groups - 1}
            counts = {"local_size": size, "group_count": groups, "global_size": count}
            known |= {f"{kind}.{dim}": value * last for kind, value in ids.items()}
            known |= {f"{kind}.{dim}": value for kind, value in counts.items()}
        trips = max(trips, _trips(subject.kernel.body, known))
    return math.prod(threads) * (1 + trips)


def _trips(body: Body, known: dict[str, float]) -> float:
    total = 0.0
    for statement in body:
        match statement:
            case Declare(name, value) if value is not None and name.type.is_integer:
                if (number := try_evaluate(value, known)) is not None:
                    known[name.id] = number
            case If(_, then, otherwise):
                total += max(_trips(then, known), _trips(otherwise, known))
            case Block(inner):
                total += _trips(inner, known)
            case For():
                total += _loop_trips(statement, known) * max(1.0, _trips(statement.body, known))
    return total


def _loop_trips(loop: For, known: dict[str, float]) -> float:
    if (counts := counted(loop)) is not None:
        start, stop, step = (try_evaluate(each, known) for each in (counts.start, counts.stop, counts.step))
        if start is not None and stop is not None and step:
            known[counts.name.id] = (start + stop) // 2
            return max(math.ceil((stop - start) / step), 0)
    if any(isinstance(step, Assign) and step.op in ("*", "/", "<<", ">>") for step in loop.step):
        return _UNKNOWN_TRIPS
    named = [known[name] for name in names_in((*loop.init, loop.condition)) if name in known]
    return max([_UNKNOWN_TRIPS, *named])
