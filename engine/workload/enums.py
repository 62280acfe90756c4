"""The values of parameters that are enums."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, as_expr
from modelblaster.engine.ir.types import Type

_IDLE = re.compile(r"(?i:(.*_|k)?(none|no_?op|invalid|unknown|undefined|unspecified))")
_WIDEST_RANGE = 64


def enumerators_of(params: Iterable[Name]) -> dict[str, int]:
    """By the names that an annotation may use: `Mode::Sum`, and `Sum` unless two enums disagree on it."""
    pairs = {
        (prefix + name, value)
        for param in params
        for name, value in param.type.enumerators
        for tag in [(param.type.spelling or "").rpartition(" ")[2]]
        for prefix in ("", f"{tag}::", f"{tag.rpartition('::')[2]}::")
    }
    meanings = Counter(name for name, _ in pairs)
    return {name: value for name, value in sorted(pairs) if meanings[name] == 1}


def timed_enumerator(param: Name, seen: Mapping[str, float], requires: Sequence[Expr]) -> tuple[str, int]:
    """The host's, or else the first that seems to ask for some work."""

    def rank(enumerator: tuple[str, int]) -> tuple[bool, ...]:
        name, value = enumerator
        is_ruled_out = any(try_evaluate(each, {param.id: value}) == 0 for each in requires)
        return is_ruled_out, value != seen.get(param.id), bool(_IDLE.fullmatch(name))

    return min(param.type.enumerators, key=rank)


def enumerated_range(of: Type) -> tuple[Expr, Expr] | None:
    """What to fill a buffer of them from. None if random integers would seldom hit an enumerator."""
    values: Collection[int] = [value for _, value in of.enumerators]
    if not values or max(values) - min(values) >= _WIDEST_RANGE:
        return None
    return as_expr(min(values)), as_expr(max(values) + 1)
