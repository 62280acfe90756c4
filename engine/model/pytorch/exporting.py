"""Gets a model through torch.export, past the refusals that can be got past."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from modelblaster.engine.model.graph import Graph, Ref, Role
from modelblaster.engine.model.output.runtime.structure import describe
from modelblaster.engine.model.problem import Interface, NotExportableError
from modelblaster.engine.model.pytorch import calling
from modelblaster.engine.model.pytorch.calling import Call, leaves_of
from modelblaster.engine.model.pytorch.carrying import carried
from modelblaster.engine.model.pytorch.recurrent import KeptWhole
from modelblaster.engine.model.pytorch.subject import Subject, attributes_of, one_line, run, state_of, unchanged
from modelblaster.engine.model.pytorch.translate import INSIDE, tensor_of, translate
from modelblaster.engine.model.pytorch.watching import Watch

_DATA_DEPENDENT = "what it does, or the shape of a tensor, depends on the values of its input"
_DATA: Any = torch.Tensor.data


@dataclass(frozen=True)
class Rehearsal:
    """What eager calls show. Only they use the device: the tracing that follows has no data."""

    interface: Interface
    call: Call
    paths: list[str]  # of the call's tensors
    numbers: list[str | None]  # for each leaf of the result that is not a tensor, its expression


def export(subject: Subject) -> tuple[Graph, Interface]:
    """Raises `InputError` if the model does not run, and `NotExportableError` if it only cannot be exported."""
    return trace(subject, rehearse(subject))


def rehearse(subject: Subject) -> Rehearsal:
    model, call = subject.model, subject.inputs(subject.seed)
    structure, weights = describe(model), _versions(model)
    with subject.blamed():
        result, story = _watched(subject, call)
    signature = calling.signature_of(model.forward)
    interface = Interface(
        parameters=str(signature)[1:-1],
        arguments=calling.passing_on(signature),
        constructor=_constructor(subject),
        training=tuple(each.training for each in model.modules()),
        structure=structure,
        local_files=subject.local_files(),
    )
    with _attaching(interface):
        parts = dict(calling.parts_of(signature, call))
        tensors = {path: each for path, each in parts.items() if isinstance(each, torch.Tensor)}
        if changed := [path for path, version in _versions(model).items() if version != weights.get(path)]:
            raise NotExportableError(f"`forward` changes the parameter `{changed[0]}`")
        interface = replace(
            interface,
            assigned=carried(subject, call, structure),
            values={path: each for path, each in parts.items() if isinstance(each, str)},
            tensors={path: tensor_of(each) for path, each in tensors.items()},
            result=calling.template_of(result, subject.module),
            any_mode=_ignores_mode(subject, call, story, structure),
        )
    paths = {id(each): path for path, each in tensors.items()}
    numbers = [None if isinstance(leaf, torch.Tensor) else path for path, leaf in leaves_of(result).items()]
    return Rehearsal(interface, call, [paths[id(each)] for each in call.tensors], numbers)


def trace(subject: Subject, rehearsal: Rehearsal) -> tuple[Graph, Interface]:
    with _attaching(rehearsal.interface):
        graph = _graph(subject, rehearsal.call, rehearsal.paths)
        updated = dict(graph.updates)  # through `.data`, which the rehearsal does not see
        if changed := [each.path for each in graph.sources if each.role is Role.PARAMETER and each.name in updated]:
            raise NotExportableError(f"`forward` changes the parameter `{changed[0]}`")
        for path, output in zip(rehearsal.numbers, graph.outputs, strict=True):
            if path and isinstance(output, Ref):
                raise NotExportableError(f"`{path}` is a Python number that depends on the values of the input")
    return graph, rehearsal.interface


@contextmanager
def _attaching(interface: Interface) -> Iterator[None]:
    try:
        yield
    except NotExportableError as error:
        raise NotExportableError(str(error), interface) from error


class _Flat(nn.Module):
    """Takes and returns only leaves, so that the user's containers need not be known to torch.export."""

    def __init__(self, model: nn.Module, call: Call, *, has_libraries: bool) -> None:
        super().__init__()
        self.add_module(INSIDE, model)
        self._call, self._has_libraries = call.holding, has_libraries

    def forward(self, *tensors: torch.Tensor) -> tuple[Any, ...]:
        call, model = self._call(tensors), getattr(self, INSIDE)
        held = [(each._buffers, name, old) for each in model.modules() for name, old in each._buffers.items()]
        with KeptWhole() if self._has_libraries else nullcontext(), _Traceable():
            leaves = tuple(leaves_of(model(*call.args, **call.kwargs)).values())
        # torch.export overlooks an assignment to a submodule's buffer, but not a copy into it.
        assigned = [(table, name, old) for table, name, old in held if old is not None and table.get(name) is not old]
        if assigned:
            leaves = tuple(each.clone() if isinstance(each, torch.Tensor) else each for each in leaves)
        for (table, name, old), new in zip(assigned, [_successor(*each) for each in assigned], strict=True):
            table[name] = old.copy_(new)
        return leaves


def _successor(table: dict[str, Any], name: str, old: torch.Tensor) -> torch.Tensor:
    new = table.get(name)
    if not isinstance(new, torch.Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
        raise NotExportableError(f"`forward` gives `self.{name}` another shape or type")
    return new.clone()


class _Traceable(TorchFunctionMode):
    """`item()` mostly feeds more arithmetic, where a tensor of no dimensions serves as well. `.data` is `detach()`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.item or func is torch.ops.aten.item.default:
            return args[0].reshape(()).clone()
        if func == _DATA.__get__:
            return args[0].detach()
        if func == _DATA.__set__:  # which no graph would show
            raise NotExportableError("`forward` assigns to a tensor's `.data`")
        return func(*args, **(kwargs or {}))


def _graph(subject: Subject, call: Call, paths: list[str]) -> Graph:
    try:
        # With cuDNN, a recurrent layer asks for the addresses of weights that have none while it is traced.
        with _attributes_as_buffers(subject.model) as attributes, torch.backends.cudnn.flags(enabled=False):
            flat = _Flat(subject.model, call, has_libraries=subject.has_libraries)
            exported = torch.export.export(flat, tuple(call.tensors), strict=False)
            return translate(exported, paths, attributes, has_libraries=subject.has_libraries)
    except NotExportableError:
        raise
    except Exception as error:
        cause = _DATA_DEPENDENT if "DataDependent" in type(error).__name__ else one_line(error)
        raise NotExportableError(f"torch.export refuses {subject.place(error)}: {cause}") from error


@contextmanager
def _attributes_as_buffers(model: nn.Module) -> Iterator[set[str]]:
    """torch.export lets `forward` change a buffer, but no other tensor."""
    attributes = attributes_of(model)
    with unchanged(model):
        for path, value in attributes.items():
            owner, _, name = path.rpartition(".")
            module = model.get_submodule(owner)
            del vars(module)[name]
            module._buffers[name] = value
        yield set(attributes)


def _watched(subject: Subject, call: Call) -> tuple[Any, list[str]]:
    """The result, and the operations that made it."""
    given, state = call.map(torch.clone), state_of(subject.model)
    with Watch() as watch:
        result, _ = run(subject.model, state, given, subject.seed)
    return result, watch.story


def _ignores_mode(subject: Subject, call: Call, story: list[str], structure: dict[str, str]) -> bool:
    model = subject.model
    if len({each.training for each in model.modules()}) > 1:
        return False
    try:
        with unchanged(model):
            model.train(not model.training)
            if is_same := _watched(subject, call)[1] == story:
                carried(subject, call, structure)  # as a count of training steps, or a layer that is dropped by chance
            return is_same
    except Exception:
        return False


def _versions(model: nn.Module) -> dict[str, int]:
    return {path: each._version for path, each in model.named_parameters()}


def _constructor(subject: Subject) -> dict[str, str]:
    try:
        bound = inspect.signature(subject.module.Model).bind(*subject.constructor_arguments())
    except (TypeError, ValueError):
        return {}
    bound.apply_defaults()
    return {name: text for name, value in bound.arguments.items() if (text := calling.literal(value)) is not None}
