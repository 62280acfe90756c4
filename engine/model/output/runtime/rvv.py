"""Builds and runs the C program beside it: natively on a RISC-V machine, and elsewhere under qemu.

RVV_CC names another clang. RVV_VLEN sets the emulator's vector length in bits, and asks for the emulator on any host.
"""

import importlib
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path

import torch

from modelblaster.engine.model.output.runtime.cache import cached
from modelblaster.targets.rvv.truncation import for_emulator


class CProgram:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._manifest = json.loads((folder / "stages.json").read_text(encoding="utf-8"))

    def run(self, stage: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """From the storages that a stage takes to those that it gives, flat."""
        own, vlen = self._manifest["stages"][stage], os.environ.get("RVV_VLEN")
        is_native = platform.machine() == "riscv64" and not vlen
        launcher = [] if is_native else _emulator(int(vlen or self._manifest["vlen"]))
        with tempfile.TemporaryDirectory() as directory:
            self.save(Path(directory), {name: tensors[name] for name in own["takes"]})
            program = Path(directory, "model")
            program.write_bytes(self._binary)
            program.chmod(0o700)
            _run([*launcher, str(program), directory, stage], f"the stage `{stage}` failed")
            return {name: self._load(Path(directory), name) for name in own["gives"]}

    def save(self, directory: Path, tensors: Mapping[str, torch.Tensor]) -> None:
        """Writes those of the storages that the program reads, as its files. Each is flat, or else row-major."""
        directory.mkdir(parents=True, exist_ok=True)
        for name, tensor in tensors.items():
            if name in self._manifest["tensors"]:
                tensor.detach().cpu().reshape(-1).numpy().tofile(directory / self._manifest["tensors"][name]["file"])

    def cycles(self) -> list[float]:
        """For each step, as seconds at 1 GHz; 0 for one that stays in PyTorch. `rvv:native` gives real seconds."""
        # By name, so that it is not copied with this file: only the estimates need ModelBlaster to be installed.
        profile = importlib.import_module("modelblaster.engine.model.output.c_program_cycles").profile
        steps = self._manifest["steps"]
        runs = [(name, self._kernel(name).read_text(encoding="utf-8"), sizes) for name, sizes in filter(None, steps)]
        found = iter(profile(runs, self._manifest["device"]))
        return [next(found) if each else 0.0 for each in steps]

    def _kernel(self, name: str) -> Path:
        return self._folder / "kernels" / f"{name}.c"

    def _load(self, directory: Path, name: str) -> torch.Tensor:
        storage = self._manifest["tensors"][name]
        data, dtype = bytearray((directory / storage["file"]).read_bytes()), getattr(torch, storage["dtype"])
        return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)

    @cached_property
    def _binary(self) -> bytes:
        """As the Makefile builds it, but for a detour round the conversions on which qemu 7.2 aborts."""
        compiler = (os.environ.get("RVV_CC") or self._manifest["compiler"], *self._manifest["flags"])
        version = _run([compiler[0], "--version"], "the compiler does not start")
        sources = [self._folder / "main.c", self._folder / "model.c", *map(self._kernel, self._manifest["kernels"])]

        def compiled(source: Path) -> bytes:
            texts = [each.read_bytes() for each in (source, *sorted(source.parent.glob("*.h")))]
            return cached([version, *compiler, platform.machine(), *texts], lambda: _compiled(compiler, source))

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compiled, sources))
        return _linked(compiler, objects)


def _compiled(compiler: Sequence[str], source: Path) -> bytes:
    assembly = _run([*compiler, "-S", str(source), "-o", "-"], f"{source.name} does not compile")
    runnable = assembly if platform.machine() == "riscv64" else for_emulator(assembly)
    with tempfile.TemporaryDirectory() as directory:
        result = Path(directory, "object.o")
        _run([*compiler, "-c", "-x", "assembler", "-", "-o", str(result)], f"{source.name} does not assemble", runnable)
        return result.read_bytes()


def _linked(compiler: Sequence[str], objects: Sequence[bytes]) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        paths, result = [Path(directory, f"{number}.o") for number in range(len(objects))], Path(directory, "model")
        for path, content in zip(paths, objects, strict=True):
            path.write_bytes(content)
        _run([*compiler, "-static", "-fuse-ld=lld", *map(str, paths), "-lm", "-o", str(result)], "it does not link")
        return result.read_bytes()


@cache
def _emulator(vlen: int) -> list[str]:
    """Agnostic lanes are overwritten, so that code which relies on them shows."""
    qemu = shutil.which("qemu-riscv64") or shutil.which("qemu-riscv64-static") or "qemu-riscv64"
    version = re.search(r"version (\d+)\.(\d+)", _run([qemu, "--version"], "qemu does not start"))
    halves = "zfh=true,zvfh=true" if version and tuple(map(int, version.groups())) >= (8, 1) else "Zfh=true"
    return [qemu, "-cpu", f"rv64,v=true,vext_spec=v1.0,vlen={vlen},{halves},rvv_ta_all_1s=true,rvv_ma_all_1s=true"]


def _run(command: Sequence[str], failure: str, given: str = "") -> str:
    try:
        done = subprocess.run(command, input=given, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise RuntimeError(f"cannot start {command[0]}, which this model needs: {error.strerror}") from None
    if done.returncode:
        lines = done.stderr.splitlines() or [f"status {done.returncode}"]
        raise RuntimeError(f"{failure}: {next((each for each in lines if 'error' in each), lines[0])}")
    return done.stdout
