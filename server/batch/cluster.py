"""A Ray cluster, as the command sees it through the broker: slots to run agents in."""

import asyncio
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from modelblaster.engine.errors import DEBUG, InputError
from modelblaster.server.batch.station import NO_RAY, Slot, Streams, UnfitError
from modelblaster.server.batch.wire import LONGEST_LINE, Message
from modelblaster.targets import sandbox
from modelblaster.targets.errors import DeviceError

CONNECT_SECONDS = 90.0
_EXIT_SECONDS = 8.0
_PASSED = (
    "HOME USER LOGNAME LANG LC_ALL TMPDIR XDG_CACHE_HOME MODELBLASTER_HOME MODELBLASTER_COUNTERS OMP_NUM_THREADS"
    " OPENBLAS_NUM_THREADS"
)
_FOR_WORKERS = ("TMPDIR", "POCL_CACHE_DIR", "CUDA_CACHE_DISABLE")
_PATIENCE = {  # Ray's own waits come to many minutes
    "RAY_NUM_REDIS_GET_RETRIES": "2",
    "RAY_py_gcs_connect_timeout_s": "5",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "30",
}


class Cluster:
    def __init__(self, broker: asyncio.subprocess.Process, folder: Path, name: str) -> None:
        self._broker, self._folder, self._name = broker, folder, name

    async def slots(self) -> list[Slot]:
        """Those of the living nodes: at first, and then whenever they change. Raises `DeviceError`."""
        assert self._broker.stdout
        message = json.loads(await self._broker.stdout.readline() or "{}")
        if "nodes" not in message:
            raise DeviceError(f"{self._name}: {message.get('error') or NO_RAY}")
        return [slot for node in message["nodes"] for slot in _slots_of(node)]

    async def connect(self, slot: Slot, arguments: Sequence[str]) -> Streams:
        try:
            reader, writer = await asyncio.open_unix_connection(self._folder / "broker", limit=LONGEST_LINE)
        except OSError:
            raise UnfitError(NO_RAY) from None
        wish = {"node": slot.node, "gpu": slot.gpu is not None, "arguments": list(arguments)}
        writer.write(json.dumps(wish).encode() + b"\n")
        return reader, writer


def _slots_of(node: Message) -> Iterator[Slot]:
    name, gpus = f"{node['host']}/{node['id'][:6]}", int(node["resources"].get("GPU", 0))
    yield from (Slot(node["id"], f"{name} GPU {each}", each) for each in range(gpus))
    if node["resources"].get("CPU", 0) >= 1:
        yield Slot(node["id"], name, is_alone=not gpus)


@asynccontextmanager
async def open_cluster(address: str, secrets: Sequence[str] = ()) -> AsyncIterator[Cluster]:
    """Without an address, one is started on this machine for the batch alone. `secrets` name variables."""
    if find_spec("ray") is None:
        raise InputError('--ray needs Ray: in ModelBlaster\'s clone, run pip install ".[ray]"')
    address = address or os.environ.get("RAY_ADDRESS", "")
    address = "" if address == "local" else address
    folder = Path(tempfile.mkdtemp(prefix="modelblaster-ray-", dir="/tmp"))  # short, as it holds sockets
    try:
        broker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "modelblaster.server.batch.broker", address, folder),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if os.environ.get(DEBUG) else asyncio.subprocess.DEVNULL,
            env={name: value for name, value in _environment(folder, bool(address)).items() if name not in secrets},
            cwd=folder,
            start_new_session=True,  # Ctrl-C is for the command, which then has it stop the agents
            limit=LONGEST_LINE,
        )
        cluster = Cluster(broker, folder, f"Ray at {address}" if address else "Ray")
        try:
            yield cluster
        finally:
            await asyncio.shield(_stop(broker, _EXIT_SECONDS if (folder / "broker").exists() else 0))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _environment(folder: Path, is_joining: bool) -> dict[str, str]:
    """A cluster of our own inherits it, so it is an allow-list, as a worker's is."""
    passed = {name: value for name, value in sandbox.environment(folder).items() if name not in _FOR_WORKERS}
    passed |= {name: os.environ[name] for name in _PASSED.split() if name in os.environ}
    rays = {name: value for name, value in os.environ.items() if name.startswith("RAY_") and name != "RAY_ADDRESS"}
    return passed | (_PATIENCE | rays if is_joining else {})


async def _stop(broker: asyncio.subprocess.Process, patience: float) -> None:
    assert broker.stdin
    broker.stdin.close()
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            await broker.wait()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(broker.pid, signal.SIGKILL)  # with whatever is left of a Ray that it started
    await broker.wait()
