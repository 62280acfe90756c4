"""A launch's sizes as host code, in terms of what one launch site passes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from modelblaster.engine.ir.build import cdiv
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name, Select
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.types import INT, LONG, SIZE
from modelblaster.engine.ir.unit import Kernel, LaunchSite, Unit
from modelblaster.engine.ir.walk import find, names_in, transform
from modelblaster.engine.syntax.conditionals import code_only

_HARMLESS_CALLS = re.compile(
    r"(?:\.|->)(?:size|length|numel|dim|stride|rows|cols|width|height)\s*\(|\b(?:sizeof|min|max|int|unsigned|size_t)\s*\("
    r"|\bstatic_cast\s*<[\w\s:]+>\s*\("
)
_EFFECT = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=|[\w>\]]\s*\(")
_STANDARD = re.compile(r"(?:(?:unsigned|signed|long|short|int|char) ?)+|(?:std::)?(?:size|ptrdiff|u?int\d+)_t")
_BRACKETED = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")


def may_have_effects(code: str) -> bool:
    return bool(_EFFECT.search(_HARMLESS_CALLS.sub(" ,(", code)))


def arguments_at(unit: Unit, kernel: Kernel, site: LaunchSite) -> dict[str, str]:
    """The text passed for each parameter, on one line and without comments."""
    texts = (" ".join(code_only(unit.text_of(site)[start:end]).split()) for start, end in site.args)
    passed = dict(zip((each.id for each in kernel.formals), texts, strict=False))
    fields = (each.id.partition(".") for each in kernel.params if "." in each.id)
    return passed | {f"{name}.{path}": f"{_operand(passed[name])}.{path}" for name, _, path in fields if name in passed}


def host_text(expr: Expr, arguments: Mapping[str, str] | None = None, before: str = "") -> str:
    """`before` is the host code above the site, which shows the types of its variables."""

    def has_type(name: Name) -> bool:
        return arguments is None or name.id not in arguments or _has_type(arguments[name.id], name, before)

    def as_passed(node: Expr) -> Expr | None:
        """In a difference, a host's `size_t` would wrap round where the parameter's `int` goes below zero."""
        if isinstance(node, Name) and node.type.is_integer and not node.type.is_unsigned and not has_type(node):
            return Cast(transform(node, lower), of=node.type.value)
        return lower(node)

    def lower(node: Expr) -> Expr | None:
        match node:
            case Name(name) if arguments and name in arguments:
                return Name(_operand(arguments[name]), of=node.type)
            case Call(_, (total, size), "cdiv"):
                return cdiv(transform(total, lower), transform(size, lower))
            case Binary("-", left, right):
                return replace(node, left=transform(left, as_passed), right=transform(right, as_passed))
            case Call(_, args, "min" | "max" as op):
                left, right = (transform(each, lower) for each in args)
                # The host's overloads are ambiguous for mixed types.
                if all(each.type == INT for each in args) and all(map(has_type, find(args, Name))):
                    return Call(op, (left, right), op, True, of=INT)
                return Select(Binary("<" if op == "min" else ">", left, right), left, right)
            case Binary("*", Name() as left, right) if left.type.bytes == 8 and names_in(right) and not has_type(left):
                return Binary("*", Cast(transform(left, lower), of=left.type.value), transform(right, lower))
        return None

    if isinstance(expr, Name) and arguments and expr.id in arguments:
        return arguments[expr.id]
    return show(transform(transform(expr, lower), _in_standard_type))


def _in_standard_type(node: Expr) -> Expr | None:
    """The host may not see a typedef or a template's parameter, and another instantiation may make that wider."""
    if not isinstance(node, Cast) or not node.type.is_integer or _STANDARD.fullmatch(node.type.spelling or "int"):
        return None
    widest = SIZE if node.type.is_unsigned else replace(LONG, spelling="long long")
    return replace(node, operand=transform(node.operand, _in_standard_type), of=widest)


def dim3_text(dims: Sequence[str]) -> str:
    dims = significant(dims)
    return dims[0] if len(dims) == 1 else f"dim3({', '.join(dims)})"


def significant(dims: Sequence[str]) -> Sequence[str]:
    return significant(dims[:-1]) if len(dims) > 1 and dims[-1] == "1" else dims


def _operand(code: str) -> str:
    """In parentheses unless it is a name, a number or a chain of subscripts, members and calls."""
    bare = code
    while (shorter := _BRACKETED.sub("@", bare)) != bare:
        bare = shorter
    return code if re.fullmatch(r"(?:\w+|@$)(?:@|(?:\.|->|::)\w+)*", bare) else f"({code})"


def _has_type(code: str, param: Name, before: str) -> bool:
    if code.isdigit():
        return param.type == INT
    if re.fullmatch(r"[\w\s()+\-*/%]+", code) and (words := re.findall(r"\w+", code)) != [code]:
        return all(_has_type(each, param, before) for each in words)
    spelling = param.type.spelling or "int"
    declared = re.findall(
        rf"\b((?:(?:unsigned|long|short) )*\w+) +(?:\w+(?: *=[^,;()]*)?, *)*{re.escape(code)} *[=,;)]", before
    )
    return code.isidentifier() and declared[-1:] == [spelling]
