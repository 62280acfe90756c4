"""Translates the statements of a scalar loop into vector code."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.effects import assigned, reads_memory
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Name, Unary, as_expr
from modelblaster.engine.ir.logic import all_of, conjuncts
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, Empty, For, If, Stmt
from modelblaster.engine.ir.types import Scalar, common_type
from modelblaster.engine.ir.walk import children, expand, find, names_in
from modelblaster.engine.rewrite.rvv import carries, floats, integers, masks, memory, modular, padding, searches
from modelblaster.engine.rewrite.rvv.code import Temp
from modelblaster.engine.rewrite.rvv.elements import bits, converted, is_signed
from modelblaster.engine.rewrite.rvv.folds import Fold, keeping
from modelblaster.engine.rewrite.rvv.lanes import Lanes
from modelblaster.engine.rewrite.rvv.straighten import authors_name


@dataclass
class Statements:
    lanes: Lanes
    folds: Mapping[str, Fold]  # by each variable that they change
    changing: set[str]

    def write(self, body: Body) -> None:
        lanes = self.lanes
        outer = lanes.scope, lanes.places, dict(lanes.vectors), dict(lanes.evenly), dict(lanes.known)
        lanes.places = memory.survey(lanes, body)
        for statement in body:
            self._statement(statement)
        lanes.scope, lanes.places, lanes.vectors, lanes.evenly, lanes.known = outer

    def _statement(self, statement: Stmt) -> None:
        self.lanes.code.remark(statement)
        plain = replace(statement, comments=(), trailing=None, blank_before=False)
        match plain:
            case Assign(Name(name)) if name in self.folds:
                self.folds[name].update(self.lanes, plain)
            case If(condition) if gathered := sorted(names_in(condition) & self.folds.keys()):
                self.folds[gathered[0]].update(self.lanes, plain)
            case carries.Keep():
                carries.keep(self.lanes, plain)
            case carries.Pack():
                carries.pack(self.lanes, plain)
            case searches.Stop():
                searches.stop(self.lanes, plain)
            case Declare():
                self._declare(plain)
            case Assign():
                self._assign(plain)
            case If():
                self._branch(plain)
            case For():
                self._loop(plain)
            case Block(inner):
                self.lanes.code.add(Block(self._nested(inner)))
            case Empty():
                self.lanes.code.add(plain)
            case _:
                raise DeclinedError(f"the loop over `{self.lanes.counter.id}` may be left early, or has effects")

    def _declare(self, declare: Declare) -> None:
        lanes, name, value = self.lanes, declare.name, declare.value
        if declare.shape:
            raise DeclinedError(f"each iteration has its own array `{name.id}`")
        lanes.declare(declare)
        evenly = (
            name.id in lanes.varying and name.id in lanes.scope.values and value is not None and lanes.varies(value)
        )
        if name.type.depth and ((name.id in lanes.varying and not evenly) or (lanes.active and _needs_lane(declare))):
            raise DeclinedError(f"where `{name.id}` points could not be followed")
        if value is not None and name.id not in self.changing:
            lanes.known[name.id] = lanes.bounds(converted(value, name.type.scalar))
        if evenly and value is not None:
            lanes.evenly[name.id] = value
        if evenly or name.id not in lanes.varying:
            lanes.code.add(replace(declare, value=value and (value if name.type.depth else lanes.guarded(value))))
            lanes.code.forget({name.id})
        elif name.id in self.changing:
            self._variable(name, value)
        elif value is not None:
            lanes.vectors[name.id] = self._value(name, value)

    def _variable(self, name: Name, value: Expr | None) -> None:
        lanes = self.lanes
        if name.type.scalar is Scalar.BOOL:
            raise DeclinedError(f"the flag `{name.id}` changes from lane to lane")
        # A variable that is set under a mask is merged with what it held, so it must hold something.
        first = lanes.vector(value if value is not None else as_expr(0), name.type.scalar)
        lanes.vectors[name.id] = lanes.code.variable(authors_name(name.id), name.type.scalar, first)

    def _value(self, name: Name, value: Expr) -> Temp:
        lanes, element = self.lanes, name.type.scalar
        value = converted(value, element)
        if name.type.is_integer:
            width = min(integers.source_bits(lanes, value), bits(element))
            holder = lanes.bounds(value).holder(width, prefer_signed=is_signed(element) and width >= 32)
            element = element if bits(holder) == bits(element) else holder
        result = lanes.code.held(masks.mask(lanes, value) if element is Scalar.BOOL else lanes.vector(value, element))
        assert isinstance(result, Temp)
        lanes.call_it(result, name.id)
        return result

    def _assign(self, assign: Assign) -> None:
        lanes, target = self.lanes, expand(assign.target)
        element = target.type.scalar
        value = Binary(assign.op, target, assign.value) if assign.op else assign.value
        if isinstance(target, Index) and lanes.varies(target):
            memory.store(lanes, target, lanes.vector(value, element))
        elif not isinstance(target, Name):
            raise DeclinedError(f"every iteration writes `{show(target)}`")
        elif target.id not in lanes.varying:
            lanes.code.add(replace(assign, value=lanes.guarded(assign.value)))
            lanes.code.forget({target.id})
        elif target.id not in lanes.vectors:
            raise DeclinedError(f"where `{target.id}` points could not be followed")
        elif lanes.active is None:
            lanes.code.assign(lanes.vectors[target.id], lanes.vector(value, element))
        elif assign.op in ("+", "-") and common_type(target.type, assign.value.type).scalar is element:
            adding = floats.adding if target.type.is_float else modular.adding
            stem, args = adding(lanes, lanes.vectors[target.id], assign.value, assign.op == "-")
            lanes.code.assign(lanes.vectors[target.id], keeping(lanes, stem, args, tail=False))
        else:
            old, new = lanes.vectors[target.id], lanes.operand(value, element)
            lanes.code.assign(old, lanes.merged(lanes.active, new, old))

    def _branch(self, branch: If) -> None:
        lanes = self.lanes
        if not lanes.varies(branch.condition):
            condition = lanes.guarded(branch.condition)
            lanes.code.add(If(condition, self._nested(branch.then), self._nested(branch.otherwise)))
            return
        # What holds for all lanes or none stays a branch.
        parts = conjuncts(branch.condition)
        fixed = [
            each for n, each in enumerate(parts) if not lanes.varies(each) and (n == 0 or padding.is_harmless(each))
        ]
        if not branch.otherwise and (test := all_of(fixed)) and (rest := all_of(e for e in parts if e not in fixed)):
            self._branch(If(test, (If(rest, branch.then),)))
            return
        mask = padding.mask(lanes, branch.condition)
        shared = (each for each in find(branch.then, Index) if not each.type.depth and not lanes.varies(each))
        if not branch.otherwise and any(shared) and padding.is_positional(lanes, branch.condition):
            # One test that some lane gets here serves all that the lanes load in common.
            with lanes.only(mask):
                outer, lanes.occupied = lanes.occupied, lanes.active
                lanes.code.add(If(lanes.code.let(lanes.some_lane(), "any", ""), self._nested(branch.then)))
                lanes.occupied = outer
            return
        for arm, own in ((branch.then, mask), (branch.otherwise, masks.inverse(lanes, mask))):
            with lanes.only(own):
                self.write(arm)

    def _loop(self, loop: For) -> None:
        lanes, span, head = self.lanes, counted(loop), replace(loop, body=())
        if span is None or not isinstance(loop.init[0], Declare) or names_in(head) & lanes.varying:
            raise DeclinedError(
                f"the loop on `{show(loop.condition)}` does not run alike for every `{lanes.counter.id}`"
            )
        if lanes.active and reads_memory(head):
            raise DeclinedError(f"the loop over `{span.name.id}` reads its limits only under a condition")
        self._forget((loop,))
        outer, lanes.scope = lanes.scope, lanes.scope.counting(span.name.id)
        lanes.code.add(replace(loop, body=self._nested(loop.body)))
        lanes.scope = outer

    def _nested(self, body: Body) -> Body:
        bodies: list[Body] = []
        with self.lanes.code.nested(bodies.append):
            self.write(body)
        self._forget(body)
        return bodies[0]

    def _forget(self, body: Body) -> None:
        names = assigned(body)
        names |= {self.lanes.vectors[name].id for name in names & self.lanes.vectors.keys()}
        self.lanes.code.forget(names, memory=any(not isinstance(each.target, Name) for each in find(body, Assign)))


def _needs_lane(pointer: Declare) -> bool:
    """Taking an address reads nothing, but an unsigned index may wrap round in a lane that is switched off."""
    match pointer.value:
        case Unary("&", element) if all(each.type.scalar is not Scalar.U32 for each in find(children(element), Expr)):
            return reads_memory(children(element))
    return reads_memory(pointer)
