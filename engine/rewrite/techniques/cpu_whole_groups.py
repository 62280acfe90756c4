"""A whole work-group in one work-item, on a CPU."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS
from modelblaster.engine.forms.cooperation.table import cooperates
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.identity import Keyed
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.expressions import Alias, Binary, Name, Thread, ThreadId, as_expr
from modelblaster.engine.ir.statements import Declare, For
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.cpu.as_built import with_branches_taken
from modelblaster.engine.rewrite.cpu.fast_path import FOR_A_CPU, FastPath, no_offset
from modelblaster.engine.rewrite.cpu.groups.carrying import Carrier
from modelblaster.engine.rewrite.cpu.groups.indices import Indices
from modelblaster.engine.rewrite.cpu.groups.items import Group, read_group
from modelblaster.engine.rewrite.cpu.groups.loops import Loops
from modelblaster.engine.rewrite.cpu.groups.phases import Phase, in_phases
from modelblaster.engine.rewrite.cpu.groups.steady import with_steady_indices
from modelblaster.engine.rewrite.cpu.groups.uniform import Uniformity, steps_of
from modelblaster.engine.rewrite.cpu.reading import check_cpu, cpu_nest
from modelblaster.engine.rewrite.cpu.unordered import NO_RACES
from modelblaster.engine.rewrite.definitions import bodies_of
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_COMMENTS = (
    "// On a CPU a work-group runs on one core, so its first work-item does the whole group's work.",
    "// Groups of another shape go on to the plain code below.",
)


class CpuWholeGroups(Technique):
    """Runs the code between each two barriers as a loop over the group's work-items, `lanes` of them at once.

    What is the same for the whole group is worked out once, guards on the local index become the loops' limits, and
    atomics on local memory become plain updates. The arithmetic is the author's, in the author's order, so this serves
    whatever the work-items do together: scans, sorts, wavefronts, tiles with halos. With one lane the loops are plain.
    Declines where work-items may take different ways round a barrier, or wait for each other without one.
    """

    name = "cpu-whole-groups"
    summary = "Run the code between barriers as vector loops over a group's work-items"
    stage = Stage.SCHEDULE
    kind = DeviceKind.CPU

    def space(self, context: Context) -> Sequence[Params]:
        group = _read(context)
        across = next(size for size in group.shape if size > 1)
        whole = context.device.vector_bytes // (8 if _has_doubles(group) else 4)
        settings: list[Params] = []
        widths = [each for each in (16, 8, 4) if each <= min(across, 2 * whole)][:2]
        has_loops = any(find(steps_of(group.body), For))  # two registers go through a loop in the time of one
        for lanes in sorted(widths, key=lambda each: each > whole and not has_loops):
            with suppress(DeclinedError):
                self.apply(context, {"lanes": lanes})
                settings.append({"lanes": lanes})
        if not settings:
            self.apply(context, {"lanes": 1})
        return [*settings, {"lanes": 1}]

    def apply(self, context: Context, params: Params) -> Rewrite:
        group, lanes, kernel = _read(context), params["lanes"], context.subject.kernel
        dims = range(1 + max(dim for dim, size in enumerate(group.shape) if size > 1))
        path = FastPath(context, group.names, max(lanes, 4), _has_doubles(group), dims)
        _write(path, group, lanes)
        for dim, size in enumerate(group.shape):
            path.require(Binary("==", path.code.thread(Thread.LOCAL_SIZE, dim), as_expr(size)))
        used = find(bodies_of(context.subject.unit, kernel), ThreadId)
        for dim in sorted({each.dim for each in used if each.kind is Thread.GLOBAL}):
            path.require(no_offset(dim))
        shape = " x ".join(str(group.shape[dim]) for dim in dims)
        path.assume(
            (DISTINCT_BUFFERS, NO_RACES, f"its groups are {shape}: otherwise it is right, but no faster", FOR_A_CPU)
        )
        about = [f"One work-group of {kernel.name}. Each loop over its work-items ends where they would wait."]
        note = "Runs each group in one call, as loops over its work-items" + f", {lanes} at once" * (lanes > 1)
        note += ", and works out once what they have in common."
        return path.calling(path.define("group", about, drop_unused(path.code.body), {}), note, _COMMENTS)


def _read(context: Context) -> Group:
    check_cpu(context)
    return _group(Keyed((id(context.subject), context.device), context))


@lru_cache(maxsize=2)  # every setting asks again
def _group(key: Keyed[Context]) -> Group:
    context = key.value
    subject = with_branches_taken(context.subject)
    if not cooperates(bodies_of(subject.unit, subject.kernel)) and _is_a_nest(context):
        raise DeclinedError("its work-items are independent, which other schedules make more of")
    return with_steady_indices(read_group(subject), subject.kernel.params)


def _is_a_nest(context: Context) -> bool:
    try:
        cpu_nest(context)
    except DeclinedError:
        return False
    return True


def _has_doubles(group: Group) -> bool:
    return any(each.type.scalar is Scalar.F64 for each in find(group.body, Name))


def _write(path: FastPath, group: Group, lanes: int) -> None:
    code, indices = path.code, Indices(uniformity := Uniformity(group))
    for side in (axis.stop for axis in group.axes if isinstance(axis.stop, Alias)):
        code.add(Declare(Name(side.name, of=side.type), side.template, constant=True))
    width = code.constant("LANES", lanes) if lanes > 1 else None
    body = in_phases(group.body, indices, code)
    own = [each for each in steps_of(group.body) if not uniformity.is_common(each)]
    steps = [each for each in own if isinstance(each, Declare) and each.name.id not in indices.declares]
    loops = Loops(path, indices, Carrier.declaring(code, group, list(find(body, Phase)), steps), width)
    code.blank()
    code.add(*loops.body(body))
    if width is not None and not loops.vectorised:
        raise DeclinedError("none of its code can run in vectors")


TECHNIQUE = CpuWholeGroups()
