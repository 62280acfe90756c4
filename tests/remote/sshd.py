"""A real sshd on loopback behind a relay, and an `ssh` that knows it as `far`. All their files are in one folder."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from shlex import join, quote

import psutil

from modelblaster.targets.remote.board.host import STAND_IN
from modelblaster.targets.rvv.toolchain import find_qemu
from tests.remote.relay import Relay

SSH, SSHD = shutil.which("ssh"), shutil.which("sshd", path=f"{os.environ.get('PATH')}:/usr/sbin")
URL = "ssh://far"
BOARD_VLEN = 512


class Sshd:
    def __init__(self, folder: Path, *, board=False, settings=""):
        """The home at the far end has a name that no shell would leave alone."""
        self.folder, self.home, self.tmp = folder, folder / "far $home; 'x' `id`", folder / "far-tmp"
        self.root = self.home / ".cache/modelblaster/remote"
        for each in (self.home, self.tmp, folder / "bin", folder / "far-bin"):
            each.mkdir(parents=True)
        for key in ("host", "user"):
            make_key(folder / key)
        self.variables = {"HOME": self.home, "TMPDIR": self.tmp, "PATH": f"{folder}/far-bin:/usr/bin:/bin"}
        self.variables |= {name: os.environ[name] for name in ("OCL_ICD_VENDORS",) if name in os.environ}
        if board:
            self.variables[STAND_IN] = join(find_qemu().command(BOARD_VLEN, ones=False))
            self.fake("uname", 'if [ "$1" = -m ]; then echo riscv64; else echo 6.6.0; fi')
            self.fake("python3", "exit 127")
        self._start(settings)
        self.trust(folder / "host.pub")
        (folder / "config").write_text(
            f"Host far\n HostName 127.0.0.1\n Port {self.relay.port}\n HostKeyAlias far\n IdentityFile {folder}/user\n"
            f" IdentitiesOnly yes\n IdentityAgent none\n UserKnownHostsFile {folder}/known_hosts\n"
            " GlobalKnownHostsFile none\n KexAlgorithms curve25519-sha256\n"
            " StrictHostKeyChecking no\n"  # which must not count
        )
        _script(folder / "bin/ssh", f'exec {quote(SSH)} -F {quote(str(folder / "config"))} "$@"')
        self.path = f"{folder}/bin{os.pathsep}{os.environ['PATH']}"

    def trust(self, public_key):
        (self.folder / "known_hosts").write_text(f"far {public_key.read_text()}" if public_key else "")

    def fake(self, program, text):
        _script(self.folder / "far-bin" / program, text)

    def processes(self):
        return psutil.Process(self._sshd.pid).children(recursive=True)

    def close(self):
        self.relay.close()
        self._sshd.terminate()
        self._sshd.wait()

    def _start(self, settings):
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # as the system's start-up would have
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        folder, log = self.folder, self.folder / "sshd.log"
        variables = " ".join(f'"{name}={value}"' for name, value in self.variables.items())
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"PermitUserRC no\nSetEnv {variables}\n{settings}"
        )
        log.touch()
        self._sshd = subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", log], stdin=subprocess.DEVNULL)
        while "Server listening" not in log.read_text():
            assert self._sshd.poll() is None, log.read_text()
            time.sleep(0.01)
        self.relay = Relay(port)


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)


def _script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
