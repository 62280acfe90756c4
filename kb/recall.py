"""The latest episodes, whole: which designs were tried on what sort of kernel, and how fast each was.

It reads a bounded number of outcomes, so it takes no longer as they pile up.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from modelblaster.kb.outcome import CONFIRMED, MODEL, Origin, Scope, Setting
from modelblaster.kb.store import Store

Steps = tuple[tuple[str, Setting], ...]

RANK = "rank"  # among an outcome's features: its setting's place in the technique's own order
MOST = 3000  # outcomes in all
MOST_OF_ONE_SOURCE = 1200  # so that neither a busy device nor a large import crowds out the rest
_LONGEST_DESIGN = 1000  # characters; no real one comes near
_CLEAR_GAIN = 1.1  # at which the rules' best counts as their winner, where a language model's was confirmed instead

_SCOPES = """
    WITH RECURSIVE seen(scope) AS (
        SELECT min(scope) FROM outcomes
        UNION ALL SELECT (SELECT min(scope) FROM outcomes WHERE scope > seen.scope) FROM seen WHERE scope NOT NULL)
    SELECT scope FROM seen WHERE scope NOT NULL LIMIT 1000"""
_LATEST = f"""
    SELECT episode, driver, compiler, timing, state, technique, actor, outcome, reward, speedup, steps,
           json_extract(features, '$.{RANK}'), CASE parent WHEN 0 THEN metrics END
    FROM outcomes WHERE scope = ? AND origin = ? ORDER BY number DESC LIMIT ?"""


@dataclass
class Precedent:
    scope: Scope
    driver: str
    compiler: str
    estimated: bool
    state: str = ""  # the original's, as are the metrics
    metrics: Mapping[str, float] = field(default_factory=dict)
    speedups: dict[Steps, float] = field(default_factory=dict)  # 0 for a design that failed
    ranks: dict[tuple[str, Setting], float] = field(default_factory=dict)
    rewards: list[tuple[str, str, float]] = field(default_factory=list)  # with the state and the technique
    winner: Steps = ()

    @property
    def techniques(self) -> set[str]:
        return {technique for steps in self.speedups for technique, _ in steps}


def shared_depth(one: Scope, other: Scope) -> int:
    return next(
        (depth for depth, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


async def recall(store: Store, scope: Scope) -> list[Precedent]:
    """Those of the nearest devices first, and the latest first among a device's."""
    found: list[Precedent] = []
    left = MOST
    async with store.database.transaction() as connection:
        scopes = {key: tuple(json.loads(key)) for (key,) in await connection.execute_fetchall(_SCOPES)}
        for key in sorted(scopes, key=lambda key: -shared_depth(scopes[key], scope)):
            for origin in Origin:
                if left > 0:
                    rows = list(
                        await connection.execute_fetchall(_LATEST, (key, origin, min(left, MOST_OF_ONE_SOURCE)))
                    )
                    left -= len(rows)
                    found += _episodes(scopes[key], rows)
    return found


def _episodes(scope: Scope, rows: Iterable[Any]) -> Iterable[Precedent]:
    episodes: dict[str, Precedent] = {}
    outdone: set[str] = set()
    for episode, driver, compiler, timing, *rest in rows:
        state, technique, actor, outcome, reward, speedup, design, rank, metrics = rest
        if len(design) > _LONGEST_DESIGN:
            continue
        past = episodes.get(episode) or Precedent(scope, driver, compiler, timing == "estimated")
        episodes[episode] = past
        if metrics and not past.state:
            past.state, past.metrics = state, json.loads(metrics)
        if outcome != CONFIRMED:
            past.rewards.append((state, technique, reward))
        if actor == MODEL:  # its designs cannot be made again from their steps
            outdone |= {episode} if outcome == CONFIRMED else set()
            continue
        steps = _steps(design)
        past.speedups.setdefault(steps, speedup or 0.0)  # the last word on a design stands
        if outcome == CONFIRMED:
            past.winner = steps
        elif rank is not None:
            past.ranks |= {step: max(rank, 0) for step in steps if step[0] == technique}
    for past in (episodes[each] for each in outdone):
        gains = [steps for steps, speedup in past.speedups.items() if speedup >= _CLEAR_GAIN]
        past.winner = max(gains, key=past.speedups.__getitem__, default=())
    return episodes.values()


@lru_cache(maxsize=MOST)
def _steps(design: str) -> Steps:
    return tuple((step["technique"], tuple(step["params"].items())) for step in json.loads(design))
