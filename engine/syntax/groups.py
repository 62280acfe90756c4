"""CUDA's cooperative groups, as the barriers, thread indices and shuffles that they stand for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from modelblaster.engine.ir.expressions import Alias, Call, Expr, Literal, OpaqueExpr, Thread, ThreadId
from modelblaster.engine.ir.types import UINT, VOID
from modelblaster.engine.syntax.scope import Scope

_IN = r"(?:\w+ :: )?"
_THIS_BLOCK = rf"{_IN}this_thread_block \( \)"
_BLOCK = rf"(\w+|{_THIS_BLOCK})"
_DECLARES = rf"(?:const )?(?:auto|{_IN}thread_block(?:_tile < 32 >)?) (?:const )?(\w+) ="
_NAMES_BLOCK = re.compile(rf"{_DECLARES} {_THIS_BLOCK} ;")
_NAMES_WARP = re.compile(rf"{_DECLARES} {_IN}tiled_partition < 32 > \( {_BLOCK} \) ;")
_SYNC = re.compile(rf"{_IN}sync \( {_BLOCK} \)|{_BLOCK} \. sync \( \)")
_REDUCE = re.compile(rf"{_IN}reduce \( (\w+) , .* , {_IN}(plus|greater|less) < (\w+) > (?:\{{ \}}|\( \)) \)")
_TOTALS = {"plus": "__reduce_add_sync", "greater": "__reduce_max_sync", "less": "__reduce_min_sync"}

_ALL = Literal(0xFFFFFFFF, "0xffffffff", of=UINT)
_WARP = Literal(32, "32", of=UINT)
_RANK, _SIZE = ThreadId(Thread.LOCAL, 0, of=UINT), ThreadId(Thread.LOCAL_SIZE, 0, of=UINT)
_OF_BLOCK = {"thread_rank": _RANK, "size": _SIZE, "num_threads": _SIZE}
_OF_WARP = {"thread_rank": _RANK % _WARP, "size": _WARP, "num_threads": _WARP}
_OF_WARP |= {"meta_group_rank": _RANK // _WARP, "meta_group_size": _SIZE // _WARP}


@dataclass(frozen=True)
class Group(OpaqueExpr):
    """What the name of a group means."""

    is_warp: bool
    is_flat: bool  # blocks have one dimension, so a thread's rank is its index


def names_group(scope: Scope, words: Sequence[str], is_flat: bool) -> bool:
    """Brings the name into scope, if the statement gives one to the block or to the warp."""
    text = " ".join(words[:32])
    block, warp = _NAMES_BLOCK.fullmatch(text), _NAMES_WARP.fullmatch(text)
    if found := block or (warp if warp and _is_block(scope, warp[2]) else None):
        scope.bind(found[1], Group(found[1], is_warp=not block, is_flat=is_flat))
    return bool(found)


def is_block_barrier(scope: Scope, words: Sequence[str]) -> bool:
    """`cg::sync(block)` and `block.sync()`."""
    found = _SYNC.fullmatch(" ".join(words)) if "sync" in words else None
    return found is not None and _is_block(scope, found[1] or found[2])


def _is_block(scope: Scope, text: str) -> bool:
    return "(" in text or (isinstance(group := scope.local(text), Group) and not group.is_warp)


def group_call(scope: Scope, words: Sequence[str], argument: Callable[[int], Expr]) -> Expr | None:
    """A call that a group is asked or takes part in. `argument` reads one of its arguments."""
    if "reduce" in words[:3] and (total := _REDUCE.fullmatch(" ".join(words))):
        if not (isinstance(warp := scope.local(total[1]), Group) and warp.is_warp):
            return None
        given, name = argument(1), _TOTALS[total[2]]
        is_plain = given.type.bytes and given.type.value == scope.find(total[3])
        return Call(name, (_ALL, given), name, of=given.type.value) if is_plain else None
    if words[1:2] != ["."] or not isinstance(group := scope.local(words[0]), Group):
        return None
    method, has_none = words[2], list(words[3:]) == ["(", ")"]
    if has_none and group.is_flat and (meant := (_OF_WARP if group.is_warp else _OF_BLOCK).get(method)):
        return Alias("".join(words), meant)
    if group.is_warp and has_none and method == "sync":
        return Call("__syncwarp", (), of=VOID)
    if group.is_warp and method in ("shfl", "shfl_down", "shfl_up", "shfl_xor") and (value := argument(0)).type.bytes:
        return Call(f"__{method}_sync", (_ALL, value, argument(1)), f"__{method}_sync", of=value.type.value)
    return None
