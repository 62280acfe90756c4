"""The macros that a project's makefiles pass. Nothing is run, so they are only suggestions."""

import re
from collections.abc import Iterator
from pathlib import Path

from modelblaster.engine.project.sources import text_of

_NAMES = re.compile(r"(GNU)?[Mm]akefile(\..*)?|.*\.mk|CMakeLists\.txt|meson\.build|setup\.py")
_COMMENT = re.compile(r"(?<!\S)#.*")
_FLAG = re.compile(r"""(?<![\w-])-D[ \t]*([A-Za-z_]\w*)(?:=([^\s"',]*))?""")
_LISTED = re.compile(r"compile_definitions\s*\(([^()]*)\)", re.IGNORECASE)
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")
_PLAIN = re.compile(r"[\w.+\-]*")


def macros_passed(path: Path, workspace: Path) -> dict[str, str]:
    """From the file's folder up; the nearest wins. A bare `-DNAME` has an empty value, and an unclear one `VALUE`."""
    found: dict[str, str] = {}
    for text in _recipes(path.resolve(), workspace.resolve()):
        listed = (word.partition("=")[::2] for each in _LISTED.findall(text) for word in each.split())
        for name, value in (*_FLAG.findall(text), *listed):
            found.setdefault(name, _settled(value, text))
    return found


def _recipes(path: Path, workspace: Path) -> Iterator[str]:
    for folder in (each for each in path.parents if each.is_relative_to(workspace)):
        try:
            files = sorted(each for each in folder.iterdir() if _NAMES.fullmatch(each.name))
        except OSError:
            continue
        yield from (_COMMENT.sub("", text_of(each)) for each in files if each.is_file() and not each.is_symlink())


def _settled(value: str, text: str) -> str:
    """With a variable that the same file sets once."""
    if variable := _VARIABLE.match(value):
        settings = re.findall(rf"^[ \t]*(?:{variable[1]}[ \t]*[:?]?=|set\({variable[1]} )[ \t]*([^\s)]+)", text, re.M)
        value = settings[0] + value[variable.end() :].rstrip(")") if len(settings) == 1 else "VALUE"
    return value if _PLAIN.fullmatch(value := value.rstrip(")")) else "VALUE"
