"""The CUDA runtime without a GPU: NVRTC is real, and the driver and torch's streams and graphs are stand-ins."""

import ctypes
import struct
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch

from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from tests.model.folders import CONVOLUTIONAL, written

real = pytest.importorskip("cuda.bindings.driver", reason="the cuda extra is not installed")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

H100 = Device("cuda:0", "NVIDIA H100", Language.CUDA, DeviceKind.GPU, "nvidia", "sm_90")
HERE = torch.device("cpu", 0)
OK = real.CUresult.CUDA_SUCCESS
FILE = """#include <cuda_fp16.h>
#include <math.h>
// @launch grid=(cdiv(n,256)) block=(256)
__global__ void scale(const half *x, float *y, int n, long long step) { y[0] = __half2float(x[0]) + INFINITY; }

constexpr int TILE = 128;
// A faster scale that needs its own launch:
//     scale_fast<<<8, 32>>>(x, y, n, step);
// @require n > 100
// @launch grid=(8*cdiv(n,TILE),step>>32) block=(32,4) shared=TILE*n
__global__ void __cluster_dims__(8, 1, 1) __launch_bounds__(128) scale_fast(const half *__restrict__ x, float *y,
                                                                           int n, long long step) { y[0] = TILE; }
"""


class Driver:
    """Records launches. One without a current context fails, as on a thread that torch has not yet set up."""

    CUfunction_attribute = real.CUfunction_attribute

    def __init__(self):
        self.launches, self.attributes, self.contexts, self.stream, self.widths = [], [], ["own"], 0, ""

    def __getattr__(self, name):
        return lambda *arguments: (OK, "own")

    def cuCtxPushCurrent(self, context):
        return (OK, self.contexts.append(context))

    def cuCtxPopCurrent(self):
        return (OK, self.contexts.pop())

    def cuModuleLoadData(self, cubin):
        assert cubin.startswith(b"\x7fELF")
        return (OK, cubin)

    def cuModuleGetFunction(self, cubin, symbol):
        assert symbol + b"\0" in cubin
        return (OK, symbol.decode())

    def cuFuncSetAttribute(self, function, attribute, value):
        return (OK, self.attributes.append(value))

    def cuLaunchKernel(self, function, *rest):
        *shape, shared, stream, table, _ = rest
        if not self.contexts:
            return (real.CUresult.CUDA_ERROR_INVALID_CONTEXT,)
        if shape[0] > 1000:
            return (real.CUresult.CUDA_ERROR_INVALID_VALUE,)
        pointers = (ctypes.c_void_p * len(self.widths)).from_address(table)
        values = [
            struct.unpack_from(w, ctypes.string_at(at, 8))[0] for w, at in zip(self.widths, pointers, strict=True)
        ]
        self.launches.append((function, shape, shared, stream, values))
        return (OK,)


class Graph:
    captured = replayed = 0
    is_capturing = False

    def capture_begin(self, pool, capture_error_mode):
        Graph.captured += 1

    def capture_end(self):
        pass

    def pool(self):
        return 0, 1

    def replay(self):
        Graph.replayed += 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    options = {"evaluating": True, "library": True, "where": "cpu", "reuse_buffers": True, "cuda_graph": True}
    return written(tmp_path_factory.mktemp("cuda"), CONVOLUTIONAL, H100, autotune=True, **options)


@pytest.fixture
def part(folder):
    """A module of the folder's own runtime."""
    return lambda name: import_module(f"{folder.module.runtime.__package__}.{name}")


@pytest.fixture
def driver(part, monkeypatch):
    driver, stream = Driver(), SimpleNamespace(wait_stream=id, synchronize=list)
    monkeypatch.setattr(part("cuda_kernels"), "driver", driver)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda index: driver.stream, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: 0, raising=False)
    stand_ins = {
        "get_device_capability": lambda index: (9, 0),
        "is_current_stream_capturing": lambda: Graph.is_capturing,
        "CUDAGraph": Graph,
        "Event": lambda **_: SimpleNamespace(record=id, elapsed_time=lambda end: 2.0),
        **dict.fromkeys(("Stream", "current_stream", "_sleep"), lambda *_: stream),
        **dict.fromkeys(("stream", "device"), nullcontext),
    }
    for name, each in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, each)
    for name in ("captured", "replayed", "is_capturing"):
        monkeypatch.setattr(Graph, name, 0)
    return driver


@pytest.fixture
def streams(folder, part, driver):
    model, plan = folder.pair()[1], folder.module.PLAN
    own = {path: part("weights").find(model, path) for path in plan.weights}
    streams = part("cuda_streams").Streams(plan, part("weights").Weights(own, plan.aligned, plan.updated, "cpu"), HERE)
    return streams, own


def test_a_kernel_is_compiled_once_and_launched_as_its_file_says(part, driver, tmp_path, monkeypatch):
    (tmp_path / "scale.cu").write_text(FILE)
    kernels, file = part("cuda_kernels"), part("kernel_file").KernelFile(tmp_path / "scale.cu")
    built = kernels.compile_file(file, "sm_90")
    monkeypatch.setattr(kernels, "Nvrtc", None)
    assert kernels.compile_file(file, "sm_90") == built
    scale, x, y = kernels.Kernel(file, *built, "own", 0), torch.zeros(4), torch.zeros(4)
    driver.widths, driver.stream = "QQiq", 77
    assert scale(x, out=y, n=1000, step=3 << 32) is y
    scale(y, out=x, n=500, step=3 << 32)
    driver.contexts.clear()
    scale(x, out=y, n=7, step=-5)
    scale(x, out=y, n=0, step=0)
    a, b = x.data_ptr(), y.data_ptr()
    assert driver.launches == [
        ("_Z10scale_fastPK6__halfPfix", [64, 3, 1, 32, 4, 1], 128000, 77, [a, b, 1000, 3 << 32]),
        ("_Z10scale_fastPK6__halfPfix", [32, 3, 1, 32, 4, 1], 64000, 77, [b, a, 500, 3 << 32]),
        ("_Z5scalePK6__halfPfix", [1, 1, 1, 256, 1, 1], 0, 77, [a, b, 7, -5]),
    ]
    assert (driver.attributes, driver.contexts) == ([128000], [])
    with pytest.raises(RuntimeError, match=r"scale\.cu: the driver answers CUDA_ERROR_INVALID_VALUE"):
        scale(x, out=y, n=100000, step=1 << 32)
    with pytest.raises(RuntimeError, match="must take 3 buffers"):
        scale(x, x, out=y, n=1, step=1)


def test_a_compile_error_names_its_line(part, tmp_path):
    (tmp_path / "k.cu").write_text("\n__global__ void k(float *y) { y[0] = oops; }")
    with pytest.raises(RuntimeError, match=r"k\.cu: line 2: .*oops"):
        part("cuda_kernels").compile_file(part("kernel_file").KernelFile(tmp_path / "k.cu"), "sm_90")


def test_the_second_call_is_captured_and_new_weights_reach_the_same_graph(folder, driver, streams):
    streams, weights = streams
    outputs = [streams.call(folder.inputs(seed))[0] for seed in range(4)]
    assert (Graph.captured, Graph.replayed) == (1, 3)
    assert len({each.data_ptr() for each in outputs}) == 4
    launched = len(driver.launches)
    weights["head.bias"].detach().add_(1)
    streams.call(folder.inputs())
    assert (Graph.captured, Graph.replayed, len(driver.launches)) == (1, 4, launched + 1)
    driver.stream = 5
    streams.call(folder.inputs())
    assert Graph.replayed == 4
    assert streams.profile(folder.inputs()) == [0.002] * folder.module.PLAN.step_count


def test_large_inputs_are_not_copied(folder, part, streams, monkeypatch):
    monkeypatch.setattr(part("cuda_graphs"), "_MOST_COPIED", 0)
    first, second = folder.inputs(1), folder.inputs(2)
    for inputs, counts in [(first, (0, 0)), (second, (0, 0)), (first, (1, 1)), (first, (1, 2)), (second, (2, 3))]:
        streams[0].call(inputs)
        assert (Graph.captured, Graph.replayed) == counts


def test_within_the_users_capture_every_kernel_is_launched(folder, driver, streams):
    driver.stream, Graph.is_capturing = 9, True
    for _ in range(3):
        streams[0].call(folder.inputs())
    assert (Graph.captured, len(driver.launches)) == (0, 3 * len(folder.module.PLAN.kernels))


def test_a_capture_that_fails_is_not_tried_again(folder, streams, monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError("operation not permitted")

    monkeypatch.setattr(Graph, "capture_begin", refuse)
    assert all(streams[0].call(folder.inputs()) for _ in range(4))
    assert len(caplog.records) == 1


def test_on_the_host_or_another_architecture_it_falls_back(folder, part, driver, monkeypatch):
    assert "is on cpu, and the kernels take tensors on cuda" in folder.pair()[1].why_fallback(*folder.inputs())
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (8, 0))
    with pytest.raises(Exception, match="this GPU is sm_80, and they were verified on sm_90"):
        part("cuda_kernels").load_kernels(folder.module.PLAN, 0)


def test_the_runtime_imports_nothing_of_this_package(folder):
    files = list((folder.path / "runtime").glob("*.py"))
    assert files and not [each.name for each in files if "from modelblaster" in each.read_text()]
