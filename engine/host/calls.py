"""Follows calls: into the program's own functions, to libraries, and to `kernel<<<...>>>`."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from tree_sitter import Node as Syntax

from modelblaster.engine.host.classes import constructor_of, fields_of, parameter_types
from modelblaster.engine.host.library import Library
from modelblaster.engine.host.objects import constructed
from modelblaster.engine.host.program import Definition
from modelblaster.engine.host.state import Frame, State
from modelblaster.engine.host.statements import Statements
from modelblaster.engine.host.values import (
    Cell,
    KernelHandle,
    Memory,
    Number,
    Pack,
    Pointer,
    Record,
    Routine,
    TemplateArgument,
    Value,
    target_of,
)
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.types import UNKNOWN, Scalar, Type
from modelblaster.engine.syntax.dispatch import dispatches_in
from modelblaster.engine.syntax.functions import template_params
from modelblaster.engine.syntax.tokens import closing_angle, split_at_commas
from modelblaster.engine.syntax.tree import MisreadError, Tree, part
from modelblaster.engine.syntax.typenames import read_declaration

_MAX_DEPTH = 12
TemplateArgs = Sequence[TemplateArgument]


class Function(Statements):
    """One call of one function."""

    def __init__(self, state: State, frame: Frame, callers: tuple[Definition, ...] = ()) -> None:
        super().__init__(state, frame)
        self.callers = callers

    @classmethod
    def of(cls, state: State, definition: Definition, callers: tuple[Definition, ...] = ()) -> Function:
        return cls(state, Frame(definition, definition.scope()), (*callers, definition))

    def enter(self, args: Sequence[Cell], template_args: TemplateArgs = ()) -> Value:
        """Parameters for which there is no argument are unknown, or take their defaults."""
        deduced = self.bind(template_args)
        with suppress(MisreadError):
            self.run_body(self.tree.root.children[0], args, deduced)
        return self.frame.returned

    def bind(self, template_args: TemplateArgs) -> list[str]:
        """Gives the names of the template's parameters that are left."""
        params = template_params(self.frame.definition.file, self.frame.definition.item)
        for param, given in zip(params, template_args, strict=False):
            if isinstance(given, Type):
                self.frame.scope.bind(param.name, given)
            else:
                self.frame.cells[param.name] = Cell(param.name, value=given)
        for param in params[len(template_args) :]:
            if param.default and param.value_type:
                with suppress(MisreadError):
                    self.frame.cells[param.name] = Cell(param.name, value=self.tokens(param.default))
        return [each.name for each in params[len(template_args) :]]

    def run_body(self, function: Syntax, args: Sequence[Cell], deduced: Sequence[str] = ()) -> None:
        head = function.child_by_field_name("declarator")
        args = self._told_apart(args)
        for at, node in enumerate(part(head, "parameters").named_children if head else ()):
            given = args[at] if at < len(args) else None
            if node.type == "variadic_parameter_declaration":
                name = self.words[self.tree.range(node)[1]]
                self.frame.cells[name] = Cell(name, value=Pack(tuple(args[at:])))
                break
            for param in read_declaration(self.frame.scope, self.tree, node)[1]:
                held = given.value if given else None
                if param.type.spelling in deduced and param.type.depth and isinstance(held, Pointer):
                    self.frame.scope.bind(param.type.spelling or "", held.of.value)
                if given is None and (default := node.child_by_field_name("default_value")):
                    held = self.value(default)
                cell = Cell(param.name, UNKNOWN if param.extents else param.type, loops=self.state.loops)
                is_copied = isinstance(held, Record) and param.type.spelling == "dim3"
                cell.value = constructed("dim3", [held], UNKNOWN) if is_copied else self.state.fitted(cell, held)
                self.frame.cells[param.name] = given if given and self.words[param.first] == "&" else cell
        self.run(part(function, "body"))

    def _told_apart(self, args: Sequence[Cell]) -> list[Cell]:
        """`multiply(n, n, n)` has three sizes, and what the function does with each has to be traced to that one."""
        met, cells = set[Expr](), []
        for cell in args:
            held = cell.value
            if isinstance(held, Number) and held.expr in met:
                cells.append(replace(cell, value=self.state.quantity("argument", held.value, held.expr.type.is_float)))
            else:
                met |= {held.expr} if isinstance(held, Number) and held.value is not None else set()
                cells.append(cell)
        return cells

    def global_cell(self, name: str) -> Cell | None:
        state = self.state
        if name not in state.globals and (definition := state.program.variables.get(name)):
            state.globals[name] = Cell(name)  # in case it is defined through itself
            inner = Function.of(state, definition, self.callers)
            inner.run(next(iter(definition.tree.root.named_children), None))
            state.globals |= inner.frame.cells
        return state.globals.get(name)

    def tokens(self, tokens: range) -> Value:
        """An expression that is in no tree."""
        if not tokens:
            return None
        inner = Function(self.state, self.frame, self.callers)
        inner.tree = Tree(self.tree.code, tokens[0], tokens[-1], self.frame.scope, prefix="int _ =", suffix=";")
        return inner.value(part(part(inner.tree.root.children[0], "declarator"), "value"))

    def call(self, node: Syntax) -> Value:
        callee, nodes = part(node, "function"), part(node, "arguments").named_children
        if callee.type == "call_expression" and self.tree.word(part(callee, "arguments")) != "(":
            self._launch(callee, [cell.value for each in nodes for cell in self._arguments(each)])
            return None
        args = [cell for each in nodes for cell in self._arguments(each)]
        values = [each.value for each in args]
        if callee.type == "field_expression":
            return self._method(callee, values)
        name, template_args = self._named(callee)
        if name.startswith("cudaMemcpyToSymbol") and len(args) > 1 and (source := target_of(values[1])):
            self.state.write(self.state.symbols.cell(self._named(nodes[0])[0]), source.value)
            return None
        held = self.frame.cells.get(name)
        if held and isinstance(held.value, Routine):
            return self.invoke(held.value, args, template_args)
        if name in self.state.program.functions:
            if self._is_own(callee):
                self.state.outside = self._place(callee)
            return self.invoke(Routine(name), args, template_args)
        to = template_args[0] if name.endswith("_cast") and template_args else self.frame.scope.find(name)
        if isinstance(to, Type) and len(args) == 1 and name != "dim3":
            return self.cast(values[0], to)
        for routine in (each for each in values if isinstance(each, Routine) and each.closure):
            self._call_back(routine, node)
        return self.construct(name, values) or self._library(callee).call(name, values)

    def instance(self, node: Syntax) -> Value:
        """A function with its template arguments, as a value."""
        name, template_args = self._named(node)
        return self._routine(name, template_args)

    def _routine(self, name: str, given: TemplateArgs) -> Routine | None:
        """A kernel's template arguments are made up with their defaults."""
        if (kernel := self.state.program.kernels.get(name)) is None:
            return Routine(name, arguments=tuple(given)) if name in self.state.program.functions else None
        left = template_params(kernel.file, kernel.item)[len(given) :]
        rest = takewhile(lambda each: each.default and each.value_type, left)
        home = Function.of(self.state, kernel, self.callers)
        defaults = (home.tokens(each.default or range(0)) for each in rest)
        return Routine(name, arguments=(*given, *(each if isinstance(each, Number) else None for each in defaults)))

    def constant(self, kind: Syntax) -> Value:
        name, template_args = self._named(kind)
        last = template_args[-1] if name in ("integral_constant", "bool_constant") and template_args else None
        return last if isinstance(last, Number) else None

    def construct(self, kind: str, args: Sequence[Value], element: Type = UNKNOWN) -> Value:
        struct = self.state.program.types.get(kind)
        if struct is None or len(args) < 2:  # one argument is most often copied
            return constructed(kind, args, element)
        if (constructor := constructor_of(struct, len(args))) is None:
            return Record(_cells(fields_of(struct), args))
        inner = Function.of(self.state, struct, self.callers)
        inner.frame.cells.update(_cells(constructor.params, args))
        return Record(_cells(constructor.fields, map(inner.tokens, constructor.fields.values())))

    def hand_out(self, routine: Routine) -> None:
        """A function that is returned will be called, with the types that the pointer to it has."""
        item, program = self.frame.definition.item, self.state.program
        if routine.name in program.launching and (types := parameter_types(program, self.words[item.name_at - 1])):
            args = [Cell("argument", value=Pointer(Memory(), of.subscripted()) if of.depth else None) for of in types]
            self.invoke(routine, args, ())

    def _call_back(self, routine: Routine, call: Syntax) -> None:
        """A lambda that is handed to a library runs once, or for each type of a dispatch on types."""
        first = self.tree.range(call)[0]
        dispatch = next(dispatches_in(self.words, first, first + 1), None)
        for of in dispatch.types if dispatch else (None,):
            if dispatch and of:
                self.frame.scope.bind(dispatch.name, of)
            self.invoke(routine, [], ())

    def _arguments(self, node: Syntax) -> Sequence[Cell]:
        if node.type != "parameter_pack_expansion":
            return [self._argument(node)]
        first, last = self.tree.range(node)
        held = (cell.value for word in self.words[first:last] if (cell := self.frame.cells.get(word)))
        return next((each.cells for each in held if isinstance(each, Pack)), ())

    def _argument(self, node: Syntax) -> Cell:
        """The caller's own variable, if a reference could be bound to it."""
        is_variable = node.type in ("identifier", "field_expression")
        if is_variable and (cell := self.place(node)):
            self.state.read(cell)
            return cell
        return Cell("argument", value=self.value(node))

    def _named(self, node: Syntax) -> tuple[str, TemplateArgs]:
        return self.named_in(*self.tree.range(node))

    def named_in(self, first: int, last: int) -> tuple[str, TemplateArgs]:
        opening = next((at for at in range(first, last) if self.words[at] == "<"), None)
        if opening is None or closing_angle(self.words, opening) is None:
            return self.words[last - (self.words[last] == ")")], ()
        parts = split_at_commas(self.words, opening + 1, last)
        return self.words[opening - 1], [self._template_argument(each) for each in parts if each]

    def _template_argument(self, tokens: range) -> TemplateArgument:
        if self.words[tokens[0]] in self.frame.scope or self.words[tokens[0]] == "const":
            return self.type_of(tokens[0], tokens[-1])
        first, *rest = self.words[tokens.start : tokens.stop]
        if first in self.state.program.types and not rest:
            return Type(Scalar.UNKNOWN, spelling=first)
        if first in self.state.program.functions and rest[:1] == ["<"]:  # its last `>` may be half of a `>>`
            inner = split_at_commas(self.words, tokens.start + 2, tokens.stop - (rest[-1] == ">"))
            return self._routine(first, [self._template_argument(each) for each in inner])
        return value if isinstance(value := self.tokens(tokens), Number | Routine) else None

    def invoke(self, routine: Routine, args: Sequence[Cell], template_args: TemplateArgs) -> Value:
        if len(self.callers) >= _MAX_DEPTH:
            return None
        match routine.closure:
            case (Syntax() as node, Frame() as home, ChainMap() as cells):
                frame = replace(home, cells=cells.new_child(), returned=None)
                Function(self.state, frame, (*self.callers, home.definition)).run_body(node, args)
                return frame.returned
        namesakes = [each for each in self.state.program.functions.get(routine.name, ()) if each not in self.callers]
        if not namesakes:
            return None
        here = self.frame.definition.file
        nearest = min(namesakes, key=lambda each: (_arity(each) != len(args), each.file is not here))
        return Function.of(self.state, nearest, self.callers).enter(args, template_args or routine.arguments)

    def _method(self, callee: Syntax, args: Sequence[Value]) -> Value:
        base, name = part(callee, "argument"), self.tree.word(part(callee, "field"))
        owner = self.value(base) if base.type == "call_expression" else self.owner(callee)
        match owner, name, args:
            case Pointer() | str(), "data" | "get" | "begin" | "c_str" | "str", []:
                return owner
            case Pointer(memory), "size", []:
                return memory.count
            case KernelHandle(), "setArg", [Number() as at, value]:
                self.state.write(owner.cell(str(at.value)), value)
            case KernelHandle(), "setArg", _:
                return self._library(callee).call("clSetKernelArg", [owner, *args])
            case Record(), "data_ptr" | "data", []:
                of = next(iter(self._named(part(callee, "field"))[1]), None)
                return Pointer(Memory(), of if isinstance(of, Type) else UNKNOWN)
            case Record(), _, [] | [Number(value=int())] if name != "build":  # a getter, such as `size(0)`
                return self.state.read(owner.cell(name + _suffix(args)))
            case _:
                return self._library(callee).call(name, args)
        return None

    def _library(self, node: Syntax) -> Library:
        where, offset = self._place(node) if self._is_own(node) else self.state.outside or self._place(node)
        return Library(self.state, where, offset, self.frame.cells)

    def _is_own(self, node: Syntax) -> bool:
        return self.tree.code.is_own(self.tree.range(node)[0])

    def _place(self, node: Syntax) -> tuple[str, int]:
        code, path = self.tree.code, self.frame.definition.path
        offset = code.in_file(code.span(*self.tree.range(node))).start
        line = code.text.count("\n", 0, offset) + 1
        return f"{path.name}:{line}" if path else f"line {line}", offset

    def _launch(self, head: Syntax, args: Sequence[Value]) -> None:
        name, template_args = self._named(part(head, "function"))
        if (held := self.frame.cells.get(name)) and isinstance(held.value, Routine):
            name, template_args = held.value.name, template_args or held.value.arguments
        elif routine := self._routine(name, template_args):
            template_args = routine.arguments
        config = [self.value(each) for each in part(head, "arguments").named_children]
        self._library(head).launch(name, config, args, template_args)


def _cells(names: Iterable[str], values: Iterable[Value]) -> dict[str, Cell]:
    return {name: Cell(name, value=each) for name, each in zip(names, values, strict=False)}


def _suffix(args: Sequence[Value]) -> str:
    return "".join(str(abs(each.value or 0)) for each in args if isinstance(each, Number))


def _arity(definition: Definition) -> int:
    item = definition.item
    return sum(1 for _ in split_at_commas(definition.file.code.words, (item.params or 0) + 1, item.body - 1))
