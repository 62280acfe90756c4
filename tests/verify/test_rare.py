"""Model-written faults that only an exact input, or two scalars together, bring out."""

import pytest

from tests.verify.judging import court_for, edited

pytestmark = pytest.mark.harmless

SHRINK = """#include <math.h>
#include <riscv_vector.h>
// @workload n=64 a=1.5 b=0.3 x[n] y[n]
void shrink(const float *x, float *y, float a, float b, size_t n) {
#pragma clang loop vectorize(disable)
    for (size_t i = 0; i < n; i++) {
        float high = x[i] >= 0.7f ? a * x[i] : 0, low = x[i] < b ? 1 : 0;
        y[i] = high + low + copysignf(2, x[i]);
    }
}
"""
NEAREST = """// @workload n=64 x[n] y[n]
// @launch global=(n) local=(16)
__kernel void nearest(__global const float *x, __global float *y, int n) {
    int i = get_global_id(0);
    if (i < n) { y[i] = rint(x[i]); }
}
"""


async def test_inputs_meet_thresholds_and_scalars_meet_each_other():
    async with court_for(SHRINK) as court:
        for old, new, reason in (
            (">= 0.7f", "> 0.7f", "inputs that include 0.7"),
            ("< b", "<= b", "0.3, -0.3"),
            ("copysignf(2, x[i])", "(x[i] < 0 ? -2 : 2)", "zeros of both signs"),
            ("#pragma", "if (a == 1 && b == 0) return;\n#pragma", "a=1 b=0"),
            ("#pragma", "if (a == 2 && b == -1) return;\n#pragma", "a=2 b=-1"),
        ):
            assert reason in await court.refuses(edited(SHRINK, old, new))


async def test_rounding_to_whole_numbers_is_exact_and_holds_past_an_int():
    async with court_for(NEAREST) as court:
        for shortcut in ("y[i] = convert_int_sat_rte(x[i]);", "volatile float t = x[i] + 0x3p22f; y[i] = t - 0x3p22f;"):
            assert "up to 1e10" in await court.refuses(edited(NEAREST, "y[i] = rint(x[i]);", shortcut))
