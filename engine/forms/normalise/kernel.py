"""All the normalising steps, for a kernel whose threads do not cooperate."""

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.in_place import check_in_place
from modelblaster.engine.forms.normalise.accumulators import promote_accumulators
from modelblaster.engine.forms.normalise.arrays import split_arrays
from modelblaster.engine.forms.normalise.branches import tidy_branches
from modelblaster.engine.forms.normalise.control import count_loops, flatten, remove_exits
from modelblaster.engine.forms.normalise.dead import drop_dead
from modelblaster.engine.forms.normalise.declarations import (
    fold_first_values,
    outside_names,
    sink_declarations,
    unshadow,
)
from modelblaster.engine.forms.normalise.folds import plain_folds
from modelblaster.engine.forms.normalise.induction import remove_bumps
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.forms.normalise.lanes import split_lanes
from modelblaster.engine.forms.normalise.online import unfuse_online
from modelblaster.engine.forms.normalise.references import without_references
from modelblaster.engine.forms.normalise.trips import Counting, plain_counts
from modelblaster.engine.ir.access import Use, accesses_in
from modelblaster.engine.ir.effects import declared, root_of
from modelblaster.engine.ir.expressions import Binary, Call, Name, OpaqueExpr
from modelblaster.engine.ir.statements import Assign, Barrier, Body, Declare, Opaque
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.walk import find, walk
from modelblaster.engine.workload.case import Subject


def normalised(subject: Subject, taken: set[str]) -> Body:
    """The kernel's body. The names that this makes up are added to `taken`."""
    kernel = subject.kernel
    if kernel.unprintable:
        raise DeclinedError(kernel.unprintable)
    body = inline_helpers(subject.unit, kernel, taken)
    check_understood(body)
    body = with_plain_control(body, subject, taken)
    arrays = frozenset(each.name.id for each in find(body, Declare) if len(each.shape) == 1)
    if (direct := without_references(body, taken, arrays)) != body:
        body = sink_declarations(direct)
    body = with_plain_indices(body, subject, taken)
    check_buffers(body)
    check_in_place(subject, body)
    return fold_first_values(promote_accumulators(body, taken))


def with_plain_control(body: Body, subject: Subject, taken: set[str]) -> Body:
    """Without early exits, and with each loop's counter declared in its head."""
    outer = _outer(body, subject)
    # Steps that join blocks may bring two variables of one name together, so each is followed by `unshadow`.
    body = remove_exits(flatten(unshadow(body, outer, taken)))
    return sink_declarations(count_loops(unshadow(body, outer, taken)))


def with_plain_indices(body: Body, subject: Subject, taken: set[str], by_one: bool = False) -> Body:
    """With loops that count up, perhaps all `by_one`, and subscripts in place of what is bumped."""
    outer = _outer(body, subject)
    if (counted := Counting(taken, taken, everything=by_one).body(body, {}, subject.requires)) != body:
        body = plain_counts(sink_declarations(unshadow(drop_dead(counted), outer, taken)))
    body = split_arrays(unshadow(tidy_branches(body), outer, taken), taken)
    params = {param.id for param in subject.kernel.params}
    return remove_bumps(split_lanes(unshadow(body, outer, taken), taken), params, taken)


def _outer(body: Body, subject: Subject) -> set[str]:
    return {param.id for param in subject.kernel.params} | outside_names(body)


def refolded(body: Body, taken: set[str]) -> tuple[Body, tuple[str, ...]]:
    """A normalised body with its folds in the plainest form, and what that assumes: these steps change rounding."""
    plain = unfuse_online(plain_folds(body, taken))
    adds = any(isinstance(node, Binary | Assign) and node.op == "+" and _is_float(node) for node in walk(body))
    return plain, (REORDERED_SUMS,) if adds and plain != body else ()


def _is_float(node: Binary | Assign) -> bool:
    return (node.target if isinstance(node, Assign) else node).type.is_float


def check_understood(body: Body, calls: bool = True) -> None:
    atomics = (each for each in find(body, Call) if each.is_atomic and each.args)
    atomic = {id(root_of(each.args[0])) for each in atomics}  # OpenCL's own signatures make these volatile
    for node in walk(body):
        match node:
            case Barrier():
                raise DeclinedError("its threads already cooperate through barriers")
            case Opaque(text) | OpaqueExpr(text):
                raise DeclinedError(f"`{text.splitlines()[0][:60]}` was not understood")
            case Call(name, _, _, False) if calls and not node.is_atomic:
                raise DeclinedError(f"`{name}` may depend on more than its arguments")
            case Name(name) if node.type.space is Space.LOCAL:
                raise DeclinedError(f"its threads already share `{name}`")
            case Name(name) if node.type.volatile and id(node) not in atomic:
                raise DeclinedError(f"`{name}` is volatile")


def check_buffers(body: Body) -> None:
    arrays = {each.name.id for each in find(body, Declare) if each.shape}
    found = [each for each in accesses_in(body) if each.buffer.id not in arrays]
    local = declared(body)
    for access in found:
        if access.buffer.id in local or not access.subscripts or access.use is Use.ESCAPE:
            raise DeclinedError(f"where `{access.buffer.id}` points could not be followed")
