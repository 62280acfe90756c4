"""A node's calls to the language model go through the command, which alone has the key and talks to the endpoint."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import count
from typing import TYPE_CHECKING, Any

from modelblaster.engine.llm.client import SHORTEST_SECRET
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.engine.llm.errors import Mishap, ModelError, UnreachableError
from modelblaster.server.batch.wire import Message

if TYPE_CHECKING:
    from modelblaster.engine.llm.wire import Completion


class Asker:
    """On the node."""

    def __init__(self, send: Callable[..., None]) -> None:
        self._send, self._numbers = send, count()
        self._waiting: dict[int, asyncio.Future[Message]] = {}

    async def complete(self, model: str, system: str, prompt: str, limit: Mapping[str, int]) -> "Completion":
        from modelblaster.engine.llm.wire import Completion, StatusError

        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send("ask", number=number, model=model, system=system, prompt=prompt, limit=dict(limit))
        try:
            answer = await self._waiting[number]
        except asyncio.CancelledError:
            self._send("withdraw", number=number)
            raise
        finally:
            del self._waiting[number]
        if "status" in answer:
            raise StatusError(answer["status"], answer["said"], answer["retry_after"])
        if "mishap" in answer:
            raise (ModelError if answer["was_sent"] else UnreachableError)(Mishap(answer["mishap"]), answer["said"])
        return Completion(**answer["completion"])

    def hear(self, answer: Message) -> None:
        if (future := self._waiting.get(answer["number"])) and not future.done():
            future.set_result(answer)

    async def close(self) -> None:
        pass


def keyless(endpoint: Endpoint) -> Endpoint:
    """The name of a variable that is not set is kept, so that the node's warning names it."""
    return replace(endpoint, api_key_env=None if endpoint.key else endpoint.api_key_env, editor_key=None)


async def answer(endpoint: Endpoint, question: Message) -> dict[str, Any]:
    """Beside the user. The key may stand in the source, and a server may send it back."""
    from modelblaster.engine.llm.wire import Connection, StatusError

    def hidden(text: str) -> str:
        return text.replace(key, "[key]") if (key := endpoint.key) and len(key) >= SHORTEST_SECRET else text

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
