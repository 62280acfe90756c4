"""Visiting and rebuilding IR trees."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any, TypeVar, cast

from modelblaster.engine.ir.expressions import Alias, Expr, Name, Node
from modelblaster.engine.ir.statements import Block, Body, For, If, Stmt

N = TypeVar("N", bound=Node)
Tree = Node | Iterable[Node]
Rule = Callable[[Expr], Expr | None]


def _fields_with_nodes(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind) if not each.kw_only and each.type not in (str, int, float, bool))


_slots: Callable[[type], tuple[str, ...]] = cache(_fields_with_nodes)


def children(node: Node) -> Iterator[Node]:
    """The nodes directly below. An alias has one: what it means."""
    if isinstance(node, Alias):
        yield expand(node)
        return
    for slot in _slots(type(node)):
        value = getattr(node, slot)
        if isinstance(value, Node):
            yield value
        elif isinstance(value, tuple):
            yield from (item for item in value if isinstance(item, Node))


def walk(tree: Tree) -> Iterator[Node]:
    """Every node, parents first, in source order."""
    stack = [tree] if isinstance(tree, Node) else list(tree)[::-1]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Alias):
            stack.append(expand(node))
            continue
        for slot in reversed(_slots(type(node))):  # `children`, written out: rewriting spends most of its time here
            value = getattr(node, slot)
            if isinstance(value, Node):
                stack.append(value)
            elif isinstance(value, tuple):
                stack += [item for item in reversed(value) if isinstance(item, Node)]


def find(tree: Tree, kind: type[N]) -> Iterator[N]:
    return (node for node in walk(tree) if isinstance(node, kind))


def names_in(tree: Tree) -> set[str]:
    return {name.id for name in find(tree, Name)}


def rebuild(node: N, change: Callable[[Node], Node]) -> N:
    """`node` with `change` applied to each direct part. It is the same object if none changed."""
    changed: dict[str, Any] = {}
    for slot in _slots(type(node)):
        old = getattr(node, slot)
        if isinstance(old, Node):
            if (new := change(old)) is not old:
                changed[slot] = new
        elif isinstance(old, tuple):
            items = tuple(change(item) if isinstance(item, Node) else item for item in old)
            if any(a is not b for a, b in zip(items, old, strict=True)):
                changed[slot] = items
    return replace(node, **changed) if changed else node


def _transform(node: Node, rule: Rule) -> Node:
    if isinstance(node, Expr) and (new := rule(node)) is not None:
        return new
    if not isinstance(node, Alias):
        return rebuild(node, lambda child: _transform(child, rule))
    meaning = expand(node)
    wanted = _transform(meaning, rule)
    if wanted is meaning:
        return node
    kept = replace(node, args=node.args and tuple(transform(arg, rule) for arg in node.args))
    return kept if expand(kept) == wanted else wanted


def transform(expr: Expr, rule: Rule) -> Expr:
    """Replaces each outermost expression for which `rule` gives one. A macro is kept if it still means the result."""
    return cast(Expr, _transform(expr, rule))


def transform_body(body: Iterable[Stmt], rule: Rule) -> Body:
    return tuple(cast(Stmt, _transform(statement, rule)) for statement in body)


def naming(values: Mapping[str, Expr]) -> Rule:
    return lambda expr: values.get(expr.id) if isinstance(expr, Name) else None


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """Replaces variables by name, all at once."""
    return transform(expr, naming(values))


def substitute_body(body: Iterable[Stmt], values: Mapping[str, Expr]) -> Body:
    """As `substitute`. Replacing a `Name` by another renames its declaration too."""
    return transform_body(body, naming(values))


def expand(expr: Expr) -> Expr:
    """What an alias means. Any other expression is returned as it is."""
    while isinstance(expr, Alias):
        expr = substitute(expr.template, dict(zip(expr.params, expr.args, strict=True))) if expr.args else expr.template
    return expr


def expand_all(expr: Expr) -> Expr:
    return transform(expr, lambda each: expand_all(expand(each)) if isinstance(each, Alias) else None)


def map_bodies(statement: Stmt, change: Callable[[Body], Body]) -> Stmt:
    """The statement with `change` applied to each body directly under it."""
    match statement:
        case If(_, then, otherwise):
            return replace(statement, then=change(then), otherwise=change(otherwise))
        case For() | Block():
            return replace(statement, body=change(statement.body))
    return statement


def aliases_in(tree: Tree) -> set[str]:
    """The names of the macros and constants used, those that others stand for included."""
    found = set()
    for alias in find(tree, Alias):
        inner: Expr = alias
        while isinstance(inner, Alias):
            found |= {inner.name} | aliases_in(inner.args or ())
            inner = inner.template
    return found
