"""Tells whether the original still says what it said when it was verified, however it has been formatted since."""

import ast
import hashlib
from collections.abc import Iterator
from pathlib import Path


def fingerprint(folder: Path) -> str:
    trees = (ast.parse(each.read_bytes().decode("utf-8-sig", "replace")) for each in sorted(folder.rglob("*.py")))
    return hashlib.sha256("\0".join(word for tree in trees for word in _words(tree)).encode()).hexdigest()[:16]


def _words(tree: ast.AST) -> Iterator[str]:
    """Empty fields are left out, as versions of Python differ in which they have."""
    pending: list[tuple[str, object]] = [("", tree)]
    while pending:
        field, node = pending.pop()
        if isinstance(node, list):
            pending += ((f"{field}{at}", each) for at, each in enumerate(node))
        elif isinstance(node, ast.AST):
            yield field + type(node).__name__
            if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # a docstring
                pending += ast.iter_fields(node)
        elif node is not None:
            yield f"{field}={node!a}"
