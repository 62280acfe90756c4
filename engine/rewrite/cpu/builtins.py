"""A built-in that gives a second result through a pointer, as calls that have none."""

from dataclasses import replace

from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.expressions import Call, Name, Unary
from modelblaster.engine.ir.statements import Assign, Body, Declare, Stmt
from modelblaster.engine.ir.walk import map_bodies, names_in


def without_sincos(body: Body) -> Body:
    done: list[Stmt] = []
    for statement in body:
        match statement:
            case (
                Declare(value=Call("sincos", (angle, Unary("&", Name() as cosine))))
                | Assign(value=Call("sincos", (angle, Unary("&", Name() as cosine))))
            ) if angle.type.is_float and is_pure(angle) and cosine.id not in names_in(angle):
                cos, sin = (Call(name, (angle,), name, pure=True, of=angle.type.value) for name in ("cos", "sin"))
                done += Assign(cosine, cos), replace(statement, value=sin)
            case _:
                done.append(map_bodies(statement, without_sincos))
    return tuple(done)
