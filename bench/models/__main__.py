"""Optimises the problems of a KernelBench or SOL-ExecBench checkout, and has another process check and time each.

    python -m bench.models CHECKOUT --device cuda:0 --only sample --jobs 8 --budget 60 --results DIR
    python -m bench.models CHECKOUT --device opencl:cpu --shrink --budget 3 --results DIR

Run it again with the same DIR to go on where it stopped.
"""

import argparse
import asyncio
import importlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.models import tables
from bench.models.tasks import SETS, Record, Task, add_record, find_tasks, read_records
from modelblaster.engine.episode.results import Options
from modelblaster.engine.model.formats.reading import read_problem
from modelblaster.engine.model.loop.optimize import choose_model_device
from modelblaster.engine.model.problem import Problem
from modelblaster.targets.device import Device
from modelblaster.targets.language import Language

_CONTEXTS_BYTES = 3 << 30  # of the processes that one problem has on a GPU
_MANY_OPERATIONS = 200  # torch.compile will take longer than the search


class Child:
    """A process that runs the functions of one module, and is replaced when it fails."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._pool: ProcessPoolExecutor | None = None

    def start(self, function: str, *arguments: object) -> Future[Any]:
        if not self._pool:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pid = self._pool.submit(os.getpid)
        return self._pool.submit(_call, self._module, function, *arguments)

    def result(self, started: Future[Any], timeout: float) -> Any:
        try:
            return started.result(timeout)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            with suppress(Exception):
                os.kill(self._pid.result(), signal.SIGKILL)
            pool.shutdown(cancel_futures=True)


def _call(module: str, function: str, *arguments: object) -> Any:
    return getattr(importlib.import_module(module), function)(*arguments)


class Queue:
    """Hands out the first problem that there is room for in the device's memory."""

    def __init__(self, room: float) -> None:
        self._waiting: list[tuple[Task, Problem, float, int]] = []
        self._room = self._whole = room
        self._changed = threading.Condition()

    def put(self, task: Task, problem: Problem, memory: int, operations: int) -> None:
        with self._changed:
            self._waiting.append((task, problem, min(memory + _CONTEXTS_BYTES, self._whole), operations))
            self._waiting.sort(key=lambda each: (-each[3] * (each[3] > _MANY_OPERATIONS), -each[2]))

    def drain(self, work: Callable[[Task, Problem], None]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: not self._waiting or any(each[2] <= self._room for each in self._waiting)
                )
                if not self._waiting:
                    return
                self._waiting.remove(chosen := next(each for each in self._waiting if each[2] <= self._room))
                self._room -= chosen[2]
            try:
                work(*chosen[:2])
            finally:
                with self._changed:
                    self._room += chosen[2]
                    self._changed.notify_all()


class Job:
    """One problem at a time."""

    def __init__(self, options: argparse.Namespace, device: Device) -> None:
        self._options, self._device = options, device
        self._searcher, self._witness = Child("bench.models.searcher"), Child("bench.models.witness")
        self._is_closed = False
        self._ends = time.monotonic() + options.stop_after
        self._searcher.start("warm", device, options.results)

    def prepare(self, task: Task) -> tuple[Problem, int, int]:
        options, problem = self._options, read_problem(task.path, workload=task.workload)
        folder = options.results / "shrunk" / task.group
        folder.mkdir(parents=True, exist_ok=True)
        return self._witness.result(self._witness.start("prepare", problem, options.shrink, options.row, folder), 600)

    def run(self, task: Task, problem: Problem) -> None:
        options, device = self._options, self._device
        if self._is_closed or time.monotonic() > self._ends:
            return
        record, out = (
            Record(task.name, problem.name.lstrip("0123456789_")),
            options.results / "out" / task.name.replace(":", "_"),
        )
        is_timed = device.language is Language.CUDA or task.path.suffix == ".json"
        begun = self._witness.start("begin", problem, device, is_timed)
        try:
            search = Options(options.budget, options.max_evals, options.seed)
            started = self._searcher.start("search", record, problem, device, search, out)
            record = self._searcher.result(started, options.budget + options.patience)
        except Exception as error:
            record.reason = f"{type(error).__name__}: {error}"
        try:
            trouble = self._witness.result(begun, options.patience)
            record.reason = "; ".join(filter(None, (record.reason, trouble)))
            if record.status != "failed":
                started = self._witness.start("finish", record, out, is_timed)
                record = self._witness.result(started, options.patience)
        except Exception as error:
            record = replace(record, unwitnessed=f"{type(error).__name__}: {error}".partition("\n")[0][:300])
        if not self._is_closed:  # else it was interrupted, and is left for the next run
            add_record(options.results / "records.jsonl", record)
            print(tables.line(record), flush=True)

    def close(self) -> None:
        self._is_closed = True
        self._searcher.close()
        self._witness.close()


def _run_all(tasks: list[Task], options: argparse.Namespace) -> None:
    device = asyncio.run(choose_model_device(options.device))
    print(f"{len(tasks)} problems on {device.name}", flush=True)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // options.jobs // 2)))
    queue = Queue(device.global_memory * options.memory if device.language is Language.CUDA else float("inf"))
    jobs = [Job(options, device) for _ in tasks[: options.jobs]]
    unprepared, prepared = iter(tasks), threading.Barrier(len(jobs))

    def work(job: Job) -> None:
        for task in unprepared:
            try:
                queue.put(task, *job.prepare(task))
            except Exception as error:
                add_record(options.results / "records.jsonl", Record(task.name, task.path.stem, reason=repr(error)))
            if device.language is not Language.CUDA:  # no order to plan
                queue.drain(job.run)
        prepared.wait()
        queue.drain(job.run)
        job.close()

    with ThreadPoolExecutor(len(jobs)) as threads:
        try:
            list(threads.map(work, jobs))
        except KeyboardInterrupt:
            for job in jobs:
                job.close()
            os._exit(130)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("checkout", type=Path)
    add("--results", type=lambda text: Path(text).absolute(), required=True, help="where records and models are kept")
    add("--only", nargs="+", default=[], help=f"such as 2, 1:6,34 or 3:1-10, or a set: {', '.join(SETS)}")
    add("--device")
    add("--budget", type=float, default=60)
    add("--max-evals", type=int)
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=1)
    add(
        "--shrink",
        type=lambda text: int(float(text)),
        nargs="?",
        const=4_000_000,
        help="to about so many multiply-adds",
    )
    add("--row", type=int, default=16, help="the least that the input's last dimension is shrunk to")
    add("--memory", type=float, default=1, help="the share of a GPU's memory that the jobs' estimates may add up to")
    add("--patience", type=float, default=300, help="seconds past the budget after which a problem has failed")
    add("--stop-after", type=float, default=float("inf"), help="seconds after which no problem is started")
    add("--again", choices=("failed", "all"), help="run these even if they have a record")
    return parser.parse_args()


def main() -> None:
    options = _arguments()
    if not (tasks := find_tasks(options.checkout.absolute(), options.only)):
        raise SystemExit(f"{options.checkout} holds no such problems of KernelBench or SOL-ExecBench")
    options.results.mkdir(parents=True, exist_ok=True)
    records = read_records(options.results / "records.jsonl")
    kept = {name for name, each in records.items() if not options.again or (options.again == "failed" and each.counts)}
    if pending := [task for task in tasks if task.name not in kept]:
        _run_all(pending, options)
    records = read_records(options.results / "records.jsonl")
    print(tables.report([records[task.name] for task in tasks if task.name in records]))
    if missing := [task.name for task in tasks if task.name not in records]:
        print(f"\nNot run: {' '.join(missing)}")


if __name__ == "__main__":
    from bench.models.__main__ import main as importable  # a spawned process finds functions by their module's name

    importable()
