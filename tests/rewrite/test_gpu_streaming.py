"""The GPU schedules for the Map and Reduce forms. Their OpenCL runs on any device; their CUDA needs a GPU."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.results import Verdict
from modelblaster.engine.verify.sources import source_of
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language
from tests.rewrite.streaming import AT, CASES, CELL, DOWN, GRID, ROW, Case, loop, on_gpu

EXAMPLES = Path(__file__).parents[2] / "examples"
GOLDEN = Path(__file__).parent / "golden"


def rewritten(context, name, **changes):
    technique = techniques()[name]
    return apply_rewrite(context.subject, technique.apply(context, {**technique.space(context)[0], **changes}))


def example(name):
    language = Language.CUDA if name.endswith(".cu") else Language.OPENCL
    return on_gpu((EXAMPLES / language.value / name).read_text(), language)


async def confirm(case, language, **changes):
    try:
        device = await choose_device(language, None)
    except DeviceError as error:
        if language is Language.CUDA:
            pytest.skip(str(error))
        raise
    context = on_gpu(case.text(language), language)
    if language is Language.CUDA:
        context = replace(context, device=device)
    candidate = rewritten(context, case.technique, **{**case.changes, **changes})
    async with Judge(context.subject, device, seed=1) as judge:
        if case.thorough or language is Language.CUDA:
            found = await judge.confirm(candidate, timed=False)
            assert found.verdict is Verdict.SAME, f"{found.reason}\n{candidate.unit.text}"
        else:
            found = await judge.screen(candidate)
            assert found.failure is None, f"{found.reason}\n{candidate.unit.text}"


@pytest.mark.parametrize("language", [Language.OPENCL, Language.CUDA])
@pytest.mark.parametrize("name", CASES)
async def test_computes_the_same(name, language):
    await confirm(CASES[name], language)


async def test_cuda_compiles_and_keeps_its_arrays_in_registers():
    pytest.importorskip("cuda.bindings")
    settings = [(case, case.changes) for case in CASES.values()] + [(CASES["last of equal minima"], {"blocks": 2})]
    async with Compiler(example("saxpy.cu").device) as compiler:
        for case, changes in settings:
            candidate = rewritten(on_gpu(case.text(Language.CUDA), Language.CUDA), case.technique, **changes)
            report = (await compiler.build(source_of(candidate))).reports["draft"]
            assert not report.get("private_bytes"), candidate.unit.text


@pytest.mark.parametrize("name", ["row longer than its registers", "last of equal minima", "columns added in memory"])
async def test_blocks_of_a_cluster_compute_the_same(name):
    try:
        await confirm(CASES[name], Language.CUDA, blocks=4)
    except DeclinedError as error:
        assert "on this device" in str(error)
        pytest.skip(str(error))


@pytest.mark.parametrize(("name", "technique"), [("softmax.cu", "share-rows"), ("jacobi.cl", "coalesce")])
def test_reads_as_it_should(name, technique):
    text, golden = rewritten(example(name), technique).unit.text, GOLDEN / f"{technique}.{name}"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(text)
    assert text == golden.read_text()


@pytest.mark.parametrize(
    ("name", "technique", "wanted"),
    [
        ("layernorm.cu", "share-rows", {"vector": 4, "held": 4, "threads": 256}),
        ("row_argmax.cu", "share-rows", {"vector": 4}),
        ("cross_entropy.cl", "share-rows", {"online": 1}),
        ("heat3d.cu", "coalesce", {"vector": 4, "interior": 2}),
        ("histogram.cl", "private-atomics", {"vector": 4}),
    ],
)
def test_first_setting_suits_the_workload(name, technique, wanted):
    assert wanted.items() <= techniques()[technique].space(example(name))[0].items()


def test_a_size_in_a_macro_is_tested_for_alignment_by_name():
    case = Case("coalesce", f"{ROW} {loop('y[r * PITCH + j] = x[r * PITCH + j];', stop='100')}")
    context = on_gpu("#define PITCH 128\n" + case.text(Language.CUDA), Language.CUDA)
    assert "PITCH % DRAFT_VEC == 0" in rewritten(context, "coalesce").unit.text


def test_a_template_is_copied_whatever_its_size():
    text = (EXAMPLES.parent / "tests/fixtures/awkward/templated.cu").read_text()
    edited = rewritten(on_gpu(text, Language.CUDA), "share-rows").unit.text
    assert "copy_aligned<VEC>" in edited
    assert "float4" not in edited


def test_stores_of_a_recurrence_that_overwrite_each_other_stay_in_order():
    body = loop(f"s = s * 0.5f + x{AT}; y{AT} = s; y[r * N + j + 1] = -s;", stop="N - 1")
    case = Case("tile-recurrences", f"{ROW} float s = 0; {body}")
    assert "y_tile" not in rewritten(on_gpu(case.text(Language.OPENCL), Language.OPENCL), case.technique).unit.text


MIRRORED = (
    f"{CELL} if (r < M - 1 && c <= r) {{ float s = 0; {loop('s += x[(r + j) * N + c];', stop='2')} "
    "y[c * M + r] = s; y[r * M + c] = -s; }"
)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("share-rows", f"{ROW} float s = 0; {loop(f's = s * 0.5f + x{AT}; y{AT} = s;')}"), "carries a value"),
        (Case("share-rows", f"{ROW} {loop(f'y[r] += x{DOWN};')}"), "across memory"),
        (Case("share-rows", f"{ROW} {loop(f'y[r] += x{AT};', stop='3')}"), "too short"),
        (Case("split-columns", f"{ROW} {loop(f'y[r] += x{AT};')}"), "along memory"),
        (Case("tile-transpose", f"{CELL} y[r * N + c] = x[r * N + c];", threads=GRID), "same axis"),
        (Case("tile-transpose", MIRRORED, threads=GRID), "same axis"),
        (Case("tile-recurrences", f"{ROW} {loop(f'y[r] += x{AT};')}"), "no loop that carries"),
        (Case("tile-recurrences", f"{ROW} float s = 0; {loop(f's += x{AT}; y{AT} = s;', stop='r')}"), "same length"),
        (Case("private-atomics", f"{ROW} y[atomic_add(k, 1)] = x[r];"), "result goes unused"),
        (Case("coalesce", f"{CELL} y[r * N + c] += y[r * N];", threads=GRID), "another thread may write"),
    ],
)
def test_says_why_it_declines(case, reason):
    with pytest.raises(DeclinedError, match=reason):
        rewritten(on_gpu(case.text(Language.OPENCL), Language.OPENCL), case.technique)
