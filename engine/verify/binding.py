"""Turning a subject and a trial into what a worker runs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from modelblaster.engine.ir.evaluate import UnknownValueError, evaluate
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.records import POINTER_BYTES
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.ir.unit import Symbol
from modelblaster.engine.verify.sources import entries_of
from modelblaster.engine.verify.trial import RETURNED, Trial
from modelblaster.engine.workload.case import Origin, Subject
from modelblaster.engine.workload.contents import as_held
from modelblaster.targets import scalars as storage
from modelblaster.targets.errors import LaunchError
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Argument, Buffer, Image, Launch, Local, Machine, Packed, Program, Value


@dataclass(frozen=True)
class Build:
    """A compiled subject."""

    subject: Subject
    program: Program
    original: Subject  # whose names the trials use
    wide: bool = False  # every float in its text was made a double
    machine: Machine = Machine()  # noqa: RUF009 - frozen


def params_of(subject: Subject, case: int) -> tuple[Name, ...]:
    """With the file's variables that the kernel uses."""
    return _passed(subject, case) + subject.kernel.globals


def held_in(subject: Subject, case: int) -> tuple[Name, ...]:
    """As `params_of`, with each `void *` or `char *` as a pointer to what it holds."""
    held = {name: each.holds for name, each in subject.cases[case].buffers.items()}
    return tuple(as_held(each, held.get(each.id)) for each in params_of(subject, case))


def _passed(subject: Subject, case: int) -> tuple[Name, ...]:
    return subject.cases[case].params or subject.kernel.params


def lanes_of(of: Type) -> int:
    return 4 if of.lanes == 3 else of.lanes


def is_local(param: Name) -> bool:
    return bool(param.type.depth) and param.type.space is Space.LOCAL


def launch_of(build: Build, trial: Trial, buffers: Mapping[str, Buffer]) -> Launch | None:
    """None if no thread would start. Raises `LaunchError` if the launch has no value for these scalars."""
    subject, case = build.subject, build.subject.cases[trial.case]
    params = _passed(subject, trial.case)
    names = _original_names(params, _passed(build.original, trial.case))
    try:
        threads, block = _geometry(build, trial)
        shared = int(evaluate(case.launch.shared, trial.scalars)) if case.launch.shared is not None else 0
        values = [_argument(build, trial, p, name, buffers) for p, name in zip(params, names, strict=True)]
        given = dict(zip((each.id for each in subject.kernel.params), values, strict=True))
        arguments = tuple(_whole(formal, given, build.wide) for formal in subject.kernel.formals)
    except UnknownValueError as error:
        raise LaunchError(f"its launch cannot be worked out: {error}") from None
    bound = {param.id: (param, name) for param, name in zip(params, names, strict=True)}
    for view in subject.kernel.images:
        param, name = bound[view.buffer]
        if build.wide or name not in buffers:
            raise LaunchError(f"there is no buffer for the image `{view.name}` to show")
        arguments += (Image(buffers[name], param.type.scalar, view.lanes),)
    if block is not None and min(block) <= 0:
        raise LaunchError(f"its block would be {block}")
    if min(threads) <= 0:
        return None
    if subject.unit.language is Language.CUDA:
        assert block is not None
        threads = tuple(count // size for count, size in zip(threads, block, strict=True))
    entry = build.program.source.entries[entries_of(subject).index(case.entry)]
    if RETURNED in buffers:
        arguments += (buffers[RETURNED],)
    sizes = {name: array.count * array.itemsize for array in trial.arrays for name in array.params}
    extents = tuple(sizes.get(name, 0) for name in (*names, RETURNED)[: len(arguments)]) if build.machine.fence else ()
    shared, symbols = shared * (1 + build.wide), _symbols(build, trial, buffers)
    moved = case.recording.offset if case.recording and case.launch_origin is Origin.GUESS else ()
    offset = tuple(int(evaluate(each, trial.scalars)) for each in moved)
    return Launch(build.program, entry, arguments, threads, block, shared, build.machine, extents, symbols, offset)


def _symbols(build: Build, trial: Trial, buffers: Mapping[str, Buffer]) -> tuple[tuple[str, Argument], ...]:
    kernel = build.subject.kernel
    if unset := [each.id for each in kernel.globals if each not in build.original.kernel.globals]:
        raise LaunchError(f"it uses the variable `{unset[0]}`, which the original does not")
    given = {each.id: _argument(build, trial, each, each.id, buffers) for each in kernel.globals}

    def value(symbol: Symbol) -> Argument:
        whole = _whole(symbol.variable, given, build.wide)
        return Packed(bytes(POINTER_BYTES), ((0, whole),)) if isinstance(whole, Buffer) and not symbol.length else whole

    return tuple((f"&{each.name}", value(each)) for each in kernel.symbols)


def _whole(variable: Name, given: Mapping[str, Argument], wide: bool) -> Argument:
    """A struct is put together from its fields."""
    if variable.id in given or variable.type.record is None:
        return given[variable.id]
    layout = variable.type.record.layout(wide)
    raw, pointers = bytearray(layout.size), []
    for leaf in (element for each in layout.leaves for element in each.elements()):
        match given[variable.id + leaf.path]:
            case Value(number):
                raw[leaf.offset : leaf.offset + len(number)] = number
            case Buffer() as buffer:
                pointers.append((leaf.offset, buffer))
    return Packed(bytes(raw), tuple(pointers)) if pointers else Value(bytes(raw))


def stray_access(build: Build, trial: Trial, argument: int, offset: int) -> str | None:
    """In words, where a launch's argument was accessed `offset` bytes in, if that is outside a buffer."""
    names = _original_names(params_of(build.subject, trial.case), params_of(build.original, trial.case))
    for array in (each for each in trial.arrays if 0 <= argument < len(names) and names[argument] in each.params):
        return f"reads or writes {array.name}[{offset // array.itemsize}], outside its {array.count} elements"
    return None


def _original_names(params: tuple[Name, ...], originals: tuple[Name, ...]) -> list[str]:
    """Parameters pair by name if the names are the same, and else by position."""
    names, known = [param.id for param in params], [param.id for param in originals]
    return names if set(names) == set(known) else known


def _argument(build: Build, trial: Trial, param: Name, name: str, buffers: Mapping[str, Buffer]) -> Argument:
    of = param.type
    widened = build.wide and of.scalar is Scalar.F32
    if is_local(param):
        elements = evaluate(build.original.cases[trial.case].buffers[name].elements, trial.scalars)
        each = of.bytes * (2 if widened else 1) or (of.record.layout(build.wide).size if of.record else 1)
        return Local(max(int(elements), 1) * each)
    if of.depth:
        return Value(bytes(POINTER_BYTES)) if name in trial.nulls else buffers[name]
    number = float(storage.encode("f32", trial.scalars[name])) if widened else trial.scalars[name]
    if build.wide and (spacing := build.original.cases[trial.case].spacings.get(name)):
        number *= spacing.growth or 1
    return Value(storage.value("f64" if widened else of.scalar, number).raw * lanes_of(of))


def _geometry(build: Build, trial: Trial) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
    """Threads along each dimension, and the block."""
    case, original = build.subject.cases[trial.case], build.original.cases[trial.case]
    launch = case.launch
    threads, block = launch.threads(trial.scalars), launch.block_shape(trial.scalars)
    guessed = original.launch_origin is Origin.GUESS and case.launch_origin is Origin.GUESS
    if guessed and trial.coverage != 1:
        units = block or (1,) * len(threads)
        threads = tuple(math.ceil(n // b * trial.coverage) * b for n, b in zip(threads, units, strict=True))
    if block is None:
        # A CPU runtime compiles again for each local size, so the driver chooses only where that is worth seeing.
        if trial.is_large:
            return threads, None
        wanted = _padded(trial.block or (), len(threads))
        divides = all(count % size == 0 for count, size in zip(threads, wanted, strict=True))
        return threads, wanted if divides else (1,) * len(threads)
    if guessed and trial.block:
        wanted = _padded(trial.block, len(threads))
        return tuple(-(-count // size) * size for count, size in zip(threads, wanted, strict=True)), wanted
    return threads, block


def _padded(block: tuple[int, ...], dimensions: int) -> tuple[int, ...]:
    return (*block, 1, 1, 1)[:dimensions]
