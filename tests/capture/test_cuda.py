"""The CUDA recorder: against NVIDIA's headers where a toolkit is installed, and for real where there is a GPU."""

import asyncio
import importlib.util
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import modelblaster.targets.capture
from modelblaster.engine.capture.store import captures
from modelblaster.engine.capture.symbols import demangled
from modelblaster.targets.capture.cupti import cupti_libraries
from tests.targets.kernels import device_or_skip

RECORDER = Path(modelblaster.targets.capture.__file__).parent
TOOLKITS = (Path(shutil.which("nvcc") or "/").resolve().parent.parent, Path("/usr/local/cuda"))
NUMBERS = {
    "DRIVER_DOMAIN": "CUPTI_CB_DOMAIN_DRIVER_API",
    "RESOURCE_DOMAIN": "CUPTI_CB_DOMAIN_RESOURCE",
    "MODULE_LOADED": "CUPTI_CBID_RESOURCE_MODULE_LOADED",
    "ON_ENTER": "CUPTI_API_ENTER",
    "CONCURRENT_KERNEL": "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL",
    "FLUSH_FORCED": "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED",
    "CAPTURE_RELAXED": "CU_STREAM_CAPTURE_MODE_RELAXED",
}
CALLS = {
    "LAUNCH": "LaunchKernel",
    "LAUNCH_PER_THREAD": "LaunchKernel_ptsz",
    "COOPERATIVE": "LaunchCooperativeKernel",
    "COOPERATIVE_PER_THREAD": "LaunchCooperativeKernel_ptsz",
    "EXTENDED": "LaunchKernelEx",
    "EXTENDED_PER_THREAD": "LaunchKernelEx_ptsz",
    "AWAIT_CONTEXT": "CtxSynchronize",
    "AWAIT_EVENT": "EventSynchronize",
    "AWAIT_STREAM": "StreamSynchronize",
    "AWAIT_STREAM_PER_THREAD": "StreamSynchronize_ptsz",
    "FETCH": "MemcpyDtoH_v2",
    "FETCH_PER_THREAD": "MemcpyDtoH_v2_ptds",
}
FIELDS = {
    ("Call", "CUpti_CallbackData"): "parameters=functionParams result=functionReturnValue symbol=symbolName "
    "correlation=correlationId",
    ("Resource", "CUpti_ResourceData"): "module=resourceDescriptor",
    ("Module", "CUpti_ModuleResourceData"): "size=cubinSize cubin=pCubin",
    ("Config", "CUlaunchConfig"): "block=blockDimX shared=sharedMemBytes stream=hStream",
    (
        "PlainLaunch",
        "cuLaunchKernel_params",
    ): "config=gridDimX config.stream=hStream arguments=kernelParams extra=extra",
    ("PlainLaunch", "cuLaunchCooperativeKernel_params"): "config.stream=hStream arguments=kernelParams",
    ("ExtendedLaunch", "cuLaunchKernelEx_params"): "function=f arguments=kernelParams extra=extra",
    ("KernelActivity", "CUpti_ActivityKernel9"): "start=start end=end grid=gridX block=blockX "
    "shared=dynamicSharedMemory correlation=correlationId name=name",
}


@pytest.fixture
def nvcc():
    asyncio.run(device_or_skip("cuda:0"))
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc")
    return lambda *words: subprocess.run(["nvcc", "-arch=native", "-O2", *words], check=True)


def recorded(ran):
    """Prints all that is known, for a failure on a machine that is out of reach."""
    print(ran.status, ran.out, ran.err, cupti_libraries())
    (stored,) = captures()
    for kernel in stored.capture.kernels:
        print(str(kernel)[:1500])
    assert not stored.capture.warnings
    return stored, {each.name: each for each in stored.capture.kernels}


def numbers(stored, held, dtype="f4"):
    return np.fromfile(stored.contents(held), dtype)


def test_the_recorders_declarations_agree_with_nvidias():
    folders = [toolkit / part for toolkit in TOOLKITS for part in ("include", "extras/CUPTI/include")]
    if not any((each / "cupti.h").exists() for each in folders):
        pytest.skip("no CUPTI headers")
    same = [*NUMBERS.items(), *((ours, f"CUPTI_DRIVER_TRACE_CBID_cu{name}") for ours, name in CALLS.items())]
    for (ours, theirs), pairs in FIELDS.items():
        fields = (pair.split("=") for pair in pairs.split())
        same += [(f"offsetof({ours}, {a})", f"offsetof({theirs}, {b})") for a, b in fields]
    text = '#include "cuda_api.h"\n#include <cupti.h>\n'
    text += "".join(f'_Static_assert((int){a} == (int){b}, "{a}");\n' for a, b in same)
    command = ["cc", "-fsyntax-only", "-xc", "-", *(f"-I{each}" for each in (RECORDER, *folders))]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_Z6smoothPKfPfi", "smooth"),
        ("_ZN6sparse8multiplyEPKiS1_PKfS3_Pfi", "sparse::multiply"),
        ("_Z8raise_byIdLi3EEvPT_i", "raise_by<double, 3>"),
        ("_ZN12_GLOBAL__N_14fillEPf", "fill"),
        ("replayed", "replayed"),
    ],
)
def test_a_symbol_gives_the_kernels_name(symbol, name):
    assert demangled(symbol) == name


def test_tensors_from_pytorchs_allocator_are_recorded(cli, project, nvcc):
    if not importlib.util.find_spec("torch"):
        pytest.skip("no PyTorch")
    nvcc("extension.cu", "-shared", "-Xcompiler=-fPIC", "-o", "extension.so")
    ran = cli("capture", "--", sys.executable, "tensors.py", "./extension.so")
    stored, kernels = recorded(ran)
    assert (ran.status, ran.out) == (0, "right\n")
    own = kernels["add_twice"]
    x, y, _ = own.workloads[0].call.arguments
    assert (own.launches, own.files) == (3, [str(project / "extension.cu")])
    assert x.allocation == y.allocation and x.offset != y.offset
    assert list(numbers(stored, x)[:1000]) == list(range(1000))
    others = [one.call for each in kernels.values() if each is not own for one in each.workloads]
    assert len(others) > 3 and all(each.arguments is None for each in others)


@pytest.mark.parametrize(
    ("options", "words", "status"),
    [("-cudart=static", [], 0), ("-cudart=shared --default-stream=per-thread", ["die"], 137)],
    ids=["static", "shared-and-killed"],
)
def test_a_cuda_program_is_recorded(cli, project, nvcc, options, words, status):
    libraries = ":".join(f"{toolkit}/{part}" for toolkit in TOOLKITS for part in ("lib64", "lib"))
    nvcc("solver.cu", "-o", "solver", *options.split(), f"-Xlinker=-rpath={libraries}")
    ran = cli("capture", "--", "./solver", *words)
    stored, kernels = recorded(ran)
    assert (ran.status, ran.out) == (status, "right: no error\n")
    once = dict.fromkeys(["raise_by<int, 2>", "raise_by<double, 3>", "smooth", "block_sums", "gather", "product"], 1)
    assert {name: each.launches for name, each in kernels.items()} == once | {"sparse::multiply": 100, "replayed": 5}
    assert all(each.files == [str(project / "solver.cu")] and len(each.workloads) == 1 for each in kernels.values())
    assert all(each.seconds > 0 for each in kernels.values())
    calls = {name: each.workloads[0].call for name, each in kernels.items()}
    starts, _, _, x, y, rows = calls["sparse::multiply"].arguments
    assert list(numbers(stored, starts, "i4")[:3]) == [0, 2, 5]
    assert (x.address, y.address, numbers(stored, x)[1]) == ((3, 4 * 8192), (3, 8 * 8192), 8193)
    assert rows.value == struct.pack("i", 5000).hex()
    assert (calls["product"].size, calls["product"].block) == ((768, 640, 1), (16, 16, 1))
    assert [each.inside for each in calls["gather"].arguments] == [None, None, (0, 8), (0, 16)]
    assert calls["block_sums"].shared == 512
    assert [(each.name, list(numbers(stored, each))) for each in calls["smooth"].variables] == [
        ("taps", [0.25, 0.5, 0.25])
    ]


def test_a_cuda_program_still_passes_its_checks_with_our_edit(cli, project, nvcc):
    nvcc("solver.cu", "-o", "solver")
    assert cli("capture", "--", "./solver").status == 0
    ran = cli("optimize", "solver.cu", "--kernel", "product", "--max-evals", "3", "--in-place", "--json")
    (kernel,) = ran.json["kernels"]
    print(ran.out, ran.err)
    assert "m=768 n=640 k=512 grid=(48,40) block=(16,16), with its real data" in kernel["captured"]
    assert "the captured data" in kernel["checks"] or kernel["status"] == "unchanged"
    nvcc("solver.cu", "-o", "solver")
    assert subprocess.run(["./solver"], capture_output=True).stdout == b"right: no error\n"
