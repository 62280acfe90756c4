"""Applies our edits to whole programs, then builds them, runs their own checks and times them by their own clocks.

    python -m bench.survey.programs PLAN RESULTS [--jobs N] [--only NAME ...]

The plan is a TOML file with a table for each program. Keys outside the tables are defaults for all of them.

    [blur]
    folder = "project/blur"          # from the plan; it is copied, and only the copy is edited
    file = "blur.cu"
    kernels = ["blur_naive"]
    budget = 60                      # for each kernel
    options = ["--max-evals=20"]     # optional, for `modelblaster optimize`
    build = "make {name}"            # shell commands run in the copy, with these keys filled in
    check = "./{name} --check"       # exits 0 if the program's results are right
    time = "./{name} {version}"      # optional: prints "time 1.5 ms", and the least such time counts
    versions = [1, 2, 3]             # the one that we edit, then those to compare it with

Every episode and build comes first, so that none disturbs a timing. With --jobs, several `time` commands run at once
and have to take turns on the device themselves. What RESULTS already holds is not done again.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import time
import tomllib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bench.survey.episodes import optimize, share_the_device

_TIME = re.compile(r"\btime (\d+(?:\.\d+)?) ms")
_TIMED_OUT = 124
_TAIL = 1500
_LEAST_BUDGET = 30
_DEFAULTS = {"budget": 60, "options": [], "versions": [], "timeout": 300}


class Program:
    """Each step's result is a file of its own, so that a step is either done or not."""

    def __init__(self, name: str, plan: dict, top: Path, results: Path) -> None:
        self.name, self.plan = name, {"name": name, **_DEFAULTS, **plan}
        self._source, self._home = top / plan["folder"], results / name
        self._copy = self._home / "source"

    def result(self, step: str) -> dict | None:
        path = self._home / f"{step}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def _once(self, step: str, work: Callable[[], dict]) -> None:
        if self.result(step) is None:
            (self._home / f"{step}.json").write_text(json.dumps(work()))

    def _shell(self, key: str, **values: object) -> dict:
        command = ["timeout", str(self.plan["timeout"]), "bash", "-c", self.plan[key].format(**self.plan, **values)]
        done = subprocess.run(command, cwd=self._copy, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        output = done.stdout.decode(errors="replace")
        least = min(map(float, _TIME.findall(output)), default=None)
        return {"status": done.returncode, "ms": least, "output": output[-_TAIL:]}

    def edit(self, options: list[str], deadline: float) -> None:
        if not self._copy.exists():
            shutil.copytree(self._source, self._copy)
            (self._copy / "modelblaster.toml").touch()  # so that no other program's copy is in its workspace
        pending = [kernel for kernel in self.plan["kernels"] if kernel not in self.episodes()]
        for at, kernel in enumerate(pending):
            budget = min(self.plan["budget"], (deadline - time.monotonic()) / (len(pending) - at))
            if budget >= min(self.plan["budget"], _LEAST_BUDGET):
                limits = [f"--budget={budget:.0f}", *self.plan["options"]]
                self._once(f"episode-{kernel}", partial(self._episode, kernel, ["--in-place", *limits, *options]))
        self._once("build", partial(self._shell, "build"))

    def _episode(self, kernel: str, options: list[str]) -> dict:
        for stale in set(self._home.glob("*.json")) - set(self._home.glob("episode-*")):
            stale.unlink()
        outcome = optimize(self._copy / self.plan["file"], kernel, options)
        print(f"{self.name}: {kernel}: {outcome.speedup or outcome.reason[:200]}", flush=True)
        return asdict(outcome)

    @property
    def is_built(self) -> bool:
        return (self.result("build") or {}).get("status") == 0

    def time(self, version: object) -> None:
        self._once(f"time-{version}", partial(self._shell, "time", version=version))

    def check(self) -> None:
        self._once("check", partial(self._shell, "check"))

    def episodes(self) -> dict[str, dict]:
        return {kernel: found for kernel in self.plan["kernels"] if (found := self.result(f"episode-{kernel}"))}

    def times(self) -> dict[object, float]:
        found = {version: (self.result(f"time-{version}") or {}).get("ms") for version in self.plan["versions"]}
        return {version: ms for version, ms in found.items() if ms}

    def checked(self) -> str:
        if not self.is_built:
            return "does not build" if self.result("build") else ""
        status = (self.result("check") or {}).get("status")
        return {None: "", 0: "pass", _TIMED_OUT: "out of time"}.get(status, "FAIL")


def print_table(programs: list[Program]) -> None:
    print(
        "\n| Program | Over the original | Own checks | Ours, ms | Best version, ms | Ours over best |\n"
        + "|---" * 6
        + "|"
    )
    ratios = []
    for program in programs:
        times = program.times()
        ours = times.pop(next(iter(program.plan["versions"]), None), None)
        if ours and times and len(gains := [each["speedup"] or 1 for each in program.episodes().values()]) == 1:
            times["original, estimated"] = ours * gains[0]  # it may be the best that the file has
        best = min(times, key=times.__getitem__, default=None)
        cells = [program.name, ", ".join(map(_gain, program.episodes().values())), program.checked()]
        cells += [f"{ours:.3g}" if ours else "", "" if best is None else f"{times[best]:.3g} ({best})", ""]
        if ours and best is not None:
            ratios.append(ours / times[best])
            cells[-1] = f"{ratios[-1]:.2f}x"
        print(f"| {' | '.join(cells)} |")
    verdicts = [bool(each["speedup"]) for program in programs for each in program.episodes().values()]
    print(f"\n{sum(verdicts)} of {len(verdicts)} kernels reach a verdict.")
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"Ours take {mean:.2f}x the time of the best version, in geometric mean over {len(ratios)}.")


def _gain(outcome: dict) -> str:
    return f"{outcome['speedup']:.1f}x{' (beside)' * outcome['is_beside']}" if outcome["speedup"] else "no verdict"


def _run_all(steps: Iterable[Callable[[], None]], jobs: int) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        for future in [pool.submit(step) for step in steps]:
            future.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plan", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="programs at once")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="for all the episodes together")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--device", help="as for `modelblaster optimize`")
    parser.add_argument("--table", action="store_true", help="only print what RESULTS holds")
    options = parser.parse_args()
    plan = tomllib.loads(options.plan.read_text())
    defaults = {key: value for key, value in plan.items() if not isinstance(value, dict)}
    names = [name for name in plan if name not in defaults]
    if unknown := set(options.only or ()) - set(names):
        parser.error(f"the plan has no program called {min(unknown)}")
    top, results = options.plan.resolve().parent, options.results.resolve()
    programs = [Program(name, defaults | plan[name], top, results) for name in options.only or names]
    if not options.table:
        share_the_device(options.jobs)
        deadline = time.monotonic() + options.seconds
        device = [f"--device={options.device}"] if options.device else []
        _run_all((partial(each.edit, device, deadline) for each in programs), options.jobs)
        built = [each for each in programs if each.is_built]
        _run_all((partial(each.time, version) for each in built for version in each.plan["versions"]), options.jobs)
        _run_all((each.check for each in built), options.jobs)
    print_table(programs)


if __name__ == "__main__":
    main()
