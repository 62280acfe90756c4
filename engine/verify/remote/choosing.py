"""Which judge serves a device."""

from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.judging import Judging
from modelblaster.engine.verify.remote.deputy import Deputy
from modelblaster.engine.verify.remote.persisting import Persisting
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.device import Device
from modelblaster.targets.remote.transport import transport_of


def judge_for(
    original: Subject, device: Device, *, seed: int, precision: Precision, counter_seconds: float = 0.0
) -> Judging:
    """It sits beside the device if that machine runs our Python. A board's or a phone's sits here."""
    kind = Deputy if device.host and transport_of(device.host).has_agent else Judge

    def make() -> Judging:
        return kind(original, device, seed=seed, precision=precision, counter_seconds=counter_seconds)

    return Persisting(make) if device.host else make()
