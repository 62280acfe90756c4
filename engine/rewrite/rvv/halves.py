"""Helpers that fold a register group into one register: a reduction takes far longer for each register than a sum."""

from modelblaster.engine.ir.expressions import Call, Expr
from modelblaster.engine.ir.scalable import suffix_of, vector_type
from modelblaster.engine.rewrite.rvv.helpers import Helpers

_COUNTS = {4: "four", 8: "eight"}


class Halves(Helpers):
    def folded(self, step: str, group: Expr, vl: Expr) -> Call:
        """`step` is an instruction such as `vfadd`, and `vl` the lanes of one register."""
        scalar, registers = group.type.scalar, int(group.type.lmul or 1)
        key, of = f"{step.removeprefix('vf').removeprefix('v')}_{_COUNTS[registers]}", vector_type(scalar, 1)
        if (key, of) not in self._names:
            code = self._start(of, self.folded)
            whole = value = code.builder.name("group", vector_type(scalar, registers))
            for label in ("half", "quarter", "eighth")[: registers.bit_length() - 1]:
                registers //= 2
                part = suffix_of(vector_type(scalar, registers))
                sides = (code.naming.call(f"vget_v_{suffix_of(value.type)}_{part}", value, at) for at in (0, 1))
                value = code.let(label, code.naming.call(f"{step}_vv_{part}", *sides, registers * code.vl))
            code.give(value)
            self._finish(key, "Folds a group into one register of vl lanes, which is quicker to reduce.", code, [whole])
        return Call(self._names[key, of], (group, vl), pure=True, of=of)
