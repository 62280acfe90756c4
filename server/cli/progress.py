"""Progress on standard error: a bar in a terminal, and elsewhere a line for each piece of news."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from modelblaster.engine.episode.results import Progress
from modelblaster.engine.figures import figure
from modelblaster.server.cli.output import inert


@contextmanager
def showing_progress(budget: float, *, is_alone: bool = True) -> Iterator[Callable[[Progress], None]]:
    """There is one bar, so searches that run side by side get lines."""
    console = Console(stderr=True)
    if not is_alone or not console.is_interactive or not sys.stderr.isatty():
        yield _Lines()
        return
    bar = _Bar(budget)
    # Drawing takes processor time from the kernels being timed, so it is not done often.
    with Live(bar, console=console, transient=True, refresh_per_second=4, redirect_stdout=False):
        yield bar


def _times(speedup: float, progress: Progress) -> str:
    return f"{figure(speedup)}x" + " (estimated)" * progress.estimated


class _Lines:
    def __init__(self) -> None:
        self._best: dict[str, float] = {}

    def __call__(self, progress: Progress) -> None:
        best = self._best.get(progress.kernel)
        if best is None or (progress.best or 0) > best * 1.1:
            self._best[progress.kernel] = progress.best or 1.0
            news = f"{_times(progress.best, progress)} so far" if progress.best else progress.message
            print(inert(f"{progress.kernel}: {news}"), file=sys.stderr, flush=True)


class _Bar:
    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._spinner = Spinner("dots", style="cyan", speed=0.4)
        self._latest: Progress | None = None
        self._at = 0.0

    def __call__(self, progress: Progress) -> None:
        self._latest, self._at = progress, time.monotonic()

    def __rich__(self) -> Table:
        row = Table.grid(padding=(0, 1))
        if (latest := self._latest) is None:
            return row
        since = time.monotonic() - self._at if latest.fraction else 0
        spent = min(latest.fraction * self._budget + since, self._budget)
        best = f"{_times(latest.best, latest)} so far  " if latest.best and latest.best > 1.03 else ""
        if latest.verified and (latest.best or 0) <= latest.verified * 1.1:
            best = f"{_times(latest.verified, latest)} verified  "
        status = Text.assemble((best, "green"), (inert(latest.message), "dim"), no_wrap=True, overflow="ellipsis")
        for _ in range(4):
            row.add_column(no_wrap=True)
        row.add_row(
            self._spinner,
            Text(inert(latest.kernel[:24]), "bold"),
            ProgressBar(self._budget, spent, width=20, complete_style="cyan", finished_style="cyan"),
            Text(f"{spent:.0f}/{self._budget:g} s", "dim"),
            status,
        )
        return row
