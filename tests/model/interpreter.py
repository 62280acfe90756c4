"""Runs graphs with PyTorch, and programs in plain C with the host's compiler, to hold one against the other."""

import ctypes
import subprocess

import torch

from modelblaster.engine.model.graph import Ref, Symbol
from modelblaster.engine.model.program import Call


def call(node, tensor_of, floats=None):
    def given(argument):
        if isinstance(argument, Symbol):
            if argument.name == "device":
                return torch.device("cpu")
            return floats if floats and argument.name == "float32" else getattr(torch, argument.name)
        if isinstance(argument, tuple):
            return [given(each) for each in argument]
        return tensor_of(argument.name) if isinstance(argument, Ref) else argument

    namespace, name, overload = node.op.split(".")
    op = getattr(getattr(getattr(torch.ops, namespace), name), overload)
    args = [given(each) for name, each in node.args.items() if name not in node.keywords]
    torch.manual_seed(0)
    found = op(*args, **{name: given(node.args[name]) for name in node.keywords})
    return dict(zip(node.results, [found] if torch.is_tensor(found) else found, strict=False))


def run_graph(graph, sources):
    tensors = dict(sources)
    for node in graph.nodes:
        tensors |= call(node, tensors.get)
    return [tensors[each.name] for each in graph.outputs if isinstance(each, Ref)] + [
        tensors[value] for _, value in graph.updates
    ]


def build(programs, folder):
    """One library for all, in which kernel `k` of program `n` is `k_n`."""
    texts = (
        kernel.text.replace(f"void {name}(", f"void {name}_{number}(").replace("#include <riscv_vector.h>", "")
        for number, program in enumerate(programs)
        for name, kernel in program.kernels.items()
    )
    (folder / "kernels.c").write_text("".join(texts))
    command = ["cc", "-O0", "-shared", "-fPIC", "-Werror", "kernels.c", "-o", "kernels.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "kernels.so"))


def run_program(program, sources, library, number=0):
    memory = {name: each.contiguous().flatten().clone() for name, each in sources.items()}
    for name, storage in program.storages.items():
        if name not in memory:
            unset = float("nan") if "float" in storage.dtype else 1
            memory[name] = torch.full([storage.size], unset, dtype=getattr(torch, storage.dtype))

    def seen(name):
        view = program.views[name]
        return memory[view.storage].as_strided(view.shape, view.strides, view.offset)

    for step in (*program.setup, *program.steps):
        if isinstance(step, Call):
            for name, result in call(step.node, seen).items():
                if name in program.storages:
                    memory[name] = result.permute(program.storages[name].order).flatten().clone()
        else:
            buffers = (ctypes.c_void_p(memory[name].data_ptr()) for name in (*step.reads, *step.writes))
            getattr(library, f"{step.kernel}_{number}")(*buffers, *(value for _, value in step.sizes))
    return [seen(each.name) for each in program.outputs if isinstance(each, Ref)] + [
        seen(value) for _, value in program.updates
    ]
