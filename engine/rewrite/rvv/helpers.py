"""Helper functions on vectors, to put above a kernel."""

from collections.abc import Callable, Sequence

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.expressions import Call, Name
from modelblaster.engine.ir.printer import Printer, dialect_of
from modelblaster.engine.ir.scalable import name_of, suffix_of
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.rewrite.rvv.maths_code import Code
from modelblaster.engine.vector.naming import Naming
from modelblaster.targets.language import Language


class Helpers:
    """Given the kernel, they follow its layout, avoid its file's names and reuse those above it."""

    def __init__(self, naming: Naming, unit: Unit | None = None, kernel: Kernel | None = None) -> None:
        self._naming, self._unit = naming, unit
        self._style = Style.of(unit, kernel) if unit and kernel else Style()
        self._above = " ".join(unit.text[: kernel.span.start].split()) if unit and kernel else ""
        self._names: dict[tuple[str, Type], str] = {}
        self._texts: list[str] = []

    @property
    def preamble(self) -> tuple[str, ...]:
        return tuple(self._texts)

    def _start(self, of: Type, helper: Callable[..., Call]) -> Code:
        return Code(self._naming.plain, of, frozenset(self._unit.macros if self._unit else ()), helper)

    def _finish(self, key: str, comment: str, code: Code, params: Sequence[Name]) -> None:
        """Adds the function that `code` is the body of, named for `key` and the type that it returns."""
        body = Printer(dialect_of(Language.RVV), Style(self._style.indent)).body(code.builder.body, 1)
        signature = ", ".join([*(f"{_type_name(each.type)} {each.id}" for each in params), f"size_t {code.vl.id}"])

        def text(name: str) -> str:
            head = f"static inline {name_of(code.of)} {name}({signature})"
            return "\n".join([f"// {comment}", head, "{", *body, "}"])

        name, taken = f"{key}_{suffix_of(code.of)}", self._unit.identifiers if self._unit else frozenset()
        if name in taken and " ".join(text(name).split()) not in self._above:
            name = fresh_name(f"vector_{name}", taken)
        self._names[key, code.of] = name
        self._texts.append(text(name))


def _type_name(of: Type) -> str:
    return name_of(of) if of.is_scalable else "float" if of.scalar is Scalar.F32 else "double"
