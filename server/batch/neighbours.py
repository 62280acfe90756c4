"""Files that are compiled together, and so must not both be given a helper of one name."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from modelblaster.engine.syntax.items import Item, split_items
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_DEFINED = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)


def declarations(text: str, language: Language, path: Path, flags: Sequence[str]) -> list[tuple[Item, list[str]]]:
    """Those of the file itself, whole or not, each with its words. Raises `InputError`."""
    code = preprocess(text, language, path, defines_of(flags), flags)
    return [(each, code.words[each.first : each.last + 1]) for each in split_items(code) if code.is_own(each.first)]


@lru_cache(maxsize=1024)
def declared_names(text: str, language: Language, path: Path, flags: tuple[str, ...]) -> frozenset[str]:
    names = frozenset(name for item, _ in declarations(text, language, path, flags) for name in item.names)
    return names.union(_DEFINED.findall(text))


def reservation(names: Iterable[str]) -> str:
    """A comment that ends the file during its search, as a new name avoids every word in the file."""
    words = " ".join(sorted(names))
    return words and f"\n// Declared in files that are compiled with this one: {words}\n"
