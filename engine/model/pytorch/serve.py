"""Reads the supervisor's requests about a model, and answers them."""

import gc
import json
import os
import sys
import traceback
import warnings
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from modelblaster.engine.errors import InputError
from modelblaster.targets import protocol
from modelblaster.targets.errors import DeviceError, KernelError, WorkerCrashError
from modelblaster.targets.home import cache_dir
from modelblaster.targets.protocol import Message
from modelblaster.targets.worker import confine

if TYPE_CHECKING:
    from modelblaster.engine.model.pytorch.session import Session


def serve() -> None:
    requests, replies = confine.take_streams()
    confine.die_with_client(requests)
    confine.limit_resources()
    warnings.simplefilter("ignore")
    server = _Server()
    while lengths := requests.read(protocol.LENGTHS.size):
        message = json.loads(requests.read(protocol.LENGTHS.unpack(lengths)[0]))
        replies.write(protocol.frame(server.answer(message), 0))
        replies.flush()
        server.tidy(message)


class _Server:
    _session: "Session | None" = None
    _beside: Path | None = None  # the problem's folder
    _writes_bytecode = not sys.dont_write_bytecode

    def answer(self, message: Message) -> Message:
        # Not in a folder under test, which may be written again within the second that bytecode goes by.
        sys.dont_write_bytecode = not self._writes_bytecode or message["op"] not in ("open", "rehearse", "export")
        try:
            if message["op"] == "open":
                self._open(message)
            elif message["op"] == "close":
                self._close()
            elif self._session:
                return self._session.answer(message)
        except InputError as error:
            return {"bad_input": str(error)}
        except (KernelError, DeviceError) as error:
            return protocol.describe_error(error)
        except Exception as error:
            traceback.print_exc()
            return protocol.describe_error(WorkerCrashError(f"{type(error).__name__}: {error}".partition("\n")[0]))
        return {}

    def tidy(self, message: Message) -> None:
        """After the reply, by which the supervisor lets go of the device."""
        if self._session and message["op"] != "stage":
            from modelblaster.engine.model.pytorch.session import release

            with suppress(RuntimeError):  # of a context that is ruined, as the reply has said
                release()

    def _open(self, message: Message) -> None:
        self._close()
        os.environ.update(message["settings"])
        os.environ.pop("CUDA_CACHE_DISABLE", None)  # cuDNN compiles some of its kernels as it goes
        os.environ["OMP_WAIT_POLICY"] = "passive"  # or PyTorch's threads spin on the cores that a kernel is timed on
        os.chdir(message["folder"])
        sys.pycache_prefix = os.environ.get("PYTHONPYCACHEPREFIX") or sys.pycache_prefix
        if "torch" not in sys.modules and _lacks_bytecode():
            self._writes_bytecode, sys.dont_write_bytecode = True, False
            sys.pycache_prefix = sys.pycache_prefix or str(cache_dir() / "bytecode")
        gc.disable()  # PyTorch's own objects are many, and live for good
        try:
            from modelblaster.engine.model.pytorch.session import Session
        except (ImportError, OSError) as error:
            raise InputError(f"PyTorch does not load ({error}): install it again".replace("\n", " ")) from None
        finally:
            if not gc.get_freeze_count():
                gc.freeze()
            gc.enable()
        self._beside = Path(message["path"]).parent
        sys.path.insert(0, str(self._beside))
        self._session = Session(message)

    def _close(self) -> None:
        """Leaves the process fit for another problem, though this one may never have loaded."""
        self._session = None
        if self._beside:
            from modelblaster.engine.model.pytorch.session import forget

            forget(self._beside)
            self._beside = None


def _lacks_bytecode() -> bool:
    """Whether PyTorch would be compiled afresh in every process, which takes ten seconds or more."""
    spec = find_spec("torch")
    if not spec or not spec.cached or not spec.origin or Path(spec.cached).exists():
        return False
    return sys.dont_write_bytecode or not os.access(Path(spec.origin).parent, os.W_OK)
