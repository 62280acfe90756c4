"""The packages that the worker needs on a host, and this machine's two sources of them."""

import asyncio
import re
import sys
import tarfile
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import BinaryIO

from packaging.requirements import Requirement

from modelblaster.targets.remote.shell import last_line

MODULES = {
    "numpy": "numpy",
    "platformdirs": "platformdirs",
    "pydantic": "pydantic",
    "pyopencl": "pyopencl",
    "tree-sitter": "tree_sitter",
    "tree-sitter-cpp": "tree_sitter_cpp",
    "cuda-bindings": "cuda.bindings.driver",
}
PIP_INSTALL = ("-m", "pip", "install", "--only-binary=:all:", "--no-input", "--retries=1", "--quiet", "--no-compile")
_OLDEST_CUDA = 12


def needed(cuda: int) -> list[Requirement]:
    """In the versions that this package asks for. NVRTC may be no newer than the driver, whose major is `cuda`."""
    ours = map(Requirement, metadata.requires("modelblaster") or ())
    wanted = [each for each in ours if each.name in MODULES and not each.marker]
    if cuda >= _OLDEST_CUDA:
        parts = "nvrtc,cudart,cccl," + ("nvcc" if cuda == 12 else "crt")
        wanted += map(Requirement, (f"cuda-bindings=={cuda}.*,>=12.8", f"cuda-toolkit[{parts}]=={cuda}.*"))
    return wanted


def installed_files(requirements: Sequence[Requirement]) -> list[tuple[str, Path]]:
    """Of those and all that they need, by their names in site-packages. Raises `LookupError` if one is not here."""
    files, pending, seen = dict[str, Path](), list(requirements), set[str]()
    while pending:
        wanted = pending.pop()
        try:
            found = metadata.distribution(wanted.name)
        except metadata.PackageNotFoundError:
            found = None
        if not found or not found.files or not wanted.specifier.contains(found.version, prereleases=True):
            raise LookupError(f"this machine has no {wanted.name}{wanted.specifier} to copy")
        if str(wanted) not in seen:
            seen.add(str(wanted))
            wanted_parts = (each for each in found.files if {"..", "__pycache__", "tests"}.isdisjoint(each.parts))
            files |= {str(each): Path(each.locate()) for each in wanted_parts}
            for each in map(Requirement, found.requires or ()):
                if not each.marker or any(each.marker.evaluate({"extra": name}) for name in wanted.extras or [""]):
                    pending.append(each)
    return [(name, path) for name, path in files.items() if path.is_file()]


async def download(wanted: Sequence[str], folder: Path, version: str, machine: str, glibc: str) -> str:
    """Unpacks wheels for another Linux into `folder`. Gives pip's complaint, if it fails."""
    if not (minor := re.match(r"2\.(\d+)", glibc)):
        return "it only fetches for Linux with glibc"
    platforms = ["manylinux2014", *(f"manylinux_2_{each}" for each in range(17, int(minor[1]) + 1))]
    options = [f"--target={folder}", f"--python-version={version}", *(f"--platform={p}_{machine}" for p in platforms)]
    pipe = asyncio.subprocess.PIPE
    pip = await asyncio.create_subprocess_exec(
        sys.executable, "-P", *PIP_INSTALL, *options, *wanted, stdout=pipe, stderr=asyncio.subprocess.STDOUT
    )
    try:
        output, _ = await pip.communicate()
    except asyncio.CancelledError:
        pip.kill()
        raise
    return complaint(output.decode(errors="replace")) if pip.returncode else ""


def complaint(output: str) -> str:
    """Notices about pip's own version come after its error."""
    errors = re.findall(r"^ERROR: (.+)", output, re.MULTILINE)
    return last_line(errors[-1] if errors else output) or "it failed"


def write_archive(files: Iterable[tuple[str, Path]], stream: BinaryIO) -> None:
    with tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
        for name, path in files:
            archive.add(path, name)
