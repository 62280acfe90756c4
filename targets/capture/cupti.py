"""Finds NVIDIA's CUPTI library, through which CUDA launches are seen."""

import os
import shutil
import sys
from pathlib import Path

INSTALL_CUPTI = "install the CUDA toolkit, or the `cuda` extra: pip install '.[cuda]' in the clone"

_IN_A_TOOLKIT = ("extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib", "lib/*-linux-gnu")
_IN_A_WHEEL = "nvidia/*/lib"


def cupti_libraries() -> list[Path]:
    """A toolkit's come first, being the likeliest to suit the driver. The recorder takes the first that works."""
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(os.fspath(Path(nvcc).resolve().parent.parent))
    toolkits += ["/usr/local/cuda", *map(os.fspath, sorted(Path("/usr/local").glob("cuda-*"), reverse=True)), "/usr"]
    places = [(folder, ".") for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    places += [(toolkit, part) for toolkit in toolkits if toolkit for part in _IN_A_TOOLKIT]
    places += [(folder, _IN_A_WHEEL) for folder in sys.path]
    found = (
        path.resolve()
        for folder, part in places
        if Path(folder).is_absolute() and os.access(folder, os.X_OK)
        for path in sorted(Path(folder).glob(f"{part}/libcupti.so.*"))
    )
    return list(dict.fromkeys(found))
