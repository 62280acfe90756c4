"""The OpenCL drafts on a CPU device. Run: python -m bench.cpu [--only gemm,softmax] [--results FILE]

Each draft goes through `modelblaster optimize` with an empty knowledge base. The written file is then timed apart from
the episode, with plain pyopencl, in turns with the draft and with the work-group size that Kernel Tuner picks for the
draft (if `kernel_tuner` is installed). Caches are not flushed. Drafts that are in the results file are not run again.
"""

import argparse
import asyncio
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.case import Fill
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from modelblaster.targets.scalars import STORAGE

DRAFTS = Path(__file__).parents[1] / "examples/opencl"
FRESH = Path(__file__).with_name("cpu_drafts")  # one for each of the core kinds, in other styles
CORE = ("attn_scores", "bias_gelu", "conv2d", "gemm", "gemv", "histogram")
CORE += ("jacobi", "layernorm", "nbody", "saxpy", "softmax", "transpose")
ROUNDS, RUNS = 9, 3  # each kernel runs RUNS times in each of ROUNDS turns, after one run to warm the caches
TOLERANCE = 1e-4  # of a buffer's largest value; integers must be equal
BLOCKS = {  # what Kernel Tuner tries, by the number of dimensions
    1: [[1, 4, 8, 16, 32, 64, 128, 256, 512, 1024]],
    2: [[1, 4, 16, 64, 256], [1, 4, 16, 64]],
    3: [[1, 8, 16, 64], [1, 4, 16], [1, 4]],
}
Shape = tuple[int, ...]


@dataclass
class Row:
    name: str
    device: str
    status: str
    steps: list[str]
    first_gain_s: float | None
    right: bool
    draft_ms: float
    ours_ms: float
    tuner_ms: float | None
    tuner_block: Shape | None


class Bench:
    """One draft's arguments, on the device."""

    def __init__(self, path: Path, device: Device) -> None:
        self.text = path.read_text(encoding="utf-8")
        unit = read_unit(self.text, Language.OPENCL, path)
        self.kernel = unit.kernels[0]
        self.case = make_subject(unit, self.kernel, DeviceKind.CPU).cases[0]
        self.platform, self.device = map(int, device.id.partition(":")[2].split("."))
        context = cl.Context([cl.get_platforms()[self.platform].get_devices()[self.device]])
        self.queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self.host = self._inputs()
        self.args = [
            cl.Buffer(context, cl.mem_flags.READ_WRITE, each.nbytes) if each.ndim else each for each in self.host
        ]
        self.size = tuple(int(evaluate(each, self.case.scalars)) for each in self.case.launch.size)

    def _inputs(self) -> list[Any]:
        draw, scalars, values = np.random.default_rng(0), self.case.scalars, []
        for param in self.kernel.params:
            dtype = STORAGE[param.type.scalar]
            if not param.type.depth:
                values.append(dtype.type(scalars[param.id]))
                continue
            buffer = self.case.buffers[param.id]
            low, high = (0, 0) if buffer.fill is Fill.ZEROS else (-1, 1) if dtype.kind == "f" else (0, 100)
            bounds = [evaluate(each, scalars) for each in buffer.bounds] if buffer.bounds else (low, high)
            count = int(evaluate(buffer.elements, scalars)) * param.type.bytes // dtype.itemsize
            values.append(draw.uniform(*bounds, count).astype(dtype))
        return values

    def launcher(self, text: str, block: Shape | None) -> Any:
        kernel = cl.Kernel(cl.Program(self.queue.context, text).build(), self.kernel.name)
        size = tuple(-(-n // b) * b for n, b in zip(self.size, block, strict=True)) if block else self.size

        def launch() -> float:
            event = kernel(self.queue, size, block, *self.args)
            event.wait()
            return float(event.profile.end - event.profile.start) * 1e-6

        return launch

    def outputs(self, launch: Any) -> list[Any]:
        buffers = [(arg, value) for arg, value in zip(self.args, self.host, strict=True) if value.ndim]
        for arg, value in buffers:
            cl.enqueue_copy(self.queue, arg, value)
        launch()
        found = [np.empty_like(value) for _, value in buffers]
        for (arg, _), value in zip(buffers, found, strict=True):
            cl.enqueue_copy(self.queue, value, arg)
        return found

    def tuned_block(self) -> Shape | None:
        """The fastest work-group size for the draft, by Kernel Tuner's exhaustive search."""
        if importlib.util.find_spec("kernel_tuner") is None:
            return None
        from kernel_tuner import tune_kernel

        sizes = {f"block_size_{axis}": each for axis, each in zip("xyz", BLOCKS[len(self.size)], strict=False)}
        where = {"lang": "OpenCL", "platform": self.platform, "device": self.device}
        tried, _ = tune_kernel(
            self.kernel.name, self.text, self.size, self.host, sizes, iterations=3, quiet=True, **where
        )
        best = min((each for each in tried if isinstance(each["time"], float)), key=lambda each: each["time"])
        return tuple(best[name] for name in sizes)


def agree(found: Any, expected: Any) -> bool:
    if expected.dtype.kind != "f":
        return bool(np.array_equal(found, expected))
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(found, expected, rtol=0, atol=TOLERANCE * largest, equal_nan=True))


def medians(launches: list[Any]) -> list[float]:
    """Taking turns, so that a change in the machine's load falls on all alike."""
    times: list[list[float]] = [[] for _ in launches]
    for _ in range(ROUNDS):
        for launch, own in zip(launches, times, strict=True):
            launch()
            own += [launch() for _ in range(RUNS)]
    return [statistics.median(own) for own in times]


def optimize(path: Path, out: Path, device: Device, budget: float) -> dict[str, Any]:
    out.unlink(missing_ok=True)
    command = [str(Path(sys.executable).with_name("modelblaster")), "optimize", str(path), "--json", "--out", str(out)]
    command += ["--device", device.id, "--budget", str(budget), "--seed", "0"]
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "MODELBLASTER_HOME": home, "MODELBLASTER_SEED": "off"}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if not done.stdout:
        sys.exit(f"{path.name}: {done.stderr.strip()}")
    return dict(json.loads(done.stdout)["kernels"][0])


def measure(path: Path, folder: Path, device: Device, budget: float, tune: bool) -> Row:
    out = folder / path.name
    result, bench = optimize(path, out, device, budget), Bench(path, device)
    written = out.read_text(encoding="utf-8") if out.exists() else bench.text
    own, tuned = bench.case.launch.block_shape(bench.case.scalars), bench.tuned_block() if tune else None
    launches = [bench.launcher(bench.text, own), bench.launcher(written, own)]
    right = all(map(agree, bench.outputs(launches[1]), bench.outputs(launches[0])))
    draft, ours, *peer = medians(launches + ([bench.launcher(bench.text, tuned)] if tuned else []))
    steps = [each["technique"] for each in result["steps"]]
    first = result["first_gain_at"]
    return Row(
        path.stem, device.name, result["status"], steps, first, right, draft, ours, next(iter(peer), None), tuned
    )


def report(rows: list[Row]) -> None:
    print("| Kernel | Draft, ms | Ours, ms | Speed-up | Kernel Tuner | First gain, s | Techniques |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for row in rows:
        speedup = f"{row.draft_ms / row.ours_ms:.1f}x" if row.right else "WRONG"
        tuner = f"{row.draft_ms / row.tuner_ms:.2f}x" if row.tuner_ms else "-"
        first = "-" if row.first_gain_s is None else f"{row.first_gain_s:.1f}"
        steps = ", ".join(row.steps) or row.status
        print(f"| {row.name} | {row.draft_ms:.2f} | {row.ours_ms:.3f} | {speedup} | {tuner} | {first} | {steps} |")
    for title in ("core", "further", "fresh"):
        if group := [row for row in rows if group_of(row.name) == title]:
            print(f"\n{len(group)} {title} drafts on {group[0].device}: {summary(group)}")


def group_of(name: str) -> str:
    return "core" if name in CORE else "fresh" if (FRESH / f"{name}.cl").exists() else "further"


def summary(rows: list[Row]) -> str:
    parts = [f"geometric mean {statistics.geometric_mean(row.draft_ms / row.ours_ms for row in rows):.1f}x"]
    if all(row.tuner_ms for row in rows):
        tuner = statistics.geometric_mean(row.draft_ms / (row.tuner_ms or math.inf) for row in rows)
        parts.append(f"Kernel Tuner {tuner:.2f}x")
    if firsts := [row.first_gain_s for row in rows if row.first_gain_s is not None]:
        parts.append(f"first verified gain after {statistics.median(firsts):.1f} s (median of {len(firsts)})")
    return "; ".join(parts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", help="drafts by name, or `core`, `further` or `fresh`, with commas between")
    parser.add_argument("--results", type=Path, default=Path("build/cpu/results.json"), help="kernels go beside it")
    parser.add_argument("--budget", type=float, default=60, help="seconds for each episode")
    parser.add_argument("--device", default="opencl:cpu")
    parser.add_argument("--no-tuner", action="store_true", help="leave Kernel Tuner out even if it is installed")
    options = parser.parse_args()
    paths = {path.stem: path for folder in (DRAFTS, FRESH) for path in folder.glob("*.cl")}
    known = sorted(paths, key=lambda name: (group_of(name), name))
    asked = options.only.split(",") if options.only else known
    names = list(dict.fromkeys(name for each in asked for name in known if each in (name, group_of(name))))
    if unknown := [each for each in asked if each not in (*known, *map(group_of, known))]:
        parser.error(f"there is no draft called {unknown[0]}")
    warnings.simplefilter("ignore", cl.CompilerWarning)
    device = asyncio.run(choose_device(Language.OPENCL, options.device))
    options.results.parent.mkdir(parents=True, exist_ok=True)
    saved = json.loads(options.results.read_text()) if options.results.exists() else {}
    for name in (name for name in names if name not in saved):
        start = time.monotonic()
        row = measure(paths[name], options.results.parent, device, options.budget, not options.no_tuner)
        saved[name] = asdict(row)
        options.results.write_text(json.dumps(saved, indent=1))
        print(f"{name}: {row.draft_ms / row.ours_ms:.1f}x, in {time.monotonic() - start:.0f} s", file=sys.stderr)
    rows = [Row(**saved[name]) for name in names]
    report(rows)
    return 0 if all(row.right for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
