"""The `modelblaster` command. Each subcommand is a module with a `run`, imported only when it is asked for."""

import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

from modelblaster.engine.errors import DEBUG, InputError, internal_error
from modelblaster.kb.errors import KnowledgeError
from modelblaster.server.cli.arguments import parse
from modelblaster.server.cli.output import complain
from modelblaster.targets.errors import DeviceError

_TROUBLE = 2  # never 1, which from `verify` means that the kernels differ
ALLOCATIONS = 20_000  # between collections: at Python's 700, reading large headers spends 40% of its time in them


def main(argv: Sequence[str] | None = None) -> int:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it, as daemons do
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    gc.set_threshold(ALLOCATIONS)
    try:
        arguments = parse(argv)
        if arguments.command != "serve" and not os.environ.get(DEBUG):
            logging.basicConfig(handlers=[_OneLine()])
        outcome = importlib.import_module(f"{__package__}.{arguments.command}").run(arguments)
        status = outcome if isinstance(outcome, int) else _run_until_signalled(outcome)
        if not sys.stdout.closed:
            sys.stdout.flush()
        return status
    except (InputError, DeviceError, KnowledgeError) as error:
        complain(str(error))
    except KeyboardInterrupt:
        complain("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 128 + 13
    except Exception as error:
        if os.environ.get(DEBUG):
            raise
        complain(_describe(error))
    return _TROUBLE


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{internal_error(error)} ({DEBUG}=1 shows where)"


def _run_until_signalled(command: Coroutine[Any, Any, int]) -> int:
    """A signal cancels the command, so that it stops its workers and closes the knowledge base on the way out."""
    import asyncio

    received: list[int] = []
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(command)

        def stop(number: int, _frame: object) -> None:
            if received:
                os._exit(128 + number)
            received.append(number)
            loop.call_soon_threadsafe(task.cancel)

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            status = loop.run_until_complete(task)  # a command may catch the cancellation, to report what it has
            if not received:
                return status
        except asyncio.CancelledError:
            if not received:
                raise
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    complain("interrupted")
    return 128 + received[0]


class _OneLine(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())
