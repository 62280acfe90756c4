"""Blocks of rows in RISC-V vector registers."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import lru_cache

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.rvv.plans import Loops, Plan, loops_of
from modelblaster.engine.rewrite.rvv.writer import Setting, Writer
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.language import Language

_PLANS = 3
_ROWS = (2, 3, 4, 6, 7, 8, 12, 14)
_MOST_OPERATIONS = 72  # in a block: nobody would want to read more
_WORTH_TRYING = 1.15  # times the cycles without blocks, by the cost model
_HOPELESS = 1.3  # times the likeliest setting's
_REFINED = 8  # settings that are also tried unrolled


class RvvRegisterBlocks(Technique):
    """Takes `rows` iterations of an outer loop through a vector loop together, so that they share what they load.

    That is the register block of a matrix product or a convolution, and several rows at a time of a matrix-vector
    product or a stencil. A second loop takes the rows that are left. `axes` picks the loops, the likeliest first, and
    `depth` unrolls a sum inside the vector loop; the rest is as for `rvv-vectorise`. Declines where the rows depend on
    one another, differ in length or share no loads.
    """

    name = "rvv-register-blocks"
    summary = "Keep several rows of results in vector registers, so that each load serves them all"
    stage = Stage.SCHEDULE
    languages = frozenset({Language.RVV})

    def space(self, context: Context) -> Sequence[Params]:
        loops = loops_of(context)
        found = {
            each.shape: (axes, each) for axes, plan in enumerate(_plans(loops)[:2]) for each in _sizes(loops, plan)
        }
        ranked = sorted(found.values(), key=lambda each: each[1].cycles)
        ranked = [each for each in ranked if each[1].cycles <= _HOPELESS * ranked[0][1].cycles]
        space = [(axes, writer.setting) for axes, writer in ranked]
        for axes, writer in ranked[:_REFINED]:
            changes = [{"depth": 2}, {"depth": 4}] if writer.has_inner_loops else [{"unroll": 1}, {"unroll": 2}]
            space += [(axes, replace(writer.setting, **each)) for each in changes]
        if ranked[0][1].rounds_freely:
            space.insert(3, (space[0][0], replace(space[0][1], exact=1)))
        if ranked[0][1].has_edges:
            space.insert(2, (space[0][0], replace(space[0][1], split=0)))
        return [{"axes": axes, **asdict(setting)} for axes, setting in space]

    def apply(self, context: Context, params: Params) -> Rewrite:
        writer = self.writer(context, params)
        return writer.rewrite(
            f"Takes {params['rows']} rows at a time, which share loads, and runs {writer.description}."
        )

    def writer(self, context: Context, params: Params) -> Writer:
        loops = loops_of(context)
        if params["axes"] >= len(plans := _plans(loops)):
            raise DeclinedError("it has fewer loops whose rows can be taken together")
        return Writer(loops, plans[params["axes"]], Setting.of(params))


@lru_cache(maxsize=4)
def _plans(loops: Loops) -> list[Plan]:
    options = [each for plan in loops.plans[:_PLANS] for each in loops.blocked(plan)]
    if not options:
        raise DeclinedError("no loop round a vector loop has independent rows of one length")
    pairs = {plan: Writer(loops, plan, Setting(rows=2)) for plan in options}
    # Twice as many rows again save half as much again.
    single = {plan: Writer(loops, Plan(plan.lanes), Setting()).cycles for plan in options}
    cycles = {
        plan: each.cycles - 0.5 * min(max(single[plan] - each.cycles, 0), each.cycles) for plan, each in pairs.items()
    }
    plain = Writer(loops, loops.plans[0], Setting()).cycles
    shared = [plan for plan in options if pairs[plan].shares_loads and cycles[plan] < _WORTH_TRYING * plain]
    if not shared:
        raise DeclinedError("its rows share too few loads")
    best = min(map(cycles.__getitem__, shared))
    return sorted((plan for plan in shared if cycles[plan] <= _HOPELESS * best), key=cycles.__getitem__)


def _sizes(loops: Loops, plan: Plan) -> Iterator[Writer]:
    """Each number of rows, at the LMUL that the cost model likes and at half of that."""
    pair = Writer(loops, plan, Setting(rows=2))
    for rows in _ROWS:
        if rows > 2 and (rows > pair.most_rows or pair.operations * rows > 2 * _MOST_OPERATIONS):
            return
        writer = Writer(loops, plan, Setting(rows=rows))
        yield Writer(loops, plan, Setting(max(writer.choices[0].lmul // 2, 1), rows=rows))
        yield writer


TECHNIQUE = RvvRegisterBlocks()
