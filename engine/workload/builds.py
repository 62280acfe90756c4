"""The other ways in which a file is built, and the macros without which it cannot be."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from modelblaster.engine.capture.builds import differences, other_builds
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.project.database import recorded_builds
from modelblaster.engine.syntax.conditionals import COMPILERS_OWN, choosers_of, code_only, groups_in, values_tested
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.vector.intrinsics import intrinsics_in
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

Flags = tuple[str, ...]

_MOST_READINGS = 4


def builds_besides(unit: Unit, kernel: Kernel, workspace: Path | None, flags: Flags) -> tuple[Flags, ...]:
    """For each, the flags to add. A capture knows best, then `compile_commands.json`, then the file's own `#if`."""
    found = other_builds(unit.path, unit.text, flags)
    if found or unit.language is not Language.RVV:
        return found
    recorded = recorded_builds(unit.path, workspace) if unit.path and workspace else ()
    if len(recorded) < 2:
        return tuple(_with_other_elements(unit, kernel, flags))
    heeded, naming = _heeded(unit, kernel), unit.written_name(kernel)
    distinct: dict[Flags, Flags] = {}
    for build in differences(recorded, flags):
        if changes := tuple(flag for flag in build if macro_of(flag) in heeded):
            # A header may declare the function by each of its names, so the name has to follow.
            distinct.setdefault(changes, (*changes, *(flag for flag in build if macro_of(flag) == naming)))
    return tuple(distinct[each] for each in _most_unlike_first(list(distinct)))


def macro_of(flag: str) -> str:
    return flag[2:].partition("=")[0]


def _heeded(unit: Unit, kernel: Kernel) -> set[str]:
    """The macros that may change what the kernel does, unlike one that only gives it its name."""
    own = code_only(unit.text[: kernel.name_span.start] + " " + unit.text[kernel.name_span.end :])
    words = through_macros(unit, WORD.findall(own))
    return words.union(*(each.tested for _, text in unit.headers for each in groups_in(text)))


def through_macros(unit: Unit, names: Iterable[str]) -> set[str]:
    """With every word that they may expand to."""
    words = set(names)
    while more := {word for name in words & unit.macros.keys() for word in unit.macros[name].body} - words:
        words |= more
    return words


def _most_unlike_first(builds: Sequence[Flags]) -> tuple[Flags, ...]:
    """Only a few are checked, and those should try each macro once."""
    left, done = list(builds), list[Flags]()
    while left:
        done.append(max(left, key=lambda each: len(set(each).difference(*done))))
        left.remove(done[-1])
    return tuple(done)


def _with_other_elements(unit: Unit, kernel: Kernel, flags: Flags) -> Iterator[Flags]:
    """Intrinsics that follow an `#ifdef DOUBLE` are edited in both branches, so both have to be checked."""
    tested = {word for each in groups_in(code_only(unit.text)) for word in each.tested}
    if not tested or not intrinsics_in(kernel.body):
        return
    types = {each.type.spelling for each in kernel.params if each.type.depth and each.type.spelling}
    texts = _texts_defining(unit, types)
    chosen = {word for name in types for text in texts for word in choosers_of(name, text)}
    for name in sorted(chosen & tested):
        if name in unit.macros and name not in defines_of(flags):
            continue
        # `#if BITS == 64` is not turned by `-DBITS`, so only a setting that is seen to change a type counts.
        values = [value + more for more in (0, 1) for value in values_tested(name, "\n".join(texts))]
        settings = [f"-U{name}" if name in unit.macros else f"-D{name}", *(f"-D{name}={each}" for each in values)]
        seen = {_elements(kernel)}
        for flag in settings[: 2 * _MOST_READINGS]:
            if (other := _read_with(unit, kernel, flags, flag)[1]) and _elements(other) not in seen:
                seen.add(_elements(other))
                yield (flag,)


def _elements(kernel: Kernel) -> tuple[Scalar, ...]:
    return tuple(each.type.scalar for each in kernel.params)


def _read_with(unit: Unit, kernel: Kernel, flags: Flags, flag: str) -> tuple[Unit, Kernel | None]:
    other = read_unit(unit.text, unit.language, unit.path, defines_of([*flags, flag]), flags)
    return other, next((each for each in other.kernels if each.span == kernel.span), None)


def _texts_defining(unit: Unit, names: set[str]) -> list[str]:
    """The code of those among the file and its headers that may define one of these types."""
    patterns = [rf"define[ \t]+{re.escape(name)}\b|\b{re.escape(name)}\s*;" for name in names]
    texts = unit.with_headers
    return [code_only(text) for text in texts if any(re.search(each, text) for each in patterns)]


def missing_switch(unit: Unit, kernel: Kernel, flags: Flags, names: Iterable[str]) -> tuple[str, list[str]] | None:
    """One of `names` that only branches that are not taken define, with the macros that choose one.

    The first of those is known to define it.
    """
    # A C library's headers define the same names for every other processor.
    texts = [unit.text, *(text for _, text in unit.headers if unit.language is not Language.RVV)]
    for name in sorted(set(names) - unit.macros.keys()):
        defining = [code_only(each) for each in texts if re.search(rf"#[ \t]*define[ \t]+{re.escape(name)}\b", each)]
        chosen = dict.fromkeys(each for code in defining for each in choosers_of(name, code))
        switches = [each for each in chosen if each not in unit.macros]
        for at, switch in enumerate(switches[:_MOST_READINGS]):
            if name in _read_with(unit, kernel, flags, f"-D{switch}")[0].macros:
                return name, switches[at:]
    return None


def switch_past_error(unit: Unit, kernel: Kernel, flags: Flags) -> list[str]:
    """If the file comes to an `#error`, the macros tested round it. With the first, it comes to none."""
    if unit.language is Language.RVV or not (errors := _errors(unit, flags)):
        return []
    round_it = (each for each in groups_in(code_only(unit.text)) if each.start < errors[0] < each.end)
    tested = dict.fromkeys(word for each in round_it for word in each.tested)
    switches = [each for each in tested if each not in unit.macros and not COMPILERS_OWN.match(each)]
    working = (at for at, each in enumerate(switches[:_MOST_READINGS]) if not _errors(unit, (*flags, f"-D{each}")))
    return switches[next(working, len(switches)) :]


def _errors(unit: Unit, flags: Flags) -> list[int]:
    """Where those of the file itself are."""
    if not re.search(r"#[ \t]*error\b", unit.text):
        return []
    code = preprocess(unit.text, unit.language, unit.path, defines_of(flags), flags, unit.launchers)
    starts = (each.span.start for each in code.directives if each.name == "error" and each.active)
    return [each for each in starts if each < len(unit.text)]


def element_switch(unit: Unit, kernel: Kernel, flags: Flags) -> tuple[str, str] | None:
    """A named type that is not what the intrinsics load or store through it, with a macro that makes it so."""
    if (name := _misfit(kernel)) is None:
        return None
    texts = _texts_defining(unit, {name})
    switches = dict.fromkeys(word for text in texts for word in choosers_of(name, text) if word not in unit.macros)
    working = {}
    for switch in list(switches)[:_MOST_READINGS]:
        other, same = _read_with(unit, kernel, flags, f"-D{switch}")
        if same and all(param.type.bytes for param in same.params) and not _misfit(same):
            # A type by way of another macro, as for extended precision, may differ from one machine to the next.
            working[switch] = name in other.macros and not other.macros.keys().isdisjoint(other.macros[name].body)
    return (name, min(working, key=working.__getitem__)) if working else None


def _misfit(kernel: Kernel) -> str | None:
    named = {each.type.spelling for each in kernel.params if each.type.depth and each.type.value.is_float}
    for _, call in intrinsics_in(kernel.body):
        pointers = (each.type for each in call.operands if each.type.depth and not each.type.lmul and not call.pure)
        if of := next((each for each in pointers if each.spelling in named and each.scalar != call.element), None):
            return of.spelling
    return None
