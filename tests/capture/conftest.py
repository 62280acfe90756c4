import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

from modelblaster.engine.capture import store
from modelblaster.targets.home import cache_dir
from tests.capture.made_up import Recorder
from tests.cli.conftest import cli, executable  # noqa: F401

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(autouse=True)
def own_captures(monkeypatch, tmp_path_factory):
    """A store for each test, and one cache for all, so that the recorders are built once."""
    home, cache = tmp_path_factory.mktemp("captures"), cache_dir()
    cache.mkdir(exist_ok=True)
    (home / "cache").symlink_to(cache)
    monkeypatch.setenv("MODELBLASTER_HOME", str(home))


@pytest.fixture
def project(tmp_path):
    """The folder that commands run in, with a copy of the programs."""
    shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder with sparse.c as `linked`, and as `late`, which opens the library itself."""
    folder = tmp_path_factory.mktemp("built")
    package = Path(importlib.util.find_spec("pyopencl").origin).parent
    loader = next(iter([*package.glob(".libs/libOpenCL*"), *package.parent.glob("pyopencl.libs/libOpenCL*")]), None)
    linking = [loader, f"-Wl,-rpath,{loader.parent}"] if loader else ["-l:libOpenCL.so.1"]
    for name, words in (("linked", linking), ("late", [f'-DLOADER="{loader or "libOpenCL.so.1"}"', "-ldl"])):
        subprocess.run(["cc", PROGRAMS / "sparse.c", "-o", folder / name, *words], check=True)
    return folder


@pytest.fixture
def recorder(project, monkeypatch):
    monkeypatch.chdir(project)
    with store.spool() as spool:
        yield Recorder(spool)
