"""Which files a model needs, as far as that shows without running it."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from modelblaster.engine.model.formats.sol import WORKLOADS
from modelblaster.engine.model.problem import Problem
from modelblaster.engine.project.sources import text_of
from modelblaster.server.batch.job import Footprint


def footprint_of(problem: Problem, workspace: Path) -> Footprint:
    """The modules that it imports from beside it, and the files of the workspace that a string in those names."""
    folder = problem.path.parent
    routes = {problem.path, *problem.attachments}
    routes |= {folder / WORKLOADS} if problem.path.suffix == ".json" else set()
    pending = [(folder, problem.text)]
    while pending:
        for path in set(_mentioned(*pending.pop(), folder)) - routes:
            if _is_within(path, workspace):
                routes.add(path)
                pending += [(path.parent, text_of(path))] if path.suffix == ".py" else []
    return Footprint(workspace, reads=frozenset(each.resolve() for each in routes), routes=frozenset(routes))


def _mentioned(package: Path, text: str, top: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return  # the model's own run says what is wrong with it
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (path for each in names for path in _modules(top, each.name))
            case ast.ImportFrom(module, names, level):
                base = (package, *package.parents)[min(level - 1, len(package.parents))] if level else top
                yield from (path for each in names for path in _modules(base, f"{module or ''}.{each.name}"))
            case ast.Constant(str(name)) if Path(name).suffix and not Path(name).name.startswith("."):
                yield from (each / name for each in (package, Path.cwd()))


def _modules(base: Path, name: str) -> Iterator[Path]:
    for part in filter(None, name.split(".")):
        yield from (base / f"{part}.py", base / part / "__init__.py")
        base /= part


def _is_within(path: Path, workspace: Path) -> bool:
    with suppress(OSError, ValueError, RuntimeError):
        return path.is_file() and path.resolve().is_relative_to(workspace)
    return False
