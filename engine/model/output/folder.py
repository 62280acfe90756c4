"""Writes the folder."""

import json
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.graph import Role
from modelblaster.engine.model.output.bundle import runtime_files
from modelblaster.engine.model.output.c_program import write_c_program
from modelblaster.engine.model.output.functions import Functions, write_functions
from modelblaster.engine.model.output.model_file import accelerated_text, unchanged_text
from modelblaster.engine.model.output.runtime.fingerprint import fingerprint
from modelblaster.engine.model.problem import Interface, Problem
from modelblaster.engine.model.program import Launch, Program
from modelblaster.targets.device import Device
from modelblaster.targets.language import Language

MODEL_FILE = "model_new.py"

_SUFFIXES = {Language.CUDA: ".cu", Language.OPENCL: ".cl", Language.RVV: ".c"}
_DATA = ("verified.json", "constants.json")
_OURS = ("kernels", "original", "runtime")


def kernel_file(name: str, language: Language) -> str:
    """From the folder."""
    return f"kernels/{name}{_SUFFIXES[language]}"


def write(
    folder: Path,
    program: Program | None,
    problem: Problem,
    interface: Interface,
    device: Device,
    *,
    reuse_buffers: bool = False,
    cuda_graph: bool = False,
    autotune: bool = False,
) -> None:
    """Without a program, `ModelNew` is the original under another name. What an earlier call wrote is replaced."""
    _make_room(folder, problem)
    original = _copy_original(folder, problem, interface)
    runtime = runtime_files(program.language if program else None)
    _write_all(folder / "runtime", runtime)
    if program is None:
        _write_all(folder, {MODEL_FILE: unchanged_text(original, interface)})
        return
    on_cuda = program.language is Language.CUDA
    functions = write_functions(program, list(interface.tensors), reuse_buffers, autotune and on_cuda)
    launched = dict.fromkeys(each.kernel for each in (*program.setup, *program.steps) if isinstance(each, Launch))
    _write_all(folder, {kernel_file(each, program.language): program.kernels[each].text for each in launched})
    if program.language is Language.RVV:
        write_c_program(folder, program, device, reuse_buffers)
    verified = {
        "device": _identity(device),
        "original": fingerprint(folder / "original"),
        "kernels": list(launched),
        "steps": len(program.steps),
        **_sources(program, functions),
        "assigned": interface.assigned,
        "training": None if interface.any_mode else interface.training,
        "structure": interface.structure,
    }
    if functions.constants:
        _write_all(folder, {"constants.json": json.dumps(functions.constants) + "\n"})
    text = accelerated_text(original, program, interface, functions, device.name, cuda_graph and on_cuda)
    _write_all(folder, {"verified.json": json.dumps(verified, indent=1) + "\n", MODEL_FILE: text})


def assumptions(program: Program, device: Device) -> tuple[str, ...]:
    """What `ModelNew` cannot check for itself."""
    keeps = program.setup or (device.language is Language.OPENCL and device.vendor != "pocl")
    edits = "after a weight is edited through `.data` or numpy, `refresh()` is called: not every such edit is noticed"
    return (edits,) if keeps else ()


def _make_room(folder: Path, problem: Problem) -> None:
    if any(problem.path.resolve().is_relative_to((folder / each).resolve()) for each in (*_OURS, MODEL_FILE)):
        raise InputError(f"writing to {folder} would replace {problem.path.name} itself; name another folder")
    if not (folder / "runtime/load.py").is_file():
        for each in (*_OURS, *_DATA):
            if (folder / each).exists():
                raise InputError(f"{folder / each} is in the way; name another folder")
    for each in _OURS:
        if (folder / each).exists():
            shutil.rmtree(folder / each)
    # Python takes bytecode for current if its source has the same length and second.
    for path in (*folder.glob("__pycache__/model_new.*"), *(folder / each for each in _DATA)):
        path.unlink(missing_ok=True)


def _copy_original(folder: Path, problem: Problem, interface: Interface) -> str:
    name = problem.path.name if problem.path.suffix == ".py" else "model.py"
    _write_all(folder / "original", {name: problem.text})
    beside = {each: problem.path.parent / each for each in interface.local_files if each != name}
    for target, source in (beside | {each.name: each for each in problem.attachments}).items():
        (folder / "original" / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / "original" / target)
    return f"original/{name}"


def _identity(device: Device) -> dict[str, str]:
    about = {"language": device.language, "name": device.name, "kind": device.kind, "vendor": device.vendor}
    return about | {"architecture": device.architecture, "index": device.id.rpartition(".")[2] * ("." in device.id)}


def _sources(program: Program, functions: Functions) -> dict[str, object]:
    given = [each for each in program.sources if each.role is not Role.LITERAL and each.name in functions.used]

    def paths(names: Collection[str]) -> list[str]:
        return [each.path for each in given if each.name in names]

    weights = {each.name for each in given if each.role is not Role.INPUT}
    changed = {source for source, _ in program.updates}
    return {
        "weights": paths(weights),
        "attributes": paths({each.name for each in given if each.role is Role.ATTRIBUTE} - changed),
        "folded": paths(functions.folded),
        "aligned": paths(weights.intersection(functions.launched)),
        "updated": paths(weights & changed),
        "updated_inputs": paths(changed - weights),
    }


def _write_all(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
