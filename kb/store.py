"""Recording outcomes, and reading what they add up to."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import aiosqlite

from modelblaster.kb import claim_store, schema, sums
from modelblaster.kb.changes import forget_changes
from modelblaster.kb.database import CorruptError, Database, Latch
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.keys import encode
from modelblaster.kb.outcome import Origin, Outcome, Scope
from modelblaster.kb.statistics import Policy
from modelblaster.kb.tallies import read_tallies

Record = Mapping[str, Any]  # an outcome as JSON values: the form in which it is stored and exchanged

SEED = "seed"  # the mark that says which seed is planted
DROPPED = "dropped"

_COLUMNS = tuple(each.name for each in fields(Outcome))
_JSON_COLUMNS = frozenset({"scope", "steps", "metrics", "features", "params"})
_INSERT = f"INSERT INTO outcomes (origin, {', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS)})"
_PAGE = 2000
_OURS = (Origin.LOCAL, Origin.IMPORTED)


class Store:
    def __init__(self, database: Database, warnings: Iterable[str] = ()) -> None:
        self.database = database
        self.warnings = tuple(warnings)

    async def record(self, outcomes: Iterable[Outcome]) -> None:
        await self.add(map(_as_record, outcomes), Origin.LOCAL)

    async def add(self, records: Iterable[Record], origin: Origin) -> int:
        """Stores, all or none, those whose ids are new. Returns how many those were."""
        rows = [
            (origin.value, *(encode(each[name]) if name in _JSON_COLUMNS else each[name] for name in _COLUMNS))
            for each in records
        ]
        async with self.database.transaction(write=True) as connection:
            last = await _number(connection, "SELECT coalesce(max(number), 0) FROM outcomes")
            cursor = await connection.executemany(f"{_INSERT} ON CONFLICT (id) DO NOTHING", rows)
            await sums.add_outcomes_after(connection, last)
        return cursor.rowcount

    async def last_number(self) -> int:
        """Outcomes are numbered as they are added."""
        async with self.database.transaction() as connection:
            return await _number(connection, "SELECT coalesce(max(number), 0) FROM outcomes")

    async def records(self, after: int = 0, origins: Sequence[Origin] = _OURS) -> AsyncIterator[Record]:
        """Oldest first, and by default all but those shipped. A page at a time, so that writers never wait long."""
        query = f"""
            SELECT number, {", ".join(_COLUMNS)} FROM outcomes
            WHERE number > ? AND origin IN ({", ".join("?" * len(origins))}) ORDER BY number LIMIT {_PAGE}"""
        last = after
        while True:
            async with self.database.transaction() as connection:
                page = list(await connection.execute_fetchall(query, (last, *origins)))
            if not page:
                return
            last = page[-1][0]
            for row in page:
                pairs = zip(_COLUMNS, row[1:], strict=True)
                yield {name: json.loads(value) if name in _JSON_COLUMNS else value for name, value in pairs}

    async def policy(self, scope: Scope) -> Policy:
        policy = Policy(scope)
        async with self.database.transaction() as connection:
            policy.tallies = await read_tallies(connection, scope)
        return policy

    async def reset(self, *, empty: bool = False) -> int:
        """Forgets what was learnt and imported, and if `empty` what was shipped too, for good.

        Techniques that were proposed here stay. Returns how many outcomes went.
        """
        count = await self.forget(list(Origin) if empty else [Origin.LOCAL, Origin.IMPORTED])
        if empty:
            await self.set_mark(SEED, DROPPED)
        elif await self.mark(SEED) != DROPPED:
            await self.set_mark(SEED, "")  # some of it may have gone, having been imported or rewritten
        return count

    async def forget(self, origins: Sequence[Origin]) -> int:
        chosen = f"origin IN ({', '.join(f'?{number + 1}' for number in range(len(origins)))})"
        scopes = f"scope IN (SELECT scope FROM sources WHERE {chosen})"  # lets an index find a few among many
        async with self.database.transaction(write=True) as connection:
            await connection.execute_fetchall("PRAGMA secure_delete = ON")  # source must not linger in free pages
            query = f"SELECT DISTINCT scope, technique FROM outcomes WHERE {scopes} AND {chosen}"
            subjects = [
                (tuple(json.loads(key)), name) for key, name in await connection.execute_fetchall(query, origins)
            ]
            count = (await connection.execute(f"DELETE FROM outcomes WHERE {scopes} AND {chosen}", origins)).rowcount
            for table in ("claims", "states", "notes", "examples"):
                await connection.execute(f"DELETE FROM {table} WHERE {chosen}", origins)
            await connection.execute(f"DELETE FROM techniques WHERE {chosen} AND origin = 'imported'", origins)
            if Origin.LOCAL in origins:
                await forget_changes(connection)
            if count:
                await sums.rebuild(connection)
                for table in ("titles", "reviews"):
                    await connection.execute(f"DELETE FROM {table} WHERE episode NOT IN (SELECT id FROM episodes)")
        await claim_store.recount(self.database, subjects)
        return count

    async def mark(self, name: str) -> str:
        async with self.database.transaction() as connection:
            rows = await connection.execute_fetchall("SELECT value FROM marks WHERE name = ?", (name,))
        return "".join(value for (value,) in rows)

    async def set_mark(self, name: str, value: str) -> None:
        async with self.database.transaction(write=True) as connection:
            await connection.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, value))


@asynccontextmanager
async def open_store(path: Path, patience: float = 30.0) -> AsyncIterator[Store]:
    """Creates or upgrades the file as needed. `patience` is the seconds to wait for another process's lock."""
    latch = Latch(path, patience)
    async with latch.held():
        try:
            store = Store(await _open(path, patience, latch))
        except CorruptError as error:
            store = Store(await _open(path, patience, latch), [str(error)])
    try:
        yield store
    finally:
        await store.database.close()


async def _open(path: Path, patience: float, latch: Latch) -> Database:
    database = await Database.connect(path, patience, latch)
    try:
        async with database.transaction() as connection:
            missing = await _missing_migrations(connection, path)
        if missing:
            async with database.transaction(write=True) as connection:
                await _migrate(connection, path)
    except BaseException:
        await database.close()
        raise
    return database


async def _missing_migrations(connection: aiosqlite.Connection, path: Path) -> tuple[tuple[str, ...], ...]:
    version = await _number(connection, "PRAGMA user_version")
    if version > len(schema.MIGRATIONS):
        raise KnowledgeError(
            f"the knowledge base {path} has a newer schema ({version}) than this release reads"
            f" ({len(schema.MIGRATIONS)}), and is left as it is; upgrade ModelBlaster"
        )
    in_use = await _number(connection, "SELECT count(*) FROM sqlite_master")
    if in_use and await _number(connection, "PRAGMA application_id") != schema.APPLICATION_ID:
        raise KnowledgeError(f"{path} is another program's database, and is left as it is; move it away")
    return schema.MIGRATIONS[version:]


async def _migrate(connection: aiosqlite.Connection, path: Path) -> None:
    for migration in await _missing_migrations(connection, path):  # asked again: another process may have been first
        for statement in migration:
            await connection.execute(statement)
    await connection.execute(f"PRAGMA user_version = {len(schema.MIGRATIONS)}")
    await sums.rebuild(connection)


async def _number(connection: aiosqlite.Connection, query: str) -> int:
    [(value,)] = await connection.execute_fetchall(query)
    return int(value)


def _as_record(outcome: Outcome) -> Record:
    steps = [{"technique": technique, "params": dict(params)} for technique, params in outcome.steps]
    maps = {name: dict(getattr(outcome, name)) for name in ("params", "metrics", "features")}
    return vars(outcome) | maps | {"steps": steps}
