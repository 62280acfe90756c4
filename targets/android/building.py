"""Builds the runner with the user's NDK, once for each version of its source."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path

from modelblaster.targets.android.commands import run
from modelblaster.targets.android.tools import find_clang
from modelblaster.targets.errors import HostError
from modelblaster.targets.home import cache_dir

API_LEVEL = 24  # Android 7, the first whose adb shell passes bytes unchanged

_FOLDER = Path(__file__).parent / "runner"
_TARGETS = {
    "arm64-v8a": "aarch64-linux-android",
    "armeabi-v7a": "armv7a-linux-androideabi",
    "x86_64": "x86_64-linux-android",
    "x86": "i686-linux-android",
}
# Fused arithmetic would change the bits of a fill. Some phones have pages of 16 KiB.
_OPTIONS = ("-std=gnu11", "-O2", "-ffp-contract=off", "-fPIE", "-pie", "-pthread", "-Wl,-z,max-page-size=16384")
_SECONDS = 300.0


@cache
def version() -> str:
    digest = hashlib.sha256(repr(_OPTIONS).encode())
    for source in sorted(_FOLDER.glob("*.[ch]")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def compiler_arguments(output: Path) -> list[str]:
    sources = map(str, sorted(_FOLDER.glob("*.c")))
    return [*_OPTIONS, f'-DRUNNER_VERSION="{version()}"', *sources, "-o", str(output), "-ldl", "-lm"]


async def runner_for(abi: str, ndk: str | None) -> Path:
    """One that was built before needs no NDK."""
    if abi not in _TARGETS:
        raise HostError(f"the runner cannot be built for a phone whose ABI is {abi!r}, only for {', '.join(_TARGETS)}")
    runner = cache_dir() / "runners" / f"{abi}-{version()}"
    if runner.exists():
        return runner
    clang = find_clang(ndk)
    try:
        runner.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=runner.parent) as folder:
            built = Path(folder, runner.name)
            done = await run([str(clang), f"--target={_TARGETS[abi]}{API_LEVEL}", *compiler_arguments(built)], _SECONDS)
            if done.status:
                raise HostError(f"{clang} cannot build the runner: {done.complaint}")
            built.replace(runner)
    except OSError as error:
        raise HostError(f"cannot build the runner in {runner.parent}: {error.strerror}") from None
    return runner
