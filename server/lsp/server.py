"""Which function handles each method. A module is loaded when it is first needed."""

import gc
import logging
import os
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from modelblaster.engine.llm.endpoint import KEY_VARIABLE
from modelblaster.server.lsp import lifetime
from modelblaster.server.lsp.editor import Editor
from modelblaster.server.lsp.handshake import Handshake
from modelblaster.server.lsp.names import Command

if TYPE_CHECKING:
    from modelblaster.server.lsp.session import Session

# Each method, with the module and function that handle it. They take the session and the parameters.
_NOTIFICATIONS = {
    types.INITIALIZED: "notifications.initialized",
    types.WORKSPACE_DID_CHANGE_CONFIGURATION: "notifications.did_change_configuration",
    types.TEXT_DOCUMENT_DID_OPEN: "notifications.did_open",
    types.TEXT_DOCUMENT_DID_CHANGE: "notifications.did_change",
    types.TEXT_DOCUMENT_DID_CLOSE: "notifications.did_close",
}
_REQUESTS = {
    types.TEXT_DOCUMENT_CODE_ACTION: "actions.code_action",
    types.CODE_ACTION_RESOLVE: "actions.resolve",
    types.TEXT_DOCUMENT_CODE_LENS: "lenses.code_lens",
    types.TEXT_DOCUMENT_INLAY_HINT: "inlays.inlay_hint",
    types.TEXT_DOCUMENT_HOVER: "hover.hover",
    types.TEXT_DOCUMENT_COMPLETION: "completion.completion",
}

editor = Editor()


def serve(handshake: Handshake, outgoing: BinaryIO) -> None:
    """Speaks the protocol until the editor has gone."""
    editor.api_key = os.environ.pop(KEY_VARIABLE, None)  # so that no process we start inherits it
    editor.protocol.is_greeted = handshake.is_answered
    for method, handler in _NOTIFICATIONS.items():
        editor.feature(method)(_notification(handler))
    for method, handler in _REQUESTS.items():
        editor.feature(method)(_request(handler))
    for command in Command:
        editor.command(command.value)(_command(command))
    editor.start_io(cast(BinaryIO, handshake), outgoing)


@editor.feature(types.INITIALIZE)
def initialize(params: types.InitializeParams) -> None:
    editor.options = params.initialization_options
    if params.process_id:
        editor.spawn(lifetime.follow_editor(params.process_id))


@editor.feature(types.SHUTDOWN)
async def shutdown(params: None) -> None:
    await _session().close()


@cache
def _session() -> "Session":
    gc.disable()  # as for the protocol's classes, in `serve`
    from modelblaster.server.lsp.session import Session

    gc.freeze()
    gc.enable()
    return Session(editor)


def _call(handler: str, *arguments: object) -> Any:
    session, (module, function) = _session(), handler.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)(session, *arguments)


def _notification(handler: str) -> Callable[[Any], None]:
    def handle(params: Any) -> None:
        _call(handler, params)

    return handle


def _request(handler: str) -> Callable[[Any], Awaitable[Any]]:
    async def handle(params: Any) -> Any:
        try:
            return await _call(handler, params)
        except JsonRpcException:
            raise
        except Exception:  # editors ask at each move of the cursor, and would show the error each time
            logging.getLogger(__name__).exception("%s failed", handler)
            return None

    return handle


def _command(command: Command) -> Callable[..., Awaitable[Any]]:
    async def handle(*arguments: Any) -> Any:
        return await _call("commands.execute", command, arguments)

    return handle
