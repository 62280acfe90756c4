"""Whether a phone is slowing itself to stay cool. What an adb shell may read of that differs from phone to phone."""

import re
from dataclasses import dataclass

# Only the GPU's sensors are read, as some others are slow to answer.
SCRIPT = """\
dumpsys -t 2 thermalservice | grep -E '^Thermal Status'
read level < /sys/class/kgsl/kgsl-3d0/thermal_pwrlevel && echo "cooling $level"
for each in /sys/class/thermal/*; do
  read type < "$each/type" || continue
  case "$type" in *[Gg][Pp][Uu]*|*[Gg]3[Dd]*|*mali*|*kgsl*)
    read level < "$each/cur_state" && echo "cooling $level"
    read degrees < "$each/temp" && echo "temperature $degrees"
  esac
done"""
_STATUSES = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")  # Android's own names
_HOT = 85  # degrees; it counts only where the phone tells nothing better


@dataclass(frozen=True)
class Heat:
    status: int | None  # Android's, an index of _STATUSES
    steps: int | None  # by which the GPU's clock is held down
    degrees: int | None  # at the GPU

    @property
    def throttling(self) -> str:
        """How it shows, or nothing if the phone is at full speed."""
        signs = []
        if self.status:
            signs.append(f"thermal status {_STATUSES[min(self.status, len(_STATUSES) - 1)]}")
        if self.steps:
            signs.append(f"GPU clock down {self.steps} step{'s' * (self.steps > 1)}")
        if self.degrees and (signs or (self.steps is None and self.degrees >= _HOT)):
            signs.append(f"GPU at {self.degrees} °C")
        return ", ".join(signs)


def read_heat(output: str) -> Heat:
    def numbers(label: str) -> list[int]:
        return [int(each) for each in re.findall(rf"^{label} (\d{{1,9}})$", output, re.MULTILINE)]

    # Sensors count in degrees or in thousandths, and one that is switched off says anything.
    degrees = (each // 1000 if each >= 1000 else each for each in numbers("temperature"))
    return Heat(
        max(numbers("Thermal Status:"), default=None),
        max(numbers("cooling"), default=None),
        max((each for each in degrees if each < 125), default=None),
    )
