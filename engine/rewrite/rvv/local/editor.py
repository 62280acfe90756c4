"""Changes to single calls and statements, as patches that leave the rest of the text alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.expressions import Expr, Name, Node, Span
from modelblaster.engine.ir.printer import Printer, dialect_of
from modelblaster.engine.ir.scalable import lmul_text
from modelblaster.engine.ir.statements import Assign, Declare, For, Stmt
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import SIZE, Type
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, rebuild, transform, walk
from modelblaster.engine.rewrite.splice import insertion, line_end, line_start, patched, removal
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.vector.faults.flow import Flow, Place, Site
from modelblaster.engine.vector.faults.swap import Swap
from modelblaster.engine.vector.naming import Naming


class Editor:
    """A variable whose last use an edit takes away goes too."""

    def __init__(self, unit: Unit, kernel: Kernel, flow: Flow | None = None) -> None:
        self.unit, self.kernel, self.flow = unit, kernel, flow or Flow(kernel)
        if not self.flow.sites:
            raise DeclinedError("it has no vector intrinsics of its own")
        if kernel.unprintable:
            raise DeclinedError(f"not all of its code can be seen: {kernel.unprintable}")
        self.naming = Naming.of(unit, kernel)
        self._style = Style.of(unit, kernel)
        self._printer = Printer(dialect_of(unit.language), self._style, spelled=kernel.spelled)
        self._code = code_only(unit.text)
        self._taken = _taken_names(unit, kernel)
        self._sharing = Counter(place.statement.span for place in self.flow.places)
        self._calls: dict[int, tuple[Site, Expr]] = {}
        self._instead: dict[Place, list[Stmt]] = {}
        self._around: dict[Place, tuple[list[Stmt], list[Stmt]]] = {}
        self._lengths: dict[tuple[Place, int], Name] = {}
        self._heads: list[Patch] = []

    def name(self, wanted: str, of: Type) -> Name:
        name = fresh_name(wanted, self._taken)
        self._taken.add(name)
        return Name(name, of=self.naming.type(of))

    def vlmax(self, place: Place, of: Type) -> Name:
        """A variable that holds the length of a whole vector throughout a statement, declared above it if need be."""
        declared = (each.sets for each in self.flow.places if isinstance(each.statement, Declare))
        for name in (each for each in declared if each and each.type.is_integer and each.id not in place.changes):
            found, definition = self.flow.site(name, place), self.flow.definition(name.id, place)
            is_whole = found and found.intrinsic.op == "vsetvlmax" and found.intrinsic.type.ratio == of.ratio
            if is_whole and definition and _is_in_sight(definition, place):
                return name
        if (place, of.ratio) not in self._lengths:
            name = self._lengths[place, of.ratio] = self.name("vlmax", replace(SIZE, const=True))
            call = self.naming.call(f"vsetvlmax_e{8 * of.element.bytes}{lmul_text(of.lmul or 1)}")
            self.surround(place, [Declare(name, call)])
        return self._lengths[place, of.ratio]

    def can_change(self, site: Site) -> bool:
        """Whether the call has text of its own, which a macro uses just once."""
        span = site.call.span
        if span is None or not self.kernel.body_span.start <= span.start < self.kernel.body_span.end:
            return False
        written = self.kernel.spelled.get(site.call, "")
        is_own = "".join(self.unit.text[span.start : span.end].split()) == "".join(written.split())
        return is_own and sum(each.call.span == span for each in self.flow.sites) == 1

    def can_move(self, place: Place) -> bool:
        """Whether the statement has text of its own, in a block."""
        span, parent = place.statement.span, place.parent
        if span is None or (parent and isinstance(parent.statement, For) and place.block is not parent.parts[1]):
            return False
        inside = any(first <= span.start and span.end <= last + 1 for first, last in self.kernel.recast)
        return self._sharing[span] == 1 and (not inside or self._is_one_call(place))

    def _is_one_call(self, place: Place) -> bool:
        return any(site.place is place and self.can_change(site) for site in self.flow.sites)

    def swap(self, swaps: Iterable[Swap]) -> list[Swap]:
        """Makes those that can be made."""
        made = [each for each in swaps if self.can_change(each.site) and all(map(self.can_move, each.dropped))]
        for each in made:
            self.change(each.site, self.naming.call(each.name, *each.args))
            for place in each.dropped:
                self.instead(place)
        return made

    def change(self, site: Site, new: Expr) -> None:
        self._calls[id(site.call)] = (site, new)

    def instead(self, place: Place, *statements: Stmt) -> None:
        self._instead[place] = list(statements)

    def surround(self, place: Place, before: Sequence[Stmt] = (), after: Sequence[Stmt] = ()) -> None:
        first, last = self._around.setdefault(place, ([], []))
        first += before
        last += after

    def restart(self, loop: Place, init: Sequence[Stmt]) -> None:
        """Replaces the first clause of a `for`."""
        start = self._code.index("(", _span(loop.statement).start) + 1
        self._heads.append(Patch(Span(start, self._code.index(";", start)), "".join(map(self._printer.simple, init))))

    def patches(self) -> tuple[Patch, ...]:
        self._sweep()
        self._redeclare()
        self._rewrap()
        found = [*self._heads, *self._statement_patches(), *self._declarator_patches()]
        gone = [place.statement.span for place in self._instead if self._sharing[place.statement.span] == 1]
        for site, _ in sorted(self._calls.values(), key=lambda each: _span(each[0].call)):
            span = _span(site.call)
            if not any(each and each.start <= span.start < each.end for each in gone):
                gone.append(span)
                found.append(Patch(span, self._printer.expr(self._new(site.call))))
        return tuple(found)

    def _rewrap(self) -> None:
        """A statement that grows too long for its line is printed again."""
        for place in {site.place for site, _ in self._calls.values()} - self._instead.keys():
            if not place.parts and self.can_move(place):
                margin = _margin(self.unit.text, _span(place.statement).start)
                if len(margin + self._printer.simple(*self._now(place))) >= self._style.width:
                    self.instead(place, replace(place.statement, comments=(), trailing=None))

    def _new(self, expr: Expr) -> Expr:
        return transform(expr, lambda each: self._new(found[1]) if (found := self._calls.get(id(each))) else None)

    def _now(self, place: Place) -> list[Stmt]:
        """What stands for a simple statement after the edit."""
        is_gone = place.parent in self._instead
        statements = [] if is_gone else self._instead.get(place, [place.statement])
        return [_with_values(each, self._new) for each in statements]

    def _mentions(self) -> tuple[Counter[str], Counter[str]]:
        """How often each variable is read and assigned after the edit."""
        reads: Counter[str] = Counter()
        writes: Counter[str] = Counter()
        changed = self._instead.keys() | {site.place for site, _ in self._calls.values()}
        for place in self.flow.places:
            kept = place not in changed and place.parent not in self._instead
            added = [each for side in self._around.get(place, ()) for each in side]
            if kept or (place.parts and place not in self._instead):
                reads.update(place.reads)
                writes.update([place.sets.id] if place.sets and isinstance(place.statement, Assign) else [])
            else:
                added += self._now(place)
            reads.update(each.id for each in find(added, Name))
            for each in find(added, Stmt):
                target = each.name if isinstance(each, Declare) else getattr(each, "target", None)
                if isinstance(target, Name) and not getattr(each, "op", ""):
                    reads[target.id] -= 1
                    writes[target.id] += isinstance(each, Assign)
        return +reads, +writes

    def _sweep(self) -> None:
        was_read = {name for place in self.flow.places for name in place.reads} - self.flow.unknown
        locals_ = {place.sets.id for place in self.flow.places if place.sets and isinstance(place.statement, Declare)}
        while True:
            unread = (was_read & locals_) - self._mentions()[0].keys()
            dead = [each for each in self.flow.places if each.sets and each.sets.id in unread]
            dead = [each for each in dead if each not in self._instead and self._can_drop(each)]
            if not dead:
                return
            for place in dead:
                self.instead(place)

    def _can_drop(self, place: Place) -> bool:
        if isinstance(place.statement, Declare) and place.value is None and not place.statement.shape:
            return place.sets is not None and not place.sets.type.depth and self._is_in_block(place)
        return self.can_move(place) and is_pure(place.statement)

    def _is_in_block(self, place: Place) -> bool:
        parent = place.parent
        return not (parent and isinstance(parent.statement, For) and place.block is parent.parts[0])

    def _redeclare(self) -> None:
        """A variable that is still used must keep a declaration."""
        reads, writes = self._mentions()
        for place in [each for each in self._instead if isinstance(each.statement, Declare)]:
            name, now = place.sets, self._instead[place]
            if name is None or any(isinstance(each, Declare) and each.name == name for each in now):
                continue
            later = (each for each in place.block[place.at + 1 :] if self._uses(each, name))
            if not (reads[name.id] or writes[name.id]) or (first := next(later, None)) is None:
                continue
            match self._instead.get(first, [first.statement]):
                case [Assign(target, value, "")] if target == name and self.can_move(first):
                    self.instead(first, Declare(name, value))
                case _ if place.value is None:
                    del self._instead[place]
                case _:
                    now.insert(0, Declare(name))

    def _uses(self, place: Place, name: Name) -> bool:
        added = [each for inner in place.within() for side in self._around.get(inner, ()) for each in side]
        now = [each for inner in place.within() if not inner.parts for each in self._now(inner)]
        own = [name.id in inner.reads for inner in place.within() if inner.parts and inner not in self._instead]
        return any(own) or any(node == name for node in walk([*added, *now]))

    def _statement_patches(self) -> Iterator[Patch]:
        for place in self.flow.places:
            before, after = self._around.get(place, ([], []))
            is_replaced = place in self._instead and self._sharing[place.statement.span] == 1
            if before or after or is_replaced:
                yield from self._layout(place, before, self._now(place) if is_replaced else None, after)

    def _layout(self, place: Place, before: list[Stmt], own: list[Stmt] | None, after: list[Stmt]) -> Iterator[Patch]:
        text, (start, end) = self.unit.text, _span(place.statement)
        pad = _margin(text, start)
        head = len(self._code[:start].rstrip())
        if isinstance(place.statement, For) and place.statement.pragma:
            start = max(self._code.rfind("#", 0, start), self._code.rfind("_Pragma", 0, start))
            head = len(self._code[:start].rstrip())
        is_bare = self._code[head - 1] not in ";{}" and not _ends_pragma(self._code, head)
        if is_bare and (before or after or len(own or ()) != 1):
            yield insertion(head, " {")
        if before:
            top = _above_comments(text, start, place.statement)
            yield insertion(top, f"{self._lines(before, pad)}\n{pad}")
        if own:
            yield Patch(Span(start, end), self._lines(own, pad))
        elif own is not None:
            yield Patch(Span(start, end), "") if place.statement.trailing else removal(text, Span(start, end))
        last = line_end(text, end) if not self._code[end : line_end(text, end)].strip() else end
        if after:
            yield insertion(last, f"\n{pad}{self._lines(after, pad)}")
        if is_bare and (before or after or len(own or ()) != 1):
            yield insertion(last, f"\n{_margin(text, head)}}}")

    def _lines(self, statements: Sequence[Stmt], pad: str) -> str:
        printer = replace(self._printer, style=replace(self._style, margin=pad))
        return "\n".join(printer.body([_with_values(each, self._new) for each in statements], 0)).lstrip()

    def _declarator_patches(self) -> Iterator[Patch]:
        """`vfloat32m1_t a, b;` loses only the names that go."""
        for span in {place.statement.span for place in self._instead if self._sharing[place.statement.span] > 1}:
            assert span is not None
            own = [place for place in self.flow.places if place.statement.span == span]
            if all(place in self._instead for place in own):
                yield removal(self.unit.text, span)
                continue
            line = self.unit.text[span.start : span.end]
            for name in (place.sets.id for place in own if place in self._instead and place.sets):
                line = re.sub(rf"\b{name}\s*,\s*|\s*,\s*{name}\b(?=\s*;)", "", line, count=1)
            yield Patch(span, line)


def _is_in_sight(definition: Place, place: Place) -> bool:
    """Whether it declares its variable in a block round `place`."""
    if definition.block is place.block:
        return isinstance(definition.statement, Declare)
    return place.parent is not None and _is_in_sight(definition, place.parent)


def _taken_names(unit: Unit, kernel: Kernel) -> set[str]:
    """Every name in the file but those that only other kernels' bodies have."""
    others = [Patch(each.body_span, "") for each in unit.kernels if each is not kernel]
    outside = "\n".join([patched(unit.text, others), *(text for _, text in unit.headers)])
    return set(WORD.findall(outside)).union(unit.macros)


def _span(node: Node) -> Span:
    assert node.span is not None
    return node.span


def _with_values(statement: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    return rebuild(statement, lambda part: change(part) if isinstance(part, Expr) else part)


def _ends_pragma(code: str, head: int) -> bool:
    return code[line_start(code, head) : head].lstrip().startswith("#")


def _above_comments(text: str, start: int, statement: Stmt) -> int:
    found = text.rfind(statement.comments[0], 0, start) if statement.comments else -1
    return start if found < 0 else found


def _margin(text: str, at: int) -> str:
    line = text[line_start(text, at) : at]
    return line[: len(line) - len(line.lstrip())]
