"""Every technique that agrees to rewrite a generated kernel gives the same function.

The comparison is this file's own, so that it does not lean on the verifier. GENERATED_KERNELS=FIRST:LAST tries others.
"""

import os
import random
from dataclasses import replace

import numpy as np
import pytest
import pytest_asyncio

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context, Stage
from modelblaster.targets.client import Worker
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Launch, Source
from modelblaster.targets.sanitizers import sanitizers_for
from modelblaster.targets.scalars import value
from tests.drafts import draft
from tests.forms.reading import subject_of
from tests.rewrite.streaming import on_gpu

SEEDS = range(*map(int, os.environ.get("GENERATED_KERNELS", "7:14").split(":")))  # each shape, with a twist
SIZES = [
    {"M": 20, "N": 36, "K": 8, "a": 0.75},
    {"M": 17, "N": 19, "K": 5, "a": -2.0},
    {"M": 3, "N": 1, "K": 1, "a": 1.5},
]


def variants(context, seed):
    draw = random.Random(seed)
    for name, technique in techniques().items():
        if technique.kind in (None, context.device.kind):
            try:
                yield realise(context, [Step(name, tuple(draw.choice(technique.space(context)).items()))])
            except DeclinedError as reason:
                assert str(reason), f"{name} declined without a reason"


async def output(worker, subject, scalars):
    case, draw, arguments = subject.cases[0], np.random.default_rng(0), {}
    for param in subject.kernel.params:
        if param.type.depth:
            data = draw.uniform(-1, 1, evaluate(case.buffers[param.id].elements, scalars))
            data = data.astype(np.float32 if param.type.value.is_float else np.int32)
            arguments[param.id] = await worker.allocate(data.nbytes)
            await worker.write(arguments[param.id], data)
        else:
            arguments[param.id] = value(param.type.scalar, scalars[param.id])
    program, threads = (
        await worker.build(Source(subject.unit.text, (subject.kernel.name,))),
        case.launch.threads(scalars),
    )
    if all(threads):
        block = case.launch.block_shape(scalars)
        await worker.run([Launch(program, subject.kernel.name, tuple(arguments.values()), threads, block)])
    assert await worker.overrun(arguments["y"]) is None
    return (await worker.read(arguments["y"])).view(data.dtype)


async def compare(worker, context, seed):
    expected = [await output(worker, context.subject, scalars) for scalars in SIZES]
    for variant in variants(context, seed):
        for scalars, wanted in zip(SIZES, expected, strict=True):
            where = f"{variant.steps} with {scalars}:\n{variant.subject.unit.text}"
            got = await output(worker, variant.subject, scalars)
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, err_msg=where)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def worker():
    """One for all, as a worker's first build takes a second."""
    async with Worker(await choose_device(Language.OPENCL, "opencl:cpu"), specialise=False) as worker:
        yield worker


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("seed", SEEDS)
async def test_rewrites_for_a_cpu_are_right(worker, seed):
    await compare(worker, Context(subject_of(draft(seed), DeviceKind.CPU), worker.device), seed)


@pytest.mark.parametrize("seed", SEEDS)
async def test_rewrites_for_a_gpu_are_right_and_free_of_races(seed):
    cpu = await choose_device(Language.OPENCL, "opencl:cpu")
    if not (simulators := sanitizers_for(cpu)):
        pytest.skip("oclgrind is not installed")
    context = on_gpu(draft(seed), Language.OPENCL)
    async with Worker(cpu, sanitizer=simulators[0]) as worker:
        await compare(worker, replace(context, device=replace(context.device, local_memory=32768)), seed)
        assert await worker.findings() == []


def test_most_generated_kernels_get_a_schedule():
    found = [variants(on_gpu(draft(seed, "cuda"), Language.CUDA), seed) for seed in range(14)]
    scheduled = [any(techniques()[one.steps[0].technique].stage is Stage.SCHEDULE for one in each) for each in found]
    assert sum(scheduled) > len(scheduled) * 0.7
