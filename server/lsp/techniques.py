"""Which techniques apply to a kernel on its device. This runs in an episode's process."""

from contextlib import suppress

from modelblaster.engine.errors import InputError
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.project.launchers import with_launchers
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.syntax.source import language_of
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.subject import make_subject
from modelblaster.server.lsp.footprint import name_of
from modelblaster.server.lsp.wire import Request
from modelblaster.targets.discovery import choose_device


async def applicable(request: Request) -> dict[str, str]:
    """Their summaries, by name."""
    language, flags = language_of(request.path, request.text), request.build_flags
    assert language
    unit = read_unit(request.text, language, request.path, defines_of(flags), flags)
    unit = with_launchers(unit, request.workspace, flags, request.opened)
    kernel = next((each for each in unit.kernels if name_of(each) == request.kernel), None)
    if kernel is None:
        raise InputError(f"{request.path.name} has no complete kernel `{request.kernel}`")
    device = await choose_device(language, request.device)
    context = Context(make_subject(unit, kernel, device.kind, request.workspace, flags), device)
    found = {}
    for technique in (each for each in techniques().values() if each.suits(device)):
        with suppress(DeclinedError):
            if technique.space(context):
                found[technique.name] = technique.summary
    return found
