"""A kernel in terms of a work-item's place in a group of a fixed shape."""

from dataclasses import dataclass, replace
from math import prod

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.control import flatten
from modelblaster.engine.forms.normalise.declarations import drop_unused, outside_names, unshadow
from modelblaster.engine.forms.normalise.induction import remove_bumps
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.forms.normalise.kernel import with_plain_control
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, root_of
from modelblaster.engine.ir.expressions import (
    Alias,
    Call,
    Cast,
    Expr,
    Literal,
    Name,
    OpaqueExpr,
    Thread,
    ThreadId,
    as_expr,
)
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import Range, counted, own_jumps
from modelblaster.engine.ir.statements import Body, Declare, Evaluate, For, Opaque, Stmt
from modelblaster.engine.ir.types import INT, SIZE, Space
from modelblaster.engine.ir.walk import expand, find, map_bodies, transform_body, walk
from modelblaster.engine.rewrite.cpu.builtins import without_sincos
from modelblaster.engine.rewrite.cpu.groups.memory import with_own_memory, without_addresses
from modelblaster.engine.workload.case import Subject

_SIDES = ("WIDTH", "HEIGHT", "DEPTH")


@dataclass(frozen=True)
class Group:
    """`body` is what the work-item at each point of `axes` does. Of the launch, it asks only about whole groups."""

    shape: tuple[int, int, int]
    axes: tuple[Range, ...]  # x first, and none that is one long. Each stops at a named constant.
    body: Body
    arrays: frozenset[str]  # that the work-items share, though they are declared as private
    names: frozenset[str]  # every name in use

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def indices(self) -> set[str]:
        return {axis.name.id for axis in self.axes}


def read_group(subject: Subject) -> Group:
    """For groups as the first case launches them."""
    case, taken = subject.cases[0], set(subject.unit.identifiers)
    if (block := case.launch.block_shape(case.scalars)) is None:
        raise DeclinedError("the driver chooses the size of its groups")
    x, y, z = (*block, 1, 1)[:3]
    if x * y * z < 2:
        raise DeclinedError("its groups have one work-item")
    body = inline_helpers(subject.unit, replace(subject.kernel, body=without_sincos(subject.kernel.body)), taken)
    _check_followed(body)
    params = {param.id for param in subject.kernel.params}
    body, arrays = with_own_memory(unshadow(flatten(body), params | outside_names(body), taken))
    body = remove_bumps(without_addresses(with_plain_control(body, subject, taken), taken), params, taken)
    axes = {}
    for dim, size in enumerate((x, y, z)):
        if size > 1:
            stop = Alias(fresh_name(f"GROUP_{_SIDES[dim]}", taken), as_expr(size))
            body, name = _with_index(body, dim, taken)
            axes[dim] = Range(name, as_expr(0), stop)
            taken |= {name.id, stop.name}
    body = drop_unused(_without_needless_casts(transform_body(body, lambda each: _in_place(each, axes))))
    return Group((x, y, z), tuple(axes.values()), body, arrays, frozenset(taken | declared(body)))


def _check_followed(body: Body) -> None:
    """Work-items that wait for each other without a barrier need an order that loops over them would not keep."""
    atomics = [each for each in find(body, Call) if each.is_atomic]
    pointers = {id(root_of(each.args[0])) for each in atomics}  # OpenCL's own signatures make these volatile
    for node in walk(body):
        match node:
            case Opaque(text) | OpaqueExpr(text):
                raise DeclinedError(f"`{text.splitlines()[0][:60]}` was not understood")
            case Call(name, _, _, False) if not node.is_atomic:
                raise DeclinedError(f"`{name}` may depend on more than its arguments")
            case Call(name) if node.is_atomic and "xchg" in name:
                raise DeclinedError(f"`{show(node)}` may be a lock")
            case For() if (not counted(node) or any(own_jumps(node.body))) and _reads_atomically(node):
                raise DeclinedError(f"the loop on `{show(node.condition)}` may wait for another work-item")
            case Name(name) if node.type.volatile and id(node) not in pointers:
                raise DeclinedError(f"`{name}` is volatile")
            case Declare(name, _, shape) if name.type.space is Space.CONSTANT and name.type.depth == len(shape):
                raise DeclinedError(f"`{name.id}` is `__constant`, which only a kernel can declare")


def _reads_atomically(loop: For) -> bool:
    unused = {id(each.call) for each in find(loop, Evaluate)}
    return any(each.is_atomic and id(each) not in unused for each in find(loop, Call))


def _with_index(body: Body, dim: int, taken: set[str]) -> tuple[Body, Name]:
    """The variable for a local index. Where it is the author's, its declaration goes."""
    index = ThreadId(Thread.LOCAL, dim, of=SIZE)
    at = next((at for at, each in enumerate(body) if index in find(each, ThreadId)), None)
    if at is not None and isinstance(first := body[at], Declare) and first.value and expand(first.value) == index:
        of, busy = first.name.type, assigned(body) | declared(body[:at])
        if of.is_integer and of.lanes == 1 and of.bytes >= 4 and first.name.id not in busy:
            return (*body[:at], *body[at + 1 :]), replace(first.name, of=of.value)
    return body, Name(fresh_name(f"local_{'xyz'[dim]}", taken), of=INT)


def _in_place(expr: Expr, axes: dict[int, Range]) -> Expr | None:
    if not isinstance(expr, ThreadId):
        return None
    axis = axes.get(expr.dim)
    index, size = (axis.name, axis.stop) if axis else (as_expr(0), as_expr(1))
    return {
        Thread.LOCAL: index if index.type == SIZE else Cast(index, of=SIZE),
        Thread.LOCAL_SIZE: Cast(size, of=SIZE),
        Thread.GLOBAL: replace(expr, kind=Thread.GROUP) * size + index,
    }.get(expr.kind)


def _without_needless_casts(body: Body) -> Body:
    def plain(statement: Stmt) -> Stmt:
        match statement:
            case Declare(name, Cast(Name() | Alias() | Literal() as value) as cast) if (
                cast.type == SIZE and value.type == INT
            ):
                return replace(statement, value=value) if name.type.is_integer else statement
        return map_bodies(statement, _without_needless_casts)

    return tuple(map(plain, body))
