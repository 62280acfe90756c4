from types import SimpleNamespace

import pytest

from modelblaster.engine.verify import drift
from modelblaster.engine.verify.results import Comparison, Confirmation, Verdict
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from modelblaster.targets.remote.transport import transport_of
from tests.android.phones import script

TIMED = Confirmation(Verdict.SAME, comparison=Comparison(2, 1, 2, (1.9, 2.1)))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(drift, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(drift, "asyncio", SimpleNamespace(sleep=sleep))
    return clock


def taking(seconds):
    async def time_original():
        return seconds

    return time_original


async def test_heat_is_read_from_whatever_the_phone_shows(phone):
    throttling = transport_of((await phone.add()).host).throttling
    assert await throttling() == ""
    for zone, kind, degrees in ((0, "cpu-1-0", 99000), (1, "gpuss-0", 91500), (2, "G3D", 125000), (3, "gpu1", -274000)):
        phone.write(f"sys/class/thermal/thermal_zone{zone}/type", kind)
        phone.write(f"sys/class/thermal/thermal_zone{zone}/temp", degrees)
    assert await throttling() == "GPU at 91 °C"
    for number, kind, state in ((0, "thermal-devfreq-mali", 0), (1, "backlight", 7)):
        phone.write(f"sys/class/thermal/cooling_device{number}/type", kind)
        phone.write(f"sys/class/thermal/cooling_device{number}/cur_state", state)
    assert await throttling() == ""
    phone.write("sys/class/thermal/cooling_device0/cur_state", 1)
    script(phone.root / "bin/dumpsys", "echo 'IsStatusOverride: false'; echo 'Thermal Status: 2'")
    assert await throttling() == "thermal status moderate, GPU clock down 1 step, GPU at 91 °C"


async def test_a_throttled_phone_rests_within_bounds_and_its_screens_are_scaled(phone, clock):
    watch = drift.Drift(await phone.add(), warnings := [])
    assert await watch.pace(1.0, taking(9.0)) == 1.0  # the baseline is fresh
    clock.now = 30.0
    assert await watch.pace(1.0, taking(1.01)) == 1.0
    assert (await watch.noted(TIMED), warnings, clock.now) == (TIMED, [], 30.0)
    clock.now = 32.0
    phone.write("sys/class/kgsl/kgsl-3d0/thermal_pwrlevel", 3)
    assert await watch.pace(1.0, taking(1.5)) == 1.5
    assert 32.0 < clock.now < 32.0 / 0.8
    for _ in range(2):
        assert (await watch.noted(TIMED)).checks == ("timed while the device was throttled: GPU clock down 3 steps",)
    assert len(warnings) == 1


@pytest.mark.parametrize(("vendor", "pace"), [("nvidia", 1.0), ("arm", 2.0)])
async def test_of_local_devices_only_a_mobile_gpu_is_paced(clock, vendor, pace):
    watch = drift.Drift(Device("opencl:0.0", "a GPU", Language.OPENCL, DeviceKind.GPU, vendor), [])
    clock.now = 30.0
    assert await watch.pace(1.0, taking(2.0)) == pace
