"""Vectors of one register where groups of several would fit."""

import re
from collections.abc import Iterator

from modelblaster.engine.hints.rule import Finding
from modelblaster.engine.hints.vectors import Vectors, example, rvv_rule, strip_mined
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.scalable import lmul_text
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.vector.faults.flow import Place
from modelblaster.engine.vector.faults.grouping import fitting_factors, tie_to_length, widest
from modelblaster.engine.vector.faults.lengths import length_of
from modelblaster.engine.vector.faults.pressure import REGISTERS, Pressure
from modelblaster.engine.vector.intrinsics import Intrinsic

_SPARE = 4  # registers, for what the estimate misses
_LEAST_GAIN = 4
_USUAL_VLEN = 256
_LIGHT = 5  # operations on single registers
_DIVIDER = ("vfdiv", "vfrdiv", "vfsqrt", "vdiv", "vdivu", "vrem", "vremu")
_SCALAR = re.compile(r"\b(\w+)=(\d+)(?![.\w])")


def find(view: View) -> Iterator[Finding]:
    vectors = Vectors.of(view)
    flow, most = vectors.flow, widest(vectors.flow)
    has_busy_helper = any(inside is None or len(inside) > _SPARE for _, _, inside in vectors.helper_calls)
    if most * _LEAST_GAIN > 8 or has_busy_helper or any(_hides_vectors(each) for each in flow.places):
        return
    moves = (site for site in flow.sites if site.place.loops and (site.intrinsic.is_load or site.intrinsic.is_store))
    lengths = (length_of(flow, site) for site in moves)
    length = next((each for each in lengths if each and each.setvl and each.most is None), None)
    if length is None or length.setvl is None or length.setvl.lmul > most or tie_to_length([flow]):
        return
    factor, peak = max(fitting_factors(flow, _SPARE), default=1), Pressure(flow).peak()
    if factor >= _LEAST_GAIN and peak and not _is_short_row(view, length.setvl):
        lmul = length.setvl.lmul
        message = (
            f"At `{lmul_text(lmul)}` the loop uses about {peak.registers} of the {REGISTERS} vector registers. "
            f"At `{lmul_text(lmul * factor)}` its vectors would still fit, and each instruction and each pass would "
            f"take {factor} times the elements."
        )
        is_minor = most > 1 or _only_divides(vectors)
        yield Finding(length.value, length.place.statement, message, "lmul", is_minor=is_minor)


def _only_divides(vectors: Vectors) -> bool:
    """The divider takes as long for each element at any LMUL."""
    loops = [(loop, sites) for loop in vectors.innermost if (sites := vectors.sites_in(loop))]
    return all(vectors.work(loop) <= _LIGHT and any(e.intrinsic.op in _DIVIDER for e in sites) for loop, sites in loops)


def _is_short_row(view: View, setvl: Intrinsic) -> bool:
    """Whether the workload above the kernel leaves longer vectors mostly empty."""
    sizes = {name: int(size) for name, size in _SCALAR.findall(view.unit.text, *view.kernel.header)}
    if setvl.vl is None or not sizes:
        return False
    names = names_in(setvl.vl)
    count = try_evaluate(setvl.vl, dict.fromkeys(names, 0) | sizes)
    if names.isdisjoint(sizes):  # as in a triangle, whose rows are on average half as long as its side
        count = max(sizes.values()) // 2 if len(names) == 2 else None
    return count is not None and count < _LEAST_GAIN * _USUAL_VLEN // setvl.type.ratio


def _hides_vectors(place: Place) -> bool:
    return place.opaque and not place.parts and any("riscv_v" in word or word.endswith("_t") for word in place.reads)


def _example(lmul: str) -> str:
    load = f"vfloat32{lmul}_t v = __riscv_vle32_v_f32{lmul}(x, vl);"
    store = f"__riscv_vse32_v_f32{lmul}(x, __riscv_vfmul_vf_f32{lmul}(v, by, vl), vl);"
    return example("void scale(float *x, float by, size_t n)", strip_mined(f"e32{lmul}", "x += vl", load, store))


RULE = rvv_rule(
    "low-lmul",
    find,
    what="Loops whose vectors could be at least four times as long and still fit in the registers.",
    why="An instruction on a group of registers is issued once, and its latency hides behind its own length. So the "
    "loop's scalar work and its stalls shrink with the LMUL. At LMUL 2 the hint is only information, and so it is "
    "for a loop that does little but divide.",
    quiet="rows that the `@workload` says are short, long helpers that take vectors, and sums of under 32 bits.",
    techniques=("rvv-lmul", "rvv-vectorise"),
    supersedes=("repeated-vsetvl", "short-vector-loop"),
    slow=_example("m1"),
    fast=_example("m8"),
)
