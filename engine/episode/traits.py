"""What a forecast knows of a design, and what it believes of each such trait before any episode."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from modelblaster.kb.kinship import is_general, kind_of, usual_place
from modelblaster.kb.outcome import Setting
from modelblaster.kb.recall import Steps

Trait = tuple[object, ...]  # its sort first
Traits = dict[Trait, float]
Ranks = Mapping[tuple[str, Setting], float]


class Prior(NamedTuple):
    """Of a trait's effect on a design's share of the best speed."""

    mean: float
    common: float  # the standard deviation of the effect that all kernels have in common
    own: float  # and of one kernel's departure from that


# The means are the order that a search without experience takes, so it takes evidence to depart from that order.
PRIORS = {
    "scheduled": Prior(0.6, 0.3, 0.2),
    "schedule": Prior(0, 0.1, 0.15),
    "fallback": Prior(-0.3, 0.2, 0.1),  # a general schedule, where a more particular one applies
    "later": Prior(-0.1, 0.1, 0.1),  # any other that is not the first in order
    "alone": Prior(0, 0.1, 0.1),
    "beside": Prior(0, 0.1, 0.1),
    "value": Prior(0, 0.05, 0.05),
    "size": Prior(0, 0.03, 0.03),
    "rank": Prior(-0.03, 0.05, 0.03),
    "other": Prior(-0.05, 0.05, 0.03),  # a setting that is not the technique's first choice
}


def prior_of(trait: Trait) -> Prior:
    return PRIORS[str(trait[0])]


def traits_of(steps: Steps, ranks: Ranks, schedules: Collection[str]) -> Traits:
    """`schedules` are those that apply to the kernel."""
    traits: Traits = {}
    is_scheduled = any(technique in schedules for technique, _ in steps)
    for technique, setting in steps:
        sort = "schedule" if technique in schedules else "beside" if is_scheduled else "alone"
        traits[sort, kind_of(technique)] = 1
        if technique in schedules:
            traits["scheduled",] = 1
            if is_general(technique) and not all(map(is_general, schedules)):
                traits["fallback", kind_of(technique)] = 1
            elif technique != min(schedules, key=usual_place):
                traits["later", kind_of(technique)] = 1
        for name, value in setting:
            traits["value", technique, name, value] = 1
            traits["size", technique, name] = math.log2(abs(value) + 1)
        if rank := ranks.get((technique, setting)):
            traits["rank", technique] = math.log(rank + 1)
            traits["other", technique] = 1
    return traits
