import os
import shutil
from pathlib import Path

import pytest

from tests.cli.conftest import cli, executable  # noqa: F401
from tests.lsp.conftest import editor  # noqa: F401
from tests.remote.sshd import SSH, SSHD, Sshd


@pytest.fixture
def own_home(monkeypatch, tmp_path_factory):
    """Its own hosts and knowledge, but the cache of the other tests, which may have measured the device."""
    shared, home = Path(os.environ["MODELBLASTER_HOME"], "cache"), tmp_path_factory.mktemp("home")
    shared.mkdir(exist_ok=True)
    (home / "cache").symlink_to(shared)
    monkeypatch.setenv("MODELBLASTER_HOME", str(home))
    return home


@pytest.fixture
def start_sshd(own_home, monkeypatch, tmp_path_factory):
    if not (SSH and SSHD):
        pytest.skip("OpenSSH's client and server are not both installed")
    started = []

    def start(**options):
        started.append(sshd := Sshd(tmp_path_factory.mktemp("sshd"), **options))
        monkeypatch.setenv("PATH", sshd.path)
        return sshd

    yield start
    for sshd in started:
        sshd.close()
        shutil.rmtree(sshd.home)
