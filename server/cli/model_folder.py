"""`modelblaster model DIR`: a job for each model in a folder."""

import os
import re
import shutil
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from modelblaster.engine.episode.results import Options, Status
from modelblaster.engine.errors import InputError
from modelblaster.engine.limits import MAX_FILE_BYTES
from modelblaster.engine.model.formats.reading import read_problem
from modelblaster.engine.model.formats.sol import DEFINITION
from modelblaster.engine.model.loop.publishing import ENTRY, check_destination, publish
from modelblaster.engine.model.loop.results import ModelResult
from modelblaster.engine.project.sources import is_foreign, text_of
from modelblaster.server.batch.job import Ending, Footprint, State, digest, file_digest
from modelblaster.server.batch.model_footprints import footprint_of
from modelblaster.server.cli.batches import FolderJob, Row, cluster_devices, run_batch
from modelblaster.server.cli.inputs import settings_for
from modelblaster.server.cli.model_orders import KIND, Built, ModelOrder
from modelblaster.server.cli.model_report import model_json, show_model
from modelblaster.server.cli.output import complain
from modelblaster.server.cli.patch import Patch
from modelblaster.server.cli.writing import replacing
from modelblaster.server.settings import Settings, find_workspace
from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language

_GIVES_INPUTS = re.compile(r"^(def get_inputs\b|get_inputs\s*=|from\s.*\bimport\b.*\bget_inputs\b)", re.MULTILINE)
_SUFFIX = "_new"  # of the folder that the patch makes beside a model


def is_folder_of_models(path: Path) -> bool:
    """One SOL-ExecBench problem is a folder too."""
    return path.is_dir() and not (path / DEFINITION).exists()


async def optimize_models(arguments: Namespace, options_for: Callable[[Namespace, Settings], Options]) -> int:
    folder = arguments.path
    if not (paths := list(_models(folder))):
        raise InputError(f"{folder} holds no model: no .py file with `Model` and `get_inputs`, .pt2 or {DEFINITION}")
    kept = cache_dir() / "models" / f"{folder.resolve().name}-{digest(os.fsencode(folder.resolve()))[:8]}"
    patch = Patch(find_workspace(folder), file=kept / "all.patch")
    stems = Counter(_stem(each) for each in paths)
    jobs = []
    for path in paths:
        stem = _stem(path) if stems[_stem(path)] == 1 else path.with_name(path.name.replace(".", "_"))
        check_destination(out := (arguments.out or kept) / stem.relative_to(folder))
        jobs.append(ModelJob(path, arguments, patch, out, stem.with_name(stem.name + _SUFFIX), options_for))
    return await run_batch(KIND, jobs, patch, arguments, "model")


def _stem(path: Path) -> Path:
    return path if path.is_dir() else path.with_suffix("")


def _models(folder: Path) -> Iterator[Path]:
    """In order, leaving out hidden folders, installed packages, links that lead elsewhere, and what we wrote."""
    for parent, folders, names in os.walk(folder):
        if DEFINITION in names or (ENTRY in names and "original" in folders):
            folders.clear()
            yield from [Path(parent)] * (DEFINITION in names)
            continue
        folders[:] = sorted(name for name in folders if not is_foreign(Path(parent, name)))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            is_python = path.suffix == ".py" and "Model" in text_of(path) and _GIVES_INPUTS.search(text_of(path))
            if (is_python or path.suffix == ".pt2") and path.resolve().is_relative_to(folder.resolve()):
                yield path


class ModelJob(FolderJob[ModelOrder, Built]):
    also_sent = ", and the model's operations and shapes"

    def __init__(
        self,
        path: Path,
        arguments: Namespace,
        patch: Patch,
        out: Path,
        beside: Path,
        options_for: Callable[[Namespace, Settings], Options],
    ) -> None:
        super().__init__(path, arguments, patch)
        self._out, self._beside, self._options_for = out, beside, options_for
        self._workspace = find_workspace(path)

    @cached_property
    def footprint(self) -> Footprint:
        try:
            return footprint_of(read_problem(self.path, workload=self.arguments.workload), self._workspace)
        except InputError:
            return Footprint(self._workspace)

    @cached_property
    def devices(self) -> tuple[str, ...]:
        return cluster_devices(self.arguments.device, [Language.CUDA, Language.OPENCL])

    def begin(self) -> tuple[ModelOrder, State]:
        arguments, settings = self.arguments, settings_for(self._workspace)
        read_problem(self.path, workload=arguments.workload)  # a fault in it needs no device
        configured, options = dict(settings.devices), self._options_for(arguments, settings)
        order = ModelOrder(
            self.path.absolute(), arguments.eval, arguments.workload, arguments.device, configured, options
        )
        return order, {str(each): file_digest(each) for each in self.footprint.reads} | {"devices": repr(configured)}

    def conclude(self, ending: Ending[Built], order: ModelOrder | None) -> State | None:
        reason = ending.error or ending.failure or "it was interrupted before anything was confirmed"
        result = ModelResult(_stem(self.path).name, Status.FAILED, reason=reason)
        if built := ending.result:
            early = (f"the search ended early: {reason}",) * bool(ending.error or ending.failure)
            result = replace(built.result, warnings=(*built.result.warnings, *early))
        result, error = replace(result, interrupted=ending.interrupted), ending.error
        try:
            if built and (contents := built.contents()):
                result = self._published(result, contents, set(built.copies.values()))
        except InputError as trouble:
            error = str(trouble)
        if not self.arguments.json:
            show_model(result)
        for message in filter(None, (*result.warnings, None if error == result.reason else error)):
            complain(message)
        self.document = {"file": str(self.path), **model_json(result), "error": error}
        if built or not ending.interrupted:
            self.rows = [Row(result.name, result.status, result.comparison, result.device)]
        self.is_fine = not error and result.status is not Status.FAILED and result.folder == self._out
        return None

    def _published(self, result: ModelResult, contents: Mapping[str, bytes | Path], copied: set[Path]) -> ModelResult:
        if any(each.resolve() not in self.footprint.reads for each in copied):
            raise InputError(f"the result for {self.path} names a file that is not the model's")
        with tempfile.TemporaryDirectory(prefix="modelblaster-") as scratch:
            for name, content in contents.items():
                (path := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(content, path) if isinstance(content, Path) else path.write_bytes(content)
            folder, trouble = publish(Path(scratch), self._out)
        warnings = [trouble]
        if result.status is Status.IMPROVED and (vast := [e for e in copied if e.stat().st_size > MAX_FILE_BYTES]):
            warnings.append(f"{self.path} is left out of the patch, as its folder needs a copy of {vast[0].name}")
        elif result.status is Status.IMPROVED:
            self.patch.add(replacing(self._beside / name, (folder / name).read_bytes()) for name in contents)
        return replace(result, folder=folder, warnings=(*result.warnings, *filter(None, warnings)))
