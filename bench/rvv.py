"""The RISC-V vector drafts, in estimated cycles. Run: python -m bench.rvv [--only core,fir] [--results FILE]

Each draft goes through `modelblaster optimize` for the SpacemiT X60, with an empty knowledge base. The written file is
then verified and estimated again, apart from the episode, for that core and for a SiFive one. Drafts that are in the
results file are not run again.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from modelblaster.engine.verify.cycles import estimate_cycles

BENCH = Path(__file__).parent
FOLDERS = {"further": BENCH.parent / "examples/rvv", "learning": BENCH / "learning/unseen"}
FOLDERS |= {f"batch-{each.name}": each for each in sorted((BENCH / "rvv_drafts").iterdir())}
DRAFTS = {path.stem: path for folder in FOLDERS.values() for path in folder.glob("*.c")}
TUNED_FOR, ALSO = "spacemit-x60", "sifive-x280"
CORE = ("clamp4", "dot", "gemm", "gray", "layernorm", "qgemv", "saxpy", "softmax")
# X60 cycles of XNNPACK's RVV microkernels for the same operations and sizes, by the same estimate. Quoted, not run.
# For exp_sum it is the lower of two figures; the other is 9,173.
XNNPACK = {"add": 1986, "sum": 871, "exp_sum": 7949, "small_gemm": 12155}


@dataclass
class Row:
    name: str
    status: str
    steps: list[str]
    verdict: str
    cycles: dict[str, list[int]]  # by core: the draft's, and the written file's

    def speedup(self, core: str) -> float:
        draft, ours = self.cycles[core]
        return draft / ours


def modelblaster(*arguments: object) -> dict[str, Any]:
    command = [str(Path(sys.executable).with_name("modelblaster")), *map(str, arguments)]
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [*command, "--json", "--device", f"rvv:{TUNED_FOR}"],
            capture_output=True,
            text=True,
            env={**os.environ, "MODELBLASTER_HOME": home, "MODELBLASTER_SEED": "off"},
            check=False,
        )
    if not done.stdout:
        sys.exit(done.stderr.strip())
    return dict(json.loads(done.stdout))


def measure(path: Path, folder: Path, limits: list[str]) -> Row:
    out = folder / path.name
    out.unlink(missing_ok=True)
    result = modelblaster("optimize", path, "--kernel", path.stem, "--out", out, "--seed", 0, *limits)["kernels"][0]
    written, verdict = path, "same"
    if result["status"] == "improved":
        written = out
        verdict = modelblaster("verify", path, out, "--kernel", path.stem, "--seed", 1, "--budget", 600)["verdict"]
    texts = [each.read_text(encoding="utf-8") for each in (path, written)]
    cycles = {
        core: [asyncio.run(estimate_cycles(text, path.stem, core=core)) for text in texts] for core in (TUNED_FOR, ALSO)
    }
    return Row(path.stem, result["status"], [each["technique"] for each in result["steps"]], verdict, cycles)


def group_of(name: str) -> str:
    by_folder = next(group for group, folder in FOLDERS.items() if folder == DRAFTS[name].parent)
    return "core" if name in CORE else "xnnpack" if name in XNNPACK else by_folder


def report(rows: list[Row]) -> None:
    print("| Kernel | Draft, X60 cycles | Ours | Speed-up | On the X280 | Techniques |")
    print("|---|--:|--:|--:|--:|---|")
    for row in rows:
        draft, ours = row.cycles[TUNED_FOR]
        speedup = f"{draft / ours:.1f}x" if row.verdict == "same" else row.verdict.upper()
        steps = ", ".join(row.steps) or row.status
        print(f"| {row.name} | {draft:,} | {ours:,} | {speedup} | {row.speedup(ALSO):.1f}x | {steps} |")
    print("\nAll cycles are estimates.")
    for title in ("core", *FOLDERS):
        if group := [row for row in rows if group_of(row.name) == title]:
            x60, x280 = (statistics.geometric_mean(row.speedup(core) for row in group) for core in (TUNED_FOR, ALSO))
            least = min(row.speedup(TUNED_FOR) for row in group)
            print(
                f"{len(group)} {title} drafts: geometric mean {x60:.2f}x, least {least:.2f}x; {x280:.2f}x on the X280"
            )
    if shares := {row.name: row.cycles[TUNED_FOR][1] / XNNPACK[row.name] for row in rows if row.name in XNNPACK}:
        each = ", ".join(f"{name} {share:.2f}" for name, share in shares.items())
        print(f"Our cycles over XNNPACK's quoted ones: {statistics.geometric_mean(shares.values()):.2f} ({each})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", help=f"drafts or groups, with commas between: core, xnnpack, {', '.join(FOLDERS)}")
    parser.add_argument("--results", type=Path, default=Path("build/rvv/results.json"), help="kernels go beside it")
    parser.add_argument("--budget", default="60", help="seconds for each episode")
    parser.add_argument("--max-evals", help="with a large budget, makes the result independent of the machine's speed")
    options = parser.parse_args()
    known = sorted(DRAFTS, key=lambda name: (group_of(name), name))
    asked = options.only.split(",") if options.only else known
    if unknown := [each for each in asked if each not in (*known, *map(group_of, known))]:
        parser.error(f"there is no draft called {unknown[0]}")
    names = [name for name in known if name in asked or group_of(name) in asked]
    limits = ["--budget", options.budget, *(["--max-evals", options.max_evals] if options.max_evals else [])]
    options.results.parent.mkdir(parents=True, exist_ok=True)
    saved = json.loads(options.results.read_text()) if options.results.exists() else {}
    for name in (name for name in names if name not in saved):
        start = time.monotonic()
        row = measure(DRAFTS[name], options.results.parent, limits)
        saved[name] = asdict(row)
        options.results.write_text(json.dumps(saved, indent=1))
        print(f"{name}: {row.speedup(TUNED_FOR):.1f}x, in {time.monotonic() - start:.0f} s", file=sys.stderr)
    rows = [Row(**saved[name]) for name in names]
    report(rows)
    return 0 if all(row.verdict == "same" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
