"""Builds the recorders with the machine's C compiler, once for each version of their source."""

import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language

_HERE = Path(__file__).parent
_SHARED = ("spool.c", "recorder.c")
_SOURCES = {Language.OPENCL: ("opencl.c", "opencl_entry.c"), Language.CUDA: ("cuda.c", "cuda_variables.c")}
# A recorder is never unloaded: a driver's threads and the exit handlers still point into it.
_OPTIONS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,nodelete", "-pthread")

INSTALL_COMPILER = "apt install gcc libc6-dev"


class RecorderError(Exception):
    """Nothing can be captured on this machine. The message says what is missing."""


def recorder(language: Language) -> Path:
    """The shared library that records this language's launches."""
    digest = hashlib.sha256(repr((platform.machine(), platform.libc_ver(), _OPTIONS)).encode())
    for source in sorted(_HERE.glob("*.[ch]")):
        digest.update(source.read_bytes())
    library = cache_dir() / "recorders" / f"{language}-{digest.hexdigest()[:16]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            _compile([_HERE / name for name in (*_SHARED, *_SOURCES[language])], built := Path(folder, library.name))
            built.replace(library)
    return library


def _compile(sources: list[Path], library: Path) -> None:
    if platform.system() != "Linux":
        raise RecorderError("programs can be captured only on Linux")
    compiler = next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)
    if compiler is None:
        raise RecorderError("there is no C compiler (cc, gcc or clang) to build the recorder with")
    command = [compiler, *_OPTIONS, *map(os.fspath, sources), "-o", os.fspath(library), "-ldl"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.splitlines() or [f"status {done.returncode}"]
        raise RecorderError(
            f"{compiler} cannot build the recorder: {next((e for e in lines if 'error' in e), lines[0])}"
        )
