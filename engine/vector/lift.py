"""The plain scalar function that an intrinsic one computes, whatever the VLEN."""

from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.accumulators import promote_accumulators
from modelblaster.engine.forms.normalise.dead import drop_dead
from modelblaster.engine.forms.normalise.declarations import outside_names, sink_declarations, unshadow
from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.effects import assigned, root_of
from modelblaster.engine.ir.expressions import Binary, Call, Name
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, Return
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.vector.intrinsics import intrinsics_in
from modelblaster.engine.vector.lifting.blocks import run
from modelblaster.engine.vector.lifting.lanes import scalar_names
from modelblaster.engine.vector.lifting.prepare import has_intrinsics, prepared
from modelblaster.engine.vector.lifting.state import Shared, State
from modelblaster.engine.vector.lifting.symbols import has_across, symbols_in
from modelblaster.engine.vector.lifting.tails import finished

_Lifted = tuple[Kernel, tuple[str, ...]]
_REMEMBERED = 8
_recent: list[tuple[Kernel, Unit | None, _Lifted | str]] = []  # every technique asks, for each step that it tries


def lift(kernel: Kernel, unit: Unit | None = None) -> Kernel:
    """Raises `DeclinedError` where the meaning depends on VLEN or on agnostic lanes, or is not modelled.

    Sums may be reordered, signed integers are taken to wrap round, and buffers not to overlap. Helpers are found in
    `unit`. A function without intrinsics comes back as it is.
    """
    return lifted(kernel, unit)[0]


def lifted(kernel: Kernel, unit: Unit | None = None) -> _Lifted:
    """Also gives what else it had to assume."""
    result = next((result for own, within, result in _recent if own is kernel and within is unit), None)
    if result is None:
        try:
            result = _lift(kernel, unit) if uses_intrinsics(kernel, unit) else (kernel, ())
        except DeclinedError as refusal:
            result = str(refusal)
        _recent[:] = [*_recent[1 - _REMEMBERED :], (kernel, unit, result)]
    if isinstance(result, str):
        raise DeclinedError(result)
    return result


def uses_intrinsics(kernel: Kernel, unit: Unit | None) -> bool:
    helpers = {call.name for call in find(kernel.body, Call) if call.op is None}
    vectors = any(name.type.lmul for name in find(kernel.body, Name))
    return vectors or bool(intrinsics_in(kernel.body)) or any(has_intrinsics(name, unit) for name in helpers)


def _lift(kernel: Kernel, unit: Unit | None) -> _Lifted:
    taken = set(unit.identifiers if unit else ()) | names_in((*kernel.body, *kernel.params))
    body = prepared(kernel, unit, taken)
    try:
        return _lifted_body(kernel, body, unit, set(taken))
    except DeclinedError:
        # A strip's maximum may be gathered in `*result`, and only a variable is seen to be an accumulator.
        if any(find(body, Return)) or (promoted := promote_accumulators(body, taken, scope_for(body))) == body:
            raise
        return _lifted_body(kernel, promoted, unit, taken)


def _lifted_body(kernel: Kernel, body: Body, unit: Unit | None, taken: set[str]) -> _Lifted:
    state = State(_shared(kernel, body, unit, taken))
    run(state, body)
    body = drop_dead(finished(state, set()))
    if symbols_in(body) or has_across(body):
        raise DeclinedError("what it computes depends on VLEN")
    if stale := sorted(state.shared.emptied & names_in(body)):
        raise DeclinedError(f"what `{stale[0]}` holds after its loop depends on VLEN")
    outer = {param.id for param in kernel.params} | outside_names(body)
    body = sink_declarations(unshadow(body, outer, taken))
    return replace(kernel, body=body), tuple(dict.fromkeys(state.assumptions))


def _shared(kernel: Kernel, body: Body, unit: Unit | None, taken: set[str]) -> Shared:
    variables = {name.id: name for name in find((*kernel.params, *body), Name)}
    fields = {part.id for name in variables.values() if name.type.fields > 1 for part in scalar_names(name)}
    if clash := sorted(fields & variables.keys()):
        raise DeclinedError(f"`{clash[0]}` is named like a tuple's field")
    taken |= fields
    stores = [each.operands[0] for _, each in intrinsics_in(body) if each.is_store]
    stores += [each.target for each in find(body, Assign) if not isinstance(each.target, Name)]
    origins = _origins(kernel, body)
    roots = {origin for each in stores if (root := root_of(each)) for origin in origins.get(root.id, {root.id})}
    return Shared(
        busy={*variables, *fields, *(unit.macros if unit else ())},
        taken=taken,
        names=frozenset({*variables, *fields}),
        variables=(*kernel.params, *(each for each in variables.values() if each not in kernel.params))[::-1],
        written=frozenset(roots | {name for name, own in origins.items() if own & roots}),
        origins=origins,
        moving=frozenset(assigned(find(body, For))),
        differences=frozenset(Poly.of(each) for each in find(body, Binary) if each.op == "-" and each.type.is_integer),
        arrays=frozenset(each.name.id for each in find(body, Declare) if each.shape),
    )


def _origins(kernel: Kernel, body: Body) -> dict[str, set[str]]:
    origins = {
        name: {name}
        for name in (
            *(each.id for each in kernel.params),
            *(each.name.id for each in find(body, Declare) if each.shape),
        )
    }
    moves = [(each.name, each.value) for each in find(body, Declare) if each.name.type.depth and each.value]
    moves += [
        (each.target, each.value)
        for each in find(body, Assign)
        if isinstance(each.target, Name) and each.target.type.depth
    ]
    for _ in moves:
        for name, value in moves:
            sources = (origins.get(each.id, set()) for each in find(value, Name) if each.type.depth)
            origins[name.id] = origins.get(name.id, set()).union(*sources)
    return origins
