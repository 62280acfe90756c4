"""What the editor tells us, each handler named for its method."""

from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from modelblaster.server.lsp.document import Document
from modelblaster.server.lsp.preferences import SECTION
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.text import Text


def initialized(session: Session, params: types.InitializedParams) -> None:
    session.editor.spawn(_ask_for_settings(session))
    session.editor.spawn(session.follow_files())


def did_change_configuration(session: Session, params: types.DidChangeConfigurationParams) -> None:
    session.configure(params.settings)
    if not params.settings:
        session.editor.spawn(_ask_for_settings(session))


def did_open(session: Session, params: types.DidOpenTextDocumentParams) -> None:
    item = params.text_document
    session.forget(item.uri)
    file = to_fs_path(item.uri)
    buffer = Text(item.text, session.editor.workspace.position_codec)
    language_id = getattr(item.language_id, "value", item.language_id)
    session.documents[item.uri] = Document(item.uri, Path(file) if file else None, language_id, item.version, buffer)
    session.refresh(session.documents[item.uri])
    session.follow_neighbours()


def did_change(session: Session, params: types.DidChangeTextDocumentParams) -> None:
    if document := session.documents.get(params.text_document.uri):
        for change in params.content_changes:
            document.buffer = document.buffer.changed(change)
        document.version = params.text_document.version
        session.refresh(document)
        session.follow_neighbours()


def did_close(session: Session, params: types.DidCloseTextDocumentParams) -> None:
    session.forget(params.text_document.uri)
    session.follow_neighbours()
    session.editor.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))


async def _ask_for_settings(session: Session) -> None:
    if session.editor.can("workspace.configuration"):
        with suppress(JsonRpcException):
            wanted = types.ConfigurationParams([types.ConfigurationItem(section=SECTION)])
            for settings in await session.editor.workspace_configuration_async(wanted) or ():
                session.configure(settings)
