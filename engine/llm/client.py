"""An episode's calls to its model: the token cap, the waits that a server asks for, and when to give up."""

from __future__ import annotations

import asyncio
import math
import os
import re
import time
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from modelblaster.engine.llm.endpoint import Endpoint, Usage
from modelblaster.engine.llm.errors import Mishap, ModelError, UnreachableError
from modelblaster.engine.llm.framing import one_line

if TYPE_CHECKING:
    from modelblaster.engine.llm.relay import Relay
    from modelblaster.engine.llm.wire import Completion, Connection, StatusError

CHARACTERS_PER_TOKEN = 3  # code takes more tokens than prose does
SHORTEST_REPLY = 500  # tokens; a call with room for fewer is not made
MODEST_REPLY = 2048  # tokens, for a server whose context cannot hold what was asked for
PAUSE = 1.0  # seconds, if a busy server does not say how long to wait
RELAY_VARIABLE = "MODELBLASTER_RELAY"  # set on a cluster's nodes, which are not given the key

_TOO_LONG = re.compile(r"max_(completion_)?tokens|context (length|size|window)", re.IGNORECASE)
_PROMPT_TOO_LONG = re.compile(r"exceeds the available context|prompt is too long", re.IGNORECASE)
_NO_SUCH_MODEL = re.compile(r"\bmodel\b.{0,200}(not found|not exist)|(unknown|invalid|no such) model", re.IGNORECASE)


class Client:
    """Use it as an async context manager. Calls may overlap."""

    _connection: Connection | Relay

    def __init__(self, endpoint: Endpoint, deadline: float = math.inf) -> None:
        """No wait is begun that would end after `deadline`, of `time.monotonic`."""
        self.endpoint = endpoint
        self.usage = Usage(endpoint.base_url, endpoint.token_cap)
        self.spent_by: Counter[str] = Counter()  # tokens, by role
        self.closed_because = endpoint.problem()
        self.strong_trouble: str | None = None  # why the stronger model is asked no more
        self._deadline = deadline
        self._not_before = 0.0
        self._promised = 0  # tokens that the calls in flight may yet use
        # Some local servers ignore `max_completion_tokens` in silence. Reasoning models refuse this one aloud.
        self._limit_name = "max_tokens"
        self._longest_reply = math.inf

    async def __aenter__(self) -> Self:
        if self.is_open:
            try:
                self._connection = await asyncio.to_thread(self._connect)
            except Exception as error:  # such as a proxy variable that the HTTP library cannot use
                self.closed_because = f"no connection can be set up ({type(error).__name__}); check the proxy variables"
        return self

    def _connect(self) -> Connection | Relay:
        """In a thread, as these are slow to import."""
        from modelblaster.engine.llm.relay import Relay
        from modelblaster.engine.llm.wire import Connection

        return Relay(socket) if (socket := os.environ.get(RELAY_VARIABLE)) else Connection(self.endpoint)

    async def __aexit__(self, *_: object) -> None:
        if hasattr(self, "_connection"):
            await self._connection.close()

    @property
    def is_open(self) -> bool:
        return self.closed_because is None

    def model(self, *, strong: bool = False) -> str:
        return (strong and not self.strong_trouble and self.endpoint.strong_model) or self.endpoint.model

    async def ask(self, system: str, prompt: str, *, role: str, strong: bool = False, reply_tokens: int = 8000) -> str:
        """The reply's text. Raises `ModelError`; a call that fails is not made again."""
        await self._turn()
        system, prompt = self.endpoint.without_key(system), self.endpoint.without_key(prompt)
        sent = _tokens(system + prompt)
        room = self._room(sent, reply_tokens)
        self._promised += sent + room
        try:
            text = self._accepted(await self._call(self.model(strong=strong), system, prompt, room, role), room)
        except ModelError as error:
            self.usage = replace(self.usage, failed_calls=self.usage.failed_calls + 1)
            raise ModelError(error.kind, one_line(self.endpoint.without_key(str(error)))) from None
        finally:
            self._promised -= sent + room
        return self.endpoint.without_key(text)

    async def _turn(self) -> None:
        """Another role's call may be told to wait longer, or be turned away, while this one waits."""
        waited_for = 0.0
        while self.is_open and waited_for < self._not_before:
            waited_for = self._not_before
            await asyncio.sleep(max(waited_for - time.monotonic(), 0))
        if self.closed_because:
            raise ModelError(Mishap.UNAVAILABLE, self.closed_because)

    def _room(self, sent: int, wanted: int) -> int:
        """The tokens that a reply may have."""
        cap = self.endpoint.token_cap
        room = min(wanted, cap - self.usage.tokens - self._promised - sent)
        if room < min(wanted, SHORTEST_REPLY):
            message = f"the cap of {cap:,} tokens leaves no room for another call; `llm.token_cap` sets it"
            raise ModelError(Mishap.TOKEN_CAP, message)
        return room

    async def _call(self, model: str, system: str, prompt: str, room: int, role: str) -> Completion:
        from modelblaster.engine.llm.wire import StatusError

        models = tuple(dict.fromkeys((*self.usage.models, model)))
        self.usage = replace(self.usage, models=models, calls=self.usage.calls + 1)
        sent = _tokens(system + prompt)
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                completion = await self._negotiate(model, system, prompt, room)
        except StatusError as error:
            raise self._explained(error, model) from None
        except TimeoutError:
            self._charge(role, sent, 0, estimated=True)  # a service may bill what it never delivers
            raise ModelError(Mishap.TIMEOUT, f"no answer came within {self.endpoint.timeout:g} s") from None
        except ModelError as error:
            if not isinstance(error, UnreachableError):
                self._charge(role, sent, 0, estimated=True)
            raise
        except asyncio.CancelledError:
            self.usage = replace(self.usage, failed_calls=self.usage.failed_calls + 1)
            self._charge(role, sent, 0, estimated=True)
            raise
        counts = completion.prompt_tokens or sent, completion.reply_tokens or _tokens(completion.text)
        self._charge(role, *counts, estimated=counts != (completion.prompt_tokens, completion.reply_tokens))
        return completion

    async def _negotiate(self, model: str, system: str, prompt: str, room: int) -> Completion:
        """Servers differ in how a reply's length is limited, and say so only by refusing."""
        from modelblaster.engine.llm.wire import StatusError

        most = first = int(min(room, self._longest_reply))
        while True:
            name = self._limit_name
            try:
                completion = await self._connection.complete(model, system, prompt, {name: most})
                if most < first:  # only now is it known that the limit was at fault, and not the prompt
                    self._longest_reply = most
                return completion
            except StatusError as error:
                if error.status not in (400, 422) or _PROMPT_TOO_LONG.search(str(error)):
                    raise
                is_unsupported = re.search("unsupported|not supported|instead", str(error), re.IGNORECASE)
                if name == "max_tokens" and name in str(error) and is_unsupported:
                    self._limit_name = "max_completion_tokens"
                elif most > MODEST_REPLY and _TOO_LONG.search(str(error)):
                    most = max(most // 2, MODEST_REPLY)
                else:
                    raise

    def _accepted(self, completion: Completion, room: int) -> str:
        if completion.refusal:
            raise ModelError(Mishap.REFUSED, f"the model refused: {completion.refusal}")
        if completion.is_cut_off:
            limit, got = min(room, self._longest_reply), completion.reply_tokens
            where = f"{got:,} tokens, by the server's own limit" if 0 < got < limit else f"{limit:,} tokens"
            raise ModelError(Mishap.CUT_OFF, f"the reply was cut off at {where}")
        if not completion.text.strip():
            raise ModelError(Mishap.MALFORMED, "the reply is empty")
        return completion.text

    def _explained(self, error: StatusError, model: str) -> ModelError:
        status, said = error.status, f": {error}" * bool(str(error))
        is_unknown = status == 404 or (status == 400 and bool(_NO_SUCH_MODEL.search(str(error))))
        if model != self.endpoint.model and (is_unknown or status in (401, 403)):
            self.strong_trouble = f"the server would not run `llm.strong_model`, {model} (HTTP {status})"
            return ModelError(Mishap.UNAVAILABLE, self.strong_trouble)
        if status in (401, 403):  # what the server says may quote part of the key
            advice = "check the key" if self.endpoint.key else "it may need a key: see `llm.api_key_env`"
            return self._fatal(f"the server denied access (HTTP {status}); {advice}")
        if status < 400:
            return self._fatal(f"the server redirects elsewhere (HTTP {status}); put that address in `llm.base_url`")
        if is_unknown:
            return self._fatal(f"the server has no such path or model (HTTP {status}){said}")
        if status == 429 or error.retry_after is not None:
            wait = PAUSE if error.retry_after is None else error.retry_after
            self._not_before = time.monotonic() + wait
            message = f"the server is busy (HTTP {status}) and asks for a wait of {wait:.0f} s"
            if self._not_before >= self._deadline:
                self.closed_because = message = f"{message}, which is more than the budget has left"
            return ModelError(Mishap.RATE_LIMITED, message + said)
        return ModelError(Mishap.UNAVAILABLE, f"the server answered HTTP {status}{said}")

    def _fatal(self, message: str) -> ModelError:
        self.closed_because = one_line(self.endpoint.without_key(message))
        return ModelError(Mishap.UNAVAILABLE, message)

    def _charge(self, role: str, sent: int, received: int, *, estimated: bool) -> None:
        usage = self.usage
        self.spent_by[role] += sent + received
        self.usage = replace(
            usage,
            prompt_tokens=usage.prompt_tokens + sent,
            reply_tokens=usage.reply_tokens + received,
            estimated=usage.estimated or estimated,
        )


def _tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)
