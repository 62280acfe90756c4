"""Keeps copies of a knowledge base in step, by small exports of what each has learnt since it last said.

An outcome has the same id in every copy, so news that comes twice, or comes back, is counted once.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from modelblaster.kb import lore
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.exchange import FORMAT, VERSION, import_outcomes
from modelblaster.kb.outcome import Origin
from modelblaster.kb.store import Store


class Feed:
    """One end of a link between two copies. Only what was learnt passes: an imported text must not gain trust."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._after = 0
        self._shared: set[int] = set()  # hashes of the lines that the other end has

    async def begin(self) -> None:
        """Takes it that the other end has all that is here now."""
        self._after = await self._store.last_number()
        await self.news()

    async def news(self, *, outcomes_only: bool = False) -> str:
        """An export, or nothing."""
        last = await self._store.last_number()
        records = [{"type": "outcome", **each} async for each in self._store.records(self._after, [Origin.LOCAL])]
        if not outcomes_only:
            records += await lore.records(self._store.database, {}, source=True, imported=False)
        lines = [line for line in map(json.dumps, records) if hash(line) not in self._shared]
        self._after = last
        self._shared.update(map(hash, lines))
        return "\n".join((json.dumps({"format": FORMAT, "version": VERSION}), *lines)) if lines else ""

    async def hear(self, news: str) -> None:
        if not news:
            return
        try:
            with tempfile.NamedTemporaryFile("w", prefix="modelblaster-news-") as file:
                file.write(news)
                file.flush()
                await import_outcomes(self._store, Path(file.name), trust=True, origin=Origin.LOCAL)
        except OSError as error:
            raise KnowledgeError(f"cannot write a temporary file: {error.strerror}") from None
        self._shared.update(map(hash, news.split("\n")))


def copy_to(source: Path, target: Path) -> None:
    """The whole of it as of one moment, whoever is writing."""
    try:
        with closing(sqlite3.connect(source, timeout=30)) as connection:
            connection.execute("VACUUM INTO ?", (str(target),))
    except sqlite3.Error as error:
        raise KnowledgeError(f"the knowledge base {source} cannot be copied: {error}") from None
