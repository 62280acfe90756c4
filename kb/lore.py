"""Exchanging all that is not an outcome: claims, learnt states, and what models and users wrote."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from modelblaster.kb import claim_store, examples, texts
from modelblaster.kb.claim import Claim, LearntState, Status
from modelblaster.kb.database import Database
from modelblaster.kb.episodes import save_titles
from modelblaster.kb.outcome import Origin, Scope
from modelblaster.kb.records import Lore, TechniqueRecord, as_record

_TITLES = "SELECT episode, kernel FROM titles JOIN episodes ON id = episode WHERE {}"


async def masks(database: Database) -> dict[str, str]:
    async with database.transaction() as connection:
        return {each.name: texts.mask(each.name) for each in await texts.select_proposals(connection)}


async def unmasks(database: Database, offered: Sequence[Lore]) -> dict[str, str]:
    """So that what comes back in a circle is recognised."""
    names = [*await masks(database), *(each.name for each in offered if isinstance(each, TechniqueRecord))]
    return {texts.mask(name): name for name in names}


async def records(
    database: Database, names: Mapping[str, str], *, source: bool, imported: bool = True
) -> list[dict[str, Any]]:
    """Without `source`, nothing that a model or the user wrote: either may quote a kernel."""
    origins = "origin != 'shipped'" if imported else "origin = 'local'"

    def is_shared(value: Any) -> bool:
        return value.origin is Origin.LOCAL or (imported and value.origin is Origin.IMPORTED)

    async with database.transaction() as connection:
        where = f"{origins} AND status != ? ORDER BY id"
        claims = [_renamed(each, names) for each in await claim_store.select(connection, where, (Status.RETIRED,))]
        found = [as_record("claim", each, params=dict(each.params), text=each.text * source) for each in claims]
        states = await claim_store.select_states(connection)
        found += [as_record("state", each, name=each.name * source) for each in states if is_shared(each)]
        if not source:
            return found
        written: dict[str, Sequence[Any]] = {
            "technique": await texts.select_proposals(connection),
            "note": await texts.select_notes(connection),
            "example": await examples.select_examples(connection),
        }
        titles = await connection.execute_fetchall(_TITLES.format(origins))
    found += [as_record(kind, each) for kind, values in written.items() for each in values if is_shared(each)]
    return found + [{"type": "title", "episode": episode, "kernel": kernel} for episode, kernel in titles]


async def merge(
    database: Database,
    offered: Sequence[Lore],
    names: Mapping[str, str],
    subjects: Collection[tuple[Scope, str]],
    origin: Origin,
    trust: bool,
) -> tuple[int, int]:
    """Returns how many claims were new, and how many texts. `subjects` have new outcomes."""
    values = [each.value(origin, trust) for each in offered]

    def of(kind: type) -> list[Any]:
        return [each for each in values if isinstance(each, kind)]

    async with database.transaction(write=True) as connection:
        await claim_store.save_states(connection, of(LearntState))
        await save_titles(connection, of(tuple))
        written = await texts.save_proposals(connection, of(texts.Proposal))
        written += await texts.save_notes(connection, of(texts.Note))
        written += await examples.save_examples(connection, of(examples.Example))
    claims = [_renamed(each, names) for each in of(Claim)]
    return await claim_store.recount(database, subjects, claims), written


def _renamed(claim: Claim, names: Mapping[str, str]) -> Claim:
    technique, beside = (names.get(each, each) for each in (claim.technique, claim.beside))
    return replace(claim, technique=technique, beside=beside)
