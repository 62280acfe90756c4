"""Loops in RISC-V vectors of any length."""

from collections.abc import Sequence

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.rvv.plans import loops_of
from modelblaster.engine.rewrite.rvv.writer import Setting, Writer
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.language import Language

_PLANS = 3
_DEEPENED = 3  # settings that are also tried with the loop inside the vector loop unrolled
_HOPELESS = 2.5  # times the likeliest plan's cycles, by the cost model
_SHAPES = (
    (0, 0),
    (8, 2),
    (4, 0),
    (4, 2),
    (8, 0),
    (8, 1),
    (4, 4),
    (2, 4),
    (4, 1),
    (2, 0),
    (2, 2),
    (1, 0),
)  # LMUL, unroll


class RvvVectorise(Technique):
    """Writes scalar loops, and those read back from intrinsics, as strip-mined vector loops.

    `axis` picks among the loops of a nest, the likeliest first. No loop gets more than `lmul`, or more than fits the
    registers. With `unroll`, a first loop takes that many whole vectors a round. With `split`, scalar loops may take
    the edges of a padded or clamped range. With `exact`, it divides and fuses as the original does. `depth` unrolls a
    loop inside the vector loop. Declines where every loop carries a value or calls what has no vector form.
    """

    name = "rvv-vectorise"
    summary = "Run loops in whole vector register groups, and merge reductions once"
    stage = Stage.SCHEDULE
    languages = frozenset({Language.RVV})

    def space(self, context: Context) -> Sequence[Params]:
        loops = loops_of(context)
        firsts = [Writer(loops, plan, Setting()) for plan in loops.plans[:_PLANS]]
        axes = [axis for axis, each in enumerate(firsts) if each.cycles <= _HOPELESS * firsts[0].cycles]
        found: dict[object, Params] = {}
        for lmul, unroll in _SHAPES:
            for axis in axes:
                shape = Writer(loops, loops.plans[axis], Setting(lmul, unroll)).shape
                found.setdefault(shape, {"axis": axis, "lmul": lmul, "unroll": unroll, "split": 1, "exact": 0})
        space = list(found.values())
        if firsts[0].has_inner_loops:
            space += [{**each, "depth": depth} for each in space[:_DEEPENED] for depth in (4, 2, 8)]
        if firsts[0].rounds_freely:
            space.insert(2, {**space[0], "exact": 1})
        if firsts[0].has_edges:
            space.insert(2, {**space[0], "split": 0})
        return space

    def apply(self, context: Context, params: Params) -> Rewrite:
        writer = self.writer(context, params)
        return writer.rewrite(f"Runs {writer.description}.")

    def writer(self, context: Context, params: Params) -> Writer:
        loops = loops_of(context)
        if params["axis"] >= len(loops.plans):
            raise DeclinedError("it has fewer loops that can run in vectors")
        return Writer(loops, loops.plans[params["axis"]], Setting.of(params))


TECHNIQUE = RvvVectorise()
