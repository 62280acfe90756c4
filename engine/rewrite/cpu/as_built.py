"""A fast path is written for the file's constants and macros as they are. With others, the kernel's own code runs."""

from dataclasses import dataclass

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Binary, Expr
from modelblaster.engine.ir.printer import show
from modelblaster.engine.rewrite.definitions import constants_of, given_by_flags, switches_of
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.case import Subject


@dataclass(frozen=True)
class AsBuilt:
    conditions: tuple[Expr, ...]  # the compiler folds them away
    preamble: tuple[str, ...]
    assumptions: tuple[str, ...]


def as_built(subject: Subject, code: Builder, fast_path: str) -> AsBuilt:
    """Any integer may be in a margin, a stride or a proof. A real number is in none, while the text still names it."""
    unit, kernel, named = subject.unit, subject.kernel, set(WORD.findall(fast_path))
    constants = [each for each in constants_of(unit, kernel) if not each.type.is_float or each.name not in named]
    conditions: list[Expr] = [Binary("==", each, each.template) for each in constants]
    tests = list(map(show, conditions))
    preamble = []
    types = {each.type.spelling or "" for each in kernel.params}  # see `type_guards`
    if switches := [each.holds for each in switches_of(unit, kernel, guarded=types)]:
        conditions.append(flag := code.name(f"{kernel.name.upper()}_AS_BUILT"))
        preamble.append(
            "// The fast path has the macros and helpers written out that these switches choose.\n"
            f"#if {' && '.join(switches)}\n#define {flag.id} 1\n#else\n#define {flag.id} 0\n#endif"
        )
    slow = [f"`{' && '.join(tests + switches)}`, as it is built now: otherwise it is right, but no faster"]
    return AsBuilt(tuple(conditions), tuple(preamble), (*slow * bool(conditions), *given_by_flags(subject)))
