"""`modelblaster check`: performance hints, from the source alone."""

import json
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict
from functools import cache

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.hints.check import check_kernel, review
from modelblaster.engine.hints.manual import audience, explain, manual
from modelblaster.engine.hints.registry import not_a_rule, rules, rules_by_name
from modelblaster.engine.hints.rule import Hint, Severity
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.dormant import with_dormant
from modelblaster.engine.syntax.source import EmptyFileError
from modelblaster.engine.workload.lines import lines_of
from modelblaster.server.cli.checked import Checked
from modelblaster.server.cli.excerpts import show
from modelblaster.server.cli.inputs import Input, kernel_files, named, open_input
from modelblaster.server.cli.output import complain, print_json, say_table
from modelblaster.server.cli.sarif import sarif_log
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

_FAILING = {"never": (), "warning": (Severity.WARNING,), "information": (Severity.WARNING, Severity.INFORMATION)}


def run(arguments: Namespace) -> int:
    if arguments.explain is not None:
        return _explain(arguments.explain)
    _validate(arguments)
    files, is_unread = _check_all(arguments)
    for problem in (problem for file in files for problem in file.problems):
        complain(problem)
    if arguments.sarif:
        arguments.sarif.write_text(json.dumps(sarif_log(files), indent=2) + "\n")
    if arguments.json or arguments.format == "json":
        print_json({"files": [_as_json(file) for file in files]})
    elif arguments.format == "sarif":
        print(json.dumps(sarif_log(files), indent=2))
    else:
        show(files, concise=arguments.format == "concise")
    fails = any(hint.severity in _FAILING[arguments.fail_on] for file in files for hint in file.hints)
    return 2 if is_unread else int(fails)


def _validate(arguments: Namespace) -> None:
    if not arguments.paths:
        raise InputError("the following arguments are required: PATH (see `modelblaster check --help`)")
    if arguments.json and arguments.format not in (None, "json"):
        raise InputError(f"--json is not allowed with --format {arguments.format}")
    for name in (*arguments.disable, *arguments.only):
        if why := not_a_rule(name):
            raise InputError(why)
    if arguments.sarif and arguments.sarif.suffix.lower() not in (".sarif", ".json"):  # it may be a kernel's name
        raise InputError(f"--sarif needs the name of a .sarif or .json file to write, not {arguments.sarif}")


def _explain(name: str) -> int:
    if not name:
        say_table(["Rule", "For", "Finds"], [[rule.name, audience(rule), rule.what] for rule in rules()])
    elif name == "all":
        print(manual(rules()), end="")
    elif why := not_a_rule(name):
        raise InputError(why)
    else:
        print(f"# {name}\n\n{explain(rules_by_name()[name])}")
    return 0


def _check_all(arguments: Namespace) -> tuple[list[Checked], bool]:
    """A bad file stops no other. It is an error if it was named, and not if it was only found in a folder."""
    files: list[Checked] = []
    is_unread = False
    for given in arguments.paths:
        for path in kernel_files(given) if given.is_dir() else [given]:
            try:
                files.append(_check(open_input(path, lenient=True), arguments))
            except EmptyFileError:
                files.append(Checked(path))
            except InputError as error:
                if arguments.paths == [path]:
                    raise
                files.append(Checked(path, problems=[str(error)]))
                is_unread |= path == given
    if arguments.kernel:
        files = [file for file in files if file.kernels or file.problems]
        if not files:
            raise InputError(f"there is no kernel `{arguments.kernel}` in {', '.join(map(str, arguments.paths))}")
    return files, is_unread


def _check(file: Input, arguments: Namespace) -> Checked:
    if file.language is None:
        return Checked(file.source.path)
    unit = with_dormant(file.read(), file.flags)
    device = file.device(arguments.device)
    kind = _kind_of(file.language, device)
    kernels = named(unit, arguments.kernel)
    others = rules_by_name().keys() - arguments.only if arguments.only else file.settings.disabled_hints
    found = (hint for kernel in kernels for hint in check_kernel(unit, kernel, kind))
    hints = review(found, unit.text, unit.language, kind, device, {*others, *arguments.disable})
    problems = dict.fromkeys(filter(None, (_annotation_fault(file, unit, each, kind) for each in kernels)))
    return Checked(file.source.path, unit, kind, [each.name for each in kernels], hints, list(problems))


@cache
def _kind_of(language: Language, device: str | None) -> DeviceKind:
    if language is not Language.OPENCL or device is None:
        return DeviceKind.CPU if language is Language.RVV else DeviceKind.GPU
    import asyncio

    from modelblaster.targets.discovery import choose_device, kind_of_id
    from modelblaster.targets.errors import DeviceError

    with suppress(DeviceError):
        if kind := kind_of_id(device):
            return kind
        if device.startswith(f"{Language.OPENCL}:") or device == Language.OPENCL:  # a host is never contacted
            return asyncio.run(choose_device(Language.OPENCL, device)).kind
    return DeviceKind.GPU


def _annotation_fault(file: Input, unit: Unit, kernel: Kernel, kind: DeviceKind) -> str | None:
    if not lines_of(unit, kernel):
        return None
    from modelblaster.engine.workload.subject import make_subject

    try:
        with suppress(NeedsInputError):
            make_subject(unit, kernel, kind, file.workspace, file.flags)
    except InputError as error:
        return f"{file.source.path}: {error}"
    return None


def _as_json(file: Checked) -> dict[str, object]:
    hints = [_hint_as_json(file, hint) for hint in file.hints]
    return {"file": str(file.path), "kernels": file.kernels, "hints": hints, "problems": file.problems}


def _hint_as_json(file: Checked, hint: Hint) -> dict[str, object]:
    def place(start: int, end: int) -> dict[str, object]:
        keys = "line", "column", "end_line", "end_column"
        return dict(zip(keys, (*file.position(start), *file.position(end)), strict=True))

    fixes = [
        {"title": fix.title, "edits": [place(*patch.span) | {"text": patch.text} for patch in fix.patches]}
        for fix in file.fixes(hint)
    ]
    return {
        "rule": hint.rule,
        "kernel": hint.kernel,
        **place(*hint.span),
        "severity": hint.severity,
        "message": hint.text,
        "evidence": asdict(hint.evidence) if hint.evidence and hint.evidence.tries else None,
        "fixes": fixes,
    }
