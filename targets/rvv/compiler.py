"""Builds a file's functions and the harness into one static program."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from modelblaster.targets.compiler_log import build_error
from modelblaster.targets.device import Device
from modelblaster.targets.errors import BuildError, DeviceError
from modelblaster.targets.headers import write_headers
from modelblaster.targets.plan import Program, Source
from modelblaster.targets.rvv.cores import EXTENSIONS
from modelblaster.targets.rvv.shim import STAND_IN, Shim
from modelblaster.targets.rvv.splitting import splitting_copy
from modelblaster.targets.rvv.thunks import COMPLEX, CPLUSPLUS, thunks
from modelblaster.targets.rvv.toolchain import TRIPLE, Llvm, is_riscv_host, llvm_labelled
from modelblaster.targets.rvv.truncation import for_emulator

_MOST_ATTEMPTS = 24
_FOR_HARDWARE = "for hardware"  # among the symbols: where in the binary a second program starts
_DIAGNOSTICS = ("-w", "-ferror-limit=0", "-fmacro-backtrace-limit=0", "-fno-caret-diagnostics")
# A project's assertions end in a function of another file, for which the C library's will do.
_STOPPING = re.compile(r"undefined symbol: (\w*(?:abort|panic|fatal|assert_fail)\w*)$", re.MULTILINE)
_VECTOR_SPILL = re.compile(r"^\s*vs(\d)r\.v\b.*Spill", re.MULTILINE)


class Clang:
    def __init__(self, llvm: Llvm, extensions: Sequence[str], core: str | None) -> None:
        """Without a core, the code is for this host, or for a board."""
        self._llvm, self._core = llvm, core
        self._command = [llvm.clang, f"--target={TRIPLE}", "-march=" + "_".join(["rv64gcv", *extensions])]

    @classmethod
    def of(cls, device: Device) -> Self:
        extensions = [each for each in EXTENSIONS if each in device.features]
        return cls(llvm_labelled(device.compiler), extensions, device.architecture if device.estimated else None)

    def compile(self, source: Source) -> Program:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            assembly = self._assembly(source, folder)
            runnable = for_emulator(assembly) if self._core or not is_riscv_host() else assembly
            binary, symbols = self._linked(runnable, folder), {}
            if not self._core and runnable != assembly:  # a board must not be timed with the emulator's detour
                binary, symbols = binary + self._linked(assembly, folder), {_FOR_HARDWARE: str(len(binary))}
            spilt = sum(map(int, _VECTOR_SPILL.findall(assembly))) * 16  # at the least VLEN
            reports = {entry: {"spill_bytes": spilt} for entry in source.entries}
            return Program(source, binary, symbols, reports)

    def _linked(self, assembly: str, folder: Path) -> bytes:
        (folder / "kernel.s").write_text(assembly)
        (folder / "splitting.s").write_text(splitting_copy(assembly))
        (folder / "harness.o").write_bytes(self._harness)
        linking = ("-static", f"--ld-path={self._llvm.linker}", "-Wl,--gc-sections,--threads=1")
        options = [*linking, "kernel.s", "splitting.s", "harness.o", "-lm", "-o", "program"]
        if stopping := _STOPPING.findall(log := self._errors(options, folder)):
            log = self._errors([*options, *(f"-Wl,--defsym={name}=abort" for name in stopping)], folder)
        if log:
            raise _link_error(log)
        return (folder / "program").read_bytes()

    def _assembly(self, source: Source, root: Path) -> str:
        folder = write_headers(source, root / "source")
        (folder / "kernel.c").write_text(source.text + "\n" + thunks(source.entries))
        # -fgnu89-inline gives a plain `inline` function a definition to call.
        language = ("-fno-exceptions",) if CPLUSPLUS in source.flags else ("-fgnu89-inline",)
        options = ["-O3", *language, *(flag for flag in source.flags if not flag.startswith("-I")), *_DIAGNOSTICS]
        options += ["-Dmain=modelblaster_main", "-ffunction-sections", "-fdata-sections", "-I.", "-include", "shim.h"]
        shim, logs = Shim(), list[str]()
        while len(logs) < _MOST_ATTEMPTS and (not logs or shim.learn(logs[-1])):
            (folder / "shim.h").write_text(shim.text)
            for path in ((folder / name).resolve() for name in shim.absent):
                if path.is_relative_to(root.resolve()):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(STAND_IN)
            if not (log := self._errors([*options, *shim.flags, "-S", "kernel.c", "-o", "kernel.s"], folder)):
                return (folder / "kernel.s").read_text()
            logs.append(log)
        raise _compile_error(logs, shim)

    @cached_property
    def _harness(self) -> bytes:
        with tempfile.TemporaryDirectory() as name:
            harness = Path(__file__).with_name("harness.c")
            # Scalar code only, so that the vector registers hold what the harness means them to.
            options = ("-O1", "-fno-builtin", "-c", str(harness), "-o", "harness.o")
            if log := self._errors(options, Path(name)):
                raise DeviceError(f"{self._llvm.label} cannot build the harness: {build_error(log, log)}")
            return Path(name, "harness.o").read_bytes()

    def _errors(self, options: Sequence[str], folder: Path) -> str:
        """Empty if the compiler succeeds."""
        command = [*self._command, *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        return (done.stderr or f"clang ended with status {done.returncode}") if done.returncode else ""


def for_hardware(program: Program) -> bytes:
    """The program just as it was compiled, where the emulator needs another."""
    return program.binary[int(program.symbols.get(_FOR_HARDWARE, 0)) :]


def _compile_error(logs: Sequence[str], shim: Shim) -> BuildError:
    """From the attempt that came nearest. One that stopped at a missing header saw too little to count."""
    log = min(reversed(logs), key=lambda each: ("fatal error: " in each, each.count(": error: ")))
    return BuildError(COMPLEX if COMPLEX in log else f"{build_error(log, log)}{shim.remark}", log)


def _link_error(log: str) -> BuildError:
    if names := re.findall(r"undefined symbol: (.+)", log):
        return BuildError(f"it needs `{names[0]}`, which neither the file nor its headers define", log)
    return build_error(log, log)
