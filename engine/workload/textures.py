"""Texture and surface references, which CUDA 12 removed."""

import re

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.syntax.isolation import isolated
from modelblaster.engine.syntax.tokens import WORD

_FETCH = re.compile(r"\b(?:tex[123]D|texCubemap)\w*\s*(?:<[^<>()]*>)?\s*\(\s*(\w+)\s*,")
_DECLARED = re.compile(r"\btexture\s*<[^<>;]*>([\w\s,]+);")


def refuse_references(unit: Unit, kernel: Kernel) -> None:
    """Before anything is asked for that would not help."""
    if not _FETCH.search(unit.device_text):
        return
    fetched = _FETCH.findall(code_only(isolated(unit.device_text, unit.parts, unit.headers, kernel.name)))
    declarations = (each for text in unit.texts for each in _DECLARED.findall(code_only(text)))
    declared = {name for each in declarations for name in WORD.findall(each)}
    own = {each.id for function in (kernel, *unit.functions.values()) for each in function.params}
    if name := next((each for each in fetched if each in declared - own), None):
        raise NeedsInputError(
            f"it reads the texture reference `{name}`, and CUDA 12 removed those; pass a pointer to the data instead"
        )
