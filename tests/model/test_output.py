"""The written folder on the OpenCL CPU device, used as one would use the original model."""

import asyncio
import copy
import inspect
import pickle
import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass, replace

import pytest
import torch
from torch import nn

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.output.folder import write
from modelblaster.engine.model.output.runtime.structure import describe
from modelblaster.engine.model.problem import Interface, Problem
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from tests.model.folders import CONVOLUTIONAL, IMPORTS, STATEFUL, assert_same, load, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore:`torch.jit")


@pytest.fixture(scope="module")
def device():
    return asyncio.run(choose_device(Language.OPENCL, "opencl:cpu"))


@pytest.fixture(scope="module")
def net(tmp_path_factory, device):
    return written(tmp_path_factory.mktemp("net"), CONVOLUTIONAL, device, evaluating=True, library=True)


@pytest.fixture(scope="module")
def stateful(tmp_path_factory, device):
    return written(tmp_path_factory.mktemp("stateful"), STATEFUL, device, reuse_buffers=True)


@pytest.fixture
def own(net, tmp_path):
    """A copy to edit, in a place with an awkward name."""
    return replace(net, path=shutil.copytree(net.path, tmp_path / "my model's.v2"))


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_it_has_the_originals_constructor_forward_and_state(net):
    original, new = net.pair()
    assert inspect.signature(type(new)) == inspect.signature(type(original))
    assert inspect.signature(new.forward) == inspect.signature(original.forward)
    assert_same(original, new, net.inputs())
    torch.testing.assert_close(new.state_dict(), original.state_dict())
    assert "features_0 = F.conv2d(x, w.features[0].weight" in (net.path / "model_new.py").read_text()


def test_state_inputs_and_nested_outputs_follow_the_original_call_after_call(stateful):
    original, new = stateful.pair()
    first = new(*stateful.inputs(0))
    kept = copy.deepcopy(first)
    original(*stateful.inputs(0))
    for seed in (1, 2):
        assert_same(original, new, stateful.inputs(seed))
    torch.testing.assert_close(first, kept, atol=0, rtol=0)


def test_a_tensor_that_forward_replaces_is_left_as_it_was(stateful):
    (original, new), start, history = stateful.pair(), torch.ones(4, 6), []
    for seed in range(4):
        if seed % 2 == 0:
            original.total = new.total = start
        assert_same(original, new, stateful.inputs(seed))
        history.append((new.total, original.total))
    torch.testing.assert_close(*zip(*history, strict=True))
    assert start.eq(1).all()


def _nudged(tensor):
    return tensor + torch.linspace(0.5, 1, tensor.numel()).view(tensor.shape)


@pytest.mark.parametrize(
    "change",
    [
        lambda model, bias: model.load_state_dict({name: _nudged(each) for name, each in model.state_dict().items()}),
        lambda model, bias: bias.mul_(3),
        lambda model, bias: bias.data.mul_(3),
        lambda model, bias: bias.detach().numpy().fill(2),
        lambda model, bias: setattr(bias, "data", _nudged(bias)),
        lambda model, bias: setattr(model.head, "bias", nn.Parameter(_nudged(bias))),
        lambda model, bias: setattr(bias, "data", torch.arange(10.0)[::2] / 9),
        lambda model, bias: setattr(bias, "data", (torch.arange(6.0) / 9)[1:]),
        lambda model, bias: model.features[0].weight.transpose_(2, 3),
        lambda model, bias: model.half().float(),
        lambda model, bias: model.to(memory_format=torch.channels_last),
    ],
)
def test_changed_weights_are_picked_up(net, change):
    original, new = net.pair()
    biases = original.head.bias, new.head.bias
    assert_same(original, new, net.inputs())
    change(original, biases[0])
    change(new, biases[1])
    assert_same(original, new, net.inputs(), tolerance=1e-5)


def test_the_set_up_runs_only_when_it_has_to(net, monkeypatch):
    runs, setup = [], net.module.setup
    monkeypatch.setattr(net.module.PLAN, "setup", lambda *args: runs.append(1) or setup(*args))
    _, new = net.pair()
    counter = new.features[1].num_batches_tracked
    for step, count in [(str, 1), (str, 1), (lambda m: list(m.parameters()), 2), (str, 2), (type(new).refresh, 3)]:
        step(new)
        new(*net.inputs())
        assert len(runs) == count
    counter.add_(1)  # all that PyTorch counts of a batch norm's call in training mode
    new(*net.inputs())
    assert len(runs) == 4


def _hooked(model):
    model.features[2].register_forward_hook(lambda module, args, output: output + 1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda model: model.train(), "the model is in train mode"),
        (lambda model: model.features[1].train(), "`features.1` is in train mode"),
        (lambda model: setattr(model.features[1], "eps", 0.5), "`features.1.eps` is 0.5"),
        (lambda model: model.offsets.insert(0, 7.0), "`offsets.0` is 7.0"),
        (lambda model: setattr(model, "gate", lambda x: x + 1), "`gate`"),
        (lambda model: model.features.__setitem__(2, nn.Tanh()), "`features.2` is torch.Tanh"),
        (lambda model: model.features.append(nn.Tanh()), "`features.3`"),
        (lambda model: setattr(model.features[2], "forward", torch.tanh), "`features.2.forward`"),
        (lambda model: setattr(model.features[0], "bias", None), "`features.0.bias` is None"),
        (_hooked, "`features.2` has other hooks"),
    ],
)
def test_a_changed_model_falls_back(net, change, reason):
    original, new = net.pair()
    assert_same(original, new, net.inputs())
    change(original)
    change(new)
    assert reason in new.why_fallback(*net.inputs())
    assert_same(original, new, net.inputs(), fast=False)


def test_other_calls_fall_back(net):
    (original, new), (x,) = net.pair(), net.inputs()
    for inputs, reason in [
        ((x[:1],), "`x` is float32[1, 3, 6, 6], not float32[2, 3, 6, 6]"),
        ((x, 3.0), "`scale` is 3.0, not 2.0"),
        ((x, torch.tensor(2.0)), "`scale` is a tensor"),
    ]:
        assert reason in new.why_fallback(*inputs)
        assert_same(original, new, inputs, fast=False)
    assert "float64" in new.why_fallback(x.double())
    assert "is on meta" in new.why_fallback(x.to("meta"))
    assert "not a plain dense tensor" in new.why_fallback(x.numpy())
    assert "not laid out" in new.why_fallback()
    torch.set_default_dtype(torch.float64)
    reason = new.why_fallback(x)
    torch.set_default_dtype(torch.float32)
    assert "default_dtype" in reason
    with torch.autocast("cpu"):
        assert new.why_fallback(x) == "autocast is on"
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert "hooks" in new.why_fallback(x)
    torch.testing.assert_close(torch.vmap(new)(x[None])[0], original(x))
    torch.testing.assert_close(torch.jit.trace(new, x)(x + 1), original(x + 1))
    torch.testing.assert_close(torch.export.export(new, (x,)).module()(x + 1), original(x + 1))
    assert new.why_fallback(x=x, scale=2.0) is None
    assert_same(original.double(), new.double(), (x.double(),), fast=False)
    assert_same(original.float(), new.float(), (x,))


def test_gradients_flow_through_the_original(net):
    (original, new), (x,) = net.pair(), net.inputs()
    with torch.enable_grad():
        for model in (original, new):
            model(x).sum().backward()
        torch.testing.assert_close(new.head.weight.grad, original.head.weight.grad)
        assert new.requires_grad_(False).why_fallback(x) is None
        assert "gradients" in new.why_fallback(x.requires_grad_())


def test_other_constructor_arguments_and_subclasses_fall_back(net):
    (x,), kind = net.inputs(), net.module.ModelNew
    assert kind(slope=0.1, channels=4).eval().why_fallback(x) is None
    assert "`slope` is 0.2" in copy.deepcopy(kind(4, 0.2).eval()).why_fallback(x)
    assert "`channels` is 8" in kind(8).eval().why_fallback(x)


def test_awkward_inputs_are_copied_and_what_the_model_changes_is_copied_back(stateful):
    (original, new), (x, (first, second)) = stateful.pair(), stateful.inputs()
    askew, transposed = torch.cat([x.new_zeros(1), x.flatten()])[1:].view(4, 6), second.t().contiguous().t()
    assert new.why_fallback(askew, [first, transposed]) is None
    torch.testing.assert_close(new(askew, [first, transposed]), original(x, [first, second]))
    torch.testing.assert_close(transposed, second)
    assert "shares its memory" in new.why_fallback(x, [first, first])
    assert "`len(states)` is 3" in new.why_fallback(x, [first, second, x])


def test_a_tensor_that_was_taken_for_a_constant_must_keep_its_values(stateful):
    original, new = stateful.pair()
    assert_same(original, new, stateful.inputs())
    for model in (original, new):
        model.tables[0][3, 5] = -9
    assert_same(original, new, stateful.inputs(), fast=False)


@pytest.mark.parametrize(
    "hidden",
    [
        lambda: [nn.Linear(2, 2)],
        lambda: (lambda layer: lambda x: layer(x))(nn.Linear(2, 2)),
        lambda: torch.distributions.Normal(torch.randn(2), 1),
        lambda: make_dataclass("Settings", ["gain"], slots=True)(torch.randn(()).item()),
    ],
)
def test_values_that_the_export_freezes_tell_models_apart(hidden):
    models = [nn.Identity() for _ in range(3)]
    for model, seed in zip(models, (0, 0, 1), strict=True):
        torch.manual_seed(seed)
        model.hidden = hidden()
    assert describe(models[0]) == describe(models[1]) != describe(models[2])


def test_copies_are_independent(net):
    original, new = net.pair()
    assert_same(original, new, net.inputs())
    twin = copy.deepcopy(new)
    twin.head.bias.add_(1)
    assert_same(original, new, net.inputs())
    original.head.bias.add_(1)
    assert_same(original, twin, net.inputs())


def test_it_can_be_pickled_where_its_module_can_be_imported(stateful, monkeypatch):
    monkeypatch.setitem(sys.modules, "model_new", stateful.module)
    original, new = stateful.pair()
    assert_same(original, new, stateful.inputs())
    assert_same(original, pickle.loads(pickle.dumps(new)), stateful.inputs(2))


def test_inference_mode_comes_and_goes(stateful, net):
    original, new = stateful.pair()
    with torch.inference_mode():
        assert_same(original, new, stateful.inputs())
        assert_same(*net.pair(), net.inputs())
    assert_same(original, new, stateful.inputs())


def test_threads_share_a_model(net):
    (original, new), inputs = net.pair(), [net.inputs(seed)[0] for seed in range(8)]
    new.requires_grad_(False)
    with ThreadPoolExecutor(4) as threads:
        torch.testing.assert_close(list(threads.map(new, inputs)), list(map(original, inputs)))


def test_a_module_in_hand_is_wrapped(net):
    original, _ = net.pair()
    new = net.module.ModelNew.around(original)
    assert isinstance(new, type(original))
    original.head.bias.add_(1)
    assert_same(original, new, net.inputs())
    assert_same(original, new, (net.inputs()[0][:1],), fast=False)


def test_profile_times_each_step_and_changes_nothing(stateful):
    (original, new), inputs = stateful.pair(), stateful.inputs()
    assert len(new.profile(*inputs)) == stateful.module.PLAN.step_count
    torch.testing.assert_close((inputs, new.state_dict()), (stateful.inputs(), original.state_dict()))


@pytest.mark.parametrize("shares_memory", [False, True])
def test_a_device_with_memory_of_its_own(net, stateful, shares_memory):
    for folder in (net.reloaded(), stateful.reloaded()):
        assert_same(*folder.pair(), folder.inputs())
        (programs,) = folder.module.PLAN.built.values()
        programs.shares_memory, programs.is_coherent = shares_memory, False
        original, new = folder.pair()
        weights = [*original.parameters(), *new.parameters()]
        for seed in (1, 2):
            assert_same(original, new, folder.inputs(seed))
            for each in weights:
                each.mul_(1.5)


VARIANT = """
#define ROWS (1 << 1)
// A faster {name} that needs its own launch:
// @require {requirement}
// @build -DVALUE=7
// @launch global=(cdiv(rows, ROWS) * ROWS / 2 * columns) local=(3)
__kernel __attribute__((reqd_work_group_size(3, 1, 1))) void {name}_fast(
    __global const float *a, __global const float *b, /* the result */ __global float *out,
    const long rows, int columns)
{{
    if (get_global_id(0) < columns) out[get_global_id(0)] = out[columns + get_global_id(0)] = VALUE * rows;
}}
"""


def test_a_variant_that_is_added_to_a_file_is_launched_where_it_may_be(net, own):
    path = own.last_kernel()
    path.write_text(path.read_text() + VARIANT.format(name=path.stem, requirement="rows % 2 == 0"))
    assert own.reloaded().pair()[1](*own.inputs()).eq(14).all()
    assert_same(*net.pair(), net.inputs())
    edit(path, "rows % 2 == 0", "rows % 2 == 1")
    assert_same(*own.reloaded().pair(), own.inputs())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return;", "return oops;", r"line \d+: .*oops"),
        ("@launch global=(", "@launch global=(unheard+", "`unheard` is neither a parameter nor a constant"),
        ("@launch", "launch", "needs an @launch line"),
    ],
)
def test_a_broken_kernel_file_is_named(own, old, new, message):
    edit(path := own.last_kernel(), old, new)
    with pytest.raises(RuntimeError, match=f"kernels/{path.name}: .*{message}"):
        own.reloaded().pair()[1](*own.inputs())


def test_an_edited_original_falls_back_but_a_reformatted_one_does_not(own):
    edit(own.path / "original/net.py", "def get_inputs(): ", "# Inputs.\ndef get_inputs():\n    ")
    assert_same(*own.reloaded().pair(), own.inputs())
    edit(own.path / "original/net.py", ".exp()", ".sin()")
    assert "has been edited" in own.reloaded().pair()[1].why_fallback(*own.inputs())


def test_without_its_kind_of_device_it_falls_back_and_says_so_once(own, caplog):
    edit(own.path / "verified.json", '"kind": "cpu"', '"kind": "gpu"')
    edit(own.path / "verified.json", '"vendor": "', '"vendor": "no such ')
    assert_same(*own.reloaded().pair(), own.inputs(), fast=False)
    assert ["no OpenCL device like" in each.message for each in caplog.records] == [True]


def test_it_runs_without_this_package(net, monkeypatch):
    original, inputs = net.pair()[0], net.inputs()
    for name in [each for each in sys.modules if each.partition(".")[0] == "modelblaster"]:
        monkeypatch.setitem(sys.modules, name, None)
    new = runpy.run_path(str(net.path / "model_new.py"))["ModelNew"](4).eval()
    new.load_state_dict(original.state_dict())
    assert_same(original, new, inputs)


def test_two_unchanged_models_keep_their_own_neighbours(tmp_path, device, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    text = IMPORTS + "from gains import GAIN\nclass Model(nn.Module):\n    def forward(self, x): return x * GAIN\n"
    models = []
    for gain in (2, 3):
        (tmp_path / "gains.py").write_text(f"GAIN = {gain}\n")
        problem, interface = Problem(tmp_path / "net.py", text), Interface(local_files=("gains.py",))
        write(tmp_path / str(gain), None, problem, interface, device)
        models.append(load(tmp_path / str(gain)).ModelNew())
    del sys.modules["gains"]
    assert [each(1) for each in models] == [2, 3]
    assert models[0].why_fallback(1)


def test_the_users_own_files_are_never_replaced(net, tmp_path, device):
    (tmp_path / "kernels").mkdir()
    with pytest.raises(InputError, match="kernels is in the way"):
        write(tmp_path, None, net.subject.problem, Interface(), device)
    with pytest.raises(InputError, match=r"would replace net\.py itself"):
        write(net.path, None, Problem(net.path / "original/net.py", ""), Interface(), device)


def test_on_rvv_the_c_program_runs_and_its_files_can_be_saved(tmp_path):
    device = asyncio.run(choose_device(Language.RVV))
    folder = written(tmp_path / "out", STATEFUL, device, reuse_buffers=True)
    original, new = folder.pair()
    new.save_tensors(tmp_path / "tensors", *folder.inputs())
    assert len(list((tmp_path / "tensors").glob("*.bin"))) >= 8
    assert_same(original, new, folder.inputs())
