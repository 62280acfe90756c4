"""Imports this folder's runtime and original under a name of its own, so that several folders can share a process."""

import hashlib
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


def load_runtime(folder: Path) -> ModuleType:
    return importlib.import_module(f"{_package(folder)}.runtime.model")


def load_original(folder: Path, file: str) -> ModuleType:
    """Comes first. It is read afresh each time, and so is the runtime: the folder may have been written again."""
    name, path = _package(folder), folder / file
    for each in [each for each in sys.modules if each.partition(".")[0] == name]:
        del sys.modules[each]
    importlib.invalidate_caches()
    package = sys.modules[name] = ModuleType(name)
    package.__path__ = [str(folder)]
    module = sys.modules[f"{name}.original"] = ModuleType(f"{name}.original")
    module.__file__ = str(path)
    with _neighbours(path):
        exec(compile(path.read_text(encoding="utf-8"), path, "exec"), vars(module))
    return module


def _package(folder: Path) -> str:
    return f"modelblaster_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"


@contextmanager
def _neighbours(path: Path) -> Iterator[None]:
    """Lets the original import the modules that were copied with it, though others of those names are loaded."""
    root = path.parent
    files = [each.relative_to(root) for each in root.rglob("*.py") if each != path]
    if not files:
        yield
        return
    rivals = {each.parts[0].removesuffix(".py") for each in files if _is_another(root, each)}
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in rivals}
    sys.path.insert(0, str(root))
    try:
        yield
    finally:
        sys.path.remove(str(root))
        sys.path.append(str(root))  # for what `forward` imports as it runs
        sys.modules.update(hidden)


def _is_another(root: Path, file: Path) -> bool:
    loaded = sys.modules.get(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
    try:
        return loaded is not None and Path(loaded.__file__ or "").read_bytes() != (root / file).read_bytes()
    except (OSError, AttributeError):
        return True
