"""An edit as a unified diff that `git apply` and `patch -p1` accept."""

import difflib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from modelblaster.engine.syntax.source import SourceFile
from modelblaster.server.cli.output import complain, inert, say

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_ESCAPE = re.compile(r"[\x1b\x80-\x9f]")


def diff_root(paths: Sequence[Path], workspace: Path) -> Path:
    """What a diff's paths start from: the working folder if all lie below that, else the workspace."""
    paths = [each.resolve() for each in paths]
    roots = (Path.cwd(), workspace, *paths[0].parents)
    return next(root for root in roots if all(each.is_relative_to(root) for each in paths))


def unified_diff(source: SourceFile, text: str, root: Path, encoding: str | None = None) -> str:
    """With the file's own line ends, and read in its own encoding unless another is given."""
    name = source.path.resolve().relative_to(root).as_posix()
    before = _spelt(f"a/{name}") if source.raw or source.path.exists() else os.devnull
    old, new = (_LINE.findall(raw.decode(encoding or source.encoding)) for raw in (source.raw, source.encode(text)))
    lines = difflib.unified_diff(old, new, before, _spelt(f"b/{name}"))
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _spelt(name: str) -> str:
    """A name that cannot be printed as it is gets git's quoting. A tab tells `patch` where any other ends."""
    if name.isprintable():
        return name + "\t" * (" " in name)
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(name))
    return f'"{"".join(escaped)}"'


def show_diff(diff: str, encoding: str) -> None:
    if sys.stdout.isatty():
        for number, line in enumerate(_LINE.findall(diff)):
            say((line.rstrip("\r\n"), "bold" if number < 2 else _COLOURS.get(line[0], "")))
        return
    encoding = encoding if encoding == "latin-1" else "utf-8"
    if _ESCAPE.search(diff.encode(encoding, "replace").decode(errors="replace")):  # a pipe may end at a terminal too
        complain("the diff spells out escape sequences and so will not apply; --out and --in-place keep them")
        diff = "\n".join(map(inert, diff.split("\n")))
    sys.stdout.flush()
    *heads, hunks = diff.split("\n", 2)
    sys.stdout.buffer.write(os.fsencode("".join(f"{head}\n" for head in heads)) + hunks.encode(encoding))
    sys.stdout.buffer.flush()
