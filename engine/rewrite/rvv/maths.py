"""Vector maths, which RVV lacks, as helper functions to put above a kernel.

maths = Maths(naming, unit, kernel)
value = maths.call("tanh", x, vl)
Rewrite(..., preamble=maths.preamble)
"""

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Call, Expr, Name, as_expr
from modelblaster.engine.ir.scalable import suffix_of, vector_type
from modelblaster.engine.ir.statements import Assign, Declare, For
from modelblaster.engine.ir.types import SIZE, Scalar, Type
from modelblaster.engine.rewrite.rvv.helpers import Helpers
from modelblaster.engine.rewrite.rvv.maths_angles import ARC_RECIPES, WAVE_RECIPES
from modelblaster.engine.rewrite.rvv.maths_code import Code, Recipe
from modelblaster.engine.rewrite.rvv.maths_doubles import DOUBLE_RECIPES
from modelblaster.engine.rewrite.rvv.maths_recipes import RECIPES
from modelblaster.engine.rewrite.rvv.maths_roots import ROOT_RECIPES


def _running_sum(code: Code, x: Name) -> None:
    step = code.builder.name("step", SIZE)
    start, doubling = Declare(step, as_expr(1)), Assign(step, as_expr(2), "*")
    with code.builder.nested(lambda body: For((start,), step < code.vl, (doubling,), body)):
        slid = code.naming.call(f"vslideup_vx_{suffix_of(code.of)}", code.filled(0), x, step, code.vl)
        code.update(x, "vfadd" if code.of.element.is_float else "vadd", code.let("earlier", slid))
    code.give(x)


_FOR_ANY = {"running_sum": Recipe(_running_sum, "Each lane plus all those before it.", 3, cycles=30)}
_RECIPES = {
    Scalar.F32: _FOR_ANY | ROOT_RECIPES | WAVE_RECIPES | ARC_RECIPES | RECIPES,
    Scalar.F64: _FOR_ANY | ROOT_RECIPES | WAVE_RECIPES | DOUBLE_RECIPES,
}


class Maths(Helpers):
    @staticmethod
    def supports(op: str, scalar: Scalar) -> bool:
        return op in _RECIPES.get(scalar, _FOR_ANY)

    @staticmethod
    def recipe(op: str, scalar: Scalar) -> Recipe:
        return _RECIPES.get(scalar, _FOR_ANY)[op]

    def call(self, op: str, x: Expr, *rest: Expr, nonpositive: bool = False) -> Call:
        """`rest` ends in `vl`. `nonpositive` promises that `x` is computed and not above zero, as `x - max` is."""
        if not x.type.is_scalable or not self.supports(op, x.type.scalar):
            raise DeclinedError(f"there is no vector `{op}` for {x.type.scalar.value} elements")
        is_short = nonpositive and op in ("exp", "expm1") and x.type.scalar is Scalar.F32
        return self._helper(f"{op}_nonpositive" if is_short else op, x, *rest)

    def _helper(self, recipe: str, *args: Expr) -> Call:
        of = vector_type(args[0].type.scalar, args[0].type.lmul or 1)
        if (recipe, of) not in self._names:
            self._define(recipe, of)
        return Call(self._names[recipe, of], args, pure=True, of=of)

    def _define(self, key: str, of: Type) -> None:
        recipe, code = self.recipe(key, of.scalar), self._start(of, self._helper)
        params = [code.builder.name(name, Type(of.scalar) if name in recipe.scalars else of) for name in recipe.params]
        recipe.write(code, *params)
        self._finish(key, recipe.comment, code, params)
