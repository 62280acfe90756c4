"""Lets several blocks share one reduction, through CUDA's thread block clusters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Binary, Call, Expr, Name, Span, Thread, as_expr
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.statements import Evaluate
from modelblaster.engine.ir.types import VOID, Space
from modelblaster.engine.rewrite.gpu.merge import Team, absorb, across_lanes, variables_of
from modelblaster.engine.rewrite.splice import squeezed
from modelblaster.engine.rewrite.technique import Context, Patch
from modelblaster.targets.language import Language

MOST_BLOCKS = 8  # the largest cluster that every device with clusters can run
_FIRST_ARCHITECTURE = 90
_WORDS = ("CLUSTER_OF", "CLUSTER_SIZE", "cluster_sync", "cluster_read")
PREAMBLE = """\
// From sm_90 on, the blocks of a cluster can read one another's shared memory. Before that, one block works alone.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define CLUSTER_OF(blocks) __cluster_dims__(blocks, 1, 1)
#define CLUSTER_SIZE(blocks) (blocks)
__device__ inline void cluster_sync() { __cluster_barrier_arrive(); __cluster_barrier_wait(); }
template <typename T> __device__ T cluster_read(T &own, int at) { return *(T *)__cluster_map_shared_rank(&own, at); }
#else
#define CLUSTER_OF(blocks)
#define CLUSTER_SIZE(blocks) 1
__device__ inline void cluster_sync() { __syncthreads(); }
template <typename T> __device__ T cluster_read(T &own, int) { return own; }
#endif"""


def has_clusters(context: Context) -> bool:
    unit, digits = context.subject.unit, context.device.architecture.removeprefix("sm_").rstrip("af")
    names_are_free = squeezed(PREAMBLE) in squeezed(unit.text) or unit.identifiers.isdisjoint(_WORDS)
    return unit.language is Language.CUDA and digits.isdigit() and int(digits) >= _FIRST_ARCHITECTURE and names_are_free


def read_from(rank: Expr, slot: Expr) -> Expr:
    """What another block of the cluster has in this element of shared memory."""
    return Call("cluster_read", (slot, rank), of=slot.type.value)


@contextmanager
def reading_others(code: Builder) -> Iterator[None]:
    code.add(Evaluate(Call("cluster_sync", (), of=VOID)))
    yield
    code.add(Evaluate(Call("cluster_sync", (), of=VOID), trailing="// no block may leave while it is being read"))


@dataclass(frozen=True)
class Cluster:
    launched: Expr  # blocks to a reduction in the launch
    size: Expr  # those of them that work
    rank: Name
    attribute: Patch

    @staticmethod
    def declared(code: Builder, context: Context, blocks: int) -> "Cluster":
        if not has_clusters(context):
            raise DeclinedError("blocks cannot share a reduction on this device")
        kernel = context.subject.kernel
        launched = code.launch_constant(kernel.name, "BLOCKS", blocks)
        assert isinstance(launched, Alias)
        size = code.constant("CLUSTER", Alias("CLUSTER_SIZE", Name("n"), ("n",), (launched,)))
        rank = code.let("rank", code.thread(Thread.GROUP) % launched)
        code.return_if(rank >= size)
        at = kernel.name_span.start
        return Cluster(launched, size, rank, Patch(Span(at, at), f"CLUSTER_OF({launched.name}) "))

    def merge(self, code: Builder, team: Team, reductions: Sequence[Reduction]) -> None:
        """Follows the merge within each block."""
        slots: dict[Name, Expr] = {}
        for name in variables_of(reductions):
            array = code.array(f"{name.id}_of_block", name.type, team.teams or 1, space=Space.LOCAL)
            slots[name] = array[team.team or 0]

        def theirs(rank: Expr) -> dict[Name, Expr]:
            return {name: read_from(rank, slot) for name, slot in slots.items()}

        with code.when(Binary("==", team.lane, as_expr(0))):
            for name, slot in slots.items():
                code.assign(slot, name)
        # Another block's memory is slow to read, so each lane of a warp reads only one block's.
        in_lanes = team.shuffles(code.language) and team.count >= WARP and try_evaluate(self.launched) in (2, 4, 8)
        with reading_others(code):
            for name, value in theirs(team.lane % self.size if in_lanes else as_expr(0)).items():
                code.assign(name, value)
            if in_lanes:
                across_lanes(code, reductions, self.size)
            else:
                with code.loop("other", 1, self.size) as other:
                    for reduction in reductions:
                        absorb(code, reduction, theirs(other))
