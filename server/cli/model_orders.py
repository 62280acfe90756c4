"""The work of optimising one model of a batch, and the folder that it comes to, as values."""

import base64
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelblaster.engine.episode.results import Options, Status
from modelblaster.engine.errors import InputError
from modelblaster.engine.model.client import reusing_workers
from modelblaster.engine.model.formats.reading import read_problem
from modelblaster.engine.model.loop.optimize import choose_model_device, optimize_model
from modelblaster.engine.model.loop.publishing import MANIFEST
from modelblaster.engine.model.loop.results import ModelResult
from modelblaster.engine.model.problem import Problem
from modelblaster.server.batch.job import Kind, Listener, file_digest, under
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class ModelOrder:
    path: Path
    evaluating: bool
    workload: int
    device: str | None
    configured: dict[Language, str]
    options: Options

    def moved(self, root: Path, device: str) -> "ModelOrder":
        return replace(self, path=under(root, self.path), device=device)


@dataclass(frozen=True)
class Built:
    result: ModelResult  # without its folder, whose files are these, by their paths in it
    texts: dict[str, str] = field(default_factory=dict)
    binaries: dict[str, str] = field(default_factory=dict)  # in base 64
    copies: dict[str, Path] = field(default_factory=dict)  # of the user's own files, which may be vast

    @property
    def is_settled(self) -> bool:
        return self.result.status is not Status.FAILED

    def moved(self, root: Path) -> "Built":
        return self  # its copies are opened only beside the user

    def contents(self) -> dict[str, bytes | Path]:
        """Raises `InputError` for a name that leads out of the folder."""
        found: dict[str, bytes | Path] = {name: text.encode() for name, text in self.texts.items()}
        found |= {name: base64.b64decode(each) for name, each in self.binaries.items()} | self.copies
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in found):
            raise InputError(f"the result for {self.result.name} names a file outside its folder")
        return found


def _gathered(result: ModelResult, problem: Problem) -> Built:
    built, folder = Built(replace(result, folder=None)), result.folder
    attached = {file_digest(each): each for each in problem.attachments}
    for path in sorted(folder.rglob("*")) if folder else ():
        assert folder
        name = path.relative_to(folder).as_posix()
        if not path.is_file() or name == MANIFEST or "__pycache__" in path.parts:
            continue
        if attached and (own := attached.get(file_digest(path))):
            built.copies[name] = own
            continue
        try:
            built.texts[name] = path.read_bytes().decode()
        except UnicodeDecodeError:
            built.binaries[name] = base64.b64encode(path.read_bytes()).decode()
    return built


async def _build(order: ModelOrder, earlier: Built | None, listener: Listener[Built]) -> Built:
    """The search starts again, and what an earlier one had verified stands unless it is beaten."""
    problem = read_problem(order.path, evaluating=order.evaluating, workload=order.workload)
    device = await choose_model_device(order.device, order.configured)
    held = earlier and earlier.result.device and earlier.result.device.toolchain == device.toolchain

    def best(result: ModelResult) -> Built:
        if earlier and held and (earlier.result.speedup or 0) > (result.speedup or 0):
            return replace(earlier, result=replace(earlier.result, interrupted=result.interrupted))
        return _gathered(result, problem)

    def on_gain(result: ModelResult) -> None:
        listener.on_result(best(result))

    with tempfile.TemporaryDirectory(prefix="modelblaster-") as scratch:
        out = Path(scratch, "model")
        return best(await optimize_model(problem, device, order.options, out, listener.on_progress, on_gain, on_gain))


KIND = Kind("model_orders", ModelOrder, Built, _build, reusing_workers)
