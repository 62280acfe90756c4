"""The written folder on a real GPU. Everything here skips without one."""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.language import Language
from tests.model.folders import CONVOLUTIONAL, STATEFUL, assert_same, written

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning"),
]

RANDOM = """
class Model(nn.Module):
    def forward(self, x): return (x + torch.rand_like(x)).relu()
def get_inputs(): return [torch.randn(64, 64)]
"""
LARGE = """
class Model(nn.Module):
    def forward(self, x): return x.softmax(1).sum(0) + 1
def get_inputs(): return [torch.randn(2048, 2048)]
"""
SEQUENCES = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.out = nn.LSTM(5, 16, 2, batch_first=True), nn.Linear(16, 3)
    def forward(self, x):
        y = self.lstm(x)[0][:, None]
        return self.out(F.scaled_dot_product_attention(y, y, y, is_causal=True)).tanh()
def get_inputs(): return [torch.randn(2, 8, 5)]
"""
HALF = """
class Model(nn.Module):
    def forward(self, x, y): return (x * 2).relu(), y + 1
def get_inputs(): return [torch.randn(33, 7).half(), torch.randn(5).bfloat16()]
"""
ATTRIBUTES = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.mask = torch.tensor(2.0), torch.ones(8, 8).tril()
    def forward(self, x): return x * self.scale + self.mask.to(x.device)
def get_inputs(): return [torch.randn(8, 8)]
"""
CLUSTERED = """
// A faster {name} that needs its own launch:
// @launch grid=(2) block=(32) shared=100*1024
__global__ void __cluster_dims__(2, 1, 1) {name}_fast(const float *a, const float *b, float *out, int rows, int columns)
{{
    extern __shared__ float staged[];
    staged[25000 + threadIdx.x] = __clusterSizeInBlocks();
    if (threadIdx.x < rows * columns) out[threadIdx.x] = staged[25000 + threadIdx.x];
}}
"""
WAYS = {"plain": {}, "reused": {"reuse_buffers": True, "autotune": True}, "graph": {"cuda_graph": True}}
WAYS["both"] = {"reuse_buffers": True, "cuda_graph": True}


@pytest.fixture(scope="module")
def device():
    return asyncio.run(choose_device(Language.CUDA))


@pytest.fixture(scope="module", params=WAYS)
def build(request, device, tmp_path_factory):
    def build(text, **options):
        return written(tmp_path_factory.mktemp("gpu"), text, device, library=True, **WAYS[request.param], **options)

    return build


@pytest.fixture(scope="module")
def net(build):
    return build(CONVOLUTIONAL, evaluating=True)


@pytest.fixture(autouse=True)
def strictly(caplog):
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    assert not [each.message for each in caplog.get_records("call") if "CUDA graph" in each.message]


def replays(model):
    (streams,) = model._binding._runners.values()
    return any(each._graphs and each._graphs._graphs for each in streams._runners.values())


@pytest.mark.parametrize("text", [CONVOLUTIONAL, STATEFUL, RANDOM, SEQUENCES, HALF], ids=range(5))
def test_call_after_call(build, text):
    folder = build(text)
    original, new = folder.pair()
    for seed in range(4):
        assert_same(original, new, folder.inputs(seed), tolerance=1e-3)
    if text is not STATEFUL:  # which changes an input, so needs that at an address that recurs
        assert replays(new) == folder.module.PLAN.cuda_graph


def test_outputs_outlive_later_calls(net):
    original, new = net.pair()
    inputs = [net.inputs(seed) for seed in range(5)]
    torch.testing.assert_close([new(*each) for each in inputs], [original(*each) for each in inputs])


def test_weights_that_change_or_move(net):
    original, new = net.pair()
    for change in (
        lambda model: model.load_state_dict({name: each + 1 for name, each in model.state_dict().items()}),
        lambda model: model.head.bias.data.mul_(0.5),
        lambda model: [each.data.mul_(0.5) for each in model.parameters()],
        lambda model: model.cpu().cuda(),
        lambda model: model.head.cpu().cuda(),
    ):
        for seed in range(3):
            assert_same(original, new, net.inputs(seed))
        change(original)
        change(new)
    assert_same(original, copy.deepcopy(new), net.inputs())
    assert_same(original.cpu(), new.cpu(), [each.cpu() for each in net.inputs()], fast=False)


def test_tensors_that_cuda_leaves_on_the_host(build):
    folder = build(ATTRIBUTES)
    original, new = folder.subject.module.Model().cuda(), folder.module.ModelNew().cuda()
    for seed in range(4):
        assert_same(original, new, folder.inputs(seed))
        for each in (original.scale, new.scale):
            each.add_(1)


def test_large_inputs_are_read_where_they_are(build):
    folder = build(LARGE)
    original, new = folder.pair()
    inputs = [folder.inputs(seed)[0] for seed in range(2)]
    for x in inputs * 3:
        torch.testing.assert_close(new(x.normal_()), original(x), atol=1e-4, rtol=1e-4)
    assert replays(new) == folder.module.PLAN.cuda_graph


def test_it_keeps_to_the_current_stream(net):
    (original, new), (x,), stream = net.pair(), net.inputs(), torch.cuda.Stream()
    new(x)
    for shift in range(4):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            found = new(x + shift)
        stream.synchronize()
        torch.testing.assert_close(found, original(x + shift))


def test_other_threads_and_inference_mode(net):
    (original, new), (x,) = net.pair(), net.inputs()
    with torch.inference_mode():
        found = [new(x) for _ in range(3)]
    new.requires_grad_(False)
    with ThreadPoolExecutor(1) as thread:
        found += thread.map(new, [x] * 3)
    torch.testing.assert_close([*found, new(x)], [original(x)] * 7)


def test_inside_the_users_own_graph(net):
    (original, new), (x,), graph = net.pair(), net.inputs(), torch.cuda.CUDAGraph()
    for _ in range(3):
        new(x)
    with torch.cuda.graph(graph):
        found = new(x)
    for model in (original, new):
        model.head.bias.add_(1)
    new.refresh()
    x.normal_()
    graph.replay()
    torch.testing.assert_close(found, original(x))


def test_profile(net):
    seconds = net.pair()[1].profile(*net.inputs())
    assert len(seconds) == net.module.PLAN.step_count and min(seconds) > 0


def test_a_variant_with_clusters_and_much_shared_memory(device, tmp_path):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("this GPU has no clusters")
    folder = written(tmp_path, CONVOLUTIONAL, device, evaluating=True, library=True)
    path = folder.last_kernel()
    path.write_text(path.read_text() + CLUSTERED.format(name=path.stem))
    assert folder.reloaded().pair()[1](*folder.inputs()).eq(2).all()


@pytest.mark.parametrize("text", [CONVOLUTIONAL, STATEFUL], ids=range(2))
def test_through_opencl(tmp_path, text):
    try:
        device = asyncio.run(choose_device(Language.OPENCL, "opencl:gpu"))
    except DeviceError as error:
        pytest.skip(str(error))
    folder = written(tmp_path, text, device, reuse_buffers=True)
    original, new = folder.pair()
    for seed in range(3):
        assert_same(original, new, folder.inputs(seed))
        for each in (*original.parameters(), *new.parameters()):
            each.mul_(1.5)
