"""Statements, run in several lanes at once. Conditions that differ between lanes become masks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir import statements as ir
from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.build import fresh_name, number
from modelblaster.engine.ir.effects import assigned, declared, is_pure, root_of
from modelblaster.engine.ir.expressions import Binary, Call, Construct, Expr, Index, Name, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.scope import split_pointer
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.ir.walk import expand, find, names_in, substitute_body
from modelblaster.engine.rewrite.cpu import memory
from modelblaster.engine.rewrite.cpu.branches import merge_stores, without_returns
from modelblaster.engine.rewrite.cpu.lanes import Lanes
from modelblaster.engine.rewrite.cpu.library import Library
from modelblaster.engine.rewrite.cpu.records import StoreFields, field_by_field, held_back, in_own_records
from modelblaster.engine.rewrite.cpu.vectors import choose, has_vectors, spread
from modelblaster.engine.rewrite.cpu.widening import may_jump


class _VariesError(Exception):
    """A variable that was taken for a scalar is given a value that differs between lanes."""


class _UnevenError(DeclinedError):
    """A `break` that only some lanes take."""


@dataclass(frozen=True)
class Finished(Stmt):
    """Statements that are vector code already. Their arrays hold one element for each lane."""

    statements: Body


def vector_name(library: Library, name: Name, wanted: str | None = None) -> Name:
    """The variable that holds `name` for all lanes."""
    of = name.type
    if of.lanes > 1 or not has_vectors(of.value):
        raise DeclinedError(f"`{name.id}` has no vector type")
    scalar = library.mask.scalar if of.scalar is Scalar.BOOL else of.scalar
    return Name(wanted or name.id, of=Type(scalar, library.lanes, of.depth, const=of.const))


def vectorise(
    library: Library,
    body: Body,
    along: Name | None,
    taken: set[str],
    vectors: dict[str, Name] | None = None,
    streamed: frozenset[str] = frozenset(),
) -> Body:
    """`body` for `along` and the values that follow it, one a lane. `vectors` are outer variables that are vectors.

    Lanes must not read what other lanes write. Raises `DeclinedError`.
    """
    taken = taken | names_in(body) | library.subject.unit.identifiers
    body = merge_stores(field_by_field(body, taken), taken)
    counters = {span.name.id for loop in find(body, For) if (span := counted(loop))}
    lanes = Lanes(
        library,
        clone=partial(_clone, library),
        written=frozenset(access.buffer.id for access in accesses_in(body) if access.changes),
        streamed=streamed,
        own=in_own_records(body, along) if along else {},
        changing=frozenset(assigned(body) - counters),
        strides={along.id: Poly.of(1)} if along else {},
        vectors=dict(vectors or {}),
    )
    forced: set[str] = set()
    while True:
        try:
            return _Statements(set(taken), forced).block(body, lanes.nested())
        except _VariesError as error:
            (name,) = error.args
            if name in forced or name not in declared(body):
                raise DeclinedError(f"lanes would share `{name}`") from None
            forced.add(name)


def _clone(library: Library, call: Call, is_masked: bool) -> str:
    """If `is_masked`, a last parameter says in which lanes it is called."""
    function = library.subject.unit.followed.get(call.name)
    if function is None or Scalar.BOOL in [each.type.scalar for each in (call, *function.params)]:
        raise DeclinedError(f"`{call.name}` has no vector form")
    taken = names_in(function.body) | {param.id for param in function.params} | library.subject.unit.identifiers
    result = Name(fresh_name("result", taken), of=function.returns.value)
    wanted = Name(fresh_name("wanted", taken), of=Type(Scalar.BOOL))
    params = {each.id: vector_name(library, each) for each in (*function.params, *[wanted] * is_masked)}
    wide, body = vector_name(library, result), without_returns(function, result)
    body = vectorise(library, (If(wanted, body),) if is_masked else body, None, taken, {**params, result.id: wide})
    head = f"// {call.name} for {library.lanes} values at once.\nstatic inline {library.printer.type(wide.type)} "
    whole = (Declare(wide, as_expr(0)), *body, ir.Return(wide))
    name = f"{call.name}_x{library.lanes}" + "_where" * is_masked
    return library.function(name, head, tuple(params.values()), whole)


class _Statements:
    def __init__(self, taken: set[str], forced: set[str]) -> None:
        self.taken, self.forced = taken, forced
        self.masks: dict[str, Expr | None] = {}  # under which each variable was declared
        self.may_leave: Callable[[Expr | None], bool] = lambda _: False  # the innermost loop, under a mask

    def block(self, body: Body, lanes: Lanes) -> Body:
        done: list[Stmt] = []
        while body:
            body = self._by_records(body, lanes)
            statement, body = body[0], body[1:]
            if isinstance(statement, Declare) and statement.name.type.depth and not statement.shape:
                statement, body = self._pointer(statement, body, lanes)
            first, *rest = self._statement(statement, body, lanes)
            notes = {key: getattr(statement, key) for key in ("comments", "trailing", "blank_before")}
            done += [replace(first, **notes), *rest]
        return tuple(done)

    def _by_records(self, body: Body, lanes: Lanes) -> Body:
        """Where `body` starts on storing a record, its fields are gathered for one store."""
        target = expand(body[0].target) if isinstance(body[0], Assign) and is_pure(body[0]) else None
        if not isinstance(target, Index) or target.type.space is not Space.GLOBAL or not _is_storable(target.type):
            return body
        params = {each.id for each in lanes.library.subject.kernel.params}
        width = memory.record_width(lanes.place(target), lanes.mask)
        return (width > 1 and held_back(body, width, lambda name: name.id in params, self.taken)) or body

    def _statement(self, statement: Stmt, later: Body, lanes: Lanes) -> Body:
        match statement:
            case Declare():
                return (self._declare(statement, later, lanes),)
            case Assign():
                return (self._assign(statement, lanes),)
            case StoreFields(first, offsets, values):
                fields = {at: lanes.vector(value, first.type) for at, value in zip(offsets, values, strict=True)}
                stream = any(name in lanes.streamed for name in names_in(first.base))
                return (memory.store_fields(lanes.library, lanes.place(first), fields, lanes.mask, stream),)
            case Finished(statements):
                lanes.vectors.update({each.name.id: each.name for each in find(statements, Declare) if each.shape})
                return statements
            case If():
                return self._branch(statement, lanes)
            case For():
                return self._loop(statement, lanes)
            case ir.Block(body):
                return (ir.Block(self.block(body, lanes.nested())),)
            case ir.Empty():
                return (statement,)
            case ir.Break() | ir.Continue() if self.may_leave(lanes.mask):
                return (statement,)
            case ir.Evaluate(call):
                raise DeclinedError(f"`{show(call)}` must run once for each element")
        raise _UnevenError("lanes would leave a loop at different places")

    def _name(self, wanted: str, of: Type) -> Name:
        name = Name(fresh_name(wanted, self.taken), of=of)
        self.taken.add(name.id)
        return name

    def _pointer(self, declare: Declare, later: Body, lanes: Lanes) -> tuple[Declare, Body]:
        """A pointer that is not linear in the lane becomes an offset from its buffer."""
        name, value = declare.name, declare.value
        if value is None or name.id in assigned(later):
            raise DeclinedError(f"`{name.id}` is a pointer that moves")
        if (stride := lanes.stride(value)) is not None and not stride.names & assigned(later):
            return declare, later
        base, offset = split_pointer(value)
        at = self._name(f"{name.id}_at", offset.type.value)
        return replace(declare, name=at, value=offset), substitute_body(later, {name.id: base + at})

    def _declare(self, declare: Declare, later: Body, lanes: Lanes) -> Stmt:
        name, value, of = declare.name, declare.value, declare.name.type
        self.masks[name.id] = lanes.mask
        if not is_pure(declare):
            raise DeclinedError(f"`{name.id}` must be worked out once for each element")
        if name.id not in self.forced:
            if value is None or not lanes.varies(value):
                return replace(declare, value=value if value is None or of.depth else lanes.value(value))
            linear = not declare.shape and (of.depth or (of.is_integer and of.bytes >= 4 and of.lanes == 1))
            stride = lanes.stride(value) if linear and not may_jump(declare, later) else None
            if stride is not None and not stride.names & assigned(later):
                lanes.strides[name.id] = stride
                return declare
        wide = vector_name(lanes.library, name)
        start = value and self._as(value, of, lanes)
        lanes.vectors[name.id] = wide
        if start is None and not declare.shape:
            start = as_expr(0)  # a masked assignment reads it
        return replace(declare, name=wide, value=start, constant=False)

    def _as(self, value: Expr, of: Type, lanes: Lanes) -> Expr:
        if isinstance(value, Construct) and value.type.depth:
            return replace(value, items=tuple(self._as(item, of, lanes) for item in value.items))
        if of.scalar is Scalar.BOOL:
            return lanes.mask_of(value)
        same = not lanes.varies(value) and value.type.scalar is of.scalar
        return lanes.value(value) if same and not of.depth else lanes.vector(value, of.value)

    def _assign(self, assign: Assign, lanes: Lanes) -> Stmt:
        target, library = expand(assign.target), lanes.library
        root = root_of(target)
        if root is None or not isinstance(target, Name | Index) or not is_pure(assign):
            raise DeclinedError(f"`{show(assign.target)}` cannot be set in several lanes at once")
        whole = Binary(assign.op, assign.target, assign.value) if assign.op else assign.value
        is_array = root.id in self.masks and root.type.space is Space.PRIVATE
        is_own = isinstance(target, Name) or root.id in lanes.vectors or is_array
        if not is_own and isinstance(target, Index):
            if not _is_storable(target.type):
                raise DeclinedError(f"`{show(target)}` has no vector type")
            value = lanes.vector(whole, target.type)
            return memory.store(library, lanes.place(target), value, lanes.mask, root.id in lanes.streamed)
        unmasked = lanes.mask is self.masks.get(root.id)
        if root.id not in lanes.vectors:
            keeps_stride = root.id not in lanes.strides or assign.op in ("+", "-")
            steady = not lanes.varies(assign.value) and (isinstance(target, Name) or not lanes.varies(target))
            if not (unmasked and keeps_stride and steady):
                raise _VariesError(root.id)
            return replace(assign, value=lanes.value(assign.value))
        wide = (lanes.own_element(target) if isinstance(target, Index) else None) or lanes.vectors[root.id]
        value = self._as(whole, target.type, lanes)
        if not unmasked and lanes.mask is not None:
            return Assign(wide, choose(lanes.mask, spread(value, wide.type.value), wide))
        if assign.op and isinstance(value, Binary) and (value.op, value.left) == (assign.op, wide):
            return Assign(wide, value.right, assign.op)
        return Assign(wide, value)

    def _branch(self, branch: If, lanes: Lanes) -> Body:
        if not is_pure(branch.condition):
            raise DeclinedError(f"`{show(branch.condition)}` must be tested once for each element")
        if not lanes.varies(branch.condition):
            then, otherwise = (self.block(arm, lanes.nested()) for arm in (branch.then, branch.otherwise))
            return (If(lanes.value(branch.condition), then, otherwise),)
        holds = self._name("holds", replace(lanes.library.mask, const=True))
        declare = Declare(holds, lanes.mask_of(branch.condition))
        then = self._masked(branch.then, lanes.under(holds))
        return (declare, *then, *self._masked(branch.otherwise, lanes.under(Unary("~", holds))))

    def _masked(self, arm: Body, lanes: Lanes) -> Body:
        assert lanes.mask is not None
        if any(find(arm, For)) or lanes.may_fault(arm):
            return (If(lanes.library.any_lane(lanes.mask), self.block(arm, replace(lanes, reached=True))),)
        body = self.block(arm, lanes)
        return (ir.Block(body),) if declared(arm) else body

    def _loop(self, loop: For, lanes: Lanes) -> Body:
        inner = lanes.nested()
        init = tuple(self._statement(each, loop.body + loop.step, inner)[0] for each in loop.init)
        if not inner.varies(loop.condition):
            with suppress(_UnevenError), self._leaving(lambda mask: mask is lanes.mask):
                body, step = self.block(loop.body, inner.nested()), self.block(loop.step, inner)
                return (replace(loop, init=init, condition=inner.value(loop.condition), step=step, body=body),)
        with self._leaving(lambda _: False):
            return self._uneven_loop(loop, init, inner)

    @contextmanager
    def _leaving(self, may_leave: Callable[[Expr | None], bool]) -> Iterator[None]:
        outer, self.may_leave = self.may_leave, may_leave
        try:
            yield
        finally:
            self.may_leave = outer

    def _uneven_loop(self, loop: For, init: Body, lanes: Lanes) -> Body:
        """Runs until every lane has finished."""
        library = lanes.library
        running = self._name("running", library.mask)
        inner = replace(lanes.nested(), mask=running, reached=True)
        self.masks.update(dict.fromkeys(declared(loop.init), running))
        stop = If(Unary("!", library.any_lane(running)), (ir.Break(),))
        body: list[Stmt] = [Assign(running, replace(inner, reached=lanes.reached).mask_of(loop.condition), "&"), stop]
        rest = loop.body
        while (at := next((n for n, each in enumerate(rest) if _is_exit(each)), None)) is not None:
            leave = rest[at]
            assert isinstance(leave, If)
            body += self.block(rest[:at], inner)
            leaving = self._name("leaving", replace(library.mask, const=True))
            body.append(Declare(leaving, inner.mask_of(leave.condition)))
            body += self._masked(leave.then[:-1], inner.under(leaving))
            body += [Assign(running, Unary("~", leaving), "&"), stop]
            rest = rest[at + 1 :]
        body += self.block((*rest, *loop.step), inner)
        start = Declare(running, lanes.mask or as_expr(-1))
        return (ir.Block((*init, start, For((), number(1, Type(Scalar.BOOL)), (), tuple(body)))),)


def _is_storable(of: Type) -> bool:
    return of.lanes == 1 and has_vectors(of) and of.scalar is not Scalar.BOOL


def _is_exit(statement: Stmt) -> bool:
    match statement:
        case If(_, (*_, ir.Break()), ()):
            return True
    return False
