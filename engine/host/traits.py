"""The test by which a host template picks the launch for its type."""

from modelblaster.engine.syntax.scope import Scope
from modelblaster.engine.syntax.tokens import closing_angle, split_at_commas
from modelblaster.engine.syntax.typenames import read_specifiers


def same_types(scope: Scope, first: int, last: int) -> bool | None:
    """`std::is_same<A, B>::value` or `std::is_same_v<A, B>`, of numbers. None for any other tokens."""
    words = scope.file.code.words
    name = next((at for at in range(first, last) if words[at] in ("is_same", "is_same_v")), None)
    if name is None or "<" in words[first:name] or (closing := closing_angle(words, name + 1)) is None:
        return None
    arguments = [each for each in split_at_commas(words, name + 2, closing) if each]
    types = [read_specifiers(scope, each[0], each[-1]).type for each in arguments]
    return types[0] == types[1] if len(types) == 2 and all(each.bytes for each in types) else None
