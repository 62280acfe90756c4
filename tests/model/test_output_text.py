"""The parts of the output that are plain functions, against PyTorch's and the engine's own answers."""

import itertools
import random

import pytest
import torch

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.model.graph import Node, Ref, Symbol
from modelblaster.engine.model.output.runtime.arithmetic import evaluate
from modelblaster.engine.model.output.runtime.runner import Runner
from modelblaster.engine.model.output.spelling import Calls, literal, member, spell_view
from modelblaster.engine.model.program import Storage, View, dense_strides
from modelblaster.engine.workload.expression import parse_expression


def _expression(chance, depth):
    if not depth:
        return chance.choice(["n", "m", "3", "0x10", "010", "1"])
    a, b, c = (_expression(chance, chance.randrange(depth)) for _ in range(3))
    op = chance.choice(["+", "-", "*", "/", "%", "<", ">=", "==", "!=", "&&", "||", "&", "|", "^", ">>"])
    forms = [f"{a} {op} {b}", f"({a}){op}({b})", f"{a}?{b}:{c}", f"-({a})", f"!{a}", f"cdiv({a},{b})", f"min({a},{b})"]
    return chance.choice(forms)


def test_launch_expressions_mean_what_they_mean_to_an_episode():
    chance, sizes, compared = random.Random(0), {"n": 37, "m": 5}, 0
    for text in (_expression(chance, 3) for _ in range(600)):
        if (wanted := try_evaluate(parse_expression(text), sizes)) is not None:
            assert evaluate(text, sizes.__getitem__) == wanted, text
            compared += 1
    assert compared > 400


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_views_are_spelled_as_what_they_are(order):
    storage, flat = Storage((2, 1, 6), "int64", order), torch.arange(20)[8:]
    t = flat.as_strided(storage.shape, dense_strides(storage.shape, order))
    for wanted in (
        t,
        t.permute(2, 0, 1),
        flat.view(3, 4),
        flat.view(3, 4).t(),
        t[1, :, 2:5],
        t.expand(2, 3, 6),
        flat[3],
    ):
        view = View("t", tuple(wanted.shape), wanted.stride(), wanted.storage_offset() - 8)
        assert torch.equal(eval(spell_view("t", storage, view)), wanted)


def test_values_and_paths():
    assert literal((1, float("-inf"), None, Symbol("float16"), 'a"')) == '[1, -torch.inf, None, torch.float16, "a\\""]'
    assert member("w", "layers.0.class.a-b.01") == 'w.layers[0]["class"]["a-b"]["01"]'


CONVOLUTION = {"input": Ref("x"), "weight": Ref("k"), "bias": None, "stride": (2, 1), "padding": (1, 1)}
CONVOLUTION |= {"dilation": (1,), "transposed": True, "output_padding": (1, 0), "groups": 1}


@pytest.mark.parametrize(
    ("op", "args", "order", "start"),
    [
        ("aten.convolution.default", CONVOLUTION, (0, 2, 3, 1), "F.conv_transpose2d(x, k, stride=[2, 1], padding=1, o"),
        ("aten.convolution.default", CONVOLUTION, (3, 2, 0, 1), "run.dense(F.conv_transpose2d("),
        ("aten.mm.default", {"self": Ref("m"), "mat2": Ref("m_t")}, (0, 1), "F.linear(m, m)"),
        ("aten.mm.default", {"self": Ref("m_t"), "mat2": Ref("m")}, (0, 1), "torch.mm(m.t(), m)"),
        ("aten.alias.default", {"self": Ref("m")}, (0, 1), "run.dense(torch.ops.aten.alias.default(m), copy=True)"),
    ],
)
def test_a_call_gives_its_own_memory_in_the_order_of_its_storage(op, args, order, start):
    tensors = {"x": torch.randn(2, 3, 4, 5), "k": torch.randn(3, 2, 3, 3), "m": torch.randn(3, 4)}
    views = {name: View(name, tuple(each.shape), each.stride()) for name, each in tensors.items()}
    views["m_t"], given = View("m", (4, 3), (1, 4)), tensors | {"m_t": tensors["m"].t()}
    wanted = eval(f"torch.ops.{op}")(*(given[each.name] if isinstance(each, Ref) else each for each in args.values()))

    def spell(view):
        shape = views[view.storage].shape
        return spell_view(view.storage, Storage(shape, "float32", tuple(range(len(shape)))), view)

    storage = Storage(tuple(wanted.shape), "float32", order)
    text = str(Calls(views, spell, autotune=False).invocation(Node(op, args, ("y",)), [storage]))
    found = eval(text, {"torch": torch, "F": torch.nn.functional, "run": object.__new__(Runner), **tensors})
    assert text.startswith(start)
    torch.testing.assert_close(found, wanted)
    assert found.stride() == dense_strides(storage.shape, order)
    assert found.data_ptr() not in [each.data_ptr() for each in tensors.values()]
