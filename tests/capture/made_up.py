"""Captures as a recorder would leave them, where running a program would need a GPU or take long."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from modelblaster.engine.capture import store
from modelblaster.engine.capture.definitions import Locator
from modelblaster.engine.capture.files import ProgramFiles
from modelblaster.engine.capture.format import FORMAT, Argument, Call, Capture, Kernel, Variable, Workload
from modelblaster.engine.workload.subject import make_subject
from modelblaster.server.cli.inputs import open_input
from modelblaster.targets.device import DeviceKind


class Recorder:
    def __init__(self, spool):
        self.spool, self.kernels = spool, {}

    def blob(self, array):
        raw = np.asarray(array).tobytes()
        (self.spool / (name := f"{hashlib.sha1(raw).hexdigest()[:16]}-{len(raw)}")).write_bytes(raw)
        return name

    def buffer(self, allocation, pool, start=0, inside=None):
        """It points at element `start` of `pool`."""
        rest = pool[start:]
        return Argument("buffer", rest.nbytes, "", allocation, start * pool.itemsize, self.blob(rest), inside)

    def variable(self, name, array):
        return Variable(name, array.nbytes, self.blob(array))

    def launch(self, name, grid, block, *arguments, language="cuda", launches=1, flags=(), seconds=1e-3, **details):
        given = tuple(each if isinstance(each, Argument) else value(each) for each in arguments)
        size = tuple(a * b for a, b in zip(grid, block, strict=True))
        workload = Workload(launches, seconds, Call(size, tuple(block), arguments=given, **details), flags=flags)
        earlier = self.kernels.get(name, Kernel(name, language, 0, 0.0, ()))
        totals = {"launches": earlier.launches + launches, "seconds": earlier.seconds + workload.seconds}
        self.kernels[name] = replace(earlier, workloads=(*earlier.workloads, workload), **totals)

    def keep(self):
        locator = Locator(ProgramFiles(["./program"], Path.cwd()), self.spool, list(self.kernels.values()))
        capture = Capture(FORMAT, ("./program",), str(Path.cwd()), "2026-01-01T00:00:00+00:00", 0, ())
        return store.keep(replace(capture, kernels=tuple(map(locator.located, self.kernels.values()))), self.spool)


def value(number):
    raw = (
        number if isinstance(number, bytes) else np.array(number, "f4" if isinstance(number, float) else "i4").tobytes()
    )
    return Argument("value", len(raw), raw.hex())


def subject_of(name, file="solver.cu"):
    opened = open_input(Path(file))
    unit = opened.read()
    kernel = next(each for each in unit.kernels if each.name == name)
    return make_subject(unit, kernel, DeviceKind.GPU, opened.workspace, opened.flags)
