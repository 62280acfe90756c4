"""`modelblaster optimize`: an episode for each kernel of a file, or of each file in a folder."""

import asyncio
from argparse import Namespace

from modelblaster.engine.episode.session import FileResult, optimize_text
from modelblaster.server.batch.job import Kind, Listener
from modelblaster.server.cli.destinations import Destinations
from modelblaster.server.cli.inputs import Input, naming, open_input
from modelblaster.server.cli.orders import FileOrder, Searched, order_for
from modelblaster.server.cli.outcome import Outcome, outcome_json, report, settle, with_failures
from modelblaster.server.cli.output import print_json
from modelblaster.server.cli.watching import forget_notices, refuse_batch_options, watching
from modelblaster.server.cli.writing import check_writable
from modelblaster.targets.errors import DeviceError


async def run(arguments: Namespace) -> int:
    forget_notices()
    places = Destinations(arguments.path, arguments.out, arguments.in_place)
    if arguments.path.is_dir():
        from modelblaster.server.cli.optimize_folder import optimize_folder  # loads what one file does without

        return await optimize_folder(KIND, places, arguments)
    file = open_input(arguments.path)
    refuse_batch_options(arguments)
    if target := places.target(file.source.path):
        check_writable(target)
    outcome = await _episodes(file, order_for(file, places, arguments))
    settle(outcome, file, places)
    report(outcome, arguments)
    if arguments.json:
        print_json(outcome_json(outcome, arguments))
    return 2 if outcome.error else int(not outcome.is_fine)


async def _episodes(file: Input, order: FileOrder) -> Outcome:
    so_far = [Searched(order.text, FileResult(None, [], order.text))]
    try:
        with watching(order.options) as watch:
            return Outcome(order.path, (await _search(order, None, Listener(watch, so_far.append))).found)
    except asyncio.CancelledError:
        return Outcome(order.path, so_far[-1].found, interrupted=True)
    except DeviceError as error:
        return Outcome(order.path, with_failures(so_far[-1].found, file, order.kernel, str(error)))


async def _search(order: FileOrder, earlier: Searched | None, listener: Listener[Searched]) -> Searched:
    with naming(order.path):
        found = await optimize_text(
            order.text,
            order.path,
            kernel=order.kernel,
            device=order.device,
            options=order.options,
            workspace=order.workspace,
            build_flags=order.flags,
            opened=order.opened,
            may_edit=order.may_edit,
            on_progress=listener.on_progress,
            on_result=lambda so_far: listener.on_result(Searched(order.text, so_far)),
            earlier=earlier.found if earlier else None,
        )
    return Searched(order.text, found)


KIND = Kind("optimize", FileOrder, Searched, _search)
