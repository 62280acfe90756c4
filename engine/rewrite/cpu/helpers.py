"""A helper that takes or gives a struct or a short vector is written out, so that those can be taken apart."""

from dataclasses import replace

from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Call, Expr
from modelblaster.engine.ir.walk import Rule, find, transform, transform_body
from modelblaster.engine.workload.case import Subject


def with_records_in_sight(subject: Subject) -> Subject:
    """The result is only for reading: its text is still the user's."""
    unit, kernel = subject.unit, subject.kernel
    names = {
        name for name, each in unit.followed.items() if any(map(_is_record, find((*each.params, *each.body), Expr)))
    }
    pure = {
        each.name for function in (kernel, *unit.followed.values()) for each in find(function.body, Call) if each.pure
    }
    if not (names := names & pure):
        return subject

    def marking(is_pure: bool) -> Rule:
        def rule(expr: Expr) -> Expr | None:
            if not isinstance(expr, Call) or expr.name not in names:
                return None
            return replace(expr, args=tuple(transform(each, rule) for each in expr.args), pure=is_pure)

        return rule

    # Only calls that may have effects are written out. Those that stay get their purity back.
    functions = {name: replace(f, body=transform_body(f.body, marking(False))) for name, f in unit.followed.items()}
    taken, marked = set(unit.identifiers), replace(kernel, body=transform_body(kernel.body, marking(False)))
    body = transform_body(inline_helpers(replace(unit, functions=functions), marked, taken), marking(True))
    unit = replace(unit, identifiers=frozenset(taken | declared(body)))
    return replace(subject, unit=unit, kernel=replace(kernel, body=body))


def _is_record(expr: Expr) -> bool:
    return expr.type.lanes > 1 or expr.type.record is not None
