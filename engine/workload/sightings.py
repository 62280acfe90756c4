"""What a dry run of the host code saw at one launch, put in terms of the kernel's parameters."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from modelblaster.engine.host.state import Argument, Quantity, SeenLaunch
from modelblaster.engine.host.values import Number
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Literal, Name, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.types import DOUBLE, INT
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import aliases_in, names_in, transform, walk
from modelblaster.engine.workload.annotations import parts_of
from modelblaster.engine.workload.spelling import can_be_spelled, plain
from modelblaster.targets.language import Language

_LEAST_SIZE = 16  # a smaller quantity is taken for part of the layout, such as 3 colours, and stays as it is


@dataclass(frozen=True)
class Sighting:
    """All of it is a guess. Its formulas may name host quantities that the kernel is not given, such as `rows`."""

    where: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    formulas: Mapping[str, Expr] = field(default_factory=dict)  # of scalars that follow from others
    launch: Launch | None = None
    sizes: Mapping[str, Expr] = field(default_factory=dict)  # of whole allocations, in elements
    ranges: Mapping[str, tuple[Expr, Expr]] = field(default_factory=dict)  # of the whole numbers in them


def sighting_of(
    seen: SeenLaunch, quantities: Mapping[str, Quantity], unit: Unit, kernel: Kernel, params: Sequence[Name]
) -> Sighting:
    given = [(param, _given(seen, kernel, param)) for param in params]
    terms = _Terms(seen, quantities, kernel)
    values = {name: each.value for name, each in seen.variables.items() if each.value is not None}
    values = {name: value for name, value in values.items() if name not in {each.id for each in params}}
    formulas = {}
    scalars = [(param, arg.number) for param, arg in given if arg.number and not param.type.depth]
    for param, number in sorted(scalars, key=lambda each: sum(1 for _ in walk(each[1].expr))):
        if number.value is not None:
            values[param.id] = float(number.value) if param.type.is_float else int(number.value)
        if param.type.is_integer and not number.expr.type.is_float:
            if (formula := terms.closed(number.expr)) and names_in(formula):
                formulas[param.id] = formula
            terms.passed.setdefault(number.expr, Name(param.id, of=INT))
    launch = _launch(seen, terms, unit.language)
    buffers = [(param, arg) for param, arg in given if param.type.depth and param.type.stored_bytes]
    ranges = {param.id: (terms.open(arg.spread[0]), terms.open(arg.spread[1])) for param, arg in buffers if arg.spread}
    terms.settle()
    sizes = {param.id: _elements(terms.open(arg.bytes), param.type.stored_bytes) for param, arg in buffers if arg.bytes}
    sizes = {name: size for name, size in sizes.items() if can_be_spelled(size)}
    return Sighting(seen.where, values | terms.values, formulas, launch, sizes, ranges)


def _given(seen: SeenLaunch, kernel: Kernel, param: Name) -> Argument:
    """For a parameter, a field of one such as `p.rows`, or a variable on the device."""
    whole, *path = param.id.split(".")
    found = seen.args.get(kernel.position_of(replace(param, id=whole))) or seen.symbols.get(whole, Argument())
    for name in path:
        found = found.fields.get(name, Argument())
    return found


class _Terms:
    def __init__(self, seen: SeenLaunch, quantities: Mapping[str, Quantity], kernel: Kernel) -> None:
        self.passed: dict[Expr, Name] = {}
        self.values: dict[str, float] = {}  # of the quantities that were given names
        self._quantities = quantities
        self._names: dict[str, Name] = {}
        self._taken = names_in(kernel.body) | {each.id for each in kernel.params}
        extents = [each for arg in seen.args.values() for each in (arg.bytes, *(arg.spread or ())) if each]
        fixed = names_in(each.expr for each in (*(seen.block or ()), *seen.template_args) if isinstance(each, Number))
        constants = aliases_in(kernel.body)
        self._sizes = {
            symbol
            for symbol in names_in(each.expr for each in extents) - fixed
            if quantities[symbol].name not in constants and (quantities[symbol].value or 0) >= _LEAST_SIZE
        }

    def closed(self, expr: Expr) -> Expr | None:
        """Over the parameters alone."""
        result = self._restated(expr, is_open=False)
        return result if names_in(result) <= {each.id for each in self.passed.values()} else None

    def open(self, number: Number) -> Expr:
        """A size that the kernel is not given becomes a scalar of its own, so that it can be varied."""
        return self._restated(number.expr, is_open=True)

    def settle(self) -> None:
        """A quantity that has no name by now sizes an allocation and no work, so it stays as the host has it."""
        self._sizes &= self._names.keys()

    def _restated(self, expr: Expr, is_open: bool) -> Expr:
        def rule(each: Expr) -> Expr | None:
            if each in self.passed and not isinstance(each, Literal):
                return self.passed[each]
            if isinstance(each, Name):
                return self._quantity(each, is_open)
            if isinstance(each, Binary) and each.op == "*" and not each.type.is_float:
                return reduce(lambda a, b: a * b, self._product(each, is_open))
            return None

        return plain(transform(expr, rule))

    def _product(self, product: Expr, is_open: bool) -> Iterator[Expr]:
        """`4 * rows * cols` has `n` in it, if the kernel is given `rows * cols` for that."""
        left = Counter(_factors(product))
        for passed, param in reversed(self.passed.items()):
            if (own := Counter(_factors(passed))).total() > 1 and own <= left:
                left -= own
                yield param
        yield from (self._restated(each, is_open) for each in left.elements())

    def _quantity(self, symbol: Name, is_open: bool) -> Expr:
        name, value = self._quantities[symbol.id]
        if value is not None and not (is_open and symbol.id in self._sizes):
            return Literal(value, of=DOUBLE if isinstance(value, float) else INT)
        if is_open and symbol.id not in self._names:
            self._names[symbol.id] = own = Name(fresh_name(name, self._taken), of=INT)
            self._taken.add(own.id)
            self.values |= {} if value is None else {own.id: value}
        return self._names[symbol.id] if is_open else symbol


def _factors(expr: Expr) -> list[Expr]:
    is_product = isinstance(expr, Binary) and expr.op == "*" and not expr.type.is_float
    return [*_factors(expr.left), *_factors(expr.right)] if isinstance(expr, Binary) and is_product else [expr]


def _elements(size: Expr, each: int) -> Expr:
    exact = None if size.type.is_float else Poly.of(size).divided_by(Poly.of(each))
    return size // each if exact is None else exact.expr()


def _launch(seen: SeenLaunch, terms: _Terms, language: Language) -> Launch | None:
    is_cuda = language is Language.CUDA
    if not seen.size or (is_cuda and not seen.block):
        return None
    size = [terms.open(each) for each in seen.size]
    block = [
        as_expr(int(each.value)) if each.value and not terms.passed.get(each.expr) else terms.open(each)
        for each in seen.block or ()
    ]
    rank = max((at + 1 for dims in (size, block) for at, each in enumerate(dims) if try_evaluate(each) != 1), default=1)
    shared = terms.open(seen.shared) if seen.shared else None
    launch = Launch(tuple(size[:rank]), tuple(block[:rank]) or None, is_cuda, shared)
    return launch if all(map(can_be_spelled, parts_of(launch))) else None
