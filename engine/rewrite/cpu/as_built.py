"""A fast path is written for the file's constants and macros as they are. With others, the kernel's own code runs."""

import re
from dataclasses import dataclass, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Binary, Call, Expr
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.unit import Function, Unit
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.definitions import bodies_of, constants_of, given_by_flags, switches_of, value_test
from modelblaster.engine.syntax.conditionals import COMPILERS_OWN, code_only, groups_in
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.case import Subject

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)", re.MULTILINE)
_QUIET = '#pragma clang diagnostic ignored "-Wconstant-logical-operand"  // a fast path tests the file\'s constants'
_CONDITIONALS = frozenset({"if", "ifdef", "ifndef", "elif", "else", "endif"})


@dataclass(frozen=True)
class AsBuilt:
    conditions: tuple[Expr, ...]  # the compiler folds them away
    preamble: tuple[str, ...]
    assumptions: tuple[str, ...]
    guard: str | None  # the macro for an `#if` round the fast path, if that may not even compile in another build


def with_branches_taken(subject: Subject) -> Subject:
    """A kernel or a helper with `#if`s in it is read as it is built now. Its text, which stays, has the rest."""
    unit, kernel = subject.unit, subject.kernel
    if kernel.unprintable and (obstacle := _obstacle(unit, kernel)) is not None:
        raise DeclinedError(kernel.unprintable + obstacle)
    helpers = {each.name: replace(each, has_directives=False) for each in _branching_helpers(subject)}
    if not helpers and not kernel.unprintable:
        return subject
    unit = replace(unit, functions={**unit.functions, **helpers})
    return replace(subject, unit=unit, kernel=replace(kernel, unprintable=None))


def _branching_helpers(subject: Subject) -> list[Function]:
    unit = subject.unit
    called = {call.name for call in find(bodies_of(unit, subject.kernel), Call)}
    found = (each for name, each in unit.functions.items() if name in called and each.has_directives)
    return [each for each in found if _obstacle(unit, each) is None]


def _obstacle(unit: Unit, function: Function) -> str | None:
    """The end of a reason, unless its only directives are conditions that an edit can test too."""
    code = code_only(unit.text)
    directives = set(_DIRECTIVE.findall(code, *function.body_span)) - {"pragma"}
    own = (each for each in groups_in(code) if function.span.start < each.end < function.span.end)
    tested = {name for each in own for name in each.tested} - {"defined"}
    if not directives or not directives <= _CONDITIONALS or not tested or code[function.body_span.start] != "{":
        return ""
    for name in sorted(tested):
        if COMPILERS_OWN.match(name) or (name in unit.macros and unit.macros[name].body and not value_test(unit, name)):
            return f", and no edit can test that `{name}` stays as it is"
    return None


def as_built(subject: Subject, code: Builder, fast_path: str) -> AsBuilt:
    """Any integer may be in a margin, a stride or a proof. A real number is in none, while the text still names it."""
    unit, kernel, named = subject.unit, subject.kernel, set(WORD.findall(fast_path))
    constants = [each for each in constants_of(unit, kernel) if not each.type.is_float or each.name not in named]
    conditions: list[Expr] = [Binary("==", each, each.template) for each in constants]
    tests = list(map(show, conditions))
    preamble, guard = [_QUIET] if constants else [], None
    types = {each.type.spelling or "" for each in kernel.params}  # see `type_guards`
    if switches := [each.holds for each in switches_of(unit, kernel, guarded=types)]:
        flag = code.name(f"{kernel.name.upper()}_AS_BUILT")
        guard = flag.id if kernel.unprintable or _branching_helpers(subject) else None
        conditions += [] if guard else [flag]
        preamble.append(
            "// The fast path has the macros and helpers written out that these switches choose.\n"
            f"#if {' && '.join(switches)}\n#define {flag.id} 1\n#else\n#define {flag.id} 0\n#endif"
        )
    if kernel.unprintable and not guard:
        raise DeclinedError(kernel.unprintable)
    slow = [f"`{' && '.join(tests + switches)}`, as it is built now: otherwise it is right, but no faster"]
    return AsBuilt(
        tuple(conditions), tuple(preamble), (*slow * bool(tests + switches), *given_by_flags(subject)), guard
    )
