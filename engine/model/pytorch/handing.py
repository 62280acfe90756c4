"""In the caller's own process: gives a live module to the worker, and puts the kernels around it afterwards."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch import nn

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.formats.handed import handed_problem, lending
from modelblaster.engine.model.problem import Problem
from modelblaster.engine.model.pytorch.calling import Call
from modelblaster.engine.model.pytorch.candidates import load_model_new
from modelblaster.engine.model.pytorch.subject import one_line


def hand_over(model: nn.Module, args: Any, kwargs: Mapping[str, Any], folder: Path) -> tuple[Problem, str | None]:
    """The problem, and the GPU that its tensors are on."""
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise InputError(f"the model is a {type(model).__name__}, not a plain torch.nn.Module")
    if not isinstance(args, list | tuple | torch.Tensor):
        raise InputError(f"the example inputs are a {type(args).__name__}, not a list of `forward`'s arguments")
    call = Call((args,) if isinstance(args, torch.Tensor) else tuple(args), dict(kwargs)).map(
        lambda each: each.detach()
    )
    places = {each.device for each in (*call.tensors, *model.parameters(), *model.buffers())}
    if len(places) > 1 or any(each.type not in ("cpu", "cuda") for each in places):
        found = " and ".join(sorted(map(str, places)))
        raise InputError(f"the model and its inputs are on {found}: put them on the host, or on one CUDA device")
    module, inputs = folder / (re.sub(r"\W", "_", type(model).__name__) + ".pt"), folder / "example-inputs.pt"
    try:
        # It takes along classes that cannot be imported, as those of a script or a notebook.
        torch.save(model, module, pickle_module=cloudpickle)
        torch.save((call.args, call.kwargs), inputs, pickle_module=cloudpickle)
    except Exception as error:
        advice = "write it with torch.export.save, and run `modelblaster model` on that file"
        raise InputError(f"the model cannot be sent to a worker ({one_line(error)}): {advice}") from error
    return handed_problem(module, inputs), next((str(each) for each in places if each.type == "cuda"), None)


def take_back(model: nn.Module, folder: Path) -> nn.Module:
    with lending(type(model)):
        kind: Any = load_model_new(folder.absolute())
    faster: nn.Module = kind.around(model)
    return faster
