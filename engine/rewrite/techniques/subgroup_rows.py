"""A work-group for each row, which merges its results in subgroups before it goes through local memory."""

from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.gpu.subgroups import FALLBACK, is_built_in
from modelblaster.engine.rewrite.gpu.sweeps import find_rows
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite
from modelblaster.engine.rewrite.techniques.share_rows import ShareRows
from modelblaster.targets.language import Language

_FEWEST_THREADS = 16
_STANDARDS = ("CL2.0", "CL3.0")


class SubgroupRows(ShareRows):
    """As `share-rows`, with one row to a work-group. Sums, extremes and their positions merge by `sub_group_reduce`.

    It is right for any subgroup size. Other operators still go through local memory.
    """

    name = "subgroup-rows"
    summary = "A work-group shares each row, and merges its results with subgroup reductions"
    languages = frozenset({Language.OPENCL})
    subgroups = True

    def space(self, context: Context) -> Sequence[Params]:
        _check(context)
        fewest = max(_FEWEST_THREADS, context.device.warp // 4)
        settings = [{**each, "rows": 1} for each in super().space(context) if each["threads"] >= fewest]
        if not settings:
            raise DeclinedError("its rows are too short to fill a subgroup")
        return settings

    def apply(self, context: Context, params: Params) -> Rewrite:
        _check(context)
        if params["rows"] != 1:
            raise DeclinedError("a subgroup could straddle two rows of one work-group")
        rewrite = super().apply(context, params)
        rewrite = replace(rewrite, note=f"{rewrite.note} They merge by subgroup reductions.")
        if not (flag := _missing_flag(context)):
            return replace(rewrite, preamble=(*rewrite.preamble, FALLBACK))
        return replace(
            rewrite,
            preamble=(*rewrite.preamble, f"// @build {flag}\n{FALLBACK}"),
            assumptions=(*rewrite.assumptions, f"the host builds with {flag}; without, it is right but may be slow"),
        )


def _check(context: Context) -> None:
    if "subgroups" not in context.device.features:
        raise DeclinedError("the device has no OpenCL subgroups")
    sweeps = find_rows(context).sweeps
    if not any(sweep.reductions and all(map(is_built_in, sweep.reductions)) for sweep in sweeps):
        raise DeclinedError("subgroups reduce only sums and extremes, of 32 or 64 bits")


def _missing_flag(context: Context) -> str | None:
    """Compilers default to OpenCL C 1.2, where only Intel's extension has subgroups. The author's choice stands."""
    features, flags = context.device.features, context.subject.build_flags
    if "cl_intel_subgroups" in features or any(flag.startswith("-cl-std") for flag in flags):
        return None
    standards = _STANDARDS if "cl_khr_subgroups" in features else _STANDARDS[1:]
    return next((f"-cl-std={each}" for each in standards if each in features), None)


TECHNIQUE = SubgroupRows()
