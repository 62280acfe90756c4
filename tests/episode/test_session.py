from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from modelblaster.engine.episode import session
from modelblaster.engine.episode.results import Options, Result, Status
from modelblaster.engine.episode.session import optimize_text
from modelblaster.engine.errors import InputError
from tests.episode.fakes import DEVICE, LIMITS

EXAMPLES = Path(__file__).parents[2] / "examples"
PATIENTLY = Options(9999, max_evals=1, seed=1)
FILL = """// @workload n=1024 x[n]
// @launch global=(n)
__kernel void fill(__global float *x, int n) { x[get_global_id(0)] = 1.0f; }
"""
COLUMN_TIMES_ROW = """// @workload n=160 a[n*n] b[n*n] out[n*n]
// @launch global=(n,n) local=(8,8)
__kernel void NAME(__global const float *a, __global const float *b, __global float *out, int n)
{
    int j = get_global_id(0), i = get_global_id(1);
    if (i < n && j < n) {
        float s = 0.0f;
        for (int k = 0; k < n; k++)
            s += a[i * n + k] * b[k * n + j];
        out[i * n + j] = s;
    }
}
"""


async def optimize(text, name="k.cl", device="opencl:cpu", **more):
    return await optimize_text(text, Path(name), device=device, options=PATIENTLY, **more)


@pytest.mark.parametrize(
    ("text", "kernel", "message"),
    [
        (FILL[:-9], None, "no complete kernel"),
        (FILL, "other", "no kernel `other`; it has fill"),
        (FILL + FILL.replace("fill", "second").replace("x[n]", "x[n"), None, "@workload"),
    ],
    ids=["cut-off", "unknown-kernel", "malformed"],
)
async def test_input_is_checked_before_any_device_is_sought(text, kernel, message):
    with pytest.raises(InputError, match=message):
        await optimize(text, device="opencl:99.0", kernel=kernel)


@pytest.mark.parametrize("body", ["{ x[0] = nothing(1); }\n", "{\n    x[0] = "], ids=["wrong", "cut-off"])
async def test_a_kernel_that_does_not_compile_stops_no_other(body):
    other = "__kernel __attribute__((reqd_work_group_size(8, 1, 1))) void other(__global float *x) "
    (result,) = (await optimize(FILL + other + body, kernel="fill")).results
    assert result.status in (Status.UNCHANGED, Status.IMPROVED), result.reason


async def test_each_kernel_builds_on_the_last_and_one_failure_stops_no_other():
    idle = FILL.replace("fill", "idle").replace("x[get_global_id(0)] = 1.0f;", "")
    text, so_far = "\n".join([COLUMN_TIMES_ROW.replace("NAME", "a1"), idle, COLUMN_TIMES_ROW.replace("NAME", "a2")]), []
    outcome = await optimize(text, on_result=so_far.append)
    first, failed, last = outcome.results
    assert (first.status, failed.status, last.status) == (Status.IMPROVED, Status.FAILED, Status.IMPROVED)
    assert outcome.text == last.text
    assert (so_far[0].results, so_far[0].text, so_far[-1]) == ([first], first.text, outcome)
    assert idle in outcome.text
    assert first.text[first.text.index("__kernel") : first.text.index(idle)] in outcome.text


async def test_the_costliest_kernel_goes_first_until_it_has_failed_to_improve(empty_home, monkeypatch):
    order = []

    async def episode(subject, *_):
        order.append(name := subject.kernel.name)
        return Result(name, Status.UNCHANGED) if name == "large" else Result(name, Status.IMPROVED, text=text)

    monkeypatch.setattr(session, "run_episode", episode)
    monkeypatch.setattr(session, "choose_device", AsyncMock(return_value=DEVICE))
    monkeypatch.setattr(session, "roofline", AsyncMock(return_value=LIMITS))
    text = FILL.replace("fill", "small") + FILL.replace("fill", "large").replace("1024", "3000")
    for _ in range(3):
        assert [each.kernel for each in (await optimize(text)).results] == ["small", "large"]
    assert order == ["large", "small", "large", "small", "small", "large"]
