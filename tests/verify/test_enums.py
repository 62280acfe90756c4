from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.battery import Battery
from tests.verify.judging import court_for, device_for, edited, subject_of

APPLY = """
typedef enum { TWICE, NEGATED = 700, SQUARED = 9000 } Action;
// @workload n=256
__kernel void apply(__global float *x, int n, Action action)
{
    int i = get_global_id(0);
    if (i >= n) return;
    switch (action) {
    case TWICE: x[i] *= 2; break;
    case NEGATED: x[i] = -x[i]; break;
    case SQUARED: x[i] *= x[i]; break;
    }
}
"""


async def test_a_variant_that_is_wrong_for_one_enumerator_is_refused():
    async with court_for(APPLY) as court:
        assert "action=9000" in await court.refuses(edited(APPLY, "x[i] *= x[i]", "x[i] *= 2"))


async def test_only_enumerators_and_unions_of_single_bits_are_tried():
    for values, tried in (("NEGATED = 1, SQUARED = 2", {0, 1, 2}), ("NEGATED = 2, SQUARED = 8", {0, 2, 8, 10})):
        text = edited(APPLY, "NEGATED = 700, SQUARED = 9000", values)
        battery = Battery(subject_of(text), 0, await device_for(text), 1, Precision.STRICT)
        assert {trial.scalars["action"] for trial in battery.full()} == tried
