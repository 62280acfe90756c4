"""Pointers that are moved in bytes, as in `(float *)(base + row * pitch)`, become pointers that move in elements.

The fast path then runs only where each offset and stride is a whole number of elements.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.addresses import is_raw, step_of
from modelblaster.engine.ir.effects import assigned, declared, has_opaque, is_pure, reads_memory, root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Literal, Name, Node, Unary, as_expr
from modelblaster.engine.ir.polynomial import written_out
from modelblaster.engine.ir.statements import Assign, Body, Declare, Stmt
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.ir.walk import expand, find, names_in, rebuild, transform, walk
from modelblaster.engine.syntax.pointers import element_at
from modelblaster.engine.workload.case import Case, Subject


def in_elements(subject: Subject) -> tuple[Subject, tuple[Expr, ...]]:
    """Also gives the conditions under which it does the same. It comes back as it is if that cannot be done."""
    kernel = subject.kernel
    if not any(case.counts_bytes for case in subject.cases) or has_opaque(kernel.body):
        return subject, ()
    try:
        retyper = _Retyper(subject, _element_types(subject))
        body = retyper.body(kernel.body)
    except DeclinedError:
        return subject, ()
    params = tuple(map(retyper.name, kernel.params))
    return replace(subject, kernel=replace(kernel, params=params, body=body)), tuple(retyper.conditions)


def _element_types(subject: Subject) -> dict[str, Type]:
    """For each buffer that is used as one type, and for the variables that point into it."""
    kernel = subject.kernel
    homes = {each.id: each.id for each in kernel.params if each.type.depth == 1 and each.type.space is not Space.LOCAL}
    for node in walk(kernel.body):
        match node:
            case Declare(Name() as name, Expr() as value) | Assign(Name() as name, value, "") if name.type.depth:
                home = homes.get(root.id) if (root := root_of(value)) else None
                if homes.setdefault(name.id, home or "") != (home or ""):
                    raise DeclinedError(f"`{name.id}` points into several buffers")
    views: dict[str, dict[Type, Type]] = {}
    for pointer in (*kernel.params, *find(kernel.body, Name), *find(kernel.body, Cast)):
        if pointer.type.depth and not is_raw(pointer.type) and (root := root_of(pointer)) and homes.get(root.id):
            views.setdefault(homes[root.id], {}).setdefault(pointer.type.value, pointer.type)
    single = {home: next(iter(own.values())) for home, own in views.items() if len(own) == 1}
    return {name: single[home] for name, home in homes.items() if home in single and single[home].bytes}


@dataclass
class _Retyper:
    subject: Subject
    types: dict[str, Type]
    conditions: dict[Expr, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        body = self.subject.kernel.body
        self._changing = assigned(body)
        self._steady = {each.id for each in self.subject.kernel.params} - self._changing - declared(body)
        names = [*(each.id for each in self.subject.kernel.params), *(each.name.id for each in find(body, Declare))]
        self._changing |= {name for name, count in Counter(names).items() if count > 1}
        self._values = {each.name.id: each.value for each in find(body, Declare) if each.name.id not in self._changing}

    def name(self, name: Name) -> Name:
        if not name.type.depth or (of := self.types.get(name.id)) is None:
            return name
        return replace(name, of=replace(of, const=name.type.const, volatile=name.type.volatile, restrict=False))

    def body(self, body: Body) -> Body:
        return tuple(map(self._statement, body))

    def _statement(self, statement: Stmt) -> Stmt:
        match statement:
            case Declare(name, value, ()) if name.type.depth and name.id in self.types:
                return replace(statement, name=self.name(name), value=value and self._pointer(value))
            case Assign(Name() as name, value, op) if name.type.depth and name.id in self.types:
                moved = self._count(value, name.type, self.name(name).type) if op else self._pointer(value)
                return replace(statement, target=self.name(name), value=moved)
        return rebuild(statement, self._part)

    def _part(self, node: Node) -> Node:
        if isinstance(node, Stmt):
            return self._statement(node)
        return transform(node, self._rule) if isinstance(node, Expr) else node

    def _rule(self, expr: Expr) -> Expr | None:
        if expr.type.depth and (root := root_of(expr)) and root.id in self.types:
            if (pointer := self._pointer(expr)).type.value != expr.type.value:
                raise DeclinedError(f"`{root.id}` is also read in bytes")
            return pointer
        match expr:
            case Index(base, index) if base.type.depth == 1 and (root := root_of(base)) and root.id in self.types:
                return element_at(transform(base, self._rule), transform(index, self._rule))
            case Binary("/", left, right) if left.type.is_integer and names_in(left) & self._in_bytes:
                if isinstance(size := try_evaluate(right), int) and size > 1:
                    return _converted(self._divided(left, size), expr.type.value)
        return None

    @property
    def _in_bytes(self) -> set[str]:
        return {name for name, each in self.subject.cases[0].spacings.items() if each.unit > 1}

    def _pointer(self, pointer: Expr) -> Expr:
        match pointer := expand(pointer):
            case Name() if pointer.type.depth == 1:
                return self.name(pointer)
            case Cast(inner) if pointer.type.depth == 1 and not pointer.type.volatile:
                return self._pointer(inner)
            case Binary("+" | "-" as op, left, right) if left.type.depth and right.type.is_integer:
                base = self._pointer(left)
                return Binary(op, base, self._count(right, left.type, base.type))
            case Unary("&", Index(base, index)):
                return self._pointer(Binary("+", base, index))
        raise DeclinedError("a pointer could not be followed")

    def _count(self, count: Expr, was: Type, now: Type) -> Expr:
        if step_of(was) == step_of(now):
            return transform(count, self._rule)
        if step_of(was) != 1:
            raise DeclinedError("a pointer is moved in steps of another type")
        return _without_one(self._divided(count, step_of(now)))

    def _divided(self, count: Expr, size: int) -> Expr:
        """Exactly."""
        if isinstance(known := try_evaluate(count), int) and known % size == 0:
            return Literal(known // size, of=count.type.value)
        match count := expand(count):
            case Binary("+" | "-" as op, left, right):
                left, right = self._divided(left, size), self._divided(right, size)
                return Binary(op, left, _without_one(right) if left.type.bytes == 8 else right)
            case Binary("*", left, right):
                wide, other = (left, right) if self._has_bytes(left, size) else (right, left)
                product = Binary("*", transform(other, self._rule), self._divided(wide, size))
                return _without_one(product) if product.type == other.type.value else product
            case Call() if (meaning := written_out(count)) is not None:
                return self._divided(meaning, size)
            case Cast(inner) if _is_wide(count.type) and _is_wide(inner.type):
                return replace(count, operand=self._divided(inner, size))
            case Name(name) if name in self._steady and name in self._in_bytes:
                is_dense = all(_is_dense(case, name, size) for case in self.subject.cases)
                self.conditions[Binary("==", count if is_dense else count % size, as_expr(size * is_dense))] = None
                if count.type.scalar is Scalar.U32 and not is_dense:
                    # A negative one works by wrapping round, which its quotient would not.
                    self.conditions[Binary("<=", count, as_expr(2**31 - 1))] = None
                return Literal(1, of=count.type.value) if is_dense else count // size
            case Name(name) if (value := self._value(count)) is not None:
                return Cast(self._divided(value, size), of=count.type.value)
        raise DeclinedError("an offset in bytes is not plainly a whole number of elements")

    def _has_bytes(self, factor: Expr, size: int) -> bool:
        if isinstance(known := try_evaluate(factor), int):
            return known % size == 0
        values = (value for each in find(factor, Name) if (value := self._value(each)) is not None)
        return bool(names_in(factor) & self._in_bytes) or any(self._has_bytes(each, size) for each in values)

    def _value(self, name: Name) -> Expr | None:
        """Of a local that means the same wherever it is read."""
        if (value := self._values.get(name.id)) is None or not (_is_wide(name.type) and _is_wide(value.type)):
            return None
        is_steady = is_pure(value) and not reads_memory(value) and not names_in(value) & (self._changing | {name.id})
        return value if is_steady else None


def _converted(quotient: Expr, to: Type) -> Expr:
    """`stride / sizeof(float)` is unsigned whatever the stride is, and a comparison may count on that."""
    if quotient.type.scalar is to.scalar:
        return quotient
    return Literal(quotient.value, of=to) if isinstance(quotient, Literal) else Cast(quotient, of=to)


def _without_one(product: Expr) -> Expr:
    """For where the type of the 1 does not matter."""
    is_one = isinstance(product, Binary) and product.op == "*" and try_evaluate(product.right) == 1
    return product.left if isinstance(product, Binary) and is_one else product


def _is_wide(of: Type) -> bool:
    """Not one that wraps round at an offset which a buffer may have."""
    return of.is_integer and (of.bytes == 8 or of.scalar is Scalar.I32)


def _is_dense(case: Case, stride: str, size: int) -> bool:
    return case.scalars[stride] == size and stride in case.spacings and case.spacings[stride].least == as_expr(size)
