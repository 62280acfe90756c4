"""What an assistant is asked, and how that travels. Both ends are our own code, so it is pickled."""

import pickle
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from modelblaster.engine.episode.results import Options
from modelblaster.engine.model.graph import Graph
from modelblaster.engine.model.loop.results import Version
from modelblaster.engine.model.program import Strategy
from modelblaster.engine.precision import Precision
from modelblaster.kb.recall import Steps
from modelblaster.targets.device import Device, Roofline
from modelblaster.targets.language import Language

HEADER = struct.Struct("<Q")


@dataclass(frozen=True)
class Scouting:
    """Answered by a `Scouted`."""

    text: str  # the draft
    sizes: Mapping[str, int]  # of its heaviest launch, of which its workload may be a part
    operations: int  # in that launch
    device: Device
    limits: Roofline
    precision: Precision
    speedups: Mapping[Steps, float]  # over the draft, of all that was tried; 0 for what failed
    hint: Steps  # what won for the same code at other sizes
    count: int
    part: tuple[int, int] | None = None  # which of how many shares of the settings; None asks the planner


@dataclass(frozen=True)
class Scouted:
    draft_seconds: float  # an optimistic estimate, for those sizes
    versions: tuple[Version, ...]


@dataclass(frozen=True)
class Episode:
    """Answered by the episode's `Result`."""

    text: str
    device: Device
    options: Options


@dataclass(frozen=True)
class Lowering:
    """Answered by a `Program`."""

    graph: Graph
    language: Language
    strategy: Strategy


Errand = Scouting | Episode | Lowering


def frame(value: object) -> bytes:
    body = pickle.dumps(value)
    return HEADER.pack(len(body)) + body
