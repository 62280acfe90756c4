"""From an `ExportedProgram` to a `Graph`."""

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, InputSpec, OutputKind

from modelblaster.engine.model.graph import Argument, Graph, Node, Ref, Role, Source, Symbol, Tensor
from modelblaster.engine.model.problem import NotExportableError
from modelblaster.engine.model.pytorch.decompositions import decompositions
from modelblaster.engine.model.pytorch.recurrent import aten_name

_ROLES = {InputKind.PARAMETER: Role.PARAMETER, InputKind.BUFFER: Role.BUFFER}
_LARGEST_LITERAL = 1 << 18

INSIDE = "model"  # the attribute of the exported module that holds the user's


def translate(
    exported: torch.export.ExportedProgram, inputs: Sequence[str], attributes: Collection[str], *, has_libraries: bool
) -> Graph:
    """`inputs` are the expressions of its arguments, and `attributes` the buffers that only pose as such."""
    origins = {node.name: node.target for node in exported.graph.nodes}
    program = exported.run_decompositions(decompositions(has_libraries))
    signature = program.graph_signature
    every = list(program.graph.nodes)
    tensors = {each.name: tensor_of(value) for each in every if isinstance(value := each.meta.get("val"), torch.Tensor)}
    paths = dict(zip(map(str, signature.user_inputs), inputs, strict=True))
    sources = [_source(program, spec, paths, attributes) for spec in signature.input_specs]
    calls = [each for each in every if each.op == "call_function" and each.target is not operator.getitem]
    nodes = [node for each in calls if any((node := _node(each, origins)).results)]
    named = {spec.target or spec.arg.name: spec.arg.name for spec in signature.input_specs}
    leaves = list(zip(signature.output_specs, map(_argument, every[-1].args[0]), strict=True))
    outputs = tuple(leaf for spec, leaf in leaves if spec.kind is OutputKind.USER_OUTPUT)
    updates = tuple((named[spec.target], leaf.name) for spec, leaf in leaves if spec.target and isinstance(leaf, Ref))
    return Graph(tuple(sources), tuple(nodes), tensors, outputs, updates)


def tensor_of(value: torch.Tensor) -> Tensor:
    if value.layout is not torch.strided:
        raise NotExportableError("the model uses a sparse tensor")
    if not all(isinstance(each, int) for each in value.shape):
        raise NotExportableError("the shape of a tensor depends on the values of the input")
    return Tensor(tuple(value.shape), str(value.dtype).removeprefix("torch."))


def _source(
    program: torch.export.ExportedProgram, spec: InputSpec, inputs: Mapping[str, str], attributes: Collection[str]
) -> Source:
    name = spec.arg.name
    if spec.kind is InputKind.USER_INPUT:
        return Source(name, Role.INPUT, inputs[name])
    path = str(spec.target).removeprefix(f"{INSIDE}.")
    if spec.kind in _ROLES:
        return Source(name, Role.ATTRIBUTE if path in attributes else _ROLES[spec.kind], path)
    # Written out in `forward`, or kept in a global or a list: no attribute leads to it.
    value = program.constants.get(str(spec.target))
    if not isinstance(value, torch.Tensor) or value.numel() > _LARGEST_LITERAL or value.is_complex():
        raise NotExportableError("the model uses a large tensor or an object that is not an attribute of a module")
    return Source(name, Role.LITERAL, name, tuple(value.flatten().tolist()))


def _node(node: torch.fx.Node, origins: dict[str, Any]) -> Node:
    op = node.target
    if not isinstance(op, torch._ops.OpOverload):
        raise NotExportableError(
            f"the model uses `{getattr(op, '__name__', op)}`, which is not an operation on tensors"
        )
    if isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool):
        raise NotExportableError("the model makes a Python number of a tensor's value")
    schema = op._schema.arguments
    given = dict(zip((each.name for each in schema), node.args, strict=False)) | node.kwargs
    args = {each.name: _argument(given.get(each.name, each.default_value)) for each in schema}
    group = next((each.name for each in node.meta.get("from_node", ())), node.name)
    origin = origins.get(group, op)
    return Node(
        aten_name(op),
        args,
        _results(node),
        origin=getattr(origin, "__name__", "").partition(".")[0].strip("_"),
        group=group,
        module=next(reversed(node.meta.get("nn_module_stack", {}).values()), ("",))[0].partition(".")[2],
        keywords=tuple(each.name for each in schema if each.kwarg_only),
        is_random=torch.Tag.nondeterministic_seeded in op.tags and not _drops_nothing(args),
    )


def _drops_nothing(args: Mapping[str, Argument]) -> bool:
    """Attention and recurrent layers count as random for their dropout alone."""
    return args.get("train") is False or 0 in (args.get("dropout_p"), args.get("dropout"))


def _results(node: torch.fx.Node) -> tuple[str | None, ...]:
    if not isinstance(value := node.meta.get("val"), Sequence):
        return (node.name if isinstance(value, torch.Tensor) else None,)
    taken = {user.args[1]: user.name for user in node.users if user.users}
    return tuple(taken.get(at) for at in range(len(value)))


def _argument(value: Any) -> Argument:
    if isinstance(value, torch.fx.Node):
        return Ref(value.name)
    if isinstance(value, list | tuple):
        return tuple(map(_argument, value))
    if isinstance(value, torch.device):
        return Symbol("device")
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return Symbol(str(value).removeprefix("torch."))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise NotExportableError(f"the model passes a {type(value).__name__} to an operation, which cannot be exported")
