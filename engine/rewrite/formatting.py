"""Lays out the lines that an edit wrote as the project's `.clang-format` asks. No other line is touched."""

import re
import subprocess
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from modelblaster.engine.ir.style import Style
from modelblaster.engine.rewrite.splice import squeezed

_NAMES = (".clang-format", "_clang-format")
_SECONDS = 10
# Only white space may change, and comments that are read again stay on their lines.
_OVERRIDES = (
    "SortIncludes: false, SortUsingDeclarations: false, BreakStringLiterals: false, FixNamespaceComments: false",
    "InsertBraces: false, RemoveBracesLLVM: false, QualifierAlignment: Leave, LineEnding: LF",
    "InsertNewlineAtEOF: false, CommentPragmas: '@|^ A faster|^     '",
)


def formatted(before: str, after: str, path: Path | None, style: Style | None = None) -> str:
    """`after` as it is if there is no such file, or anything goes wrong. The indentation of `style` wins."""
    if path is None or before == after or not _is_configured(path):
        return after
    lines = after.split("\n")
    opcodes = SequenceMatcher(None, before.split("\n"), lines, autojunk=False).get_opcodes()
    written = [range(start, end) for kind, _, _, start, end in opcodes if kind != "equal" and start < end]
    ranges = [f"--lines={each.start + 1}:{each.stop}" for each in written]
    result = ranges and _run(path, after, [*_OVERRIDES, *_indentation(path, style)], ranges)
    if not result:
        return after
    new = result.split("\n")
    for kind, start, end, *span in reversed(SequenceMatcher(None, lines, new, autojunk=False).get_opcodes()):
        if kind != "equal" and any(start < each.stop and each.start < end for each in written):
            lines[start:end] = new[slice(*span)]
    laid_out = "\n".join(lines)
    return laid_out if squeezed(laid_out) == squeezed(after) else after


def _is_configured(path: Path) -> bool:
    return any((folder / name).is_file() for folder in path.absolute().parents for name in _NAMES)


def _indentation(path: Path, style: Style | None) -> list[str]:
    """A file that does not follow its project's rule keeps its own."""
    if style is None or not style.shows_indent:
        return []
    config = dict(re.findall(r"^(\w+): +(\w+)", _run(path, "", [], ["--dump-config"]) or "", re.MULTILINE))
    has_tabs = config.get("UseTab", "Never") != "Never"
    if "\t" in style.indent:
        return [] if has_tabs else ["UseTab: ForIndentation, IndentWidth: 4, TabWidth: 4"]
    return [f"UseTab: Never, IndentWidth: {len(style.indent)}"]


def _run(path: Path, text: str, settings: Sequence[str], options: Sequence[str]) -> str | None:
    if (program := _program()) is None:
        return None
    style = ", ".join(["BasedOnStyle: InheritParentConfig", *settings])
    command = [program, f"--assume-filename={path.absolute()}.cpp", f"--style={{{style}}}", "--Wno-error=unknown"]
    try:
        done = subprocess.run(
            [*command, *options], input=text.encode(), capture_output=True, timeout=_SECONDS, check=True
        )
        return done.stdout.decode()
    except (OSError, subprocess.SubprocessError, UnicodeError):
        return None


@cache
def _program() -> str | None:
    """The one that is installed with us, never one that a workspace could put on the path."""
    package = find_spec("clang_format")
    return str(Path(package.origin).parent / "data/bin/clang-format") if package and package.origin else None
