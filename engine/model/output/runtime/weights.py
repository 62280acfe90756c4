"""A model's weights as the steps see them, and whether they have moved or changed."""

import ctypes
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import torch

ALIGNMENT = 64  # bytes, which kernels may count on for their widest accesses
_SAMPLES = 64  # bytes of each weight
_ADDRESS, _VERSION = torch.Tensor.data_ptr, attrgetter("_version")


class Tree:
    """Tensors under their paths: `tree.layers[0].weight`. Far quicker than asking an `nn.Module`."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        for path, tensor in tensors.items():
            *parents, name = path.split(".")
            node = vars(self)
            for parent in parents:
                node = vars(node.setdefault(parent, Tree({})))
            node[name] = tensor

    def __getitem__(self, key: int | str) -> Any:
        return self.__dict__[str(key)]


def find(model: object, path: str) -> Any:
    """None if it is not there."""
    node: Any = model
    for name in path.split("."):
        if isinstance(node, list | tuple):
            node = dict(enumerate(node)).get(int(name) if name.isdigit() else -1)
        else:
            node = node.get(name) if isinstance(node, dict) else getattr(node, name, None)
    return node


def is_usable(tensor: torch.Tensor, aligned: bool = True) -> bool:
    """Whether its memory is the flat array of its values."""
    return tensor.is_contiguous() and not (aligned and tensor.data_ptr() % ALIGNMENT) and not tensor.is_neg()


def usable_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class Weights:
    def __init__(self, own: Mapping[str, torch.Tensor], aligned: set[str], updated: set[str], place: str) -> None:
        self.own = list(own.values())
        # These keep the memory too, so that other data cannot turn up at the same address.
        self.detached = {path: each.detach() for path, each in own.items()}
        self.unusable = [
            path for path, each in own.items() if each.device.type != place or not is_usable(each, path in aligned)
        ]
        self._addresses = list(map(_ADDRESS, self.own))
        self._steady = [each for path, each in own.items() if path not in updated and not each.is_inference()]
        self._versions = list(map(_VERSION, self._steady))

    def have_moved(self) -> bool:
        if (versions := list(map(_VERSION, self._steady))) != self._versions:
            if not all(map(torch.Tensor.is_set_to, self.own, self.detached.values())):  # as after `t_()`
                return True
            self._versions = versions
        return list(map(_ADDRESS, self.own)) != self._addresses


class Assigned:
    """State to which `forward` assigns. The steps change a copy, as the tensor that is replaced may still be in use."""

    def __init__(self, model: object, paths: Iterable[str]) -> None:
        self.copies: dict[str, torch.Tensor] = {}
        self._places: list[tuple[dict[str, Any], str, torch.Tensor]] = []
        for path in paths:
            owner, _, name = path.rpartition(".")
            members = vars(find(model, owner) if owner else model)
            table = members if name in members else members["_buffers"]
            with torch.inference_mode(False):
                self.copies[path] = usable_copy(table[name].detach()).requires_grad_(table[name].requires_grad)
            self._places.append((table, name, self.copies[path].detach()))

    def take(self) -> None:
        for table, name, copy in self._places:
            copy.copy_(table[name])

    def give(self) -> None:
        for table, name, copy in self._places:
            table[name] = copy.clone()


class Edits:
    """Notices writes to some tensors. One through `.data` bumps no version, so a sample of host memory is read too."""

    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        self._tensors = list(tensors)
        self._counted = [each for each in self._tensors if not each.is_inference()]
        self._samples = [_sample(each) for each in self._tensors if each.is_cpu and each.numel()]
        self._last: object = None

    def happened(self) -> bool:
        """Since the last time that this was asked."""
        now = list(map(_VERSION, self._counted)), list(map(memoryview.tobytes, self._samples))
        last, self._last = self._last, now
        return now != last

    def forget(self) -> None:
        self._last = None


def _sample(tensor: torch.Tensor) -> memoryview:
    elements = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    size = elements * tensor.element_size()
    whole = memoryview((ctypes.c_ubyte * size).from_address(tensor.data_ptr())).cast("B")
    return whole[:: size // _SAMPLES | 1] if size > 16 * _SAMPLES else whole
