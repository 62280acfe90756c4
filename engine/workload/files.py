"""The files that annotations name. None may lie outside the workspace."""

from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

from modelblaster.engine.ir.records import Layout
from modelblaster.engine.ir.types import Type
from modelblaster.engine.workload.expression import MalformedError

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Folders:
    base: Path | None  # what a relative name starts from
    workspace: Path | None

    @classmethod
    def of(cls, file: Path | None, workspace: Path | None) -> "Folders":
        base = file.absolute().parent if file else workspace
        return cls(base, workspace or base)

    def resolve(self, name: str) -> Path:
        if self.base is None or self.workspace is None:
            raise MalformedError(f"`{name}` cannot be found until this file is saved")
        try:
            path = (self.base / name).resolve()
        except (OSError, RuntimeError, ValueError) as error:
            raise MalformedError(f"`{name}` is not a usable path: {error}") from None
        if not path.is_relative_to(self.workspace.resolve()):
            raise MalformedError(f"`{name}` is outside the workspace, {self.workspace}")
        return path


def count_elements(path: Path, of: Type) -> int:
    """How many values of a type a `.npy` file holds. Only its header is read, and Python objects are refused."""
    from numpy.lib.format import open_memmap

    try:
        if not path.is_file():
            raise MalformedError(f"there is no file {path}")
        array = open_memmap(path, mode="r")
    except (OSError, ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise MalformedError(f"{path.name} is not a .npy file of numbers: {str(error).splitlines()[0]}") from None
    if not of.bytes and of.record:
        return _count_records(path, array, of.record.layout())
    if array.dtype.kind not in ("biuf" if of.value.is_float else "biu"):
        wanted = "numbers" if of.value.is_float else "integers"
        raise MalformedError(f"{path.name} holds {array.dtype}, where the kernel takes {wanted}")
    return int(array.size) // (4 if of.lanes == 3 else of.lanes)


def _count_records(path: Path, array: "NDArray[Any]", layout: Layout) -> int:
    """Structs of one type of number may come as those numbers. Any may come as records of their size."""
    if layout.scalar and array.dtype.kind in ("biuf" if layout.leaves[0].type.is_float else "biu"):
        return int(array.size) * layout.leaves[0].width // layout.size
    if array.dtype.kind != "V" or array.dtype.itemsize != layout.size:
        fields = ", ".join(each.path[1:] for each in layout.leaves[:4])
        raise MalformedError(f"{path.name} must hold records of {layout.size} bytes ({fields}), laid out as in C")
    return int(array.size)


def largest_value(path: Path) -> int:
    """Of a file that `count_elements` has accepted."""
    import numpy as np

    array = np.lib.format.open_memmap(path, mode="r")
    fields = [array[name] for name in array.dtype.names or () if array[name].dtype.kind in "iu"]
    parts = fields if array.dtype.kind == "V" else [array]
    return max((int(np.nan_to_num(each.max(initial=0))) for each in parts), default=0)
