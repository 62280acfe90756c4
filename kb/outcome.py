"""The unit of experience: what one technique did to one kernel on one device. It holds no source."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

Setting = tuple[tuple[str, int], ...]  # a technique's parameters, sorted by name
Scope = tuple[str, ...]  # family, architecture, device; its prefixes are its ancestors, and () is universal

DEVICE_DEPTH = 3
BUILT_IN = "builtin"  # the actor that applies rules
MODEL = "llm"  # the actor of a language model's designs
CONFIRMED = "confirmed"
WIN = 0.03  # the least reward that counts as a gain


class Origin(StrEnum):
    LOCAL = "local"
    IMPORTED = "imported"
    SHIPPED = "shipped"


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True, kw_only=True)
class Outcome:
    id: str = field(default_factory=new_id)  # the same in every copy, so that merging never counts it twice
    at: float = field(default_factory=time.time)

    device: str
    driver: str
    compiler: str
    scope: Scope
    timing: str = "measured"  # or "estimated"

    episode: str
    design: int  # numbers the episode's designs; 0 is the original
    parent: int  # the design that the reward is measured against
    steps: tuple[tuple[str, Setting], ...]  # the whole design

    state: str  # the parent's
    metrics: Mapping[str, float] = field(default_factory=dict)  # what the state was read from
    features: Mapping[str, float] = field(default_factory=dict)  # of the kernel, under names that are ours
    technique: str
    params: Setting
    actor: str

    outcome: str  # "faster", "slower", a kind of failure, or CONFIRMED for the design that was offered
    reward: float  # from -1 to 1
    expected: float | None = None  # the reward that the policy foresaw
    speedup: float | None  # over the original; None if it failed
