"""A folder that stands in for a phone, with stand-ins for adb and the NDK."""

import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from modelblaster.targets.remote.adding import add_host
from modelblaster.targets.remote.transport import Setup

HERE = Path(__file__).parent
SERIAL = "R58M; touch $PHONE/owned #"  # no shell may ever read it


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def make_ndk(folder, clang):
    """`clang` is a script. Its first argument is the target."""
    toolchain = folder / "toolchains/llvm/prebuilt/linux-x86_64"
    (toolchain / "sysroot").mkdir(parents=True)
    script(toolchain / "bin/clang", clang)
    return folder


def giving(runner):
    """A compiler that gives a runner which was built before."""
    return f'while [ "$1" != -o ]; do shift; done; cp {shlex.quote(str(runner))} "$2"'


def build_vendor(compiler, library, *flags):
    subprocess.run([*compiler, "-shared", "-fPIC", *flags, HERE / "vendor.c", "-o", library], check=True)
    return library


class Phone:
    def __init__(self, root):
        self.root = root
        self.folder = root / "tmp/modelblaster"
        for folder in ("tmp", "lib"):
            (root / folder).mkdir(parents=True)
        for name, text in (("serial", SERIAL), ("state", "device"), ("calls", ""), ("pids", "")):
            self.write(name, text)
        script(root / "bin/getprop", "echo arm64-v8a")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(f"{text}\n")

    def install(self, library, name="libOpenCL.so"):
        (self.root / "lib" / name).symlink_to(library)

    async def add(self, **setup):
        host, _ = await add_host("phone", f"adb://{SERIAL}", Setup(lambda _: None, **setup))
        return host.devices[0]

    def calls(self):
        return (self.root / "calls").read_text().split()

    def processes(self):
        """Those of the sessions that its adb started."""
        sessions, found = set(map(int, (self.root / "pids").read_text().split())), []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if os.getsid(pid) in sessions and (each := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                    found.append(each)
        return found

    def unplug(self):
        """The phone hangs up on each shell's first process."""
        self.write("state", "unplugged")
        for each in self.processes():
            with suppress(OSError):
                if os.getsid(each.pid) == each.pid:
                    os.kill(each.pid, signal.SIGHUP)
