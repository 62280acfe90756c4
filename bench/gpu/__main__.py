"""Optimises the example drafts on an NVIDIA GPU, and times the written files beside PyTorch.

    python -m bench.gpu RESULTS [--only NAME ...] [--language cuda|opencl]

It needs torch with CUDA, and nvcc. What RESULTS already holds is not done again. Given `--results RESULTS`,
bench.seed and bench.ablation learn from these episodes instead of running their own.
"""

import argparse
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.gpu.table import print_tables

EXAMPLES = Path(__file__).parents[2] / "examples"
SUFFIXES = {"cuda": ".cu", "opencl": ".cl"}
DEVICES = {"cuda": "cuda:0", "opencl": "opencl:gpu"}
TARGETS = {"cuda": "cuda", "opencl": "opencl-gpu"}


def optimize(draft: Path, results: Path) -> None:
    """One episode with default settings and no experience."""
    report, home = results / f"{draft.name}.json", results / "homes" / draft.name
    command = ["modelblaster", "optimize", draft, "--json", "--device", DEVICES[draft.parent.name]]
    environment = {**os.environ, "MODELBLASTER_HOME": str(home), "MODELBLASTER_SEED": "off"}
    if not (cache := home / "cache").is_symlink():  # so that the device's limits are measured once
        home.mkdir(parents=True, exist_ok=True)
        cache.symlink_to(results.absolute() / "cache")
    started = time.monotonic()
    done = subprocess.run([*command, "--out", results / draft.name], env=environment, capture_output=True, text=True)
    if not done.stdout:
        print(f"{draft.name}: {done.stderr.strip()}")
        return
    found = {**json.loads(done.stdout), "wall_seconds": time.monotonic() - started}
    kernel = found["kernels"][0]
    print(f"{draft.name}: {kernel['status']} {kernel['speedup'] or kernel['reason']}, {found['wall_seconds']:.0f} s")
    if done.returncode == 0:
        report.write_text(json.dumps(found, indent=1))
        (results / f"{draft.stem}.json").unlink(missing_ok=True)
        outcomes = results / TARGETS[draft.parent.name] / f"{draft.stem}.jsonl"
        outcomes.parent.mkdir(exist_ok=True)
        subprocess.run(["modelblaster", "kb", "export", outcomes], env=environment, capture_output=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--language", choices=SUFFIXES)
    parser.add_argument("--jobs", type=int, default=1, help="episodes at once; they take turns to time on the GPU")
    parser.add_argument("--table", action="store_true", help="only print what RESULTS holds")
    arguments = parser.parse_args()
    results = arguments.results
    names = arguments.only or sorted(path.stem for path in EXAMPLES.glob("cuda/*.cu"))
    if not arguments.table:
        (results / "cache").mkdir(parents=True, exist_ok=True)
        if arguments.jobs > 1:  # ncu keeps the GPU from every other episode for seconds at a time
            os.environ["MODELBLASTER_COUNTERS"] = "off"
        languages = [arguments.language] if arguments.language else list(SUFFIXES)
        drafts = [EXAMPLES / language / (name + SUFFIXES[language]) for language in languages for name in names]
        todo = [draft for draft in drafts if draft.exists() and not (results / f"{draft.name}.json").exists()]
        with ThreadPoolExecutor(arguments.jobs) as pool:
            list(pool.map(lambda draft: optimize(draft, results), todo))
        if unmeasured := [name for name in names if not (results / f"{name}.json").exists()]:
            from bench.gpu.measure import measure

            measure(unmeasured, EXAMPLES, results)
    print_tables([json.loads(path.read_text()) for name in names if (path := results / f"{name}.json").exists()])


main()
