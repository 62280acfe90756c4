"""What `optimize DIR` and `model DIR` share: the journal, the cluster, and the table and patch at the end."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from modelblaster.engine.episode.results import Status
from modelblaster.engine.errors import InputError
from modelblaster.engine.figures import figure
from modelblaster.engine.verify.results import Comparison
from modelblaster.server.batch.cluster import CONNECT_SECONDS, open_cluster
from modelblaster.server.batch.job import Ending, Footprint, Kind, O, R, State, Watch
from modelblaster.server.batch.journal import Journal, open_journal
from modelblaster.server.batch.running import Batch
from modelblaster.server.cli.output import complain, counted, print_json, say, say_table
from modelblaster.server.cli.patch import Patch
from modelblaster.server.cli.watching import watching
from modelblaster.server.cli.writing import check_writable
from modelblaster.server.settings import load_settings
from modelblaster.targets.device import Device
from modelblaster.targets.language import Language
from modelblaster.targets.remote.hosts import split_id

_TERMS = ("command", "kernel", "device", "budget", "max_evals", "seed", "precision", "technique", "no_llm", "in_place")
_MODEL_TERMS = ("eval", "workload")
_ERROR = "error"


@dataclass(frozen=True)
class Row:
    name: str
    status: str
    comparison: Comparison | None = None
    device: Device | None = None


class FolderJob(Generic[O, R]):
    """One file of a folder. A command adds `footprint`, `devices`, `begin` and `conclude`."""

    also_sent = ""  # to a language model, beyond kernels

    def __init__(self, path: Path, arguments: Namespace, patch: Patch) -> None:
        self.path, self.arguments, self.patch = path, arguments, patch
        self.ending: Ending[R] | None = None
        self.rows: list[Row] = []
        self.document: dict[str, object] = {}
        self.is_fine = False
        self._is_named = False

    @property
    def footprint(self) -> Footprint:
        raise NotImplementedError

    @property
    def devices(self) -> tuple[str, ...]:
        raise NotImplementedError

    def begin(self) -> tuple[O, State]:
        raise NotImplementedError

    def conclude(self, ending: Ending[R], order: O | None) -> State | None:
        """As `finish`, and sets `rows`, `document` and `is_fine`."""
        raise NotImplementedError

    def finish(self, ending: Ending[R], order: O | None) -> State | None:
        self.ending = ending
        self._name(" (from the interrupted run)" * ending.resumed)
        state = self.conclude(ending, order)
        if ending.error and not self.rows:
            self.rows = [Row("", _ERROR)]
        if not self.arguments.json:
            say()
        return state

    def watch(self, order: O, node: str | None) -> AbstractContextManager[Watch]:
        if node is None:
            self._name()
        return watching(order.options, f"{self.path} on {node}" if node else "", self.also_sent)

    def _name(self, remark: str = "") -> None:
        if not (self._is_named or self.arguments.json):
            say((str(self.path), "bold underline"), (remark, "dim"))
        self._is_named = True


def cluster_devices(wanted: str | None, languages: Sequence[Language]) -> tuple[str, ...]:
    """A card's number means nothing across nodes, so `cuda:N` stands for any."""
    if wanted and split_id(wanted)[0]:
        raise InputError(f"--ray uses the cluster's own devices, and {wanted} is a remote host; give another --device")
    if wanted and wanted != Language.OPENCL:
        return ("cuda" if wanted.startswith("cuda") else wanted,)
    aliases = {Language.OPENCL: ("opencl:gpu", "opencl:cpu")}
    return tuple(each for one in ([Language.OPENCL] if wanted else languages) for each in aliases.get(one, (str(one),)))


async def run_batch(
    kind: Kind[O, R], jobs: Sequence[FolderJob[O, R]], patch: Patch, arguments: Namespace, noun: str
) -> int:
    """A file that cannot be read or written is reported, and does not stop the others."""
    if arguments.patch:
        _check_patch_file(arguments.patch, jobs)
    llm = load_settings(lenient=True).llm
    terms = {name: getattr(arguments, name, None) for name in (*_TERMS, *_MODEL_TERMS)}
    terms |= {"folder": arguments.path.resolve(), "out": arguments.out and arguments.out.resolve()}
    with open_journal(terms | {"llm": llm and llm.describe()}, not arguments.no_resume, complain) as journal:
        _tell_of_resuming(journal, jobs)
        batch = Batch(kind, jobs, journal, complain)
        if arguments.ray is None:
            await batch.run_here()
        else:
            for job in jobs:
                _ = job.devices  # a fault in them shows before a cluster is started
            async with open_cluster(arguments.ray, [llm.api_key_env] if llm and llm.api_key_env else []) as cluster:
                await batch.run_on(cluster, CONNECT_SECONDS)
        _conclude(jobs, patch, arguments, noun, batch.is_whole)
        if batch.is_whole:
            journal.forget()
        elif journal.entries:
            complain("the batch is unfinished; the same command resumes it")
    return int(not all(job.is_fine for job in jobs))


def _check_patch_file(path: Path, jobs: Sequence[FolderJob[O, R]]) -> None:
    if any(path.resolve() == job.path.resolve() for job in jobs):
        raise InputError(f"--patch would write over {path}, which is one of the batch's own files")
    check_writable(path)


def _tell_of_resuming(journal: Journal, jobs: Sequence[FolderJob[O, R]]) -> None:
    if entries := [entry for job in jobs if (entry := journal.entries.get(str(job.path.resolve())))]:
        done = f"{sum(each.is_done for each in entries)} of {counted(len(jobs), 'file')}"
        complain(f"resuming an interrupted batch, which had finished {done}; --no-resume starts afresh")


def _conclude(jobs: Sequence[FolderJob[O, R]], patch: Patch, arguments: Namespace, noun: str, is_whole: bool) -> None:
    ended = [(job, job.ending) for job in jobs if job.ending]
    statuses = Counter(row.status for job, _ in ended for row in job.rows)
    file, trouble = arguments.patch or (patch.file if patch else None), None
    try:
        if file:
            patch.write(file)
    except InputError as error:
        file, trouble = None, error
    if arguments.json:
        files = [{"schema": 1, **job.document, **_ending_json(ending)} for job, ending in ended]
        summary = {"files": len(jobs), "statuses": statuses, "finished": is_whole}
        patches = {"patch": None if patch.file else patch.text(), "patch_file": file and str(file)}
        print_json({"files": files, "summary": summary, **patches, "patch_root": str(patch.root)})
    else:
        if patch and not patch.file:
            patch.show()
            say()
        _show_table(jobs, noun)
        _show_tally(statuses, noun, len(ended), len(jobs))
        if file:
            say(f"Wrote {file}, for {_applying(patch)}." if patch else f"Nothing changed, so {file} is empty.")
        elif patch and not (patch.file or arguments.out or arguments.in_place):
            ways = f"--in-place, --out or --patch would, and {_applying(patch)} takes this output"
            say((f"Nothing was written: {ways}.", "dim"))
    if trouble:
        raise trouble


def _applying(patch: Patch) -> str:
    return "`git apply`" + f" in {patch.root}" * (patch.root != Path.cwd())


def _ending_json(ending: Ending[R]) -> dict[str, object]:
    times = {"wall_seconds": round(ending.seconds, 3), "overhead_seconds": round(ending.overhead, 3)}
    return {"resumed": ending.resumed, "node": ending.node, "attempts": ending.attempts, **times}


def _show_table(jobs: Sequence[FolderJob[O, R]], noun: str) -> None:
    rows = []
    for job in jobs:
        node = job.ending.node if job.ending else None
        is_cut = job.ending is not None and (job.ending.interrupted or not job.rows)
        for row in [*job.rows, *[Row("", "interrupted")] * is_cut] or [Row("", "not reached")]:
            gain = row.comparison if row.status == Status.IMPROVED else None
            device = " on ".join(filter(None, (row.device.id, node))) if row.device else ""
            pace = f"{'estimated ' * gain.estimated}{figure(gain.speedup)}x" if gain else ""
            rows.append([str(job.path), row.name, row.status, device, pace])
    say_table(["File", noun.capitalize(), "Status", "Device", "Speed-up"], rows, numeric=1)
    say()


def _show_tally(statuses: Mapping[str, int], noun: str, reached: int, files: int) -> None:
    tally = ", ".join(f"{statuses[each]} {each}" for each in Status if statuses.get(each))
    count = sum(statuses.get(each, 0) for each in Status)
    among = f"{reached} of " * (reached < files) + counted(files, "file")
    errors = f" {counted(statuses[_ERROR], 'file')} had an error." if statuses.get(_ERROR) else ""
    say(f"{counted(count, noun)} in {among}", f": {tally}." if tally else ".", errors)
