"""Which buffers may hold indices, for a kernel whose accesses cannot all be bounded. It errs wide."""

from collections import defaultdict
from collections.abc import Iterator

from modelblaster.engine.ir.effects import root_of
from modelblaster.engine.ir.expressions import Binary, Call, Index, Node, OpaqueExpr
from modelblaster.engine.ir.statements import Assign, Declare, For, Opaque
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import names_in, walk
from modelblaster.engine.syntax.tokens import WORD


def steering(unit: Unit, kernel: Kernel) -> set[str]:
    """The names whose values may reach a subscript, a pointer or the condition of a loop."""
    sources: dict[str, set[str]] = defaultdict(set)
    pending: list[str] = []
    for node in walk(kernel.body):
        pending += _deciding(node, unit)
        match node:
            case Declare(target, Node() as value) | Assign(target, value) if variable := root_of(target):
                sources[variable.id] |= names_in(value)
    found: set[str] = set()
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += sources[name]
    return found


def _deciding(node: Node, unit: Unit) -> Iterator[str]:
    match node:
        case Index(_, part) | For(_, part):
            yield from names_in(part)
        case Binary(_, left, right) | Assign(left, right) if left.type.depth or right.type.depth:
            yield from names_in(each for each in (left, right) if not each.type.depth)
        case Call(name, args) if name in unit.functions or any(each.type.depth for each in args):
            yield from names_in(args)
        case Opaque() | OpaqueExpr():
            yield from WORD.findall(node.text)
