"""The buffers of a trial, and their contents as the host sees them."""

import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.verify.binding import held_in, is_local, lanes_of
from modelblaster.engine.verify.fields import field_in, whole
from modelblaster.engine.verify.sources import returned
from modelblaster.engine.verify.trial import RETURNED, Array, Dump
from modelblaster.engine.verify.values import GUESS_SLACK, Values, distribution_for
from modelblaster.engine.workload.case import Buffer, Fill, Origin, Subject
from modelblaster.targets.generator import Distribution, generate
from modelblaster.targets.scalars import FLOATS, STORAGE, decode, encode


def arrays_for(
    subject: Subject,
    index: int,
    scalars: Mapping[str, float],
    values: Mapping[str, Values],
    rng: random.Random,
    *,
    slack: bool = False,
    alias: tuple[str, ...] = (),
) -> tuple[Array, ...]:
    """With `slack`, whatever was guessed about a buffer is overstepped. Those in `alias` share one."""
    case = subject.cases[index]
    arrays: dict[str, list[Array]] = {}
    for param in (each for each in held_in(subject, index) if each.type.depth and not is_local(each)):
        buffer, kind = case.buffers[param.id], values[param.id]
        elements = -(-max(int(evaluate(buffer.elements, scalars)), 0) // buffer.width)
        is_slack = slack and buffer.origin is Origin.GUESS
        file = buffer.file if buffer.fill is Fill.LOAD else None
        record = None if param.type.bytes else param.type.record
        for leaf, scalar, each in _parts(param):
            count = (elements * GUESS_SLACK + 64 if is_slack else elements) * each or (each if record else 1)
            own = buffer if leaf is None else _for_field(buffer, scalar)
            distribution = distribution_for(own, scalar, scalars, kind, slack)
            order = 1 if own.fill is Fill.ASCENDING else kind.order
            array = Array((param.id,), scalar, count, distribution, rng.getrandbits(60), order, file)
            arrays.setdefault(param.id, []).append(replace(array, record=record, leaf=leaf))
    for group in filter(None, (*case.aliases, alias)):
        arrays[group[0]] = _shared([arrays.pop(name) for name in group], group)
    if result := returned(subject):
        arrays[RETURNED] = [Array((RETURNED,), result, 1, Distribution(-100, 100), rng.getrandbits(60))]
    return tuple(array for each in arrays.values() for array in each)


def _parts(param: Name) -> list[tuple[int | None, str, int]]:
    """The arrays that a buffer is tried as: the field, if it is just one, the type, and how many in each element."""
    of = param.type
    if of.scalar in STORAGE:
        return [(None, str(of.scalar), lanes_of(of))]
    if of.record is None:
        raise NeedsInputError(f"`{param.id}` points to {of.spelling or of.scalar}, which cannot be filled")
    layout = of.record.layout()
    if layout.scalar:
        return [(None, str(layout.scalar), layout.size // STORAGE[layout.scalar].itemsize)]
    return [(at, str(leaf.type.scalar), leaf.length or 1) for at, leaf in enumerate(layout.leaves)]


def _for_field(buffer: Buffer, scalar: str) -> Buffer:
    """Of a struct's fields, `ints` speaks of the integers and `uniform` of the reals."""
    is_meant = buffer.bounds is None or (scalar != "bool" and buffer.fill.is_whole != (scalar in FLOATS))
    return buffer if is_meant else replace(buffer, fill=Fill.ANY, bounds=None)


def _shared(members: list[list[Array]], group: tuple[str, ...]) -> list[Array]:
    """One buffer that is large enough for each of several parameters."""
    if any(each[0].leaf is not None for each in members):
        if len({each[0].record for each in members}) > 1:
            raise NeedsInputError(f"`{group[0]}` and `{group[1]}` take one buffer as different structs")
        return [replace(each, params=group) for each in max(members, key=lambda each: each[0].count)]
    first, size = members[0][0], max(each.count * each.itemsize for (each,) in members)
    return [replace(first, params=group, count=-(-size // first.itemsize))]


def contents(array: Array, start: int = 0, count: int | None = None) -> NDArray[Any]:
    """What a buffer holds before the launch, in its type's storage."""
    count = array.count - start if count is None else count
    if array.preset is not None:
        return np.frombuffer(array.preset, STORAGE[array.scalar])[start : start + count]
    if array.dump is not None:
        return _dumped(array, array.dump, start, count)
    if array.file is not None:
        return _loaded(array)[start : start + count]
    if not array.order:
        return generate(array.scalar, count, array.distribution, array.seed, start)
    stored = generate(array.scalar, array.count, array.distribution, array.seed)
    return stored[np.argsort(decode(array.scalar, stored))[:: array.order][start : start + count]]


def _dumped(array: Array, dump: Dump, start: int, count: int) -> NDArray[Any]:
    try:
        held = whole(array, wide=False)
        stored: NDArray[Any] = np.memmap(dump.file, STORAGE[held.scalar], "r", shape=held.count)
        stored = (stored if array.leaf is None else field_in(stored, array))[start : start + count]
    except (OSError, ValueError):
        raise InputError(f"{dump.file}, of a capture, has been deleted or damaged") from None
    if dump.seed in (None, array.seed):
        return np.asarray(stored)
    # One factor for all buffers keeps zeros, signs and order, and so the work, as they were.
    factor = random.Random(array.seed - dump.seed).uniform(0.7, 0.92)
    with np.errstate(all="ignore"):
        return encode(array.scalar, decode(array.scalar, stored) * factor)


def _loaded(array: Array) -> NDArray[Any]:
    assert array.file is not None
    try:
        numbers = np.load(array.file, mmap_mode="r", allow_pickle=False).reshape(-1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {array.file}: {error}") from None
    if numbers.dtype.kind == "V" and numbers.size:
        raw = np.asarray(numbers).view(np.uint8)
        numbers = decode(array.scalar, raw if array.leaf is None else field_in(raw, array))
    return (
        np.resize(encode(array.scalar, numbers), array.count)
        if numbers.size
        else encode(array.scalar, [0] * array.count)
    )
