"""A warp has one instruction stream, so when its threads disagree it runs both arms."""

from collections.abc import Iterator

from modelblaster.engine.hints.flow.facts import Place, is_costly
from modelblaster.engine.hints.flow.values import DATA, UNKNOWN, Value, X
from modelblaster.engine.hints.rule import ON_GPU, Finding, Rule
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.statements import If
from modelblaster.targets.language import Language


def find(view: View) -> Iterator[Finding]:
    for branch, place, _, (test,) in view.flow.branches:
        if not isinstance(branch, If) or not test.varies & X or place.is_lone:
            continue
        period, quoted = _period(test), view.quote(branch.condition)
        if period and any(loop.is_halving and period.varies & loop.bit for loop in place.loops):
            message = (
                f"{quoted} leaves a few {view.thread}s at work in every {view.warp}, so none can retire. "
                f"Let the first {view.thread}s do each step, as with `if (id < gap)`."
            )
        elif period and 1 < (period.constant or 0) < WARP and _both_arms(branch, _busy(view)):
            message = (
                f"{quoted} sends neighbouring {view.thread}s different ways, so every {view.warp} runs both arms. "
                f"Give each {view.thread} one element of each kind, or whole {view.warp}s one kind."
            )
        elif test.varies & DATA and not test.varies & UNKNOWN and _both_arms(branch, _costly(view)):
            message = (
                f"Both arms are costly, and a {view.warp} runs both whenever its {view.thread}s disagree about "
                f"{quoted}. Share the costly part between the arms, or sort the work by kind."
            )
        else:
            continue
        yield Finding(branch.condition, place.anchor, message)


def _period(test: Value) -> Value | None:
    """The `n` of a test on `thread % n`."""
    symbol = test.symbol
    if symbol and symbol.op in ("==", "!=", "!") and all(not each.varies & X for each in symbol.operands[1:]):
        symbol = symbol.operands[0].symbol
    if symbol is None or symbol.op != "%":
        return None
    step = symbol.operands[0].step(X)
    return symbol.operands[1] if step and step.constant == 1 else None


def _busy(view: View) -> list[Place]:
    return [*_costly(view), *(touch.place for touch in view.global_touches)]


def _costly(view: View) -> list[Place]:
    calls = (event.place for event in view.flow.calls if is_costly(event))
    return [*calls, *(loop.place for loop in view.flow.loops if loop.is_long)]


def _both_arms(branch: If, places: list[Place]) -> bool:
    arms = {guard.holds for place in places for guard in place.guards if guard.statement is branch}
    return bool(branch.otherwise) and len(arms) == 2


RULE = Rule(
    "divergent-branch",
    find,
    what="A branch that splits every warp: on `thread % n`, or on data with costly work in both arms.",
    why="The threads that do not take an arm sit through it, so the warp's time is the sum of the two.",
    quiet="bounds checks, `lane == 0`, and cheap arms, which become selects.",
    kinds=ON_GPU,
    language=Language.CUDA,
    slow="""
__global__ void encode_positions(const float *angle, float *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i % 2 == 0)
        out[i] = sinf(angle[i / 2]);
    else
        out[i] = cosf(angle[i / 2]);
}""",
    fast="""
__global__ void encode_positions(const float *angle, float2 *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = make_float2(sinf(angle[i]), cosf(angle[i]));
}""",
)
