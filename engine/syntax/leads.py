"""A file that does not stand alone is read after its includer's first lines, which define what it lacks."""

from collections.abc import Mapping, Sequence

from modelblaster.engine.ir.unit import Launcher, Unit
from modelblaster.engine.syntax.code import Code, Directive
from modelblaster.engine.syntax.dependencies import Dependencies, is_kernel
from modelblaster.engine.syntax.items import split_items
from modelblaster.engine.syntax.preprocess import preprocess


def needs_lead(unit: Unit, defines: Mapping[str, str], flags: Sequence[str], launchers: Sequence[Launcher]) -> bool:
    """Whether the launcher that is marked as leading changes what the kernels are."""
    alone, led = (preprocess(unit.text, unit.language, unit.path, defines, flags, each) for each in ((), launchers))
    return led.is_reached and _meaning(alone) != _meaning(led)


def _meaning(code: Code) -> set[tuple[str, ...]]:
    """The tokens of each kernel, and of all that it uses."""
    items = list(split_items(code))
    dependencies = Dependencies(code, items)
    kernels = [item for item in items if is_kernel(code, item)]
    used = dependencies.of(set[str]().union(*map(dependencies.words, kernels)))
    parts = [*kernels, *(each for each in used if not isinstance(each, Directive))]
    return {tuple(code.words[each.first : each.last + 1]) for each in parts}
