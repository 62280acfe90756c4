"""Where the user's model is, and what an episode spent there. Settings load this, so it imports nothing heavy."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

KEY_VARIABLE = "MODELBLASTER_API_KEY"
SHORTEST_SECRET = 8  # local servers take stand-ins such as "none", which also occur in code


@dataclass(frozen=True)
class Endpoint:
    """The `[llm]` table of the user's settings."""

    base_url: str
    model: str
    api_key_env: str | None = None
    strong_model: str | None = None  # for the last repair
    token_cap: int = 100_000  # for one episode, prompts and replies together
    timeout: float = 300.0  # seconds for one call
    editor_key: str | None = field(default=None, repr=False)  # from the editor's secret storage

    @property
    def key(self) -> str | None:
        """Never `OPENAI_API_KEY` unless it is named: that is one service's key, and this may be another service."""
        keys = (os.environ.get(self.api_key_env or ""), self.editor_key, os.environ.get(KEY_VARIABLE))
        return next((each.strip() for each in keys if each and each.strip()), None)

    def without_key(self, text: str) -> str:
        """It may stand in the user's source, and a server may send it back."""
        key = self.key
        return text.replace(key, "[key]") if key and len(key) >= SHORTEST_SECRET else text

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def describe(self) -> str:
        models = self.model + (f" and {self.strong_model}" if self.strong_model not in (None, self.model) else "")
        is_open = urlsplit(self.base_url).scheme == "http" and not self.is_local
        return f"{models} at {self.base_url}" + " (not encrypted)" * is_open

    def notice(self) -> str:
        """What is sent and where, to be shown before anything is."""
        return (
            f"sending to {self.describe()}: each kernel with the definitions that it uses, its measurements and "
            "errors, facts on your device, and notes and earlier kernels from your knowledge base"
        )

    def problem(self) -> str | None:
        """Why it cannot be asked, as far as that shows without the network."""
        if (key := self.key) is None and self.api_key_env:
            # Anything but a variable's usual name may be a key that was pasted in the wrong place.
            name = self.api_key_env if re.fullmatch(r"[A-Z_][A-Z_\d]*", self.api_key_env) else "that it names"
            return f"`llm.api_key_env`: the variable {name} is not set"
        if key and not re.fullmatch(r"[!-~]+", key):
            return "the API key holds a space or a character that is not ASCII"
        return None

    def fault(self) -> str | None:
        """What is wrong with the table itself. No value is quoted, as it may be a misplaced key."""
        try:
            url = urlsplit(self.base_url)
            is_url = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            is_url = False
        if not is_url or not re.fullmatch(r"\S+", self.base_url) or not self.base_url.isprintable():
            return "`llm.base_url` must be a URL such as http://127.0.0.1:8080/v1"
        if "@" in url.netloc or url.query or url.fragment:
            return "`llm.base_url` must hold no password and no query; name a key's variable in `llm.api_key_env`"
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env, re.ASCII):
            return "`llm.api_key_env` must be the name of an environment variable, not the key itself"
        if not self.model.strip() or self.strong_model == "":
            return f"`llm.{'strong_model' if self.model.strip() else 'model'}` must not be empty"
        return None


@dataclass(frozen=True)
class Usage:
    base_url: str
    token_cap: int
    models: tuple[str, ...] = ()  # those that were asked
    calls: int = 0
    failed_calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    estimated: bool = False  # for some call the server gave no count, so one was made from the text's length

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens

    def describe(self) -> str:
        if not self.calls:
            return f"nothing was sent to {self.base_url}"
        calls = f"{self.calls} call{'s' * (self.calls > 1)}" + f" ({self.failed_calls} failed)" * bool(
            self.failed_calls
        )
        return (
            f"{calls} to {' and '.join(self.models)} at {self.base_url}; {'an estimated ' * self.estimated}"
            f"{self.prompt_tokens:,} tokens sent and {self.reply_tokens:,} received, of a cap of {self.token_cap:,}"
        )
