"""Statements of a CUDA kernel that only give names to types and to its block. A new body is put after them."""

import re
from collections.abc import Sequence

from modelblaster.engine.ir.expressions import Expr, OpaqueExpr
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.syntax.scope import Scope

_BLOCK = Type(Scalar.UNKNOWN, spelling="thread_block")
_IN = r"(?:\w+ :: )?"
_THIS_BLOCK = rf"{_IN}this_thread_block \( \)"
_NAMES_BLOCK = re.compile(rf"(?:const )?(?:auto|{_IN}thread_block) (?:const )?(\w+) = {_THIS_BLOCK} ;")
_SYNC = re.compile(rf"{_IN}sync \( (\w+|{_THIS_BLOCK}) \)|(\w+|{_THIS_BLOCK}) \. sync \( \)")


def is_prologue(scope: Scope, words: Sequence[str]) -> bool:
    """Of a statement directly in the body. It must mean the same before all the others, so it names no local."""
    if found := _NAMES_BLOCK.fullmatch(" ".join(words[:16])):
        scope.bind(found[1], OpaqueExpr(found[1], of=_BLOCK))
        return True
    is_naming = words[0] in ("using", "typedef", "namespace", "static_assert") and "{" not in words
    return is_naming and not any(isinstance(frame.get(word), Expr) for frame in scope.frames[1:] for word in words)


def is_block_barrier(scope: Scope, words: Sequence[str]) -> bool:
    """`cg::sync(block)` and `block.sync()`."""
    found = _SYNC.fullmatch(" ".join(words)) if "sync" in words else None
    if found is None or "(" in (group := found[1] or found[2]):
        return found is not None
    meaning = scope.local(group)
    return isinstance(meaning, OpaqueExpr) and meaning.type is _BLOCK
