"""What to ask for when a parameter is of a type for which no values can be made."""

import re

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.effects import root_of
from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Binary, Index, Name
from modelblaster.engine.ir.printer import dialect_of
from modelblaster.engine.ir.statements import For
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.project.sources import INCLUDE
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.vector.intrinsics import intrinsics_in

_ONLY_NUMBERS = "only numbers, plain structs of them and pointers to either can be passed"


def refusal_of(unit: Unit, kernel: Kernel, param: Name) -> NeedsInputError:
    name = _type_name(unit, param)
    kind = "an array of pointers" if param.type.depth > 1 else f"of type `{name}`"
    fact = f"`{param.id}` is {kind}, for which no values can be made"
    if not _may_be_macro(unit, kernel, param):
        return NeedsInputError(f"{fact}; {_ONLY_NUMBERS}")
    unknown = (each for each in (param, *kernel.params) if _may_be_macro(unit, kernel, each))
    names = dict.fromkeys(_type_name(unit, each) for each in unknown)
    line = " ".join(["// @build", *(f"-D{each}={_meaning(unit, kernel, each)}" for each in names)])
    quoted = (each["name"] for each in INCLUDE.finditer(unit.text) if each["mark"] == '"')
    if absent := next((each for each in quoted if each not in dict(unit.headers)), None):
        fix = "mark the project's top folder with an empty modelblaster.toml, or add"
        return NeedsInputError(f"{fact}, and `{absent}` was not found in the workspace; {fix}: {line}", line)
    return NeedsInputError(f"{fact}; if the host defines it, add: {line}", line)


def _type_name(unit: Unit, param: Name) -> str:
    written = unit.text[slice(*param.span)].removesuffix(param.id) if param.span else param.type.scalar
    return param.type.spelling or " ".join(written.removeprefix("const ").split())


def _may_be_macro(unit: Unit, kernel: Kernel, param: Name) -> bool:
    name = _type_name(unit, param)
    if param.type.stored_bytes or not name.isupper() or name in kernel.template_params:
        return False
    declared = re.compile(
        rf"(\}}|\btypedef\b[^;{{]*)\s*\b{re.escape(name)}\s*;|\b(enum|struct|class|union|using)\s+{re.escape(name)}\b"
    )
    return not any(declared.search(code_only(text)) for text in unit.with_headers)


def _meaning(unit: Unit, kernel: Kernel, name: str) -> str:
    """By its use: what intrinsics load through it, or else an integer if it counts or indexes."""
    typed = [each for each in (*kernel.params, *find(kernel.body, Name)) if each.type.spelling == name]
    for _, call in intrinsics_in(kernel.body):
        if not call.pure and any(root_of(each) in typed for each in call.operands if each.type.depth):
            return ExpressionPrinter(dialect_of(unit.language)).type(call.type.element)
    counting = names_in(loop.condition for loop in find(kernel.body, For))
    counting |= names_in(each.index for each in find(kernel.body, Index))
    counting |= names_in(each for each in find(kernel.body, Binary) if each.type.depth)
    return "long" if any(each.id in counting and not each.type.depth for each in typed) else "float"
