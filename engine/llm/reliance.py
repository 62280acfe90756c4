"""What a model's kernel is taken to rely on. It is not asked: this is all that the trials had to leave untested."""

import re
from collections.abc import Iterator, Sequence

from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS, DISTINCT_UNLESS_SHARED
from modelblaster.engine.forms.in_place import shared_buffers
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.llm.draft import words_of
from modelblaster.engine.llm.view import View
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.workload.annotations import known_names
from modelblaster.engine.workload.case import Fill, Origin, Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language
from modelblaster.targets.sanitizers import sanitizers_for

LAST_DIGITS = "arithmetic may be reordered, so results may differ in their last digits"
STATED_SIZES = "buffers have the sizes that @workload gives"
NO_RACES = "its threads do not race: they share memory, and no sanitizer is installed to look"
AS_LAUNCHED = "it is launched only as this file says"
SHORT_INDICES = "no buffer holds 2^31 elements or more"

_WIDE = re.compile(r"s?size_t|ptrdiff_t|u?long|u?int64_t")
_SHARES = re.compile(r"__shared__|(__)?local")


def assumptions_of(context: Context, original: View, candidate: View) -> Iterator[str]:
    subject = context.subject
    pointers = [each for each in subject.kernel.params if each.type.depth]
    if len(pointers) > 1 and not all(each.type.const or each.type.restrict for each in pointers):
        yield DISTINCT_UNLESS_SHARED if shared_buffers(subject) else DISTINCT_BUFFERS
    if any(each.type.value.is_float for each in subject.kernel.params):
        yield LAST_DIGITS
    yield from _from_workload(subject)
    if subject.unit.language is not Language.RVV and not candidate.subject.added:
        yield from [AS_LAUNCHED] * all(case.launch_origin is not Origin.GUESS for case in subject.cases)
    if any(map(_WIDE.fullmatch, original.words)) and _narrow_integers(candidate) > _narrow_integers(original):
        yield SHORT_INDICES
    if fixed := list(_fixed(original, candidate)):
        yield f"{_listed(fixed)}: nothing else was checked"
    if subject.kernel.template_params:
        yield "it is instantiated only as in this file"
    if any(map(_SHARES.fullmatch, candidate.words)) and subject.unit.language is not Language.RVV:
        yield from [NO_RACES] * (bool(context.device.host) or not sanitizers_for(context.device))


def _narrow_integers(view: View) -> int:
    return sum(word in ("int", "uint", "unsigned", "int32_t", "uint32_t") for each in view.expanded for word in each)


def _from_workload(subject: Subject) -> Iterator[str]:
    buffers = [pair for case in subject.cases for pair in case.buffers.items()]
    if any(each.origin is Origin.ANNOTATION for _, each in buffers):
        yield STATED_SIZES
    ranged = [name for name, each in buffers if each.fill not in (Fill.ANY, Fill.LOAD)]
    if ranged:
        source = "was captured" if any(case.recording for case in subject.cases) else "@workload gives"
        yield f"the values in {_listed([f'`{name}`' for name in ranged])} lie in the range that {source}"
    if loaded := {name: each for name, each in buffers if each.fill is Fill.LOAD}:
        sizes = sorted(names_in(each.elements for each in loaded.values()))
        pinned = _listed([f"`{name}`" for name in (*loaded, *sizes)])
        yield f"the loaded data is typical: no other values of {pinned} were checked"


def _fixed(original: View, candidate: View) -> Iterator[str]:
    """The file's own sizes and types. A rule keeps them general, but a model may build on their present values."""
    subject = original.subject
    known = known_names(subject.unit, subject.kernel, defines_of(subject.build_flags))
    before, after = (dict.fromkeys(words_of(each.text)) for each in (original, candidate))
    defined = original.names | set(defines_of(subject.build_flags))
    for name in (each for each in before if each in defined and isinstance(known.get(each), Alias)):
        value = try_evaluate(known[name])
        if isinstance(value, int) or name not in after:
            yield f"`{name}` is {value:g}" if isinstance(value, float) else f"`{name}` is {value}"
    for param in subject.kernel.params:
        if param.type.spelling in defined:
            yield f"`{param.type.spelling}` is {param.type.scalar}"


def _listed(items: Sequence[str]) -> str:
    *first, last = dict.fromkeys(items)
    return f"{', '.join(first)} and {last}" if first else last
