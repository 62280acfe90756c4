"""The file's constants and build switches, whose present meaning a schedule may write into its code.

A variant is verified in one build. The host may pass another `-DRADIUS`, and the author may edit a `#define`.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Call
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.unit import Function, Kernel, Unit
from modelblaster.engine.ir.walk import aliases_in, find
from modelblaster.engine.syntax.conditionals import COMPILERS_OWN, code_only, defined_in, groups_in
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_INTEGER = re.compile(r"\(?-?(0[xX][\da-fA-F]+|\d+)[uUlL]*\)?")


class Test(NamedTuple):
    """A condition for `#if`, and its opposite."""

    holds: str
    fails: str


def bodies_of(unit: Unit, function: Function) -> Body:
    """Its statements, and those of the helpers that it calls."""
    found, known = {function.name: function}, unit.followed
    while True:
        body = tuple(statement for each in found.values() for statement in each.body)
        if not (more := {call.name for call in find(body, Call)} & known.keys() - found.keys()):
            return body
        found |= {name: known[name] for name in sorted(more)}


def constants_of(unit: Unit, kernel: Kernel) -> list[Alias]:
    """The named numbers from outside it that it uses, less those that are made of others."""
    body = bodies_of(unit, kernel)
    own, found = declared(body), dict[str, Alias]()
    for alias in find(body, Alias):
        while isinstance(alias.template, Alias):
            alias = alias.template
        is_number = alias.args is None and try_evaluate(alias) is not None and not aliases_in(alias.template)
        if is_number and alias.name not in own:
            found.setdefault(alias.name, replace(alias, parens=False))
    return list(found.values())


def value_test(unit: Unit, name: str) -> Test | None:
    """That a macro has its present value, if that is a plain integer."""
    macro = unit.macros.get(name)
    value = "".join(macro.body) if macro and macro.params is None else ""
    return Test(f"{name} == {value}", f"{name} != {value}") if _INTEGER.fullmatch(value) else None


def switches_of(
    unit: Unit, kernel: Kernel, guarded: Collection[str] = (), verified: Collection[str] = ()
) -> list[Test]:
    """The conditions under which its macros, types and helpers have the definitions that were read.

    A branch that defines one of the names in `guarded` is looked after in another way. A variant is also checked
    with the other setting of each macro in `verified`.
    """
    used = _words_of(unit, kernel)
    texts = _code_of(unit)
    counts = Counter(name for text in texts for name in defined_in(text))
    helpers = [each.span for each in unit.functions.values() if each.name in used]
    tested: dict[str, None] = {}
    for at, text in enumerate(texts):
        for group in groups_in(text):
            names = set(defined_in(text[group.start : group.end]))
            chooses = any(counts[name] > 1 and not value_test(unit, name) for name in names & used)
            is_inside = not at and any(start < group.start < end for start, end in helpers)
            is_inside |= not at and unit.language is Language.OPENCL and kernel.span.start < group.end < kernel.span.end
            is_round = not at and group.start < kernel.span.start < group.end
            if (is_inside or (chooses and not is_round)) and names.isdisjoint(guarded):
                tested |= dict.fromkeys(each for each in group.tested if each not in names and each not in verified)
    return [test for name in tested if not COMPILERS_OWN.match(name) for test in _as_now(unit, name)]


def given_by_flags(subject: Subject) -> list[str]:
    """Assumptions for what no code can test, such as `-DCOMBINE=max`, or the default that it would replace."""
    unit, kernel = subject.unit, subject.kernel
    tested = {*(each.name for each in constants_of(unit, kernel)), *(each.type.spelling for each in kernel.params)}
    untested = _words_of(unit, kernel) - tested - {unit.written_name(kernel)}
    given = defines_of(subject.build_flags)
    defaults = sorted(untested & _with_defaults(unit) - given.keys())
    return [
        *(f"`{name}` is `{value}`, as it is built now" for name, value in given.items() if name in untested),
        *(f"`{name}` has its default, as it is built now" for name in defaults),
    ]


def _with_defaults(unit: Unit) -> set[str]:
    """The macros that are defined only if the build has not defined them."""
    found: set[str] = set()
    for text in _code_of(unit):
        for group in groups_in(text):
            found |= set(group.tested).intersection(defined_in(text[group.start : group.end]))
    return found


def _code_of(unit: Unit) -> list[str]:
    """The file's, and then each header's."""
    return [code_only(text) for text in unit.with_headers]


def _words_of(unit: Unit, kernel: Kernel) -> set[str]:
    code = code_only(unit.text)
    return unit.through_macros({word for span in (kernel.span, *kernel.depends) for word in WORD.findall(code, *span)})


def _as_now(unit: Unit, name: str) -> list[Test]:
    defined = Test(f"defined({name})", f"!defined({name})")
    if name not in unit.macros:
        return [Test(defined.fails, defined.holds)]
    if (value := value_test(unit, name)) is None:
        return [defined]
    return [defined, value] if value.holds.endswith(" 0") else [value]  # to `#if`, what is not defined is 0 too
