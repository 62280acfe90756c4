"""Whether the threads of one block can disagree about a condition. In doubt, the answer is no."""

import re

from modelblaster.engine.hints.flow.facts import Loop
from modelblaster.engine.hints.flow.threads import THREAD_VALUES
from modelblaster.engine.hints.flow.values import GROUP, IN_BLOCK, LOCAL, ONE, RUNTIME, UNKNOWN, ZERO, Monomial, Value
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.expressions import COMPARISONS, LOGICAL, Name, Thread, ThreadId

WHOLE_BLOCK = 128  # where the block's size is not known, a constant this large may be that size


def splitting(view: View, test: Value, loop: Loop | None = None) -> int:
    """The bits of the dimensions along which threads disagree. `loop` is the one whose test it is."""
    symbol = test.symbol
    if not test.varies & IN_BLOCK:
        return 0
    if symbol and (symbol.op in LOGICAL or symbol.op == "!"):
        return next(filter(None, (splitting(view, each, loop) for each in symbol.operands)), 0)
    op, (left, right) = (symbol.op, symbol.operands) if symbol and symbol.op in COMPARISONS else ("!=", (test, ZERO))
    gap = right.plus(left, -1) if op in (">", "<=") else left.plus(right, -1)  # so it tests `gap < 0`, or `gap == 0`
    if gap.varies & UNKNOWN:
        return 0
    dims = (dim for dim, bit in enumerate(LOCAL) if gap.varies & bit and _is_wide(view, dim))
    return sum(LOCAL[dim] for dim in dims if _splits(view, gap, op not in ("==", "!="), dim, loop))


def _is_wide(view: View, dim: int) -> bool:
    """Whether a block has several threads along a dimension. One that only `get_global_id` mentions may not."""
    if view.block:
        return view.block[dim] > 1
    ids = (event.node for event in view.flow.indices)
    return not dim or any(isinstance(e, ThreadId) and (e.kind, e.dim) == (Thread.LOCAL, dim) for e in ids)


def _splits(view: View, gap: Value, is_order: bool, dim: int, loop: Loop | None) -> bool:
    bit, size = LOCAL[dim], view.block[dim] if view.block else None
    rest = gap.without(bit)
    own = gap.plus(rest, -1)
    if not all(_differs(view, monomial, bit, size) for monomial in own.terms):
        return False
    if size and not gap.varies & ~bit:
        outcomes = (gap.at({bit: index}) for index in range(size))
        is_known = all(symbol.op in ("index", "/", "%") for monomial in gap.terms for symbol in monomial)
        return is_known and len({each < 0 if is_order else each == 0 for each in outcomes}) > 1
    step = own.step(bit)
    if not is_order or step is None or not step.constant:
        return True
    if step.constant < 0:  # `limit - thread < 0` is the opposite of `thread - limit - 1 < 0`
        rest = ZERO.plus(rest, -1).plus(ONE, -1)
    if size is None and (pitch := gap.step(GROUP[dim])) and pitch.constant:
        size = abs(pitch.constant // step.constant) or None
    if size is None and loop and loop.is_shared_out and loop.step and loop.step.constant:
        size = abs(loop.step.constant // step.constant) or None  # a loop that threads share steps by their number
    if gap.varies & IN_BLOCK != bit and not rest.without(IN_BLOCK).varies & RUNTIME:
        return False  # a flattened index against a constant: it depends on the whole shape
    pitch_of_loop = loop.step.symbol if loop and loop.is_shared_out and loop.step else None
    return not all(
        pitch_of_loop in term[0] or _is_whole_blocks(view, term, dim, size and size * abs(step.constant))
        for term in rest.without(IN_BLOCK).terms.items()
    )


def _differs(view: View, monomial: Monomial, bit: int, size: int | None) -> bool:
    """Whether a term that mentions a thread's index is not the same all along a block."""
    for symbol in (each for each in monomial if each.varies & bit):
        step = symbol.operands[0].step(bit) if symbol.op in ("/", "%", "load") else None
        if symbol.op == "/":
            divisor = symbol.operands[1].constant
            return bool(step and step.constant and divisor and divisor < (size or WHOLE_BLOCK // 2))
        return symbol.op == "index" or (step is not None and step is not ZERO)
    return False


def _is_whole_blocks(view: View, term: tuple[Monomial, int], dim: int, size: int | None) -> bool:
    monomial, factor = term
    if THREAD_VALUES[Thread.LOCAL_SIZE, dim].symbol in monomial:
        return True
    if factor % size == 0 if size else abs(factor) >= WHOLE_BLOCK:
        return True
    names = [symbol.node.id for symbol in monomial if isinstance(symbol.node, Name)]
    header = view.unit.text[view.kernel.header.start : view.kernel.name_span.start]
    is_macro = bool(names) and not any(symbol.varies for symbol in monomial)  # whose value we do not see
    return is_macro or any(re.search(rf"@require\b.*\b{name}\s*%", header) for name in names)
