"""One problem in the worker, from its loading to the last timing."""

import gc
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import torch
import torch._dynamo  # seconds, which the first dispatch mode would else spend while the device is held

from modelblaster.engine.errors import InputError
from modelblaster.engine.model import wire
from modelblaster.engine.model.problem import NotExportableError, Problem
from modelblaster.engine.model.pytorch import timing
from modelblaster.engine.model.pytorch.calling import Call
from modelblaster.engine.model.pytorch.candidates import Candidate, Candidates
from modelblaster.engine.model.pytorch.checking import Checker
from modelblaster.engine.model.pytorch.exporting import rehearse, trace
from modelblaster.engine.model.pytorch.subject import Subject, modules_under, one_line
from modelblaster.engine.precision import Precision
from modelblaster.targets import protocol
from modelblaster.targets.device import Device
from modelblaster.targets.errors import DeviceError, KernelError, LaunchError, WorkerCrashError, WorkerMemoryError
from modelblaster.targets.language import Language
from modelblaster.targets.protocol import Message

_LOADED = ("modelblaster_", "model_new_")  # how the modules of a problem and of its folders are named


class Session:
    def __init__(self, opening: Message) -> None:
        problem = Problem(Path(opening["path"]), opening["text"], evaluating=opening["evaluating"])
        self._device = torch_device(protocol.device_from(opening["device"]))
        self._subject = Subject(problem, self._device, opening["seed"])
        self._candidates = Candidates(self._subject)
        self._checker = Checker(self._subject, self._candidates, Precision(opening["precision"]))
        self._staged: tuple[list[Candidate], Call] | None = None

    def answer(self, message: Message) -> Message:
        with torch.no_grad(), self._translating_errors():
            match message["op"]:
                case "rehearse" | "export" as op:
                    return self._export(op)
                case "check":
                    self._staged = None
                    return asdict(self._checker.check(Path(message["folder"]), message["thorough"]))
                case "stage":
                    return self._stage([Path(each) if each else None for each in message["folders"]], message["warm"])
            assert self._staged
            (sides, call), self._staged = self._staged, None
            if message["op"] == "time":
                return {"pairs": timing.pairs(sides, call, self._device, message["seconds"])}
            return {"seconds": timing.profile(sides[0], call, message["seconds"])}

    def _stage(self, folders: list[Path | None], warm: bool) -> Message:
        """All that can be done before the device is held for the timing that follows."""
        self._staged = None
        call = self._subject.inputs(self._subject.seed)
        self._staged = [self._candidates.ready(each, call) for each in folders], call
        for side in self._staged[0] if warm else ():
            side.warm(call)
        return {}

    def _export(self, op: str) -> Message:
        try:
            if op == "rehearse":
                self._rehearsal = rehearse(self._subject)
                return {}
            graph, interface = trace(self._subject, vars(self).pop("_rehearsal"))
        except NotExportableError as error:
            return {"refusal": str(error), "interface": wire.encode(error.interface)}
        return {"graph": wire.encode(graph), "interface": wire.encode(interface)}

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, torch.OutOfMemoryError):
            raise WorkerMemoryError("the model ran out of memory") from None
        except (InputError, KernelError, DeviceError):
            raise
        except Exception as error:
            traceback.print_exc()
            raise LaunchError(one_line(error)) from error
        finally:
            if self._device.type == "cuda":
                try:
                    torch.cuda.synchronize()
                except RuntimeError as error:  # the context is ruined
                    raise WorkerCrashError(one_line(error)) from None


def torch_device(device: Device) -> torch.device:
    """Where the tensors are. Kernels for OpenCL and RVV take them from the host."""
    if device.language is not Language.CUDA:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise DeviceError(f"PyTorch {torch.__version__} cannot use {device.id}: install a build of it for CUDA")
    torch.cuda.set_device(device.id)
    return torch.device(device.id)


def forget(folder: Path) -> None:
    """Undoes the loading of a problem from this folder."""
    sys.path[:] = [each for each in sys.path if each != str(folder)]
    for name in [*modules_under(folder), *(each for each in sys.modules if each.startswith(_LOADED))]:
        del sys.modules[name]
    torch.set_default_dtype(torch.float32)
    gc.collect()
    release()


def release() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        gc.collect()
        torch.cuda.empty_cache()  # episodes share the card
