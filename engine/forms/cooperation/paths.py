"""Where a store to shared memory stands among a kernel's blocks and barriers."""

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Expr, Node
from modelblaster.engine.ir.logic import negate
from modelblaster.engine.ir.statements import Barrier, Body, Declare, If, Stmt
from modelblaster.engine.ir.walk import Tree, find, walk


def stage_of(body: Body, store: Stmt) -> Stmt:
    """The statement round the store that a barrier follows."""
    block, at, _ = _barrier_after(body, store)
    return block[at]


def follows(body: Body, store: Stmt, read: Stmt) -> bool:
    block, _, barrier = _barrier_after(body, store)
    return _holds(block[barrier:], read)


def conditions_of(stage: Stmt, store: Stmt) -> list[Expr]:
    if not _holds(stage, store):
        raise DeclinedError("it fills a shared array in more than one place")
    branches = [each for block, at in _path((stage,), store) if isinstance(each := block[at], If)]
    return [each.condition if _holds(each.then, store) else negate(each.condition) for each in branches]


def visible(body: Body, store: Stmt) -> list[Declare]:
    return [each for block, at in _path(body, store) for each in block[:at] if isinstance(each, Declare)]


def is_past_barriers(body: Body, statement: Stmt) -> bool:
    return not any(find(body[_path(body, statement)[0][1] :], Barrier))


def _holds(tree: Tree, part: Node) -> bool:
    return any(node is part for node in walk(tree))


def _path(body: Body, part: Stmt) -> list[tuple[Body, int]]:
    """The block and the place in it of each statement on the way down to `part`."""
    at = next(n for n, each in enumerate(body) if _holds(each, part))
    inner = (getattr(body[at], name, ()) for name in ("then", "otherwise", "body"))
    below = next((each for each in inner if _holds(each, part)), None)
    return [(body, at), *(_path(below, part) if below else ())]


def _barrier_after(body: Body, store: Stmt) -> tuple[Body, int, int]:
    """The innermost block that has a barrier after the store, with the places of both."""
    for block, at in reversed(_path(body, store)):
        for later in range(at + 1, len(block)):
            if isinstance(block[later], Barrier):
                return block, at, later
    raise DeclinedError("no barrier follows what it puts in shared memory")
