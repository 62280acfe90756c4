"""Changes or removes the declarations of host variables that only shape a launch."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import HostVariable, LaunchSite
from modelblaster.engine.rewrite.host_text import significant
from modelblaster.engine.rewrite.splice import line_end, line_start, removal
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.syntax.conditionals import code_only

_HEAD = re.compile(r"((?:[\w:]+\s+)+)(?=\w+\s*[=({,;])")


@dataclass(frozen=True)
class Variable:
    name: str
    statement: Span
    specifiers: str = field(compare=False)  # "const dim3"
    declarator: Span = field(compare=False)  # `block(16, 16)`
    reads: frozenset[str] = field(compare=False)
    is_dim3: bool = field(compare=False)
    sites: tuple[LaunchSite, ...] = field(compare=False)


def words_in(code: str) -> set[str]:
    """The variables that code may name. Members are left out."""
    return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", code))


def redeclares(code: str, name: str) -> bool:
    """Whether the code may give the name another meaning."""
    return bool(re.search(rf"\w[\s&]+{name}\s*[=,;)>({{]|,\s*{name}\s*[=;]|\bundef\s+{name}\b", code))


def variables_of(code: str, sites: Sequence[LaunchSite]) -> list[Variable]:
    """In the order of their declarations."""
    found = []
    for host in dict.fromkeys(each for site in sites for each in site.variables):
        specifiers, declarators = _parts(code, host.declaration)
        own = next((span for span in declarators if _name_at(code, span) == host.name), None)
        if own is not None:
            found.append(_variable(code, host, specifiers, own, sites))
    return sorted(found, key=lambda each: each.declarator)


def _variable(code: str, host: HostVariable, specifiers: str, own: Span, sites: Sequence[LaunchSite]) -> Variable:
    reads = frozenset(words_in(code[own.start + len(host.name) : own.end]))
    is_dim3 = "dim3" in specifiers or ("auto" in specifiers and "dim3" in reads)
    using = tuple(site for site in sites if host in site.variables)
    return Variable(host.name, host.declaration, specifiers, own, reads, is_dim3, using)


def revised(
    text: str, variables: Sequence[Variable], values: Mapping[Variable, Sequence[str]], live: Collection[Variable]
) -> list[Patch]:
    """Sets the variables in `values`, and removes those that are not live."""
    code = code_only(text)
    patches = []
    for statement, group in groupby(variables, key=lambda each: each.statement):
        ours = {each.declarator: each for each in group}
        specifiers, declarators = _parts(code, statement)
        kept = []
        for span in declarators:
            variable, written = ours.get(span), text[slice(*span)]
            if variable is None or (variable in live and variable not in values):
                kept.append((specifiers, written))
            elif variable in live:
                kept.append(_set(variable, written, values[variable]))
        if kept != [(specifiers, text[slice(*span)]) for span in declarators]:
            patches.append(_rewritten(text, statement, kept) if kept else removal(text, statement))
    return patches


def _set(variable: Variable, written: str, dims: Sequence[str]) -> tuple[str, str]:
    """The new specifiers and declarator, in the author's manner."""
    dims, specifiers = significant(dims), variable.specifiers
    if any(not word.isupper() for word in words_in(" ".join(dims))):
        specifiers = specifiers.replace("constexpr", "const")
    if len(dims) == 1 and not variable.is_dim3:
        return specifiers, f"{variable.name} = {dims[0]}"
    qualifiers = [word for word in specifiers.split() if word in ("const", "constexpr")]
    if re.match(r"\w+\s*=\s*dim3\b", written):
        return specifiers, f"{variable.name} = dim3({', '.join(dims)})"
    return " ".join([*qualifiers, "dim3"]), f"{variable.name}({', '.join(dims)})"


def _rewritten(text: str, statement: Span, kept: list[tuple[str, str]]) -> Patch:
    lead = text[line_start(text, statement.start) : statement.start]
    statements = [
        f"{specifiers} {', '.join(declarator for _, declarator in group)};"
        for specifiers, group in groupby(kept, key=lambda each: each[0])
    ]
    end = line_end(text, statement.end)
    rest = text[statement.end : end]
    # A remark such as `// 16 x 16` would now be false.
    stale = rest.lstrip().startswith("//") and re.search(r"\d", rest)
    joint = f"\n{lead}" if lead.isspace() else " "
    return Patch(Span(statement.start, end if stale else statement.end), joint.join(statements))


def _parts(code: str, statement: Span) -> tuple[str, list[Span]]:
    """A declaration's specifiers and its declarators; none if it is not a plain one."""
    head = _HEAD.match(code, *statement)
    if head is None or "static" in head[1].split():
        return "", []
    spans, start, depth = [], head.end(), 0
    for mark in re.compile(r"[()\[\]{},;]").finditer(code, start, statement.end):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth == 0 and mark[0] in ",;":
            piece = code[start : mark.start()]
            spans.append(Span(mark.start() - len(piece.lstrip()), start + len(piece.rstrip())))
            start = mark.end()
    return " ".join(head[1].split()), spans


def _name_at(code: str, declarator: Span) -> str:
    return re.split(r"\W", code[slice(*declarator)], maxsplit=1)[0]


def code_until(code: str, start: int, site: LaunchSite) -> str:
    """What may run between `start` and the launch. If a loop starts there, that is all the rest of the block."""
    between = code[start : site.span.start]
    return code[start : scope_end(code, start)] if re.search(r"\b(for|while|do|goto)\b", between) else between


def scope_end(code: str, start: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if depth < 0:
            return brace.start()
    return len(code)
