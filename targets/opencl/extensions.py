"""Which extension a failed build most likely needed. The compiler only names the first word that it does not know."""

import re
from collections.abc import Collection

_PROSE = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*#[^\n]*", re.DOTALL | re.MULTILINE)
# What the code has, what the error then says, and the extensions of which any would do.
_NEEDS = (
    (r"\bdot_(acc_sat|4x8packed)", r"'dot_", ("cl_khr_integer_dot_product",)),
    (r"\b(get_)?(num_|max_)?sub_group", r"sub_group", ("cl_khr_subgroups", "cl_intel_subgroups")),
    (r"\b(convert_|as_)?half\d*\b", r"half|ambiguous", ("cl_khr_fp16",)),
    (r"\bdouble\d*\b", r"double", ("cl_khr_fp64",)),
)


def lacking(text: str, error: str, offered: Collection[str]) -> str | None:
    code = _PROSE.sub(" ", text)
    for use, complaint, names in _NEEDS:
        if re.search(use, code) and re.search(complaint, error) and not any(each in offered for each in names):
            return names[0]
    return None
