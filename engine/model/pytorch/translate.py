"""From an `ExportedProgram` to a `Graph`."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, InputSpec, OutputKind

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.graph import Argument, Graph, Node, Ref, Role, Source, Symbol, Tensor

# Whole, these are far faster in cuDNN and PyTorch's own kernels than their parts are.
_LIBRARY_ONLY = ("scaled_dot_product_attention", "lstm", "gru", "rnn_tanh", "rnn_relu")
_ROLES = {InputKind.PARAMETER: Role.PARAMETER, InputKind.BUFFER: Role.BUFFER, InputKind.CONSTANT_TENSOR: Role.ATTRIBUTE}


def translate(exported: torch.export.ExportedProgram, *, has_libraries: bool) -> Graph:
    table = torch.export.default_decompositions().materialize()
    if has_libraries:
        table = {op: how for op, how in table.items() if op.name().split("::")[1].split(".")[0] not in _LIBRARY_ONLY}
    origins = {node.name: node.target for node in exported.graph.nodes}
    with torch.backends.mkldnn.flags(enabled=False):
        program = exported.run_decompositions(table)
    signature = program.graph_signature
    every = list(program.graph.nodes)
    tensors = {each.name: _tensor(value) for each in every if isinstance(value := each.meta.get("val"), torch.Tensor)}
    sources = [_source(program, spec) for spec in signature.input_specs if spec.arg.name in tensors]
    nodes = [_node(each, origins) for each in every if each.op == "call_function" and each.target is not operator.getitem]
    named = {each.path: each.name for each in sources}
    leaves = list(zip(signature.output_specs, map(_argument, every[-1].args[0]), strict=True))
    outputs = tuple(leaf for spec, leaf in leaves if spec.kind is OutputKind.USER_OUTPUT)
    updates = tuple((named[spec.target], leaf.name) for spec, leaf in leaves if spec.target and isinstance(leaf, Ref))
    return Graph(tuple(sources), tuple(each for each in nodes if any(each.results)), tensors, outputs, updates)


def _tensor(value: torch.Tensor) -> Tensor:
    return Tensor(tuple(map(int, value.shape)), str(value.dtype).removeprefix("torch."))


def _source(program: torch.export.ExportedProgram, spec: InputSpec) -> Source:
    name, path = spec.arg.name, spec.target or spec.arg.name
    if spec.kind is InputKind.CONSTANT_TENSOR and "lifted_tensor" in path:
        return Source(name, Role.LITERAL, path, tuple(program.constants[path].flatten().tolist()))
    return Source(name, _ROLES.get(spec.kind, Role.INPUT), path)


def _node(node: torch.fx.Node, origins: dict[str, Any]) -> Node:
    op = node.target
    if not isinstance(op, torch._ops.OpOverload):
        raise InputError(f"the model uses `{getattr(op, '__name__', op)}`, which is not an operation on tensors")
    schema = op._schema.arguments
    given = dict(zip((each.name for each in schema), node.args, strict=False)) | node.kwargs
    args = {each.name: _argument(given.get(each.name, each.default_value)) for each in schema}
    group = next((each.name for each in node.meta.get("from_node", ())), node.name)
    origin = origins.get(group, op)
    return Node(
        str(op),
        args,
        _results(node),
        origin=getattr(origin, "__name__", "").partition(".")[0].strip("_"),
        group=group,
        module=next(reversed(node.meta.get("nn_module_stack", {}).values()), ("",))[0],
        keywords=tuple(each.name for each in schema if each.kwarg_only),
        is_random=torch.Tag.nondeterministic_seeded in op.tags,
    )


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
    raise InputError(f"the model passes a {type(value).__name__} to an operation, which cannot be exported")
