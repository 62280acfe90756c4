"""Which steps each site of a change is answerable for, so that one profile can judge many sites."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from modelblaster.engine.model.changes.change import Site
from modelblaster.engine.model.graph import Ref
from modelblaster.engine.model.loop.builds import Lowered
from modelblaster.engine.model.loop.slots import code_of
from modelblaster.engine.model.program import Call, Program, Step


@dataclass(eq=False)
class Region:
    sites: list[Site] = field(default_factory=list)
    before: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)
    nodes: set[str] = field(default_factory=set)
    storages: set[str] = field(default_factory=set)

    def absorb(self, other: "Region") -> None:
        self.sites += other.sites
        self.before += other.before
        self.after += other.after
        self.nodes |= other.nodes
        self.storages |= other.storages


def regions(before: Lowered, after: Lowered, sites: Sequence[Site]) -> list[Region]:
    """The steps that differ, grouped by the nodes that they compute. Sites that share a step share a region."""
    old, new = _identified(before), _identified(after)
    pieces = [Region([site], nodes=set(site.nodes)) for site in sites]
    pieces += [_piece(step, before, Region(before=[step])) for key, step in old.items() if key not in new]
    pieces += [_piece(step, after, Region(after=[step])) for key, step in new.items() if key not in old]
    is_whole = not all(site.nodes for site in sites)
    groups: list[Region] = []
    for piece in pieces:
        for other in [each for each in groups if is_whole or each.nodes & piece.nodes]:
            groups.remove(other)
            piece.absorb(other)
        groups.append(piece)
    # What remains has new nodes, or only takes another layout. It goes with a site whose data it touches.
    found, strays = [each for each in groups if each.sites], [each for each in groups if not each.sites]
    while pair := next(((a, b) for b in strays for a in found if a.storages & b.storages), None):
        pair[0].absorb(pair[1])
        strays.remove(pair[1])
    return found


def _piece(step: Step, lowered: Lowered, region: Region) -> Region:
    region.nodes = {node.name for node in lowered.nodes(step)}
    if isinstance(step, Call):
        region.storages = {lowered.program.views[name].storage for name in step.node.operands} | {step.node.name}
    else:
        region.storages = {*step.reads, *step.writes}
    return region


def _identified(lowered: Lowered) -> dict[Hashable, Step]:
    program = lowered.program
    codes = {name: code_of(kernel) for name, kernel in program.kernels.items()}
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, Step] = {}
    for step in program.steps:
        work = call_key(step, program) if isinstance(step, Call) else (codes[step.kernel], step.sizes)
        seen[key := (work, frozenset(node.name for node in lowered.nodes(step)))] += 1
        found[key, seen[key]] = step
    return found


def call_key(call: Call, program: Program) -> Hashable:
    """The same for calls that take equally long."""

    def shapes(arguments: Iterable[object]) -> Iterable[object]:
        for each in arguments:
            if isinstance(each, Ref):
                view = program.views[each.name]
                yield view.shape, view.strides, program.storages[view.storage].dtype
            else:
                yield tuple(shapes(each)) if isinstance(each, tuple) else repr(each)

    results = tuple(program.storages.get(name) for name in call.node.results if name)
    return call.node.op, tuple(shapes(call.node.args.values())), results
