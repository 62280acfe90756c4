"""A product of matrices that loads both operands for every multiply-add."""

import re
from collections.abc import Iterator

from modelblaster.engine.hints.rule import Finding
from modelblaster.engine.hints.vectors import Vectors, example, rvv_rule
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir import walk
from modelblaster.engine.ir.effects import root_of
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Index, Name
from modelblaster.engine.vector.faults.flow import Flow, Place
from modelblaster.engine.vector.intrinsics import decode

_PRODUCT = re.compile("mul|macc|msac|madd|msub|fma$")
_GROUPED = 4  # registers in a sum, from which few rows fit
_DEPTH = 3  # loops round a contraction's innermost statement


def find(view: View) -> Iterator[Finding]:
    vectors = Vectors.of(view)
    for loop in vectors.innermost:
        if len(loop.loops) + 1 < _DEPTH or vectors.has_busier_twin(loop):
            continue
        products = [(node, place) for place in loop.within() for node in place.nodes if _multiplies(node)]
        found = [(node, place, pair) for node, place in products if (pair := _reused(vectors.flow, node, place))]
        if len(found) == 1:
            node, place, (first, second) = found[0]
            message = (
                f"Each multiplication loads from both `{first}` and `{second}`, and uses each value once, though "
                "other results need it too. Keep a block of several rows' sums in vector registers, so that one "
                "load serves them all."
            )
            is_grouped = isinstance(node, Call) and node.type.registers >= _GROUPED
            yield Finding(node, place.statement, message, f"loops {place.loops[0].statement.span}", is_minor=is_grouped)


def _multiplies(node: object) -> bool:
    if isinstance(node, Call):
        return bool(_PRODUCT.search((node.op or "").partition("_")[0]))
    return isinstance(node, Binary) and node.op == "*" and not node.type.depth


def _loads(flow: Flow, expr: Expr, place: Place, depth: int = 4) -> Iterator[Expr]:
    """The addresses that a value comes from."""
    expr, place = flow.source(expr, place)
    found = decode(expr)
    if isinstance(expr, Index) or (found and found.is_load):
        yield found.operands[0] if found else expr
    elif depth and not isinstance(expr, Name):
        parts = found.operands[-2:] if found else walk.children(expr)
        for part in (each for each in parts if isinstance(each, Expr)):
            yield from _loads(flow, part, place, depth - 1)


def _moves_with(address: Expr, loop: Place) -> bool:
    """Whether it depends on a variable that the loop steps."""
    inside = [each for part in loop.parts[1:] for top in part for each in top.within()]
    names = walk.names_in(address)
    while more := {n for each in inside if not each.parts and each.changes & names for n in each.reads} - names:
        names |= more
    fresh = {each.sets.id for each in inside if each.sets and each.sets.id not in each.reads}
    return any(each.changes & (names - fresh) for each in inside)


def _reused(flow: Flow, product: object, place: Place) -> tuple[str, str] | None:
    """Two buffers that each stay put along a loop that moves the other."""
    assert isinstance(product, Expr)
    addresses = [each for each in dict.fromkeys(_loads(flow, product, place)) if root_of(each)]
    moved = [{loop for loop in place.loops if _moves_with(each, loop)} for each in addresses[:4]]
    for one, first in zip(moved, addresses, strict=False):
        for other, second in zip(moved, addresses, strict=False):
            if one - other and other - one and one & other and (a := root_of(first)) and (b := root_of(second)):
                return a.id, b.id
    return None


def _example(rows: int) -> str:
    def each(line: str) -> list[str]:
        return [line.replace("#", str(at)).replace("(i + 0)", "i") for at in range(rows)]

    return example(
        "void product(const float *a, const float *b, float *c, size_t pairs, size_t n, size_t depth)",
        f"for (size_t i = 0; i < 2 * pairs; i += {rows})",
        "    for (size_t j = 0, vl; j < n; j += vl) {",
        "        vl = __riscv_vsetvl_e32m8(n - j);",
        *each("        vfloat32m8_t sum# = __riscv_vfmv_v_f_f32m8(0.0f, vl);"),
        "        for (size_t k = 0; k < depth; k++) {",
        "            vfloat32m8_t row = __riscv_vle32_v_f32m8(b + k * n + j, vl);",
        *each("            sum# = __riscv_vfmacc(sum#, a[(i + #) * depth + k], row, vl);"),
        "        }",
        *each("        __riscv_vse32(c + (i + #) * n + j, sum#, vl);"),
        "    }",
    )


RULE = rvv_rule(
    "unblocked-contraction",
    find,
    what="Three or more loops round one multiplication, whose operands each stay the same along another of them.",
    why="With a load for every multiply-add, the memory pipe sets the pace. A block of rows shares each loaded "
    "vector, and its sums do not wait for one another. At LMUL 4 or 8 the hint is only information: few rows fit, "
    "and a block may not pay.",
    quiet="the loops that finish the rows which a block left over.",
    techniques=("rvv-register-blocks",),
    supersedes=("scalar-loop",),
    slow=_example(1),
    fast=_example(2),
)
