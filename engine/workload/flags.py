"""The compiler flags that a file or a workspace may ask for. Either may come from a stranger."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.syntax.headers import HEADER_SUFFIXES
from modelblaster.engine.workload.expression import MalformedError
from modelblaster.engine.workload.files import Folders
from modelblaster.engine.workload.lines import lines_in
from modelblaster.targets.language import Language

# OpenCL takes its flags as one string, so a value may hold nothing that could end it and start another flag.
_MACRO = re.compile(r"-D[A-Za-z_]\w*(=[\w.+\-*/%()<>&|^~!?:,=]*)?|-U[A-Za-z_]\w*", re.ASCII)
_OPTIONS = {
    Language.CUDA: re.compile(
        r"--?(std=c\+\+(11|14|17|20)|use_fast_math|(fmad|ftz|prec-div|prec-sqrt)=(true|false)|maxrregcount=[0-9]{1,3}"
        r"|restrict|extra-device-vectorization)"
    ),
    Language.OPENCL: re.compile(
        r"-cl-(std=CL[1-3]\.[0-2]|mad-enable|no-signed-zeros|unsafe-math-optimizations|finite-math-only"
        r"|fast-relaxed-math|denorms-are-zero|single-precision-constant|fp32-correctly-rounded-divide-sqrt"
        r"|uniform-work-group-size)"
    ),
    Language.RVV: re.compile(r"-std=(c|gnu)(99|11|17|23)|-ffast-math|-ffp-contract=(on|off|fast)"),
}
_IMPLIED = re.compile(r"-O[23]|-w|-Wall|-Wextra|-lineinfo")  # they change nothing about how we build


def allowed_flags(words: Iterable[str], language: Language | None, folders: Folders) -> list[str]:
    """One word for each flag, with include folders made absolute. `None` allows the flags of every language."""
    options = [_OPTIONS[language]] if language else list(_OPTIONS.values())
    flags = []
    remaining = iter(words)
    for word in remaining:
        flag = word + next(remaining, "") if word in ("-D", "-U", "-I") else word
        flag = f"-include={next(remaining, '')}" if word == "-include" else flag
        if flag.startswith("-I") and flag != "-I":
            flags.append(f"-I{folders.resolve(flag[2:])}")
        elif flag.startswith("-include="):
            flags.append(f"-include={_header(flag.partition('=')[2], folders)}")
        elif _MACRO.fullmatch(flag) or any(option.fullmatch(flag) for option in options):
            flags.append(flag)
        elif not _IMPLIED.fullmatch(flag):
            raise MalformedError(
                f"the flag `{flag[:60]}` is not allowed; -DNAME=VALUE (without spaces or quotes), -U, -I, "
                "-include, the language standard and the maths options are"
            )
    return flags


def _header(name: str, folders: Folders) -> Path:
    if not (path := folders.resolve(name)).is_file() or path.suffix.lower() not in HEADER_SUFFIXES:
        raise MalformedError(f"`{name[:60]}`, after -include, is not a source file")
    return path


def workspace_flags(words: Iterable[str], workspace: Path) -> tuple[str, ...]:
    try:
        return tuple(allowed_flags(words, None, Folders(workspace, workspace)))
    except MalformedError as error:
        raise InputError(str(error)) from None


def flags_for(text: str, language: Language, folders: Folders, inherited: Iterable[str] = ()) -> tuple[str, ...]:
    """The inherited flags that this language has, then those of every `@build` line: they hold for the whole file."""
    try:
        flags = [flag for flag in allowed_flags(inherited, None, folders) if _applies(flag, language)]
    except MalformedError as error:
        raise InputError(str(error)) from None
    for line in lines_in(text):
        if line.tag == "build":
            with line.blamed():
                flags += allowed_flags(_split(line.text), language, folders)
    return tuple({_setting(flag): flag for flag in flags}.values())


def defines_of(flags: Iterable[str]) -> dict[str, str]:
    """The macros that allowed flags define, for reading a file as its compiler will."""
    last = {_setting(flag): flag for flag in flags}
    parts = (flag[2:].partition("=") for flag in last.values() if flag.startswith("-D"))
    return {name: value if equals else "1" for name, equals, value in parts}


def _applies(flag: str, language: Language) -> bool:
    return flag.startswith(("-D", "-U", "-I", "-include=")) or bool(_OPTIONS[language].fullmatch(flag))


def _setting(flag: str) -> str:
    """What a flag sets, so that a later one replaces an earlier one."""
    return flag if flag.startswith(("-I", "-include=")) else re.sub("^-U", "-D", flag).partition("=")[0]


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text.partition(" //")[0])
    except ValueError as error:
        raise MalformedError(str(error).lower()) from None
