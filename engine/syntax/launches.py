"""Finds each `kernel<<<...>>>(...)` and what the host gives it."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from tree_sitter import Node as Syntax

from modelblaster.engine.ir.expressions import Expr, Name, OpaqueExpr, Span
from modelblaster.engine.ir.types import Type
from modelblaster.engine.syntax.dispatch import dispatches_in, instances_at
from modelblaster.engine.syntax.expressions import ExpressionReader
from modelblaster.engine.syntax.functions import read_signature
from modelblaster.engine.syntax.host import HostState
from modelblaster.engine.syntax.items import Item, Shape
from modelblaster.engine.syntax.scope import File, Meaning, Scope
from modelblaster.engine.syntax.tokens import closing_bracket, split_at_commas
from modelblaster.engine.syntax.tree import MisreadError, Tree, part

_MAX_TOKENS = 300_000  # a function's tokens times its launches, since each is followed from the top


@dataclass(frozen=True)
class HostLaunch:
    name: str  # as written, less template arguments
    span: Span
    config: tuple[Expr, ...]
    config_spans: tuple[Span, ...]
    shape_tokens: range  # of the grid and the block
    args: tuple[Expr, ...]
    arg_spans: tuple[Span, ...]
    template_args: tuple[Meaning, ...]
    template_texts: tuple[str, ...]
    editable: bool  # no macro wrote any of its punctuation
    state: HostState


def find_launches(file: File, item: Item) -> Iterator[HostLaunch]:
    """Of the functions that the file declares: following the host's code to any other would be work for nothing."""
    words = file.code.words[item.first : item.last + 1]
    if item.shape is not Shape.FUNCTION or not ("<<<" in words or (">>" in words and "<<" in words)):
        return
    tree = Tree(file.code, item.body, item.last, Scope(file, item), prefix="void _()")
    dispatches = list(dispatches_in(file.code.words, item.body, item.last))
    instances = [(config, types) for at, config in tree.launches() for types in instances_at(dispatches, at)]
    for config, types in instances[: _MAX_TOKENS // len(words)]:
        depth = file.depth
        try:
            if config is not None and (launch := _launch(file, item, tree, config, types)):
                yield launch
        except MisreadError:
            file.depth = depth


def _launch(file: File, item: Item, tree: Tree, config: Syntax, types: Mapping[str, Type]) -> HostLaunch | None:
    callee = config.parent
    call = callee.parent if callee else None
    if callee is None or call is None or call.has_error or {callee.type, call.type} != {"call_expression"}:
        return None
    first, last = tree.range(part(callee, "function"))
    if file.functions.keys().isdisjoint(file.code.words[first : last + 1]):
        return None
    signature = read_signature(file, item, {})
    scope = signature.scope if signature else Scope(file, item)
    for name, meaning in list(scope.frames[0].items()):
        if isinstance(meaning, Name | OpaqueExpr):
            scope.bind(name, Name(f"{name}@", of=meaning.type))
    for name in _settled_globals(file, item) - scope.frames[0].keys():
        if isinstance(variable := scope.find(name), OpaqueExpr):
            scope.bind(name, Name(f"{name}@", of=variable.type))
    for name, of in types.items():
        scope.bind(name, of)
    reader = ExpressionReader(scope, tree)
    state = HostState(reader, part(tree.root.children[0], "body"))
    function, shape, args = part(callee, "function"), config.named_children, part(call, "arguments").named_children
    if (named := reader.name_of(function)) is None or len(shape) < 2:
        return None
    for one, other in _passed_twice(file, item, signature.params if signature else ()):
        state.maybe.setdefault(f"{one.id}@", []).append(Name(f"{other.id}@", of=other.type))
    state.advance_to(call)
    name, template = named
    code = file.code
    return HostLaunch(
        name,
        span=tree.span(call),
        config=tuple(_value(state, node) for node in shape),
        config_spans=tuple(map(tree.span, shape)),
        shape_tokens=range(tree.range(shape[0])[0], tree.range(shape[1])[1] + 1),
        args=tuple(_value(state, node) for node in args),
        arg_spans=tuple(map(tree.span, args)),
        template_args=tuple(map(reader.template_argument, template)),
        template_texts=tuple(code.spelling(tokens[0], tokens[-1]) if tokens else "" for tokens in template),
        editable=all(code.locate(*tree.range(node))[1] for node in (function, *shape, *args)),
        state=state,
    )


def _passed_twice(file: File, item: Item, params: Sequence[Name]) -> Iterator[tuple[Name, Name]]:
    """Pairs of the host function's pointer parameters for which a call in the file writes the same argument."""
    words = file.code.words
    pointers = [position for position, param in enumerate(params) if param.type.depth]
    for at in file.code.places(item.names[0]) if len(pointers) > 1 else ():
        closing = closing_bracket(words, at + 1) or at
        args = [words[each.start : each.stop] for each in split_at_commas(words, at + 2, closing)]
        for one, other in combinations(pointers, 2) if len(args) == len(params) else ():
            is_buffer = (
                "*" not in args[one] and args[one] not in (["NULL"], ["nullptr"], ["0"]) and "(" not in args[one]
            )
            if is_buffer and args[one] == args[other]:
                yield params[one], params[other]


def _settled_globals(file: File, item: Item) -> set[str]:
    """The file's variables that only their declaration and this function name."""
    settled = set()
    for name in file.meanings.keys() & file.code.words[item.first : item.last]:
        places = file.code.places(name)
        if bisect_left(places, item.last) - bisect_left(places, item.first) == len(places) - 1:
            settled.add(name)
    return settled


def _value(state: HostState, node: Syntax) -> Expr:
    try:
        return state.value(node)
    except MisreadError:
        return OpaqueExpr(state.tree.spelling(node))
