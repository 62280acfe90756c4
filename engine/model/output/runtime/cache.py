"""Compiled kernels, kept on disk between processes. The folder may be deleted at any time."""

import hashlib
import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = 32


def cached(key: Sequence[object], build: Callable[[], bytes]) -> bytes:
    """`key` holds all that the result depends on. A cache that is damaged or cannot be written only costs time."""
    path = _folder() / hashlib.sha256(repr(list(key)).encode()).hexdigest()
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    built = build()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_bytes(hashlib.sha256(built).digest() + built)
        partial.replace(path)
    return built


def _folder() -> Path:
    if home := os.environ.get("MODELBLASTER_HOME"):
        return Path(os.path.expanduser(home), "cache", "binaries")  # noqa: PTH111 (pathlib raises without a home)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "modelblaster", "binaries")  # noqa: PTH111
