"""The command line's grammar."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from modelblaster.engine.errors import InputError
from modelblaster.engine.precision import Precision
from modelblaster.server.cli.kb_arguments import add_kb

_DEVICE_IDS = "cuda:N, opencl:cpu, opencl:gpu, opencl:PLATFORM.DEVICE, rvv:CORE, HOST or HOST/ID"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version("modelblaster"))
        parser.exit()


def _number(kind: Callable[[str], float], accepts: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            if accepts(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return convert


def _device(text: str) -> str:
    from modelblaster.targets.discovery import fault_in_id

    if fault := fault_in_id(text):
        raise argparse.ArgumentTypeError(fault)
    return text


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMG])i?)?B?", text, re.ASCII | re.IGNORECASE)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 500K, 50M or 2G")
    return min(int(float(match[1]) * 1024 ** " KMG".index((match[2] or " ").upper())), 1 << 50)


_SHARED: dict[str, dict[str, Any]] = {
    "json": {"action": "store_true", "help": "print one JSON document and nothing else"},
    "kernel": {"metavar": "NAME", "help": "only this kernel"},
    "device": {"metavar": "ID", "type": _device, "help": f"{_DEVICE_IDS} (default: the configured or the best one)"},
    "budget": {
        "metavar": "SECONDS",
        "type": _number(float, lambda value: 0 < value < math.inf, "a number of seconds above 0"),
        "help": "wall time for each kernel or model, confirmation included (default: 60, for a model 300)",
    },
    "max-evals": {
        "metavar": "N",
        "type": _number(int, lambda value: value >= 0, "a whole number of 0 or more"),
        "help": "try at most N candidates for each kernel",
    },
    "seed": {
        "metavar": "N",
        "type": _number(int, lambda value: 0 <= value < 2**63, "a whole number from 0 to 2^63 - 1"),
        "help": "for the random inputs (default: a fresh one)",
    },
    "precision": {
        "choices": list(map(str, Precision)),
        "help": "relaxed allows TF32, half and fast intrinsics (default: strict)",
    },
}
_DEFAULTS = dict.fromkeys(name.replace("-", "_") for name in _SHARED) | {"budget": 60.0, "precision": "strict"}


def _command(commands: Any, name: str, summary: str, shown: str = "") -> argparse.ArgumentParser:
    """Every command accepts the shared options, so a script can pass one set to all. `shown` are those it uses."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=summary[0].upper() + summary[1:] + ".", allow_abbrev=False
    )
    for option, details in _SHARED.items():
        hidden: dict[str, Any] = {} if option in shown.split() else {"help": argparse.SUPPRESS}
        parser.add_argument(f"--{option}", default=argparse.SUPPRESS, **(details | hidden))
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="modelblaster",
        description="Shows why a CUDA, OpenCL or RVV kernel is slow, and finds a faster one, checked against it.",
        epilog="To start: modelblaster optimize kernel.cl",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands", required=True)

    _add_check(_command(commands, "check", "show performance hints; runs no kernel", "json kernel device"))

    optimize = _command(commands, "optimize", "find a verified faster kernel and print the diff", " ".join(_SHARED))
    optimize.add_argument("path", metavar="PATH", type=Path, help="a kernel file, or a folder to search")
    optimize.add_argument("--technique", metavar="NAME", help="try only this technique (default: all that apply)")
    optimize.add_argument("--no-llm", action="store_true", help="do not use the language model in your settings")
    output = optimize.add_mutually_exclusive_group()
    output.add_argument("--out", metavar="FILE", type=Path, help="write the result here (a folder, for a folder)")
    output.add_argument("--in-place", action="store_true", help="write the result over the file")
    _add_batch(optimize)

    verify = _command(
        commands,
        "verify",
        "say whether a candidate is the same function, and how much faster",
        "json kernel device budget seed precision",
    )
    verify.add_argument("original", metavar="ORIGINAL", type=Path, help="the file whose kernels are right")
    verify.add_argument("candidate", metavar="CANDIDATE", type=Path, help="the file to hold against it")
    verify.add_argument("--entry", metavar="NAME", help="the candidate's kernel, if its name does not tell")

    shown = "json device budget max-evals seed precision"
    _add_model(_command(commands, "model", "write a verified faster version of a PyTorch model", shown))

    _add_capture(_command(commands, "capture", "run your program, and record its launches as workloads", "json kernel"))

    serve = _command(commands, "serve", "run the language server on standard input and output")
    serve.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # editors add it unasked
    _add_devices(
        _command(commands, "devices", "list the devices that can run kernels, probe them, or add a host", "json")
    )
    _command(commands, "doctor", "say what works, what is missing and how to install it", "json")
    add_kb(_command(commands, "kb", "show, export, import or reset the knowledge base", "json"), _command)
    return parser.parse_args(argv, argparse.Namespace(**_DEFAULTS))


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "path",
        metavar="PATH",
        type=Path,
        help="a file with Model and get_inputs, an exported .pt2, a SOL-ExecBench problem, or a folder of any of those",
    )
    add("--out", metavar="DIR", type=Path, help="write model_new.py and its kernels here (default: in the cache)")
    add("--eval", action="store_true", help="call eval() on the model first (default: leave it as constructed)")
    add(
        "--workload",
        metavar="N",
        default=0,
        type=_SHARED["max-evals"]["type"],
        help="which of a SOL-ExecBench problem's workloads, counted from 0 (default: 0)",
    )
    add("--no-llm", action="store_true", help="do not use the language model in your settings")
    _add_batch(parser)
    parser.set_defaults(budget=None)


def _add_batch(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for a folder").add_argument
    add(
        "--ray",
        metavar="ADDRESS",
        nargs="?",
        const="",
        help="spread the files over this Ray cluster's devices (alone: RAY_ADDRESS, or else this machine's devices)",
    )
    add("--patch", metavar="FILE", type=Path, help="also write all the edits to this file, as one patch")
    add("--no-resume", action="store_true", help="start afresh, even if this batch was interrupted")


def _add_check(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    names: dict[str, Any] = {"metavar": "RULES", "action": "extend", "type": lambda text: re.findall(r"[^,\s]+", text)}
    add("paths", metavar="PATH", nargs="*", type=Path, help="a kernel file, or a folder to search")
    add("--format", choices=["full", "concise", "json", "sarif"], help="default: full, with source excerpts")
    add("--sarif", metavar="FILE", type=Path, help="also write the hints to this SARIF file")
    add(
        "--fail-on",
        choices=["warning", "information", "never"],
        default="never",
        help="exit 1 if there is a hint of this severity or above (default: never)",
    )
    add("--disable", default=[], help="leave out these rules, separated by commas", **names)
    add("--only", default=[], help="use only these rules, even if the settings disable them", **names)
    add("--explain", metavar="RULE", nargs="?", const="", help="describe a rule, or `all`; alone, list them")


def _add_capture(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- PROGRAM [ARGUMENT ...]"
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.add_argument(
        "--max-size",
        metavar="SIZE",
        type=_size,
        default="256M",
        help="keep at most this much of the buffers' contents, such as 0, 50M or 2G (default: 256M)",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="run nothing, and show the stored captures")
    instead.add_argument("--forget", metavar="ID", help="run nothing, and delete this capture, or `all`")


def _add_devices(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="[ACTION]", title="actions")
    summary = "measure caches, local memory, strides and atomics, and ask the compiler what it has"
    _command(actions, "probe", summary, "json device")
    add = _command(actions, "add", "put the worker on another machine, and list its devices", "json")
    add.add_argument("name", metavar="NAME", help="what to call it, as in --device NAME")
    add.add_argument("url", metavar="URL", help="ssh://[USER@]HOST[:PORT], or adb://SERIAL")
    add.add_argument("--python", metavar="PATH", help="over SSH: the Python to use there (default: one is sought)")
    add.add_argument("--ndk", metavar="FOLDER", help="for a phone: the Android NDK (default: one is sought)")
    remove = _command(actions, "remove", "forget a host, and delete what was put there", "json")
    remove.add_argument("name", metavar="NAME", help="as it was added")
