"""Calls to the file's own functions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.ir.effects import declared, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Alias, Call, Expr, Name, ThreadId, Unary
from modelblaster.engine.ir.statements import Barrier, Declare, Empty, Return
from modelblaster.engine.ir.types import Space, Type
from modelblaster.engine.ir.unit import Function
from modelblaster.engine.ir.walk import expand, find, names_in, substitute, transform, walk
from modelblaster.engine.syntax.aliases import converted, fits
from modelblaster.engine.syntax.functions import Bindings, bind_template, read_function, read_signature
from modelblaster.engine.syntax.grids import Grid
from modelblaster.engine.syntax.items import Item, Shape
from modelblaster.engine.syntax.scope import File, Meaning, Scope
from modelblaster.targets.language import Language

_MAX_INSTANCES = 64  # of one template
_CALL_LEVELS = 8  # what reading a function from inside an expression takes from the limit on depth


@dataclass(frozen=True)
class Helper:
    function: Function
    takes_references: bool
    pure: bool
    formula: Expr | None  # what it returns, if that is all that it does


class Helpers:
    def __init__(
        self,
        file: File,
    ) -> None:
        self.file = file
        file.read_call = self.read_call
        self._listed: Sequence[Item] = ()
        self._instances: dict[Item, dict[str, Helper | None]] = {}
        self._reading: set[Item] = set()

    def get(self, item: Item, bindings: Bindings) -> Helper | None:
        instances, key = self._instances.setdefault(item, {}), repr(bindings)
        if key not in instances:
            if item in self._reading or len(instances) >= _MAX_INSTANCES:
                return None
            self.file.descend(_CALL_LEVELS)
            self._reading.add(item)
            try:
                instances[key] = self._read(item, bindings)
            finally:
                self._reading.remove(item)
                self.file.depth -= _CALL_LEVELS
        return instances[key]

    def read_all(self, items: Sequence[Item]) -> None:
        """In order, so that a long chain of calls is never followed all at once."""
        self._listed = items
        for item in items:
            if not item.is_template:
                self.get(item, {})

    def functions(self) -> dict[str, Function]:
        """Each template as it was first called."""
        first = (
            next(iter(self._instances.get(item, {}).values()), None) or self.get(item, {}) for item in self._listed
        )
        return {helper.function.name: helper.function for helper in first if helper}

    def borrowed(self) -> dict[str, Function]:
        """Those that were called, and are not the file's own."""
        others = (each for item, own in self._instances.items() if item not in self._listed for each in own.values())
        return {helper.function.name: helper.function for helper in reversed(list(others)) if helper}

    def _read(self, item: Item, bindings: Bindings) -> Helper | None:
        if (signature := read_signature(self.file, item, bindings)) is None:
            return None
        function, _ = read_function(signature)
        references = bool(signature.references) or not signature.returns.plain
        formula = None if references else _formula(function)
        return Helper(function, references, _is_pure(function, signature.scope), formula)

    def read_call(self, scope: Scope, name: str, given: Sequence[Meaning], args: tuple[Expr, ...]) -> Expr | None:
        """None if the call may change one of its arguments, or which function it calls is not certain."""
        items = scope.visible(name, self.file.functions[name.rpartition("::")[2]])
        defined = [item for item in items if item.shape is Shape.FUNCTION][:_MAX_INSTANCES]
        grids = [isinstance(arg, Grid) and self.file.code.language is not Language.RVV for arg in args]
        args = tuple(_buffer_of(arg) if is_grid else arg for arg, is_grid in zip(args, grids, strict=True))
        found = [self.get(item, bind_template(self.file, item, given, args)) for item in defined]
        helpers = [helper for helper in found if helper and len(helper.function.params) == len(args)]
        if given and len(helpers) > 1 and None not in found and _are_pure_alike(helpers):
            return Call(name, args, pure=True, of=helpers[0].function.returns)  # whichever specialisation it is
        if len(helpers) > 1 or name in _OVERLOADED:
            helpers = [helper for helper in helpers if _matches(helper.function, args)]
        if len(helpers) != 1 or None in found or helpers[0].takes_references:
            return None
        function, formula = helpers[0].function, helpers[0].formula
        if self.file.passes_arrays and grids != [param.spelling is not None for param in function.params]:
            return None  # one side would count elements where the other counts rows
        if formula is not None and is_pure(args):
            holes = {p.id: Name(f"#{p.id}", of=arg.type) for p, arg in zip(function.params, args, strict=True)}
            template = substitute(formula, {p.id: converted(holes[p.id], p.type) for p in function.params})
            alias = Alias(name, template, tuple(hole.id for hole in holes.values()), args)
            if fits(alias, self.file.depth):
                return alias
        return Call(name, args, pure=helpers[0].pure, of=function.returns)


_OVERLOADED = frozenset(
    {"min", "max", "abs", "exp", "log", "sqrt", "pow", "tanh", "atomicAdd", "atomicMax", "atomicMin"}
)


def _are_pure_alike(helpers: Sequence[Helper]) -> bool:
    returns = {each.function.returns for each in helpers}
    return len(returns) == 1 and all(each.pure and not each.takes_references for each in helpers)


def _buffer_of(arg: Expr) -> Expr:
    return replace(arg.buffer, span=arg.span) if isinstance(arg, Grid) else arg


def _matches(function: Function, args: tuple[Expr, ...]) -> bool:
    def shape(of: Type) -> tuple[object, ...]:
        return of.scalar, of.lanes, of.depth, of.lmul

    return all(shape(param.type) == shape(arg.type) for param, arg in zip(function.params, args, strict=True))


def _is_closed(function: Function) -> bool:
    return names_in(function.body) <= declared(function.body) | {param.id for param in function.params}


def _is_pure(function: Function, scope: Scope) -> bool:
    """Whether its result depends on its arguments' values alone, and it changes nothing."""
    others = [each.type for each in function.params if not (each.type.bytes or each.type.is_scalable)]
    if any(each.type.depth for each in function.params) or not is_pure(function.body):
        return False
    # A template's type may hold a pointer, which does no harm if nothing is subscripted.
    if others and (reads_memory(function.body) or not all(scope.is_type_parameter(of.spelling) for of in others)):
        return False
    if any(isinstance(node, Barrier | ThreadId) for node in walk(function.body)):
        return False
    if any(declare.name.type.space is Space.LOCAL for declare in find(function.body, Declare)):
        return False
    return all(name.type.space is Space.PRIVATE or name.type.const for name in find(function.body, Name))


def _formula(function: Function) -> Expr | None:
    statements = [statement for statement in function.body if not isinstance(statement, Empty)]
    match statements:
        case [Return(Expr() as value)] if is_pure(value) and _is_closed(function) and function.returns.bytes:
            if all(param.type.bytes for param in function.params) and not _takes_address(value):
                return converted(replace(transform(value, _flat), parens=False), function.returns)
    return None


def _flat(expr: Expr) -> Expr | None:
    """A template holds no other calls by name, or the cost of substituting into it would double with each."""
    return transform(expand(expr), _flat) if isinstance(expr, Alias) and expr.args else None


def _takes_address(value: Expr) -> bool:
    """Of a parameter, which is a copy: an argument cannot stand in its place."""
    return any(unary.op == "&" and not reads_memory(unary.operand) for unary in find(value, Unary))
