import os
import subprocess

import pytest

from modelblaster.targets import discovery
from modelblaster.targets.android.building import compiler_arguments
from modelblaster.targets.remote import transport
from tests.android.phones import HERE, Phone, build_vendor, giving, make_ndk


@pytest.fixture(scope="session")
def runner(tmp_path_factory):
    """Built for this machine."""
    built = tmp_path_factory.mktemp("runner") / "runner"
    subprocess.run(["cc", *compiler_arguments(built), "-O0", "-Wall", "-Werror"], check=True)
    return built


@pytest.fixture(scope="session")
def vendor(tmp_path_factory):
    return build_vendor(["cc"], tmp_path_factory.mktemp("vendor") / "vendor.so", "-DPIXEL", "-fvisibility=hidden")


@pytest.fixture
def bare_phone(tmp_path, monkeypatch):
    """It has no OpenCL library, and there is no NDK. The stand-in comes before any real adb."""
    phone = Phone(tmp_path / "phone")
    monkeypatch.setenv("PATH", f"{HERE}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PHONE", str(phone.root))
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(discovery, "_surveys", {})
    monkeypatch.setattr(transport, "PAUSES", (0, 0))
    yield phone
    assert not (phone.root / "owned").exists()


@pytest.fixture
def ndk(runner, tmp_path, monkeypatch):
    folder = make_ndk(tmp_path / "an ndk", giving(runner))
    monkeypatch.setenv("ANDROID_NDK_HOME", str(folder))
    return folder


@pytest.fixture
def phone(bare_phone, vendor, ndk):
    """With the made-up Adreno."""
    bare_phone.install(vendor, "libOpenCL-pixel.so")
    return bare_phone
