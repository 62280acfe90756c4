"""Kernels from earlier runs, by their drafts' text. Each is timed and checked again before it is used."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from modelblaster.engine.model.loop.results import Tuning, Version
from modelblaster.engine.model.loop.slots import Slot
from modelblaster.engine.precision import Precision
from modelblaster.targets.device import Device
from modelblaster.targets.home import cache_dir


class Shelf:
    def __init__(self, device: Device, precision: Precision) -> None:
        self._setting = (device.name, device.driver, device.compiler, precision, metadata.version("modelblaster"))

    def restore(self, slot: Slot) -> None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(self._path(slot).read_bytes())
            kept = stored["version"]
            steps = tuple((str(name), tuple((key, int(value)) for key, value in each)) for name, each in kept["steps"])
            version = Version(str(kept["text"]), steps, Tuning(kept["tuning"]), tuple(kept["assumptions"]))
            slot.failures, slot.reason = int(stored["failures"]), str(stored["reason"])
            if version.tuning is not Tuning.DRAFT:
                slot.offer(version)

    def keep(self, slot: Slot, version: Version) -> None:
        """For a version that was part of a verified model."""
        path = self._path(slot)
        draft = path.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps({"version": asdict(version), "failures": slot.failures, "reason": slot.reason}))
            draft.replace(path)

    def _path(self, slot: Slot) -> Path:
        key = hashlib.sha256("\n".join((*self._setting, slot.kernel.text)).encode()).hexdigest()
        return cache_dir() / "models" / "kernels" / f"{key[:32]}.json"
