"""The batch's Ray driver, and the only importer of Ray. It lives only as long as its standard input stays open.

It is a process of its own because Ray ends a driver whose head dies, takes over its signals, and gives a cluster
that it starts the driver's environment and working folder. It prints the cluster's nodes as they change, and
carries bytes between each connection to its socket and an agent on the node that the connection names.
"""

import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from modelblaster.server.batch import loopback

_AGENT = "modelblaster.server.batch.agent"
_PIECE_BYTES = 1 << 21
_EXIT_SECONDS = 3.0
_POLL_SECONDS = 1.0
_KNOCK_SECONDS = 15.0


class Relay:
    """The actor. It travels by value and uses only the standard library, so a node need not have our package."""

    def start(self, arguments: list[str], has_gpu: bool) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", _AGENT, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | ({} if has_gpu else {"CUDA_VISIBLE_DEVICES": ""}),
            start_new_session=True,
        )

    def write(self, data: bytes) -> None:
        with suppress(BrokenPipeError, ValueError):
            assert self.child.stdin
            self.child.stdin.write(data)
            self.child.stdin.flush()

    def read(self) -> bytes:
        assert self.child.stdout
        return os.read(self.child.stdout.fileno(), _PIECE_BYTES)

    def stop(self) -> tuple[int, str]:
        """The agent's exit status, and its last words."""
        with suppress(BrokenPipeError):
            assert self.child.stdin
            self.child.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(_EXIT_SECONDS)
        self.child.kill()
        self.log.seek(max(self.log.seek(0, os.SEEK_END) - 2000, 0))
        return self.child.wait(), self.log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]


class Tunnel:
    def __init__(self, ray: Any, connection: socket.socket) -> None:
        self._ray, self._connection = ray, connection
        self._is_started = False
        self.thread = threading.Thread(target=self._carry_out, daemon=True)

    def _carry_out(self) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray, source = self._ray, self._connection.makefile("rb")
        if not (opening := source.readline()):
            return
        wish = json.loads(opening)
        self._actor = ray.remote(
            num_cpus=int(not wish["gpu"]),
            num_gpus=int(wish["gpu"]),
            max_concurrency=3,
            scheduling_strategy=NodeAffinitySchedulingStrategy(wish["node"], soft=False),
        )(Relay).remote()
        threading.Thread(target=self._carry_back, args=(wish,), daemon=True).start()
        with suppress(Exception):  # the other direction reports it
            while data := source.read1(_PIECE_BYTES):
                ray.get(self._actor.write.remote(data))
        with suppress(Exception):
            if self._is_started:
                ray.get(self._actor.stop.remote(), timeout=_EXIT_SECONDS + 1)
        ray.kill(self._actor)

    def _carry_back(self, wish: dict[str, Any]) -> None:
        ray, is_final = self._ray, False
        try:
            ray.get(self._actor.start.remote(wish["arguments"], wish["gpu"]))
            self._is_started = True
            while data := ray.get(self._actor.read.remote()):
                self._connection.sendall(data)
            status, words = ray.get(self._actor.stop.remote())
            why = f"its agent {'was killed' if status < 0 else f'ended with status {status}'}" + f": {words}" * bool(
                words
            )
            if is_final := "No module named" in words:
                why = f"ModelBlaster is missing or too old in its Python ({words}); install the same release there"
        except Exception as error:
            is_gone = isinstance(error, ray.exceptions.RayActorError | ray.exceptions.ActorUnschedulableError)
            why = "the node died, or Ray stopped our process there" if is_gone else _one_line(error)
        with suppress(OSError):
            self._connection.sendall(f"\n{json.dumps({'op': 'lost', 'why': why, 'is_final': is_final})}\n".encode())
            self._connection.shutdown(socket.SHUT_WR)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:500] or type(error).__name__


def _knock(address: str) -> None:
    """Ray takes half a minute to find that nothing is there, and does not say why."""
    if not (match := re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d{1,5})", address)):
        raise ValueError("an address is HOST:PORT, ray://HOST:PORT or auto")
    try:
        socket.create_connection((match[1], int(match[2])), _KNOCK_SECONDS).close()
    except OSError as error:
        raise ConnectionError(f"nothing answers there ({error.strerror or error}); is its head running?") from None


def _connect(address: str, folder: str) -> Any:
    os.environ.update(loopback.QUIET)
    if address not in ("", "auto"):
        _knock(address)
    own = {} if address else {**loopback.confine(), "_node_ip_address": loopback.ADDRESS, "_temp_dir": folder}
    import ray

    ray.init(address or "local", log_to_driver=False, logging_level=logging.ERROR, **own)
    return ray


def _report_nodes(ray: Any, say: Callable[..., None]) -> None:
    known = None
    while True:
        try:
            living = [each for each in ray.nodes() if each["Alive"]]
        except Exception as error:
            return say(error=_one_line(error))
        nodes = [{"id": e["NodeID"], "host": e["NodeManagerHostname"], "resources": e["Resources"]} for e in living]
        if (ids := {each["id"] for each in nodes}) != known:
            say(nodes=nodes)
        known = ids
        time.sleep(_POLL_SECONDS)


def _accept(ray: Any, server: socket.socket, tunnels: list[Tunnel]) -> None:
    while True:
        tunnels.append(tunnel := Tunnel(ray, server.accept()[0]))
        tunnel.thread.start()


def _serve(address: str, folder: str, say: Callable[..., None]) -> None:
    ray, tunnels = _connect(address, folder), list[Tunnel]()
    server = socket.socket(socket.AF_UNIX)
    server.bind(f"{folder}/broker")
    server.listen(1024)
    threading.Thread(target=_accept, args=(ray, server, tunnels), daemon=True).start()
    threading.Thread(target=_report_nodes, args=(ray, say), daemon=True).start()
    sys.stdin.read()
    deadline = time.monotonic() + _EXIT_SECONDS + 1
    for tunnel in tunnels:
        tunnel.thread.join(max(deadline - time.monotonic(), 0))
    ray.shutdown()


def main() -> None:
    output = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def say(**message: object) -> None:
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=output, flush=True)

    address, folder = sys.argv[1:]
    try:
        _serve(address, folder, say)
    except Exception as error:
        say(error=_one_line(error))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # threads may be waiting on Ray


if __name__ == "__main__":
    main()
