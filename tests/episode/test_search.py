import asyncio
import math
import sqlite3
from contextlib import closing

import pytest

from modelblaster.engine.episode.results import Status
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.technique import Stage
from modelblaster.kb.store import open_store
from modelblaster.kb.summary import summarise
from modelblaster.targets.home import knowledge_path
from tests.episode.fakes import Fake, FakeJudge, design_of, grid, search

pytestmark = pytest.mark.usefixtures("empty_home")

LOCAL, SCHEDULE, FINISH = Stage
SIZES = [1, 2, 4, 8, 16, 32, 64]
TILE = {"tile": Fake(SCHEDULE, grid(rows=SIZES, cols=SIZES))}


def hill(design):
    """Peaks at 20x, far from the first setting."""
    tile = design["tile"]
    return 20 * 0.85 ** (abs(math.log2(tile["rows"] / 16)) + abs(math.log2(tile["cols"] / 8)))


def declining(reason, unless=None):
    def check(design):
        if unless not in design:
            raise DeclinedError(reason)

    return check


@pytest.mark.parametrize("parallelism", [1, 4])
async def test_it_climbs_to_the_best_setting_and_stops(parallelism):
    result, judge = await search(TILE, hill, parallelism=parallelism)
    assert design_of(result) == {"tile": {"rows": 16, "cols": 8}}
    assert judge.screened[0] == {"tile": {"rows": 1, "cols": 1}}
    assert len(result.history) < len(TILE["tile"].space)
    assert len(set(judge.prepared)) == len(judge.prepared) == len(result.history)
    assert judge.most_at_once == parallelism


async def test_the_next_episode_starts_from_what_won():
    techniques = TILE | {"decoy": Fake(SCHEDULE)}

    def speed(design):
        return hill(design) if "tile" in design else 0.9

    first, _ = await search(techniques, speed)
    second, _ = await search(techniques, speed, max_evals=1)
    assert first.history[0].technique == "decoy"
    assert design_of(second) == design_of(first)
    async with open_store(knowledge_path()) as store:
        summary = await summarise(store)
    assert (summary.episodes, sum(each.tries for each in summary.beliefs)) == (2, len(first.history) + 1)


@pytest.mark.parametrize("needed", [{"maths"}, {"maths", "literals"}])
async def test_steps_that_pay_only_together_are_found_and_idle_ones_dropped(needed):
    techniques = {name: Fake(LOCAL) for name in ("maths", "literals", "idle")} | {"vectors": Fake(SCHEDULE)}

    def speed(design):
        return 1.0 if "vectors" not in design else 0.4 if not needed <= design.keys() else 9 + 0.1 * ("idle" in design)

    result, _ = await search(techniques, speed)
    assert design_of(result).keys() == needed | {"vectors"}


async def test_a_step_that_hides_the_form_does_not_keep_the_others_from_a_schedule():
    def check(design):
        if "hoist" in design:
            raise DeclinedError("it has no loop that every thread runs")

    def speed(design):
        if "pairs" in design:
            return 17 if "maths" in design else 1.9
        return 8 if len(design) == 2 else 2

    techniques = {"hoist": Fake(LOCAL), "maths": Fake(LOCAL), "pairs": Fake(SCHEDULE, check=check)}
    result, _ = await search(techniques, speed, parallelism=8)
    assert design_of(result).keys() == {"maths", "pairs"}


@pytest.mark.parametrize("parallelism", [1, 8])
async def test_a_schedule_is_still_tuned_after_another_step_has_leapt_ahead(parallelism):
    def speed(design):
        return (hill(design) if "tile" in design else 1) * (5 if {"tile", "maths"} <= design.keys() else 1)

    result, _ = await search(TILE | {"maths": Fake(LOCAL)}, speed, parallelism=parallelism)
    assert design_of(result) == {"maths": {}, "tile": {"rows": 16, "cols": 8}}


async def test_a_schedule_that_a_local_step_unlocks_is_found():
    techniques = {"clear": Fake(LOCAL), "vectors": Fake(SCHEDULE, check=declining("blocked", unless="clear"))}
    result, _ = await search(techniques, lambda design: 5.0 if "vectors" in design else 1.0)
    assert list(design_of(result)) == ["clear", "vectors"]


async def test_a_finishing_step_is_tuned_on_the_tuned_schedule():
    techniques = TILE | {"unroll": Fake(FINISH, grid(by=[2, 4, 8])), "other": Fake(SCHEDULE)}

    def speed(design):
        assert not {"tile", "other"} <= design.keys()
        return (hill(design) if "tile" in design else 1) * (1.3 if design.get("unroll") == {"by": 8} else 1)

    result, _ = await search(techniques, speed)
    assert design_of(result) == {"tile": {"rows": 16, "cols": 8}, "unroll": {"by": 8}}


async def test_within_three_percent_the_shorter_wins():
    techniques = {"long": Fake(SCHEDULE, lines=90), "short": Fake(SCHEDULE, lines=9)}
    result, _ = await search(techniques, lambda design: 10.2 if "long" in design else 10.0)
    assert list(design_of(result)) == ["short"]


async def test_one_lucky_timing_does_not_pick_the_winner():
    lucky = iter([10.9])
    techniques = {"lucky": Fake(SCHEDULE), "steady": Fake(SCHEDULE)}
    result, _ = await search(techniques, lambda design: next(lucky, 9.0) if "lucky" in design else 10.0)
    assert list(design_of(result)) == ["steady"]


async def test_on_a_noisy_machine_an_idle_step_is_still_dropped():
    plain, padded = iter([3.0, 10.0, 8.0]), iter([11.0, 9.0, 9.0])
    techniques = {"tile": Fake(SCHEDULE), "idle": Fake(FINISH)}
    result, _ = await search(
        techniques,
        lambda design: next(padded if "idle" in design else plain) if "tile" in design else 1.0,
        confirmed=lambda _: 10.0,
    )
    assert list(design_of(result)) == ["tile"]


async def test_settings_that_give_one_text_are_evaluated_once():
    result, _ = await search(TILE, lambda _: 2.0, spell=lambda design: design["tile"]["rows"] > 8)
    assert len(result.history) == 2


async def test_a_winner_that_fails_in_full_gives_way_to_the_runner_up():
    def speed(design):
        return hill(design) if "tile" in design else 1.5

    techniques = TILE | {"modest": Fake(SCHEDULE)}
    result, _ = await search(techniques, speed, confirmed=lambda design: None if "tile" in design else 1.5)
    assert list(design_of(result)) == ["modest"]
    assert [each.reason for each in result.history if each.outcome == "wrong"] == ["x[7] is 2"] * 2


async def test_exact_rounding_keeps_its_turn_when_freer_settings_fail():
    def speed(design):
        return 2 if design["lanes"]["exact"] else 4 + design["lanes"]["width"]

    techniques = {"lanes": Fake(SCHEDULE, grid(exact=[0, 1], width=[1, 2, 4]))}
    result, _ = await search(techniques, speed, confirmed=lambda design: 2 if design["lanes"]["exact"] else None)
    assert design_of(result)["lanes"]["exact"] == 1


async def test_a_gain_that_confirmation_does_not_show_is_not_offered():
    result, _ = await search({"tile": Fake(SCHEDULE)}, lambda _: 1.5, confirmed=lambda _: 1.035)
    assert (result.status, result.text) == (Status.UNCHANGED, None)
    assert "1.02x to 1.05x" in result.reason


async def test_the_first_clear_gain_stands_if_a_later_confirmation_never_ends():
    class Tiring(FakeJudge):
        async def confirm(self, candidate, deadline=None):
            if len(self.screened) > 1:
                raise TimeoutError
            return await super().confirm(candidate, deadline)

    result, judge = await search(TILE, hill, judge=Tiring)
    assert design_of(result) == judge.screened[0]
    assert (result.first_gain_at, len(result.history) > 1) == (2.0, True)
    assert "faster still was checked: give a larger budget" in result.warnings[-1]


async def test_a_confirmed_design_that_later_fails_is_not_offered():
    flaky = iter([10.0])
    techniques = {"flaky": Fake(SCHEDULE), "steady": Fake(SCHEDULE)}
    result, _ = await search(
        techniques, lambda design: next(flaky, None) if "flaky" in design else 9.9, confirmed=lambda _: 9.9
    )
    assert list(design_of(result)) == ["steady"]


async def test_a_slow_baseline_costs_one_confirmation():
    confirmations = []
    result, _ = await search(TILE, lambda _: 1.2, confirmed=lambda design: confirmations.append(design) or 1.0)
    assert (result.status, len(confirmations)) == (Status.UNCHANGED, 1)


@pytest.mark.parametrize("budget", [2.5, 4, 10])
async def test_the_budget_includes_the_confirmation(budget):
    result, judge = await search(TILE, hill, budget=budget, parallelism=4)
    assert result.status is Status.IMPROVED
    assert judge.clock.now <= budget


@pytest.mark.parametrize("stage", ["baseline", "prepare", "screen", "confirm"])
async def test_a_judge_that_hangs_costs_only_the_budget(stage):
    hanging = type("Hanging", (FakeJudge,), {stage: lambda self, *_: self.clock.hang()})
    result, judge = await search({"tile": Fake(SCHEDULE)}, lambda _: 2.0, budget=30, judge=hanging)
    assert (result.status, judge.clock.now <= 30) == (Status.UNCHANGED, True)
    assert ("no time to confirm it" if stage == "confirm" else "budget of 30 s ran out") in result.reason


async def test_max_evals_is_kept():
    result, _ = await search(TILE | {"idle": Fake(LOCAL)}, lambda _: 2.0, max_evals=3, parallelism=2)
    assert (result.status, len(result.history)) == (Status.IMPROVED, 3)


async def test_an_exception_in_a_technique_costs_one_attempt():
    def check(design):
        if design["tile"] == {"rows": 1, "cols": 1}:
            raise KeyError("oops")

    result, _ = await search({"tile": Fake(SCHEDULE, TILE["tile"].space, check=check)}, hill)
    assert [each.outcome for each in result.history[:2]] == ["error", "faster"]
    assert result.comparison.speedup == 20
    assert result.warnings == ("tile met a fault of ours (KeyError: 'oops')",)


@pytest.mark.parametrize(
    ("technique", "speedup", "seconds", "reason"),
    [
        (Fake(SCHEDULE, check=declining("`acc` is carried")), 1, 1.0, "no schedule applies: `acc` is carried"),
        (Fake(SCHEDULE), 1.01, 1.0, "nothing was 3% faster among the one variant tried (best: tile, 1.01x)"),
        (Fake(SCHEDULE), None, 1.0, "the one variant tried failed (tile: x[0] is 1)"),
        (Fake(SCHEDULE), 1, 0.0085, "already runs at an estimated 94% of this device's memory bandwidth"),
    ],
)
async def test_unchanged_gives_the_real_reason(technique, speedup, seconds, reason):
    techniques = {"tile": technique, "hoist": Fake(LOCAL, check=declining("nothing is invariant"))}
    result, _ = await search(techniques, lambda _: speedup, seconds=seconds)
    assert result.status is Status.UNCHANGED
    assert reason in result.reason
    assert "budget" not in result.reason


async def test_cancelling_keeps_what_was_learnt_and_leaves_no_task():
    def speed(design):
        if design["tile"]["cols"] == 4:
            episode.cancel()
        return hill(design)

    episode = asyncio.create_task(search(TILE, speed))
    with pytest.raises(asyncio.CancelledError):
        await episode
    assert asyncio.all_tasks() == {asyncio.current_task()}
    async with open_store(knowledge_path()) as store:
        assert (await summarise(store)).outcomes >= 2


async def test_cancelling_hands_over_the_gain_that_was_confirmed():
    kept, confirmed = [], []

    def speed(design):
        if confirmed:
            episode.cancel()
        return hill(design)

    def confirm(design):
        confirmed.append(design)
        return hill(design)

    episode = asyncio.create_task(search(TILE, speed, confirmed=confirm, on_cancel=kept.append))
    with pytest.raises(asyncio.CancelledError):
        await episode
    assert [(each.status, design_of(each)) for each in kept] == [(Status.IMPROVED, confirmed[0])]


@pytest.mark.parametrize("fault", ["newer schema", "cannot be opened", "corrupt", "were not saved"])
async def test_an_episode_outlives_its_knowledge_base(empty_home, fault):
    if fault == "cannot be opened":
        empty_home.write_text("a file where a folder should be")
    else:
        async with open_store(knowledge_path()):
            pass
        with closing(sqlite3.connect(knowledge_path())) as connection:
            refusal = "CREATE TRIGGER full BEFORE INSERT ON outcomes BEGIN SELECT RAISE(ABORT, 'no room'); END"
            connection.execute("PRAGMA user_version = 99" if fault == "newer schema" else refusal)
    if fault == "corrupt":
        knowledge_path().write_bytes(b"garbage " * 999)
    result, _ = await search(TILE, hill)
    assert result.comparison.speedup == 20
    assert [fault in warning for warning in result.warnings] == [True]
