"""Values, views and calls of PyTorch, as people write them in Python."""

import json
import keyword
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from modelblaster.engine.model.graph import RECURRENT, Argument, Node, Ref, Shape, Symbol
from modelblaster.engine.model.program import Storage, View, dense_strides

WIDTH = 120

# Under `torch`, these take the arguments of their schemas.
_PUBLIC = {
    *(f"aten.{each}.default" for each in ("mm", "bmm", "addmm", "baddbmm", "mv", "dot", "cat", "topk", "cumsum")),
    *(f"aten.{each}.input" for each in RECURRENT),
}
_ALWAYS_CONTIGUOUS = {"mm", "bmm", "addmm", "mv", "dot", "rand", "randn"}
# Their results are their operand's memory, or may be.
_ALIASING = """alias as_strided chunk contiguous detach diagonal dropout expand flatten imag lift_fresh narrow permute
real reshape select slice split split_with_sizes squeeze t transpose unbind unfold unsqueeze view view_as_complex
view_as_real _conj _neg_view _reshape_alias _unsafe_view resolve_conj resolve_neg to type_as""".split()  # noqa: SIM905
_FORMATS = {(0, 2, 3, 1): "channels_last", (0, 2, 3, 4, 1): "channels_last_3d"}
_ATTENTION_DEFAULTS = {"attn_mask": None, "dropout_p": 0.0, "is_causal": False, "scale": None, "enable_gqa": False}


@dataclass(frozen=True)
class Invocation:
    """Kept in parts, so that a long one can be wrapped."""

    function: str
    arguments: Sequence[str]
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.function}({', '.join(self.arguments)}){self.suffix}"

    def lines(self, lead: str = "", indent: str = "    ") -> list[str]:
        if len(whole := f"{indent}{lead}{self}") <= WIDTH:
            return [whole]
        rows = [""]
        for each in self.arguments:
            if rows[-1] and len(f"{indent}    {rows[-1]} {each},") > WIDTH:
                rows.append("")
            rows[-1] = f"{rows[-1]} {each},".lstrip()
        return [f"{indent}{lead}{self.function}(", *(f"{indent}    {row}" for row in rows), f"{indent}){self.suffix}"]


def is_name(word: str) -> bool:
    return word.isascii() and word.isidentifier() and not keyword.iskeyword(word)


def member(owner: str, path: str) -> str:
    """As in `w.layers[0].weight`."""
    for part in path.split("."):
        is_number = part.isascii() and part.isdigit() and str(int(part)) == part
        owner += f".{part}" if is_name(part) else f"[{part if is_number else quoted(part)}]"
    return owner


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def tupled(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def literal(value: Argument, tensor: Callable[[str], str] = str) -> str:
    match value:
        case Ref(name):
            return tensor(name)
        case Symbol(name):
            return "run.device" if name == "device" else f"torch.{name}"
        case tuple():
            return f"[{', '.join(literal(each, tensor) for each in value)}]"
        case float() if not math.isfinite(value):
            return repr(value).replace("inf", "torch.inf").replace("nan", "torch.nan")
    return quoted(value) if isinstance(value, str) else repr(value)


def has_strides(shape: Shape, strides: Shape, wanted: Shape) -> bool:
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, wanted, strict=True))


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    return has_strides(shape, strides, dense_strides(shape))


def spell_view(name: str, storage: Storage, view: View) -> str:
    """`name` holds the storage, with its shape and order."""
    own = dense_strides(storage.shape, storage.order)
    if not view.offset and math.prod(view.shape) == storage.size:
        if view.shape == storage.shape and has_strides(view.shape, view.strides, own):
            return name
        if is_contiguous(storage.shape, own) and is_contiguous(view.shape, view.strides):
            return f"{name}.view({', '.join(map(str, view.shape)) or '()'})"
        dims, wanted = list(zip(storage.shape, own, strict=True)), list(zip(view.shape, view.strides, strict=True))
        if sorted(dims) == sorted(wanted) and len(set(dims)) == len(dims):
            order = [dims.index(each) for each in wanted]
            return f"{name}.t()" if order == [1, 0] else f"{name}.permute({', '.join(map(str, order))})"
    start = f", {name}.storage_offset() + {view.offset}" if view.offset else ""
    return f"{name}.as_strided({view.shape}, {view.strides}{start})"


class Calls:
    def __init__(self, views: Mapping[str, View], spell: Callable[[View], str], autotune: bool) -> None:
        self._views, self._spell, self._autotune = views, spell, autotune

    def invocation(self, node: Node, results: Sequence[Storage | None]) -> Invocation:
        """Its results are their own memory, in the order of their storages."""
        call = self._familiar(node) or self._general(node)
        orders = [each.order if each and not _is_row_major(each) else None for each in results]
        copy = ["copy=True"] * (node.kind in _ALIASING)
        if returns_several(node) or copy or (orders[0] and orders[0] not in _FORMATS):
            return Invocation("run.dense", [str(call), *(map(str, orders) if any(orders) else ()), *copy])
        if orders[0]:
            return replace(call, suffix=f".contiguous(memory_format=torch.{_FORMATS[orders[0]]})")
        return call if node.kind in _ALWAYS_CONTIGUOUS else replace(call, suffix=".contiguous()")

    def _value(self, value: Argument) -> str:
        return literal(value, lambda name: self._spell(self._views[name]))

    def _general(self, node: Node) -> Invocation:
        by_position = [self._value(value) for name, value in node.args.items() if name not in node.keywords]
        named = {name: node.args[name] for name in node.keywords if node.args.get(name) is not None}
        if node.op not in _PUBLIC:
            return Invocation(f"torch.ops.{node.op}", [*by_position, *self._options(named, {})])
        return Invocation(f"torch.{node.kind}", [*by_position, *self._options(named, {"alpha": 1, "beta": 1})])

    def _familiar(self, node: Node) -> Invocation | None:
        args = node.args
        match node.op:
            case "aten.convolution.default":
                return self._convolution(args)
            case "aten.mm.default":
                return self._linear(args["self"], args["mat2"], [])
            case "aten.addmm.default" if args.get("alpha", 1) == args.get("beta", 1) == 1:
                is_row = len(self._views[args["self"].name].shape) == 1
                return self._linear(args["mat1"], args["mat2"], [self._value(args["self"])]) if is_row else None
            case "aten.linear.default":
                return Invocation("F.linear", [self._value(each) for each in args.values() if each is not None])
            case "aten.scaled_dot_product_attention.default":
                tensors = [self._value(args[each]) for each in ("query", "key", "value")]
                options = {name: args.get(name, default) for name, default in _ATTENTION_DEFAULTS.items()}
                return Invocation(
                    "F.scaled_dot_product_attention", [*tensors, *self._options(options, _ATTENTION_DEFAULTS)]
                )
        return None

    def _linear(self, rows: Ref, matrix: Ref, bias: Sequence[str]) -> Invocation | None:
        view = self._views[matrix.name]
        weight = replace(view, shape=view.shape[::-1], strides=view.strides[::-1])
        if not is_contiguous(weight.shape, weight.strides):
            return None
        return Invocation("F.linear", [self._value(rows), self._spell(weight), *bias])

    def _convolution(self, args: Mapping[str, Any]) -> Invocation | None:
        if self._autotune:
            return Invocation("run.tuned_convolution", [self._value(each) for each in args.values()])
        rank = len(self._views[args["weight"].name].shape) - 2
        defaults = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
        defaults |= {"output_padding": 0} if args["transposed"] else {}
        options = {name: _one_if_all_equal(args[name]) for name in defaults}
        tensors = [self._value(args[each]) for each in ("input", "weight", "bias") if args[each] is not None]
        function = f"F.conv{'_transpose' * args['transposed']}{rank}d"
        return Invocation(function, [*tensors, *self._options(options, defaults)]) if 1 <= rank <= 3 else None

    def _options(self, given: Mapping[str, Argument], defaults: Mapping[str, object]) -> list[str]:
        changed = {name: each for name, each in given.items() if name not in defaults or each != defaults[name]}
        return [keyworded(name, self._value(value)) for name, value in changed.items()]


def keyworded(name: str, value: object) -> str:
    return f"{name}={value}" if is_name(name) else f"**{{{quoted(name)}: {value}}}"


def returns_several(node: Node) -> bool:
    """A list of one counts, and its element is named for how the export takes it out."""
    return len(node.results) > 1 or node.name.startswith("getitem")


def _is_row_major(storage: Storage) -> bool:
    """Dimensions of size 1 leave the order open, but cuDNN reads it from their strides all the same."""
    return storage.order == tuple(range(len(storage.shape)))


def _one_if_all_equal(value: Argument) -> Argument:
    return value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value
