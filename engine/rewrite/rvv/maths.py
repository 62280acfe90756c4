"""Vector maths, which RVV lacks, as helper functions to put above a kernel.

maths = Maths(naming, unit, kernel)
value = maths.call("tanh", x, vl)
Rewrite(..., preamble=maths.preamble)
"""

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Call, Expr
from modelblaster.engine.ir.scalable import vector_type
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.rewrite.rvv.helpers import Helpers
from modelblaster.engine.rewrite.rvv.maths_code import Recipe
from modelblaster.engine.rewrite.rvv.maths_doubles import DOUBLE_RECIPES
from modelblaster.engine.rewrite.rvv.maths_recipes import RECIPES
from modelblaster.engine.rewrite.rvv.maths_roots import ROOT_RECIPES

FUNCTIONS = ("exp", "exp2", "expm1", "sigmoid", "tanh", "erf", "log", "log2", "log10", "log1p", "rsqrt")
_RECIPES = {Scalar.F32: RECIPES | ROOT_RECIPES, Scalar.F64: DOUBLE_RECIPES | ROOT_RECIPES}


class Maths(Helpers):
    @staticmethod
    def supports(op: str, scalar: Scalar) -> bool:
        return op in _RECIPES.get(scalar, ()) and (op in FUNCTIONS or op not in RECIPES)

    @staticmethod
    def recipe(op: str, scalar: Scalar = Scalar.F32) -> Recipe:
        return _RECIPES[scalar][op]

    @staticmethod
    def live(op: str) -> int:
        """The register groups that it needs at its peak, its argument's included."""
        return Maths.recipe(op).live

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
