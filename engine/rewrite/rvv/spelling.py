"""Vector code with its placeholders filled in, as the file spells its own."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Call, Expr, Literal, Name
from modelblaster.engine.ir.printer import Printer, dialect_of
from modelblaster.engine.ir.scalable import type_for
from modelblaster.engine.ir.statements import Body, Declare, Stmt
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.ir.walk import find, map_bodies, substitute_body, transform, transform_body
from modelblaster.engine.rewrite.rvv import cost
from modelblaster.engine.rewrite.rvv.code import Grouping, MathsOp, Merge, Op, Temp
from modelblaster.engine.rewrite.rvv.elements import ROUNDINGS
from modelblaster.engine.rewrite.rvv.halves import Halves
from modelblaster.engine.rewrite.rvv.maths import Maths
from modelblaster.engine.rewrite.rvv.records import as_fields
from modelblaster.engine.rewrite.rvv.straighten import VERSION, authors_name
from modelblaster.engine.rewrite.rvv.tidy import joined, named
from modelblaster.engine.vector.naming import Naming
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language

_MATHS = {"fma", "fmax", "fmin", "fabs", "sqrt", "copysign", *ROUNDINGS}
_MARGIN = 12  # columns to spare for names that are yet to be given
_SERIAL = re.compile(r"[%#]\d+")  # its digits depend on what was written before, and the layout must not


@dataclass(frozen=True)
class Unspelled(Stmt):
    """Vector code, with the grouping that was chosen for it."""

    code: Body
    grouping: Grouping
    halves: bool = False  # whether large groups are folded before they are reduced


def finished(body: Body, subject: Subject, naming: Naming) -> tuple[Body, tuple[str, ...]]:
    """The function's new body, and the includes and helpers that go above it."""
    unit, kernel = subject.unit, subject.kernel
    maths, style = Maths(naming, unit, kernel), Style.of(unit, kernel)
    halves = Halves(naming, unit, kernel)
    printer = Printer(dialect_of(Language.RVV), style, spelled=kernel.spelled)

    def fill(part: Body) -> Body:
        done: list[Stmt] = []
        for statement in part:
            if isinstance(statement, Unspelled):
                done += _spelled(statement, naming, maths, halves)
            else:
                done.append(map_bodies(statement, fill))
        return tuple(done)

    def fits(statement: Stmt, depth: int) -> bool:
        text = _SERIAL.sub("name", printer.simple(statement))
        return len(style.indent.expandtabs(4) * depth + text) < style.width - _MARGIN

    functions = {*unit.functions, *(each.name for each in unit.kernels)}
    body = named(
        joined(_legal(_without_tables(as_fields(fill(body), kernel.params))), fits),
        {*unit.macros, *functions, *(each.id for each in kernel.params)},
    )
    return body, (*_headers(unit, body), *maths.preamble, *halves.preamble)


def _spelled(part: Unspelled, naming: Naming, maths: Maths, halves: Halves) -> Body:
    grouping = part.grouping

    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Temp) and expr.shape:
            if (of := type_for(grouping.fill(expr.shape))) is None:
                raise DeclinedError(f"there is no vector type for `{grouping.fill(expr.shape)}`")
            return replace(expr, of=naming.type(of))
        if not isinstance(expr, Op):
            return None
        args = [transform(each, rule) for each in expr.args]
        if isinstance(expr, MathsOp):
            return maths.call(expr.name, *args, nonpositive=expr.nonpositive)
        if isinstance(expr, Merge) and part.halves and cost.saved_by_halving(expr, grouping):
            one, vl = f"{expr.type.scalar}m1", args[2] // int(grouping.lmul(expr.name))
            return naming.call(
                f"{expr.name.partition('_')[0]}_vs_{one}_{one}", halves.folded(expr.step, args[0], vl), args[1], vl
            )
        return naming.call(grouping.fill(expr.name), *args)

    return transform_body(part.code, rule)


def _without_tables(body: Body) -> Body:
    """Less those whose values are now in the code."""
    uses = Counter(each.id for each in find(body, Name))
    return tuple(each for each in body if not (isinstance(each, Declare) and each.shape and uses[each.name.id] == 1))


def _legal(body: Body) -> Body:
    """A scalar that is one of a variable's values in turn needs a name that C allows."""
    names = {each.id: each for each in find(body, Name) if VERSION in each.id}
    legal = {key: Temp.new(authors_name(key), name.type, changes=True) for key, name in names.items()}
    return substitute_body(body, legal)


def _headers(unit: Unit, body: Body) -> list[str]:
    """Code that was read back from intrinsics may call what its file never did."""
    calls = {call.op for call in find(body, Call) if not call.type.is_scalable}
    if "bit_cast" in calls:
        raise DeclinedError("C has no expression for the bits of a scalar")
    infinite = any(each.type.is_float and not math.isfinite(each.value) for each in find(body, Literal))
    wanted = {"riscv_vector.h": True, "math.h": infinite or bool(calls & _MATHS), "stdlib.h": "abs" in calls}
    text = "".join(unit.with_headers)
    return [f"#include <{name}>" for name, needed in wanted.items() if needed and name not in text]
