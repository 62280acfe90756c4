"""Rough cycle counts and register counts, which order the settings that an episode then times."""

import re
from collections.abc import Mapping
from dataclasses import replace
from math import ceil

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Index, Select
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.walk import Tree, find, map_bodies, walk
from modelblaster.engine.rewrite.rvv.code import MASK, Grouping, MathsOp, Merge, Op, Temp, fields_of, widest
from modelblaster.engine.rewrite.rvv.maths import Maths
from modelblaster.engine.rewrite.rvv.strips import Strips

Sizes = Mapping[str, float]

REGISTERS = 32
_UNKNOWN_TRIPS = 32
_ROUND = 4  # a loop's own instructions
# Cycles for each register of a group, as on an in-order core. The first match counts.
_EACH_REGISTER = [
    (re.compile(pattern), cycles)
    for pattern, cycles in (
        ("vfw?red", 7),
        ("vw?red", 4),
        ("vfsqrt|vfr?div", 40),
        ("vdiv|vrem", 12),
        ("vfw?(add|r?sub|mul|n?macc|n?msac|min|max)|vw|vmul|vmacc", 1),
        ("", 2),
    )
]
_SAVED_BY_HALVING = {(True, 8): 30, (True, 4): 8, (False, 8): 10}  # by whether it is of floats, and LMUL
_BY_ELEMENT = re.compile(r"v[ls](s?seg\d|se\d|[uo]xei)")


def trips(loop: For, sizes: Sizes) -> float:
    span = counted(replace(loop, body=()))
    extent, step = (try_evaluate(each, sizes) for each in (span.extent, span.step)) if span else (None, None)
    return _UNKNOWN_TRIPS if extent is None or not step else max(ceil(extent / step), 0)


def within(loop: For, sizes: Sizes) -> Sizes:
    """The sizes halfway through a loop."""
    span = counted(replace(loop, body=()))
    middle = try_evaluate((span.start + span.stop) // 2, sizes) if span else None
    return sizes if span is None or middle is None else {**sizes, span.name.id: middle}


def after(statement: Stmt, sizes: Sizes) -> Sizes:
    if not isinstance(statement, Declare) or statement.value is None or not statement.name.type.is_integer:
        return sizes
    value = try_evaluate(statement.value, sizes)
    return sizes if value is None else {**sizes, statement.name.id: value}


def scalar_cycles(tree: Tree) -> float:
    total = 0.0
    for node in walk(tree):
        if isinstance(node, Call):
            total += 2 if node.op in ("min", "max", "fmin", "fmax", "abs", "fabs", "fma") else 30
        elif isinstance(node, Binary | Assign) and node.op in ("/", "%"):
            total += 15
        elif isinstance(node, Index | Select) or (isinstance(node, Binary) and node.type.is_float):
            total += 1.5
    return total


def nest_cycles(body: Body, sizes: Sizes) -> float:
    """Of scalar code."""
    total = 0.0
    for statement in body:
        inner = (each for part in ("body", "then") for each in getattr(statement, part, ()))
        runs = trips(statement, sizes) if isinstance(statement, For) else 1
        total += runs * (2 + scalar_cycles(map_bodies(statement, lambda _: ())) + nest_cycles(tuple(inner), sizes))
    return total


def usual(body: Body) -> Body:
    """Without the branches that take a block's rows one by one, which only those at an edge need."""

    def visit(statement: Stmt) -> Stmt:
        if isinstance(statement, If) and sum(isinstance(each, If) for each in statement.otherwise) > 1:
            statement = replace(statement, otherwise=())
        return map_bodies(statement, usual)

    return tuple(map(visit, body))


def _cycles(body: Body, sizes: Sizes, grouping: Grouping, vlen: int) -> float:
    total = 0.0
    for statement in body:
        head = map_bodies(statement, lambda _: ())
        total += sum(_op_cycles(op, grouping, vlen) for op in find(head, Op))
        if isinstance(statement, For):
            total += trips(statement, sizes) * (
                _ROUND + _cycles(statement.body, within(statement, sizes), grouping, vlen)
            )
        elif isinstance(statement, If):
            total += max(_cycles(arm, sizes, grouping, vlen) for arm in (statement.then, statement.otherwise))
        elif isinstance(statement, Block):
            total += _cycles(statement.body, sizes, grouping, vlen)
        sizes = after(statement, sizes)
    return total


def is_free(op: Op) -> bool:
    return op.name.startswith(("vreinterpret", "vget", "vcreate"))


def _op_cycles(op: Op, grouping: Grouping, vlen: int) -> float:
    registers = max(grouping.lmul(op.name), 1)
    if isinstance(op, MathsOp):
        return Maths.recipe(op.name, op.type.scalar).cycles * max(8 * op.type.bytes / grouping.ratio, 2.5)
    if _BY_ELEMENT.match(op.name):
        return vlen / grouping.ratio * fields_of(op.name) + 1
    if op.name.startswith("vcompress"):
        return 2 * registers**2 + registers
    cycles = next(cycles for pattern, cycles in _EACH_REGISTER if pattern.match(op.name))
    saved = saved_by_halving(op, grouping) if isinstance(op, Merge) else 0
    return 0 if is_free(op) else cycles * registers + 1 + 8 * ("red" in op.name) - saved


def saved_by_halving(merge: Merge, grouping: Grouping) -> float:
    return _SAVED_BY_HALVING.get((merge.type.is_float, int(grouping.lmul(merge.name))), 0)


def strips_cycles(strips: Strips, sizes: Sizes, grouping: Grouping, vlen: int, merges: float = 1) -> float:
    """For one run of the loop, of which a share `merges` set up and merge its reductions."""
    loop = strips.task.loop
    vectors = ceil(trips(loop, sizes) * grouping.ratio / vlen)
    parts = (usual(strips.strip), strips.before + strips.after)
    strip, once = (_cycles(each, within(loop, sizes), grouping, vlen) for each in parts)
    return once * merges + vectors * (strip + _ROUND + 2)


def groupings(strips: Strips) -> list[Grouping]:
    """Those under which every type exists and nothing spills, the longest vectors first."""
    code = (*strips.opening, *strips.loops, *strips.after)
    names = [op.name for op in find(code, Op)]
    least = max(strips.widths) // 8
    options = (Grouping(ratio) for ratio in (1, 2, 4, 8, 16, 32, 64) if ratio >= least)
    valid = [each for each in options if all(max(each.lmul(name), 1) * fields_of(name) <= 8 for name in set(names))]
    valid = [each for each in valid if each.ratio <= max(strips.widths)] or valid[:1]
    moments = _live_sets(code, frozenset())[1]
    return [
        each
        for each in valid
        if max(sum(_registers(shape, each) for shape in moment) for moment in moments) <= REGISTERS
    ] or valid[-1:]


def _registers(shape: str, grouping: Grouping) -> int:
    if fields_of(shape) > 1:
        return 0  # its fields are counted
    return 1 if shape == MASK else int(max(grouping.lmul(shape), 1))


def _vectors(tree: Tree) -> frozenset[Temp]:
    return frozenset(each for each in find(tree, Temp) if each.shape)


def _live_sets(body: Body, live: frozenset[Temp]) -> tuple[frozenset[Temp], list[list[str]]]:
    """The vectors that are live before `body`, and the shapes of those live at each moment in it."""
    moments: list[list[str]] = [[]]
    for statement in reversed(body):
        match statement:
            case For() | Block():
                own = _vectors(each.name for each in find(statement, Declare))
                live |= _vectors(statement) - own
                moments += _live_sets(statement.body, live)[1]
            case If(_, then, otherwise):
                arms = [_live_sets(arm, live) for arm in (then, otherwise)]
                live, moments = arms[0][0] | arms[1][0], moments + arms[0][1] + arms[1][1]
            case Declare(Temp() as target, value) | Assign(Temp() as target, value):
                read, rest = _vectors(value or ()), live - {target}
                # A result of another width may not share its operands' registers.
                beside = {each for each in read if widest(each.shape) < widest(target.shape) and each.shape != MASK}
                helper = Maths.recipe(value.name, value.type.scalar) if isinstance(value, MathsOp) else None
                extra = [target.shape] * (helper.live if helper else bool(target.shape))
                moments.append([each.shape for each in rest | beside] + extra)
                live = rest | read
            case _:
                live |= _vectors(statement)
        moments.append([each.shape for each in live])
    return live, moments
