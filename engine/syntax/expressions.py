"""Lifts expressions."""

import re
from collections.abc import Callable
from dataclasses import replace

from tree_sitter import Node as Syntax

from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.records import fills
from modelblaster.engine.ir.types import BOOL, SIZE, UINT, UNKNOWN, Scalar, Space, Type
from modelblaster.engine.ir.walk import expand
from modelblaster.engine.syntax.aliases import fits, macro_alias, placed
from modelblaster.engine.syntax.builtin_types import DIM3, builtin_fields
from modelblaster.engine.syntax.builtins import CONSTANTS, CUDA_THREADS, builtin_call
from modelblaster.engine.syntax.grids import CHANGES, Grid
from modelblaster.engine.syntax.groups import Group, group_call
from modelblaster.engine.syntax.macros import Use
from modelblaster.engine.syntax.numbers import read_number
from modelblaster.engine.syntax.pointers import element_at, through_cast
from modelblaster.engine.syntax.scope import Meaning, Scope
from modelblaster.engine.syntax.spelled import Spelled
from modelblaster.engine.syntax.tokens import closing_angle, is_word, split_at_commas
from modelblaster.engine.syntax.tree import MisreadError, Tree, part
from modelblaster.engine.syntax.typenames import in_memory, read_specifiers
from modelblaster.targets.language import Language

_BINARY = frozenset({*"+-*/%&|^", "<<", ">>"}) | ir.COMPARISONS | ir.LOGICAL
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_TRAIT = re.compile(r"(?:cuda::)?std::is_\w+(?:_v<[\w:,]+>|<[\w:,]+>::value)")
_LEAVES = (ir.Name, ir.Literal, ir.OpaqueExpr)
_BY_VALUE = ("__", "printf", "assert", "tex", "atomic", "clock", "sincos")  # CUDA's own, which take no references


class ExpressionReader:
    def __init__(self, scope: Scope, tree: Tree) -> None:
        self.scope = scope
        self.tree = tree
        self.file = scope.file
        self.code = scope.file.code
        self.spelled = Spelled(self.code)
        self.undefined = self.file.undefined.setdefault(scope.item, {})
        self.on_update: Callable[[Syntax], Expr | None] = lambda node: None  # may move an `i++` or an `a = b` out of it

    def read(self, node: Syntax) -> Expr:
        if node.type == "initializer_list":
            raise MisreadError  # braces are no operand, so the text round them has to stay too
        first, last = self.tree.range(node)
        self.file.descend()
        try:
            reader = _READERS.get(node.type)
            expr = reader(self, node) if reader else None
        finally:
            self.file.depth -= 1
        return self._placed(node, expr, first, last)

    def _placed(self, node: Syntax, expr: Expr | None, first: int, last: int) -> Expr:
        span, exact = self.code.locate(first, last)
        expansion = self.code.expansions.get((first, last))
        if expr is None:
            expr = ir.OpaqueExpr(self.code.spelling(first, last))
        if expansion and not self._updates(first, last) and (alias := self._alias(expansion.use, expr)):
            expr = alias
        elif node.type == "parenthesized_expression" and not (expansion and exact):
            return replace(expr, parens=True) if exact else expr
        elif isinstance(expr, ir.Alias) and expr.span is None:
            expr = replace(expr, template=placed(expr.template, span))
        expr = expr.at(span, parens=False)
        # A prefix `*` binds less tightly than the subscript that it is read as, so its text cannot stand in for one.
        is_prefixed = self.code.words[first] == "*" and node.type == "pointer_expression"
        if exact and not is_prefixed and not isinstance(expr, _LEAVES) and not self._updates(first, last):
            self.spelled.record(expr, span)
        return expr

    def _alias(self, use: Use, expansion: Expr) -> Expr | None:
        alias = macro_alias(use, expansion, self.code.text) if is_pure(expansion) else None
        if alias is None or not fits(alias, self.file.depth):
            return None
        if use.written:
            self.spelled.aliased.add(use.span)
        return alias

    def _updates(self, first: int, last: int) -> bool:
        return not CHANGES.isdisjoint(self.code.words[first : last + 1])

    def arguments(self, node: Syntax) -> tuple[Expr, ...]:
        return tuple([self.read(arg) for arg in node.named_children])

    def name_of(self, node: Syntax) -> tuple[str, list[range]] | None:
        """A possibly qualified name, and the tokens of its template arguments. None for anything else."""
        first, last = self.tree.range(node)
        words = self.code.words
        end = next((at for at in range(first, last + 1) if not is_word(words[at]) and words[at] != "::"), last + 1)
        if end <= last and (words[end] != "<" or closing_angle(words, end) != last or words[last] != ">"):
            return None
        return "".join(words[first:end]), list(split_at_commas(words, end + 1, last))

    def template_argument(self, tokens: range) -> Meaning:
        if not tokens:
            return UNKNOWN
        of = read_specifiers(self.scope, tokens[0], tokens[-1])
        head = self.code.words[tokens[0]]
        if of.plain and (of.type.scalar is not Scalar.UNKNOWN or head in self.scope):
            return of.type
        return read_tokens(self.scope, tokens[0], tokens[-1])

    def _word(self, node: Syntax) -> Expr | None:
        first, last = self.tree.range(node)
        name = "".join(self.code.words[first : last + 1])
        if _TRAIT.fullmatch(name) and "__global__" not in self.scope.item.head:
            return ir.Name(self.code.spelling(first, last), of=replace(BOOL, const=True))  # as a template's value is
        if not (is_word(name) or name.startswith("::")):
            return read_number(name)
        meaning = self.scope.find(name)
        is_unknown = meaning is None and name not in CONSTANTS and not name.isupper()
        if isinstance(meaning, Type) or (is_unknown and self.tree.is_stand_in(first)):
            raise MisreadError  # it may have been a cast
        if isinstance(meaning, ir.Alias | ir.Name) and first < last:
            return replace(meaning, name=name) if isinstance(meaning, ir.Alias) else None
        if isinstance(meaning, ir.Alias) and not fits(meaning, self.file.depth):
            raise MisreadError
        if meaning is not None or name in CONSTANTS:
            return meaning or CONSTANTS[name]
        if first < last or name in CUDA_THREADS or name in self.file.functions:
            return None
        self.undefined[name] = None
        return ir.Name(name)

    def _parenthesized(self, node: Syntax) -> Expr | None:
        inner = node.named_children
        return self.read(inner[0]) if len(inner) == 1 and inner[0].type in _READERS else None

    def _binary(self, node: Syntax) -> Expr | None:
        op = self.tree.word(part(node, "operator"))
        if op not in _BINARY:
            return None
        return ir.Binary(op, self.read(part(node, "left")), self.read(part(node, "right")))

    def _unary(self, node: Syntax) -> Expr | None:
        op, operand = self.tree.word(node), self.read(part(node, "argument"))
        if op == "*":
            return self._element(operand, ir.as_expr(0), fold=True) if operand.type.depth else None
        return ir.Unary(op, operand) if op in ("+", "-", "!", "~", "&") else None

    def _conditional(self, node: Syntax) -> Expr | None:
        parts = [self.read(each) for each in node.named_children]
        return ir.Select(*parts) if len(parts) == 3 else None

    def _subscript(self, node: Syntax) -> Expr | None:
        chain = [node]
        while chain[-1].type == "subscript_expression":
            chain.append(part(chain[-1], "argument"))
        is_word_alone = chain[-1].type in ("identifier", "number_literal")  # a number may stand in for a name
        if is_word_alone and isinstance(grid := self.scope.find(self.tree.word(chain[-1])), Grid):
            if self.code.language is not Language.RVV:
                start, end = self.tree.span(node)
                self.spelled.recast.add(ir.Span(start + 1, end - 1))  # an element may be replaced, but only whole
            return grid.element([index for each in chain[-2::-1] for index in self.arguments(part(each, "indices"))])
        base, indices = self.read(part(node, "argument")), self.arguments(part(node, "indices"))
        if len(indices) != 1 or not (base.type.depth or isinstance(base, ir.Member)):
            return None
        return self._element(base, indices[0], fold=False)

    def _element(self, base: Expr, index: Expr, fold: bool) -> Expr:
        if vector := through_cast(base, index, self.file.packed):
            return vector
        return element_at(base, index) if fold else ir.Index(base, index)

    def _field(self, node: Syntax) -> Expr | None:
        owner, (at, last) = part(node, "argument"), self.tree.range(part(node, "field"))
        name, holder = self.code.words[at], self.tree.word(owner)
        if at < last:
            return None
        if holder in CUDA_THREADS and self.tree.range(owner)[0] == at - 2 and self.scope.find(holder) is None:
            return ir.ThreadId(CUDA_THREADS[holder], "xyz".index(name), of=UINT) if name in ("x", "y", "z") else None
        if isinstance(bound := self.scope.field("".join(self.code.words[self.tree.range(owner)[0] : at + 1])), Expr):
            return bound
        base = self.read(owner)
        if self.code.words[at - 1] == "->":
            if not base.type.depth:
                return None
            base = replace(self._element(base, ir.as_expr(0), fold=True), span=base.span)
        return ir.Member(base, name, of=self._field_type(base.type, name))

    def _field_type(self, owner: Type, name: str) -> Type:
        if owner.lanes > 1:
            halved = name in ("lo", "hi", "even", "odd")
            lanes = (owner.lanes + 1) // 2 if halved else len(re.sub("^[sS]", "", name))
            return Type(owner.scalar, lanes, space=owner.space, const=owner.const, volatile=owner.volatile)
        struct = (owner.spelling or "").rpartition(" ")[2]
        of = (self.file.fields.get(struct) or builtin_fields(struct)).get(name, UNKNOWN)
        if of.space is not Space.PRIVATE:
            return of
        return replace(of, space=owner.space, volatile=of.volatile or owner.volatile)

    def _cast(self, node: Syntax) -> Expr | None:
        first, last = self.tree.whole_range(part(node, "type"))
        if isinstance(self.scope.local(self.code.words[first]), Expr):
            raise MisreadError
        to, value = read_specifiers(self.scope, first, self.tree.range(part(node, "value"))[0] - 2), part(node, "value")
        if not to.plain or last < first:
            return None
        if self.code.language is Language.OPENCL and to.type.lanes > 1 and not to.type.depth:
            if value.type == "parenthesized_expression":
                return ir.Construct(tuple([self.read(item) for item in commas(value.named_children[0])]), of=to.type)
            if self.tree.word(value) == "(":
                return None  # `(float4)(a).x` selects from the vector, unlike a cast
        return self._conversion(to.type, self.read(value), None)

    def _conversion(self, to: Type, operand: Expr, function: str | None) -> Expr:
        operand = operand.buffer if isinstance(operand, Grid) and to.depth else operand
        if to.depth and self.code.language is not Language.OPENCL:
            to = replace(to, space=operand.type.space) if operand.type.depth else in_memory(to)
        return ir.Cast(operand, function, of=to)

    def _sizeof(self, node: Syntax) -> Expr | None:
        first, last = self.tree.range(node)
        named = read_specifiers(self.scope, first + 2, last - 1) if self.code.words[first + 1] == "(" else None
        of = named.type if named and named.plain else UNKNOWN
        if self.code.words[last - 1 : last + 1] == ["*", ")"] and self.code.language is Language.RVV:
            of = SIZE  # of a pointer
        if not of.bytes and isinstance(variable := self.scope.find(of.spelling or ""), ir.Name):
            of = variable.type
        elif not of.bytes and (value := node.child_by_field_name("value")) and not self._updates(first, last):
            of = element.type if isinstance(element := self.read(value), ir.Index) else UNKNOWN
        return ir.Literal(of.bytes, self.code.spelling(first, last), of=SIZE) if of.bytes and not of.depth else None

    def _call(self, node: Syntax) -> Expr | None:
        function, (first, last) = part(node, "function"), self.tree.range(node)
        if self.code.language is Language.CUDA and (asked := self._group_call(node, first, last)):
            return asked
        if (named := self.name_of(function)) is None or not named[0]:
            return None
        (name, template), args = named, self.arguments(part(node, "arguments"))
        meaning = self.scope.find(name)
        if name in _CASTS and len(template) == 1 and len(args) == 1:
            to = read_specifiers(self.scope, template[0][0], template[0][-1])
            return self._conversion(to.type, args[0], self.tree.spelling(function)) if to.plain else None
        if isinstance(meaning, Type) and not template:
            to_type = replace(meaning, spelling=self.tree.spelling(function))
            if name == "dim3":
                return ir.Call(name, args, name, pure=True, of=to_type)
            is_number = meaning.bytes or (self.scope.is_type_parameter(name) and not meaning.record)
            is_scalar = len(args) == 1 and is_number and meaning.lanes == 1
            return self._conversion(to_type, args[0], to_type.spelling) if is_scalar else None
        if meaning is not None:
            head = self.code.words[self.scope.item.first : self.scope.item.start]
            is_passed = isinstance(meaning, ir.Name) and name in head  # a function, as a template's argument
            return ir.Call(name, args) if is_passed and not template and not _may_bind(args) else None
        if name.rpartition("::")[2] in self.file.functions:
            template_args = [self.template_argument(tokens) for tokens in template]
            call = self.file.read_call(self.scope, name, template_args, args)
            return replace(call, name=self.tree.spelling(function)) if isinstance(call, ir.Call | ir.Alias) else call
        call = None if template else self._library_call(name, args)
        if isinstance(call, ir.Call) and (written := self.tree.spelling(function)) != name:
            return replace(call, spelling=written)
        return call

    def _group_call(self, node: Syntax, first: int, last: int) -> Expr | None:
        if not any(isinstance(self.scope.local(word), Group) for word in self.code.words[first : first + 5]):
            return None
        args = part(node, "arguments").named_children

        def argument(at: int) -> Expr:
            if at >= len(args):
                raise MisreadError
            return self.read(args[at])

        return group_call(self.scope, self.code.words[first : last + 1], argument)

    def _library_call(self, name: str, args: tuple[Expr, ...]) -> Expr | None:
        if (builtin := builtin_call(name, args, self.code.language)) is not None:
            return builtin
        if self.code.language is Language.CUDA and _may_bind(args) and not name.startswith(_BY_VALUE):
            return None  # it may take a reference, and change what looks like a value
        return ir.Call(name, args)

    def _braced(self, node: Syntax) -> Expr | None:
        if self.tree.word(node) != "dim3":
            of = read_specifiers(self.scope, *self.tree.whole_range(part(node, "type"))).type
            items = self.arguments(part(node, "value")) if of.record else ()
            return ir.Construct(items, of=of.value) if fills(of, items) else None
        return ir.Call("dim3", self.arguments(part(node, "value")), "dim3", pure=True, of=DIM3)

    def _update(self, node: Syntax) -> Expr | None:
        return self.on_update(node)


_READERS: dict[str, Callable[[ExpressionReader, Syntax], Expr | None]] = {
    **dict.fromkeys(
        ("identifier", "qualified_identifier", "number_literal", "char_literal", "true", "false", "null"),
        ExpressionReader._word,
    ),
    "parenthesized_expression": ExpressionReader._parenthesized,
    "binary_expression": ExpressionReader._binary,
    "unary_expression": ExpressionReader._unary,
    "pointer_expression": ExpressionReader._unary,
    "conditional_expression": ExpressionReader._conditional,
    "subscript_expression": ExpressionReader._subscript,
    "field_expression": ExpressionReader._field,
    "cast_expression": ExpressionReader._cast,
    "sizeof_expression": ExpressionReader._sizeof,
    "call_expression": ExpressionReader._call,
    "compound_literal_expression": ExpressionReader._braced,
    "update_expression": ExpressionReader._update,
    "assignment_expression": ExpressionReader._update,
}


def _may_bind(args: tuple[Expr, ...]) -> bool:
    return any(isinstance(expand(arg), ir.Name | ir.Index | ir.Member | ir.VectorAt) for arg in args)


def commas(node: Syntax) -> list[Syntax]:
    """The operands of `a, b, c`."""
    items = []
    while node.type == "comma_expression":
        items.append(part(node, "left"))
        node = part(node, "right")
    return [*items, node]


def read_tokens(scope: Scope, first: int, last: int) -> Expr:
    """An expression that is in no tree: a template argument, an alignment."""
    tree = Tree(scope.file.code, first, last, scope, prefix="int _ =", suffix=";")
    try:
        if not tree.root.has_error:
            return ExpressionReader(scope, tree).read(part(part(tree.root.children[0], "declarator"), "value"))
    except MisreadError:
        pass
    return ir.OpaqueExpr(scope.file.code.spelling(first, last))
