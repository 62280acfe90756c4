"""A new local is first named apart from every word in the project. Most need only differ from the kernel's own."""

import re

from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.flags import defines_of


def with_plain_names(subject: Subject, body: str, names: set[str]) -> str:
    """`body` with `k2` called `k`, if that is one of `names`, its locals, and nothing that it can see is called `k`."""
    unit, kernel = subject.unit, subject.kernel
    numbered = sorted(name for name in names - unit.identifiers if name[-1] in "23456789")
    if not (numbered := [name for name in numbered if name[:-1] in unit.identifiers]):
        return body
    signature = unit.text[kernel.span.start : kernel.body_span.start]
    seen = unit.through_macros(set(re.findall(r"\w+", code_only(f"{signature}\n{body}"))))
    seen |= {*unit.macros, *kernel.undefined, *defines_of(subject.build_flags)}
    texts = (*unit.texts, *(text for _, text in unit.headers))
    for name in numbered:
        stem = name[:-1]
        is_series = not seen.isdisjoint((f"{stem}0", f"{stem}1"))
        definition = re.compile(rf"define\s+{stem}\b")
        if stem not in seen and not is_series and not any(map(definition.search, texts)):
            body = re.sub(rf"\b{name}\b", stem, body)
            seen.add(stem)
    return body
