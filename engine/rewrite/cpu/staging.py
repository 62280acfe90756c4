"""Parts a loop of atomics in two: one that works out where they go, and can run in lanes, and one that makes them."""

from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.independence import parallel_range
from modelblaster.engine.ir.access import Access, Use, accesses_in
from modelblaster.engine.ir.effects import reads_memory
from modelblaster.engine.ir.expressions import Call, Expr, Index, Literal, Name, Unary, as_expr
from modelblaster.engine.ir.scope import split_pointer
from modelblaster.engine.ir.statements import Assign, Body, Evaluate, For, Stmt
from modelblaster.engine.ir.types import INT, LONG
from modelblaster.engine.ir.walk import map_bodies
from modelblaster.engine.rewrite.cpu.limits import smaller
from modelblaster.engine.rewrite.cpu.share import Share


def staged(share: Share, body: Body, buffers: set[Name], batch: Expr) -> Body:
    """With the loops parted that lie directly round the atomics on `buffers`, whose results must be unused."""
    found = [each for each in accesses_in(body, share.nest.scope) if each.use is Use.ATOMIC and each.buffer in buffers]

    def parted(statements: Body) -> Body:
        done = []
        for statement in statements:
            own = [each for each in found if each.loops[-1] is statement]
            done.append(_batches(share, own[0].loops[-1], own, batch) if own else map_bodies(statement, parted))
        return tuple(done)

    return parted(body)


def _batches(share: Share, loop: For, uses: list[Access], batch: Expr) -> Stmt:
    span, code = parallel_range(loop), share.code.scratch()
    if reads_memory(span.stop):
        raise DeclinedError(f"the loop over `{span.name.id}` reads its limit from memory")
    with code.loop(code.name(f"{span.name.id}_at", LONG), span.start, span.stop, batch) as first:
        end = code.let(f"{span.name.id}_stop", smaller(first + batch, span.stop), LONG)
        place, turn = span.name - first, code.name("turn")
        skips: list[Stmt] = []
        notes: dict[int, Body] = {}
        later: list[tuple[Expr | None, Stmt]] = []
        for use in uses:
            assert isinstance(use.node, Call) and isinstance(use.element, Index)
            index, amounts = use.element.index, use.node.args[1:]
            slots = code.array(f"{use.buffer.id}_slots", LONG if index.type.bytes > INT.bytes else INT, batch)
            notes[id(use.statement)] = (Assign(slots[place], as_written(use), comments=use.statement.comments),)
            if amounts and not isinstance(amounts[0], Literal):
                terms = code.array(f"{use.buffer.id}_terms", replace(use.buffer.type.value, volatile=False), batch)
                notes[id(use.statement)] += (Assign(terms[place], amounts[0]),)
                amounts = (terms[turn],)
            skips += [Assign(slots[place], as_expr(-1), trailing="// none")] if use.guards else []
            call = replace(use.node, args=(Unary("&", use.buffer[slots[turn]]), *amounts))
            later.append((slots[turn] >= 0 if use.guards else None, Evaluate(call)))
        code.add(replace(span, start=first, stop=end).loop((*skips, *_replaced(loop.body, notes))))
        with code.loop(turn, 0, end - first, unroll=8):
            for condition, atomic in later:
                with code.when(condition):
                    code.add(atomic)
    return code.body[0]


def as_written(use: Access) -> Expr:
    """The index over the author's locals, unless a pointer hides part of it."""
    assert isinstance(use.node, Call) and isinstance(use.element, Index)
    base, offset = split_pointer(use.node.args[0])
    return offset if base == use.buffer else use.element.index


def _replaced(body: Body, notes: dict[int, Body]) -> Body:
    inner = (notes.get(id(each)) or (map_bodies(each, lambda part: _replaced(part, notes)),) for each in body)
    return tuple(new for each in inner for new in each)
