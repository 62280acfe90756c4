"""Lifts the statements that have no body, splitting those that do several things at once."""

import re
from dataclasses import replace

from tree_sitter import Node as Syntax

from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.effects import is_pure, reads_memory, root_of
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.statements import Assign, Barrier, Declare, Evaluate, Stmt
from modelblaster.engine.ir.types import INT, VOID, Space
from modelblaster.engine.ir.walk import children, expand, find, names_in
from modelblaster.engine.syntax.declarations import TYPE_DEFINITIONS, defined_types, initial_value, read_locals
from modelblaster.engine.syntax.enums import enumerators
from modelblaster.engine.syntax.expressions import ExpressionReader, commas
from modelblaster.engine.syntax.groups import is_block_barrier
from modelblaster.engine.syntax.pointers import HALF_ACCESS, half_place, vector_load
from modelblaster.engine.syntax.tree import part

_USUAL_BARRIERS = ("__syncthreads()", "barrier(CLK_LOCAL_MEM_FENCE)")
_BARRIERS = ("__syncthreads", "barrier", "work_group_barrier")
_OPERATORS = ("", "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>")


def read_simple(reader: ExpressionReader, node: Syntax) -> list[Stmt] | None:
    """A declaration, or an expression that is evaluated for its effect. None if it is not understood."""
    if node.type in TYPE_DEFINITIONS:
        for name, of in defined_types(reader, node):
            reader.scope.bind(name, of)
        return None
    if node.type == "enum_specifier":
        return _enum(reader, node)
    statements: list[Stmt] = []
    for piece in _sequence(node):
        if (read := _Updates(reader, piece).around()) is None:
            return None
        statements += read
    return statements


def _sequence(node: Syntax) -> list[Syntax]:
    inner = node.named_children[0] if node.type == "parenthesized_expression" and node.named_children else node
    pieces = commas(inner)
    return [each for piece in pieces for each in _sequence(piece)] if len(pieces) > 1 else [node]


def _enum(reader: ExpressionReader, node: Syntax) -> list[Stmt] | None:
    declares: list[Stmt] = []
    for name, value in enumerators(reader, node):
        variable = ir.Name(name, of=replace(INT, const=True))
        reader.scope.bind(name, variable)
        declares.append(Declare(variable, value, constant=True))
    return None if node.child_by_field_name("name") else declares


class _Updates:
    """Moves each `i++` inside a statement to before or after it, where that changes nothing."""

    def __init__(self, reader: ExpressionReader, node: Syntax) -> None:
        self.reader = reader
        self.node = node
        first, last = reader.tree.range(node)
        self.words = reader.code.words[first : last + 1]
        self.before: list[Stmt] = []
        self.after: list[Stmt] = []

    def around(self) -> list[Stmt] | None:
        reader, node = self.reader, self.node
        outer, reader.on_update = reader.on_update, self._move
        try:
            own = read_locals(reader, node) if node.type == "declaration" else _effect(reader, node)
        finally:
            reader.on_update = outer
        if own is None:
            return None
        if (self.before or self.after) and (len(own) > 1 or not is_pure(own)):
            return None
        statements = [*self.before, *own, *self.after]
        if len(statements) > 1 and (node.type != "declaration" or len(own) == 1):
            reader.spelled.recast.add(reader.tree.span(node))
        return statements

    def _move(self, node: Syntax) -> Expr | None:
        is_assignment = node.type == "assignment_expression"
        if is_assignment and (stored := self._move_assignment(node)):
            return stored
        variable = self.reader.read(part(node, "left" if is_assignment else "argument"))
        if not isinstance(variable, ir.Name) or variable.type.volatile or self.words.count(variable.id) != 1:
            return None
        if not (variable.type.depth or (variable.type.is_integer and variable.type.space is Space.PRIVATE)):
            return None
        if "sizeof" in self.words or self._is_conditional(node):
            return None
        if is_assignment:
            return self._move_step(node, variable)
        is_prefix = self.reader.tree.word(node) in ("++", "--")
        op = self.reader.tree.word(part(node, "operator"))[0]
        (self.before if is_prefix else self.after).append(Assign(variable, ir.as_expr(1), op))
        return variable

    def _move_step(self, node: Syntax, variable: ir.Name) -> Expr | None:
        """`(rest /= 5) % 6` divides first."""
        match _assignments(self.reader, node):
            case [Assign() as step] if step.op and is_pure(step) and "," not in self.words:
                self.before.append(step)
                return variable
        return None

    def _move_assignment(self, node: Syntax) -> Expr | None:
        """`float v = x[i] = ...` stores first, and then takes what was stored."""
        whole, tree = node, self.reader.tree
        while whole.parent and whole.parent.type == "parenthesized_expression":
            whole = whole.parent
        if not (declarator := whole.parent) or declarator.type != "init_declarator" or declarator.parent != self.node:
            return None
        if self.words.count(tree.word(part(declarator, "declarator"))) != 1 or {"++", "--", "static"} & {*self.words}:
            return None
        if len(self.node.children_by_field_name("declarator")) != 1:
            return None
        match _assignments(self.reader, node):
            case [Assign(target) as store] if _are_independent([target]) and is_pure(store):
                self.before.append(store)
                return target
        return None

    def _is_conditional(self, node: Syntax) -> bool:
        while node != self.node and (parent := node.parent) is not None:
            is_logical = parent.type == "binary_expression" and parent.children[1].type in ("&&", "||")
            if is_logical or parent.type == "conditional_expression":
                return True
            node = parent
        return False


def _effect(reader: ExpressionReader, node: Syntax) -> list[Stmt] | None:
    while node.type == "parenthesized_expression":
        node = node.named_children[0]
    if node.type == "assignment_expression":
        return _assignments(reader, node)
    if node.type == "update_expression":
        target = _target(reader, part(node, "argument"))
        return None if target is None else [Assign(target, ir.as_expr(1), reader.tree.word(part(node, "operator"))[0])]
    if node.type == "cast_expression" and reader.tree.spelling(part(node, "type")) == "void":
        return _discarded(reader, part(node, "value"))
    if node.type != "call_expression":
        return None
    if _does_nothing(reader, part(node, "function")):
        args = reader.arguments(part(node, "arguments"))
        return [Evaluate(ir.Cast(each, of=VOID)) for each in args] if is_pure(args) else None
    first, last = reader.tree.range(node)
    name = reader.code.words[first]
    if name in _BARRIERS and reader.code.words[first + 1] == "(" and name not in reader.file.functions:
        usual = "".join(reader.code.words[first : last + 1]) in _USUAL_BARRIERS
        return [Barrier(None if usual else reader.code.spelling(first, last))]
    if is_block_barrier(reader.scope, reader.code.words[first : last + 1]):
        return [Barrier(reader.code.spelling(first, last))]
    if (match := re.fullmatch(r"vstore(2|3|4|8|16)", name)) and len(part(node, "arguments").named_children) == 3:
        value, offset, pointer = reader.arguments(part(node, "arguments"))
        target = vector_load(pointer, offset, int(match[1]))
        return None if target is None else [Assign(replace(target, span=reader.tree.span(node)), value)]
    if (match := HALF_ACCESS.fullmatch(name)) and len(part(node, "arguments").named_children) == 3:
        value, offset, pointer = reader.arguments(part(node, "arguments"))
        if (target := half_place(match, offset, pointer)) is not None:
            stored = value if pointer.type.as_float else ir.Cast(value, of=target.type.value, span=value.span)
            reader.spelled.recast.add(reader.tree.span(node))
            return [Assign(replace(target, span=reader.tree.span(node)), stored)]
    call = reader.read(node)
    return [Evaluate(call)] if isinstance(call, ir.Call) else None


def _discarded(reader: ExpressionReader, node: Syntax) -> list[Stmt] | None:
    """`(void)x` only silences a warning."""
    if node.type == "sizeof_expression":
        return []
    if isinstance(value := reader.read(node), ir.Call) and not value.pure:
        return [Evaluate(value)]
    return [Evaluate(ir.Cast(value, of=VOID))] if is_pure(value) else None


def _does_nothing(reader: ExpressionReader, function: Syntax) -> bool:
    """A template with an empty body, to which unused variables are passed."""
    name = reader.tree.spelling(function)
    items = reader.file.functions.get(name, ()) if reader.scope.find(name) is None else ()
    bodies = (reader.code.text[slice(*reader.code.span(each.body, each.last))] for each in items)
    return bool(items) and all(each.is_template for each in items) and all(re.fullmatch(r"{\s*}", e) for e in bodies)


def _target(reader: ExpressionReader, node: Syntax) -> Expr | None:
    target = reader.read(node)
    place = meaning = expand(target)
    while isinstance(place, ir.Member):
        place = expand(place.base)
    if not isinstance(place, ir.Name | ir.Index | ir.VectorAt) or root_of(place) is None:
        return None
    if isinstance(meaning, ir.Name) and target is not meaning:
        reader.spelled.recast.add(reader.tree.span(node))
        return meaning
    return target


def _assignments(reader: ExpressionReader, node: Syntax) -> list[Stmt] | None:
    links: list[tuple[Expr, str]] = []
    while node.type == "assignment_expression":
        target, op = _target(reader, part(node, "left")), reader.tree.word(part(node, "operator"))[:-1]
        if target is None or op not in _OPERATORS:
            return None
        links.append((target, op))
        node = part(node, "right")
    if node.type == "initializer_list":
        target, op = links[0]
        listed = None if op or len(links) > 1 or target.type.depth else initial_value(reader, node, target.type)
        return None if listed is None else [Assign(target, listed)]
    value = reader.read(node)
    if len(links) == 1:
        return [Assign(links[0][0], value, links[0][1])]
    targets = [target for target, _ in links]
    if not _are_independent(targets):
        return None
    is_constant = is_pure(value) and not names_in(value)
    if is_constant and not any(op for _, op in links) and len({target.type.value for target in targets}) == 1:
        return [Assign(target, value) for target in targets]
    values = [*targets[1:], value]
    return [Assign(target, source, op) for (target, op), source in zip(links[::-1], values[::-1], strict=True)]


def _are_independent(targets: list[Expr]) -> bool:
    """Whether storing to one of them leaves the others where they were."""
    changed = {root.id for target in targets if not reads_memory(target) and (root := root_of(target))}
    for target in targets:
        subscripts = [index.index for index in find(target, ir.Index)]
        if target.type.volatile or not is_pure(target) or reads_memory(subscripts):
            return False
        if reads_memory(target) and names_in(children(target)) & changed:
            return False
    return not any(target.type.depth and reads_memory(target) for target in targets)
