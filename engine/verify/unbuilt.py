"""Why an original does not compile, in terms of what its author can do."""

import re

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.verify.results import UnverifiableError
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.evidence import Evidence
from modelblaster.engine.workload.macros import for_undefined
from modelblaster.targets.language import Language

_KERNEL = re.compile(r"\b(?:__kernel|kernel|__global__)\b[^;{}]*?\bvoid\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)")
_UNDEFINED = re.compile(r"""identifier "(\w+)" is undefined|undeclared identifier '(\w+)'""")
_UNRESOLVED = re.compile(r"Unresolved extern function '(?:_Z(\d+))?(\w+)'")


def not_built(subject: Subject, error: str) -> NeedsInputError | UnverifiableError:
    if undefined := _UNDEFINED.search(error):
        evidence = Evidence(subject.unit, subject.kernel, subject.workspace, subject.build_flags)
        if asked := for_undefined(evidence, undefined[1] or undefined[2]):
            return asked
    if called := _UNRESOLVED.search(error):
        name = called[2][: int(called[1])] if called[1] else called[2]
        return UnverifiableError(f"it calls `{name}`, which another file defines, so it cannot be built on its own")
    return UnverifiableError(_why(subject, error))


def _why(subject: Subject, error: str) -> str:
    """The fault may lie in another kernel, if this one calls it or a header or a macro names it."""
    if subject.unit.language is Language.RVV and (records := subject.kernel.records):
        return f"`{records[0].id}` is a struct that is passed by value, which RVV devices cannot do; pass a pointer"
    unit, own = subject.unit, subject.kernel.name
    if line := re.match(r"line (\d+):", error):
        above = "\n".join(unit.text.split("\n")[: int(line[1])])
        name = [own, *_KERNEL.findall(code_only(above))][-1]
        ends = [each.span.end for each in unit.kernels if each.name == name]
        if name != own and (not ends or above.rfind("\n") < max(ends)):
            return f"`{name}`, in the same file, does not compile; mend it or comment it out: {error}"
    return f"the original does not compile: {error}"
