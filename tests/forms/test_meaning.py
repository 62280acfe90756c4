"""Whatever form a kernel is read as, running the form by its own rules gives the kernel's results."""

import contextlib
from collections import Counter

import pytest

from modelblaster.engine.forms.contraction import find_contraction
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.reduce import Pass, find_reduce
from modelblaster.engine.forms.shared_work import with_shared_work
from modelblaster.engine.ir.expressions import Literal
from tests.drafts import draft
from tests.forms.interpreter import arguments, points, run, run_kernel, run_nest, value
from tests.forms.reading import subject_of

SIZES = [{"M": 5, "N": 7, "K": 3, "a": 0.75}, {"M": 9, "N": 1, "K": 4, "a": -2.0}]
WORKERS = 3


def literal(env, name):
    return Literal(env[name.id], of=name.type)


def merge(reduction, env, part):
    mine, theirs = literal(env, reduction.variable), literal(part, reduction.variable)
    if not reduction.payload:
        env[reduction.variable.id] = value(reduction.combine(mine, theirs), {})
    elif value(reduction.beats(theirs, mine, literal(part, reduction.position), literal(env, reduction.position)), {}):
        env.update({name.id: part[name.id] for name in (reduction.variable, *reduction.payload)})


def run_reduce(form, env):
    for step in form.steps:
        if not isinstance(step, Pass):
            run((step,), env)
            continue
        starts = {each.variable.id: each.identity.value for each in step.reductions if each.identity is not None}
        parts = [env | starts for _ in range(WORKERS)]
        for worker, part in reversed(list(enumerate(parts))):
            for at in range(value(step.span.start, env) + worker, value(step.span.stop, env), WORKERS):
                part[step.span.name.id] = at
                run(step.loop.body, part)
        for part in reversed(parts):
            for reduction in step.reductions:
                merge(reduction, env, part)


def run_contraction(form, env):
    run(form.prologue, env)
    for point in reversed(points(form.loops, env)):
        env.update(point)
        if all(value(guard, env) for guard in form.guards):
            run(form.step, env)
    run(form.epilogue, env)


def readings(subject):
    """Each way in which the kernel is understood, as a function that runs it."""
    nest = find_nest(subject)
    wide = with_inner_axes(nest)
    yield "map", lambda env: run_nest(nest, env)
    yield "unsplit", lambda env: run_nest(find_nest(subject, split=False), env)
    yield "inner axes", lambda env: run_nest(wide, env)
    if (rows := with_shared_work(nest)) is not nest:
        yield "shared work", lambda env: run_nest(rows, env)
    with contextlib.suppress(DeclinedError):
        reduce = find_reduce(nest)
        yield "reduce", lambda env: run_nest(nest, env, lambda local: run_reduce(reduce, local))
    with contextlib.suppress(DeclinedError):
        contraction = find_contraction(wide)
        yield (
            "contraction",
            lambda env: run_nest(contraction.nest, env, lambda local: run_contraction(contraction, local)),
        )


def check(subject, sizes=SIZES):
    found = []
    with contextlib.suppress(DeclinedError):
        found = list(readings(subject))
    for scalars in sizes:
        expected = arguments(subject, scalars)
        run_kernel(subject, expected)
        for name, reading in found:
            got = arguments(subject, scalars)
            reading(got)
            assert got["y"][0] == pytest.approx(expected["y"][0]), f"as {name}:\n{subject.unit.text}"
    return [name for name, _ in found]


@pytest.mark.parametrize(("language", "seeds"), [("opencl", range(42)), ("cuda", range(42, 84))])
def test_generated_kernels_mean_what_their_forms_say(language, seeds):
    seen = Counter(name for seed in seeds for name in check(subject_of(draft(seed, language))))
    assert seen["map"] > 35 and seen["reduce"] > 10 and seen["contraction"] > 2


@pytest.mark.parametrize(
    "loop",
    [
        "int k = 0; do { s += row[k]; } while (++k < N);",
        "for (const float *p = row, *end = row + N; p < end; p++) s += *p;",
        "int left = N; while (left--) s += *row++;",
        "for (int left = N; left > 0; left -= 1) s += *row++;",
    ],
)
def test_loops_that_test_last_or_walk_pointers_are_passes(loop):
    text = f"""// @workload M=5 N=7 x[M*N] y[M]
    // @launch grid=(cdiv(M,4)) block=(4)
    __global__ void f(const float *x, float *y, int M, int N) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= M) return;
        const float *row = x + i * N;
        float s = 0;
        {loop}
        y[i] = s;
    }}"""
    assert "reduce" in check(subject_of(text), [{"M": 5, "N": 7}, {"M": 9, "N": 1}])
