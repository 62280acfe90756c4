"""Graphs become programs that compute the same, in few kernels that the rewriter can take."""

import re

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.model.lowering.lower import library_nodes, lower
from modelblaster.engine.model.program import Call, Implementation, Launch, Strategy
from modelblaster.engine.model.pytorch.translate import translate
from modelblaster.targets.language import Language
from tests.model.exports import exported
from tests.model.interpreter import build, run_graph, run_program
from tests.rewrite.streaming import on_gpu

FUSED = Strategy(fuse=True, fold=True)


def rearranging(x, y):
    z = x.clone()
    z[:, 1:3] = y[:2, :5, None].transpose(1, 2) * 2
    z[0] = 1.5
    z[..., 1::2] = x[..., :2]
    z[:, y[:, 0] > 0] = -2
    return (
        x.permute(2, 0, 1).reshape(4, 15).exp() + y.reshape(4, 15),
        (x + 1).reshape(6, 10).t().reshape(4, 15).sum(1),
        F.pad(x.flip(1, 2), (1, -2, 2, 0), value=3.0)[:, 1::2],
        torch.cat([x[:, :2].sin(), x.new_zeros(2, 0, 5), x.cos()], 1).repeat(1, 2, 1),
        torch.stack(y.chunk(3, 0), -1).amax(1) + y.diagonal(2).mean(),
        torch.roll(y, 2, 1).triu(1) + y.unfold(1, 4, 2).prod(-1).sum(),
        F.interpolate(x[None], scale_factor=(2.0, 1.7)),
        F.interpolate(x[None], (9, 4), mode="bilinear")
        + F.interpolate(x[None], (9, 4), mode="bilinear", align_corners=True),
        z,
        x,
        x.view(-1),
    )


def elementwise(x, y):
    return (
        F.gelu(x) + F.gelu(y, approximate="tanh") - F.mish(x) * F.selu(y) + F.hardswish(x) / (F.softplus(y) + 1),
        torch.where((x > y) & ~(y <= 0.1), x.abs() ** 1.5, 2**y).clamp(-0.5, 3) + torch.sub(x, y, alpha=3).sign(),
        (x * 3).round() % 2.5 + (y * 4).long() // 3 - torch.atan2(x, y) + torch.tensor([1.0, 2, 3, 4, 5]),
        torch.maximum(x.log(), y).relu(),
        (x > 0).any(1),
        (x > 0) * (y > 0) + (x < -1),
        (bytes_ := torch.empty_like(y, dtype=torch.int8).copy_((y * 300).int())) * 1.0,
        bytes_.sum(0, dtype=torch.int8).long(),
        (x > 0).sum(0) * torch.arange(5),
        x.double().expm1(),
        x.asinh().hypot(y).copysign(x).fmin(y.log()),
    )


def reducing(x, long):
    masked = long.masked_fill(torch.arange(70000) < 40000, -torch.inf)
    return (
        *x.max(1),
        x.floor().argmin(),
        x.var((0, 2), correction=2) + x.std() + x.norm(3, dim=(0, 2)),
        x.logsumexp((0, 2)),
        x.softmax(0) + x.log_softmax(2).cumsum(1) + x.flip(2).cumprod(2),
        x.mean(1, keepdim=True).softmax(2) - x.amin(),
        torch.cdist(x, x[:1, :3], p=1) + x.dist(x[0]),
        F.bilinear(x, x[..., :7], x.transpose(1, 2), x[0, 0, :6]),
        torch.addmv(x[0, :, 0], x[1], x[2, 0], beta=2) + torch.addbmm(x[0, :, :1], x, x.transpose(1, 2)),
        masked.softmax(1) * 1e4,
        F.layer_norm(long + 50, [70000]),
    )


def looking_up(table, labels, embedding):
    return (
        F.cross_entropy(table, labels),
        (normal := F.layer_norm(table, [7])[..., None]).roll(1, 2) + normal.gather(1, normal.argmax(1, True)),
        embedding(labels).tanh() + table[labels - 5, 1:4] + table[labels, labels][:, None],
        table.index_select(1, labels) @ table.gather(1, labels[:, None].expand(6, 2)),
    )


def sliding(x, plain, grouped, up, sparse, same):
    return (
        F.max_pool2d(plain(x).relu(), 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(grouped(x), 3, 2, 1, ceil_mode=True) + 1,
        F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (4, 3)) + F.adaptive_max_pool2d(x, (4, 3)),
        F.max_pool2d(up(x), 2).mean((2, 3)),
        sparse(x).sigmoid(),
        same(x[:, :, 0]),
    )


def normalising(x, conv, batch, frozen, group, instance):
    x = batch(conv(x)).relu()
    pieces = [x]
    for _ in range(3):
        pieces.append(F.max_pool2d(torch.cat(pieces, 1), 3, 1, 1)[:, -2:].tanh())
    return group(x) + instance(x) + frozen(x), torch.cat(pieces, 1)


@pytest.fixture(scope="module")
def graphs():
    windows = {
        "plain": nn.Conv2d(4, 6, (3, 2), (2, 1), (3, 1), (1, 2)),
        "grouped": nn.Conv2d(4, 8, 3, groups=2, bias=False),
        "up": nn.ConvTranspose2d(4, 6, (3, 4), (2, 3), (1, 2), (1, 0), groups=2),
        "sparse": nn.ConvTranspose2d(4, 3, (3, 2), (2, 1), (2, 0), dilation=(3, 2)),
        "same": nn.ConvTranspose1d(4, 2, 3, padding=1),
    }
    norms = {
        "conv": nn.Conv2d(3, 6, 3),
        "batch": nn.BatchNorm2d(6),
        "frozen": nn.BatchNorm2d(6).eval(),
        "group": nn.GroupNorm(2, 6),
        "instance": nn.InstanceNorm2d(6, affine=True),
    }
    labels = torch.tensor([3, 0, 5, 5, 1, 2])
    return {
        "rearranging": exported(rearranging, (2, 6, 5), (6, 10)),
        "elementwise": exported(elementwise, (4, 5), (5,)),
        "reducing": exported(reducing, (6, 7, 8), (2, 70000)),
        "looking_up": exported(looking_up, (6, 7), labels, embedding=nn.Embedding(6, 3)),
        "sliding": exported(sliding, (2, 4, 9, 10), **windows),
        "normalising": exported(normalising, (3, 3, 8, 9), **norms),
    }


def test_programs_compute_what_their_graphs_do(graphs, tmp_path):
    cases = []
    for name, (graph, sources) in graphs.items():
        turned = frozenset(each.name for each in graph.nodes if each.kind == "convolution")
        mixed = Strategy(fuse=True, library=library_nodes(graph), channels_last=turned)
        cases += [(name, graph, sources, lower(graph, Language.RVV, each)) for each in (Strategy(), FUSED, mixed)]
    library = build([program for *_, program in cases], tmp_path)
    for number, (name, graph, sources, program) in enumerate(cases):
        assert [step.node.op for step in program.steps if getattr(step, "reason", "")] == []
        got, wanted = run_program(program, sources, library, number), run_graph(graph, sources)
        torch.testing.assert_close(got, wanted, rtol=2e-4, atol=2e-4, equal_nan=True, msg=f"{name}: {{}}".format)
        assert all(each.is_contiguous() for each in got)
        assert len({each.untyped_storage().data_ptr() for each in got}) == len(got)


@pytest.mark.parametrize(("name", "language"), [("sliding", Language.CUDA), ("normalising", Language.OPENCL)])
def test_drafts_are_read_back_as_parallel_loops_with_nothing_guessed(graphs, name, language):
    for kernel in lower(graphs[name][0], language, FUSED).kernels.values():
        context = on_gpu(kernel.text, language)
        assert not context.subject.guesses
        assert find_nest(context.subject).axes


def launches(program):
    return [step for step in program.steps if isinstance(step, Launch)]


def test_epilogues_and_norms_are_fused_and_layers_share_a_kernel():
    def formula(x, first, second, norm):
        return norm(F.gelu(second(F.gelu(first(x)))) + 1).softmax(-1)

    graph, _ = exported(formula, (8, 16), first=nn.Linear(16, 24), second=nn.Linear(24, 32), norm=nn.LayerNorm(32))
    assert len(launches(lower(graph, Language.OPENCL, Strategy()))) == 7
    assert len(launches(lower(graph, Language.OPENCL, FUSED))) == 3
    plain = lower(graph, Language.OPENCL, Strategy())
    assert plain.steps[0].kernel == plain.steps[2].kernel
    assert dict(plain.steps[0].sizes) != dict(plain.steps[2].sizes)


def test_a_long_name_keeps_the_operation_that_loops():
    graph, _ = exported(lambda x: ((x.abs() + 1).log() * 2).sin().sum(1).tanh(), (8, 16))
    assert list(lower(graph, Language.OPENCL, FUSED).kernels) == ["abs_add_sum_tanh"]


def test_a_library_convolution_leaves_its_bias_to_the_next_kernel():
    graph, _ = exported(lambda x, conv: conv(x).relu(), (2, 3, 8, 8), conv=nn.Conv2d(3, 4, 3))
    call, launch = lower(graph, Language.CUDA, Strategy(fuse=True, library=library_nodes(graph))).steps
    assert (call.implementation, call.node.args["bias"]) == (Implementation.LIBRARY, None)
    assert any("bias" in name for name in launch.reads)


def test_weights_alone_go_into_the_setup_and_the_rest_stays_in_pytorch():
    graph, _ = exported(lambda x, fc: (x @ fc.weight.exp()).sort().values + 1, (4, 6), fc=nn.Linear(5, 6))
    program = lower(graph, Language.OPENCL, FUSED)
    assert [node.kind for step in program.setup for node in step.nodes] == ["exp"]
    (call,) = (step for step in program.steps if isinstance(step, Call))
    assert (call.node.kind, call.implementation, call.reason) == ("sort", Implementation.FALLBACK, "it has no lowering")


@pytest.mark.parametrize(
    ("formula", "ranges"),
    [
        (lambda table, labels: F.embedding(labels, table), ["0,6"]),
        (lambda table, labels: table[labels], ["-6,6"]),
        (F.cross_entropy, []),  # a label may be -100
    ],
)
def test_a_stated_range_leaves_out_no_valid_index(formula, ranges):
    graph, _ = exported(formula, (6, 7), torch.arange(6))
    *_, kernel = lower(graph, Language.OPENCL, FUSED).kernels.values()
    assert re.findall(r"=ints\((.*?)\)", kernel.text) == ranges
    assert not on_gpu(kernel.text, Language.OPENCL).subject.guesses


def test_no_kernel_copies_an_empty_tensor():
    graph, _ = exported(lambda x, y: (x, x.t(), x @ x.t() + y), (4, 0), (4, 4))
    program = lower(graph, Language.OPENCL, FUSED)
    assert [program.storages[name].size for step in launches(program) for name in step.writes] == [16]


def test_a_growing_concatenation_is_not_copied_again(graphs):
    program = lower(graphs["normalising"][0], Language.OPENCL, FUSED)
    whole = program.views[program.outputs[1].name].storage
    assert sum(whole in step.writes for step in launches(program)) == 4


def test_addresses_have_64_bits_only_where_they_need_them():
    def text(rows):
        x = torch.empty(rows, 1 << 16, device="meta")
        graph = translate(torch.export.export(nn.Softmax(1), (x,)), ["x"], (), has_libraries=True)
        return "".join(each.text for each in lower(graph, Language.CUDA, FUSED).kernels.values())

    assert "(long long)" in text(1 << 16)
    assert "long" not in text(1 << 14)
