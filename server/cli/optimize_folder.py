"""`modelblaster optimize DIR`: a job for each file that holds kernels."""

import os
from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from modelblaster.engine.episode.session import FileResult
from modelblaster.engine.errors import InputError, no_kernels
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.syntax.items import Shape
from modelblaster.engine.syntax.keywords import KERNEL
from modelblaster.engine.syntax.source import decoded
from modelblaster.server.batch.footprints import footprint_of
from modelblaster.server.batch.job import Ending, Footprint, Kind, Listener, State, digest, file_digest
from modelblaster.server.batch.neighbours import declarations, declared_names, reservation
from modelblaster.server.cli.batches import FolderJob, Row, cluster_devices, run_batch
from modelblaster.server.cli.destinations import Destinations
from modelblaster.server.cli.inputs import Input, kernel_files, named, open_input
from modelblaster.server.cli.orders import FileOrder, Searched, order_for
from modelblaster.server.cli.outcome import Outcome, outcome_json, report, settle, with_failures
from modelblaster.server.cli.patch import Patch
from modelblaster.server.cli.writing import check_writable
from modelblaster.server.settings import find_workspace
from modelblaster.targets.discovery import choose_device


async def optimize_folder(kind: Kind[FileOrder, Searched], places: Destinations, arguments: Namespace) -> int:
    folder = arguments.path
    copies = arguments.out.resolve() if arguments.out else None
    copies = None if copies and folder.resolve().is_relative_to(copies) else copies
    paths: dict[Path, Path] = {}  # a file and a link to it are one
    for path in kernel_files(folder):
        if not (copies and path.resolve().is_relative_to(copies)) and _is_wanted(path, arguments.kernel):
            paths.setdefault(path.resolve(), path)
    if not paths:
        raise InputError(f"{folder} holds no " + (f"kernel `{arguments.kernel}`" if arguments.kernel else "kernels"))
    for target in filter(None, map(places.target, paths.values() if arguments.out else ())):
        target.parent.mkdir(parents=True, exist_ok=True)
        check_writable(target)
    patch = Patch(find_workspace(folder))
    jobs = [FileJob(path, arguments, patch, places, copies, paths.keys()) for path in paths.values()]
    return await run_batch(replace(kind, perform=partial(_perform, kind)), jobs, patch, arguments, "kernel")


async def _perform(
    kind: Kind[FileOrder, Searched], order: FileOrder, earlier: Searched | None, listener: Listener[Searched]
) -> Searched:
    """Raises `HostError` if a kernel failed and its host is away, so that the batch can be resumed."""
    searched = await kind.perform(order, earlier, listener)
    if not searched.is_settled and (device := searched.found.device) and device.host:
        listener.on_result(searched)
        await choose_device(device.language, device.id)
    return searched


def _is_wanted(path: Path, kernel: str | None) -> bool:
    """Host code and headers without kernels are passed over, but not a file whose kernel is half typed."""
    try:
        file = open_input(path)
        if named(unit := with_dormant(file.read(), file.flags), kernel):
            return True
        parts = declarations(unit.text, unit.language, path, file.flags) if kernel is None else []
        return any(item.shape is Shape.BROKEN and set(words) & KERNEL[unit.language] for item, words in parts)
    except InputError:
        return kernel is None  # so that the fault is reported in its turn


class FileJob(FolderJob[FileOrder, Searched]):
    def __init__(
        self,
        path: Path,
        arguments: Namespace,
        patch: Patch,
        places: Destinations,
        copies: Path | None,
        batch: Collection[Path],
    ) -> None:
        super().__init__(path, arguments, patch)
        self._places, self._copies, self._batch = places, copies, batch
        self._reservation = ""
        self._file: Input | None = None
        self._state: State = {}

    @cached_property
    def footprint(self) -> Footprint:
        try:
            file = open_input(self.path)
            unit = with_dormant(file.read(), file.flags)
        except InputError:
            return Footprint(find_workspace(self.path))
        return footprint_of(unit, file.flags, file.workspace, self._copies, travels=self.arguments.ray is not None)

    @cached_property
    def devices(self) -> tuple[str, ...]:
        try:
            file = open_input(self.path)
        except InputError:
            return ()
        devices = cluster_devices(file.device(self.arguments.device), [file.language] if file.language else [])
        return tuple(each for each in devices if each.partition(":")[0] == file.language)

    def begin(self) -> tuple[FileOrder, State]:
        if (file := open_input(self.path)).language is None:
            raise no_kernels(self.path)
        file = self._file = replace(file, source=self._places.current(file.source))
        if target := self._places.target(self.path):
            check_writable(target)
        order, footprint = order_for(file, self._places, self.arguments), self.footprint
        neighbours = footprint.neighbours.intersection(self._batch)
        self._reservation = reservation({name for each in neighbours for name in self._names_in(each)})
        order = replace(order, text=order.text + self._reservation)
        self._state = {str(each): self._digest(each) for each in footprint.reads | neighbours}
        self._state[str(self.path.resolve())] = digest(file.source.raw)
        captures = sorted(each.name for each in footprint.captures)
        self._state["settings"] = digest(repr((order.flags, order.device, captures, sorted(footprint.flags.items()))))
        if self.arguments.ray is None:
            return order, self._state
        if not with_dormant(file.read(), file.flags).kernels:  # a fault in the file needs no device
            raise InputError(f"{self.path} holds no complete kernel")
        return self._for_a_node(order), self._state

    def _for_a_node(self, order: FileOrder) -> FileOrder:
        footprint = self.footprint
        opened = {path: text for path, text in order.opened.items() if path in footprint.reads | footprint.nearby}
        read_only = tuple(each for each in footprint.writes if not (each in opened or os.access(each, os.W_OK)))
        return replace(order, path=order.path.absolute(), opened=opened, read_only=read_only)

    def _names_in(self, path: Path) -> frozenset[str]:
        with suppress(InputError):
            if (file := open_input(path)).language:
                return declared_names(self._places.current(file.source).text, file.language, path, file.flags)
        return frozenset()

    def _unreserved(self, text: str) -> str:
        return text.replace(self._reservation, "")

    def _digest(self, path: Path) -> str:
        return digest(source.raw) if (source := self._places.edited(path)) else file_digest(path)

    def conclude(self, ending: Ending[Searched], order: FileOrder | None) -> State | None:
        outcome = Outcome(self.path, interrupted=ending.interrupted)
        edited = {each.path for each in ending.result.found.others} if ending.result and ending.node else set()
        if strays := edited - self.footprint.writes:
            ending.result, ending.error = None, f"{ending.node} edited {min(strays)}, which does not use {self.path}"
        if order and (file := self._file) and (ending.result or not ending.error):
            found = ending.result.found if ending.result else FileResult(None, [], order.text)
            outcome.found = replace(found, text=self._unreserved(found.text))
            if ending.failure:
                outcome.found = with_failures(outcome.found, file, order.kernel, ending.failure)
            if ending.result and ending.is_applied:
                file = replace(
                    file, source=decoded(self.path, file.source.encode(self._unreserved(ending.result.before)))
                )
            settle(outcome, file, self._places, is_written=ending.is_applied)
        # What could not be written is shown at once, and kept from the patch: later edits will not build on it.
        is_apart = outcome.error is not None and not outcome.interrupted
        is_applied = self.arguments.in_place and not outcome.error and not (ending.interrupted or ending.error)
        outcome.error = outcome.error or ending.error
        self.patch.add(edit for edit, _ in outcome.diffs if not is_apart)
        report(outcome, self.arguments, with_diffs=is_apart)
        self.document, self.is_fine = outcome_json(outcome, self.arguments), outcome.is_fine
        self.rows = [Row(e.kernel, e.status, e.comparison, outcome.found.device) for e in outcome.found.results]
        written = {str(each.source.path.resolve()): digest(each.content) for each in outcome.written}
        return self._state | written if is_applied else None
