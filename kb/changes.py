"""What changes to whole models have come to. They are no kernel's outcomes, so they have a table of their own.

It is made when first needed, and is no step of the schema: a release that does not know of it can still use the file.
"""

import json
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field

import aiosqlite

from modelblaster.kb.database import Database
from modelblaster.kb.keys import encode
from modelblaster.kb.outcome import Scope

_CREATE = """CREATE TABLE IF NOT EXISTS changes (
    scope    TEXT NOT NULL,
    change   TEXT NOT NULL,
    version  INTEGER NOT NULL,
    actor    TEXT NOT NULL,
    sites    INTEGER NOT NULL,
    kept     INTEGER NOT NULL,
    expected REAL,
    speedup  REAL,
    at       REAL NOT NULL
)"""
_TALLIES = """
    SELECT scope, change, version, count(*), sum(kept), max(speedup) FROM changes
    GROUP BY scope, change, version ORDER BY scope, sum(kept) DESC, change"""


@dataclass(frozen=True)
class ChangeOutcome:
    """It holds nothing of the model."""

    scope: Scope
    change: str
    version: int
    actor: str
    sites: int
    kept: bool
    expected: float | None  # the share of the time that it was to save
    speedup: float | None  # of the whole model; None if that was not timed
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class ChangeTally:
    scope: Scope
    change: str
    version: int
    tries: int
    kept: int
    best_speedup: float | None


async def record_changes(database: Database, outcomes: Iterable[ChangeOutcome]) -> None:
    rows = [(encode(each.scope), *astuple(each)[1:]) for each in outcomes]
    async with database.transaction(write=True) as connection:
        await connection.execute(_CREATE)
        await connection.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


async def tally_changes(connection: aiosqlite.Connection) -> list[ChangeTally]:
    if not await connection.execute_fetchall("SELECT 1 FROM sqlite_master WHERE name = 'changes'"):
        return []
    return [ChangeTally(tuple(json.loads(key)), *rest) for key, *rest in await connection.execute_fetchall(_TALLIES)]


async def forget_changes(connection: aiosqlite.Connection) -> None:
    await connection.execute("DROP TABLE IF EXISTS changes")
