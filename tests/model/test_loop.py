"""The search for a faster model keeps what is right and faster, and nothing else."""

import asyncio
import json
from dataclasses import replace

import pytest

from modelblaster.engine.episode.results import Result, Status
from modelblaster.engine.errors import InputError
from modelblaster.engine.model.changes.change import GraphChange, Site
from modelblaster.engine.model.changes.registry import changes
from modelblaster.engine.model.loop import assistants, proposals
from modelblaster.engine.model.loop.errands import Episode, Scouting
from modelblaster.engine.model.loop.results import Tuning
from modelblaster.engine.model.loop.workloads import cut
from modelblaster.engine.model.problem import NotExportableError
from modelblaster.engine.model.program import Implementation
from modelblaster.kb.store import open_store
from modelblaster.kb.summary import summarise
from modelblaster.targets.errors import BuildError
from modelblaster.targets.home import knowledge_path
from tests.llm.endpoint import endpoint
from tests.model.simulation import CPU, GPU, MS, Simulation, is_scheduled

TWO_LAYERS = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.spread, self.mix = nn.Conv2d(8, 8, 1, groups=8), nn.Conv2d(8, 4, 1)

    def forward(self, x):
        return self.mix(self.spread(x).relu()).tanh()

def get_inputs(): return [torch.randn(2, 8, 16, 16)]
"""

CHAIN = """
class Model(nn.Module):
    def forward(self, x):
        return (x.sin() * 3).relu()

def get_inputs(): return [torch.randn(64, 64)]
"""


@pytest.fixture
def sim(monkeypatch, tmp_path):
    return Simulation(monkeypatch, tmp_path)


def kept(result):
    return {each.change for each in result.decisions if each.kept}


def with_slow_products(launch, text):
    """cuDNN wins wherever it is tried."""
    return 500 * MS if "weight[" in text else MS if is_scheduled(text) else 10 * MS


async def test_kernels_are_fused_and_scheduled_around_the_library(sim):
    sim.kernel = with_slow_products
    result = await sim.run(TWO_LAYERS)

    assert (result.status, result.verified, result.checks) == (Status.IMPROVED, True, ("thorough",))
    assert result.speedup == pytest.approx(100 / 12)
    steps = [(each.ops[-1], each.implementation, each.modules[0]) for each in result.partitions]
    assert steps == [
        ("conv2d", "library", "spread"),
        ("relu", "generated", "spread"),
        ("conv2d", "library", "mix"),
        ("tanh", "generated", "mix"),
    ]
    assert all(map(is_scheduled, sim.files().values()))
    assert kept(result) == {"fuse", "reuse-buffers"}
    assert {each.change for each in result.decisions if not each.kept} >= {"generate", "channels-last"}
    assert "8.33x faster than PyTorch eager" in (sim.out / "report.md").read_text()

    async with open_store(knowledge_path()) as store:
        summary = await summarise(store)
        assert {(each.change, each.kept) for each in summary.changes} >= {("fuse", 1), ("generate", 0)}
        assert summary.outcomes == 0
        await store.reset()
        assert not (await summarise(store)).changes


async def test_sites_are_judged_one_by_one_from_the_same_profile(sim):
    sim.kernel = lambda launch, text: 50 * MS if "weight[" in text and "tanh" in text else MS
    result = await sim.run(TWO_LAYERS)

    assert [(each.sites, each.kept) for each in result.decisions if each.change == "generate"] == [
        (("convolution_1",), False),
        (("convolution",), True),
    ]
    assert [each.implementation for each in result.partitions] == ["generated", "library", "generated"]


@pytest.mark.parametrize(("saved", "is_kept"), [(0.02, False), (0.05, True)])
async def test_a_change_must_gain_three_percent(sim, saved, is_kept):
    sim.kernel = lambda *_: 5e-5
    sim.overhead = lambda choices: 5e-5 - 1e-4 * saved * choices["cuda_graph"]
    result = await sim.run(CHAIN)
    assert [each.kept for each in result.decisions if each.change == "cuda-graph"] == [is_kept]


async def test_what_is_no_faster_than_eager_is_not_written(sim):
    sim.eager = MS
    result = await sim.run(CHAIN)

    assert (result.status, result.speedup, kept(result), sim.files()) == (Status.UNCHANGED, 1, set(), {})
    assert "as fast as PyTorch eager" in result.reason
    assert (sim.out / "model_new.py").exists()
    assert {each.implementation for each in result.partitions} == {"library"}


async def test_a_slow_kernel_is_left_to_the_library(sim):
    sim.kernel, sim.call = lambda *_: 50 * MS, lambda _: MS
    result = await sim.run(CHAIN)
    assert "use-library" in kept(result)
    assert not sim.files()


@pytest.mark.parametrize("how", ["quick", "thorough", "build"])
async def test_a_bad_schedule_is_dropped_and_the_others_stay(sim, how):
    def is_bad(text):
        return "tanh" in text and is_scheduled(text)

    def kernel(launch, text):
        if how == "build" and is_bad(text):
            raise BuildError("it does not compile")
        return with_slow_products(launch, text)

    def fault(program, thorough):
        return (thorough or how == "quick") and any(is_bad(e.text) for e in program.kernels.values()) and "y[3] differs"

    sim.kernel, sim.fault, sim.call = kernel, fault, lambda node: 30 * MS
    result = await sim.run(TWO_LAYERS, max_evals=1)

    assert result.status is Status.IMPROVED
    assert [name for name, text in sim.files().items() if not is_scheduled(text)] == ["conv2d_tanh"]
    assert "conv2d_relu" in sim.files()


async def test_a_schedule_that_is_slower_than_its_draft_goes(sim):
    sim.kernel = lambda launch, text: 40 * MS if is_scheduled(text) else 4 * MS
    result = await sim.run(CHAIN, max_evals=1)
    assert [each.tuning for each in result.partitions] == [Tuning.DRAFT]


async def test_a_draft_that_is_wrong_stays_in_pytorch(sim):
    sim.fault = lambda program, _: any("sin(" in each.text for each in program.kernels.values()) and "y[3] differs"
    result = await sim.run(CHAIN, CPU, max_evals=0)

    assert result.verified
    assert [(each.ops, "y[3] differs" in each.reason) for each in result.partitions if each.kernel is None] == [
        (("sin",), True)
    ]
    assert result.partitions[0].implementation is Implementation.FALLBACK


async def test_a_draft_that_fails_may_pass_once_it_is_scheduled(sim):
    def fault(program, _):
        return any("sin(" in e.text and not is_scheduled(e.text) for e in program.kernels.values()) and "y[3] differs"

    sim.fault = fault
    result = await sim.run(CHAIN, CPU, max_evals=1)
    assert (result.status, [each.implementation for each in result.partitions]) == (Status.IMPROVED, ["generated"])


class Halving(GraphChange):
    """Pretends that the sine is not needed."""

    name, summary, is_collapse = "halving", "less is done", True

    def find(self, graph):
        return [Site(node.name, frozenset({node.name})) for node in graph.nodes if node.kind == "sin"]

    def rewrite(self, graph, sites):
        nodes = (replace(node, op="aten.neg.default") if node.kind == "sin" else node for node in graph.nodes)
        return replace(graph, nodes=tuple(nodes))


@pytest.mark.parametrize("found_by", ["quick", "thorough", None])
async def test_a_graph_change_is_kept_only_if_it_is_right(sim, monkeypatch, found_by):
    def fault(program, thorough):
        is_changed = not any("sin" in each.text.partition("{")[2] for each in program.kernels.values())
        return found_by and (thorough or found_by == "quick") and is_changed and "y[3] differs"

    monkeypatch.setattr(proposals, "changes", lambda: {"fuse": changes()["fuse"], "halving": Halving()})
    sim.fault, sim.kernel = fault, lambda launch, text: 10 * MS if "sinf(" in text else MS
    result = await sim.run(CHAIN, max_evals=0)

    assert result.status is Status.IMPROVED
    assert result.collapses == (() if found_by else ("halving",))
    assert [each.reason for each in result.decisions if each.is_collapse] == ["y[3] differs" if found_by else ""]
    assert any("sinf(" in text for text in sim.files().values()) == bool(found_by)


async def test_the_plain_lowering_is_verified_however_small_the_budget(sim):
    async def export(timeout=None):
        await asyncio.sleep(1.1)
        return await Simulation.export(sim)

    sim.export = export
    result = await sim.run(CHAIN, CPU, budget=0.01)

    assert (result.status, result.verified, result.baseline) == (Status.UNCHANGED, True, "plain-lowering")
    assert len(sim.files()) == 3
    assert "more than the budget" in result.warnings[0]


async def test_a_model_that_cannot_be_exported_is_written_as_it_is(sim):
    async def export(timeout=None):
        raise NotExportableError("it branches on its data")

    sim.export = export
    result = await sim.run(CHAIN)

    assert (result.status, result.reason, result.verified) == (Status.UNCHANGED, "it branches on its data", False)
    assert [each.implementation for each in result.partitions] == ["fallback"]
    assert (sim.out / "model_new.py").exists()


async def test_an_episode_has_the_last_word_and_is_not_run_twice(sim):
    def episode(subject, options):
        text = subject.unit.text + "// Found by an episode.\n"
        return Result(subject.kernel.name, Status.IMPROVED, text=text, steps=(("unroll", ()),))

    sim.episode, sim.kernel = episode, lambda launch, text: MS / 2 if "Found by" in text else MS
    first = await sim.run(CHAIN)
    sim.errands.clear()
    second = await sim.run(CHAIN)

    for result in (first, second):
        assert [(each.tuning, each.had_episode) for each in result.partitions] == [(Tuning.EPISODE, True)]
    assert not sim.errands


async def test_episodes_go_to_the_kernels_with_most_to_gain(sim):
    sim.kernel = lambda launch, text: 500 * MS if "weight[" in text else 3 * MS if "tanh" in text else 1e-6
    await sim.run(TWO_LAYERS)

    assert ["tanh" in each.text for each in sim.errands if isinstance(each, Episode)] == [True]
    assert any(isinstance(each, Scouting) and "tanh" not in each.text for each in sim.errands)


async def test_a_cancelled_search_writes_what_it_has_confirmed(sim):
    gains, last = [], []

    def on_gain(result):
        gains.append(result)
        search.cancel()

    search = asyncio.create_task(sim.run(CHAIN, on_gain=on_gain, on_cancel=last.append))
    with pytest.raises(asyncio.CancelledError):
        await search

    assert (last[0].interrupted, last[0].verified, last[0].speedup) == (True, True, gains[0].speedup)
    assert all(map(is_scheduled, sim.files().values()))


async def test_a_language_model_may_pick_among_the_sites_and_nothing_else(sim):
    wishes = [{"change": "rm", "sites": ["x"]}, {"change": "unfuse", "sites": ["sin", "../elsewhere"]}, 7]
    sim.kernel = lambda launch, text: 20 * MS if len(launch.nodes) == 3 else MS
    sim.call = lambda node: 50 * MS
    async with endpoint(f"Here you are: ```{json.dumps({'proposals': wishes})}```", "No idea.") as server:
        result = await sim.run(CHAIN, llm=server.settings(), max_evals=0)

    assert [(e.change, e.sites, e.kept) for e in result.decisions if e.actor == "llm"] == [("unfuse", ("sin",), True)]
    assert "sin[64, 64]" in server.requests[0].prompt
    assert result.usage.calls == 2
    assert "no JSON object" in result.warnings[0]


async def test_an_edited_kernel_stops_the_next_run_before_it_starts(sim):
    await sim.run(CHAIN, max_evals=0)
    [kernel] = (sim.out / "kernels").iterdir()
    kernel.write_text("// Mine now.")
    sim.requests.clear()

    with pytest.raises(InputError, match="has been edited"):
        await sim.run(CHAIN)
    assert (kernel.read_text(), sim.requests) == ("// Mine now.", {})


def test_a_huge_workload_loses_rows_and_keeps_their_length():
    text = """// @workload M=65536 N=32768 x[M*N] y[M]
// @launch grid=(cdiv(M,256)) block=(256)
__global__ void first(const float *x, float *y, int M, int N) { y[threadIdx.x] = x[threadIdx.x * N]; }"""
    assert cut(text, GPU, 8 << 30, 0) == text.replace("M=65536", "M=8192")
    assert cut(text, GPU, 1 << 20, 0) == text


async def test_a_gpu_times_many_designs_of_a_hot_kernel_in_one_profile(sim, monkeypatch):
    def kernel(launch, text):
        return 2 * MS if "rival2" in text else 5 * MS

    monkeypatch.setattr(assistants, "cores", lambda: 8)
    sim.kernel, sim.call = kernel, lambda node: 50 * MS
    result = await sim.run(CHAIN, max_evals=10)

    raced = max((program for program, _ in sim.written.values()), key=lambda each: len(each.kernels))
    assert len({each.text for each in raced.kernels.values()}) == len(raced.kernels) >= 4
    assert all(f"void {name}(" in each.text for name, each in raced.kernels.items())
    [(name, text)] = sim.files().items()
    assert text == raced.kernels[f"{name}_rival2"].text.replace("_rival2", "")
    assert result.status is Status.IMPROVED
