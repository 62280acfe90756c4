"""The SQLite file: opening it, transactions, and plain words for what can go wrong with it.

It keeps SQLite's rollback journal. Write-ahead logging would be faster, but fails on network file systems.
"""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiosqlite
from filelock import AsyncFileLock

from modelblaster.kb.errors import KnowledgeError

_PRIMARY_CODE = 0xFF
_CAUSES = {
    sqlite3.SQLITE_FULL: "cannot be written: the disk is full",
    sqlite3.SQLITE_READONLY: "cannot be written: it is read-only; set MODELBLASTER_HOME to a writable folder",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: its folder is read-only or full; set MODELBLASTER_HOME to another",
    sqlite3.SQLITE_BUSY: "is locked by another process",
    sqlite3.SQLITE_IOERR: "met a disk error; the disk may be full or over its quota",
}


class CorruptError(KnowledgeError):
    """The file was damaged and has been moved, so opening its path again starts afresh."""


class Latch:
    """Held to open the file and to set it aside.

    SQLite finds a journal by its path. A connection to a file that has been moved would take the journal of the
    new file for its own, and delete it under the writer.
    """

    def __init__(self, path: Path, patience: float) -> None:
        self._lock = AsyncFileLock(f"{path}.lock", timeout=patience, run_in_executor=False)

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            with suppress(OSError):  # a read-only folder or a stuck process: SQLite will say so if it matters
                await stack.enter_async_context(self._lock)
            yield


class Database:
    def __init__(self, path: Path, connection: aiosqlite.Connection, latch: Latch) -> None:
        self.path = path
        self.connection = connection
        self._latch = latch
        self._inode = _inode(path)
        self._turn = asyncio.Lock()  # an episode and its critic share the connection

    @classmethod
    async def connect(cls, path: Path, patience: float, latch: Latch) -> "Database":
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Opened here: when aiosqlite fails to, its thread outlives the event loop and prints a traceback.
            opened = sqlite3.connect(path, timeout=patience, isolation_level=None, check_same_thread=False)
        except OSError as error:
            raise KnowledgeError(
                f"the knowledge base {path} cannot be opened: {error.strerror}; set MODELBLASTER_HOME to another folder"
            ) from None
        except sqlite3.Error as error:
            raise _explain(path, error) from None
        database = cls(path, aiosqlite.Connection(lambda: opened, iter_chunk_size=64), latch)
        try:
            await _to_its_end(database.connection)
        except asyncio.CancelledError:
            await database.close()
            raise
        return database

    async def close(self) -> None:
        await _to_its_end(self.connection.close())

    @asynccontextmanager
    async def transaction(self, *, write: bool = False) -> AsyncIterator[aiosqlite.Connection]:
        async with self._turn, self._transaction(write) as connection:
            yield connection

    @asynccontextmanager
    async def _transaction(self, write: bool) -> AsyncIterator[aiosqlite.Connection]:
        if _inode(self.path) != self._inode:
            raise KnowledgeError(f"the knowledge base {self.path} was moved or deleted while it was open")
        try:
            try:
                # A reader that turns writer fails at once, whatever the time-out, so writers lock up front.
                await self.connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield self.connection
                await self.connection.commit()
            except BaseException:
                await self.connection.rollback()
                raise
        except sqlite3.Error as error:
            if _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                async with self._latch.held():
                    raise self._set_aside() from None
            raise _explain(self.path, error) from None

    def _set_aside(self) -> KnowledgeError:
        path = self.path
        kept = path.with_name(f"{path.name}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}-{self._inode}")
        try:
            if _inode(path) != self._inode:
                return CorruptError(f"the knowledge base {path} was corrupt; another process has set it aside")
            if (journal := Path(f"{path}-journal")).exists():
                journal.rename(f"{kept}-journal")
            path.rename(kept)
        except OSError as error:
            return KnowledgeError(f"the knowledge base {path} is corrupt and cannot be set aside: {error}")
        return CorruptError(f"the knowledge base was corrupt; it is kept as {kept}, and a new one takes its place")


async def _to_its_end(work: Awaitable[object]) -> None:
    """Cancelled as it starts or stops, aiosqlite's thread may answer an event loop that has closed."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE


def _explain(path: Path, error: sqlite3.Error) -> KnowledgeError:
    return KnowledgeError(f"the knowledge base {path} {_CAUSES.get(_code(error), f'cannot be used: {error}')}")
