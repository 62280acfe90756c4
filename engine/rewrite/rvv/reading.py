"""A function as the scalar loops that the schedules start from."""

from dataclasses import dataclass, replace

from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS, DISTINCT_UNLESS_SHARED, SHORT_WALKS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.in_place import check_calls, check_in_place, shared_buffers
from modelblaster.engine.forms.normalise.function import counted_body, is_assertion, normalised_function
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.forms.normalise.kernel import check_understood
from modelblaster.engine.host.callers import overlaps
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Index, Name, Node
from modelblaster.engine.ir.statements import Assign, Body, For
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, rebuild
from modelblaster.engine.rewrite.local.facts import Facts
from modelblaster.engine.rewrite.rvv.copies import without_copies
from modelblaster.engine.rewrite.rvv.extremes import in_one_type
from modelblaster.engine.rewrite.rvv.jam import folded
from modelblaster.engine.rewrite.rvv.records import as_numbers
from modelblaster.engine.rewrite.rvv.reshape import reshaped
from modelblaster.engine.vector.intrinsics import intrinsics_in
from modelblaster.engine.vector.lift import lifted
from modelblaster.engine.vector.lifting.gathering import narrow_folds
from modelblaster.engine.workload.case import Subject


@dataclass(frozen=True)
class Reading:
    body: Body
    facts: Facts
    taken: frozenset[str]
    assumptions: tuple[str, ...]
    is_lifted: bool  # from intrinsics, which round after every operation
    obstacle: str | None  # why intrinsics or other calls are still in it

    @property
    def separate(self) -> frozenset[str]:
        """The arguments that stay put and that are taken to overlap no other."""
        shared = {name for group in shared_buffers(self.facts.subject) for name in group}
        pointers = {name for name, each in self.facts.params.items() if each.type.depth == 1}
        return frozenset(pointers & self.facts.stable - shared)


def read(subject: Subject) -> Reading:
    unit, kernel = subject.unit, subject.kernel
    taken = set(unit.identifiers)
    try:
        scalar, relied_on = lifted(kernel, unit)
        taken |= declared(scalar.body)
        body, assumed = normalised_function(unit, _with_helpers(unit, scalar, taken), taken, subject.requires)
        if scalar is not kernel:
            body = without_copies(body, {each.id for each in find(kernel.body, Name) if not each.type.lmul})
        body = as_numbers(body, kernel.params, taken)
        body = in_one_type(narrow_folds(reshaped(tuple(map(folded, body)), taken)))
        assumptions, obstacle = (*relied_on, *assumed), None
    except DeclinedError as reason:  # the plain loops in it can still be vectorised
        if kernel.unprintable:
            raise
        check_understood(tuple(each for each in kernel.body if not is_assertion(each)), calls=False)
        body, counting = counted_body(unit, kernel, taken, subject.requires)
        assumptions, obstacle = tuple(counting), str(reason)
    check_in_place(subject, body)
    check_calls(shared := overlaps(unit, kernel), body)
    facts = Facts(replace(subject, kernel=replace(kernel, body=body)))
    if facts.written and len(facts.touched(body)) > 1:
        assumptions = (DISTINCT_UNLESS_SHARED if shared or shared_buffers(subject) else DISTINCT_BUFFERS, *assumptions)
    walks = any(each.target.type.depth for loop in find(kernel.body, For) for each in find(loop, Assign))
    if walks and any(map(_may_overflow, _offsets(body))):
        assumptions = (*assumptions, SHORT_WALKS)
    is_lifted = obstacle is None and bool(intrinsics_in(kernel.body))
    return Reading(body, facts, frozenset(taken), assumptions, is_lifted, obstacle)


def _offsets(body: Body) -> list[Expr]:
    moves = (each.right for each in find(body, Binary) if each.left.type.depth)
    return [*(each.index for each in find(body, Index)), *moves]


def _may_overflow(offset: Expr) -> bool:
    return any(each.op in ("+", "*") and each.type.bytes == 4 for each in find(offset, Binary))


def _with_helpers(unit: Unit, kernel: Kernel, taken: set[str]) -> Kernel:
    """Writes out the scalar helpers that loops call. `inline_helpers` leaves alone those that are marked pure."""
    pure = {call.name for loop in find(kernel.body, For) for call in find(loop.body, Call) if call.pure and not call.op}

    def marked(body: Body, is_pure: bool) -> Body:
        def mark(node: Node) -> Node:
            node = rebuild(node, mark)
            return replace(node, pure=is_pure) if isinstance(node, Call) and node.name in pure else node

        return tuple(rebuild(each, mark) for each in body)

    inlined = inline_helpers(unit, replace(kernel, body=marked(kernel.body, False)), taken) if pure else kernel.body
    return replace(kernel, body=marked(inlined, True))
