import asyncio
import codecs
import json
import math
import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import aiosqlite
import pytest

from modelblaster.kb import exchange, schema, sums
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.exchange import Imported, export_outcomes, import_outcomes
from modelblaster.kb.outcome import CONFIRMED
from modelblaster.kb.statistics import EXPLORATION, Policy
from modelblaster.kb.store import open_store
from modelblaster.kb.summary import summarise
from tests.kb.outcomes import SCOPE, outcome

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("turns", [1, 2, 3, 5])
async def test_a_cancelled_opening_leaves_no_thread_to_answer_later(tmp_path, monkeypatch, turns):
    async def use():
        async with open_store(tmp_path / "kb.sqlite"):
            await asyncio.Event().wait()

    answers, stop = [], aiosqlite.Connection.stop
    monkeypatch.setattr(aiosqlite.Connection, "stop", lambda self: answers.append(stop(self)) or answers[-1])
    task = asyncio.create_task(use())
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert answers and all(each.done() for each in answers)


async def test_estimates_shrink_toward_the_parent_scope(store):
    await store.record([outcome(reward=0.8)])
    universal = 0.8 / 4
    family = (0.8 + 3 * universal) / 4
    architecture = (0.8 + 3 * family) / 4

    async def estimate(*scope):
        return (await store.policy(scope)).estimate("memory-bound", "tile")

    assert await estimate(*SCOPE) == pytest.approx((0.8 + 3 * architecture) / 4)
    assert await estimate(*SCOPE[:2], "Its sibling") == pytest.approx(architecture)
    assert await estimate("cuda-gpu", "sm_90", "A GPU") == pytest.approx(universal)


async def test_learning_in_memory_agrees_with_the_store(store):
    outcomes = [outcome(), outcome(reward=-1, speedup=None), outcome(technique="other"), outcome(outcome=CONFIRMED)]
    policy = Policy(SCOPE)
    for each in outcomes:
        policy.learn(each)
    await store.record(outcomes)
    stored = (await store.policy(SCOPE)).tallies
    assert {key: stored.get(key) for key in policy.tallies} == policy.tallies == stored
    assert policy.score("memory-bound", "untried") == pytest.approx(EXPLORATION * math.sqrt(math.log(4)))


async def test_statistics_can_be_rebuilt(store):
    for each in (outcome(), outcome(reward=-1, speedup=None), outcome(state="underused"), outcome(outcome=CONFIRMED)):
        await store.record([each])
    before = await summarise(store)
    async with store.database.transaction(write=True) as connection:
        await connection.execute("UPDATE statistics SET tries = 99")
        await sums.rebuild(connection)
    assert await summarise(store) == before
    assert [(each.tries, each.wins, each.failures) for each in before.beliefs] == [(2, 1, 1), (1, 1, 0)]


async def test_favourites_are_the_settings_of_confirmed_designs(store):
    await store.record([*(outcome(outcome=CONFIRMED, params=(("width", each),)) for each in (4, 8, 8)), outcome()])
    assert [(each.params["width"], each.wins) for each in (await summarise(store)).favourites] == [(8, 2), (4, 1)]


async def test_outcomes_cannot_be_changed(store):
    await store.record([outcome()])
    with pytest.raises(KnowledgeError, match="append-only"):
        async with store.database.transaction(write=True) as connection:
            await connection.execute("UPDATE outcomes SET reward = 1")


async def test_reset_forgets_everything(store):
    await store.record([outcome(), outcome(outcome=CONFIRMED)])
    assert await store.reset(empty=True) == 2
    summary = await summarise(store)
    assert (summary.outcomes, summary.beliefs, summary.favourites) == (0, (), ())


async def test_merging_counts_nothing_twice(store, tmp_path):
    name = "x'); DROP TABLE outcomes; -- ®"
    await store.record([outcome(device=name, scope=(*SCOPE[:2], name)), outcome(outcome=CONFIRMED)])
    file = tmp_path / "team.jsonl"
    assert await export_outcomes(store, file) == 2
    async with open_store(tmp_path / "other.sqlite") as other:
        assert await import_outcomes(other, file) == Imported(2, 0, 0)
        assert await import_outcomes(other, file) == Imported(0, 2, 0)
        [theirs], [ours] = (await summarise(other)).beliefs, (await summarise(store)).beliefs
        assert (theirs, ours.origins) == (replace(ours, origins={"imported": 1}), {"local": 1})
        await other.record([outcome()])
        await export_outcomes(other, file)
    assert await import_outcomes(store, file) == Imported(1, 2, 0)


async def test_export_never_replaces_the_knowledge_base(store):
    with pytest.raises(KnowledgeError, match="cannot export"):
        await export_outcomes(store, store.database.path)


@pytest.mark.parametrize(
    "change",
    [{"reward": 1e9}, {"reward": math.nan}, {"technique": "a b"}, {"device": "\x1b[2J"}, {"scope": []}, {"id": None}],
)
async def test_a_bad_line_imports_nothing(store, tmp_path, change):
    header, good, *_ = (RELEASED / "export-1.jsonl").read_text().splitlines()
    file = tmp_path / "bad.jsonl"
    file.write_text("\n".join([header, good, json.dumps(json.loads(good) | change)]))
    with pytest.raises(KnowledgeError, match=rf"bad.jsonl:3: `{next(iter(change))}`"):
        await import_outcomes(store, file)
    assert (await summarise(store)).outcomes == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not written by"),
        (b"\xff\x00" * 99, "not written by"),
        (b"[" * 99999, "not written by"),
        (b'{"format": "modelblaster-knowledge", "version": 2}', "newer format"),
        (b'{"format": "modelblaster-knowledge", "version": 1}\n{"type": "outc', "nothing was imported"),
    ],
    ids=["empty", "binary", "nested", "newer", "cut-off"],
)
async def test_other_files_are_refused(store, tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(KnowledgeError, match=message):
        await import_outcomes(store, tmp_path / "file")


async def test_what_a_later_release_adds_is_skipped(store, tmp_path):
    header, good, *_ = (RELEASED / "export-1.jsonl").read_text().splitlines()
    lines = [header, json.dumps(json.loads(good) | {"critique": "..."}), '{"type": "fusion"}']
    (tmp_path / "later").write_text("\n".join(lines))
    assert await import_outcomes(store, tmp_path / "later") == Imported(1, 0, 1)


async def test_exports_joined_end_to_end_are_one_export(store, tmp_path):
    one = (RELEASED / "export-1.jsonl").read_bytes()
    (tmp_path / "joined").write_bytes(one + codecs.BOM_UTF8 + one)
    assert await import_outcomes(store, tmp_path / "joined") == Imported(2, 2, 0)
    (tmp_path / "joined").write_bytes(one + b'{"format": "modelblaster-knowledge", "version": 2}')
    with pytest.raises(KnowledgeError, match="newer format"):
        await import_outcomes(store, tmp_path / "joined")


async def test_a_long_export_can_come_through_a_pipe(store, monkeypatch):
    monkeypatch.setattr(exchange, "_BATCH", 1)
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        with os.fdopen(writer, "wb") as out:
            out.write((RELEASED / "export-1.jsonl").read_bytes())
        assert await import_outcomes(store, Path(f"/dev/fd/{reader}")) == Imported(2, 0, 0)


def contents(path, like=None):
    """Each table's rows, less the columns that were added after `like`."""
    with closing(sqlite3.connect(path)) as connection:
        names = like or [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in names}
    return {name: [row[: len(like[name][0])] for row in rows] if like else rows for name, rows in tables.items()}


@pytest.mark.parametrize("dump", sorted(RELEASED.glob("*.sql")), ids=lambda path: path.stem)
async def test_every_released_schema_opens_after_a_further_migration(tmp_path, monkeypatch, dump):
    path = tmp_path / "old.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(dump.read_text())
    before = contents(path)
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, ("ALTER TABLE outcomes ADD COLUMN extra TEXT",)))
    async with open_store(path) as store:
        assert await import_outcomes(store, RELEASED / "export-1.jsonl") == Imported(0, 2, 0)
        assert [each.params for each in (await summarise(store)).favourites] == [{"width": 8}]
        assert contents(path, before) == before
        async with store.database.transaction() as connection:
            assert len(await connection.execute_fetchall("SELECT extra FROM outcomes WHERE episode = 'e1'")) == 2
