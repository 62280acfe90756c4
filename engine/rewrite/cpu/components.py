"""Takes the author's own short vectors apart, such as a `float4` position, so that each part can fill a wide one."""

from dataclasses import replace
from functools import reduce

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.build import fresh_name, number
from modelblaster.engine.ir.effects import is_pure, root_of
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Member, Name
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.ir.walk import children, expand, find, map_bodies, names_in, transform, transform_body

_WHOLE = frozenset({"select", "any", "all", None})
_NO_OVERFLOW = "the squares inside `length`, `distance` and `normalize` neither overflow nor vanish"


def in_components(nest: Nest) -> Nest:
    """The same nest over scalars. A buffer of vectors keeps its name, and is read as a buffer of their parts."""
    if not any(each.type.lanes > 1 for each in find(nest.body, Expr)):
        return nest
    nest = _from_buffers(nest)
    splitter = _Splitter(set(nest.names) | names_in(nest.body))
    body = drop_unused(splitter.body(nest.body))
    lengths = any(each.op in ("length", "distance", "normalize") for each in find(nest.body, Call))
    assumptions = nest.assumptions + (_NO_OVERFLOW,) * lengths
    return replace(nest, body=body, names=frozenset(splitter.taken), assumptions=assumptions)


def _from_buffers(nest: Nest) -> Nest:
    """Without the variables that point to vectors: only a buffer itself can be passed as one of their parts."""
    scope, kept = Scope(), list[Stmt]()
    for each in nest.uniform:
        if each.name.type.depth and each.name.type.lanes > 1:
            if each.name.id not in (scope := scope.declaring(each)).values:
                raise _declined(each.name)
        else:
            kept += transform_body((each,), scope.inline)
    uniform = tuple(each for each in kept if isinstance(each, Declare))
    return replace(nest, uniform=uniform, body=transform_body(nest.body, scope.inline)) if scope.values else nest


def _declined(expr: Expr) -> DeclinedError:
    return DeclinedError(f"`{show(expr)}` cannot be taken apart into scalars")


class _Splitter:
    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self.locals: dict[Name, list[Expr]] = {}

    def _name(self, wanted: str, of: Type) -> Name:
        name = Name(fresh_name(wanted, self.taken), of=Type(of.scalar, const=of.const))
        self.taken.add(name.id)
        return name

    def body(self, body: Body) -> Body:
        done: list[Stmt] = []
        for statement in body:
            first, *rest = self._statement(statement)
            done += [replace(first, comments=statement.comments, blank_before=statement.blank_before), *rest]
        return tuple(done)

    def _statement(self, statement: Stmt) -> Body:
        match statement:
            case Declare(name, value) if name.type.lanes > 1:
                if name.type.depth or name.type.lanes > 4 or not is_pure(statement):
                    raise _declined(name)
                values = self.parts(value, name.type.lanes) if value else [None] * name.type.lanes
                names = [self._name(f"{name.id}_{lane}", name.type) for lane in "xyzw"[: name.type.lanes]]
                self.locals[name] = list(names)
                return tuple(map(Declare, names, values))
            case Assign() if statement.target.type.lanes > 1:
                return self._assign(statement)
            case If(condition):
                return (map_bodies(replace(statement, condition=self.scalar(condition)), self.body),)
            case For(init, condition, step, body):
                if any(each.type.lanes > 1 for each in find((*init, *step), Expr)):
                    raise _declined(condition)
                return (replace(statement, condition=self.scalar(condition), body=self.body(body)),)
        return transform_body((map_bodies(statement, self.body),), self._rule)

    def _assign(self, assign: Assign) -> Body:
        count, root = assign.target.type.lanes, root_of(assign.target)
        if root is None or not is_pure(assign):
            raise _declined(assign.target)
        targets, values = self.parts(assign.target, count), self.parts(assign.value, count)
        held: list[Stmt] = []
        # A part that is set early must not change one that is read later.
        if any(names_in(value) & _roots(targets[:at]) for at, value in enumerate(values)):
            names = [self._name(f"{root.id}_new", value.type) for value in values]
            held, values = list(map(Declare, names, values)), list(names)
        return (*held, *(Assign(target, value, assign.op) for target, value in zip(targets, values, strict=True)))

    def scalar(self, expr: Expr) -> Expr:
        return transform(expr, self._rule)

    def _rule(self, expr: Expr) -> Expr | None:
        if expr.type.lanes > 1:
            raise _declined(expr)
        if isinstance(expr, ir.Alias) and any(each.type.lanes > 1 for each in find(expr, Expr)):
            return self.scalar(expand(expr))
        if not any(isinstance(each, Expr) and each.type.lanes > 1 for each in children(expr)):
            return None
        if isinstance(expr, Member):
            return self._swizzle(expr)[0]
        if not isinstance(expr, Call):
            raise _declined(expr)
        sides = [self.parts(arg, arg.type.lanes) for arg in expr.args]
        kind = (expr.op or "").removeprefix("fast_")
        if kind not in ("dot", "length", "distance"):
            raise _declined(expr)
        if kind == "distance":
            sides = [[a - b for a, b in zip(*sides, strict=True)]]
        total = _dot(sides[0], sides[-1])
        return total if kind == "dot" else Call("sqrt", (total,), "sqrt", pure=True, of=expr.type)

    def parts(self, expr: Expr, count: int) -> list[Expr]:
        """A scalar counts for every part."""
        if expr.type.lanes == 1:
            return [self.scalar(expr)] * count
        of = Type(expr.type.scalar)
        match expr := expand(expr):
            case Name() if expr in self.locals:
                return self.locals[expr]
            case Name() if not of.depth and count <= 4:
                return [Member(expr, lane, of=of) for lane in "xyzw"[:count]]
            case Index(Name() as base, index) if base.type.depth == 1 and base.type.space is not Space.PRIVATE:
                flat = replace(base, of=replace(base.type, lanes=1, spelling=None))
                return [flat[(4 if count == 3 else count) * self.scalar(index) + at] for at in range(count)]
            case ir.VectorAt(Index(base, index)):
                return [self.scalar(base)[self.scalar(index) + at] for at in range(count)]
            case Member():
                return self._swizzle(expr)
            case ir.Construct(items):
                found = [part for item in items for part in self.parts(item, item.type.lanes)]
                return [_as(part, of) for part in (found * count if len(found) == 1 else found)]
            case Cast(operand):
                return [_as(part, of) for part in self.parts(operand, count)]
            case ir.Unary("+" | "-" as op, operand) if of.bytes >= 4:
                return [ir.Unary(op, part) for part in self.parts(operand, count)]
            case Binary("+" | "-" | "*" | "/" as op, left, right) if of.bytes >= 4:
                pairs = zip(self.parts(left, count), self.parts(right, count), strict=True)
                return [Binary(op, _as(a, of), _as(b, of)) for a, b in pairs]
            case ir.Select(condition, then, otherwise) if not any(e.type.lanes > 1 for e in _top(condition)):
                pairs = zip(self.parts(then, count), self.parts(otherwise, count), strict=True)
                return [ir.Select(self.scalar(condition), a, b) for a, b in pairs]
            case Call(_, (operand,), "normalize" | "fast_normalize"):
                found = self.parts(operand, count)
                square = _dot(found, found)
                scale = Call("rsqrt", (square,), "rsqrt", pure=True, of=of)
                return [ir.Select(Binary("==", square, number(0, of)), part, part * scale) for part in found]
            case Call(_, (left, right), "cross"):
                a, b = self.parts(left, count), self.parts(right, count)
                return [*(a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))), number(0, of)][:count]
            case Call(_, args, op) if op not in _WHOLE and of.is_float and "_" not in (op or "").removeprefix("fast_"):
                columns = zip(*(self.parts(arg, count) for arg in args), strict=True)
                return [replace(expr, args=each, of=of) for each in columns]
        raise _declined(expr)

    def _swizzle(self, member: Member) -> list[Expr]:
        name, parts = member.name, self.parts(member.base, member.base.type.lanes)
        digits, letters = ("0123456789abcdef", name[1:].lower()) if name[0] in "sS" else ("xyzw", name)
        if not set(letters) <= set(digits[: len(parts)]):
            raise _declined(member)
        return [parts[digits.index(letter)] for letter in letters]


def _dot(left: list[Expr], right: list[Expr]) -> Expr:
    return reduce(lambda a, b: a + b, (a * b for a, b in zip(left, right, strict=True)))


def _as(value: Expr, of: Type) -> Expr:
    return value if value.type.scalar is of.scalar else Cast(value, of=of)


def _roots(targets: list[Expr]) -> set[str]:
    return {root.id for target in targets if (root := root_of(target))}


def _top(condition: Expr) -> list[Expr]:
    """The operands that decide whether a condition is one test or one for each part."""
    condition = expand(condition)
    if condition.type.scalar is not Scalar.BOOL:
        return [condition]
    return [condition, *(inner for each in children(condition) if isinstance(each, Expr) for inner in _top(each))]
