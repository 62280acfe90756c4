import shutil
from pathlib import Path

import pytest

from modelblaster.targets.home import cache_dir
from tests.cli.conftest import cli, executable  # noqa: F401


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
    shutil.copytree(Path(__file__).with_name("programs"), tmp_path, dirs_exist_ok=True)
    return tmp_path
