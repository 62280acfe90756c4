"""Values that a parameter's name suggests. They only choose what is timed, where the kernel's text does not."""

import re
from collections.abc import Iterable, Mapping

from modelblaster.engine.ir.types import Type

_AXIS = r"(_?([hwdxyz]|height|width|size|len))?"
_WINDOW = re.compile(rf"(kernel|filter|window|pool|k){_AXIS}(?<!^k)|radius|taps")
_PADDING = re.compile(rf"(pad(ding)?|dilation){_AXIS}")
_STEP = re.compile(rf"stride{_AXIS}")
_SIDE = "([hwd]|height|width|depth)"
_OUTPUT_SIDE = re.compile(rf"(pooled|out(put)?|top)_?{_SIDE}|{_SIDE}_?(out|col)|o[hw]")
_UNIT = re.compile(r"inc(_?[a-z])?|[a-z]_inc")
_OFFSET = re.compile(r"off[a-z]?|offset[a-z\d]?")
_TINY = re.compile(r"eps(ilon)?")


def conventional(types: Mapping[str, Type]) -> dict[str, float]:
    """For the scalar parameters of these names and types."""

    def named(pattern: re.Pattern[str], is_real: bool = False) -> list[str]:
        return [name for name, of in types.items() if of.is_float == is_real and pattern.fullmatch(name.lower())]

    values: dict[str, float] = dict.fromkeys(named(_TINY, is_real=True), 1e-5)
    values |= dict.fromkeys([*named(_UNIT), *named(_PADDING)], 1) | dict.fromkeys(named(_OFFSET), 0)
    values |= dict.fromkeys(named(_WINDOW), 3)
    if named(_PADDING) or named(_WINDOW):  # or else a stride is the length of a row
        values |= dict.fromkeys(named(_STEP), 2)
    return values


def after_a_step(sizes: Iterable[str], values: Mapping[str, float]) -> set[str]:
    """The sides of an output, where a window moves by 2: they are half as long as the input's."""
    is_stepped = any(_STEP.fullmatch(name.lower()) and value == 2 for name, value in values.items())
    return {name for name in sizes if is_stepped and _OUTPUT_SIDE.fullmatch(name.lower())}
