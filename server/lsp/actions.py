"""The code actions on a kernel."""

from collections.abc import Iterator

from lsprotocol import types

from modelblaster.engine.ir.expressions import Span
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.commands import STALE, refusal
from modelblaster.server.lsp.diagnostics import hint_diagnostic, result_diagnostic, tear_diagnostic
from modelblaster.server.lsp.document import Document
from modelblaster.server.lsp.editor import Change, plain
from modelblaster.server.lsp.fixes import fixes_at
from modelblaster.server.lsp.names import Command, Kind
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.standing import Standing
from modelblaster.server.lsp.wording import apply_title, tear_title
from modelblaster.server.lsp.workload import annotation_change, annotations_for, may_lack_facts, why_not_annotated


async def code_action(session: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    """Made again if the buffer changes meanwhile: a client that takes no versions could not tell a stale edit."""
    uri = params.text_document.uri
    if _is_wanted(Kind.APPLY, params) and params.context.trigger_kind != types.CodeActionTriggerKind.Automatic:
        await session.offers.retry(uri)
    while (found := await session.standings(uri)) and (document := session.documents.get(uri)):
        actions = await _actions(session, document, *found, params)
        if session.documents.get(uri) is document and found[0].buffer is document.buffer:
            return actions
    return _model_actions(session, params)


def _model_actions(session: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    """Anywhere in the file when asked for, but a light bulb on every line would hide those of Python's own tools."""
    if (model := session.model_in(params.text_document.uri)) is None:
        return []
    is_near = params.range.start.line <= model.range.start.line <= params.range.end.line
    if not is_near and params.context.trigger_kind == types.CodeActionTriggerKind.Automatic:
        return []
    return [each for each in model.actions() if _is_wanted(each.kind or "", params)]


async def _actions(
    session: Session, document: Document, analysis: Analysis, standings: list[Standing], params: types.CodeActionParams
) -> list[types.CodeAction]:
    uri = document.uri
    selection = Span(analysis.text.offset(params.range.start), analysis.text.offset(params.range.end))
    touched = analysis.at(selection)
    actions: list[types.CodeAction | None] = []
    for standing in (each for each in standings if each.kernel in touched):
        if standing.offer and _is_wanted(Kind.APPLY, params):
            actions.append(await _apply(session, document, analysis, standing, params))
        if _is_wanted(Kind.QUICK_FIX, params):
            actions += _mends(session, document, analysis, standing)
            actions += await _quick_fixes(session, uri, analysis, standing, selection)
        actions += _commands(uri, standing)
        if _is_wanted(_workload_kind(standing, params), params):
            actions.append(await _workload(session, uri, analysis, standing, params))
    if len(analysis.kernels) > 1:
        title = f"Optimise all {len(analysis.kernels)} kernels in this file"
        actions.append(_command(title, Kind.FILE, Command.OPTIMIZE, {"uri": uri}))
    distinct = {(each.title, each.kind, repr(each.edit)): each for each in actions if each}  # overloads share commands
    return [action for action in distinct.values() if _is_wanted(action.kind or "", params)]


async def resolve(session: Session, action: types.CodeAction) -> types.CodeAction:
    """Builds the edit for the buffer as it is now. VS Code would apply a stale one, whatever its version."""
    if not isinstance(action.data, dict):
        return action
    uri = str(action.data.get("uri"))
    if action.kind != Kind.APPLY:
        action.edit = await _resolved_workload(session, uri, action.data.get("kernel"), action.data.get("line"))
        return action
    document = session.documents.get(uri)
    offers = [each for each in document.records if each.id == action.data.get("offer")] if document else []
    action.edit = await session.offers.edit(document, offers[0]) if document and offers else None
    if action.edit is None:
        raise refusal(STALE)
    return action


async def _apply(
    session: Session, document: Document, analysis: Analysis, standing: Standing, params: types.CodeActionParams
) -> types.CodeAction | None:
    offer, diagnostic = standing.offer, result_diagnostic(analysis, standing)
    assert offer and diagnostic
    data = {"uri": document.uri, "kernel": offer.name, "offer": offer.id}
    action = types.CodeAction(plain(apply_title(offer)), Kind.APPLY.value, [diagnostic], is_preferred=True, data=data)
    if _can_wait(session, params):
        return action
    if (edit := await session.offers.edit(document, offer)) is None:
        return None
    action.edit = None if _resolves_edits(session.editor.client_capabilities) else edit
    return action


def _mends(session: Session, document: Document, analysis: Analysis, standing: Standing) -> list[types.CodeAction]:
    """Brings the other files of a half-applied edit to the kernel's side."""
    if not (standing.tear and (diagnostic := tear_diagnostic(analysis, standing))):
        return []
    sides = [session.offers.side(document, each) for each in standing.tear.others]
    if any(session.text_at(each.path) != each.before for each in standing.tear.others):
        return []
    title, edit = plain(tear_title(standing.tear)), session.editor.edit(*(each.change for each in sides))
    return [types.CodeAction(title, Kind.QUICK_FIX.value, [diagnostic], is_preferred=True, edit=edit)]


async def _quick_fixes(
    session: Session, uri: str, analysis: Analysis, standing: Standing, selection: Span
) -> list[types.CodeAction]:
    return [
        types.CodeAction(
            plain(fix.title),
            Kind.QUICK_FIX.value,
            [hint_diagnostic(analysis, fix.hint)],
            is_preferred=fix.is_preferred or None,
            edit=session.editor.edit(Change(uri, analysis.version, fix.edits)),
        )
        for fix in await session.off_loop(fixes_at, analysis, standing.kernel, selection)
    ]


def _workload_kind(standing: Standing, params: types.CodeActionParams) -> Kind:
    return Kind.QUICK_FIX if standing.needs_input and not _is_wanted(Kind.WORKLOAD, params) else Kind.WORKLOAD


async def _workload(
    session: Session, uri: str, analysis: Analysis, standing: Standing, params: types.CodeActionParams
) -> types.CodeAction | None:
    kernel, is_asked = standing.kernel, bool(standing.lines_to_add)
    target = {"uri": uri, "kernel": kernel.name}
    action = types.CodeAction("", _workload_kind(standing, params).value, is_preferred=is_asked or None)
    if _can_wait(session, params) and not is_asked:
        if not may_lack_facts(kernel):
            return None
        action.data = target | {"line": analysis.text.position(kernel.name_span.start).line}
    elif edits := await annotations_for(session, analysis, standing):
        action.edit = session.editor.edit(annotation_change(session, uri, analysis, edits))
        is_asked = is_asked or bool((await session.inference(analysis, kernel)).missing)
    else:
        return None
    title = "Add what {} needs to run, to fill in" if is_asked else "Write the inferred @workload of {}, to edit"
    action.title = plain(title.format(kernel.name))
    if standing.needs_input and (diagnostic := result_diagnostic(analysis, standing)):
        action.diagnostics = [diagnostic]
    if session.editor.can("window.show_document.support") and not session.editor.takes_snippets:
        action.command = types.Command(action.title, Command.GO_TO_BLANK.value, arguments=[target])
    return action


async def _resolved_workload(session: Session, uri: str, name: object, line: object) -> types.WorkspaceEdit:
    while found := await session.standings(uri):
        analysis, standings = found
        named = [each for each in standings if each.kernel.name == name]
        if not named:
            break
        standing = max(named, key=lambda each: analysis.text.position(each.kernel.name_span.start).line == line)
        if not (edits := await annotations_for(session, analysis, standing)):
            raise refusal(await why_not_annotated(session, analysis, standing))
        if (document := session.documents.get(uri)) and document.buffer is analysis.buffer:
            return session.editor.edit(annotation_change(session, uri, analysis, edits))
    raise refusal("That kernel is no longer there.")


def _commands(uri: str, standing: Standing) -> Iterator[types.CodeAction]:
    name = standing.kernel.name
    kernel = {"uri": uri, "kernel": name}
    if standing.running:
        yield _command(f"Stop optimising {name}", Kind.CANCEL, Command.CANCEL, kernel)
    note = " (under way)" if standing.running else " again" if standing.record else ""
    yield _command(f"Optimise {name}{note}", Kind.OPTIMIZE, Command.OPTIMIZE, kernel)
    if not standing.running:
        yield _command(f"Optimise {name} with one technique...", Kind.TECHNIQUE, Command.CHOOSE_TECHNIQUE, kernel)
    if standing.record:
        yield _command(f"Show the report on {name}", Kind.REPORT, Command.SHOW_REPORT, kernel)
    if offer := standing.tear.record if standing.tear else standing.offer:
        yield _command(f"Discard the variant of {name}", Kind.DISCARD, Command.DISCARD, kernel | {"offer": offer.id})


def _command(title: str, kind: Kind, command: Command, argument: dict[str, str]) -> types.CodeAction:
    return types.CodeAction(title, kind.value, command=types.Command(title, command.value, arguments=[argument]))


def _is_wanted(kind: str, params: types.CodeActionParams) -> bool:
    only = params.context.only
    return not only or any(not each or f"{kind}.".startswith(f"{getattr(each, 'value', each)}.") for each in only)


def _can_wait(session: Session, params: types.CodeActionParams) -> bool:
    """Editors ask at each move of the cursor, when making an edit would take too long."""
    is_automatic = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
    return is_automatic and _resolves_edits(session.editor.client_capabilities)


def _resolves_edits(capabilities: types.ClientCapabilities) -> bool:
    actions = capabilities.text_document and capabilities.text_document.code_action
    return bool(
        actions and actions.data_support and actions.resolve_support and "edit" in actions.resolve_support.properties
    )
