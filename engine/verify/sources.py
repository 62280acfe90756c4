"""The text that a device compiler is given for a subject."""

import re

from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.syntax.isolation import isolated
from modelblaster.engine.verify.excerpt import Excerpt, excerpt
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Source
from modelblaster.targets.rvv import thunks

_CPLUSPLUS = frozenset({".cc", ".cpp", ".cxx", ".hpp"})
_OF_NUMBERS = re.compile(r"^#include *(<(?:cuda_fp\d+|cuda_bf16|cuComplex|math_constants)\.h>)", re.MULTILINE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def entries_of(subject: Subject) -> tuple[str, ...]:
    return tuple(dict.fromkeys(case.entry for case in subject.cases))


def source_of(subject: Subject) -> Source:
    unit, kernel = subject.unit, subject.kernel
    flags = tuple(flag for flag in subject.build_flags if not flag.startswith("-include="))
    text = "".join(f'#include "{name}"\n#line 1\n' for name in unit.forced) + _text_of(subject)
    if unit.language is Language.CUDA and re.search("<.*(half|bfloat16)", " ".join(entries_of(subject))):
        text = f"#include <cuda_bf16.h>\n#line 1\n{text}"  # only host code may have named the type
    text = "".join(f"#include {name}\n#line 1\n" for name in _from_includers(unit)) + text
    if unit.language is not Language.RVV:
        return Source(text, (*entries_of(subject), *(f"&{each.name}" for each in kernel.symbols)), flags, unit.headers)
    params = [
        thunks.POINTER if each.type.depth else thunks.C_TYPES.get(each.type.scalar, "int") for each in kernel.params
    ]
    returns = thunks.POINTER if kernel.returns.depth else thunks.C_TYPES.get(returned(subject) or "")
    flags += (thunks.CPLUSPLUS,) if unit.path and unit.path.suffix.lower() in _CPLUSPLUS else ()
    entry = thunks.entry(kernel.qualified_name or kernel.name, params, returns)
    return Source(text, (entry,), flags, unit.headers)


def _from_includers(unit: Unit) -> list[str]:
    """The toolkit's headers that a file of kernels may take for granted, as every file that includes it has them."""
    above = (each.text.partition(unit.path.name)[0] for each in unit.launchers if each.is_outermost and unit.path)
    own = [set(_OF_NUMBERS.findall(text)) for text in above]
    return sorted(set.intersection(*own)) if own else []


def returned(subject: Subject) -> str | None:
    """The scalar type in which the function's result is compared, if it has one."""
    of = subject.kernel.returns
    if subject.unit.language is not Language.RVV or (of.scalar is Scalar.VOID and not of.depth):
        return None
    return Scalar.I64 if of.depth or of.scalar is Scalar.UNKNOWN else of.scalar


def _text_of(subject: Subject) -> str:
    unit = subject.unit
    if unit.language is Language.RVV:
        return excerpt_of(subject).text
    named = re.findall(r"\w+", " ".join(entries_of(subject)))  # a template's arguments too
    return isolated(unit.device_text or unit.text, unit.parts, unit.headers, subject.kernel.name, *named)


def excerpt_of(subject: Subject) -> Excerpt:
    return excerpt(subject.unit.text, subject.kernel.name, subject.unit.path, subject.build_flags)


def code_of(subject: Subject) -> str:
    """Its device code, without comments."""
    return _COMMENT.sub(" ", _text_of(subject))
