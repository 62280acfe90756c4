"""What a batch needs to know of a command: the work that can travel, and the job that stays with the user's files."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter

from modelblaster.engine.episode.results import Options, Progress

State = dict[str, str]  # a digest of each thing that a result rests on
Watch = Callable[[Progress], None]


class Order(Protocol):
    """A job's work, as a frozen dataclass that can be written as JSON."""

    @property
    def options(self) -> Options: ...

    def moved(self, root: Path, device: str) -> Self:
        """For a node that has the user's files under `root`, each at its absolute path."""


class Found(Protocol):
    """What it came to, likewise."""

    @property
    def is_settled(self) -> bool:
        """If not, it is tried again when the batch is resumed."""

    def moved(self, root: Path) -> Self: ...


O = TypeVar("O", bound=Order)  # noqa: E741
R = TypeVar("R", bound=Found)
T = TypeVar("T")


@dataclass(frozen=True)
class Listener(Generic[R]):
    on_progress: Watch
    on_result: Callable[[R], None]  # all that is verified so far


@dataclass(frozen=True)
class Kind(Generic[O, R]):
    name: str  # of the module in `server.cli` that holds it as KIND, where a node finds it
    order: type[O]
    result: type[R]
    perform: Callable[[O, R | None, Listener[R]], Awaitable[R]]  # goes on from an earlier result, if given one
    lasting: Callable[[], AbstractAsyncContextManager[None]] = nullcontext  # holds what serves one job after another


@dataclass(frozen=True)
class Footprint:
    """The files that a job involves, by resolved path."""

    workspace: Path
    writes: frozenset[Path] = frozenset()
    reads: frozenset[Path] = frozenset()  # its result rests on these, which include the above
    nearby: frozenset[Path] = frozenset()  # a node needs these too, to read the others as they are read here
    neighbours: frozenset[Path] = frozenset()  # some program includes both them and the job's own file
    routes: frozenset[Path] = frozenset()  # paths as they are spelt, which may go through links
    flags: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)  # from the compilation database
    captures: Mapping[Path, frozenset[str]] = field(default_factory=dict)  # their folders, with the buffers needed

    def must_follow(self, other: "Footprint") -> bool:
        """Two edits that were verified apart are not verified together, so they are never merged."""
        return any(a.writes & b.reads or a.writes & b.neighbours for a, b in ((self, other), (other, self)))


@dataclass
class Ending(Generic[R]):
    result: R | None = None  # if anything stopped the job, what it had verified by then
    error: str | None = None  # the input is at fault, or we are
    failure: str | None = None  # no device saw it through
    interrupted: bool = False
    resumed: bool = False  # it was finished in an earlier run
    is_applied: bool = False  # and that run edited the files
    node: str | None = None
    attempts: int = 0
    seconds: float = 0.0  # from its first start to its end
    overhead: float = 0.0  # of those, in sending it to a node and merging what came back


class Job(Protocol[O, R]):
    @property
    def path(self) -> Path: ...

    @property
    def footprint(self) -> Footprint:
        """Empty for a file that cannot be read."""

    @property
    def devices(self) -> tuple[str, ...]:
        """Ids or aliases of those that would do on a cluster, the best first. With none, it is refused here."""

    def begin(self) -> tuple[O, State]:
        """From the files as they now are. Raises `InputError`."""

    def watch(self, order: O, node: str | None) -> AbstractContextManager[Watch]:
        """Shows the progress of one attempt."""

    def finish(self, ending: Ending[R], order: O | None) -> State | None:
        """Writes and shows the result. If that went over the sources, gives the state that they are left in."""


def encode(kind: Any, value: object) -> Any:
    return _adapter(kind).dump_python((value,), mode="json")[0]


def decode(kind: type[T], value: object) -> T | None:
    """Raises `ValueError`."""
    decoded: T | None = _adapter(cast(Any, kind)).validate_python((value,))[0]
    return decoded


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """In a tuple, as a dataclass of the standard library takes no settings itself."""
    return TypeAdapter(tuple[kind | None], config=ConfigDict(ser_json_inf_nan="constants"))


def under(root: Path, path: Path | str) -> Path:
    return root / str(path).lstrip("/")


def flag_under(root: Path, flag: str) -> str:
    start = next((each for each in ("-I", "-include=") if flag.startswith(f"{each}/")), None)
    return f"{start}{under(root, flag.removeprefix(start))}" if start else flag


def digest(content: bytes | str) -> str:
    return hashlib.sha256(content.encode(errors="replace") if isinstance(content, str) else content).hexdigest()


def file_digest(path: Path) -> str:
    """Empty if it cannot be read."""
    try:
        status = path.stat()
        return _file_digest(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return ""


@lru_cache(maxsize=8192)
def _file_digest(path: Path, _stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
