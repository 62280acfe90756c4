"""Calls from a process that is not given the key. Another makes them, and is reached by a socket that it names."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.engine.llm.errors import Mishap, ModelError, UnreachableError
from modelblaster.engine.llm.wire import LONGEST_BODY, Completion, Connection, StatusError


class Relay:
    """Stands in for a `Connection`. A call is a line of JSON each way, and closing the socket withdraws it."""

    def __init__(self, socket: str) -> None:
        self._socket = socket

    async def complete(self, model: str, system: str, prompt: str, limit: Mapping[str, int]) -> Completion:
        question = {"model": model, "system": system, "prompt": prompt, "limit": dict(limit)}
        try:
            reader, writer = await asyncio.open_unix_connection(self._socket, limit=8 * LONGEST_BODY)
            try:
                writer.write(json.dumps(question).encode() + b"\n")
                got = json.loads(await reader.readline())
            finally:
                writer.close()
        except (OSError, ValueError):
            raise ModelError(Mishap.UNAVAILABLE, "the command that makes the calls is out of reach") from None
        if "status" in got:
            raise StatusError(got["status"], got["said"], got["retry_after"])
        if "mishap" in got:
            raise (ModelError if got["was_sent"] else UnreachableError)(Mishap(got["mishap"]), got["said"])
        return Completion(**got["completion"])

    async def close(self) -> None:
        pass


async def answer(endpoint: Endpoint, question: Mapping[str, Any]) -> dict[str, Any]:
    """In the process that has the key, and to its own endpoint whatever is asked."""
    hidden = endpoint.without_key
    try:
        if problem := endpoint.problem():
            raise UnreachableError(Mishap.UNAVAILABLE, problem)
        connection = await asyncio.to_thread(Connection, endpoint)
        try:
            texts = hidden(question["system"]), hidden(question["prompt"])
            got = await connection.complete(question["model"], *texts, question["limit"])
        finally:
            await connection.close()
    except StatusError as error:
        said = "" if error.status in (401, 403) else hidden(str(error))  # it may quote a part of the key
        return {"status": error.status, "said": said, "retry_after": error.retry_after}
    except ModelError as error:
        return {"mishap": error.kind, "said": hidden(str(error)), "was_sent": not isinstance(error, UnreachableError)}
    except Exception as error:  # such as a proxy variable that the HTTP library cannot use
        said = f"no connection can be set up ({type(error).__name__}); check the proxy variables"
        return {"mishap": Mishap.UNAVAILABLE, "said": said, "was_sent": False}
    return {"completion": asdict(replace(got, text=hidden(got.text), refusal=got.refusal and hidden(got.refusal)))}
