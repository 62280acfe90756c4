"""Works out host expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tree_sitter import Node as Syntax

from modelblaster.engine.host.arithmetic import binary, converted, number, unary
from modelblaster.engine.host.state import Frame, State
from modelblaster.engine.host.traits import same_types
from modelblaster.engine.host.values import (
    Cell,
    Memory,
    Number,
    Pointer,
    Record,
    Routine,
    Value,
    address_of,
    is_known,
    text_of,
)
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Select
from modelblaster.engine.ir.types import UNKNOWN, Type
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.syntax.numbers import read_number
from modelblaster.engine.syntax.tree import part
from modelblaster.engine.syntax.typenames import read_specifiers

_CONSTANTS = {"NULL": 0, "nullptr": 0, "false": 0, "true": 1, "CL_SUCCESS": 0, "cudaSuccess": 0, "CL_TRUE": 1}
_MAX_ELEMENTS = 64  # of one allocation that are told apart


class Expressions:
    """Inside one call of a function. Calls and declarations are a subclass's to follow."""

    def __init__(self, state: State, frame: Frame) -> None:
        self.state, self.frame = state, frame
        self.tree, self.words = frame.tree, frame.tree.words

    def call(self, node: Syntax) -> Value:
        raise NotImplementedError

    def instance(self, node: Syntax) -> Value:
        raise NotImplementedError

    def constant(self, kind: Syntax) -> Value:
        """What a type such as `std::integral_constant<int, 4>` stands for."""
        raise NotImplementedError

    def construct(self, kind: str, args: Sequence[Value], element: Type = UNKNOWN) -> Value:
        raise NotImplementedError

    def global_cell(self, name: str) -> Cell | None:
        raise NotImplementedError

    def value(self, node: Syntax) -> Value:
        self.state.step()
        reader = _READERS.get(node.type)
        value = reader(self, node) if reader else None
        if isinstance(value, Number) and (macro := self._macro(node)) and not names_in(value.expr):
            named = self.state.globals.setdefault(f"#{macro}={value.value}", Cell(macro))
            named.value = named.value or self.state.fitted(named, value)
            return named.value
        return value

    def _macro(self, node: Syntax) -> str | None:
        expansion = self.tree.code.expansions.get(self.tree.range(node))
        return expansion.use.macro.name if expansion and expansion.use.macro.params is None else None

    def number(self, node: Syntax) -> Number:
        value = self.value(node)
        return value if isinstance(value, Number) else self.state.quantity("value")

    def truth(self, node: Syntax) -> bool | None:
        value = self.value(node)
        if isinstance(value, Number) and value.spread:
            return None
        return None if not is_known(value) else bool(value.value) if isinstance(value, Number) else True

    def type_of(self, first: int, last: int) -> Type:
        return read_specifiers(self.frame.scope, first, last).type

    def place(self, node: Syntax) -> Cell | None:
        """The variable, field or element that an expression names."""
        match node.type:
            case "identifier" | "qualified_identifier" | "number_literal":
                name = self.words[self.tree.range(node)[1]]
                return self.frame.cells.get(name) or self.global_cell(name)
            case "parenthesized_expression" if node.named_children:
                return self.place(node.named_children[-1])
            case "pointer_expression" if self.tree.word(node) == "*":
                return self._element(self.value(part(node, "argument")), 0)
            case "subscript_expression" if indices := part(node, "indices").named_children:
                return self._element(self._subscripted(part(node, "argument")), self.number(indices[0]).value)
            case "field_expression":
                owner = self.owner(node)
                return owner.cell(self.tree.word(part(node, "field"))) if isinstance(owner, Record) else None
        return None

    def _subscripted(self, base: Syntax) -> Value:
        """A field of which nothing is known turns out to be an array."""
        if base.type != "field_expression" or (cell := self.place(base)) is None:
            return self.value(base)
        if not is_known(cell.value):
            cell.value = Pointer(Memory())
        return cell.value

    def owner(self, node: Syntax) -> Value:
        """What stands before the dot or the arrow. A variable of which nothing is known turns out to be a struct."""
        base = part(node, "argument")
        is_arrow = self.words[self.tree.range(base)[1] + 1] == "->"
        if (cell := self.place(base)) is None:
            return None
        if is_arrow:
            cell = self._element(self.state.read(cell), 0) or cell
        if not is_known(cell.value):
            cell.value = Record()
        return cell.value

    def _element(self, pointer: Value, index: float | None) -> Cell | None:
        if not isinstance(pointer, Pointer):
            return None
        memory = pointer.memory
        fresh = Cell("element", pointer.of, None, self.state.loops, memory)
        if index is None or pointer.offset is None or len(memory.cells) >= _MAX_ELEMENTS:
            return fresh
        return memory.cells.setdefault(pointer.offset + int(index), fresh)

    def _load(self, node: Syntax) -> Value:
        cell = self.place(node)
        return self.state.read(cell) if cell else None

    def _word(self, node: Syntax) -> Value:
        first, last = self.tree.range(node)
        word = self.words[last]
        if literal := read_number("".join(self.words[first : last + 1])):
            return number(literal.value)
        if (same := same_types(self.frame.scope, first, last)) is not None:
            return number(int(same))
        if node.type == "template_function":
            return self.instance(node)
        is_constant = (self.words[first], word) == ("decltype", "value")
        if is_constant and (held := self.frame.cells.get(self.words[first + 2])):
            return held.value
        if cell := self.place(node):
            return self.state.read(cell)
        if word in _CONSTANTS:
            return number(_CONSTANTS[word])
        if word == ">":
            return self.instance(node)
        if word in self.state.program.functions or word in self.state.program.kernels:
            return Routine(word)
        meaning = self.frame.scope.find(word)
        value = try_evaluate(meaning) if isinstance(meaning, Alias) else None
        return self.state.read(
            self.state.globals.setdefault(word, Cell(word, value=None if value is None else number(value)))
        )

    def _text(self, node: Syntax) -> Value:
        first, last = self.tree.range(node)
        return "".join(word[1:-1] for word in self.words[first : last + 1])

    def _last(self, node: Syntax) -> Value:
        return [None, *map(self.value, node.named_children)][-1]

    def _binary(self, node: Syntax) -> Value:
        op = self.tree.word(part(node, "operator"))
        if op not in ("&&", "||"):
            return self._combined(op, self.value(part(node, "left")), self.value(part(node, "right")))
        truths = {self.truth(part(node, "left")), self.truth(part(node, "right"))}
        deciding = op == "||"
        return number(int(deciding)) if deciding in truths else None if None in truths else number(int(not deciding))

    def _combined(self, op: str, left: Value, right: Value) -> Value:
        left, right = (self.state.quantity("value") if each is None else each for each in (left, right))
        match left, right:
            case Number(), Number():
                varies = (left.spread or right.spread) and op in ("==", "!=")
                return replace(binary(op, left, right), value=None) if varies else binary(op, left, right)
            case Pointer(offset=offset), Number(value=step) if op in ("+", "-"):
                moved = None if offset is None or step is None else offset + int(step if op == "+" else -step)
                return replace(left, offset=moved)
            case Pointer(memory), _ if op == "<<" and isinstance(memory.typical.value, str):
                self.state.write(memory.typical, text_of(left) + text_of(right))
                return left
            case (str(), _) | (_, str()) if op == "+":
                return text_of(left) + text_of(right)
        return None

    def _unary(self, node: Syntax) -> Value:
        op, operand = self.tree.word(node), part(node, "argument")
        if op == "*":
            return self._load(node)
        if op == "&":
            cell = self.place(operand)
            if cell is None:
                return routine if isinstance(routine := self.value(operand), Routine) else None
            return Pointer(cell.within, cell.type, _position(cell)) if cell.within else address_of(cell)
        if op == "!":
            return None if (truth := self.truth(operand)) is None else number(int(not truth))
        return unary(op, self.number(operand))

    def _conditional(self, node: Syntax) -> Value:
        condition = self.number(part(node, "condition"))
        then, otherwise = self.value(part(node, "consequence")), self.value(part(node, "alternative"))
        if condition.value is None and is_known(then) != is_known(otherwise):
            return then if is_known(then) else otherwise  # a default, as in `argc > 1 ? atoi(argv[1]) : 1024`
        taken = otherwise if condition.value == 0 else then
        if isinstance(then, Number) and isinstance(otherwise, Number) and isinstance(taken, Number):
            return Number(
                Select(condition.expr, then.expr, otherwise.expr), None if condition.value is None else taken.value
            )
        return taken

    def _assignment(self, node: Syntax) -> Value:
        op, right = self.tree.word(part(node, "operator"))[:-1], part(node, "right")
        value = self.value(right)
        return self._stored(self.place(part(node, "left")), op, value)

    def _update(self, node: Syntax) -> Value:
        cell = self.place(part(node, "argument"))
        before = self.state.read(cell) if cell else None
        after = self._stored(cell, self.tree.word(part(node, "operator"))[0], number(1))
        return after if self.tree.word(node) in ("++", "--") else before

    def _stored(self, cell: Cell | None, op: str, value: Value) -> Value:
        if cell is None:
            return value
        if op:
            value = self._combined(op, self.state.read(cell), value)
            if isinstance(value, Number) and (cell.within or cell.loops < self.state.loops):
                value = None  # it piles up over iterations that are not followed
        self.state.write(cell, value)
        return cell.value

    def cast(self, value: Value, to: Type) -> Value:
        if isinstance(value, Pointer) and to.depth and to.bytes:
            return replace(value, of=to.subscripted())
        if isinstance(value, Number) and value.value is None and to.depth == 1 and to.bytes:  # as from `void *data`
            return Pointer(self.state.pointed_to.setdefault(value.expr, Memory()), to.subscripted())
        return converted(value, to) if isinstance(value, Number) else value

    def _cast(self, node: Syntax) -> Value:
        return self.cast(self.value(part(node, "value")), self.type_of(*self.tree.range(part(node, "type"))))

    def _sizeof(self, node: Syntax) -> Value:
        first, last = self.tree.range(node)
        cell = self.frame.cells.get(self.words[last - 1]) or self.global_cell(self.words[last - 1])
        if cell is None and (operand := node.child_by_field_name("value")):
            cell = self.place(operand)
        if cell and isinstance(cell.value, Pointer) and cell.type is UNKNOWN:
            return cell.value.memory.bytes  # an array
        of = cell.type if cell else self.type_of(first + 2, last - 1)
        return number(8 if of.depth else of.bytes) if of.depth or of.bytes else None

    def _new(self, node: Syntax) -> Value:
        of, extent = self.type_of(*self.tree.range(part(node, "type"))), node.child_by_field_name("declarator")
        return allocation(self.number(part(extent, "length")) if extent else number(1), of)

    def _braces(self, node: Syntax) -> Value:
        items = [self.value(each) for each in node.named_children[:_MAX_ELEMENTS]]
        array = Pointer(Memory(count=number(len(items))))
        for at, item in enumerate(items):
            self._stored(self._element(array, at), "", item)
        return array

    def _literal(self, node: Syntax) -> Value:
        """`T{a, b}`."""
        kind, items = self.words[self.tree.range(part(node, "type"))[1]], part(node, "value")
        if kind not in self.state.program.types:
            return self.constant(part(node, "type")) or self.value(items)
        return self.construct(kind, [self.value(each) for each in items.named_children])

    def _lambda(self, node: Syntax) -> Value:
        return Routine("", (node, self.frame, self.frame.cells))


def allocation(count: Number, of: Type) -> Pointer:
    size = 8 if of.depth else of.bytes
    return Pointer(Memory(binary("*", count, number(size)) if size else None, count), of)


def _position(cell: Cell) -> int | None:
    return next((at for at, each in cell.within.cells.items() if each is cell), None) if cell.within else 0


_READERS: dict[str, Callable[[Expressions, Syntax], Value]] = {
    **dict.fromkeys(
        ("identifier", "qualified_identifier", "number_literal", "true", "false", "null"), Expressions._word
    ),
    **dict.fromkeys(("string_literal", "concatenated_string"), Expressions._text),
    **dict.fromkeys(("parenthesized_expression", "comma_expression", "condition_clause"), Expressions._last),
    **dict.fromkeys(("subscript_expression", "field_expression"), Expressions._load),
    **dict.fromkeys(("unary_expression", "pointer_expression"), Expressions._unary),
    "binary_expression": Expressions._binary,
    "conditional_expression": Expressions._conditional,
    "assignment_expression": Expressions._assignment,
    "update_expression": Expressions._update,
    "cast_expression": Expressions._cast,
    "compound_literal_expression": Expressions._literal,
    "template_function": Expressions._word,
    "sizeof_expression": Expressions._sizeof,
    "new_expression": Expressions._new,
    "initializer_list": Expressions._braces,
    "lambda_expression": Expressions._lambda,
    "call_expression": lambda self, node: self.call(node),
}
