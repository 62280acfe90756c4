"""The built-in changes. A file here that defines `CHANGE` is all it takes to add one."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache

from modelblaster.engine.model import changes as package
from modelblaster.engine.model.changes.change import Change


@cache
def changes() -> Mapping[str, Change]:
    modules = (each.name for each in pkgutil.iter_modules(package.__path__, f"{package.__name__}."))
    found = (vars(importlib.import_module(name)).get("CHANGE") for name in sorted(modules))
    return {change.name: change for change in found if change}
