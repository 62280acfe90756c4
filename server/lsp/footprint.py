"""A digest of all in a file that a verdict on one kernel rests on. While it stays the same, so does the verdict."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.workload.lines import lines_in, lines_of

_OWN_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*".*?"', re.MULTILINE)


def name_of(kernel: Kernel) -> str:
    return kernel.qualified_name or kernel.name


def footprint(unit: Unit, name: str, besides: Iterable[str] = ()) -> str | None:
    """Overloads share one. None if there is no such kernel, as happens while one is half typed.

    `besides` is what it rests on outside the file: flags, and the text of headers.
    """
    kernels = [kernel for kernel in unit.kernels if name_of(kernel) == name]
    if not kernels:
        return None
    texts = [*besides, *_OWN_INCLUDE.findall(unit.text)]
    texts += dict.fromkeys(line.text for line in lines_in(unit.text) if line.tag == "build")  # each holds for the file
    meaning: list[object] = []  # as it was read: a distant #define can change that and no text
    for kernel in kernels:
        sites = unit.sites_of(kernel)
        texts += [_text(unit, span) for span in (kernel.span, *kernel.depends)]
        texts += [unit.text_of(site)[slice(*site.span)] for site in sites]
        texts += [unit.text_of(site)[slice(*each.declaration)] for site in sites for each in site.variables]
        texts += [_text(unit, line.span) for line in lines_of(unit, kernel)]
        meaning += [kernel.params, kernel.body, kernel.name in unit.escaping]
        meaning += [(site.launch, site.scalars, site.aliases) for site in sites]
    return hashlib.sha256(_spelled([texts, meaning]).encode()).hexdigest()


def _text(unit: Unit, span: Span) -> str:
    return unit.text[span.start : span.end]


def _spelled(value: object) -> str:
    """Like `repr`, but with only what equality looks at, and the same in every process."""
    if is_dataclass(value):
        return type(value).__name__ + _spelled([getattr(value, each.name) for each in fields(value) if each.compare])
    if isinstance(value, Mapping | Set):
        return "{" + ",".join(sorted(map(_spelled, value.items() if isinstance(value, Mapping) else value))) + "}"
    return f"({','.join(map(_spelled, value))})" if isinstance(value, list | tuple) else ascii(value)
