"""What the command and its agent on a node say to each other: one JSON object a line, named by its `op`.

To the agent: `content` (a piece of a file), `knowledge`, `job`, `answer` and `cancel`.
From it: `hello`, `devices`, `beat`, `progress`, `result`, `news`, `ask`, `withdraw` and `done`.
The broker between them adds `lost`.
"""

import json
from importlib.metadata import version
from typing import Any

from modelblaster.kb.schema import MIGRATIONS

PROTOCOL = 1
LONGEST_LINE = 1 << 28
BEAT_SECONDS = 5.0

Message = dict[str, Any]


def release() -> str:
    """Both ends must have the same."""
    return f"{version('modelblaster')} (protocol {PROTOCOL}, schema {len(MIGRATIONS)})"


def line(op: str, **fields: Any) -> bytes:
    return json.dumps({"op": op, **fields}).encode() + b"\n"
