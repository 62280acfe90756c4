"""Lifts declarations: of locals, and of the types and constants at the top of a file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tree_sitter import Node as Syntax

from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Cast, Construct, Expr, Index, Name, OpaqueExpr, as_expr
from modelblaster.engine.ir.records import fills
from modelblaster.engine.ir.statements import DYNAMIC, Declare
from modelblaster.engine.ir.types import INT, UNKNOWN, Scalar, Space, Type
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.syntax.aliases import constant, converted
from modelblaster.engine.syntax.builtin_types import builtin_fields
from modelblaster.engine.syntax.enums import enum_type, enumerators, is_scoped
from modelblaster.engine.syntax.expressions import ExpressionReader, read_tokens
from modelblaster.engine.syntax.items import Item, Shape
from modelblaster.engine.syntax.keywords import ATTRIBUTES
from modelblaster.engine.syntax.records import element_count, read_record
from modelblaster.engine.syntax.scope import File, Meaning, Scope, Variable
from modelblaster.engine.syntax.tree import MisreadError, Tree, part
from modelblaster.engine.syntax.typenames import Declarator, Specifiers, in_memory, read_declaration, read_specifiers
from modelblaster.targets.language import Language

TYPE_DEFINITIONS = ("type_definition", "alias_declaration", "struct_specifier", "union_specifier", "class_specifier")


def read_locals(reader: ExpressionReader, node: Syntax) -> list[Declare] | None:
    """Brings the variables into scope. None if a `Declare` cannot say all that the text does."""
    specifiers, declarators = read_declaration(reader.scope, reader.tree, node)
    declares = [_local(reader, specifiers, declarator) for declarator in declarators]
    stray = ATTRIBUTES.intersection(reader.code.words[declarators[0].first : reader.tree.range(node)[1]])
    if None in declares or ((stray or "extern" in specifiers.words) and len(declares) > 1):
        return None
    return [declare for declare in declares if declare]


def _local(reader: ExpressionReader, specifiers: Specifiers, declarator: Declarator) -> Declare | None:
    scope, of = reader.scope, declarator.type
    if specifiers.plain and (constructed := _constructed(reader, specifiers, declarator)):
        return constructed
    if not declarator.plain or not declarator.name:
        scope.bind(declarator.name, OpaqueExpr(declarator.name))  # a reference may stand for anything
        return None
    is_pointer = of.depth > len(declarator.extents)
    scope.bind(declarator.name, Name(declarator.name, of=of))
    value = None if declarator.value is None else initial_value(reader, declarator.value, of)
    if "auto" in specifiers.words:
        found = value.type if value else UNKNOWN
        of = replace(found, restrict=False) if found.depth else replace(found.value, const=of.const)
        is_pointer = bool(of.depth)
    elif is_pointer and reader.code.language is not Language.OPENCL:
        of = replace(of, space=value.type.space) if value and value.type.depth else in_memory(of)
    name = Name(declarator.name, of=of, span=reader.code.span(declarator.first, declarator.first))
    scope.bind(name.id, name)
    shape = _shape(reader, declarator, value)
    align = _alignment(scope, specifiers, declarator)
    is_shared = "__shared__" in specifiers.words
    persists = "extern" in specifiers.words or ("static" in specifiers.words and not (of.const or is_shared))
    if is_shared and persists and declarator.extents == (None,) and _is_only_extern(scope):
        shape, persists = (DYNAMIC,), False
    odd_pointer = is_pointer and (is_shared or (shape and of.space is not Space.GLOBAL))
    is_deduced = "auto" in specifiers.words and not (isinstance(value, Cast) or _has_own_type(scope, value))
    unnamed = of.scalar is Scalar.UNKNOWN and (not of.spelling or is_deduced)
    if shape is None or align == 0 or persists or odd_pointer or unnamed or (declarator.value and value is None):
        return None
    return Declare(name, value, shape, align, constant="constexpr" in specifiers.words)


def _constructed(reader: ExpressionReader, specifiers: Specifiers, declarator: Declarator) -> Declare | None:
    """`half h(f)`, which parses as a function that takes an `f`."""
    scope, of, words = reader.scope, declarator.type, reader.code.words[declarator.first : declarator.last + 1]
    if declarator.plain or words[1:2] != ["("] or words[-1] != ")" or not isinstance(scope.find(words[2]), Expr):
        return None
    is_number = (of.bytes or scope.is_type_parameter(of.spelling)) and of.lanes == 1 and not (of.depth or of.record)
    if not is_number or specifiers.attributes or not specifiers.words <= {"const"} or "," in words:
        return None
    value = read_tokens(scope, declarator.first + 2, declarator.last - 1)
    if not is_pure(value):
        return None
    name = Name(declarator.name, of=of, span=reader.code.span(declarator.first, declarator.first))
    scope.bind(name.id, name)
    return Declare(name, value)


def _has_own_type(scope: Scope, value: Expr | None) -> bool:
    """Whether it is of just the template's type, or points to that, whatever it turns out to be."""
    if value is None or not scope.is_type_parameter(value.type.spelling):
        return False
    return bool(value.type.depth) or isinstance(value, Name | Index)


def _is_only_extern(scope: Scope) -> bool:
    """All of a launch's dynamic arrays start at one address, and one in a helper may be written out twice."""
    item, words = scope.item, scope.file.code.words
    is_kernel, own = "__global__" in item.head, words[item.body : item.last]
    helpers = (each for word in set(own) for each in scope.file.functions.get(word, ()) if each.body)
    return is_kernel and own.count("extern") == 1 and not any("extern" in words[e.body : e.last] for e in helpers)


def initial_value(reader: ExpressionReader, node: Syntax, of: Type) -> Expr | None:
    if node.type not in ("initializer_list", "argument_list"):
        return reader.read(node)
    reader.file.descend()
    try:
        items = [initial_value(reader, item, of.subscripted()) for item in node.named_children]
    finally:
        reader.file.depth -= 1
    values = tuple(item for item in items if item is not None and not isinstance(item, OpaqueExpr))
    if len(values) < len(items):
        return None
    if node.type == "initializer_list" and (of.depth or len(values) == of.lanes > 1 or fills(of, values)):
        return Construct(values, of=of if of.depth else of.value, span=reader.tree.span(node))
    return values[0] if len(values) == 1 and of.bytes and of.lanes == 1 else None


def _shape(reader: ExpressionReader, declarator: Declarator, value: Expr | None) -> tuple[Expr, ...] | None:
    shape = [None if extent is None else reader.read(extent) for extent in declarator.extents]
    if shape == [None] and isinstance(value, Construct):
        return (as_expr(len(value.items)),)
    return None if any(extent is None for extent in shape) else tuple(extent for extent in shape if extent is not None)


def _alignment(scope: Scope, specifiers: Specifiers, declarator: Declarator) -> int | None:
    """In bytes; None if none is asked for, and 0 for an attribute that is not understood."""
    code = scope.file.code
    end = declarator.first
    while end <= declarator.last and code.words[end] != "=":
        end += 1
    trailing = range(declarator.first, end + 1)
    after = next((at for at in trailing if code.words[at] in ATTRIBUTES), None)
    stop = after and next(at for at in range(after, len(code.words)) if code.words[at] in ("=", ";", "}"))
    attributes = [*specifiers.attributes, *([range(after, stop)] if after and stop else [])]
    if not attributes:
        return None
    words = code.words[attributes[0].start : attributes[0].stop]
    skip = 5 if words[3:4] == ["aligned"] else 2 if words[0] in ("__align__", "alignas") else len(words)
    inner = attributes[0][skip : -3 if skip == 5 else -1]
    return int(try_evaluate(read_tokens(scope, inner[0], inner[-1])) or 0) if inner and len(attributes) == 1 else 0


def defined_types(reader: ExpressionReader, node: Syntax) -> Iterator[tuple[str, Type]]:
    """The names that a typedef, a `using`, a struct or an enum gives to types."""
    scope, tree = reader.scope, reader.tree
    if node.type == "alias_declaration":
        of = read_specifiers(scope, *tree.whole_range(part(node, "type")))
        yield tree.word(part(node, "name")), of.type if of.plain else UNKNOWN
        return
    struct = node.child_by_field_name("type") or node
    fields = _fields(reader, struct)
    is_enum = struct.type == "enum_specifier"
    defined = enum_type(reader, struct) if is_enum else replace(UNKNOWN, record=read_record(reader, struct, node))
    if struct.child_by_field_name("body") and (tag := struct.child_by_field_name("name")):
        scope.file.fields[tree.word(tag)] = fields
        yield tree.word(tag), defined
    if node.type != "type_definition":
        return
    first, last = tree.whole_range(node)
    words = set(tree.words[first:last])
    for declarator in read_declaration(scope, tree, node)[1]:
        known = declarator.plain and not declarator.extents and not words & {"vector_size", "ext_vector_type"}
        if declarator.extents and scope.item.shape is Shape.DECLARATION and not words & ATTRIBUTES:
            _note_array(reader, declarator)
        if words & ATTRIBUTES or declarator.type.spelling in scope.file.packed:
            scope.file.packed.add(declarator.name)
        source = (declarator.type.spelling or "").rpartition(" ")[2]
        scope.file.fields[declarator.name] = fields or scope.file.fields.get(source) or dict(builtin_fields(source))
        named = replace(declarator.type, record=None) if words & ATTRIBUTES else declarator.type
        yield declarator.name, named if known else defined if declarator.first == declarator.last else UNKNOWN


def _note_array(reader: ExpressionReader, declarator: Declarator) -> None:
    extents = tuple(reader.read(each) for each in declarator.extents if each is not None)
    if declarator.plain and len(extents) == declarator.type.depth and declarator.type.stored_bytes:
        reader.file.arrays[declarator.name] = declarator.type, extents


def _fields(reader: ExpressionReader, struct: Syntax) -> dict[str, Type]:
    body = struct.child_by_field_name("body")
    members = [each for each in body.named_children if each.type == "field_declaration"] if body else []
    declarators = [each for member in members for each in read_declaration(reader.scope, reader.tree, member)[1]]
    return {each.name: each.type if each.extents else in_memory(each.type) for each in declarators if each.plain}


def declare_all(file: File, items: Sequence[Item]) -> None:
    for item in items:
        if item.shape in (Shape.FUNCTION, Shape.PROTOTYPE):
            file.functions.setdefault(item.names[0], []).append(item)
        elif item.shape is Shape.DECLARATION and item.names:
            declare_globally(file, item)


def declare_globally(file: File, item: Item) -> None:
    """Records the types, constants and variables of one top-level declaration."""
    scope = Scope(file, item)
    pending = set(item.names)

    def record(name: str, meaning: Meaning) -> None:
        file.meanings.setdefault(name, []).append((item, meaning))
        pending.discard(name)

    try:
        tree = Tree(file.code, item.first, item.last, scope)
        if not tree.root.has_error and not item.is_template and tree.root.named_children:
            for name, meaning in _global_meanings(ExpressionReader(scope, tree), tree.root.named_children[0]):
                record(name, meaning)
    except MisreadError:
        pass
    is_type = not item.head.isdisjoint({"typedef", "using", "struct", "class", "union"})
    for name in sorted(pending) if "namespace" not in item.head and (not is_type or "::" not in item.head) else ():
        record(name, UNKNOWN if is_type else OpaqueExpr(name))


def _global_meanings(reader: ExpressionReader, node: Syntax) -> Iterator[tuple[str, Meaning]]:
    enum = node.child_by_field_name("type") or node
    if enum.type == "enum_specifier" and not is_scoped(reader, enum):
        for name, value in enumerators(reader, enum):
            yield name, (_is_constant(value) and constant(name, converted(value, INT))) or Name(name, of=INT)
    if node.type in TYPE_DEFINITIONS or node.type == "enum_specifier":
        yield from defined_types(reader, node)
    elif node.type == "declaration":
        for declarator in read_declaration(reader.scope, reader.tree, node)[1]:
            meaning = _global(reader, declarator)
            if reader.code.language is Language.CUDA and not isinstance(meaning, Alias):
                _note_variable(reader, declarator)
            yield declarator.name, meaning


def _note_variable(reader: ExpressionReader, declarator: Declarator) -> None:
    """One in the device's memory, which the host or another kernel may have set."""
    item, of, count = reader.scope.item, declarator.type, element_count(reader, declarator)
    is_fixed = "constexpr" in item.head or (of.const and of.depth == len(declarator.extents) and declarator.value)
    if item.head.isdisjoint({"__constant__", "__device__", "__managed__"}) or is_fixed or "extern" in item.head:
        return
    if declarator.plain and count != 0:
        value = declarator.value and initial_value(reader, declarator.value, of)
        initial = try_evaluate(value) if value and count is None else None
        of = replace(of, depth=of.depth - len(declarator.extents))
        variable = Variable(Name(declarator.name, of=of), count, declarator.value is not None, initial)
        reader.file.variables.setdefault(item, []).append(variable)


def _global(reader: ExpressionReader, declarator: Declarator) -> Expr:
    name, of = declarator.name, declarator.type
    if not declarator.plain:
        return OpaqueExpr(name)
    is_fixed = of.const or (of.space is Space.CONSTANT and reader.code.language is Language.OPENCL)
    if is_fixed and declarator.value and not of.depth and not of.volatile:
        value = initial_value(reader, declarator.value, of)
        if value is not None and _is_constant(value) and (alias := constant(name, converted(value, of))):
            return alias
    if of.depth:
        is_table = of.const and not of.volatile and of.depth == len(declarator.extents)
        is_read = is_table and reader.code.language is Language.RVV
        contents = initial_value(reader, declarator.value, of) if is_read and declarator.value else None
        return Name(name, of=in_memory(of), contents=contents)
    # Another thread or a helper may change a variable in memory, which a `Name` never does.
    return Name(name, of=of) if is_fixed or of.space is Space.CONSTANT else OpaqueExpr(name, of=of.value)


def _is_constant(value: Expr) -> bool:
    return is_pure(value) and not names_in(value)
