"""Which of a file's launches can be the one that was recorded, where a template has several instantiations."""

import re
from collections.abc import Sequence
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
    if any(_differs(*pair) for pair in zip(written, real, strict=False)):
        return None
    numbers = zip(kernel.template_params, real, strict=False)
    constants: dict[str, Expr] = {param: as_expr(int(word)) for param, word in numbers if _PLAIN.fullmatch(word)}
    entry = entry_of(kernel) + "".join(name.partition("<")[1:])
    return replace(run, entry=entry, params=as_instantiated(kernel, name, kernel.params), constants=constants)


def as_instantiated(kernel: Kernel, name: str, params: Sequence[Name]) -> tuple[Name, ...]:
    """With the types that the recorded `name` gives the template's parameters."""
    given = dict(zip(kernel.template_params, template_arguments(name), strict=False))
    return tuple(_typed(each, _type(given.get(each.type.spelling or "", ""))) for each in params)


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
