"""A kernel's file: its signature, its threads, and the annotations that say how it runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Name, Thread, as_expr
from modelblaster.engine.ir.printer import Printer, show
from modelblaster.engine.ir.statements import Declare
from modelblaster.engine.ir.types import INT, LONG, Space
from modelblaster.engine.model.lowering.body import Body
from modelblaster.engine.model.lowering.index import Axis, Index, Lookup
from modelblaster.engine.model.lowering.loops import Loops
from modelblaster.engine.model.lowering.sizes import Sizes
from modelblaster.engine.model.lowering.spelling import element_type
from modelblaster.engine.model.lowering.terms import Guarded, Kind, Load, Term, from_either_end
from modelblaster.targets.language import Language

_WIDTH = 120
_MOST_BLOCKS = 65535  # along y and z in CUDA
_WIDE = (1 << 31) - (1 << 24)  # elements from which an `int` may overflow, once a schedule has rounded up
_LONG_ROW = 512  # longer ones are all alike to an elementwise kernel
_BLOCKS = {1: (256,), 2: (32, 8), 3: (32, 8, 1)}
_HEADS = {Language.CUDA: "__global__ void", Language.OPENCL: "__kernel void", Language.RVV: "void"}
_HEADERS = {"float16": "#include <cuda_fp16.h>", "bfloat16": "#include <cuda_bf16.h>"}
_RVV = ("#include <math.h>", "#include <riscv_vector.h>", "#include <stdint.h>")
_RESERVED = ("min", "max", "dot", "cross", "length", "step", "select", "any", "all", "half", "I")


@dataclass(frozen=True)
class Draft:
    """Two that are equal are one kernel, whatever they are launched with."""

    language: Language
    preamble: tuple[str, ...]
    parameters: tuple[str, ...]
    body: tuple[str, ...]
    buffers: tuple[str, ...]  # as `@workload` sizes them
    annotations: tuple[str, ...]
    scale: int  # on a GPU, no one schedule suits rows of very different lengths

    def text(self, name: str, summary: str, sizes: Sequence[tuple[str, int]]) -> str:
        workload = " ".join([*(f"{size}={value}" for size, value in sizes), *self.buffers])
        head = f"{_HEADS[self.language]} {name}("
        signature = [head]
        for at, parameter in enumerate(self.parameters):
            if at and len(signature[-1]) + len(parameter) >= _WIDTH:
                signature[-1:] = [signature[-1].rstrip(), " " * len(head)]
            signature[-1] += parameter + (")" if at == len(self.parameters) - 1 else ", ")
        above = [*self.preamble, *[""] * bool(self.preamble), f"// {summary}", f"// @workload {workload}"]
        return "\n".join([*above, *(f"// @{each}" for each in self.annotations), *signature, "{", *self.body, "}", ""])


def draft(loops: Loops, language: Language, hints: Mapping[str, str]) -> tuple[Draft, tuple[tuple[str, int], ...]]:
    """With the values of its sizes. Its buffers are the storages of `loops.loads`, then those of its stores."""
    code = Builder(language, _RESERVED)
    accesses: dict[tuple[str, bool], list[Load]] = {}
    for load, is_written in (*((each, False) for each in loops.loads), *((each, True) for each, _ in loops.stores)):
        accesses.setdefault((load.storage, is_written), []).append(load)
    buffers = {key: _buffer(code, hints[key[0]], loads[0], is_written=key[1]) for key, loads in accesses.items()}
    sizes = Sizes(loops, code)
    is_wide = any(math.prod(dim.extent for dim in loads[0].dims) >= _WIDE for loads in accesses.values())
    body = Body(loops, sizes, code, buffers, is_wide=is_wide)
    body.name_extents()
    if language is Language.RVV:
        launch = []
        with body.counting(loops.rows):
            body.write()
    else:
        launch = [_threads(body, loops.rows)]
        body.write()
    printer = Printer(code.dialect)
    found = Draft(
        language,
        _preamble(language, {term.dtype for term in (*loops.terms, *(each for each, _ in loops.stores))}),
        (
            *(printer.simple(Declare(each)) for each in buffers.values()),
            *(f"int {each.id}" for each in sizes.values),
        ),
        tuple(printer.body(code.body, 1)),
        tuple(_sized(buffers[key], loads, sizes, loops) for key, loads in accesses.items()),
        (*launch, *_requirements(sizes)),
        _scale(loops) if language is Language.CUDA else 0,
    )
    return found, tuple((name.id, value) for name, value in sizes.values.items())


def _scale(loops: Loops) -> int:
    """The length of its rows, to within a factor of four."""
    passes = [each.over[-1].extent for each in loops.folds if each.kind is Kind.ROW]
    length = max(passes) if passes else min(loops.axes[-1].extent, _LONG_ROW) if len(loops.axes) > 1 else 0
    return length.bit_length() // 2


def _buffer(code: Builder, hint: str, load: Load, *, is_written: bool) -> Name:
    is_distinct = code.language is Language.CUDA  # no element that a kernel writes is reached through another buffer
    of = replace(element_type(load.dtype), depth=1, space=Space.GLOBAL, const=not is_written, restrict=is_distinct)
    return code.name(f"{hint}_out" if hint and is_written else "out" if is_written else hint or "x", of)


def _preamble(language: Language, dtypes: set[str]) -> tuple[str, ...]:
    if language is Language.OPENCL:
        return ("#pragma OPENCL EXTENSION cl_khr_fp64 : enable",) * ("float64" in dtypes)
    return _RVV if language is Language.RVV else ("#include <math.h>", *(v for k, v in _HEADERS.items() if k in dtypes))


def _tight(expr: Expr) -> str:
    return show(expr).replace(" ", "")


def _sized(buffer: Name, loads: Sequence[Load], sizes: Sizes, loops: Loops) -> str:
    products = {sizes.elements(load): [level.extent.expr() for level in sizes.levels(load)] for load in loads}
    counts = [_tight(reduce(mul, factors, as_expr(1))) for factors in products.values()]
    contents = "=ints(0,2)" if loads[0].dtype == "bool" else _range(loads, loops)
    return f"{buffer.id}[{reduce(lambda a, b: f'max({a},{b})', counts)}]{contents}"


def _range(loads: Sequence[Load], loops: Loops) -> str:
    """A variant may rely on it, so it is stated only where PyTorch raises an error for any other value."""
    guards = (dim for term in loops.terms if isinstance(term, Guarded) for dim in term.bounds)
    valid: dict[Term, range] = {}
    for extent, place in guards:
        for load in (each for each in loads if each.dtype in ("int32", "int64")):
            if place == Index.of(Lookup(load)):
                valid[load] = range(extent)
            elif place == Index.of(Lookup(from_either_end(load, extent))):
                valid.setdefault(load, range(-extent, extent))
    if len(valid) < len(loads):
        return ""
    return f"=ints({min(each.start for each in valid.values())},{max(each.stop for each in valid.values())})"


def _requirements(sizes: Sizes) -> list[str]:
    """Padding leaves no input for the smallest outputs."""
    least = dict.fromkeys((name.id for name in sizes.values), 1)
    return [f"require {_tight(each.expr())}>0" for each in sizes.grown if (each.value(least) or 0) < 1]


def _threads(body: Body, rows: Sequence[Axis]) -> str:
    """Binds the axes to thread indices, and gives the launch."""
    code = body.code
    groups = [rows[-1:], rows[-2:-1], rows[:-2]][: max(min(len(rows), 3), 1)]
    counts = [math.prod(axis.extent for axis in group) for group in groups]
    is_tall = any(count > _MOST_BLOCKS * block for count, block in zip(counts[1:], _BLOCKS[3][1:], strict=False))
    if is_tall and code.language is Language.CUDA:
        groups, counts = [rows], [math.prod(counts)]
    totals, indices = [], []
    for dim, (group, count) in enumerate(zip(groups, counts, strict=True)):
        of = LONG if count >= _WIDE else INT
        extents, thread = [body.extent(axis) for axis in group], code.thread(Thread.GLOBAL, dim)
        totals.append(reduce(mul, extents, as_expr(1)))
        index: Expr = thread
        if of is LONG and code.language is Language.CUDA:
            block, size, within = (code.thread(kind, dim) for kind in (Thread.GROUP, Thread.LOCAL_SIZE, Thread.LOCAL))
            index, extents = Cast(block, of=LONG) * size + within, [Cast(extents[0], of=LONG), *extents[1:]]
        name = code.let(group[0].name if len(group) == 1 else "plane" if dim else "at", index, of)
        indices.append((name, reduce(mul, extents, as_expr(1))))
    code.return_if(reduce(lambda a, b: Binary("||", a, b), (name >= total for name, total in indices)))
    for group, (name, _) in zip(groups, indices, strict=True):
        for at, axis in enumerate(group):
            place = name // reduce(mul, map(body.extent, group[at + 1 :]), as_expr(1))
            place = place % body.extent(axis) if at else place
            body.bind(axis, name if len(group) == 1 else code.let(axis.name, place))
    blocks = _BLOCKS[len(groups)]
    shape = ",".join(map(str, blocks))
    if code.language is Language.OPENCL:
        return f"launch global=({','.join(map(_tight, totals))}) local=({shape})"
    grid = (
        _tight(total) if block == 1 else f"cdiv({_tight(total)},{block})"
        for total, block in zip(totals, blocks, strict=True)
    )
    return f"launch grid=({','.join(grid)}) block=({shape})"
