"""Recognises a model in KernelBench's form."""

import ast
import hashlib
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.limits import MAX_FILE_BYTES

NAME = "Model"
LANGUAGE: Final = "pytorch"

_NAMES = (NAME, "get_inputs", "get_init_inputs")
_STRINGS = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)
_DEFINITION = r"^(?:(?:class|def)[ \t]+(?={0}\b)|(?={0}[ \t]*[:=]))"


@dataclass(frozen=True)
class FoundModel:
    name_span: Span
    footprint: str | None  # of the whole file, without its comments and layout. None while that does not parse


def is_python(file: Path | None, language_id: str) -> bool:
    return language_id == "python" or (file is not None and file.suffix.lower() == ".py")


def find_model(text: str) -> FoundModel | None:
    if len(text) > MAX_FILE_BYTES or not all(each in text for each in _NAMES):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of bad escapes, which the user's Python tools report
            tree = ast.parse(text)
        footprint = hashlib.sha256(ast.dump(tree).encode()).hexdigest()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _half_typed(text)
    lines = dict(_bindings(tree.body))
    if not all(each in lines for each in _NAMES):
        return None
    start = sum(len(line) + 1 for line in text.split("\n")[: lines[NAME] - 1])
    found = re.compile(rf"\b{NAME}\b").search(text, start)
    return FoundModel(Span(*found.span()) if found else Span(start, start), footprint)


def _bindings(statements: Iterable[ast.AST]) -> Iterator[tuple[str, int]]:
    """The names that the module sets, each with its line."""
    for each in statements:
        match each:
            case ast.ClassDef() | ast.FunctionDef():
                yield each.name, each.lineno
            case ast.alias():
                yield each.asname or each.name, each.lineno
            case ast.Name(ctx=ast.Store()):
                yield each.id, each.lineno
            case ast.If() | ast.Try() | ast.ExceptHandler() | ast.With() | ast.ImportFrom():
                yield from _bindings(ast.iter_child_nodes(each))
            case ast.Assign() | ast.AnnAssign():
                yield from _bindings(ast.iter_child_nodes(each))


def _half_typed(text: str) -> FoundModel | None:
    """So that the lens does not come and go with each key."""
    code = _STRINGS.sub(lambda found: " " * len(found[0]), text)
    model, *others = (re.search(_DEFINITION.format(each), code, re.MULTILINE) for each in _NAMES)
    return FoundModel(Span(model.end(), model.end() + len(NAME)), None) if model and all(others) else None
