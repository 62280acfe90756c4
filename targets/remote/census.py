"""Prints what a Python is and has, as JSON. Its text is run on a host, where nothing of ours is installed yet.

The arguments are pairs such as `tree-sitter=tree_sitter`: a distribution, and the module that shows that it works.
"""

import ctypes
import importlib
import json
import platform
import sys
import sysconfig
from contextlib import suppress
from importlib import metadata


def cuda_major() -> int:
    """The latest that the driver can run, or 0 if there is no NVIDIA driver."""
    version = ctypes.c_int()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def working(pairs: list[str]) -> dict[str, str]:
    """The version of each."""
    versions = {}
    for name, _, module in (each.partition("=") for each in pairs):
        with suppress(Exception):
            importlib.import_module(module)
            versions[name] = metadata.version(name)
    return versions


if __name__ == "__main__":
    found = {
        "executable": sys.executable,
        "version": f"{sys.version_info[0]}.{sys.version_info[1]}",
        "abi": sysconfig.get_config_var("SOABI"),
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1],
        "site": sysconfig.get_path("platlib"),
        "cuda": cuda_major(),
        "packages": working(sys.argv[1:]),
    }
    print(json.dumps(found))
