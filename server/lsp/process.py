"""Runs an episode in a child process, so that the server stays light and outlives whatever the episode meets."""

import asyncio
import json
import sys
from collections.abc import Callable
from contextlib import suppress

from modelblaster.engine.episode.results import Progress
from modelblaster.engine.errors import InputError
from modelblaster.server.lsp.wire import Reply, Request

GRACE = 1.3  # seconds: a little more than the child allows itself
LONGEST_REPLY = 1 << 28
_COMMAND_LINE = "from modelblaster.server.cli.main import main; raise SystemExit(main())"


async def run_in_child(
    request: Request, on_progress: Callable[[Progress], None], on_parting: Callable[[Reply], None] | None = None
) -> Reply:
    """`on_parting` is given the result, if the child still sends one after this has been cancelled."""
    line = request.line()
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "modelblaster.server.lsp.child"),  # -P: import nothing from the workspace
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=LONGEST_REPLY,
    )
    assert child.stdin and child.stdout
    try:
        child.stdin.write(line)
        while (line := await child.stdout.readline()).endswith(b"\n"):
            reply = Reply.model_validate_json(line)
            if reply.progress is None:
                return reply
            on_progress(reply.progress)
    except asyncio.CancelledError:
        child.stdin.close()
        if on_parting:
            await _hear_out(child, on_parting)
        raise
    finally:
        child.stdin.close()
        await asyncio.shield(_reap(child))
    return Reply(error=f"the episode's process ended unexpectedly, with status {child.returncode}")


async def list_devices() -> object:
    """What `modelblaster devices --json` prints."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", _COMMAND_LINE, "devices", "--json", stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        listing, complaint = await child.communicate(b"")
    finally:
        await asyncio.shield(_reap(child))
    if child.returncode:
        raise InputError(complaint.decode(errors="replace").strip() or "the devices could not be listed")
    return json.loads(listing)


async def _hear_out(child: asyncio.subprocess.Process, on_result: Callable[[Reply], None]) -> None:
    assert child.stdout
    try:
        async with asyncio.timeout(GRACE):
            while (line := await child.stdout.readline()).endswith(b"\n"):
                if (reply := Reply.model_validate_json(line)).progress is None:
                    return on_result(reply)
    except TimeoutError:
        with suppress(ProcessLookupError):
            child.kill()


async def _reap(child: asyncio.subprocess.Process) -> None:
    try:
        await asyncio.wait_for(child.wait(), GRACE)
    except TimeoutError:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
