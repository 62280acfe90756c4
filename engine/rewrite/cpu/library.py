"""The small functions that vector code calls. Each is put above the kernel, once, if it is used."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from itertools import count
from string import Template

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Call, Expr, Literal, Name, as_expr
from modelblaster.engine.ir.printer import Printer
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import INT, VOID, Scalar, Space, Type
from modelblaster.engine.ir.walk import names_in, transform_body
from modelblaster.engine.rewrite.splice import squeezed
from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language
from modelblaster.targets.opencl.spellings import OPENCL

LANE_NAMES = tuple(f"s{lane:x}" for lane in range(16))

_LATE_PRAGMA = re.compile(r"#pragma (clang loop|unroll \d)")
_ON_SCALARS = ("fetch", "atomic_sum")

# How a mask's lanes, narrowed to bytes, are read as whole words.
_WORDS = {
    4: {"word": "int", "both": "bits", "either": "bits"},
    8: {"word": "long", "both": "bits", "either": "bits"},
    16: {"word": "long2", "both": "(bits.x & bits.y)", "either": "(bits.x | bits.y)"},
}


@cache
def _templates() -> dict[str, Template]:
    texts = (files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("library.cl", "maths.cl"))
    parts = [part for text in texts for part in re.split(r"(?m)^// == (\w+)\n", text)[1:]]
    return {name: Template(body.strip()) for name, body in zip(parts[::2], parts[1::2], strict=True)}


def _half_call(kind: str, args: tuple[Expr, ...], vector: Type) -> Call:
    """Storage-only halves have OpenCL's own functions, and no others."""
    if kind == "load" and args:
        return Call(f"vload_half{vector.lanes}", (as_expr(0), args[0]), kind, pure=True, of=vector)
    if kind in ("store", "stream") and args:
        return Call(f"vstore_half{vector.lanes}", (args[1], as_expr(0), args[0]), kind, of=VOID)
    raise DeclinedError("its halves would need masked, strided or gathered access")


def _settled_size(expr: Expr, variables: set[str]) -> Expr | None:
    """`sizeof x` as a number, since `x` may now be a vector, or out of sight."""
    if (
        isinstance(expr, Literal)
        and (text := expr.text or "").startswith("sizeof")
        and variables & {*WORD.findall(text)}
    ):
        return Literal(expr.value, of=expr.type)
    return None


class Library:
    """Collects the definitions, each after those that it calls."""

    def __init__(self, subject: Subject, lanes: int, mask: Scalar = Scalar.I32, has_doubles: bool = False) -> None:
        self.subject, self.lanes, self.has_doubles = subject, lanes, has_doubles
        self.mask = Type(mask, lanes)
        self.style = replace(Style.of(subject.unit, subject.kernel), margin="")
        self.printer = Printer(OPENCL, self.style, spelled=subject.kernel.spelled)
        self._texts: dict[str, str] = {}

    @property
    def definitions(self) -> tuple[str, ...]:
        return tuple(self._texts.values())

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Forgets what was defined meanwhile if the code that needed it is declined."""
        before = dict(self._texts)
        try:
            yield
        except DeclinedError:
            self._texts = before
            raise

    def quieting(self, vector_bytes: int) -> tuple[str, ...]:
        """Pragmas against the warnings that these definitions would add to the author's build log."""
        text, types = "\n".join(self.definitions), builtin_types(Language.OPENCL)
        used = (types[word] for word in re.findall(r"[a-z]+(?:4|8|16)\b", text) if word in types)
        wanted = {
            '"-Wpsabi"  // vectors that take several registers are meant': any(of.bytes > vector_bytes for of in used),
            '"-Wpass-failed"  // a runtime may act on a loop\'s pragma only at launch': bool(_LATE_PRAGMA.search(text)),
        }
        return tuple(f"#pragma clang diagnostic ignored {rest}" for rest, needed in wanted.items() if needed)

    def define(self, wanted: str, text_for: Callable[[str], str]) -> str:
        """The name under which the text is defined. One that an earlier kernel's edit left is used again."""
        unit = self.subject.unit
        for number in count(1):
            name = wanted if number == 1 else f"{wanted}_{number}"
            text = text_for(name)
            free = name not in unit.identifiers or squeezed(text) in squeezed(
                unit.text[: self.subject.kernel.span.start]
            )
            if free and self._texts.setdefault(name, text) == text:
                break
        return name

    def function(self, wanted: str, head: str, params: Sequence[Name], body: Body) -> str:
        """Defines a function from IR. `head` is all that comes before its name."""
        variables = (
            declared(body) | names_in((*params, *self.subject.kernel.params)) | declared(self.subject.kernel.body)
        )
        body = transform_body(body, partial(_settled_size, variables=variables))

        def text_for(name: str) -> str:
            opening = f"{head}{name}("
            hang = len(opening.rpartition("\n")[2])
            lines = [opening]
            for at, param in enumerate(map(self._parameter, params)):
                if at and len(lines[-1].rpartition("\n")[2] + param) + 2 > self.style.width:
                    lines[-1] = lines[-1].rstrip()
                    lines.append(" " * hang)
                lines[-1] += param + ", "
            lines[-1] = lines[-1].removesuffix(", ") + ")"
            return "\n".join([*lines, "{", *self.printer.body(body, 1), "}"])

        return self.define(wanted, text_for)

    def _parameter(self, param: Name) -> str:
        of = param.type
        return self.printer.pointer(of) + param.id if of.depth else f"{self.printer.type(of)} {param.id}"

    def call(self, kind: str, *args: Expr, on: Type, returns: Type | None = None, tag: str = "", **fill: str) -> Call:
        """A call to the template `kind`, made for elements of type `on` in their address space."""
        vector = Type(on.scalar, self.lanes)
        if on.as_float:
            return _half_call(kind, args, vector)
        template = _templates()[kind]
        values = {
            "n": str(self.lanes),
            "scalar": self.printer.type(Type(on.scalar)),
            "vector": self.printer.type(vector),
            "mask": self.printer.type(self.mask),
            "flag": self.printer.type(Type(self.mask.scalar)),
            "space": "" if on.space is Space.PRIVATE else OPENCL.pointer_spaces[on.space] + " ",
            "iota": ", ".join(map(str, range(self.lanes))),
            **_WORDS[self.lanes],
            **fill,
        }
        for inner in template.get_identifiers():
            if inner in _templates():
                values[inner] = self.call(
                    inner, on=self.mask if inner.endswith("_lanes") else on, returns=None, tag="", **fill
                ).name
        placed = f"_{on.space}" if "space" in template.get_identifiers() and on.space is not Space.GLOBAL else ""
        name = self.define(
            f"{kind}{tag}_{values['scalar' if kind in _ON_SCALARS else 'vector']}{placed}",
            lambda name: self._indented(template.substitute(values, name=name)),
        )
        of = returns or vector
        return Call(name, args, name, pure=of != VOID, of=of)

    def _indented(self, text: str) -> str:
        return re.sub(r"(?m)^(    )+", lambda found: self.style.indent * (len(found[0]) // 4), text)

    def any_lane(self, mask: Expr) -> Expr:
        return self.call("any_lanes", mask, on=self.mask, returns=INT)
