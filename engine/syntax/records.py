"""Reads structs whose layout is certain, and lets a kernel name the fields of those that it takes by value."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tree_sitter import Node as Syntax

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.records import Field, Record, as_record, flattened
from modelblaster.engine.ir.types import Type
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.expressions import ExpressionReader, read_tokens
from modelblaster.engine.syntax.grids import CHANGES
from modelblaster.engine.syntax.keywords import ATTRIBUTES
from modelblaster.engine.syntax.scope import Scope
from modelblaster.engine.syntax.tokens import closing_bracket, is_word
from modelblaster.engine.syntax.typenames import Declarator, in_memory, read_declaration
from modelblaster.targets.language import Language

MAX_LEAVES = 256  # of a struct; one that is passed by value counts each element of its arrays
_VECTOR_ALIGN = {Language.CUDA: 16, Language.OPENCL: 128, Language.RVV: 0}
_NO_DATA = frozenset({"function_definition", "access_specifier", "template_declaration", "static_assert_declaration"})


def read_record(reader: ExpressionReader, struct: Syntax, whole: Syntax) -> Record | None:
    """`whole` is the declaration round it. None for a union, a bit-field, a base class and whatever else is unsure."""
    code, body = reader.code, struct.child_by_field_name("body")
    if body is None or struct.type not in ("struct_specifier", "class_specifier") or _is_packed_by_pragma(code):
        return None
    opening, closing = reader.tree.range(body)
    first, last = reader.tree.whole_range(whole)
    while code.words[last + 1 : last + 2] and code.words[last + 1] in ATTRIBUTES:
        last = closing_bracket(code.words, last + 2) or last + 1
    if ":" in code.words[first:opening] or not {"virtual", *ATTRIBUTES}.isdisjoint(code.words[opening:closing]):
        return None
    fields = [each for member in body.named_children for each in _fields(reader, member)]
    outside = [*range(first, opening), *range(closing, last + 1)]
    aligns = [_alignment(reader.scope, at) for at in outside if code.words[at] in ("aligned", "__align__", "alignas")]
    if not fields or None in fields or 0 in aligns:
        return None
    is_packed = any(code.words[at] in ("packed", "__packed__") for at in outside)
    trailing = [at for at in range(closing, last + 1) if code.words[at] in ATTRIBUTES]
    # NVRTC heeds fewer attributes than nvcc, and one that follows a typedef's name does not pad the struct.
    if (is_packed or trailing) if code.language is Language.CUDA else trailing not in ([], [closing + 1]):
        return None
    is_plain = "(" not in code.words[opening:closing]
    record = Record(tuple(filter(None, fields)), max(aligns, default=1), is_packed, is_plain)
    return record if len(record.layout().leaves) <= MAX_LEAVES else None


def _is_packed_by_pragma(code: Code) -> bool:
    return any(each.name == "pragma" and each.words[:1] == ("pack",) for each in code.directives)


def _alignment(scope: Scope, at: int) -> int:
    closing = closing_bracket(scope.file.code.words, at + 1)
    return int(try_evaluate(read_tokens(scope, at + 2, closing - 1)) or 0) if closing else 0


def _fields(reader: ExpressionReader, member: Syntax) -> Iterator[Field | None]:
    if member.type != "field_declaration":
        yield from () if member.type in _NO_DATA or member.type == "declaration" else (None,)
        return
    specifiers, declarators = read_declaration(reader.scope, reader.tree, member)
    if not declarators or any(each.type == "bitfield_clause" for each in member.children):
        yield None
    for each in declarators:
        head = reader.code.words[each.first : each.last + 1]
        is_method = "(" in head and "[" not in head and head[head.index("(") + 1] != "*"
        if "static" not in specifiers.words and not is_method:
            yield _field(reader, each)


def _field(reader: ExpressionReader, declarator: Declarator) -> Field | None:
    count = element_count(reader, declarator)
    of = replace(declarator.type, depth=declarator.type.depth - len(declarator.extents))
    of = in_memory(of) if of.depth else _by_value(of.value, reader.code.language)
    is_small = not of.record or of.depth or (count or 1) * len(of.record.layout().leaves) <= MAX_LEAVES
    is_known = declarator.plain and count != 0 and (of.depth or of.bytes or of.record)
    return Field(declarator.name, of, count) if is_known and is_small else None


def element_count(reader: ExpressionReader, declarator: Declarator) -> int | None:
    """None if it is no array, and 0 if its size is not known."""
    count = 1
    for extent in declarator.extents:
        count *= max(int((extent and try_evaluate(reader.read(extent))) or 0), 0)
    return count if declarator.extents else None


def _by_value(of: Type, language: Language) -> Type:
    return of if of.record else as_record(of, _VECTOR_ALIGN[language])


def spread(variables: Sequence[Name], language: Language) -> tuple[Name, ...]:
    """Those that are passed by value get their record, if they have few enough parts to name each."""

    def passed(variable: Name) -> Name:
        of = _by_value(variable.type, language)
        if not of.record or of.depth:
            return variable
        leaves = of.record.layout().leaves
        # Only CUDA passes pointers so, and a C function's calling convention is not followed.
        is_passed = language is Language.CUDA or (language is Language.OPENCL and not any(e.type.depth for e in leaves))
        fits = is_passed and sum(each.length or 1 for each in leaves) <= MAX_LEAVES
        return replace(variable, of=of if fits else replace(of, record=None))

    return tuple(map(passed, variables))


def bind_fields(scope: Scope, variables: Sequence[Name]) -> None:
    """Makes `p.rows` a name in the function's body, if nothing there may change `p`."""
    words = scope.file.code.words[scope.item.body : scope.item.last + 1]
    for variable in (each for each in variables if each.type.record and not each.type.depth):
        if variable.type.const or not _may_change(variable.id, words, scope.file.code.language):
            for each in flattened(variable):
                scope.bind(each.id, each)


def _may_change(name: str, words: Sequence[str], language: Language) -> bool:
    """In C++, a struct that is named whole may be bound to a reference."""
    for at in (at for at, word in enumerate(words) if word == name and words[at - 1] not in (".", "->")):
        end = at + 1
        while words[end] == "." and is_word(words[end + 1]):
            end += 2
        is_addressed = words[at - 1] == "&" and words[end] != "[" and not _ends_operand(words[at - 2])
        is_bound = language is Language.CUDA and (end == at + 1 or words[end] == "(" or "&" in words[at - 3 : at - 2])
        if words[end] in CHANGES or words[at - 1] in ("++", "--") or is_addressed or is_bound:
            return True
    return False


def _ends_operand(word: str) -> bool:
    return word == "]" or word[0].isalnum() or word[0] == "_"
