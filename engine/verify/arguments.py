"""The buffers of a trial, and their contents as the host sees them."""

import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.verify.binding import is_local, lanes_of, params_of
from modelblaster.engine.verify.sources import returned
from modelblaster.engine.verify.trial import RETURNED, Array, Dump
from modelblaster.engine.verify.values import GUESS_SLACK, Values, distribution_for
from modelblaster.engine.workload.case import Fill, Origin, Subject
from modelblaster.targets.generator import Distribution, generate
from modelblaster.targets.scalars import STORAGE, decode, encode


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
    arrays: dict[str, Array] = {}
    for param in params_of(subject, index):
        if not param.type.depth or is_local(param):
            continue
        buffer, scalar, kind = case.buffers[param.id], str(param.type.scalar), values[param.id]
        if scalar not in STORAGE:
            raise NeedsInputError(f"`{param.id}` points to {param.type.spelling or scalar}, which cannot be filled")
        count = max(int(evaluate(buffer.elements, scalars)), 0) * lanes_of(param.type)
        if slack and buffer.origin is Origin.GUESS:
            count = count * GUESS_SLACK + 64
        distribution = distribution_for(buffer, scalar, scalars, kind, slack)
        file = buffer.file if buffer.fill is Fill.LOAD else None
        arrays[param.id] = Array(
            (param.id,), scalar, max(count, 1), distribution, rng.getrandbits(60), kind.order, file
        )
    for group in filter(None, (*case.aliases, alias)):
        members = [arrays.pop(name) for name in group]
        size = max(member.count * member.itemsize for member in members)
        arrays[group[0]] = replace(members[0], params=group, count=-(-size // members[0].itemsize))
    if result := returned(subject):
        arrays[RETURNED] = Array((RETURNED,), result, 1, Distribution(-100, 100), rng.getrandbits(60))
    return tuple(arrays.values())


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
        stored = np.memmap(dump.file, STORAGE[array.scalar], "r", shape=array.count)[start : start + count]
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
    return (
        np.resize(encode(array.scalar, numbers), array.count)
        if numbers.size
        else encode(array.scalar, [0] * array.count)
    )
