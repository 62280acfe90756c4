"""`modelblaster model`: a faster PyTorch model, as a folder with a `ModelNew`."""

import asyncio
from argparse import Namespace
from dataclasses import replace

from modelblaster.engine.episode.results import Options, Status
from modelblaster.engine.model.formats.reading import read_problem
from modelblaster.engine.model.loop.optimize import choose_model_device, optimize_model
from modelblaster.engine.model.loop.results import DEFAULT_BUDGET, ModelResult
from modelblaster.engine.precision import Precision
from modelblaster.server.cli.inputs import settings_for
from modelblaster.server.cli.model_folder import is_folder_of_models, optimize_models
from modelblaster.server.cli.model_report import model_json, show_model
from modelblaster.server.cli.output import complain, print_json
from modelblaster.server.cli.progress import showing_progress
from modelblaster.server.cli.watching import refuse_batch_options
from modelblaster.server.settings import Settings, find_workspace
from modelblaster.targets.errors import DeviceError


async def run(arguments: Namespace) -> int:
    if is_folder_of_models(arguments.path):
        return await optimize_models(arguments, model_options)
    problem = read_problem(arguments.path, evaluating=arguments.eval, workload=arguments.workload)
    refuse_batch_options(arguments)
    settings = settings_for(find_workspace(arguments.path))
    options = model_options(arguments, settings)
    if options.llm and not options.llm.problem():
        complain(f"{options.llm.notice()}, and the model's operations and shapes; --no-llm sends nothing")
    failed = ModelResult(problem.name, Status.FAILED, precision=options.precision)
    results = [replace(failed, reason="it was interrupted before anything was confirmed", interrupted=True)]
    try:
        with showing_progress(options.budget) as show:
            device = await choose_model_device(arguments.device, settings.devices)
            results.append(await optimize_model(problem, device, options, arguments.out, show, results.append))
    except DeviceError as error:
        results.append(replace(failed, reason=str(error)))
    except asyncio.CancelledError:
        pass
    result = results[-1]
    if arguments.json:
        print_json({"file": str(arguments.path), **model_json(result)})
    else:
        show_model(result, is_cached=arguments.out is None)
    for warning in result.warnings:
        complain(warning)
    if arguments.out and result.folder not in (None, arguments.out):
        return 2  # as when `optimize` cannot write
    return int(result.status is Status.FAILED)


def model_options(arguments: Namespace, settings: Settings) -> Options:
    llm = None if arguments.no_llm else settings.llm
    budget = arguments.budget or DEFAULT_BUDGET
    return Options(budget, arguments.max_evals, arguments.seed, Precision(arguments.precision), llm=llm)
