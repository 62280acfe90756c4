"""How large an index can get, from the guards and loops round it and from the launch.

The answers size guessed buffers and prove nothing: scalars are taken to be large and indices not to be negative.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from modelblaster.engine.ir.access import Access
from modelblaster.engine.ir.effects import has_opaque, reads_memory, root_of
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Index, Member, Name, Select, Thread, ThreadId
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.logic import conjuncts, negate
from modelblaster.engine.ir.polynomial import Monomial, Poly
from modelblaster.engine.ir.ranges import Range, counted
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Declare, For
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import expand, find, names_in

_LARGE = 1024
_MAX_RIVALS = 4  # in one `max`; past that, whichever is smallest for large scalars is left out
# The most that each can be, as the share of a block and what is taken off that. The device chooses the real size.
SUB_GROUPS = {
    "get_sub_group_local_id": (1, 1),
    "get_sub_group_size": (1, 0),
    "get_max_sub_group_size": (1, 0),
    "get_sub_group_id": (8, 1),
    "get_num_sub_groups": (8, 0),
}
_MAX_STEPS = 400  # for one index: facts may refer to one another


def facts_at(access: Access, spans: dict[int, Range | None]) -> list[Poly]:
    """Polynomials that are not negative where the access happens, guards first.

    `spans` keeps each loop's range by its `id`, as finding one reads the whole loop.
    """
    spans |= {id(loop): counted(loop) for loop in access.loops if id(loop) not in spans}
    facts = [fact for guard in access.guards for fact in _facts_of(guard, access.scope)]
    loops = reversed(access.loops)
    return facts + [fact for loop in loops for fact in _loop_facts(loop, spans[id(loop)], access.scope)]


def _facts_of(condition: Expr, scope: Scope) -> Iterator[Poly]:
    for each in conjuncts(scope.inline(condition)):
        match expand(each):
            case Binary("<" | "<=" | "==" | ">" | ">=" as op, left, right) if not (left + right).type.is_float:
                room = scope.poly(right) - scope.poly(left)
                if op[0] != ">":
                    yield room - int(op == "<")
                if op[0] != "<":
                    yield room * -1 - int(op == ">")
            case Binary("<" | "<=" as op, Name() as real, limit) | Binary(">" | ">=" as op, limit, Name() as real):
                # Of its whole part, which is all that an index can take from it.
                limit = limit.operand if isinstance(limit, Cast) else limit
                if real.type.is_float and limit.type.is_integer and names_in(limit):
                    yield scope.poly(limit) - real - int("=" not in op)


def _loop_facts(loop: For, span: Range | None, scope: Scope) -> Iterator[Poly]:
    if span and not span.is_dense and scope.poly(span.start).constant == 0 and scope.poly(span.step).constant:
        yield scope.poly((span.stop - 1) // span.step * span.step) - span.name
    yield from _facts_of(loop.condition, scope)
    match loop.init, loop.step:
        case (Declare(name, Expr() as start) | Assign(name, start, ""),), (Assign(moved, _, op),) if moved == name:
            yield (scope.poly(start) - name) * (1 if op in ("-", "/", ">>") else -1)


def with_remainders(poly: Poly) -> Poly:
    """`i - i / n * n` as `i % n`."""
    quotients = [each for each in poly.atoms if isinstance(each, Binary) and each.op == "/"]
    for atom in sorted(quotients, key=lambda each: (-len(text := repr(each)), text)):
        taken = Poly(frozenset((tuple(a for a in m if a != atom), -n) for m, n in poly.terms if atom in m and n < 0))
        if times := taken.divided_by(Poly.of(atom.right)):
            written = times * (Poly.of(atom.left) - Poly.of(atom) * atom.right)
            if written.terms <= poly.terms:
                poly = poly - written + times * replace(atom, op="%")
    return poly


def larger(a: Poly, b: Poly) -> Poly:
    """The larger of two polynomials over the scalars, or their `max` if that depends on the scalars."""
    rivals: list[Poly] = []
    for new in (*_rivals(a), *_rivals(b)):
        if not any(_covers(each, new) for each in rivals):
            rivals = [*(each for each in rivals if not _covers(new, each)), new]
    if len(rivals) > _MAX_RIVALS:
        rivals.remove(min(rivals, key=lambda each: each.value(dict.fromkeys(each.names, _LARGE)) or 0))
    return reduce(lambda x, y: Poly.of(Call("max", (x.expr(), y.expr()), "max", True, of=INT)), rivals)


def _rivals(poly: Poly) -> list[Poly]:
    match poly.expr():
        case Call(_, args, "max"):
            return [each for arg in args for each in _rivals(Poly.of(arg))]
    return [poly]


def _covers(a: Poly, b: Poly) -> bool:
    gap = a - b
    from_one = gap.substitute({name: Name(name, of=INT) + 1 for name in gap.names})  # sizes are at least 1
    return all(factor > 0 for _, factor in from_one.terms)


@dataclass
class Bounds:
    scalars: Collection[str]
    launch: Launch | None
    largest_in: Callable[[str], Poly | None]  # the largest value that a buffer holds, if that is known
    blamed: list[str] = field(default_factory=list)  # buffers whose unknown contents stood in the way
    _steps: int = 0

    def upper(self, poly: Poly, facts: list[Poly]) -> Poly | None:
        """A bound over the scalars alone."""
        self._steps, self.blamed = 0, []
        return self._upper(poly, facts)

    def split(self, poly: Poly) -> dict[Monomial, Poly]:
        """The coefficient, over the scalars, of each product of things that vary."""
        parts: dict[Monomial, Poly] = defaultdict(Poly)
        for monomial, factor in sorted(poly.terms, key=repr):
            fixed = tuple(atom for atom in monomial if self._is_fixed(atom))
            parts[tuple(atom for atom in monomial if atom not in fixed)] += Poly(frozenset({(fixed, factor)}))
        return dict(parts)

    def is_positive(self, poly: Poly) -> bool:
        return (poly.value(dict.fromkeys(self.scalars, _LARGE)) or 0) >= 0

    def _is_fixed(self, atom: Expr) -> bool:
        varies = reads_memory(atom) or has_opaque(atom) or any(True for _ in find(atom, ThreadId))
        varies = varies or any(not each.args for each in find(atom, Call))
        return not varies and names_in(atom) <= set(self.scalars)

    def _upper(self, poly: Poly, facts: list[Poly]) -> Poly | None:
        self._steps += 1
        poly = with_remainders(poly)
        parts = self.split(poly)
        if not any(parts):
            return poly
        if self._steps > _MAX_STEPS:
            return None
        if (found := self._by_facts(poly, parts, facts)) is not None:
            return found
        terms = [self._term(monomial, coefficient, facts) for monomial, coefficient in parts.items()]
        known = [term for term in terms if term is not None]
        return sum(known, Poly()) if len(known) == len(terms) else None

    def _by_facts(self, poly: Poly, parts: dict[Monomial, Poly], facts: list[Poly]) -> Poly | None:
        """By the first fact that helps, or a tighter one about the same things, such as `i + 1 < n` after `i < n`."""
        steps = [
            (at, raised) for at, fact in enumerate(facts) if (raised := self._raised(poly, parts, fact)) is not None
        ]
        for _, first in steps:
            rivals = [(gap, at, raised) for at, raised in steps if (gap := (raised - first).constant) is not None]
            _, at, tightest = min(rivals, key=lambda rival: rival[:2])
            if (found := self._upper(tightest, facts[:at] + facts[at + 1 :])) is not None:
                return found
        return None

    def _raised(self, poly: Poly, parts: dict[Monomial, Poly], fact: Poly) -> Poly | None:
        """`poly` plus the multiple of `fact` that cancels everything the fact limits, if there is one."""
        limited = {each: factor for each, factor in self.split(fact).items() if each and not self.is_positive(factor)}
        if not limited or not limited.keys() <= parts.keys():
            return None
        times = {parts[each].divided_by(factor * -1) for each, factor in limited.items()}
        if len(times) != 1 or (multiple := times.pop()) is None or not self.is_positive(multiple):
            return None
        return poly + fact * multiple

    def _term(self, monomial: Monomial, coefficient: Poly, facts: list[Poly]) -> Poly | None:
        if monomial and not self.is_positive(coefficient):
            return Poly()
        for atom in monomial:
            bound = self._upper(Poly.of(atom), facts) if len(monomial) > 1 else self._atom(atom, facts)
            if bound is None:
                return None
            coefficient *= bound
        return coefficient

    def _atom(self, atom: Expr, facts: list[Poly]) -> Poly | None:
        def upper(expr: Expr, given: Expr | None = None) -> Poly | None:
            return self._upper(Poly.of(expr), [*_facts_of(given, Scope()), *facts] if given else facts)

        match atom:
            case ThreadId(kind, dim):
                return self._thread(kind, dim)
            case Call(name) if name in SUB_GROUPS and self.launch and self.launch.block:
                share, less = SUB_GROUPS[name]
                threads = reduce(lambda a, b: a * b, self.launch.block)
                return Poly.of((threads + (share - 1)) // share) - less
            case Binary("/" | ">>" as op, left, right):
                return self._quotient(upper(left), Poly.of(right if op == "/" else Binary("<<", _ONE, right)))
            case Binary("%", _, right):
                return None if (bound := upper(right)) is None else bound - 1
            case Binary("&", left, right) | Call(_, (left, right), "min" | "fmin"):
                bounds = (upper(each) for each in sorted((left, right), key=lambda each: not self._is_fixed(each)))
                return next((bound for bound in bounds if bound is not None), None)
            case Call(_, (_, _, high), "clamp") | Cast(high) | Call(_, (high,), "abs" | "floor"):
                return self._narrow(atom, upper(high))
            case Call(_, (left, right), "max" | "fmax"):
                return _either(upper(left), upper(right))
            case Select(condition, then, otherwise):
                return _either(upper(then, condition), upper(otherwise, negate(condition)))
            case Index() | Member(Index()) if buffer := root_of(atom):
                bound = self._narrow(atom, self.largest_in(buffer.id))
                self.blamed += [buffer.id] * (bound is None)
                return bound
        return self._narrow(atom, None)

    @staticmethod
    def _narrow(atom: Expr, bound: Poly | None) -> Poly | None:
        of = atom.type
        if bound is not None and any(each.type.is_float for each in bound.atoms):  # no count of elements
            bound = None
        if bound is None and (of.scalar == "bool" or (of.is_unsigned and of.bytes == 1)):
            return Poly.of(255 if of.is_unsigned else 1)
        return bound

    def _quotient(self, bound: Poly | None, divisor: Poly) -> Poly | None:
        if bound is None or any(self.split(divisor)) or not divisor:
            return bound
        if exact := bound.divided_by(divisor):
            return exact
        whole = (bound + 1).divided_by(divisor)
        return Poly.of(bound.expr() // divisor.expr()) if whole is None else whole - 1

    def _thread(self, kind: Thread, dim: int) -> Poly | None:
        if (launch := self.launch) is None:
            return None
        size = launch.size[dim] if dim < len(launch.size) else _ONE
        block = launch.block[dim] if launch.block and dim < len(launch.block) else _ONE
        groups = size if launch.in_blocks else (size + block - 1) // block
        if not launch.in_blocks and (whole := Poly.of(size).divided_by(Poly.of(block))):
            groups = whole.expr()
        count = Poly.of(block if kind in (Thread.LOCAL, Thread.LOCAL_SIZE) else groups)
        return count - int(kind in (Thread.LOCAL, Thread.GROUP))


def _either(a: Poly | None, b: Poly | None) -> Poly | None:
    return None if a is None or b is None else larger(a, b)


_ONE = Poly.of(1).expr()
