"""Rewrites of the graph keep its meaning, and leave alone what only resembles their pattern."""

import pytest
import torch
from torch import nn

from modelblaster.engine.model.changes.registry import changes
from modelblaster.engine.model.lowering.lower import library_nodes, lower
from modelblaster.engine.model.program import Strategy
from modelblaster.targets.language import Language
from tests.model.exports import exported, literals
from tests.model.interpreter import build, run_graph, run_program


def frozen(norm):
    for each in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(each, 0.5, 2)
    return norm.eval()


def normalised(x, conv, up, fc, first, second, third):
    shared = conv(x + 1)
    return first(conv(x)).relu(), second(up(x) * 2), third(fc(x.flatten(1))), first(shared) + shared


def scaled(x, conv, fc):
    y, z = fc(x.flatten(1)), conv(x)
    by_column = torch.arange(3.0)
    return (
        (y.clone() * 0.5 + y - 2).tanh(),
        ((3 - z) / conv.bias.view(-1, 1, 1) + by_column).relu(),
        conv(-x) * by_column,
    )


def summed(x, conv, up, grouped, fc):
    return (
        (conv(x) * conv.bias.view(-1, 1, 1) + torch.arange(5.0)).mean((2, 3)),
        conv(x + 1).sum((0, 1, 3), keepdim=True),
        up(x).mean(2),
        (up(-x) / 2).sum((1, 3)),
        (fc(x.flatten(1)) / 2 + 1).sum(1),
        fc(x.flatten(1) + 1).mean(),
        grouped(x).sum(1),
        conv(-x).relu().mean(2),
    )


def chained(x, first, second):
    return second(first(x) * 2 + 1), second(first(-x).relu())


def attending(q, k, v, given):
    hidden = torch.ones(6, 6, dtype=torch.bool).triu(1)
    return (
        ((q @ k.mT / 2).masked_fill(hidden, -torch.inf).softmax(-1)) @ v,
        torch.bmm((q[0] @ v[0].mT).softmax(2), k[0]),
        (k @ v.mT).softmax(-2) @ q,
        (v @ q.mT).masked_fill(given > 2, -torch.inf).softmax(-1) @ k,
    )


def batched(x, fc):
    return torch.bmm(x, fc.weight.expand(3, 4, 5)), torch.bmm(x, x[:1].mT.repeat(3, 1, 1))


CASES = {
    "fold-batch-norm": lambda: exported(
        normalised,
        (2, 4, 5, 5),
        conv=nn.Conv2d(4, 6, 3, bias=False),
        up=nn.ConvTranspose2d(4, 6, 2, 2, groups=2),
        fc=nn.Linear(100, 7),
        first=frozen(nn.BatchNorm2d(6)),
        second=frozen(nn.BatchNorm2d(6)),
        third=frozen(nn.BatchNorm1d(7)),
    ),
    "fold-scales": lambda: exported(scaled, (2, 4, 5, 5), conv=nn.Conv2d(4, 6, 3), fc=nn.Linear(100, 7)),
    "sum-first": lambda: exported(
        summed,
        (2, 4, 8, 9),
        conv=nn.Conv2d(4, 6, 3, (1, 2), (2, 1), (2, 1)),
        up=nn.ConvTranspose2d(4, 3, (3, 4), 2, (2, 1), 1),
        grouped=nn.Conv2d(4, 4, 3, groups=2),
        fc=nn.Linear(288, 7),
    ),
    "chain-products": lambda: exported(chained, (3, 5), first=nn.Linear(5, 9), second=nn.Linear(9, 4)),
    "attention": lambda: exported(attending, *[(2, 3, 6, 4)] * 3, (6, 6)),
    "flatten-batch": lambda: exported(batched, (3, 2, 4), fc=nn.Linear(5, 4)),
}
SITES = {
    "fold-batch-norm": 3,
    "fold-scales": 2,
    "sum-first": 6,
    "chain-products": 1,
    "attention": 2,
    "flatten-batch": 1,
}


@pytest.mark.parametrize("name", CASES)
def test_a_rewritten_graph_computes_the_same(name, tmp_path):
    graph, sources = CASES[name]()
    change = changes()[name]
    sites = change.find(graph)
    assert len(sites) == SITES[name]
    rewritten = change.rewrite(graph, sites)
    assert change.find(rewritten) == []
    assert all(site.nodes - {site.name} - set(rewritten.makers) == site.nodes - {site.name} for site in sites)
    library = library_nodes(rewritten) if name == "attention" else frozenset()
    program = lower(rewritten, Language.RVV, Strategy(fuse=True, fold=True, library=library))
    assert not any(getattr(step, "reason", "") for step in (*program.setup, *program.steps))
    got = run_program(program, sources | literals(rewritten), build([program], tmp_path))
    torch.testing.assert_close(got, run_graph(graph, sources), rtol=1e-4, atol=1e-4)
