"""The part of a file that a model is shown: one kernel, and the definitions that it uses."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from modelblaster.engine.ir.expressions import Alias, Call, Span
from modelblaster.engine.ir.statements import Declare
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.splice import line_end, line_start
from modelblaster.engine.syntax.code import Directive
from modelblaster.engine.syntax.dependencies import Dependencies
from modelblaster.engine.syntax.items import Item, Shape, split_items
from modelblaster.engine.syntax.keywords import words
from modelblaster.engine.syntax.layout import header_above
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.variants import original_of

ANNOTATION = re.compile(r"@(?:workload|launch|require|build|image)\b|modelblaster\s*:", re.IGNORECASE)
_CONSTANT = words("const constexpr constant __constant using enum")


@dataclass(frozen=True)
class Definition:
    """A macro, a type, a constant or a function."""

    names: tuple[str, ...]
    text: str
    is_constant: bool  # neither a function nor a variable


class View:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        unit, flags = subject.unit, subject.build_flags
        self._code = code = preprocess(unit.text, unit.language, unit.path, defines_of(flags), flags, unit.launchers)
        items = list(split_items(code))
        graph, body = Dependencies(code, items), subject.kernel.body_span
        own = next(each for each in items if each.body and code.span(each.body, each.last).end == body.end)
        wanted = graph.words(own) - set(own.names) - _hiding(subject.kernel)
        self._used = sorted(graph.of(wanted) - {own}, key=self._place)
        self._items = [*(each for each in self._used if isinstance(each, Item)), own]
        self.words = graph.words(own).union(*map(graph.words, self._used))  # with macros expanded, and their names too

    @cached_property
    def definitions(self) -> list[Definition]:
        """In the order in which the compiler meets them, with those in the project's headers."""
        return list(dict.fromkeys(map(self._definition, self._used)))

    @property
    def names(self) -> set[str]:
        return {name for each in self.definitions for name in each.names}

    @cached_property
    def expanded(self) -> list[list[str]]:
        """The tokens that the compiler sees, of each declaration that is reached. The kernel is the last."""
        return [self._code.words[each.first : each.last + 1] for each in self._items]

    @property
    def kernel(self) -> str:
        """Under the user's name, and with only the `#if` branch that is built if that is the whole body."""
        unit, kernel = self.subject.unit, self.subject.kernel
        text, name = unit.text, kernel.name_span
        original = original_of(unit, kernel) if self.subject.added else None
        head = text[kernel.span.start : kernel.body_span.start]
        if original:
            head = text[kernel.span.start : name.start] + original.name + text[name.end : kernel.body_span.start]
        body = f"{{\n{text[slice(*kernel.branch)]}}}" if kernel.branch else text[slice(*kernel.body_span)]
        return _at_margin(text, kernel.span.start, head + body)

    @property
    def text(self) -> str:
        text = ""
        for part in (each.text for each in self.definitions):
            text += part + "\n" if "\n" not in part else "\n" * (text[-2:] not in ("", "\n\n")) + part + "\n\n"
        return (text.rstrip() + "\n\n").lstrip() + self.kernel

    @property
    def remarks(self) -> str:
        """The comment above the kernel, less its annotations, which may name files."""
        return self._comment(self.subject.kernel.header)

    def _comment(self, span: Span) -> str:
        lines = self._code.text[slice(*span)].split("\n")
        return "\n".join(line.strip() for line in lines if not ANNOTATION.search(line))

    def _definition(self, used: Item | Directive) -> Definition:
        if isinstance(used, Directive):
            return Definition(used.words[:1], self._text(used), True)
        return Definition(used.names, self._text(used), is_constant(used, self._code.words[used.first : used.last + 1]))

    def _span(self, used: Item | Directive) -> tuple[int, int]:
        return used.span if isinstance(used, Directive) else self._code.span(used.first, used.last)

    def _place(self, used: Item | Directive) -> tuple[int, int]:
        start, end = self._span(used)
        around = (each.include.start for each in self._code.headers if each.span.start <= start < each.span.end)
        return next(around, start), end

    def _text(self, used: Item | Directive) -> str:
        text, (start, end) = self._code.text, self._span(used)
        rest = text[end : line_end(text, end)]
        own = _at_margin(text, start, text[start:end] + rest * rest.lstrip().startswith("//"))
        above = self._comment(header_above(self._code, start)) if isinstance(used, Item) and used.body else ""
        return f"{above}\n{own}" if above.startswith("//") else own


def is_constant(item: Item, tokens: Sequence[str]) -> bool:
    """Whether it declares a type or a constant. A pointer to constants can itself be changed."""
    is_type = "typedef" in item.head or (list(tokens[-2:]) == ["}", ";"] and "=" not in item.head)
    return item.shape is Shape.DECLARATION and (
        is_type or (bool(item.head & _CONSTANT) and "*" not in _declarator(tokens))
    )


def _declarator(tokens: Sequence[str]) -> list[str]:
    return list(takewhile(lambda word: word not in ("=", "["), tokens))


def shown_code(subject: Subject) -> str:
    return View(subject).text


def _hiding(kernel: Kernel) -> set[str]:
    """Dependencies go by words, and a variable called `sum` must not bring in the file's function of that name."""
    own = {each.id for each in kernel.params} | {each.name.id for each in find(kernel.body, Declare)}
    return own - {each.name for each in find(kernel.body, Call)} - {each.name for each in find(kernel.body, Alias)}


def _at_margin(text: str, start: int, part: str) -> str:
    before = text[line_start(text, start) : start]
    return textwrap.dedent(before + part) if before.isspace() else part
