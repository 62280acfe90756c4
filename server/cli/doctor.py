"""`modelblaster doctor`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.shipped import open_knowledge
from modelblaster.kb.summary import Selection, summarise
from modelblaster.server.cli.output import counted, print_json, say, say_rows
from modelblaster.server.settings import find_workspace, load_settings
from modelblaster.targets.capture.doctor import diagnose_capture
from modelblaster.targets.doctor import Finding, diagnose, diagnose_hosts
from modelblaster.targets.home import config_dir, knowledge_path


async def run(arguments: Namespace) -> int:
    findings = [*await diagnose(), *await diagnose_hosts(), *diagnose_capture(), *_settings(), await _knowledge()]
    if arguments.json:
        print_json({"findings": [asdict(each) for each in findings]})
        return 0
    for finding in findings:
        say(("ok  ", "green") if finding.ok else ("no  ", "yellow"), (finding.name, "bold"))
        say_rows([("", finding.detail), *([("", f"To fix: {finding.fix}")] if finding.fix else [])], indent=4)
    return 0


def _settings() -> list[Finding]:
    try:
        settings = load_settings(find_workspace(Path()))
    except InputError as error:
        return [Finding("settings", False, str(error), "correct that file")]
    path = config_dir() / "config.toml"
    detail = f"read from {path}" if path.exists() else f"the defaults; {path} would change them"
    return [
        Finding("settings", not settings.warnings, "; ".join(settings.warnings) or detail),
        _model(settings.llm, path),
    ]


def _model(endpoint: Endpoint | None, path: Path) -> Finding:
    """Nothing is sent, so this does not show that the endpoint answers."""
    name = "language model"
    if endpoint is None:
        return Finding(name, True, f"none, so nothing leaves this machine; an [llm] table in {path} would add one")
    if problem := endpoint.problem():
        return Finding(name, False, f"{endpoint.describe()} cannot be asked: {problem}", "set the variable to your key")
    return Finding(name, True, f"{endpoint.describe()}; it was not contacted")


async def _knowledge() -> Finding:
    try:
        async with open_knowledge(knowledge_path(), patience=5) as store:
            summary = await summarise(store, Selection(devices=0))
    except KnowledgeError as error:
        return Finding("knowledge base", False, str(error), "set MODELBLASTER_HOME to a folder that you can write to")
    detail = f"{counted(summary.outcomes, 'outcome')} in {summary.path}"
    return Finding("knowledge base", True, "; ".join([*store.warnings, detail]))
