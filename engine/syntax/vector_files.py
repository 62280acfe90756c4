"""Tells a C file that reaches RISC-V vector intrinsics through the project's headers from an ordinary one."""

import re
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.syntax.c_kernels import is_vector_word
from modelblaster.engine.syntax.headers import Headers
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.targets.language import Language

_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)
_TELLING = re.compile(r"\bv(?:setvl(?:max)?(?:_e\d|\b)|(?:float|u?int)\d+mf?\d(?:x\d)?_t\b)")


def uses_vectors(text: str, path: Path | None) -> bool:
    """Its own code must use them: a header that every file includes makes none of them a vector file."""
    if not _TELLING.search(text) and not (path and _reaches_intrinsics(text, path)):
        return False
    try:
        code = preprocess(text, Language.RVV, path, {}, ())
    except InputError:
        return False
    return any(is_vector_word(word) and code.is_own(at) for at, word in enumerate(code.words))


def _reaches_intrinsics(text: str, path: Path) -> bool:
    headers, pending = Headers(path, (), ()), [(path, text)]
    while pending:
        includer, text = pending.pop()
        if "riscv_v" in text:
            return True
        pending += filter(None, (headers.read(name, includer) for name in _INCLUDE.findall(text)))
    return False
