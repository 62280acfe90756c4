"""Answers `initialize` before the protocol's library is loaded, which takes most of the start.

The editor then goes on to open its files meanwhile. The library is shown the same request afterwards.
"""

import io
import json
import re
from importlib.metadata import version
from typing import Any, BinaryIO

from modelblaster.server.lsp.names import NAME, Command, Kind

_LENGTH = re.compile(rb"^Content-Length: (\d{1,8})\r$", re.MULTILINE)
_ENCODINGS = ("utf-8", "utf-16", "utf-32")
_INCREMENTAL = 2
_CAPABILITIES = {
    "textDocumentSync": {"openClose": True, "change": _INCREMENTAL, "save": False},
    "completionProvider": {"triggerCharacters": ["@"]},  # none of clangd's
    "hoverProvider": True,
    "codeActionProvider": {"codeActionKinds": list(Kind), "resolveProvider": True},
    "codeLensProvider": {"resolveProvider": False},
    "inlayHintProvider": {"resolveProvider": False},
    "executeCommandProvider": {"commands": list(Command)},
    "workspace": {"workspaceFolders": {"supported": True, "changeNotifications": True}},
}


class Handshake:
    """Afterwards it reads as the stream did, from the start."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        header = b""
        while (line := incoming.readline()).strip():
            header += line
        length = _LENGTH.search(header)
        body = incoming.read(int(length[1])) if length else b""
        self._taken, self._rest = io.BytesIO(header + line + body), incoming
        self.is_answered = _answer(body, outgoing)

    def readline(self) -> bytes:
        return self._taken.readline() or self._rest.readline()

    def read(self, size: int) -> bytes:
        return self._taken.read(size) or self._rest.read(size)


def result_for(encoding: str) -> dict[str, object]:
    capabilities = {"positionEncoding": encoding, **_CAPABILITIES}
    return {"capabilities": capabilities, "serverInfo": {"name": NAME, "version": version(NAME)}}


def _answer(body: bytes, outgoing: BinaryIO) -> bool:
    """Anything but a plain `initialize` is left to the library, which knows what to say to it."""
    try:
        request: Any = json.loads(body)
        if request["method"] != "initialize":
            return False
        offered = (request["params"]["capabilities"].get("general") or {}).get("positionEncodings") or ()
        encoding = next((each for each in offered if each in _ENCODINGS), "utf-16")
        reply = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result_for(encoding)}).encode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
    outgoing.write(b"Content-Length: %d\r\n\r\n%s" % (len(reply), reply))
    outgoing.flush()
    return True
