"""What a host function's variables hold when it reaches a launch.

The function is followed from its top, down the path to the launch. A variable that is given a value on that path
stands for it, as an `Alias`. Any other code that may change a variable leaves a new unknown in it, as a `Name`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from tree_sitter import Node as Syntax

from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.types import SIZE, UINT, UNKNOWN, Type
from modelblaster.engine.ir.walk import expand, transform
from modelblaster.engine.syntax.aliases import converted, fits
from modelblaster.engine.syntax.builtin_types import DIM3
from modelblaster.engine.syntax.ceilings import rounded_up
from modelblaster.engine.syntax.declarations import TYPE_DEFINITIONS, defined_types, initial_value
from modelblaster.engine.syntax.enums import enumerators
from modelblaster.engine.syntax.expressions import ExpressionReader, read_tokens
from modelblaster.engine.syntax.host_changes import Changes
from modelblaster.engine.syntax.tokens import split_at_commas
from modelblaster.engine.syntax.tree import MisreadError, part
from modelblaster.engine.syntax.typenames import Declarator, in_memory, read_declaration

_SIZE_QUERY = re.compile(r"(\w+)\.((?:size|numel|length)\(-?\d*\))")
_DATA = re.compile(r"(\w+)\.(?:\w*data_ptr|data)<([\w:]+)>\(\)")
_REPEATING = ("for_statement", "while_statement", "do_statement", "for_range_loop", "lambda_expression")


def is_local(name: str) -> bool:
    """Whether an alias or a name stands for one state of a host variable."""
    return "@" in name


def dimensions(value: Expr) -> tuple[Expr, ...] | None:
    """The three extents of a `dim3`, or of a number that becomes one."""
    meaning = expand(value)
    if isinstance(meaning, ir.Call) and meaning.op == "dim3":
        if len(meaning.args) == 1:
            return dimensions(meaning.args[0])
        extents = meaning.args
    elif (value.type.bytes or isinstance(meaning, ir.Binary)) and not value.type.depth:
        extents = (value,)
    else:
        return None
    whole = tuple(converted(each, UINT) if each.type.is_float else each for each in extents)
    return (*whole, *[ir.as_expr(1)] * 3)[:3]


class HostState:
    def __init__(self, reader: ExpressionReader, body: Syntax) -> None:
        self.reader = reader
        self.tree, self.scope = reader.tree, reader.scope
        self.body = body
        self.changes = Changes(reader.file, *self.tree.range(body))
        self.declarations: dict[str, tuple[Declarator, ir.Span]] = {}  # of the locals in sight
        self.maybe: dict[str, list[Expr]] = {}  # for an unknown pointer, values that it may have
        self._fields: dict[str, dict[str, Expr]] = {}  # for a state of a struct, what some of its fields hold
        self._versions = count()

    def advance_to(self, target: Syntax) -> None:
        path = [target]
        while path[-1] != self.body and (parent := path[-1].parent) is not None:
            path.append(parent)
        for node, onward in zip(path[:0:-1], path[-2::-1], strict=True):
            self.scope.frames.append({})
            if node.type == "lambda_expression" and self.tree.range(node)[0] in self.changes.at_once:
                continue
            if node.type == "lambda_expression" or self.changes.has_jumps:
                self._spoil(self.body)
            for child in node.named_children:
                if child == onward:
                    break
                if node.type == "argument_list" and self.changes.at_once:
                    continue  # those of a dispatch only name the type
                self._pass(child, runs=node.type in ("compound_statement", "case_statement", "for_statement"))
            if node.type in _REPEATING:
                self._spoil(node)
                self._hide_declared(node, onward)
        if self.changes.has_jumps:
            self._spoil(self.body)

    def value(self, node: Syntax) -> Expr:
        return transform(self.reader.read(node), self._property)

    def _property(self, expr: Expr) -> Expr | None:
        """A `dim3`'s extent, or a container's size, which stays the same for as long as the container does."""
        if isinstance(expr, ir.Member) and expr.name in ("x", "y", "z") and _is_dim3(expr.base):
            extents = dimensions(expr.base)
            return extents["xyz".index(expr.name)] if extents else None
        holder: Expr = expr
        path = ""
        while isinstance(holder, ir.Member):
            path = f".{holder.name}{path}"
            holder = holder.base
        if path and isinstance(holder, ir.Name) and (of := _leaf_type(holder.type, path)):
            return self.field(holder, path, of)
        if isinstance(expr, ir.OpaqueExpr) and (data := _DATA.fullmatch(expr.text)):
            tensor, element = self.scope.local(data[1]), self.scope.find(data[2])
            if isinstance(tensor, ir.Name) and isinstance(element, Type):
                return ir.Member(tensor, "data", of=in_memory(replace(element, spelling=data[2], depth=1)))
        query = _SIZE_QUERY.fullmatch(expr.text) if isinstance(expr, ir.OpaqueExpr) else None
        container = self.scope.local(query[1]) if query else None
        return ir.Member(container, query[2], of=SIZE) if query and isinstance(container, ir.Name) else None

    def field(self, value: Expr, path: str, of: Type) -> Expr:
        """What a struct or a vector holds at a path such as ".rows"."""
        if not path:
            return value
        if isinstance(value, ir.Name) and _leaf_type(value.type, path):
            name, _, version = value.id.partition("@")
            return self._fields.get(value.id, {}).get(path) or ir.Name(f"{name}{path}@{version}", of=of)
        lanes = dimensions(value) if _is_dim3(value) else _lanes(expand(value))
        return dict(zip((".x", ".y", ".z", ".w"), lanes or (), strict=False)).get(path) or ir.Member(
            value, path[1:], of=of
        )

    def mentions(self, name: str, first: int, last: int) -> list[int]:
        """Where the variable is named from its declaration, which ends at `first`, to the end of its block."""
        words, depth, found = self.tree.words, 0, []
        for at in range(first, last):
            depth += (words[at] == "{") - (words[at] == "}")
            if depth < 0:
                break
            if words[at] == name and words[at - 1] not in (".", "->"):
                found.append(at)
        return found

    def _pass(self, node: Syntax, runs: bool) -> None:
        inner = node.named_children[0] if node.type == "expression_statement" and node.named_children else node
        try:
            if runs and not node.has_error and self._follow(inner):
                return
        except MisreadError:
            pass
        self._spoil(node)
        if node.type in ("declaration", "condition_clause", "ERROR", "labeled_statement"):
            self._hide(*self.tree.range(node))

    def _follow(self, node: Syntax) -> bool:
        if node.type in TYPE_DEFINITIONS:
            for name, of in defined_types(self.reader, node):
                self.scope.bind(name, of)
        elif node.type == "enum_specifier":
            for name, value in enumerators(self.reader, node):
                self.scope.bind(name, self._holding(name, value, value.type))
        elif node.type == "declaration":
            specifiers, declarators = read_declaration(self.scope, self.tree, node)
            for declarator in declarators:
                self._declare(declarator, "auto" in specifiers.words, "static" in specifiers.words)
                self.declarations[declarator.name] = declarator, self.tree.span(node)
        elif node.type == "if_statement":
            rounded = rounded_up(self.tree, node, self.value)
            return rounded is not None and self._set(*rounded)
        else:
            return node.type == "assignment_expression" and self._assign(node)
        return True

    def _declare(self, declarator: Declarator, is_auto: bool, is_static: bool) -> None:
        name, of, node = declarator.name, declarator.type, declarator.value
        value = None
        if node is not None:
            self._spoil(node)
        if of.spelling == "dim3" and not of.depth:
            value = self._dim3(declarator)
        elif node is not None and not declarator.extents:
            value = initial_value(self.reader, node, of)
            value = value and transform(value, self._property)
        if is_auto:
            of = value.type if value else UNKNOWN
        is_known = (declarator.plain or of.spelling == "dim3") and not of.volatile and (of.const or not is_static)
        self.scope.bind(name, state := self._holding(name, value if is_known else None, of))
        if is_known and node and node.type == "initializer_list" and isinstance(state, ir.Name) and not _is_dim3(state):
            self._fields[state.id] = dict(self._listed(name, node, of))

    def _listed(self, name: str, braces: Syntax, of: Type) -> Iterator[tuple[str, Expr]]:
        """The fields that braces set, as far as each takes one value."""
        fields = of.record.fields if of.record and of.record.is_plain and not of.depth else ()
        for field, item in zip(fields, braces.named_children, strict=False):
            is_named = item.type == "initializer_pair"
            path = "." + (self.tree.words[self.tree.range(item)[0] + 1] if is_named else field.name)
            node = part(item, "value") if is_named else item
            if node.type == "initializer_list" or not (own := _leaf_type(of, path)) or name in self.changes.referenced:
                return
            yield path, self._holding(name + path, self.value(node), own)

    def _dim3(self, declarator: Declarator) -> Expr | None:
        node, words = declarator.value, self.tree.words
        if node is not None and node.type not in ("argument_list", "initializer_list"):
            return self.value(node)
        if node is not None:
            args = [self.value(arg) for arg in node.named_children]
        elif declarator.first == declarator.last:
            args = [ir.as_expr(1)]
        elif words[declarator.first + 1] == "(":  # `dim3 grid(a, b)` parses as a function that takes an `a` and a `b`
            parts = split_at_commas(words, declarator.first + 2, declarator.last)
            args = [transform(read_tokens(self.scope, each[0], each[-1]), self._property) for each in parts if each]
        else:
            return None
        return _dim3(tuple(args))

    def _assign(self, node: Syntax) -> bool:
        first, last = self.tree.range(part(node, "left"))
        name, *selector = self.tree.words[first : last + 1]
        old, op = self.scope.local(name), self.tree.word(part(node, "operator"))[:-1]
        if isinstance(old, ir.Name) and not op and (of := _leaf_type(old.type, path := "".join(selector))):
            self._spoil(part(node, "right"))
            held = self._holding(name + path, self.value(part(node, "right")), of)
            self._rebind(name, new := ir.Name(f"{name}@{next(self._versions)}", of=old.type))
            is_known = name not in self.changes.referenced
            self._fields[new.id] = {**self._fields.get(old.id, {}), path: held} if is_known else {}
            return True
        self._spoil(part(node, "right"))
        value = self.value(part(node, "right"))
        return self._set(part(node, "left"), ir.Binary(op, self.value(part(node, "left")), value) if op else value)

    def _set(self, target: Syntax, value: Expr) -> bool:
        """A variable, or one extent of a `dim3`."""
        first, last = self.tree.range(target)
        name, *selector = self.tree.words[first : last + 1]
        old = self.scope.local(name)
        if not isinstance(old, ir.Name | ir.Alias) or selector not in ([], [".", "x"], [".", "y"], [".", "z"]):
            return False
        if selector:
            if old.type.spelling != "dim3" or (extents := dimensions(old)) is None:
                return False
            changed = tuple(value if axis == selector[1] else each for axis, each in zip("xyz", extents, strict=True))
            value = _dim3(changed)
        self._rebind(name, self._holding(name, value, old.type))
        return True

    def _holding(self, name: str, value: Expr | None, of: Type) -> Expr:
        label = f"{name}@{next(self._versions)}"
        if value is not None and of.spelling == "dim3" and not of.depth:
            extents = dimensions(value)
            value = _dim3(extents) if extents else None
        is_value = value is not None and (of.bytes or of.depth or _is_dim3(value) or isinstance(value, ir.Binary))
        if value and is_value and name not in self.changes.referenced and is_pure(value):
            alias = ir.Alias(label, replace(converted(value, of), parens=False))
            if fits(alias, 32) and (of.depth or not reads_memory(value)):
                return alias
        if value and of.depth:
            self.maybe[label] = [value]
        return ir.Name(label, of=of)

    def _rebind(self, name: str, value: Expr) -> None:
        next(frame for frame in reversed(self.scope.frames) if name in frame)[name] = value

    def _spoil(self, node: Syntax) -> None:
        first, last = self.tree.range(node)
        allocates = node.type == "expression_statement" and any("alloc" in w for w in self.tree.words[first:last])
        for name, sources in self.changes.between(first, last).items():
            old = self.scope.local(name)
            if isinstance(old, ir.Name | ir.Alias) and (old.type.depth or not old.type.const):
                new = ir.Name(f"{name}@{next(self._versions)}", of=old.type)
                others = [self.scope.local(source) for source in sources]
                self.maybe[new.id] = [each for each in (None if allocates else old, *others) if isinstance(each, Expr)]
                self._rebind(name, new)

    def _hide_declared(self, loop: Syntax, onward: Syntax) -> None:
        if loop.type in ("for_range_loop", "lambda_expression"):
            first, body = self.tree.range(loop)[0], self.tree.range(onward)[0]
            self._hide(first, body - 1)

    def _hide(self, first: int, last: int) -> None:
        """Code that was not followed may declare variables that hide others."""
        for name in self.changes.declared(first, last):
            self.scope.bind(name, ir.Name(f"{name}@{next(self._versions)}"))
            self.declarations.pop(name, None)


def _lanes(vector: Expr) -> tuple[Expr, ...]:
    return vector.items if isinstance(vector, ir.Construct) and vector.type.lanes > 1 else ()


def _leaf_type(of: Type, path: str) -> Type | None:
    """That of a struct's number or pointer. A `dim3` is followed as a whole."""
    leaves = of.record.layout().leaves if of.record and not of.depth and of.spelling != "dim3" else ()
    return next((each.type for each in leaves if each.path == path and each.length is None), None)


def _dim3(extents: tuple[Expr, ...]) -> Expr:
    return ir.Call("dim3", extents, "dim3", pure=True, of=DIM3)


def _is_dim3(value: Expr) -> bool:
    return value.type.spelling == "dim3"
