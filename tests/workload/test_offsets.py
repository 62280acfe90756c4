"""Buffers that say where each row starts."""

import random
from collections import defaultdict

import numpy as np
import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.verify import values
from modelblaster.engine.verify.arguments import arrays_for, contents
from tests.workload.subjects import sizes, subject_of

SUMS = """__kernel void sums(__global const int *first, __global const float *x, __global float *y, int rows) {
    int r = get_global_id(0);
    if (r >= rows) return;
    int end = first[r + 1];
    for (int at = first[r]; at < end; at++) y[r] += x[at];
}"""


def test_the_line_that_is_offered_keeps_them_in_order():
    with pytest.raises(NeedsInputError) as raised:
        subject_of(SUMS)
    assert "first[rows+1]=ascending(0,LIMIT)" in raised.value.lines[0]


@pytest.mark.parametrize("kind", [values.SIGNED, values.TIES, values.FINITE[-1]])
def test_they_ascend_whatever_the_other_values(kind):
    subject = subject_of(f"// @workload rows=50 first=ascending(0,8*rows+1)\n{SUMS}")
    (case,) = subject.cases
    starts = contents(arrays_for(subject, 0, case.scalars, defaultdict(lambda: kind), random.Random(0))[0])
    assert len(starts) == 51
    assert (np.diff(starts) >= 0).all()
    assert 0 <= starts[0] < starts[-1] <= sizes(case)["x"] == 400
