"""What the knowledge base believes, and on how much evidence. It reads sums, never the outcomes themselves."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import aiosqlite

from modelblaster.kb import claim_store, texts
from modelblaster.kb.changes import ChangeTally, tally_changes
from modelblaster.kb.claim import Claim, LearntState, Status
from modelblaster.kb.episodes import Episode, select_episodes
from modelblaster.kb.keys import encode
from modelblaster.kb.outcome import Origin, Scope
from modelblaster.kb.seeds import Provenance, provenance_of, seed_files
from modelblaster.kb.store import Store

_IN_SCOPES = "scope IN (SELECT value FROM json_each(?))"
_BELIEFS = f"""
    SELECT scope, state, technique, tries, wins, failures, reward / tries AS mean, nullif(best, 0), imported, shipped
    FROM statistics WHERE {_IN_SCOPES} ORDER BY scope, state, mean DESC"""
_FAVOURITES = f"SELECT * FROM favourites WHERE {_IN_SCOPES} AND params != '{{}}' ORDER BY scope, technique, wins DESC"
_SOURCES = """
    SELECT scope, origin, driver, compiler, timing, outcomes, at FROM sources
    ORDER BY origin != 'local', origin != 'imported', at DESC"""


@dataclass(frozen=True)
class Selection:
    """Each word narrows it. `devices` and `episodes` cap how many are read, the nearest and latest first."""

    on: Sequence[str] = ()  # parts of a device's name, architecture or family
    state: str = ""  # a path, or any part of one
    technique: str = ""  # a part of its name
    kernel: str = ""  # for episodes
    retired: bool = False
    devices: int | None = None
    episodes: int = 20

    def takes_device(self, scope: Scope) -> bool:
        return all(word.lower() in " ".join(scope).lower() for word in self.on)

    def takes(self, technique: str, state: str = "") -> bool:
        return self.technique in technique and (not state or self.state in state)


@dataclass(frozen=True)
class Source:
    """The outcomes of one origin on one device, driver and compiler."""

    device: str
    scope: Scope
    origin: Origin
    driver: str
    compiler: str
    timing: str
    outcomes: int
    at: float  # of the latest

    def is_from(self, seed: Provenance) -> bool:
        where = (self.scope[-1], self.driver, self.compiler)
        return self.origin is Origin.SHIPPED and where == (seed.device, seed.driver, seed.compiler)


@dataclass(frozen=True)
class Belief:
    device: str
    state: str
    technique: str
    tries: int
    wins: int
    failures: int
    mean_reward: float
    best_speedup: float | None  # of a design whose latest step was this technique, over its original
    origins: dict[str, int]  # of the tries
    scope: Scope


@dataclass(frozen=True)
class Favourite:
    device: str
    technique: str
    params: dict[str, int]
    wins: int


@dataclass(frozen=True)
class Summary:
    path: str
    outcomes: int  # this and the next two are totals, whatever is selected
    episodes: int
    origins: dict[str, int]
    sources: tuple[Source, ...]  # of every selected device, read or not
    beliefs: tuple[Belief, ...]
    favourites: tuple[Favourite, ...]
    claims: tuple[Claim, ...]
    states: tuple[LearntState, ...]
    techniques: tuple[texts.Proposal, ...]
    notes: tuple[texts.Note, ...]
    examples: int
    recent: tuple[Episode, ...]
    seeds: tuple[Provenance, ...]  # of the shipped sources
    changes: tuple[ChangeTally, ...] = ()  # to whole models


async def summarise(store: Store, selection: Selection | None = None) -> Summary:
    selection = selection or Selection()
    async with store.database.transaction() as connection:
        everything = [_source(*row) for row in await connection.execute_fetchall(_SOURCES)]
        sources = [each for each in everything if selection.takes_device(each.scope)]
        selected = {each.scope: each.device for each in sources}
        devices = dict(list(selected.items())[: selection.devices])
        [(episodes, examples)] = await connection.execute_fetchall(
            "SELECT (SELECT count(*) FROM episodes), (SELECT count(*) FROM examples)"
        )
        origins: Counter[str] = Counter()
        for each in everything:
            origins[each.origin.value] += each.outcomes
        claims = await _claims(connection, list(devices), selection)
        used = {(each.state, each.when) for each in claims}
        notes = await texts.select_notes(connection)
        return Summary(
            str(store.database.path),
            origins.total(),
            episodes,
            dict(origins),
            tuple(sources),
            await _beliefs(connection, devices, selection),
            await _favourites(connection, devices, selection),
            claims,
            tuple(each for each in await claim_store.select_states(connection) if (each.parent, each.when) in used),
            tuple(each for each in await texts.select_proposals(connection) if selection.takes(each.name)),
            tuple(
                each for each in notes if selection.takes(each.technique) and any(each.family == s[0] for s in selected)
            ),
            examples,
            await _episodes(connection, list(selected), selection),
            tuple(seed for seed in map(provenance_of, seed_files()) if seed and any(s.is_from(seed) for s in sources)),
            tuple(each for each in await tally_changes(connection) if selection.takes_device(each.scope)),
        )


def _source(key: str, origin: str, driver: str, compiler: str, timing: str, outcomes: int, at: float) -> Source:
    scope = tuple(json.loads(key))
    label = f"{scope[-1]} ({scope[0]}{', estimated' * (timing == 'estimated')})"
    return Source(label, scope, Origin(origin), driver, compiler, timing, outcomes, at)


async def _beliefs(connection: aiosqlite.Connection, devices: dict[Scope, str], only: Selection) -> tuple[Belief, ...]:
    scopes = {encode(each): each for each in devices}
    found = []
    for key, state, technique, tries, *sums, imported, shipped in await connection.execute_fetchall(
        _BELIEFS, _keys(list(devices))
    ):
        if only.takes(technique, state):
            counts = {Origin.LOCAL: tries - imported - shipped, Origin.IMPORTED: imported, Origin.SHIPPED: shipped}
            origins = {origin.value: count for origin, count in counts.items() if count}
            wins, failures, mean, best = sums
            found.append(
                Belief(devices[scopes[key]], state, technique, tries, wins, failures, mean, best, origins, scopes[key])
            )
    return tuple(found)


async def _favourites(
    connection: aiosqlite.Connection, devices: dict[Scope, str], only: Selection
) -> tuple[Favourite, ...]:
    labels = {encode(scope): label for scope, label in devices.items()}
    return tuple(
        Favourite(labels[key], technique, json.loads(params), wins)
        for key, technique, params, wins in await connection.execute_fetchall(_FAVOURITES, _keys(list(devices)))
        if only.takes(technique)
    )


async def _claims(connection: aiosqlite.Connection, devices: list[Scope], only: Selection) -> tuple[Claim, ...]:
    scopes = [scope[: depth + 1] for scope in devices for depth in range(len(scope))]
    where = f"{_IN_SCOPES} AND (? OR status != ?) ORDER BY scope, technique, id"
    claims = await claim_store.select(connection, where, (*_keys(scopes), only.retired, Status.RETIRED))
    return tuple(each for each in claims if only.takes(each.technique, each.state))


async def _episodes(connection: aiosqlite.Connection, scopes: list[Scope], only: Selection) -> tuple[Episode, ...]:
    where = f"{_IN_SCOPES} AND ? IN ('', kernel)"
    return tuple(await select_episodes(connection, where, (*_keys(scopes), only.kernel), only.episodes))


def _keys(scopes: list[Scope]) -> tuple[str]:
    return (json.dumps(list(map(encode, scopes))),)
