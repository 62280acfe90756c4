"""What is said while a search runs."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from modelblaster.engine.episode.results import Options, Progress
from modelblaster.engine.errors import InputError
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.server.cli.output import complain
from modelblaster.server.cli.progress import showing_progress


@contextmanager
def watching(options: Options, label: str = "", more: str = "") -> Iterator[Callable[[Progress], None]]:
    """A `label` tells a search from others that run beside it. `more` is what else a language model is sent."""
    with showing_progress(options.budget, is_alone=not label) as show:

        def watch(progress: Progress) -> None:
            """The first news comes once the input is known to be good, and before anything is sent."""
            if options.llm and not options.llm.problem():
                _tell_of(options.llm, more)
            show(replace(progress, kernel=f"{label}: {progress.kernel}") if label else progress)

        yield watch


@cache
def _tell_of(llm: Endpoint, more: str) -> None:
    complain(f"{llm.notice()}{more}; --no-llm sends nothing")


forget_notices = _tell_of.cache_clear


def refuse_batch_options(arguments: Namespace) -> None:
    if arguments.ray is not None or arguments.patch:
        raise InputError(
            f"--{'patch' if arguments.patch else 'ray'} is for a folder, and {arguments.path} is one input"
        )
