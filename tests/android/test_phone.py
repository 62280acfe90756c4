"""What goes wrong with phones, and what is said of it."""

import asyncio

import pytest

from modelblaster.targets.android import tools
from modelblaster.targets.android.building import version
from modelblaster.targets.client import Worker
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.doctor import diagnose_hosts
from modelblaster.targets.errors import (
    BuildError,
    DeviceError,
    HostError,
    LinkLostError,
    WorkerCrashError,
    WorkerTimeoutError,
)
from modelblaster.targets.plan import Launch, Source
from modelblaster.targets.remote.adding import add_host
from modelblaster.targets.remote.hosts import read_hosts
from modelblaster.targets.remote.transport import Setup
from tests.android.phones import giving, make_ndk, script


async def launch(worker, entry):
    return [Launch(await worker.build(Source(entry, (entry,))), entry, (await worker.allocate(4),), (1,))]


async def is_clean(phone):
    """Nothing runs there, and only the runner's file is left."""
    for _ in range(1000):
        if not phone.processes():
            return [each.name for each in phone.folder.iterdir()] == [f"runner-{version()}"]
        await asyncio.sleep(0.02)
    return False


@pytest.mark.parametrize(
    ("state", "kind", "words", "tries"),
    [
        ("unauthorized", HostError, "accept the USB debugging prompt", 1),
        ("forbidden", HostError, "udev rule", 1),
        ("old", HostError, "Android 7", 1),
        ("offline", LinkLostError, "is offline", 3),
        ("unplugged", LinkLostError, "is not connected: plug it in", 3),
    ],
)
async def test_a_phone_that_cannot_be_used_is_explained(phone, state, kind, words, tries):
    phone.write("state", state)
    with pytest.raises(kind, match=words):
        await phone.add()
    assert (len(phone.calls()), read_hosts()) == (tries, {})


async def test_a_phone_that_is_still_connecting_is_waited_for(phone):
    phone.write("state", "connecting")
    assert (await phone.add()).vendor == "qualcomm"


@pytest.mark.parametrize("url", ["adb://", "adb://-H", "adb://a%0Ab"])
async def test_a_url_without_a_serial_never_reaches_adb(phone, url):
    with pytest.raises(DeviceError, match="names no phone"):
        await add_host("phone", url, Setup(print))
    assert not phone.calls()


async def test_doctor_runs_a_kernel_on_it_and_tells_of_heat(phone):
    await phone.add()
    phone.write("sys/class/kgsl/kgsl-3d0/thermal_pwrlevel", 1)
    findings = {each.name: each.ok for each in await diagnose_hosts()}
    assert findings == {"host phone": True, "phone: opencl:0.0": True, "phone: heat": False}


async def test_a_phone_without_opencl(bare_phone, ndk):
    with pytest.raises(DeviceError, match="the phone has no OpenCL library"):
        await bare_phone.add()
    assert not bare_phone.folder.exists()


async def test_a_runner_of_another_version_is_replaced(phone):
    device = await phone.add()
    script(phone.folder / f"runner-{version()}", "echo 0123")
    async with Worker(device) as worker:
        await worker.run(await launch(worker, "add_one"))
    assert phone.calls().count("push") == 2


async def test_a_runner_that_stays_wrong_is_given_up_on(phone, tmp_path):
    ndk = make_ndk(tmp_path / "other", giving(script(tmp_path / "wrong", "echo 0123")))
    with pytest.raises(HostError, match=f"cannot run version {version()} of the runner: it is version '0123'"):
        await phone.add(ndk=str(ndk))
    assert phone.calls().count("push") == 1


async def test_an_ndk_that_fails_is_quoted(phone, tmp_path):
    ndk = make_ndk(tmp_path / "other", "echo 'ld: error: cannot open crtbegin_dynamic.o' >&2; exit 1")
    with pytest.raises(HostError, match="cannot build the runner: ld: error: cannot open crtbegin"):
        await phone.add(ndk=str(ndk))


def test_tools_are_found_in_the_sdk_and_missed_in_plain_words(tmp_path, monkeypatch):
    for name in ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK", "ANDROID_SDK_ROOT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("_SDK_FOLDERS", "_NDK_FOLDERS"):
        monkeypatch.setattr(tools, name, ())
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path))
    with pytest.raises(HostError, match="apt install adb"):
        tools.find_adb()
    with pytest.raises(HostError, match="set ANDROID_NDK_HOME"):
        tools.find_clang()
    with pytest.raises(HostError, match="is not an Android NDK"):
        tools.find_clang(str(tmp_path))
    _, newest = (make_ndk(tmp_path / "ndk" / name, "") for name in ("27.2.9", "27.10.1"))
    assert tools.find_clang().is_relative_to(newest)
    assert script(tmp_path / "platform-tools/adb", "") == tools.find_adb()


@pytest.mark.parametrize(
    ("entry", "kind", "words"),
    [
        ("crash", WorkerCrashError, "aborted"),
        ("quit", WorkerCrashError, "exit status"),
        ("fault", WorkerCrashError, "the device faulted"),
        ("spin", WorkerTimeoutError, "no answer"),
    ],
)
async def test_a_kernel_is_blamed_for_its_own_faults_and_leaves_nothing(phone, entry, kind, words):
    async with Worker(await phone.add()) as worker:
        with pytest.raises(kind, match=words):
            await worker.run(await launch(worker, entry), timeout=0.1 if entry == "spin" else 60)
        assert await is_clean(phone)
        await worker.run(await launch(worker, "add_one"))
    assert await is_clean(phone)


async def test_a_pulled_cable_is_not_the_kernels_fault(phone):
    async with Worker(await phone.add()) as worker:
        running = asyncio.create_task(worker.run(await launch(worker, "spin")))
        await asyncio.sleep(0.05)
        phone.unplug()
        with pytest.raises(LinkLostError, match=r"the connection to the phone .* was lost"):
            await running
        assert await is_clean(phone)
        with pytest.raises(LinkLostError, match="is not connected"):
            await worker.allocate(4)
        phone.write("state", "device")
        await worker.run(await launch(worker, "add_one"))


async def test_nor_is_a_link_that_falls_silent(phone):
    async with Worker(await phone.add()) as worker:
        plan = await launch(worker, "spin")
        phone.write("state", "offline")
        with pytest.raises(LinkLostError, match="is offline"):
            await worker.run(plan, timeout=0.1)


async def test_any_text_reaches_the_compiler_and_any_log_comes_back(phone):
    text = '#error "\\ \t é € 😀'
    async with Compiler(await phone.add()) as compiler:
        with pytest.raises(BuildError) as refused:
            await compiler.build(Source(text, ("f",)))
        assert str(refused.value) == f"line 1: {text}"
        assert refused.value.log.endswith("\n" + "\ufffd" * 6)
        with pytest.raises(BuildError, match="there is no kernel named g"):
            await compiler.build(Source("f", ("g",)))
        with pytest.raises(BuildError, match=r"cannot include /x\.h"):
            await compiler.build(Source("f", ("f",), headers=(("/x.h", ""),)))


async def test_a_binary_that_the_driver_refuses_is_built_from_its_source(phone):
    device = await phone.add()
    async with Compiler(device) as compiler, Worker(device) as worker:
        program = await compiler.build(Source("f", ("f",)))
        assert program.binary == b"\r\n\0\4"
        assert (await worker.load(program)).reports["f"]["max_block"] == 512
