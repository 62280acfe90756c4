"""What an edit puts round a kernel: includes, constants and helpers above it, and its block-size attribute."""

import re
from collections.abc import Sequence

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Expr, Span
from modelblaster.engine.ir.printer import dialect_of, show
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.rewrite.splice import (
    declaration_start,
    insertion,
    line_end,
    line_start,
    realigned,
    squeezed,
)
from modelblaster.engine.rewrite.technique import Patch, Rewrite
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.targets.language import Language

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(include|if|endif).*\n|[{]", re.MULTILINE)


def preamble_patches(unit: Unit, kernel: Kernel, rewrite: Rewrite) -> list[Patch]:
    top = _top_of(unit, kernel)
    above = squeezed(unit.text[:top])
    wanted = [item.strip("\n") for item in dict.fromkeys(rewrite.preamble) if squeezed(item) not in above]
    includes = "".join(f"{item}\n" for item in wanted if item.startswith("#include"))
    constants = []
    for name, value in rewrite.constants.items():
        declaration = dialect_of(unit.language).constant.format(name=name, value=value) + ";"
        if squeezed(declaration) not in above:
            if name in unit.identifiers:
                raise DeclinedError(f"the name `{name}` is taken")
            constants.append(declaration)
    margin = Style.of(unit, kernel).margin
    blocks = [*(["\n".join(constants)] if constants else []), *(each for each in wanted if each not in includes)]
    text = "".join(re.sub(r"(?m)^(?=[^#\n])", margin, block) + "\n\n" for block in blocks)
    if text and top and not unit.text.endswith("\n\n", 0, top):
        text = ("\n" if unit.text[top - 1] == "\n" else "\n\n") + text
    after = _after_includes(unit.text, top)
    added = [insertion(after or 0, includes + "\n" * bool(includes and after is None)), insertion(top, text)]
    return added + [patch for block in blocks for patch in _moved_up(unit.text, block, kernel)]


def _moved_up(text: str, helper: str, kernel: Kernel) -> list[Patch]:
    """Takes out the copy that an earlier edit put above a later kernel, if the new one is sure to serve that too."""
    start = text.find(f"\n{helper}\n\n", kernel.span.end)
    between = code_only(text[kernel.span.end : start])
    if start < 0 or re.search(r"#\s*(if|el|endif)|\bnamespace\b", between) or between.count("{") != between.count("}"):
        return []
    return [Patch(Span(start + 1, start + len(helper) + 3), "")]


def _top_of(unit: Unit, kernel: Kernel) -> int:
    """Above the kernel's comments, which must stay next to it."""
    top = min(kernel.header.start, declaration_start(unit.text, kernel))
    start = line_start(unit.text, top)
    return top if unit.text[start:top].strip() else start


def _after_includes(text: str, top: int) -> int | None:
    """The end of the last unconditional `#include` at the head of the file."""
    found, depth = None, 0
    for match in _DIRECTIVE.finditer(code_only(text), 0, top):
        if match[1] is None:
            break
        depth += {"if": 1, "endif": -1}.get(match[1], 0)
        found = match.end() if match[1] == "include" and depth == 0 else found
    return found


def bound_patches(unit: Unit, kernel: Kernel, block: Sequence[Expr] | None, min_blocks: int | None) -> list[Patch]:
    """Promises `block` to the compiler, in place of any earlier promise. None takes that back."""
    text, old = unit.text, kernel.block_bound
    attribute = _attribute(unit.language, block, min_blocks) if block else ""
    if old is None and unit.language is Language.OPENCL:
        return [insertion(kernel.span.start, f"{attribute}\n{Style.of(unit, kernel).margin}")]
    if old is None:
        return _before_name(unit, kernel, attribute)
    if not attribute:
        old = Span(old.start, len(text) - len(text[old.end :].lstrip()))
    beside_name = "\n" not in text[old.start : kernel.name_span.start]
    return [Patch(old, attribute), *realigned(text, kernel, (len(attribute) - old.end + old.start) * beside_name)]


def _before_name(unit: Unit, kernel: Kernel, attribute: str) -> list[Patch]:
    """The name moves to a line of its own if this would make its line too long."""
    text, at, style = unit.text, kernel.name_span.start, Style.of(unit, kernel)
    start = line_start(text, at)
    if text[start:at].strip() and line_end(text, at) - start + len(attribute) < style.width:
        return [insertion(at, f"{attribute} "), *realigned(text, kernel, len(attribute) + 1)]
    return [insertion(at, f"{attribute}\n{style.margin}"), *realigned(text, kernel, len(style.margin) - at + start)]


def _attribute(language: Language, block: Sequence[Expr], min_blocks: int | None) -> str:
    sizes = [try_evaluate(each) for each in block]
    if None in sizes:
        raise DeclinedError("the block's size is not a constant, so it cannot be promised to the compiler")
    x, y, z = [*(int(each or 0) for each in sizes), 1, 1][:3]
    wide = [each for each in block if try_evaluate(each) != 1]
    threads = " * ".join(map(show, wide))
    named = wide and all(isinstance(each, Alias) for each in wide)
    blocks = f", {min_blocks}" if min_blocks else ""
    return dialect_of(language).block_bound.format(
        x=x, y=y, z=z, threads=threads if named else x * y * z, blocks=blocks
    )
