"""Checks that a case can be run, and blames the line that stands in the way."""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.ir.addresses import step_of
from modelblaster.engine.ir.evaluate import UnknownValueError, evaluate
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import range_of
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.limits import MAX_WORKLOAD_BYTES
from modelblaster.engine.workload.annotations import Annotations, BufferNote, Workload
from modelblaster.engine.workload.case import Case, Origin
from modelblaster.engine.workload.contents import as_held
from modelblaster.engine.workload.expression import MalformedError
from modelblaster.engine.workload.lines import Line
from modelblaster.engine.workload.spelling import spell

_MAX_THREADS = 1 << 40
_GIB = 1 << 30
_COPIES = 3  # a worker holds the buffers, their first contents and the results to compare


def validate(case: Case, workload: Workload, annotations: Annotations, guessed: set[str]) -> None:
    for given in annotations.requires:
        with given.line.blamed():
            _check_requirement(given.expr, case.scalars, guessed)
    total = 0
    for param in (each for each in case.params if each.type.depth):
        note = workload.buffers.get(param.id)
        with _blaming(note.line if note else workload.line, guessed):
            count = _count(case.buffers[param.id].elements, case.scalars, f"the size of `{param.id}`")
            total += count * step_of(param.type)
            if note:
                buffer = case.buffers[param.id]
                _check_contents(as_held(param, buffer.holds), note, count // buffer.width, case.scalars)
    _check_memory(total, workload.line)
    with _blaming(annotations.launch_line if case.launch_origin is Origin.ANNOTATION else workload.line, guessed):
        check_launch(case.launch, case.scalars)


def check_launch(launch: Launch, scalars: Mapping[str, float]) -> None:
    for each in (*launch.size, *(launch.block or ())):
        _count(each, scalars, f"the launch's size `{spell(each)}`", whole=False)
    if launch.shared:
        _count(launch.shared, scalars, "the shared memory", least=0)
    if math.prod(launch.threads(scalars)) > _MAX_THREADS:
        raise MalformedError("the launch has more than 2^40 threads, which is the limit")


def _check_memory(total: int, line: Line | None) -> None:
    limit, why = MAX_WORKLOAD_BYTES, ""
    if 0 < (share := _address_space() // _COPIES) < limit:
        limit, why = share, " under this process's memory cap"
    if total > limit:
        where = f"line {line.number}: " if line else ""
        needed = f"{total / _GIB:,.1f} GiB" if total < 1 << 70 else "far more"
        raise InputError(
            f"{where}the workload's buffers take {needed} of memory, and the limit is {limit / _GIB:.2g} GiB{why}; "
            "give smaller sizes in an @workload line"
        )


def _address_space() -> int:
    """What `ulimit -v` allows us, and so our workers. Not above 0 if there is no cap."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0]


@contextmanager
def _blaming(line: Line | None, guessed: set[str]) -> Iterator[None]:
    try:
        with line.blamed() if line else nullcontext():
            yield
    except MalformedError as error:
        wanted = " ".join(["// @workload", *(f"{name}=VALUE" for name in sorted(guessed))])
        raise NeedsInputError(f"{error}; add above the kernel, with sizes that suit it: {wanted}", wanted) from None


def _value(expr: Expr, scalars: Mapping[str, float], what: str) -> float:
    try:
        value = evaluate(expr, scalars)
    except UnknownValueError as error:
        raise MalformedError(f"{what} cannot be worked out: {error}") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise MalformedError(f"{what} is {value}")
    return value


def _count(expr: Expr, scalars: Mapping[str, float], what: str, least: int = 1, whole: bool = True) -> int:
    value = _value(expr, scalars, what)
    if value < least or (whole and value != int(value)):
        raise MalformedError(f"{what} is {value}, and must be a whole number of at least {least}")
    return int(value)


def _check_requirement(condition: Expr, scalars: Mapping[str, float], guessed: set[str]) -> None:
    if _value(condition, scalars, "the condition"):
        return
    if unset := sorted(names_in(condition) & guessed):
        line = "// @workload " + " ".join(f"{name}=VALUE" for name in unset)
        raise NeedsInputError(f"no guess meets `{spell(condition)}`; add above the kernel: {line}", line)
    values = " ".join(f"{name}={scalars[name]}" for name in sorted(names_in(condition)))
    raise MalformedError(f"`{spell(condition)}` does not hold for the workload {values}".rstrip())


def _check_contents(param: Name, note: BufferNote, count: int, scalars: Mapping[str, float]) -> None:
    if note.file and note.stored != count:
        raise MalformedError(f"`{param.id}` has {count} elements, but {note.file.name} holds {note.stored}")
    if note.bounds is None:
        return
    low, high = (_value(each, scalars, f"the range of `{param.id}`") for each in note.bounds)
    if low >= high:
        raise MalformedError(f"the range of `{param.id}` is empty: {low} is not below {high}")
    if note.fill.is_whole and (low != int(low) or high != int(high)):
        raise MalformedError(f"{note.fill}() of `{param.id}` takes whole numbers; uniform() takes fractions")
    if param.type.value.is_float or not param.type.bytes:
        return
    if not all(int(each) in range_of(param.type.value) for each in (low, high - 1)):
        raise MalformedError(f"`{param.id}` cannot hold every value from {low} up to {high}")
