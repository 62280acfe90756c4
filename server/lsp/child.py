"""The process in which an episode runs. It lives only as long as its standard input stays open."""

import asyncio
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.server.lsp.wire import Reply, Request
from modelblaster.targets.errors import DeviceError

GRACE = 1.0  # seconds to stop workers and save outcomes


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no library's print is taken for a reply

    def send(reply: Reply) -> None:
        with suppress(BrokenPipeError):
            replies.write(reply.line())
            replies.flush()

    if line := sys.stdin.buffer.readline():
        with suppress(asyncio.CancelledError):
            send(asyncio.run(_serve(Request.model_validate_json(line), send)))


async def _serve(request: Request, send: Callable[[Reply], None]) -> Reply:
    work = _optimize_model if request.model else _optimize
    task = asyncio.create_task(_list(request) if request.only_lists else work(request, send))
    threading.Thread(target=_stop_when_abandoned, args=(task,), daemon=True).start()
    try:
        return await task
    except (InputError, NeedsInputError, DeviceError) as error:
        return Reply(error=str(error))
    except Exception as error:
        traceback.print_exc()
        return Reply(error=f"a fault of ours ({type(error).__name__}: {error}); the server's log has the details")


async def _optimize(request: Request, send: Callable[[Reply], None]) -> Reply:
    from modelblaster.engine.episode.session import optimize_text  # slow: let the watcher start first

    outcome = await optimize_text(
        request.text,
        request.path,
        kernel=request.kernel,
        device=request.device,
        options=request.options,
        workspace=request.workspace,
        build_flags=request.build_flags,
        opened=request.opened,
        on_progress=lambda progress: send(Reply(progress=progress)),
    )
    return Reply(device=outcome.device, results=outcome.results)


async def _optimize_model(request: Request, send: Callable[[Reply], None]) -> Reply:
    from modelblaster.engine.model.loop.optimize import choose_model_device, optimize_model
    from modelblaster.engine.model.problem import Problem

    assert request.model
    result = await optimize_model(
        Problem(request.path, request.text, evaluating=request.model.evaluating),
        await choose_model_device(request.device, request.model.devices),
        request.options,
        request.model.out,
        on_progress=lambda progress: send(Reply(progress=progress)),
        on_cancel=lambda confirmed: send(Reply(model=confirmed)),
    )
    return Reply(model=result)


async def _list(request: Request) -> Reply:
    from modelblaster.server.lsp.techniques import applicable

    return Reply(techniques=await applicable(request))


def _stop_when_abandoned(task: asyncio.Task[Reply]) -> None:
    """The pipe closes when the server cancels us, and equally when it is killed."""
    while os.read(sys.stdin.fileno(), 4096):
        pass
    with suppress(RuntimeError):  # the loop has already finished
        task.get_loop().call_soon_threadsafe(task.cancel)
    time.sleep(GRACE)
    os._exit(1)


if __name__ == "__main__":
    main()
