"""The runner gives what the Python worker does: built for this machine on PoCL, and for aarch64 under qemu."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from modelblaster.targets.android.shrinking import in_pieces
from modelblaster.targets.client import Worker
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import BuildError, LaunchError, WorkerMemoryError
from modelblaster.targets.generator import Distribution, digest, generate, recipe
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Image, Launch, Local, Source
from modelblaster.targets.scalars import FLOATS, STORAGE, value
from tests.android.phones import SERIAL, build_vendor, make_ndk, script

ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu")
WHOLE = [Distribution(-5, 100), Distribution(-(2**63), 2**64), Distribution(0, 99, levels=4, specials=(1,), rate=0.3)]
REAL = [
    Distribution(),
    Distribution(0.1, 1e308),
    Distribution(-3, 7, levels=1000),
    Distribution(-1, 1, octaves=30),
    Distribution(-1e-3, 1e-3, octaves=126),
    Distribution(specials=(math.nan, math.inf, -math.inf), rate=0.2),
]
KERNEL = """
#include "../common/scale é.h"
__kernel void blend(__read_only image1d_buffer_t x, __global float *y, __local float *tile, float a) {
    int i = get_global_id(0);
    printf("{\\"error\\": \\"noise that is not a reply\\"}\\n");
    tile[get_local_id(0)] = read_imagef(x, i).y;
    y[i] = SCALE * a * tile[get_local_id(0)] + SHIFT;
}
"""


@pytest.fixture
def pocl_phone(bare_phone, ndk):
    """PoCL's library is a bare driver, with no loader in front. It finds its parts only under its own name."""
    if not (icd := next(Path("/etc/OpenCL/vendors").glob("*pocl*.icd"), None)):
        pytest.skip("PoCL is not installed")
    name, library = icd.read_text().strip(), bare_phone.root / "lib/libOpenCL.so"
    subprocess.run(["cc", "-shared", "-Wl,--no-as-needed", name if "/" in name else f"-l:{name}", "-o", library])
    return bare_phone


async def check_fills_and_digests(worker):
    for scalar, stored in STORAGE.items():
        buffer = await worker.allocate(3001 * stored.itemsize)
        for seed, distribution in enumerate(REAL if scalar in FLOATS else WHOLE):
            expected = generate(scalar, 3001, distribution, seed)
            await worker.fill(buffer, scalar, distribution, seed)
            assert (await worker.read(buffer)).tobytes() == expected.tobytes(), (scalar, distribution)
        assert await worker.digest(buffer) == digest(expected)
        assert await worker.overrun(buffer) is None


async def test_fills_and_digests_have_the_generators_bits(phone):
    async with Worker(await phone.add()) as worker:
        await check_fills_and_digests(worker)
        large = await worker.allocate(4 * 1_200_001)  # in slices, and by threads
        await worker.fill(large, "f32", Distribution(), 5)
        assert await worker.digest(large) == digest(generate("f32", 1_200_001, Distribution(), 5))
        with pytest.raises(WorkerMemoryError, match="more than the device can allocate"):
            await worker.allocate(1 << 40)


async def test_what_is_drawn_or_repeats_is_made_on_the_phone(phone):
    drawn, band = generate("f64", 1000, Distribution(), 3).tobytes(), bytes(range(8)) * 100
    hint = recipe("f64", Distribution(), 3), len(drawn)
    data = band[:799] + drawn + band[:-1] + b"!"
    write = {"id": 1, "start": -799, "drawn": {"at": 799, "size": len(drawn), "recipe": {}}}
    assert len(in_pieces(write, memoryview(data))[1]) == 64 + 800
    async with Worker(await phone.add()) as worker:
        buffer = await worker.allocate(len(drawn))
        await worker.write(buffer, data, -799, drawn=hint)
        assert (await worker.read(buffer, -799, len(data))).tobytes() == data


async def test_a_build_for_aarch64_under_qemu(bare_phone, tmp_path):
    clang, qemu = shutil.which("clang-22") or shutil.which("clang"), shutil.which("qemu-aarch64")
    if not (clang and qemu and (ARM_LIBRARIES / "include").exists()):
        pytest.skip("needs clang, lld, qemu-user, libc6-dev-arm64-cross and libgcc-12-dev-arm64-cross")
    cross = [clang, "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-Wall", "-Werror"]
    built = tmp_path / "runner"
    compiler = f"""
        [ "$1" = --target=aarch64-linux-android24 ] || exit 1
        shift
        {" ".join(cross)} "$@" -o {built} || exit 1
        while [ "$1" != -o ]; do shift; done
        printf '#!/bin/sh\\nexec {qemu} -L {ARM_LIBRARIES} {built} "$@"' >"$2"
    """
    bare_phone.install(build_vendor(cross, tmp_path / "vendor.so"), "libGLES_mali.so")
    device = await bare_phone.add(ndk=str(make_ndk(tmp_path / "ndk", compiler)))
    assert (device.name, device.kind, device.is_mobile) == ("QUALCOMM Adreno(TM) 650", DeviceKind.GPU, True)
    assert {"fp16", "subgroups", "wave-size", "images", "CL2.0"} <= device.features
    assert (device.max_block, device.compiler, device.warp) == (1024, "OpenCL 2.0 QUALCOMM build: made up", 1)
    async with Worker(device) as worker:
        await check_fills_and_digests(worker)
        program, buffer = await worker.build(Source("add_one", ("add_one",))), await worker.allocate(256, guard=100)
        await worker.write(buffer, bytes(range(256)))
        assert await worker.time([[Launch(program, "add_one", (buffer,), (257,))]]) == [pytest.approx(250e-6)]
        assert (await worker.read(buffer)).tolist() == [*range(1, 256), 0]
        assert await worker.overrun(buffer) == 256


async def test_kernels_on_pocl(pocl_phone):
    device, local = await pocl_phone.add(), await choose_device(Language.OPENCL, "opencl:cpu")
    if local.vendor == "pocl":  # which sizes its memory by what is free
        varying = {name: getattr(local, name) for name in ("architecture", "global_memory", "image_texels", "id")}
        assert replace(device.at_home, **varying) == local
    source = Source(KERNEL, ("blend",), ("-DSHIFT=1", "-I/nowhere"), (("../common/scale é.h", "#define SCALE 2"),))
    async with Compiler(device) as compiler, Worker(device) as worker:
        program = await compiler.build(source)
        assert program.binary
        with pytest.raises(BuildError, match=r"^line 2: use of undeclared identifier 'z'"):
            await compiler.build(Source("__kernel void f() {\n z = 1; }", ("f",)))
        x = await worker.allocate(16 * 8, guard=0)  # PoCL makes no image over a part of a buffer
        y, zeros = await worker.allocate(4 * 6), await worker.allocate(4 * 6)
        await worker.write(x, np.arange(32, dtype=np.float32))
        await worker.write(zeros, bytes(24))
        launch = Launch(program, "blend", (Image(x, "f32", 4), y, Local(8), value("f32", 3)), (4,), (2,), offset=(2,))
        assert all(seconds > 0 for seconds in await worker.time([[launch, launch]], restore=[(y, zeros)], flush=False))
        assert (await worker.read(y)).view(np.float32).tolist() == [0, 0, *(6 * (4 * i + 1) + 1 for i in range(2, 6))]
        assert await worker.overrun(y) is None
        await worker.run([replace(launch, grid=(6,))])
        assert await worker.overrun(y) in range(24, 28)
        for wrong, reason in [
            (replace(launch, arguments=(y,)), "takes 4 arguments, not 1"),
            (replace(launch, block=(1 << 20,)), r"global \[4\], local \[1048576\]: INVALID_WORK"),
            (replace(launch, grid=(-1,)), "negative"),
            (replace(launch, arguments=(*launch.arguments[:2], Local(1 << 30), value("f32", 3))), "of local memory"),
            (replace(launch, arguments=(Image(x, "f64", 4), *launch.arguments[1:])), "cannot make an image of 4 f64"),
        ]:
            with pytest.raises(LaunchError, match=reason):
                await worker.run([wrong])


def test_a_whole_episode_on_a_throttled_phone_whose_cable_comes_loose(pocl_phone, tmp_path):
    def command(*arguments):
        tool = Path(sys.executable).with_name("modelblaster")
        done = subprocess.run([tool, *arguments, "--json"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    kernel = tmp_path / "cube.cl"
    kernel.write_text(
        "// @workload n=65536 x[n] y[n]\n// @launch global=(n) local=(64)\n"
        "__kernel void cube(__global const float *x, __global float *y, int n) {\n"
        "    int i = get_global_id(0);\n    if (i < n) y[i] = pow(x[i], 3.0f);\n}\n"
    )
    pocl_phone.write("sys/class/kgsl/kgsl-3d0/thermal_pwrlevel", 2)
    # Its heat is first asked for as the first candidate is screened.
    root = pocl_phone.root
    hang_up = f'case $(readlink /proc/$pid/exe) in "{root}"/*) kill -HUP $pid; esac'
    script(root / "bin/dumpsys", f'rm "$0"; for pid in $(cat "{root}/pids"); do {hang_up}; done')
    assert command("devices", "add", "phone", f"adb://{SERIAL}")["devices"][0]["id"] == "phone/opencl:0.0"
    found = command("optimize", kernel, "--device", "phone", "--max-evals", "1", "--budget", "300")
    (result,) = found["kernels"]
    assert (found["device"]["id"], result["status"]) == ("phone/opencl:0.0", "improved")
    assert any("was throttled" in each and "GPU clock down 2 steps" in each for each in result["warnings"])
    assert any("was lost" in each and "the search went on" in each for each in result["warnings"])
    assert len(result["history"]) == 1
    assert not pocl_phone.processes()
    assert command("devices", "remove", "phone")["cleaned"]
    assert not pocl_phone.folder.exists()
