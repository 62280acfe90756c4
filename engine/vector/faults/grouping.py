"""Whether a function could use longer or shorter register groups."""

from collections.abc import Sequence
from fractions import Fraction

from modelblaster.engine.ir.effects import declared, root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.statements import Declare
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.vector.faults.flow import Flow, Site
from modelblaster.engine.vector.faults.pressure import REGISTERS, Pressure
from modelblaster.engine.vector.mnemonics import INDEXED

_NUMBERING = ("vid", "viota", "vrgather")


def widest(flow: Flow, fields: bool = True) -> Fraction:
    """The largest LMUL that it works with, by default with a tuple's fields taken together."""
    sites = [site.intrinsic for site in flow.sites if not site.intrinsic.is_setvl]
    # Moves to and from scalars may only serve a reduction, which keeps its one register.
    working = [each for each in sites if each.op not in ("vmv", "vfmv", "vundefined")] or sites
    types = [of for each in working for of in (each.type, *[each.result] * (not each.is_reduction))]
    return max((of.lmul * of.fields**fields for of in types if of.lmul and not of.is_mask), default=Fraction(1))


def fitting_factors(flow: Flow, spare: int = 0) -> list[Fraction]:
    """Those by which every LMUL could change with no spill and `spare` registers left, the largest first."""
    pressure, most = Pressure(flow), widest(flow)
    factors = (Fraction(2) ** power for power in range(6, -4, -1))
    allowed = (each for each in factors if 1 <= most * each <= 8)
    return [each for each in allowed if (peak := pressure.peak(each)) is None or peak.registers + spare <= REGISTERS]


def tie_to_length(flows: Sequence[Flow]) -> str | None:
    """Why the result, or the gain, may depend on how many elements a vector holds."""
    sites = [site for flow in flows for site in flow.sites]
    if not any(site.intrinsic.is_setvl for site in sites):
        return "it never asks the hardware for a vector length"
    places = (place.statement for flow in flows for place in flow.places)
    arrays = {each.name.id for each in places if isinstance(each, Declare) and each.shape}
    scratch = [site for flow in flows for site in flow.sites if _is_scratch(flow, site)]
    for site in sites:
        found = site.intrinsic
        if found.op == "vlenb":
            return "it works with the size of a register"
        if found.op in _NUMBERING and (found.result.element.bytes == 1 or found.op == "vrgather"):
            return f"`{found.op}` numbers the lanes, so longer vectors would change it"
        if found.is_reduction and "sum" in found.op and found.result.element.bytes < 4:
            return f"a longer vector could overflow the {8 * found.result.element.bytes} bits of `{found.op}`"
        root = root_of(found.operands[0]) if found.is_load or found.is_store else None
        if root and (root.id in arrays or site in scratch):
            return f"`{root.id}` may be too short for a longer vector"
    return None


def _is_scratch(flow: Flow, site: Site) -> bool:
    """Whether whole vectors are stored at one place in an array of the file's, where no trial sees an overflow."""
    store = site.intrinsic
    if not store.is_store or store.op in INDEXED or (store.vl is not None and try_evaluate(store.vl) == 1):
        return False
    address = flow.source(store.operands[0], site.place)[0]
    root, own = root_of(address), declared(flow.function.body) | names_in(flow.function.params)
    moves = any(names_in(address) & loop.changes for loop in site.place.loops)
    return root is not None and root.id not in own and not moves
