"""How long our processes outlive a signal to the command. Run: python -m bench.stopping [--runs 5]

Each run stops an episode, or the verification of a kernel that never ends, at a random moment.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
COMMANDS = (
    ("optimize", "examples/opencl/gemm.cl"),
    ("optimize", "examples/rvv/softmax.c"),
    ("verify", "examples/opencl/saxpy.cl", "tests/fixtures/candidates/saxpy.wrong-hangs.cl"),
)
PATIENCE = 20


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def outlived(command: tuple[str, ...], how: signal.Signals, after: float) -> float | None:
    """None if the command had ended by itself."""
    with tempfile.TemporaryDirectory() as home:
        main = psutil.Popen(
            [Path(sys.executable).with_name("modelblaster"), *command],
            cwd=ROOT,
            env={**os.environ, "MODELBLASTER_HOME": home},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        time.sleep(after)
        if main.poll() is not None:
            return None
        family, started = [main, *main.children(recursive=True)], time.monotonic()
        main.send_signal(how)
        while any(map(is_alive, family)) and time.monotonic() < started + PATIENCE:
            time.sleep(0.01)
        return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each command, for each signal")
    runs, draw = parser.parse_args().runs, random.Random(0)
    for how in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        tries = [outlived(command, how, draw.uniform(1, 8)) for command in COMMANDS for _ in range(runs)]
        times = [each for each in tries if each is not None]
        print(f"{how.name}: the last process ended after at most {max(times):.2f} s, in {len(times)} runs", flush=True)


if __name__ == "__main__":
    main()
