"""A kernel's metrics, from its time, its compiler's report, its source and the device's limits."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache

from modelblaster.engine.episode.metrics import Metric, Metrics
from modelblaster.engine.episode.results import Limit
from modelblaster.engine.episode.work import CACHE_LINE, Work, estimate_work
from modelblaster.engine.verify.results import Comparison
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.device import Device, DeviceKind, Roofline
from modelblaster.targets.facts.figures import MEASUREMENTS, Measurements
from modelblaster.targets.language import Language

THREADS_TO_FILL = 1024  # for each compute unit of a GPU
_SUPERSEDED = {"strided_share": "wasted_sectors", "double_share": "double_busy"}  # estimates, by counters


class Profiler:
    """Every variant is held to the work that the original needs, however it goes about it."""

    def __init__(self, original: Subject, device: Device, roofline: Roofline) -> None:
        self._original = original
        self._device = device
        self._roofline = roofline
        self._probed = MEASUREMENTS.read(device) or Measurements()
        self._costly_stride = self._probed.costly_stride or CACHE_LINE
        self._work = estimate_work(original, device.kind, self._costly_stride)
        self._variants: dict[tuple[str, ...], Work] = {}

    def metrics(self, subject: Subject, seconds: float, report: Mapping[str, float]) -> Metrics:
        """Reading a long variant takes as long as timing it, so that waits until its metrics are asked for."""
        return Metrics(_Deferred(lambda: self._figures(subject, seconds, report)))

    def _figures(self, subject: Subject, seconds: float, report: Mapping[str, float]) -> dict[str, Metric]:
        """What is in `report` takes the place of an estimate."""
        estimated = self._bounds(subject, seconds)
        if work := self._work_of(subject):
            estimated |= self._causes(work, seconds)
        launches = self._roofline.launch_seconds * sum(case.weight for case in subject.cases)
        measured = {**report, "seconds": seconds, "launch_share": _ratio(launches, seconds)}
        figures = [
            (name, Metric(value, False)) for name, value in estimated.items() if _SUPERSEDED.get(name) not in report
        ]
        figures += [(name, Metric(value, not self._device.estimated)) for name, value in measured.items()]
        return {name: metric for name, metric in figures if math.isfinite(metric.value)}

    def _bounds(self, subject: Subject, seconds: float) -> dict[str, float]:
        work, limits = self._work, self._roofline
        bounds = {
            "bytes": work.needed_bytes,
            "operations": work.operations,
            "bandwidth_share": _ratio(work.needed_bytes, seconds * limits.bandwidth),
            "flops_share": _ratio(work.operations, seconds * limits.flops),
            "intensity": _ratio(work.operations * limits.bandwidth, work.needed_bytes * limits.flops),
            "cache_share": _ratio(work.needed_bytes, self._probed.largest_cache),
        }
        if self._device.kind is DeviceKind.GPU:
            threads = max(math.prod(case.launch.threads(case.scalars)) for case in subject.cases)
            bounds["occupancy"] = _ratio(threads, self._device.compute_units * THREADS_TO_FILL)
        return bounds

    def _work_of(self, subject: Subject) -> Work | None:
        """An RVV variant's causes come from the instructions that it executed, which say more."""
        if subject is self._original:
            return self._work
        if self._device.language is Language.RVV:
            return None
        if subject.unit.texts not in self._variants:
            with suppress(Exception):  # it may be any text, and a state is not worth an episode
                self._variants[subject.unit.texts] = estimate_work(subject, self._device.kind, self._costly_stride)
        return self._variants.get(subject.unit.texts)

    def _causes(self, work: Work, seconds: float) -> dict[str, float]:
        original, scale = self._work, 1.0
        if work is not original:  # few of its threads may be busy, and a sample miscounts them. Its arithmetic tells
            scale = _ratio(original.operations, work.operations) or math.nan
        return {
            "rereads": _ratio(scale * work.accessed_bytes, original.needed_bytes),
            "traffic_share": _ratio(scale * work.accessed_bytes, original.accessed_bytes),
            "strided_share": _ratio(work.strided_bytes, work.accessed_bytes),
            "atomic_share": _ratio(work.atomic_bytes, work.accessed_bytes),
            "atomic_time_share": _ratio(
                scale * work.atomics * (self._probed.value("atomic.spread") or math.nan), seconds
            ),
            "double_share": _ratio(work.double_operations, work.operations),
        }


class _Deferred(Mapping[str, Metric]):
    def __init__(self, make: Callable[[], dict[str, Metric]]) -> None:
        self._made = cache(make)

    def __getitem__(self, name: str) -> Metric:
        return self._made()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._made())

    def __len__(self) -> int:
        return len(self._made())


def nearest_limit(metrics: Metrics, comparison: Comparison | None = None) -> Limit | None:
    shares = metrics.values()
    resources = {"memory bandwidth": "bandwidth_share", "arithmetic rate": "flops_share"}
    share, resource = max((shares.get(name, 0.0), resource) for resource, name in resources.items())
    if not share or comparison is None:
        return Limit(resource, share) if share else None
    least_seconds = share * shares["seconds"]
    return Limit(resource, least_seconds / comparison.before, least_seconds / comparison.after)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
