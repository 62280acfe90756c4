"""The text of `model_new.py`."""

import re
from collections.abc import Mapping, Sequence

from modelblaster.engine.model.graph import Ref
from modelblaster.engine.model.output.functions import Functions
from modelblaster.engine.model.output.spelling import WIDTH, Invocation, literal, quoted, tupled
from modelblaster.engine.model.problem import Interface
from modelblaster.engine.model.program import Program

_HEAD = '''\
"""{about}"""

import runpy
from pathlib import Path
{imports}
HERE = Path(__file__).resolve().parent
_loader = runpy.run_path(str(HERE / "runtime" / "load.py"))
original = _loader["load_original"](HERE, {original})
'''
_UNCHANGED = """

class WithoutKernels:
    def why_fallback(self, /, *args, **kwargs):
        return "it has no kernels"
{refresh}

class ModelNew(original.Model, WithoutKernels):
    pass
"""
_REFRESH = '''
    def refresh(self):
        """Nothing is kept between calls."""
'''
_ACCELERATED = '''\
runtime = _loader["load_runtime"](HERE)


{functions}


{flatten}
    """The tensors of a call, and its other values, in the order of the plan."""
    return {tensors}, {values}


PLAN = runtime.Plan(
{plan}
)


class ModelNew(runtime.Accelerated, original.Model, plan=PLAN):
{forward}
{check}
{fallback}
{run}
'''


def unchanged_text(original: str, interface: Interface) -> str:
    about = "The original model, as it is: nothing faster was found. Written by ModelBlaster."
    body = _UNCHANGED.format(refresh=_REFRESH * ("refresh" not in interface.structure))
    return _HEAD.format(about=about, imports="", original=quoted(original)) + body


def accelerated_text(
    original: str, program: Program, interface: Interface, functions: Functions, device: str, cuda_graph: bool
) -> str:
    device = re.sub(r"[^\w ()@.,+-]", "", device)
    about = (
        f"The original model with faster kernels, for {device}. Written by ModelBlaster.\n\n"
        "A call that differs from those that were verified runs the original's `forward`; `why_fallback` says why.\n"
    )
    parameters, arguments = ([each] if each else [] for each in (interface.parameters, interface.arguments))
    plan = _plan(program, interface, functions, cuda_graph)
    body = _ACCELERATED.format(
        functions="\n\n\n".join(filter(None, [functions.setup, functions.steps])),
        flatten=_wrapped(Invocation("def flatten", parameters, ":"), 0),
        tensors=tupled(list(interface.tensors)),
        values=tupled(list(interface.values)),
        plan="\n".join(f"    {each}," for each in plan),
        forward=_wrapped(Invocation("def forward", ["self", *parameters], ":"), 1),
        check=_wrapped(Invocation("if self.why_fallback", arguments, ":"), 2),
        fallback=_wrapped(Invocation("return super().forward", arguments), 3),
        run=_wrapped(Invocation("return self._run_steps", arguments), 2),
    )
    imports = "\nimport torch\n" + "import torch.nn.functional as F\n" * bool(re.search(r"\bF\.", body))
    return _HEAD.format(about=about, imports=imports, original=quoted(original)) + body


def _plan(program: Program, interface: Interface, functions: Functions, cuda_graph: bool) -> list[str]:
    inputs = {name: f"({each.shape}, torch.{each.dtype})" for name, each in interface.tensors.items()}
    optional = {
        "values": interface.values and _dictionary("values", interface.values),
        "constructor": interface.constructor and _dictionary("constructor", interface.constructor),
        "setup": functions.setup and "setup",
        "nest": _nest(program, interface.result),
        "buffers": functions.buffers and str(list(functions.buffers)),
        "cuda_graph": cuda_graph and "True",
    }
    given = [f"{name}={value}" for name, value in optional.items() if value]
    return ["HERE", "steps", "flatten", f"inputs={_dictionary('inputs', inputs)}", *given]


def _nest(program: Program, result: str) -> str:
    """Empty for a lone tensor."""
    names = {at: f"out{at}" for at, each in enumerate(program.outputs) if isinstance(each, Ref)}
    text = result.format(*(names.get(at) or literal(each) for at, each in enumerate(program.outputs)))
    return (
        ""
        if text == "out0" and len(names) == 1
        else f"{' '.join(['lambda', ', '.join(names.values())]).strip()}: {text}"
    )


def _dictionary(lead: str, items: Mapping[str, str]) -> str:
    entries: Sequence[str] = [f"{quoted(name)}: {value}" for name, value in items.items()]
    if len(text := f"{{{', '.join(entries)}}}") + len(lead) + 6 <= WIDTH:
        return text
    return "{\n" + "".join(f"        {each},\n" for each in entries) + "    }"


def _wrapped(call: Invocation, depth: int) -> str:
    return "\n".join(call.lines(indent="    " * depth))
