"""Originals that are right only for some arguments, or for none."""

import numpy as np
import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS
from modelblaster.engine.verify.results import UnverifiableError, Verdict
from tests.verify.judging import court_for, edited

ADD = """
    // @workload n=4096 x[n] y[n]
    // @launch global=(n) local=(64)
    kernel void add(global const float *x, global float *y, int n)
    {
        int i = get_global_id(0);
        if (i < n) y[i] = x[i] + 2.0f;
    }
"""
UNANNOTATED = ADD[ADD.index("    kernel") :]

PITCHED = """
    // @workload rows=64 cols=64 ldx=64 ldy=64 x[rows*ldx] y[rows*ldy]
    // @launch global=(cols,rows)
    kernel void copy(global const int *x, int ldx, global int *y, int ldy, int rows, int cols)
    {
        int c = get_global_id(0), r = get_global_id(1);
        y[r * ldy + c] = x[r * ldx + c];
    }
"""

SPMV = """
    // @workload rows=50 start[rows+1]=load("start.npy") column[200]=ints(0,rows) x[rows] y[rows]
    // @launch global=(rows) local=(8)
    kernel void spmv(global const int *start, global const int *column, global const int *x, global int *y, int rows)
    {
        int r = get_global_id(0);
        if (r >= rows) return;
        y[r] = 0;
        for (int at = start[r]; at < start[r + 1]; at++) y[r] += x[column[at]];
    }
"""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("if (i < n) y[i] = x[i] + 2.0f;", "if (i < 0) y[i] = x[i];"), "does nothing would pass"),
        (("y[i] =", "y[i + 1] ="), r"writes y\[4096\], outside"),
        (("x[i] +", "x[i + 1] +"), "reads outside its buffers"),
        (("2.0f", "undeclared(i)"), "does not compile"),
    ],
)
async def test_nothing_is_checked_against_a_broken_original(change, message):
    async with court_for(edited(ADD, *change)) as court:
        with pytest.raises(UnverifiableError, match=message):
            await court.judge.baseline()


async def test_a_guess_that_fails_asks_for_the_fact():
    async with court_for(edited(UNANNOTATED, "y[i] =", "y[i + n] = y[i] =")) as court:
        guessed = court.subject.cases[0].buffers
        guessed["y"] = guessed["x"]
        with pytest.raises(NeedsInputError, match=r"@workload x\[ELEMENTS\] y\[ELEMENTS\]"):
            await court.judge.baseline()


@pytest.mark.harmless
async def test_an_effect_within_rounding_error_is_unknown():
    original = edited(ADD, "x[i] + 2.0f", "y[i] * 1.0000001f")
    async with court_for(original) as court:
        result = await court.judge.confirm(court.candidate(original), timed=False)
    assert (result.verdict, "does nothing" in result.reason) == (Verdict.UNKNOWN, True)


async def test_sizes_that_the_original_overruns_are_skipped_and_aliasing_is_an_assumption():
    unguarded = edited(ADD, "if (i < n) ", "")
    async with court_for(unguarded) as court:
        result = await court.accepts(edited(ADD, "if (i < n) y[i] = x[i] + 2.0f;", "y[i] = 2.0f; y[i] += x[i];"))
        assert result.assumptions == (DISTINCT_BUFFERS,)
        await court.refuses(edited(unguarded, "x[i] +", "x[i % 4096] +"))


async def test_a_guessed_launch_cannot_be_relied_on():
    async with court_for(UNANNOTATED) as court:
        block = court.subject.cases[0].launch.block_shape({}) or (1,)
        await court.refuses(edited(UNANNOTATED, "get_global_id(0)", f"get_group_id(0) * {block[0]} + get_local_id(0)"))
        whole = edited(UNANNOTATED, "if (i < n)", "for (; i < n; i += get_global_size(0))")
        assert "half as many threads" in await court.refuses(whole)
        await court.accepts("    // @launch global=(128) local=(64)\n" + whole)


@pytest.mark.harmless
async def test_leading_dimensions_vary_and_stay_leading():
    async with court_for(PITCHED) as court:
        await court.accepts(edited(PITCHED, "r = get_global_id(1)", "r = rows - 1 - get_global_id(1)"))
        await court.refuses(edited(PITCHED, "r * ldx", "r * ldy"))


@pytest.mark.harmless
async def test_loaded_data_keeps_its_sizes(tmp_path):
    np.save(tmp_path / "start.npy", np.arange(51) * 4)
    async with court_for(SPMV, path=tmp_path / "spmv.cl") as court:
        await court.accepts(SPMV)
        await court.refuses(edited(SPMV, "at < start[r + 1]", "at < start[r + 1] - 1"))


async def test_a_file_of_ones_hides_no_mistake(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4096, np.float32))
    text = edited(ADD, "x[n]", 'x[n]=load("x.npy")')
    async with court_for(text, path=tmp_path / "add.cl") as court:
        await court.accepts(edited(text, "x[i] + 2.0f", "2.0f + x[i]"))
        assert "no reals from files" in await court.refuses(edited(text, "x[i] +", "x[i] * x[i] +"))
