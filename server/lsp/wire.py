"""What the server and an episode's process say to each other: one JSON object a line."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from modelblaster.engine.episode.results import Options, Progress, Result
from modelblaster.engine.model.loop.results import ModelResult
from modelblaster.targets.device import Device
from modelblaster.targets.language import Language


class _Message(BaseModel):
    """A request may hold the editor's key, so no error quotes its input."""

    model_config = ConfigDict(ser_json_inf_nan="constants", defer_build=True, hide_input_in_errors=True)

    def line(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"


class ModelRequest(_Message):
    evaluating: bool
    out: Path | None
    devices: dict[Language, str]  # as configured


class Request(_Message):
    text: str
    path: Path
    kernel: str
    device: str | None
    options: Options
    workspace: Path | None
    build_flags: tuple[str, ...]
    opened: dict[Path, str] = {}  # the other buffers, which may launch the kernel
    only_lists: bool = False  # the techniques that apply, and runs nothing
    model: ModelRequest | None = None  # if the text is a model's


class Reply(_Message):
    """Any number with `progress`, then one without."""

    progress: Progress | None = None
    device: Device | None = None
    results: list[Result] = []
    model: ModelResult | None = None
    techniques: dict[str, str] = {}  # with their summaries
    error: str = ""
