"""What to ask for when a kernel needs a macro that only its build defines."""

import re
import shlex
from collections.abc import Collection, Mapping

from modelblaster.engine.errors import RECORD, NeedsInputError
from modelblaster.engine.ir.expressions import Call
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import find
from modelblaster.engine.project.companions import companions
from modelblaster.engine.project.recipes import macros_passed
from modelblaster.engine.workload.builds import element_switch, missing_switch, switch_past_error
from modelblaster.engine.workload.evidence import Evidence
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_BUILT_IN = re.compile(
    r"_|(CL|CUDA\w*|CUB|FLT|DBL|HALF|M|FP|HUGE|SIZE|[SU]?(CHAR|SHRT|INT\d*|L?LONG))_|(NULL|MAXFLOAT)$"
)
_OWN_HEADER = re.compile(r'#\s*include\s*"')


def ask_for_macros(evidence: Evidence) -> None:
    """Only where no header can be defining the name. In any other case the compiler has the last word."""
    unit, kernel, flags = evidence.unit, evidence.kernel, tuple(evidence.flags)
    missing = [name for name in sorted(kernel.undefined) if _is_like_a_macro(name)]
    may_be_part = unit.language is Language.OPENCL and not (missing and all(map(evidence.macro, missing)))
    if may_be_part and evidence.workspace and (files := companions(unit, kernel, evidence.workspace, flags)):
        fact = f"it uses names that {' and '.join(files)} {'defines' if len(files) == 1 else 'define'}"
        line = shlex.join(["build", *(word for each in files for word in ("-include", each))])
        raise NeedsInputError.asking(fact, kernel.name, line)
    called = (each.name for each in find(kernel.body, Call) if each.op is None and unit.language is not Language.CUDA)
    if error := _for_switch(evidence, {*(missing if unit.language is Language.CUDA else kernel.undefined), *called}):
        raise error
    if unit.language is Language.RVV and (misfit := element_switch(unit, kernel, flags)):
        fact = f"its intrinsics take other elements than `{misfit[0]}` is without {misfit[1]}"
        raise NeedsInputError.asking(fact, kernel.name, f"build -D{misfit[1]}")
    if missing and (not _OWN_HEADER.search(unit.text) or _passed(evidence).keys() >= set(missing)):
        raise _for_values(evidence, missing)
    if untyped := [each for each in kernel.params if not each.type.stored_bytes and _unset(evidence)]:
        fact = f"the type of `{untyped[0].id}` depends on macros that come from the host"
        raise NeedsInputError.asking(fact, kernel.name, _build_line(_unset(evidence)), otherwise=RECORD)
    if switches := switch_past_error(unit, kernel, flags):
        fact = f"the file stops with #error unless the build sets a macro such as {' or '.join(switches[:3])}"
        raise NeedsInputError.asking(fact, kernel.name, f"build -D{switches[0]}")


def for_undefined(evidence: Evidence, name: str) -> NeedsInputError | None:
    """For a name that the compiler has missed."""
    return _for_switch(evidence, [name]) or (_for_values(evidence, [name]) if _is_like_a_macro(name) else None)


def asleep(kernel: Kernel) -> NeedsInputError:
    if any(each.startswith("-D__CUDA_ARCH__") for each in kernel.needs):
        return NeedsInputError(
            f"`{kernel.name}` is in an #if branch for other GPUs; files are read with __CUDA_ARCH__ as 900"
        )
    fact = f"`{kernel.name}` is in an #if branch that is taken only with a macro from the host"
    return NeedsInputError.asking(fact, kernel.name, " ".join(["build", *kernel.needs]))


def _is_like_a_macro(name: str) -> bool:
    return name.isupper() and not _BUILT_IN.match(name)


def _for_switch(evidence: Evidence, names: Collection[str]) -> NeedsInputError | None:
    if not (found := missing_switch(evidence.unit, evidence.kernel, tuple(evidence.flags), names)):
        return None
    name, (first, *others) = found
    fact = f"`{name}` is defined only if the build sets a macro such as {' or '.join([first, *others[:2]])}"
    return NeedsInputError.asking(fact, evidence.kernel.name, f"build -D{first}")


def _for_values(evidence: Evidence, missing: list[str]) -> NeedsInputError:
    fact = f"{', '.join(missing)} {'comes' if len(missing) == 1 else 'come'} from the host, not from this file"
    passed = _passed(evidence)
    line = _build_line({name: passed.get(name, "VALUE") for name in missing} | _unset(evidence))
    return NeedsInputError.asking(fact, evidence.kernel.name, line, otherwise=RECORD)


def _passed(evidence: Evidence) -> dict[str, str]:
    path, workspace = evidence.unit.path, evidence.workspace
    return macros_passed(path, workspace) if path and workspace else {}


def _unset(evidence: Evidence) -> dict[str, str]:
    """The host's macros that the file is not built with here."""
    return {name: value for name, value in evidence.macros.items() if name not in defines_of(evidence.flags)}


def _build_line(macros: Mapping[str, str]) -> str:
    return " ".join(["build", *(f"-D{name}={value}".removesuffix("=") for name, value in macros.items())])
