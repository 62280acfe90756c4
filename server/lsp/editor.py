"""The editor at the other end: what it can do, and the ways to tell it things."""

import asyncio
from collections.abc import Coroutine, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from modelblaster.server.lsp.handshake import result_for
from modelblaster.server.lsp.names import NAME

T = TypeVar("T")


class Change(NamedTuple):
    uri: str
    version: int | None  # None for a file that is not open
    edits: Sequence[types.TextEdit | types.SnippetTextEdit]  # snippets only for an editor that takes them


class _Protocol(LanguageServerProtocol):
    is_greeted = False  # the handshake has answered `initialize` already

    def _send_response(self, msg_id: int | str, result: Any = None, error: types.ResponseError | None = None) -> None:
        if isinstance(result, types.InitializeResult):
            self._result_types.pop(msg_id, None)
            if self.is_greeted:
                self.is_greeted = False
                return
            result = result_for(self.workspace.position_encoding or "utf-16")
        super()._send_response(msg_id, result, error)

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        # pygls's own copy splits lines at form feeds, and then clamps the change's positions to the wrong line.
        self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE](params)


class Editor(LanguageServer):
    protocol: _Protocol

    def __init__(self) -> None:
        super().__init__(NAME, version(NAME), protocol_cls=_Protocol)
        self.options: object = None  # its `initializationOptions`
        self.api_key: str | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._said: set[str] = set()

    def can(self, capability: str) -> bool:
        """Whether it has declared a capability, given as a path such as "workspace.apply_edit"."""
        value: object = self.client_capabilities
        for name in capability.split("."):
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        return bool(value)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def say(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, plain(message)))

    def say_once(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message, kind)

    def warn_once(self, message: str) -> None:
        self.say_once(message, types.MessageType.Warning)

    def redraw(self) -> None:
        """Has it ask again for lenses and inlay hints, which it does unbidden only after an edit."""
        if self.can("workspace.code_lens.refresh_support"):
            self.workspace_code_lens_refresh(None)
        if self.can("workspace.inlay_hint.refresh_support"):
            self.workspace_inlay_hint_refresh(None)

    async def show(self, path: Path, what: str) -> None:
        if self.can("window.show_document.support"):
            await self.window_show_document_async(types.ShowDocumentParams(path.as_uri(), take_focus=True))
        else:
            self.say(f"{what} is in {path}")

    async def select(self, uri: str, selection: types.Range | None) -> None:
        if selection and self.can("window.show_document.support"):
            await self.window_show_document_async(types.ShowDocumentParams(uri, take_focus=True, selection=selection))

    def edit(self, *changes: Change) -> types.WorkspaceEdit:
        wanted = [each for each in changes if each.edits]
        if not self.can("workspace.workspace_edit.document_changes"):
            edits = {each.uri: [e for e in each.edits if isinstance(e, types.TextEdit)] for each in wanted}
            return types.WorkspaceEdit(changes=edits)
        target = types.OptionalVersionedTextDocumentIdentifier
        return types.WorkspaceEdit(
            document_changes=[types.TextDocumentEdit(target(each.uri, each.version), each.edits) for each in wanted]
        )

    @property
    def takes_snippets(self) -> bool:
        return all(
            self.can(f"workspace.workspace_edit.{each}") for each in ("document_changes", "snippet_edit_support")
        )


def plain(text: str) -> str:
    """Messages quote the user's file. VS Code makes links of `[...](command:...)` in them, and terminals obey codes."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() or each == "\n" else " " for each in text)
    return text.replace("](", "] (")
