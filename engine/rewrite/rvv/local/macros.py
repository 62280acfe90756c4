"""An edit keeps the macros and typedefs through which the author names types and intrinsics.

One that only this kernel uses is pointed at the new LMUL. One that others use gets a sibling, such as `LOAD_M8`.
Either happens in every branch of an `#if`, so that the file's other builds go on working.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.scalable import lmul_text
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.rewrite.rvv.as_built import stride_checks
from modelblaster.engine.rewrite.rvv.local.words import (
    Mention,
    Vocabulary,
    family,
    has_lmul,
    lmul_in,
    rescaled,
    rescaled_text,
)
from modelblaster.engine.rewrite.splice import insertion, line_end, line_start, patched
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.vector.intrinsics import PREFIX
from modelblaster.engine.vector.naming import Naming
from modelblaster.engine.vector.shorthands import VECTOR_TYPE, Shorthand, Shorthands
from modelblaster.engine.workload.case import Subject

# Scalar code that would still compile in a build with other elements, but lose digits.
_ONE_WIDTH = re.compile(r"\b(?:float|_Float16|u?int(?:8|16|32)_t|(?:f(?:abs|ma[x]?|min)|sqrt)f|FLT_\w+)\b")
_FLOAT = re.compile(r"\bfloat\b")
_LMUL_IN_NAME = re.compile(r"(?i)(?<![a-z])mf?[1248](?!\d)")


def with_macros_kept(subject: Subject, edited: Unit, new: Kernel) -> str:
    """The edited file's text."""
    unit, kernel = subject.unit, subject.kernel
    shorthands = Shorthands.of(unit, kernel)
    before = Vocabulary(unit, shorthands)
    helpers = before.private_helpers(kernel) if shorthands.named else {}
    old = list(before.mentions([kernel.span, *helpers.values()]))
    checks = stride_checks(unit, kernel, edited, new)
    if not any(each.via for each in old):
        return patched(edited.text, checks)
    after = Vocabulary(edited, shorthands)
    spans = [new.span, *(span for name, span in after.helpers(new).items() if name in helpers)]
    fixed = Counter(_ONE_WIDTH.findall(after.code, *new.span)) - Counter(_ONE_WIDTH.findall(before.code, *kernel.span))
    if fixed and serves_other_elements(unit, kernel):
        if (real := _real_type(subject, before.code)) and fixed.pop("float", 0):
            checks += (Patch(Span(*each.span()), real) for each in _FLOAT.finditer(after.code, *new.span))
        if fixed:
            raise DeclinedError(f"its `{min(fixed)}` would not suit the other elements that the file's macros can have")
    keeper = _Keeper(after, spans, old, Naming.of(unit, kernel).plain)
    patches = [*keeper.follow(), *keeper.other_builds(bool(edited.functions.keys() - unit.functions.keys()))]
    return patched(edited.text, [*patches, *checks])


def _real_type(subject: Subject, code: str) -> str | None:
    """The author's name for all of the function's reals, if a build in which it means another type is verified."""
    kernel = subject.kernel
    names = {each.type.spelling for each in kernel.params if each.type.value.is_float}
    is_only = len(names) == 1 and not re.search(r"\b(float|double)\b", code[slice(*kernel.span)])
    return names.pop() if is_only and subject.other_builds else None


def serves_other_elements(unit: Unit, kernel: Kernel) -> bool:
    words = Vocabulary(unit, Shorthands.of(unit, kernel))
    used = {each.via for each in words.mentions([kernel.span]) if each.via}
    return _branches(words, used)[0] is not None or any(map(words.follows_build, used))


class _Keeper:
    def __init__(self, words: Vocabulary, spans: list[Span], old: list[Mention], naming: Naming) -> None:
        self._words, self._spans, self._naming = words, spans, naming
        self._text, self._taken = words.unit.text, set(words.unit.identifiers)
        self._now = list(words.mentions(spans))
        self._used = Counter(each.via for each in old if each.via)
        written = Counter(each.meaning for each in old if not each.via)
        added = Counter(each.meaning for each in self._now if not each.via) - written
        self._loose = [each for each in self._now if not each.via and each.meaning in added]
        self._meanings = {each: each.meaning for each in words.named.values()}
        self._changed: set[str] = set()
        self._siblings: dict[tuple[str, Fraction], str] = {}

    def follow(self) -> Iterator[Patch]:
        left = Counter(each.via for each in self._now)
        for macro in sorted(self._used, key=lambda each: (left[each] - self._used[each], each.name)):
            now = self._meanings[macro]
            kin = Counter(each.meaning for each in self._loose if family(each.meaning) == family(now))
            moved = [each for each in kin if lmul_in(each) > lmul_in(now) or not left[macro]]
            if now == macro.meaning and now not in kin and moved:
                yield from self._move(macro, max(moved, key=kin.__getitem__))
        for macro in sorted(self._meanings, key=lambda each: -self._used[each]):
            yield from self._respell(self._meanings[macro], macro.name, macro.is_call)

    def _move(self, macro: Shorthand, meaning: str) -> Iterator[Patch]:
        words, factor = self._words, lmul_in(meaning) / lmul_in(macro.meaning)
        if has_lmul(arguments := macro.name.removeprefix(macro.macro)):
            yield from self._respell(meaning, macro.macro + rescaled_text(arguments, factor), macro.is_call)
            return
        is_direct = any(has_lmul(self._body(span)) for span in words.definitions(macro.macro))
        needed = words.closure([macro.macro])
        settings = [macro.macro] if is_direct else sorted(name for name in needed if self._is_setting(name))
        if settings and self._may_change(settings) and not _LMUL_IN_NAME.search(macro.macro):
            yield from self._retarget(settings, factor)
            yield from self._respell(meaning, macro.name, macro.is_call)
        elif is_direct and meaning not in self._meanings.values():
            yield from self._sibling(macro, meaning, factor)
        elif not is_direct and words.follows_build(macro):
            raise DeclinedError(f"`{macro.macro}` differs between the file's builds, and cannot be given another LMUL")

    def _body(self, definition: Span) -> str:
        return re.sub(r"^#\s*define\s+\w+(\([^)]*\))?", "", self._words.code[slice(*definition)])

    def _is_setting(self, name: str) -> bool:
        """As in `#define LMUL m4`, which other macros paste into names."""
        bodies = [self._body(span).split() for span in self._words.definitions(name)]
        return bool(bodies) and all(len(body) == 1 and has_lmul(body[0]) for body in bodies)

    def _may_change(self, names: list[str]) -> bool:
        affected = self._words.closure(names, upward=True)
        spans = [*self._spans, *(span for name in affected for span in self._words.definitions(name))]
        return all(self._words.is_private(name, spans) for name in affected)

    def _retarget(self, names: list[str], factor: Fraction) -> Iterator[Patch]:
        affected = self._words.closure(names, upward=True)
        for name in (each for each in names if each not in self._changed):
            self._changed.add(name)
            for span in self._words.definitions(name):
                yield Patch(span, rescaled_text(self._text[slice(*span)], factor))
        for macro in [each for each, now in self._meanings.items() if each.macro in affected and now == each.meaning]:
            self._meanings[macro] = rescaled(macro.meaning, factor) or ""
            self._loose += [each for each in self._now if each.via == macro]

    def _sibling(self, macro: Shorthand, meaning: str, factor: Fraction) -> Iterator[Patch]:
        old, lmul = macro.macro, lmul_text(lmul_in(meaning))
        if (old, factor) not in self._siblings:
            lmul = lmul.upper() if old.isupper() else lmul
            wanted = _LMUL_IN_NAME.sub(lmul, old) if _LMUL_IN_NAME.search(old) else f"{old}_{lmul}"
            name = self._siblings[old, factor] = self._fresh(wanted)
            for span in self._words.definitions(old):
                named = re.sub(rf"\b{old}\b", "@", self._text[slice(*span)], count=1)
                yield self._below(span, rescaled_text(named, factor).replace("@", name, 1))
        yield from self._respell(meaning, self._siblings[old, factor] + macro.name.removeprefix(old), macro.is_call)

    def other_builds(self, has_new_helpers: bool) -> Iterator[Patch]:
        """Where another branch gives the macros other elements, each name that is left needs a macro too."""
        anchor, branches = _branches(self._words, self._used)
        if anchor and has_new_helpers:
            raise DeclinedError(f"its helpers would not suit the other elements that `{anchor.name}` can have")
        pasted = (each for each in self._used if self._loose and self._words.follows_build(each))
        if not anchor and (macro := next(pasted, None)):
            raise DeclinedError(f"`{macro.macro}` differs between the file's builds, and no macro names what is new")
        while anchor and self._loose:
            meaning = self._loose[0].meaning
            name = self._fresh(_macro_name(meaning, lmul_in(self._meanings[anchor])))
            for span, bits in branches:
                other = _with_bits(meaning, _bits(anchor.meaning), bits)
                yield self._below(span, _defined_like(self._text[slice(*span)], name, self._spelled(other)))
            yield from self._respell(meaning, name, is_call=False)
        for each in self._loose:
            if each.via:
                yield Patch(each.span, self._spelled(each.meaning) + "()" * each.via.is_call)

    def _respell(self, meaning: str, name: str, is_call: bool) -> Iterator[Patch]:
        for each in [each for each in self._loose if each.meaning == meaning]:
            self._loose.remove(each)
            brackets = re.compile(r"\s*\(\s*\)").match(self._text, each.span.end)
            end = brackets.end() if is_call and brackets else each.span.end
            yield Patch(Span(each.span.start, end), name + "()" * bool(each.via and each.via.is_call and not is_call))

    def _spelled(self, meaning: str) -> str:
        return meaning if VECTOR_TYPE.fullmatch(meaning) else self._naming.callee(meaning)

    def _below(self, definition: Span, line: str) -> Patch:
        margin = self._text[line_start(self._text, definition.start) : definition.start]
        return insertion(line_end(self._text, definition.end), f"\n{margin if margin.isspace() else ''}{line}")

    def _fresh(self, wanted: str) -> str:
        self._taken.add(name := fresh_name(wanted, self._taken))
        return name


def _branches(words: Vocabulary, used: Iterable[Shorthand]) -> tuple[Shorthand | None, list[tuple[Span, str]]]:
    """A type's macro that has other elements in another branch, and each of its definitions with their width."""
    for macro in (each for each in used if VECTOR_TYPE.fullmatch(each.meaning)):
        found = [(span, VECTOR_TYPE.search(words.code, *span)) for span in words.definitions(macro.macro)]
        branches = [(span, _bits(match[0])) for span, match in found if match]
        if len({bits for _, bits in branches}) > 1:
            return macro, branches
    return None, []


def _defined_like(neighbour: str, name: str, value: str) -> str:
    """A `#define` with its value in the neighbour's column, if that one is set out in a table."""
    if head := re.match(r"(#\s*define +)\w+ {2,}", neighbour):
        return f"{head[1]}{name} ".ljust(head.end()) + value
    return f"#define {name} {value}"


def _bits(word: str) -> str:
    return str(re.findall(r"\d+", word)[0])


def _with_bits(word: str, old: str, new: str) -> str:
    """The same name for other elements. It must have no second width."""
    if set(re.findall(r"(?<![mx])(?<!mf)(?<!seg)(?<!\d)(?:8|16|32|64)", word)) != {old}:
        raise DeclinedError(f"`{word}` would not suit the other elements that the file's macros can have")
    return re.sub(rf"(?<![mx\d])(?<!mf)(?<!seg){old}", new, word)


def _macro_name(word: str, usual: Fraction) -> str:
    """`VFMACC_VV_TU` for `__riscv_vfmacc_vv_f32m4_tu`."""
    parts = (
        part for part in word.removeprefix(PREFIX).split("_") if not re.fullmatch(r"[a-z]{1,2}\d+(mf?\d.*)?", part)
    )
    stem = "_".join(re.sub(r"\d+(mf?\d)?$", "", part) for part in parts)
    return (stem if lmul_in(word) == usual else f"{stem}_{lmul_text(lmul_in(word))}").upper()
