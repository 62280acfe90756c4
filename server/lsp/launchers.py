"""The other files that launch a CUDA file's kernels. An offer may edit them, and is right only together with them."""

import os
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.project.launchers import with_launchers
from modelblaster.server.lsp.footprint import footprint
from modelblaster.server.lsp.reading import Setup

Texts = Mapping[Path, str]  # by resolved path, with every line end as "\n"

_LINE = re.compile(r".*\n|.+")


def launched(setup: Setup, unit: Unit, opened: Texts) -> Unit:
    """The unit with its launches in the workspace, as an episode reads it."""
    return with_launchers(unit, setup.workspace, setup.flags, opened)


def reach(alone: Unit, whole: Unit, name: str) -> str | None:
    """A digest of what other files add to a kernel's footprint. None if they add nothing."""
    if not whole.launchers:
        return None
    is_led = any(each.leads for each in whole.launchers)  # then its includer defines some of what it uses
    digest = footprint(whole, name, [" ".join(text.split()) for _, text in whole.headers] if is_led else ())
    return None if digest == footprint(alone, name) else digest or ""


def reach_in(setup: Setup, text: str, name: str, opened: Texts) -> str | None:
    alone = setup.read(text)
    return reach(alone, launched(setup, alone, opened), name)


def uri_beside(path: Path, own: Path) -> str:
    """Through the same links as the editor's path to `own`, or it would take this for a file outside its folder."""
    near = Path(os.path.normpath(own.parent / os.path.relpath(path, own.parent.resolve())))
    return (near if near.resolve() == path else path).as_uri()


def carried(text: str, before: str, after: str) -> str | None:
    """`text` with the changes that lead from `before` to `after`. None unless each has just one place in it."""
    if text == before:
        return after
    for old, new in _changes(before, after):
        if text.count(old) != 1:
            return None
        text = text.replace(old, new)
    return text


@lru_cache(maxsize=64)
def _changes(before: str, after: str) -> list[tuple[str, str]]:
    """Each with a line on either side."""
    old, new = _LINE.findall(before), _LINE.findall(after)
    groups = SequenceMatcher(None, old, new).get_grouped_opcodes(1)
    return [("".join(old[each[0][1] : each[-1][2]]), "".join(new[each[0][3] : each[-1][4]])) for each in groups]
