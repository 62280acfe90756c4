"""Vector code takes the place of the author's, so a build that it was not written for has to stop."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.expressions import Alias, Expr, Name
from modelblaster.engine.ir.printer import Printer, dialect_of, show
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import aliases_in, find, names_in, transform_body, walk
from modelblaster.engine.rewrite.definitions import (
    Test,
    bodies_of,
    constants_of,
    given_by_flags,
    switches_of,
    value_test,
)
from modelblaster.engine.rewrite.splice import insertion, line_start
from modelblaster.engine.rewrite.technique import Patch, Rewrite
from modelblaster.engine.vector.faults.flow import Flow, Place
from modelblaster.engine.vector.mnemonics import STRIDED
from modelblaster.engine.vector.shorthands import Shorthands
from modelblaster.engine.workload.builds import macro_of
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language

Constants = Mapping[str, Expr]  # named numbers, and tables whose contents are known
_MOST_TRIED = 8  # each is another reading of the function
_MOST_NODES = 12_000  # in those readings together: a generated kernel of a thousand lines takes seconds for each


def _constants_and_tables(unit: Unit, kernel: Kernel) -> Constants:
    tables = {each.id: each for each in find(bodies_of(unit, kernel), Name) if each.contents is not None}
    return {**{each.name: each for each in constants_of(unit, kernel)}, **tables}


def _unknown_in(body: Body, names: Collection[str]) -> Body:
    """With those constants as variables, of which nothing is known."""

    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Name):
            return replace(expr, contents=None) if expr.id in names else None
        inner = expr
        while isinstance(inner, Alias) and inner.name not in names:
            inner = inner.template
        return Name(inner.name, of=replace(inner.type.value, const=True)) if isinstance(inner, Alias) else None

    return transform_body(body, rule)


def with_unknown(subject: Subject, constants: Constants) -> Subject:
    """Their values stay in the workload, which only guides choices."""
    unit, kernel = subject.unit, subject.kernel
    functions = {name: replace(each, body=_unknown_in(each.body, constants)) for name, each in unit.functions.items()}
    values = {name: evaluate(each, {}) for name, each in constants.items() if isinstance(each, Alias)}
    return replace(
        subject,
        unit=replace(unit, functions=functions),
        kernel=replace(kernel, body=_unknown_in(kernel.body, constants)),
        cases=tuple(replace(case, scalars={**case.scalars, **values}) for case in subject.cases),
    )


def guarded(subject: Subject, rewrite: Rewrite, not_knowing: Callable[[Constants], Body | None]) -> Rewrite:
    """`not_knowing` writes the function again with some constants as variables. It gives None if it cannot."""
    unit, kernel = subject.unit, subject.kernel
    assert rewrite.body
    fixed = _relied_on(_constants_and_tables(unit, kernel), rewrite.body, not_knowing)
    facts = {
        name: f"`{name} == {show(each.template)}`" if isinstance(each, Alias) else f"`{name}` keeps its contents"
        for name, each in fixed.items()
    }
    own = {each.macro for each in Shorthands.of(unit, kernel).named}  # these follow the file's other builds
    verified = {macro_of(flag) for build in subject.other_builds for flag in build}
    switches = switches_of(unit, kernel, guarded=own, verified=verified)
    first, *rest = rewrite.body
    if untested := [fact for name, fact in facts.items() if not value_test(unit, name)]:
        first = replace(first, comments=(f"// Right only while {' and '.join(untested)}.", *first.comments))
    listed = " and ".join([*facts.values(), *(f"`{each.holds}`" for each in switches)])
    assumptions = [f"{listed}, as it is built now"] * bool(listed) + given_by_flags(subject)
    return replace(
        rewrite,
        body=(first, *rest),
        preamble=(*rewrite.preamble, *_build_check(unit, kernel, fixed, switches)),
        assumptions=(*rewrite.assumptions, *assumptions),
    )


def _relied_on(constants: Constants, body: Body, not_knowing: Callable[[Constants], Body | None]) -> Constants:
    """The code holds for any value of a constant if it comes out the same with a variable in that one's place."""
    free: Constants = {}
    for name in list(constants)[: min(_MOST_TRIED, _MOST_NODES // sum(1 for _ in walk(body)))]:
        trial = {**free, name: constants[name]}
        if (other := not_knowing(trial)) is not None and _text(other) == _text(_unknown_in(body, trial)):
            free = trial
    return {name: each for name, each in constants.items() if name not in free}


def stride_checks(unit: Unit, kernel: Kernel, edited: Unit, new: Kernel) -> list[Patch]:
    """For an edit that puts a segment or a plain access in the place of one whose stride has a name."""
    if not (named := [each.name for each in constants_of(unit, kernel)]):
        return []
    gone = _in_strides(kernel) - _in_strides(new)
    unchecked = [name for name in named if name in gone and f" {name} != " not in edited.text[: new.span.start]]
    top = line_start(edited.text, min(new.header.start, new.span.start))
    gap = "\n" * (not edited.text.endswith("\n\n", 0, top))
    return [insertion(top, f"{gap}{lines}\n\n") for lines in _build_check(unit, kernel, unchecked)]


def _in_strides(kernel: Kernel) -> set[str]:
    flow = Flow(kernel)
    strided = (each for each in flow.sites if each.intrinsic.op in STRIDED)
    return aliases_in(part for e in strided for part in _with_sources(flow, e.intrinsic.operands[1], e.place))


def _with_sources(flow: Flow, expr: Expr, place: Place) -> list[Expr]:
    places = (flow.definition(name, place) for name in names_in(expr))
    return [expr, *(part for each in places if each and each.value for part in _with_sources(flow, each.value, each))]


def _build_check(unit: Unit, kernel: Kernel, constants: Collection[str], switches: Collection[Test] = ()) -> list[str]:
    """Lines to put above the kernel, for those that `#if` can test."""
    tests = [*filter(None, (value_test(unit, name) for name in constants)), *switches]
    why = f"{kernel.name} was vectorised with other macros than these: optimise its original again"
    return [f'#if {" || ".join(each.fails for each in tests)}\n#error "{why}"\n#endif'] * bool(tests)


def _text(body: Body) -> list[str]:
    return Printer(dialect_of(Language.RVV)).body(body, 0)
