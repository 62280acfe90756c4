"""Whether what was recorded still fits a kernel as its file has it now."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from modelblaster.engine.capture.format import Argument, Call, Definition
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.types import Space, Type
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.tokens import is_comment, tokenize
from modelblaster.engine.workload.expression import MalformedError
from modelblaster.engine.workload.files import Folders
from modelblaster.engine.workload.flags import allowed_flags
from modelblaster.targets.language import Language

_KINDS = {"buffer": "a buffer", "local": "local memory"}


def fingerprint(unit: Unit, kernel: Kernel) -> str:
    """Of its text, whatever the layout and the comments."""
    words = (each.text for each in tokenize(unit.text[slice(*kernel.span)]))
    code = " ".join(word for word in words if word != "\n" and not is_comment(word))
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()[:24]


def parameters_of(kernel: Kernel) -> tuple[tuple[str, str], ...]:
    """A template's types are given by name, since they depend on which of its uses is read first."""

    def written(of: Type) -> str:
        if of.record and of.depth and not kernel.template_params:
            return "{" + ", ".join(f"{each.type.scalar} {each.path[1:]}" for each in of.record.layout().leaves) + "}*"
        is_open = not of.bytes or kernel.template_params
        value = (of.spelling or "?") if is_open else f"{of.scalar}{f'x{of.lanes}' * (of.lanes > 1)}"
        return value + "*" * of.depth

    return tuple((each.id, written(each.type)) for each in kernel.params)


def change(before: Definition, kernel: Kernel) -> str | None:
    """How the signature differs in a way that matters. A parameter may take a new name."""
    old, new = before.parameters, parameters_of(kernel)
    if len(old) != len(new):
        return f"`{kernel.name}` had {len(old)} parameters then and has {len(new)} now"
    for (was, old_type), (name, new_type) in zip(old, new, strict=True):
        if name != was and name in dict(old):
            return f"`{name}` has moved among the parameters"
        if old_type != new_type:
            return f"`{name}` was {old_type} then and is {new_type} now"
    return None


def formals_of(kernel: Kernel, params: Sequence[Name]) -> list[Name]:
    """One for each argument, as the `params` of an instantiation type them."""
    typed = {each.id: each for each in params}
    return [typed.get(each.id, each) for each in kernel.formals]


def misfit(params: Sequence[Name], call: Call) -> str | None:
    """Why these cannot be the launch's formal parameters, as far as their types are known."""
    if call.arguments is None:
        return "its arguments could not be seen"
    passed = [each for each in call.arguments if not each.inside]
    if len(params) != len(passed):
        return f"the program passed {len(passed)} arguments, and the kernel takes {len(params)}"
    for param, argument in zip(params, passed, strict=True):
        if not _may_take(param.type, argument):
            given = _KINDS.get(argument.kind, f"a value of {argument.size} bytes")
            return f"the program passed {given} for `{param.id}`"
    return None


def _may_take(of: Type, argument: Argument) -> bool:
    if not of.depth:
        is_one_pointer = argument.kind == "buffer" and not of.bytes
        return not of.stored_bytes or is_one_pointer or (argument.kind, argument.size) == ("value", of.stored_bytes)
    if of.space is Space.LOCAL:
        return argument.kind == "local"
    return argument.kind in ("buffer", "unknown") or argument.size == 8  # a null pointer, or one to the host's memory


def usable_flags(flags: Iterable[str], language: Language | None, workspace: Path) -> tuple[str, ...]:
    """The build options that a file's own `@build` line could hold."""
    usable: list[str] = []
    for flag in flags:
        with suppress(MalformedError):
            usable += allowed_flags([flag], language, Folders(workspace, workspace))
    return tuple(usable)
