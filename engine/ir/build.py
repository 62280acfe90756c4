"""Writing IR the way one writes code.

code = Builder.for_unit(unit)
tile = code.constant("TILE", 32)
with code.loop("k", 0, tile, unroll=True) as k, code.when(k < size):
    code.assign(total, values[k], "+")
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from modelblaster.engine.ir.expressions import Alias, Call, Expr, Literal, Name, Operand, Thread, ThreadId, as_expr
from modelblaster.engine.ir.printer import dialect_of
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Assign, Barrier, Block, Body, Declare, If, Return, Stmt
from modelblaster.engine.ir.types import INT, SIZE, UINT, Scalar, Space, Type, common_type
from modelblaster.engine.ir.unit import Unit
from modelblaster.targets.language import Language

_LONGEST_PREFIX = 20  # of a constant that is named after its kernel


def cdiv(total: Operand, size: Operand) -> Expr:
    total, size = as_expr(total), as_expr(size)
    return (total + (size - 1) if isinstance(size, Literal) else total + size - 1) // size


def number(value: float, of: Type) -> Literal:
    return Literal(float(value) if of.is_float else int(value), of=Type(of.scalar))


def fresh_name(wanted: str, taken: set[str] | frozenset[str]) -> str:
    wanted = wanted.replace(".", "_")  # as in a name that is made from a struct's field
    return next(name for n in count(1) if (name := wanted if n == 1 else f"{wanted}{n}") not in taken)


class Builder:
    """Collects statements. Its names avoid `taken` and one another, but are free again once their block ends."""

    def __init__(self, language: Language, taken: Iterable[str]) -> None:
        self.language = language
        self.dialect = dialect_of(language)
        self.constants: dict[str, int] = {}  # those that a launch uses too, for `Rewrite.constants`
        self._taken = set(taken)
        self._statements: list[Stmt] = []
        self._comments: list[str] = []
        self._blank = False

    @staticmethod
    def for_unit(unit: Unit, also_taken: Iterable[str] = ()) -> "Builder":
        return Builder(unit.language, unit.identifiers.union(also_taken))

    def scratch(self) -> "Builder":
        """For the body of a statement that is put together by hand."""
        return Builder(self.language, self._taken)

    @property
    def body(self) -> Body:
        return tuple(self._statements)

    @property
    def taken(self) -> frozenset[str]:
        return frozenset(self._taken)

    def name(self, wanted: str, of: Type = INT) -> Name:
        chosen = fresh_name(wanted, self._taken)
        self._taken.add(chosen)
        return Name(chosen, of=of)

    def thread(self, kind: Thread, dim: int = 0) -> ThreadId:
        """Unsigned, as in both languages: give it to `let` before doing arithmetic that may go below zero."""
        return ThreadId(kind, dim, of=UINT if self.language is Language.CUDA else SIZE)

    def call(self, op: str, *operands: Operand) -> Call:
        """A maths built-in, spelled for its arguments' type."""
        args = tuple(map(as_expr, operands))
        of = args[0].type.value
        for arg in args[1:]:
            of = common_type(of, arg.type)
        suffixed = of.scalar is Scalar.F32 and op not in ("min", "max", "abs")
        return Call(op + self.dialect.float_suffix * suffixed, args, op, pure=True, of=of)

    def add(self, *statements: Stmt) -> None:
        for statement in statements:
            if self._comments or self._blank:
                blank = self._blank or statement.blank_before
                statement = replace(statement, comments=(*self._comments, *statement.comments), blank_before=blank)
                self._comments, self._blank = [], False
            self._statements.append(statement)

    def comment(self, *lines: str, blank: bool = True) -> None:
        """Goes above the next statement, after a blank line."""
        self._comments += [f"// {line}" for line in lines]
        self._blank |= blank

    def blank(self) -> None:
        self._blank = True

    def constant(self, wanted: str, value: Operand, note: str | None = None) -> Expr:
        """A named compile-time integer, declared here."""
        name = self.name(wanted)
        self.add(Declare(name, as_expr(value), constant=True, trailing=note and f"// {note}"))
        return Alias(name.id, as_expr(value))

    def launch_constant(self, kernel: str, wanted: str, value: int, note: str | None = None) -> Expr:
        """A constant for the body and the launch. In CUDA it goes above the kernel, where the host code sees it."""
        if self.language is not Language.CUDA:
            return self.constant(wanted, value, note)
        while len(kernel) > _LONGEST_PREFIX and "_" in kernel.strip("_"):
            kernel = kernel.rpartition("_")[0]
        name = self.name(f"{kernel.upper()}_{wanted}")
        self.constants[name.id] = value
        return Alias(name.id, as_expr(value))

    def let(self, wanted: str, value: Operand, of: Type | None = None) -> Name:
        """A local that does not change. Integers are `int` unless `of` says otherwise."""
        value = as_expr(value)
        of = of or (INT if value.type.is_integer and value.type.lanes == 1 else value.type)
        return self.var(wanted, of if of.depth else replace(of.value, const=True), value)

    def var(self, wanted: str, of: Type, value: Operand | None = None) -> Name:
        name = self.name(wanted, of)
        self.add(Declare(name, None if value is None else as_expr(value)))
        return name

    def array(
        self,
        wanted: str,
        of: Type,
        *shape: Operand,
        space: Space = Space.PRIVATE,
        align: int | None = None,
        value: Expr | None = None,
    ) -> Name:
        name = self.name(wanted, replace(of.value, depth=len(shape), space=space))
        self.add(Declare(name, value, tuple(map(as_expr, shape)), align))
        return name

    def assign(self, target: Expr, value: Operand, op: str = "") -> None:
        self.add(Assign(target, as_expr(value), op))

    def barrier(self) -> None:
        self.add(Barrier())

    def return_if(self, condition: Expr) -> None:
        self.add(If(condition, (Return(),)))

    @contextmanager
    def nested(self, wrap: Callable[[Body], Stmt]) -> Iterator[None]:
        """Collects a body, and adds the statement that `wrap` makes of it."""
        outer = self._statements, set(self._taken), self._comments, self._blank
        self._statements, self._comments, self._blank = [], [], False
        yield
        body = self.body
        self._statements, self._taken, self._comments, self._blank = outer
        self._taken.update(self.constants)
        self.add(wrap(body))

    @contextmanager
    def loop(
        self, counter: str | Name, start: Operand, stop: Operand, step: Operand = 1, unroll: bool | int = False
    ) -> Iterator[Name]:
        """A counted loop. A `Name` is used as it is, so that the author's counter keeps its name and type."""
        pragma = None if not unroll else "unroll" if unroll is True else f"unroll {unroll}"
        with self.nested(lambda body: Range(name, as_expr(start), as_expr(stop), as_expr(step)).loop(body, pragma)):
            name = self.name(counter) if isinstance(counter, str) else replace(counter, of=counter.type.value)
            yield name

    @contextmanager
    def when(self, condition: Expr | None) -> Iterator[None]:
        """An `if`, or nothing if `condition` is None."""
        if condition is None:
            yield
            return
        with self.nested(lambda body: If(condition, body)):
            yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The `else` of the `if` just written."""
        branch = self._statements.pop()
        assert isinstance(branch, If)
        with self.nested(lambda body: replace(branch, otherwise=body)):
            yield

    @contextmanager
    def block(self) -> Iterator[None]:
        with self.nested(Block):
            yield
