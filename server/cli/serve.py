"""`modelblaster serve`."""

import gc
import os
import signal
import sys
from argparse import Namespace

from modelblaster.server.lsp.handshake import Handshake


def run(_: Namespace) -> int:
    outgoing = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no stray print reaches the editor
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    handshake = Handshake(sys.stdin.buffer, outgoing)
    gc.disable()  # the protocol's thousand classes make no garbage, and searching them for it delays the start
    from modelblaster.server.lsp.server import serve

    gc.freeze()
    gc.enable()
    serve(handshake, outgoing)
    return 0
