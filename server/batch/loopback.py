"""Keeps a Ray that we start to this machine. Call `confine` before Ray is imported.

Left alone, Ray finds its own address by connecting to a public one, and listens there. Even with usage statistics
and the dashboard off, its head starts an API server that asks cloud metadata addresses where it is running.
"""

import os
import secrets
from typing import Any

ADDRESS = "127.0.0.1"
# For any driver of ours. Despite its name, the first makes Ray take loopback for its address on Linux too, until
# the node that it joins says otherwise.
QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a late call would start a Ray of its own, with none of this
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_OWN = {
    "RAY_AUTH_MODE": "token",  # loopback is open to the machine's other users
    "RAY_worker_niceness": "0",  # kernels are timed in its workers' children
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_UNWANTED = ("start_api_server", "start_monitor", "start_log_monitor")


def confine() -> dict[str, Any]:
    """Gives the settings to start a node with."""
    os.environ.update(QUIET | _OWN)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    from ray._private.node import Node

    for name in _UNWANTED:
        if not hasattr(Node, name):
            raise RuntimeError(
                "this release of Ray cannot be kept to this machine; start it yourself, and give ADDRESS"
            )
        setattr(Node, name, lambda *_, **__: None)
    # A count of TPUs, as Ray asks a metadata address about any that it finds itself.
    return {"include_dashboard": False, "resources": {"TPU": 0}, "object_store_memory": 100 << 20}
