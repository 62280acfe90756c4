"""`float3 a` that is updated as `a.x += ...` becomes three variables, each of which can be a reduction."""

from dataclasses import replace

from modelblaster.engine.ir.build import fresh_name, number
from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Call, Construct, Expr, Member, Name, ThreadId, Unary
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, Stmt
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.ir.walk import find, map_bodies, names_in, transform_body

_LANES = "xyzw"
_TRIPLES = {"float3": Scalar.F32, "double3": Scalar.F64, "int3": Scalar.I32}


def split_lanes(body: Body, taken: set[str]) -> Body:
    done: list[Stmt] = []
    for at, statement in enumerate(body):
        if isinstance(statement, Declare) and (parts := _parts(statement, body[at + 1 :])):
            return (*done, *_split(statement, parts, body[at + 1 :], taken))
        done.append(map_bodies(statement, lambda inner: split_lanes(inner, taken)))
    return tuple(done)


def _parts(declare: Declare, rest: Body) -> dict[str, Expr | None]:
    """Each lane with its first value, if they are thread indices or a loop updates them, and nothing sets the whole."""
    name, value, of = declare.name, declare.value, _vector_type(declare.name.type)
    members = [each for each in find(rest, Member) if each.base == name]
    in_loops = [each.target for loop in find(rest, For) for each in find(loop.body, Assign)]
    is_position = isinstance(value, Construct) and any(find(value, ThreadId))
    if of.depth or not is_pure(declare) or not (is_position or any(each in members for each in in_loops)):
        return {}
    if any(each.target == name for each in find(rest, Assign)):
        return {}
    if any(each.op == "&" and name.id in names_in(each) for each in find(rest, Unary)):
        return {}
    lanes = _LANES[: of.lanes]
    if not 1 < of.lanes <= len(_LANES) or any(each.name not in list(lanes) for each in members):
        return {}
    is_made = isinstance(value, Call) and value.op == f"make_{of.spelling}"
    items = value.items if isinstance(value, Construct) else value.args if isinstance(value, Call) and is_made else ()
    if value is None or try_evaluate(value if len(items) != 1 else items[0]) == 0:
        return dict.fromkeys(lanes, value and number(0, of.vector(1)))
    return dict(zip(lanes, items, strict=True)) if len(items) == of.lanes else {}


def _vector_type(of: Type) -> Type:
    """CUDA's vectors of three are read as structs, since they are not padded to four."""
    scalar = _TRIPLES.get(of.spelling or "")
    return replace(of, scalar=scalar, lanes=3) if scalar else of


def _split(declare: Declare, parts: dict[str, Expr | None], rest: Body, taken: set[str]) -> Body:
    whole, names, declares = declare.name, dict[str, Name](), list[Stmt]()
    of = _vector_type(whole.type).value
    for lane, first in parts.items():
        names[lane] = name = Name(fresh_name(f"{whole.id}_{lane}", taken), of=of.vector(1))
        taken.add(name.id)
        declares.append(Declare(name, first) if declares else replace(declare, name=name, value=first, span=None))

    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Member) and expr.base == whole:
            return names[expr.name]
        return Construct(tuple(names.values()), of=of) if expr == whole else None

    return (*declares, *split_lanes(transform_body(rest, rule), taken))
