"""Reads a buffer again after an edit: only the kernels that the edit can have touched."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from pathlib import Path

from modelblaster.engine.hints.check import check_kernel
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.syntax.excerpts import Excerpt, Outline, Piece, joined
from modelblaster.server.lsp.annotations import build_lines, faults_of, grounds_of, looks_sound
from modelblaster.server.lsp.constants import renumbered
from modelblaster.server.lsp.hosts import carried_over
from modelblaster.server.lsp.reading import Found, Key, Reading, Setup, Surroundings
from modelblaster.targets.language import Language

BATCH = 12_000  # characters of kernels that are read together: some work grows with the square of a unit's length
SHARED_PART = 4  # but a batch is this many times what it must read again, such as headers


class UnfinishedError(Exception):
    """The reader gave way. It keeps what it has read, and goes on from there when it is asked again."""


class Reader:
    """Remembers only the last version, so its memory does not grow with the edits."""

    def __init__(self) -> None:
        self.headers: Mapping[Path, str] = {}
        self.must_give_way: Callable[[], bool] = lambda: False  # asked between the batches of a long reading
        self._outline: Outline | None = None
        self._surroundings: Surroundings | None = None
        self._readings: dict[Key, list[Reading]] = {}
        self._is_unfinished = False

    def read(self, text: str, setup: Setup) -> list[Found]:
        """Give it `mended` text. Raises `InputError` for text that is past a limit, and `UnfinishedError`."""
        outline = self._outline = Outline(text, setup.language, self._outline)
        builds = "".join(f"\n// @build{line.text}" for line in build_lines(text))
        self.headers = outline.headers(setup.path, builds, setup.flags)
        around = Surroundings(setup, builds, tuple(self.headers.values()))
        known = self._readings if around == self._surroundings else {}
        sound = {each.grounds for readings in known.values() for each in readings}
        if not self._is_unfinished:  # or it might read the same ones each time, and never get further
            known = {key: readings for key, readings in known.items() if not _waits_for_file(readings)}
        excerpts = list(outline.excerpts(around.headers, " ".join([*setup.flags, builds])))
        keys = [(each.places.index(each.holder), tuple(outline.pieces[at] for at in each.places)) for each in excerpts]
        known = known | renumbered(known, keys, around)
        if setup.language is Language.CUDA:
            known = known | carried_over(known, outline, dict(zip(keys, excerpts, strict=True)), around)
        stale = {key: excerpt for key, excerpt in zip(keys, excerpts, strict=True) if key not in known}
        self._surroundings, self._readings = around, {key: known[key] for key in keys if key not in stale}
        for number, batch in enumerate(_batches(outline, stale, around)):
            self._is_unfinished = number > 0 and self.must_give_way()
            if self._is_unfinished:
                raise UnfinishedError
            self._readings |= _read(outline, batch, around, sound)
        self._is_unfinished = False
        found = []
        for key, excerpt in zip(keys, excerpts, strict=True):
            starts = [outline.starts[place] for place in excerpt.places]
            found += [Found(each, starts, starts[key[0]] - each.starts[key[0]]) for each in self._readings[key]]
        return found


def _waits_for_file(readings: list[Reading]) -> bool:
    """A file that an annotation could not load may be there by now."""
    return any(fault.is_about_file for each in readings for fault in each.faults)


def _batches(outline: Outline, stale: Mapping[Key, Excerpt], around: Surroundings) -> Iterator[dict[Key, Excerpt]]:
    uses = Counter(place for excerpt in stale.values() for place in excerpt.places)
    shared = [*around.headers, *(outline.pieces[place].text for place, count in uses.items() if count == len(stale))]
    room = max(BATCH, SHARED_PART * sum(map(len, shared)))
    batch: dict[Key, Excerpt] = {}
    size = 0
    for key, excerpt in stale.items():
        batch[key] = excerpt
        size += len(outline.pieces[excerpt.holder].text)
        if size >= room:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _read(
    outline: Outline, stale: Mapping[Key, Excerpt], around: Surroundings, sound: Set[Hashable]
) -> dict[Key, list[Reading]]:
    """Together, since they may share long headers. Annotations on `sound` grounds have been checked already."""
    setup = around.setup
    places = sorted({place for excerpt in stale.values() for place in excerpt.places})
    text, offsets = joined([outline.pieces[place] for place in places])
    start_of = dict(zip(places, offsets, strict=True))
    unit = setup.read(text + around.builds)
    held: dict[int, list[Kernel]] = {}
    for kernel in unit.kernels:
        held.setdefault(places[bisect_right(offsets, kernel.name_span.start) - 1], []).append(kernel)

    def reading(kernel: Kernel, pieces: tuple[Piece, ...], excerpt: Excerpt) -> Reading:
        head = text[start_of[excerpt.holder] : kernel.body_span.start]
        grounds = grounds_of(kernel, head, outline.pieces[excerpt.holder], pieces)
        is_sound = grounds in sound or looks_sound(unit, kernel, setup.kind, setup.workspace, setup.flags)
        return Reading(
            unit,
            kernel,
            check_kernel(unit, kernel, setup.kind),
            [] if is_sound else faults_of(unit, kernel, setup.kind, setup.workspace, setup.flags),
            grounds if is_sound else None,
            pieces,
            tuple(start_of[place] for place in excerpt.places),
            len(excerpt.places) == len(places),
            around,
            pieces,
        )

    return {key: [reading(kernel, key[1], each) for kernel in held.get(each.holder, ())] for key, each in stale.items()}
