"""Lifts a function's signature and body, for one set of template arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.ir.expressions import Expr, Name, OpaqueExpr
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.types import INT, UNKNOWN, Type
from modelblaster.engine.ir.unit import Function
from modelblaster.engine.syntax.aliases import constant, converted
from modelblaster.engine.syntax.array_params import read_grid
from modelblaster.engine.syntax.expressions import ExpressionReader
from modelblaster.engine.syntax.items import Item
from modelblaster.engine.syntax.scope import File, Meaning, Scope
from modelblaster.engine.syntax.statements import StatementReader
from modelblaster.engine.syntax.tokens import closing_bracket, is_word, split_at_commas
from modelblaster.engine.syntax.tree import MisreadError, Tree, part
from modelblaster.engine.syntax.typenames import Specifiers, in_memory, read_declaration, read_specifiers
from modelblaster.targets.language import Language

Bindings = Mapping[str, Meaning]


@dataclass(frozen=True)
class TemplateParam:
    name: str
    value_type: range | None  # the tokens of its type; None if it is a type itself
    default: range | None


def template_params(file: File, item: Item) -> list[TemplateParam]:
    words, params = file.code.words, []
    for tokens in split_at_commas(words, item.first + 2, item.start - 1) if item.is_template else ():
        end = next((at for at in tokens if words[at] == "="), tokens.stop)
        is_type = bool(tokens) and words[tokens[0]] in ("typename", "class") and end - tokens.start <= 2
        name = words[end - 1] if is_word(words[end - 1]) else ""
        if words[end - 1] == ")":  # a pointer to a function
            name = next((words[at + 1] for at in tokens if words[at] == "*" and words[at - 1] == "("), "")
        default = range(end + 1, tokens.stop) or None
        params.append(TemplateParam(name, None if is_type else range(tokens.start, end - 1), default))
    return params


@dataclass(frozen=True)
class Signature:
    scope: Scope  # with the template parameters and the parameters in it
    params: tuple[Name, ...]
    references: frozenset[int]  # the positions of parameters that are no plain values or pointers
    returns: Specifiers


def read_signature(file: File, item: Item, bindings: Bindings) -> Signature | None:
    """Template parameters that `bindings` leaves out stay unknown."""
    scope = Scope(file, item)
    for param in template_params(file, item):
        scope.bind(param.name, _template_meaning(scope, param, bindings.get(param.name)))
    opening = item.params or 0
    closing = closing_bracket(file.code.words, opening) or opening
    tree = Tree(file.code, opening, closing, scope, prefix="void _", suffix="{}")
    if tree.root.has_error:
        return None
    returns = read_specifiers(scope, item.start, item.name_at - 1)
    params: list[Name] = []
    references = set()
    try:
        for node in part(part(tree.root.children[0], "declarator"), "parameters").named_children:
            specifiers, declarators = read_declaration(scope, tree, node)
            if not declarators and file.code.words[opening + 1 : closing] == ["void"]:
                continue
            name, of = (declarators[0].name, declarators[0].type) if declarators else ("", specifiers.type)
            of = of if file.code.language is Language.OPENCL else in_memory(of)
            params.append(Name(name or f"_{len(params)}", of=of, span=tree.span(node)))
            first, last = tree.range(node)
            is_reference = not {"&", "&&"}.isdisjoint(file.code.words[first : last + 1])
            references |= {len(params) - 1} if is_reference and (not of.const or of.depth) else set()
            scope.bind(name, OpaqueExpr(name, of=of) if len(params) - 1 in references else params[-1])
            if declarators and (grid := read_grid(ExpressionReader(scope, tree), params[-1], declarators[0])):
                params[-1] = grid.buffer
                scope.bind(name, grid)
    except MisreadError:
        return None
    return Signature(scope, tuple(params), frozenset(references), returns)


def _template_meaning(scope: Scope, param: TemplateParam, given: Meaning | None) -> Meaning:
    if param.value_type is None:
        return given if isinstance(given, Type) else UNKNOWN
    of = read_specifiers(scope, param.value_type.start, param.value_type.stop - 1).type
    alias = constant(param.name, converted(given, of)) if isinstance(given, Expr) else None
    return alias or Name(param.name, of=replace(of if of.bytes else INT, const=True))


def bind_template(file: File, item: Item, given: Sequence[Meaning], args: Sequence[Expr]) -> dict[str, Meaning]:
    """Template arguments by name: those given, those that the arguments' types imply, and the defaults."""
    params = template_params(file, item)
    bindings = {param.name: meaning for param, meaning in zip(params, given, strict=False)}
    generic = read_signature(file, item, bindings) if len(bindings) < len(params) else None
    for param, arg in zip(generic.params if generic else (), args, strict=False):
        name = param.type.spelling
        if name in [each.name for each in params] and arg.type.bytes and arg.type.depth >= param.type.depth:
            depth = arg.type.depth - param.type.depth
            bindings.setdefault(name or "", replace(arg.type, depth=depth) if depth else arg.type.value)
    for each in params:
        if each.name not in bindings and each.default and (signature := read_signature(file, item, bindings)):
            tree = Tree(file.code, item.first, item.first, ())
            bindings[each.name] = ExpressionReader(signature.scope, tree).template_argument(each.default)
    return bindings


def read_function(
    signature: Signature, is_kernel: bool = False, is_flat: bool = False
) -> tuple[Function, StatementReader]:
    """`is_flat` is for a kernel whose blocks have one dimension."""
    scope = signature.scope
    item, code = scope.item, scope.file.code
    body_span = code.span(item.body, item.last)
    reader = ExpressionReader(scope, Tree(code, item.body, item.last, scope, prefix="void _()"))
    statements = StatementReader(reader, body_span.start, is_kernel, is_flat)
    depth = scope.file.depth
    body: Body
    try:
        braces = part(reader.tree.root.children[0], "body")
        if reader.tree.range(braces) != (item.body, item.last):
            raise MisreadError
        body = statements.block(braces)
    except MisreadError:
        scope.file.depth = depth
        body, statements.prologue = (statements.opaque(item.body, item.last),), []
    span, name_span = code.span(item.first, item.last), code.span(item.name_at, item.name_at)
    returns = signature.returns.type
    returns = (
        returns.value if not returns.depth else returns if code.language is Language.OPENCL else in_memory(returns)
    )
    varies = any(each.name != "pragma" for each in code.directives_in(body_span))
    return Function(item.names[0], signature.params, body, span, name_span, body_span, returns, varies), statements
