"""What a model does in one eager call, seen from below PyTorch's dispatcher."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot")
_ALONG_A_DIMENSION = ("_softmax", "_safe_softmax", "_log_softmax", "cumsum", "cumprod", "logcumsumexp")
_ASSERTING = ("binary_cross_entropy", "multinomial", "bernoulli", "poisson", "_assert_async")


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in pytree.tree_leaves(value) if isinstance(each, torch.Tensor)]


def terms(op: torch._ops.OpOverload, args: Sequence[Any], result: Any) -> int:
    """About how many numbers the operation folds into one."""
    name, operands = op._opname, tensors_in(args)
    sizes = [each.numel() for each in tensors_in(result) if each.is_floating_point() and each.numel()]
    if op.is_view or not operands or not sizes or name.startswith(("index", "embedding", "gather", "new_")):
        return 1
    if name in _PRODUCTS:
        return operands[-2].shape[-1]
    if name == "convolution":
        return int(args[1].numel() // result.shape[1])
    if name in _ALONG_A_DIMENSION:
        return int(args[0].shape[args[1]]) if args[0].dim() else 1
    return max(1, operands[0].numel() // min(sizes))


class Watch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.story: list[str] = []  # each operation with its arguments, tensors numbered as they appear
        self.longest_sum = 1
        self.is_fussy = False  # values outside its domain may trip an assertion, which on a GPU ends the process
        self.is_random = False
        self._numbers = WeakIdKeyDictionary()
        self._count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.story.append(f"{func}{pytree.tree_map(self._told, (args, kwargs, result))}")
        if isinstance(func, torch._ops.OpOverload):
            self.longest_sum = max(self.longest_sum, terms(func, args, result))
            indexes = (
                func._opname == "_to_copy"
                and args[0].is_floating_point()
                and result.dtype in (torch.int32, torch.int64)
            )
            self.is_random |= torch.Tag.nondeterministic_seeded in func.tags
            self.is_fussy |= indexes or func._opname in _ASSERTING
        return result

    def _told(self, value: Any) -> Any:
        if torch.is_storage(value):  # as cuDNN's recurrent layers pass. Printing one reads it a byte at a time
            return "storage"
        if not isinstance(value, torch.Tensor):
            return value
        if value not in self._numbers:
            self._count += 1
            self._numbers[value] = f"%{self._count}"
        return self._numbers[value]
