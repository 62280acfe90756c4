"""Which of a file's launches can be the one that was recorded, where a template has several instantiations."""

import re
from dataclasses import replace

from modelblaster.engine.capture.symbols import template_arguments
from modelblaster.engine.ir.expressions import Expr, Name, as_expr
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.syntax.builtin_types import builtin_types, integer_type
from modelblaster.engine.workload.runs import Run, entry_of
from modelblaster.targets.language import Language

_INTEGER = frozenset({"signed", "unsigned", "char", "short", "int", "long"})
_PLAIN = re.compile(r"-?\d+")


def as_recorded(run: Run, kernel: Kernel, name: str) -> Run | None:
    """The run with the template arguments of the recorded `name`. None if its site is known to give others."""
    if not kernel.template_params:
        return run
    real, written = template_arguments(name), template_arguments(run.entry)
    if real == written:
        return run
    words = [each.strip() for each in name.partition("<")[2].removesuffix(">").split(",")]
    given = dict(zip(kernel.template_params, words, strict=False))
    types = {param: of for param, word in given.items() if (of := _type(word))}
    params = tuple(_typed(each, types.get(each.type.spelling or "")) for each in kernel.params)
    if any(_differs(*pair) for pair in zip(written, real, strict=False)):
        return None
    numbers = zip(kernel.template_params, real, strict=False)
    constants: dict[str, Expr] = {param: as_expr(int(word)) for param, word in numbers if _PLAIN.fullmatch(word)}
    return replace(run, entry=f"{entry_of(kernel)}<{', '.join(words)}>", params=params, constants=constants)


def _differs(written: str, real: str) -> bool:
    """A macro or a name of the host's may stand for anything."""
    if _PLAIN.fullmatch(written):
        return written != real
    return _type(written) is not None and _type(written) != _type(real)


def _type(word: str) -> Type | None:
    if word and _INTEGER.issuperset(word.split()):
        return integer_type(word.split(), Language.CUDA)
    return builtin_types(Language.CUDA).get(word)


def _typed(param: Name, of: Type | None) -> Name:
    return replace(param, of=replace(param.type, scalar=of.scalar, lanes=of.lanes)) if of else param
