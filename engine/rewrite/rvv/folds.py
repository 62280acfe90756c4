"""Reductions: each lane gathers its own share through the loop, and the lanes are merged once, after it."""

from dataclasses import dataclass, replace

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.build import number
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name, Select, Unary, as_expr
from modelblaster.engine.ir.statements import Assign, If, Stmt
from modelblaster.engine.ir.types import SIZE, Scalar, Type
from modelblaster.engine.ir.walk import expand, names_in
from modelblaster.engine.rewrite.rvv import floats, integers, masks, modular
from modelblaster.engine.rewrite.rvv.code import MASK, Merge, Op, Temp, slot
from modelblaster.engine.rewrite.rvv.elements import Bounds, bits, converted, for_sign, is_float, unsigned
from modelblaster.engine.rewrite.rvv.lanes import Lanes

_STEMS = {"&": "and", "|": "or", "^": "xor", "max": "max", "min": "min", "+": "sum"}


@dataclass
class Fold:
    """The accumulator is undisturbed past `vl`, so that a short last strip leaves the other lanes' shares alone."""

    reduction: Reduction
    vlmax: Expr
    shares: Temp | None = None  # made when it is first needed: a count needs none
    starts: Temp | None = None  # where the strip began in which each lane found its extreme

    def __post_init__(self) -> None:
        found, name = self.reduction, self.reduction.variable.id
        if found.op not in (*_STEMS, "&&", "||"):
            raise DeclinedError(f"no instruction multiplies the lanes of `{name}` together")
        if found.payload not in ((), (found.position,)) or found.last_wins:
            raise DeclinedError(f"what is kept with `{name}` is not just the place of its first extreme")

    @property
    def element(self) -> Scalar:
        return self.reduction.variable.type.scalar

    def _stem(self) -> str:
        op = self.reduction.op
        return for_sign(op, self.element) if op in ("max", "min") else _STEMS[op]

    def _shares(self) -> Temp:
        name = self.reduction.variable
        self.shares = self.shares or Temp.new(f"{name.id}_lanes", Type(self.element), slot(self.element), changes=True)
        return self.shares

    def starting(self) -> list[tuple[Temp, Expr]]:
        """The accumulators, with their first values."""
        firsts = [(self.shares, self.reduction.identity or self.reduction.variable), (self.starts, as_expr(0))]
        return [(name, _filled(name, first, self.vlmax)) for name, first in firsts if name]

    def update(self, lanes: Lanes, statement: Stmt) -> None:
        variable = self.reduction.variable
        if isinstance(statement, If):
            updates = {each.target: each.value for each in statement.then if isinstance(each, Assign)}
            if self.reduction.position:
                self._place(lanes, updates[variable], updates[self.reduction.position])
            else:
                self._gather(lanes, updates[variable], False)
        elif isinstance(statement, Assign):
            value = Binary(statement.op, variable, statement.value) if statement.op else statement.value
            for term, subtract in _terms(value, variable):
                self._gather(lanes, term, subtract)

    def _gather(self, lanes: Lanes, term: Expr, subtract: bool) -> None:
        op = self.reduction.op
        counts = op == "+" and not is_float(self.element) and (lanes.bounds(term) == (1, 1) or _is_test(lanes, term))
        if op in ("&&", "||") or self.element is Scalar.BOOL or (counts and (lanes.active or lanes.varies(term))):
            self._count(lanes, term, subtract)
            return
        shares = self._shares()
        if op == "+":
            lanes.assumptions += [REORDERED_SUMS] * is_float(self.element)
            stem, args = _adding(lanes, shares, term, subtract)
        else:
            value = lanes.operand(term, self.element)
            stem, args = f"v{'f' * is_float(self.element)}{self._stem()}_v{lanes.form(value)}", (shares, value)
        lanes.code.assign(shares, keeping(lanes, stem, args, tail=lanes.vl != self.vlmax))

    def _count(self, lanes: Lanes, term: Expr, subtract: bool) -> None:
        """Conditions are counted as they come: that is one instruction on a mask."""
        op, variable = self.reduction.op, self.reduction.variable
        if op in ("&", "|") and not lanes.bounds(term).fits(Scalar.BOOL):
            raise DeclinedError(f"`{variable.id}` is a flag, but gathers the bits of a number")
        every = op in ("&", "&&")
        if lanes.active and not every and lanes.bounds(term) == (1, 1):
            hits = lanes.active
        else:
            hits = masks.mask(lanes, Unary("!", term) if every else term)
            hits = masks.both(lanes, lanes.active, hits) if lanes.active else hits
        count = Op(f"vcpop_m_{MASK}", (hits, lanes.vl), of=SIZE)
        if op == "+":
            lanes.code.add(Assign(variable, count, "-" if subtract else "+"))
        elif lanes.active and not lanes.bounds(variable).fits(Scalar.BOOL):
            raise DeclinedError(f"`{variable.id}` is made a truth value only under a condition")
        else:
            test = Binary("==" if every else "!=", count, as_expr(0))
            lanes.code.add(Assign(variable, Binary("&&" if every else "||", variable, test)))

    def _place(self, lanes: Lanes, value: Expr, at: Expr) -> None:
        assert self.reduction.position is not None
        shares, element = self._shares(), self.reduction.position.type.scalar
        self.starts = self.starts or Temp.new(f"{self.reduction.position.id}_lanes", Type(element), slot(element), True)
        new = lanes.vector(value, self.element)
        stem = ("vmf" if is_float(self.element) else "vms") + ("gt" if self.reduction.op == "max" else "lt")
        name = f"{for_sign(stem, self.element)}_vv_{shares.shape}"
        better: Expr = lanes.op(name, Scalar.BOOL, new, shares, label="better")
        better = masks.both(lanes, lanes.active, better) if lanes.active else better
        for target, form, chosen in ((shares, "vvm", new), (self.starts, "vxm", at)):
            kept = () if lanes.vl == self.vlmax else (target,)
            name = f"vmerge_{form}_{target.shape}" + "_tu" * len(kept)
            merge = Op(name, (*kept, target, chosen, better, lanes.vl), of=target.type)
            lanes.code.assign(target, merge)

    def finish(self, lanes: Lanes) -> None:
        """`lanes` is for the code after the loop, whose length is the whole vector's."""
        variable, position = self.reduction.variable, self.reduction.position
        if self.shares is None:
            return
        merged = _merged(lanes, self._stem(), self.shares, variable)
        if self.starts is None or position is None:
            lanes.code.add(Assign(variable, merged))
            return
        best = lanes.code.let(merged, f"{variable.id}_found", "")
        with lanes.code.nested(lambda body: lanes.code.add(If(self.reduction.beats(best, variable), body))):
            element = self.starts.type.scalar
            stem = f"vm{'f' if is_float(self.element) else 's'}ne_v{lanes.form(best)}_{self.shares.shape}"
            worse = lanes.op(stem, Scalar.BOOL, self.shares, best, label="worse")
            lane = integers.resized(lanes, lanes.op("vid_v", unsigned(bits(element)), label="lane"), element)
            places = lanes.op("vadd_vv", element, self.starts, lane, label="places")
            most = number(Bounds.of(element).high, Type(element))
            places = lanes.op("vmerge_vxm", element, places, most, worse, label="places")
            lanes.code.add(Assign(position, _merged(lanes, for_sign("min", element), places, most)))
            lanes.code.add(Assign(variable, best))


def _filled(vector: Temp, value: Expr, length: Expr) -> Op:
    return Op(f"{'vfmv_v_f' if vector.type.is_float else 'vmv_v_x'}_{vector.shape}", (value, length), of=vector.type)


def _merged(lanes: Lanes, stem: str, shares: Temp, first: Expr) -> Expr:
    element = shares.type.scalar
    one, (f, x) = f"{element}m1", ("f", "f") if is_float(element) else ("", "x")
    seed = lanes.code.op(f"v{f}mv_s_{x}_{one}", element, first, 1, label="first", shape=one)
    name = f"v{f}red{'usum' if f and stem == 'sum' else stem}_vs_{shares.shape}_{one}"
    step = f"v{f}{'add' if stem == 'sum' else stem}"
    merged = lanes.code.let(Merge(name, (shares, seed, lanes.vl), step, of=Type(element)), "merged", one)
    return Op(f"v{f}mv_{x}_s_{one}_{element}", (merged,), of=Type(element))


def _is_test(lanes: Lanes, term: Expr) -> bool:
    """Whether it is a condition's 0 or 1."""
    is_chosen = isinstance(expand(term), Select | Cast) and lanes.varies(term)
    is_condition = term.type.scalar is Scalar.BOOL or integers.is_condition(lanes, expand(term))
    return is_condition or (is_chosen and lanes.bounds(term) == (0, 1))


def _terms(value: Expr, variable: Name) -> list[tuple[Expr, bool]]:
    """What an update that `find_reductions` accepts gathers, each with whether it is subtracted."""
    value = expand(value)
    match value:
        case Binary(op, left, right):
            inner, term = (left, right) if variable.id in names_in(left) else (right, left)
            return [*_terms(inner, variable), (term, op == "-")]
        case Call(_, (a, b, inner), "fma"):
            product = Binary("*", converted(a, value.type.scalar), converted(b, value.type.scalar))
            return [*_terms(inner, variable), (product, False)]
        case Call(_, (a, b)) | Select(_, a, b):
            inner, term = (a, b) if variable.id in names_in(a) else (b, a)
            return [*_terms(inner, variable), (term, False)]
    return []


def _adding(lanes: Lanes, total: Expr, term: Expr, subtract: bool) -> tuple[str, tuple[Expr, ...]]:
    if total.type.is_float:
        # A sum in another order is no closer to the author's for being rounded twice.
        return floats.adding(replace(lanes, rounding=replace(lanes.rounding, fuses=True)), total, term, subtract)
    return modular.adding(lanes, total, term, subtract)


def keeping(lanes: Lanes, stem: str, args: tuple[Expr, ...], tail: bool) -> Op:
    """An update of `args[0]` that leaves the lanes that are switched off, and with `tail` those past `vl`."""
    total = args[0]
    policy = "tu" * tail + "mu" * (lanes.active is not None)
    accumulates = len(args) == 3
    mask = () if lanes.active is None else (lanes.active,)
    kept = (total,) if policy and not accumulates else ()
    name = f"{stem}_{slot(total.type.scalar)}" + f"_{policy}" * bool(policy)
    return Op(name, (*mask, *kept, *args, lanes.vl), of=total.type)
