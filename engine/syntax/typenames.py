"""Types, from the tokens that spell them."""

from dataclasses import dataclass, replace

from tree_sitter import Node as Syntax

from modelblaster.engine.ir.types import FLOAT, INT, UNKNOWN, Scalar, Space, Type, common_type
from modelblaster.engine.syntax.builtin_types import INTEGER_WORDS, integer_type
from modelblaster.engine.syntax.keywords import ATTRIBUTES, EXTENSIONS, RESTRICT, SPACES, STORAGE
from modelblaster.engine.syntax.scope import Scope
from modelblaster.engine.syntax.tokens import closing_angle, closing_bracket, is_word
from modelblaster.engine.syntax.tree import Tree, part
from modelblaster.targets.language import Language

_ACCUMULATORS = ("acc_type", "opmath_type")


@dataclass(frozen=True)
class Specifiers:
    type: Type
    words: frozenset[str]  # qualifiers and storage classes, with `auto`
    attributes: tuple[range, ...]  # the tokens of each
    plain: bool  # a value or a pointer to one: no reference, template, array or function


def read_specifiers(scope: Scope, first: int, last: int) -> Specifiers:
    code = scope.file.code
    words, extensions = code.words, EXTENSIONS[code.language]
    base: list[int] = []
    before: set[str] = set()  # qualifiers of the values, not of a pointer to them
    after: set[str] = set()
    accumulator = None
    attributes, stars, plain, at = [], 0, True, first
    while at <= last:
        word, end = words[at], at
        if word in ATTRIBUTES:
            end = closing_bracket(words, at + 1) or at
            attributes.append(range(at, end + 1))
        elif word in extensions or word in STORAGE or word.startswith('"'):
            (after if stars else before).add(word)
        elif word == "*":
            stars += 1
        elif word in _ACCUMULATORS and (closing := closing_angle(words, at + 1)):
            accumulator, end = _accumulator(scope, (*base, at)[0], at, closing), closing
        elif is_word(word) or word == "::":
            base.append(at)
        else:
            plain = False
            end = (closing_angle(words, at) if word == "<" else closing_bracket(words, at)) or at
        at = end + 1
    is_named = plain or words[last] in ("&", "&&") or "&" in words[first:last]
    of = accumulator or (_named(scope, base) if is_named else UNKNOWN)
    of = INT if not base and code.language is Language.OPENCL and before & SPACES.keys() else of
    space = next((SPACES[word] for word in before if word in SPACES), of.space)
    const, volatile = (
        of.const or (not of.depth and bool(before & {"const", "constexpr", "__const", "__const__"})),
        "volatile" in before,
    )
    of = replace(of, depth=of.depth + stars, space=space, const=const, volatile=of.volatile or volatile)
    if (before | after) & RESTRICT:
        of = replace(of, restrict=True)
    auto = {"auto"} if [words[at] for at in base] == ["auto"] else set()
    return Specifiers(of, frozenset(before | auto), tuple(attributes), plain)


def _accumulator(scope: Scope, first: int, name: int, last: int) -> Type:
    """PyTorch's `at::acc_type<scalar_t, true>` and `at::opmath_type<scalar_t>`, of a floating type."""
    words = scope.file.code.words
    end = next(at for at in range(name, last + 1) if words[at] == "," or at == last)
    of = read_specifiers(scope, name + 2, end - 1).type
    scalar = Scalar.UNKNOWN if not of.is_float or "false" in words[end:last] else common_type(of, FLOAT).scalar
    return Type(scalar, spelling=scope.file.code.spelling(first, last))


def _named(scope: Scope, base: list[int]) -> Type:
    if not base:
        return UNKNOWN
    code = scope.file.code
    words = [code.words[at] for at in base]
    first = base[0] - (code.words[base[0] - 1] in ("struct", "union", "enum") and base[0] > 0)
    spelling = code.spelling(first, base[-1]) if base[-1] - base[0] < len(base) else " ".join(words)
    if INTEGER_WORDS.issuperset(words):
        return replace(integer_type(words, code.language), spelling=spelling)
    is_one_name = len(words) == 1 or "::" in words
    found = scope.find("".join(words)) if is_one_name else None
    if not isinstance(found, Type):
        return Type(Scalar.UNKNOWN, spelling=spelling)
    return found if found.depth else replace(found, spelling=spelling)


@dataclass(frozen=True)
class Declarator:
    name: str
    type: Type
    extents: tuple[Syntax | None, ...]
    value: Syntax | None
    plain: bool
    first: int
    last: int


def read_declaration(scope: Scope, tree: Tree, node: Syntax) -> tuple[Specifiers, list[Declarator]]:
    """For anything with a type and declarators: a variable, a parameter, a typedef or a field."""
    declarators = node.children_by_field_name("declarator")
    first, last = tree.whole_range(node)
    specifiers = read_specifiers(scope, first, tree.range(declarators[0])[0] - 1 if declarators else last)
    return specifiers, [_declarator(tree, each, specifiers) for each in declarators]


def _declarator(tree: Tree, node: Syntax, specifiers: Specifiers) -> Declarator:
    first, last = tree.range(node)
    value, of, plain = None, specifiers.type, specifiers.plain
    if node.type == "init_declarator":
        value, node = part(node, "value"), part(node, "declarator")
    head = tree.words[first : tree.range(node)[1] + 1]
    extents: list[Syntax | None] = []
    inner: Syntax | None = node
    while inner is not None and inner.type.endswith("_declarator"):
        node, kind = inner, inner.type.removeprefix("abstract_")
        if kind == "array_declarator":
            extents.insert(0, node.child_by_field_name("size"))
        if kind in ("array_declarator", "pointer_declarator"):
            of = replace(of, depth=of.depth + 1, restrict=of.restrict or not RESTRICT.isdisjoint(head))
        else:
            plain = False
        wraps = kind in ("reference_declarator", "parenthesized_declarator") and node.named_children
        inner = node.named_children[-1] if wraps else node.child_by_field_name("declarator")
    name = tree.word(inner) if inner is not None else ""
    return Declarator(name, of, tuple(extents), value, plain and "volatile" not in head, first, last)


def in_memory(of: Type) -> Type:
    """A pointer that names no address space, as one to global memory."""
    return replace(of, space=Space.GLOBAL) if of.depth and of.space is Space.PRIVATE else of
