"""The body of a vector maths helper, written an operation a line."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Call, Expr, Literal, Name, Operand, as_expr
from modelblaster.engine.ir.scalable import mask_type, suffix_of, with_element
from modelblaster.engine.ir.statements import Return
from modelblaster.engine.ir.types import FLOAT, SIZE, Scalar, Type
from modelblaster.engine.vector import mnemonics as ops
from modelblaster.engine.vector.naming import Naming
from modelblaster.targets.language import Language

Value = Operand | float


def literal(value: Value, text: str | None = None, of: Type = FLOAT) -> Expr:
    return Literal(value, text, of=of) if isinstance(value, float) else as_expr(value)


class Recipe(NamedTuple):
    write: Callable[..., None]
    comment: str
    live: int  # register groups at its peak, the argument's and a mask's included
    params: tuple[str, ...] = ("x",)
    cycles: int = 20  # for each register, roughly
    scalars: tuple[str, ...] = ()  # the parameters that are no vectors


class Code:
    """`helper` gives a call to another helper, which is then defined too."""

    def __init__(self, naming: Naming, of: Type, taken: frozenset[str], helper: Callable[..., Call]) -> None:
        self.naming, self.of, self._helper = naming, of, helper
        self.builder = Builder(Language.RVV, taken)
        self.vl = self.builder.name("vl", SIZE)

    def op(self, op: str, *values: Value) -> Call:
        """The operand form and the type follow from the operands."""
        args = list(map(self.number, values))
        of = args[0].type
        if op in ops.UNARY:
            return self.naming.call(f"{op}_v_{suffix_of(of)}", *args, self.vl)
        form = "vv" if args[1].type.is_scalable else "vf" if of.element.is_float else "vx"
        types = [of, *[mask_type(of.ratio)] * (op in ops.COMPARISONS)]
        name = "_".join([op, form + "m" * (op in ops.WITH_CARRY), *map(suffix_of, types)])
        return self.naming.call(name, *args, self.vl)

    def number(self, value: Value) -> Expr:
        return literal(value, of=Type(self.of.scalar))

    def power_of_two(self, power: int) -> Expr:
        return literal(2.0**power, f"0x1p{power}" + "f" * (self.of.scalar is Scalar.F32), Type(self.of.scalar))

    def ratio(self, top: int, bottom: int) -> Expr:
        """Of doubles."""
        return literal(top / bottom, f"{top}.0 / {bottom}.0", Type(Scalar.F64))

    def filled(self, value: Value) -> Call:
        stem = "vfmv_v_f" if self.of.element.is_float else "vmv_v_x"
        return self.naming.call(f"{stem}_{suffix_of(self.of)}", self.number(value), self.vl)

    def not_finite(self, x: Expr) -> Call:
        return self.op("vmfne", self.op("vfmul", x, 0.0), 0.0)

    def either(self, *masks: Expr) -> Expr:
        return reduce(lambda a, b: self.naming.call(f"vmor_mm_{suffix_of(a.type)}", a, b, self.vl), masks)

    def by_library(self, op: str, is_rare: Expr, *args: Name) -> None:
        """If any lane is rare, the C library does them all. Each result enters at the top as its argument leaves."""
        suffix = suffix_of(self.of)
        firsts = [self.naming.call(f"vfmv_f_s_{suffix}_{self.of.scalar}", each) for each in args]
        with self.builder.when(self.any(self.let("rare", is_rare))):
            with self.builder.loop(self.builder.name("lane", SIZE), 0, self.vl):
                self.update(args[0], "vfslide1down", self.builder.call(op, *firsts))
                for other in args[1:]:
                    self.update(other, "vfslide1down", 0.0)
            self.give(args[0])

    def any(self, mask: Expr) -> Expr:
        return self.naming.call(f"vfirst_m_{suffix_of(mask.type)}", mask, self.vl) >= 0

    def cast(self, value: Expr, scalar: Scalar) -> Call:
        """The same bits."""
        to = with_element(value.type, scalar)
        return self.naming.call(f"vreinterpret_v_{suffix_of(value.type)}_{suffix_of(to)}", value)

    def to_float(self, value: Expr) -> Call:
        return self.naming.call(f"vfcvt_f_x_v_{suffix_of(self.of)}", value, self.vl)

    def helper(self, name: str, *args: Expr) -> Call:
        return self._helper(name, *args, self.vl)

    def let(self, wanted: str, value: Expr) -> Name:
        return self.builder.var(wanted, replace(value.type, spelling=None), value)

    def set(self, target: Name, value: Expr) -> None:
        self.builder.assign(target, value)

    def update(self, target: Name, op: str, *values: Value) -> None:
        self.set(target, self.op(op, target, *values))

    def say(self, *lines: str) -> None:
        self.builder.comment(*lines)

    def give(self, value: Expr) -> None:
        self.builder.add(Return(value))

    def polynomial(self, coefficients: Sequence[Value], x: Name) -> Name:
        """From the constant term up. A fused Horner step would need each constant in a register group of its own."""
        p = self.let("p", self.op("vfadd", self.op("vfmul", x, coefficients[-1]), coefficients[-2]))
        for coefficient in reversed(coefficients[:-2]):
            self.set(p, self.op("vfadd", self.op("vfmul", p, x), coefficient))
        return p
