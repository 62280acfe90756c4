"""Numbers, as the command line, the editor and written reports all show them."""

from modelblaster.targets.device import CYCLE


def cycles(seconds: float) -> int:
    """What an estimated time stands for."""
    return round(seconds / CYCLE)


def duration(seconds: float, estimated: bool = False) -> str:
    if estimated:
        return f"{cycles(seconds):,} cycles (estimated)"
    scale, unit = next(((s, u) for s, u in ((1.0, "s"), (1e-3, "ms")) if seconds >= s * 0.9995), (1e-6, "us"))
    return f"{figure(seconds / scale)} {unit}"


def figure(value: float) -> str:
    """To three digits."""
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"
