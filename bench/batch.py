"""What Ray adds to an episode: the same batch here and on a local Ray. Run: python bench/batch.py [FILE ...]

An episode's overhead is the time from handing its file to a node until the result is in and its outcomes are merged,
less the time that the node spent searching. Each run starts with only the shipped experience.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = [EXAMPLES / name for name in ("opencl/gemm.cl", "opencl/softmax.cl", "opencl/conv2d.cl")]
COMMAND = Path(sys.executable).with_name("modelblaster")
TARGET = 0.05


def helpers_seconds(command: psutil.Process) -> float:
    """Processor time of the command, the broker and Ray: all but the agents and what they started."""
    total, pending = 0.0, [command]
    while pending:
        with suppress(psutil.Error):
            if "modelblaster.server.batch.agent" not in (process := pending.pop()).cmdline():
                total += sum(process.cpu_times()[:2])
                pending += process.children()
    return total


def run(home: Path, *words: object) -> tuple[list[dict[str, Any]], float, float]:
    """Each file's result, the wall time, and the cores that the helpers kept busy between first and last news."""
    (home / "knowledge.sqlite").unlink(missing_ok=True)
    env = os.environ | {"MODELBLASTER_HOME": str(home), "RAY_ADDRESS": "local"}
    subprocess.run([COMMAND, "kb", "show"], env=env, check=True, capture_output=True)  # plants the seed
    command, start = [COMMAND, "optimize", *map(str, words), "--json", "--no-resume"], time.monotonic()
    with (
        tempfile.TemporaryFile() as out,
        subprocess.Popen(command, env=env, stdout=out, stderr=subprocess.PIPE) as batch,
    ):
        assert batch.stderr
        process = psutil.Process(batch.pid)
        samples = [(time.monotonic(), helpers_seconds(process)) for _ in batch.stderr]
        batch.wait()
        seconds = time.monotonic() - start
        out.seek(0)
        files = json.load(out)["files"]
    (first, before), (last, after) = samples[0], samples[-1]
    return files, seconds, (after - before) / max(last - first, 1e-9)


def evaluations(file: dict[str, Any]) -> int:
    return sum(len(each["history"]) for each in file["kernels"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=FILES)
    parser.add_argument("--budget", type=float, default=15.0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, folder = Path(scratch, "home"), Path(scratch, "kernels")
        for each in (home, folder):
            each.mkdir()
        for each in arguments.files:
            shutil.copy(each, folder)
        run(home, folder, "--budget", 0.01)  # measures the devices, which is done once on any machine
        here, here_seconds, _ = run(home, folder, "--budget", arguments.budget, "--seed", 1)
        there, there_seconds, cores = run(home, folder, "--budget", arguments.budget, "--seed", 1, "--ray")
    print(f"{'File':16}{'Search':>9}{'Overhead':>18}{'Evaluations here':>18}{'on Ray':>8}")
    shares = []
    for local, spread in zip(here, there, strict=True):
        overhead = spread["overhead_seconds"]
        shares.append(overhead / (search := spread["wall_seconds"] - overhead))
        times = f"{search:7.1f} s{overhead * 1e3:8.0f} ms{shares[-1]:7.2%}"
        print(f"{Path(spread['file']).name:16}{times}{evaluations(local):18}{evaluations(spread):8}")
    for name, files, seconds in (("here", here, here_seconds), ("on Ray", there, there_seconds)):
        print(f"Starting and stopping, once a batch, {name}: {seconds - sum(e['wall_seconds'] for e in files):.1f} s")
    print(f"Ray and the command kept {cores:.3f} of {os.cpu_count()} cores busy during the episodes")
    print(f"Largest overhead: {max(shares):.2%}; the target is under {TARGET:.0%}")
    return int(max(shares) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
