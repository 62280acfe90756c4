"""Parses `@workload`, `@launch` and `@require` lines."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Expr, Literal, Name, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import DOUBLE, INT
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.workload.case import Fill
from modelblaster.engine.workload.enums import enumerators_of
from modelblaster.engine.workload.expression import MalformedError, Parser, parse_expression
from modelblaster.engine.workload.files import Folders, count_elements
from modelblaster.engine.workload.lines import Line, intended_tag, lines_of
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

_MAX_LINES = 100
_FILLS = 'ints(lo,hi), ascending(lo,hi), uniform(lo,hi), zeros or load("x.npy")'
_LAUNCH_KEYS = {Language.OPENCL: ("global", "local"), Language.CUDA: ("grid", "block", "shared")}
_DEFINE = re.compile(
    r"^(?:[ \t]*#[ \t]*define|(?:static |const |constexpr |__constant |constant )+(?:unsigned )?\w+)"
    r"[ \t]+(\w+)[ \t=]+([^;\n]+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Given:
    """An expression, and the line to blame for it."""

    expr: Expr
    line: Line


@dataclass(frozen=True)
class BufferNote:
    line: Line
    elements: Expr | None = None
    fill: Fill = Fill.ANY
    bounds: tuple[Expr, Expr] | None = None
    file: Path | None = None
    stored: int | None = None  # the elements in `file`


@dataclass(frozen=True)
class Workload:
    scalars: Mapping[str, Given] = field(default_factory=dict)
    buffers: Mapping[str, BufferNote] = field(default_factory=dict)
    line: Line | None = None

    def overridden(self, by: "Workload") -> "Workload":
        buffers = dict(self.buffers)
        for name, note in by.buffers.items():
            old = buffers.get(name, note)
            kept = old if note.fill is Fill.ANY else note
            buffers[name] = replace(kept, line=note.line, elements=note.elements or old.elements)
        return Workload({**self.scalars, **by.scalars}, buffers, by.line)

    def expressions(self) -> list[Given]:
        sizes = [(each, note.line) for note in self.buffers.values() for each in (note.elements, *(note.bounds or ()))]
        return [*self.scalars.values(), *(Given(each, line) for each, line in sizes if each is not None)]


@dataclass(frozen=True)
class Annotations:
    workloads: tuple[Workload, ...]  # for one kind of device; at least one, though it may say nothing
    launch: Launch | None
    launch_line: Line | None
    requires: tuple[Given, ...]
    known: Mapping[str, Expr]  # the names that they may use


def read_annotations(
    unit: Unit, kernel: Kernel, kind: DeviceKind, folders: Folders, defines: Mapping[str, str]
) -> Annotations:
    known = known_names(unit, kernel, defines)
    launch, launch_line = read_launch(unit, kernel, known)
    requires: list[Given] = []
    written: list[tuple[DeviceKind | None, Workload]] = []
    for line in lines_of(unit, kernel):
        with line.blamed():
            if len(written) + len(requires) >= _MAX_LINES:
                raise MalformedError(f"a kernel's limit is {_MAX_LINES} annotations")
            if line.tag == "workload":
                written.append(_workload(line, kernel, known, folders))
            elif line.tag == "require":
                requires.append(Given(parse_expression(line.text, known), line))
            elif line.tag not in ("launch", "build"):
                raise MalformedError(f"there is no such annotation; write @{intended_tag(line.tag)}")
    shared = [*requires, *(Given(each, launch_line) for each in parts_of(launch) if launch_line)]
    used = names_in(each.expr for each in [*shared, *(e for _, workload in written for e in workload.expressions())])
    used |= names_in(each for site in unit.sites_of(kernel) for each in parts_of(site.open_launch))
    workloads = _for_device(written, kind)
    for workload in workloads:
        _check_names(workload, shared, kernel, used | set(known))
    return Annotations(tuple(workloads), launch, launch_line, tuple(requires), known)


def known_names(unit: Unit, kernel: Kernel, defines: Mapping[str, str]) -> dict[str, Expr]:
    """What an annotation may name without setting it: the file's numeric constants, and the scalar parameters."""
    known: dict[str, Expr] = {}
    macros = _DEFINE.findall(unit.text)
    times = Counter(name for name, _ in macros)
    settled = [(name, text) for name, text in macros if times[name] == 1]
    for name, text in [*defines.items(), *settled]:
        try:
            value = try_evaluate(parse_expression(text.partition("/*")[0], known))
        except MalformedError:
            continue
        if value is not None:
            known.setdefault(name, _constant(name, value))
    for alias in find(kernel.body, Alias):
        if alias.args is None and (value := try_evaluate(alias)) is not None:
            known[alias.name] = _constant(alias.name, value)
    known |= {name: _constant(name, value) for name, value in enumerators_of(kernel.inputs).items()}
    return known | {each.id: Name(each.id, of=each.type) for each in kernel.inputs if not each.type.depth}


def read_launch(unit: Unit, kernel: Kernel, known: Mapping[str, Expr]) -> tuple[Launch | None, Line | None]:
    lines = [line for line in lines_of(unit, kernel) if line.tag == "launch"]
    if not lines:
        return None, None
    with lines[-1].blamed():
        if len(lines) > 1:
            raise MalformedError(f"`{kernel.name}` already has a launch, on line {lines[0].number}")
        return parse_launch(lines[0].text, known, unit.language), lines[0]


def parse_launch(text: str, known: Mapping[str, Expr], language: Language) -> Launch:
    """What follows `@launch`. Raises `MalformedError`."""
    return _launch(Parser(text, known), language)


def parts_of(launch: Launch | None) -> list[Expr]:
    return [*launch.size, *(launch.block or ()), *filter(None, [launch.shared])] if launch else []


def _constant(name: str, value: float) -> Expr:
    return Alias(name, Literal(value, of=DOUBLE if isinstance(value, float) else INT))


def _for_device(written: list[tuple[DeviceKind | None, Workload]], kind: DeviceKind) -> list[Workload]:
    """A line takes what it leaves out from the plain line above it."""
    cases: list[Workload] = []
    above, replaceable = Workload(), False
    for only, workload in written:
        if only is None:
            above, replaceable = above.overridden(workload), True
            cases.append(above)
        elif only is kind:
            cases[len(cases) - replaceable :] = [above.overridden(workload)]
            replaceable = False
    # A line for the other kind of device is still better than a guess.
    return cases or [next((workload for _, workload in written), Workload())]


def _workload(
    line: Line, kernel: Kernel, known: Mapping[str, Expr], folders: Folders
) -> tuple[DeviceKind | None, Workload]:
    parser = Parser(line.text, known)
    only = None
    if parser.accept("["):
        if parser.peek() not in list(DeviceKind):
            raise parser.unexpected("`cpu` or `gpu`")
        only = DeviceKind(parser.name())
        parser.expect("]")
    pointers = {each.id: each for each in kernel.inputs if each.type.depth}
    scalars: dict[str, Given] = {}
    buffers: dict[str, BufferNote] = {}
    while parser.peek():
        name = parser.name("`name=value` or `name[elements]`")
        if name in scalars or name in buffers:
            raise MalformedError(f"`{name}` is given twice")
        if name in pointers:
            buffers[name] = _buffer(parser, line, pointers[name], folders)
        elif parser.peek() == "[":
            raise MalformedError(f"`{name}` is not a pointer parameter of `{kernel.name}`{_suggest(name, pointers)}")
        else:
            parser.expect("=")
            scalars[name] = Given(parser.expression(), line)
        parser.accept(",")
    return only, Workload(scalars, buffers, line)


def _buffer(parser: Parser, line: Line, param: Name, folders: Folders) -> BufferNote:
    note = BufferNote(line)
    if parser.accept("["):
        note = replace(note, elements=parser.expression())
        parser.expect("]")
    if not parser.accept("="):
        if note.elements is None:
            raise parser.unexpected(f"a size, as in `{param.id}[n]`")
        return note
    if parser.peek() not in set(Fill) - {Fill.ANY}:
        raise parser.unexpected(f"the contents of the buffer `{param.id}`: {_FILLS}")
    note = replace(note, fill=Fill(parser.name()))
    if note.fill is Fill.LOAD:
        parser.expect("(")
        file = folders.resolve(parser.string())
        parser.expect(")")
        return replace(note, file=file, stored=count_elements(file, param.type))
    if note.fill is Fill.ZEROS:
        return note
    bounds = parser.arguments()
    if len(bounds) != 2:
        raise MalformedError(f"`{note.fill}` takes two arguments, lo and hi")
    return replace(note, bounds=(bounds[0], bounds[1]))


def _launch(parser: Parser, language: Language) -> Launch:
    keys = _LAUNCH_KEYS.get(language)
    if keys is None:
        raise MalformedError("a function that is called, not launched, takes none")
    given: dict[str, tuple[Expr, ...]] = {}
    while parser.peek():
        if parser.peek() not in keys:
            raise parser.unexpected(" or ".join(f"`{key}=`" for key in keys))
        key = parser.name()
        if key in given:
            raise MalformedError(f"`{key}` is given twice")
        parser.expect("=")
        given[key] = parser.dimensions() if key != "shared" else (parser.expression(),)
        if len(given[key]) > 3:
            raise MalformedError(f"`{key}` has more than three dimensions")
        parser.accept(",")
    for key in keys[: 2 if language is Language.CUDA else 1]:
        if key not in given:
            raise MalformedError(f"`{key}=(..)` is missing")
    size, block = given[keys[0]], given.get(keys[1])
    if language is Language.OPENCL:
        if block and len(block) != len(size):
            raise MalformedError(f"`global` has {len(size)} dimensions and `local` has {len(block)}")
        return Launch(size, block, in_blocks=False)
    rank = max(len(size), len(given["block"]))
    grid, block = ((*each, as_expr(1), as_expr(1))[:rank] for each in (size, given["block"]))
    return Launch(grid, block, in_blocks=True, shared=given.get("shared", [None])[0])


def _check_names(workload: Workload, shared: list[Given], kernel: Kernel, meaningful: set[str]) -> None:
    scalars = [each.id for each in kernel.inputs if not each.type.depth]
    for name, given in workload.scalars.items():
        if name not in meaningful:
            with given.line.blamed():
                raise MalformedError(f"`{name}` is not a parameter of `{kernel.name}`{_suggest(name, scalars)}")
    defined = [*scalars, *workload.scalars]
    for given in [*workload.expressions(), *shared]:
        for name in sorted(names_in(given.expr).difference(defined)):
            with given.line.blamed():
                named = list(enumerators_of(kernel.inputs))
                kinds = "a scalar" + " or an enumerator" * bool(named)
                raise MalformedError(f"`{name}` is not {kinds} of `{kernel.name}`{_suggest(name, defined + named)}")


def _suggest(name: str, among: list[str] | Mapping[str, Name]) -> str:
    folded = {each.lower(): each for each in among}
    close = difflib.get_close_matches(name.lower(), folded, 1)
    return f"; did you mean `{folded[close[0]]}`?" if close else ""
