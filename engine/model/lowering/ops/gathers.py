"""Operations that read where another tensor says. An index out of range gives NaN, or 0 in an integer tensor."""

import math
from collections.abc import Sequence
from typing import Any

from modelblaster.engine.model.lowering.index import Dim, Index, Lookup, Point
from modelblaster.engine.model.lowering.ops.pointwise import broadcast
from modelblaster.engine.model.lowering.ops.shapes import with_dim
from modelblaster.engine.model.lowering.ops.table import Site, lowers
from modelblaster.engine.model.lowering.terms import Position, Term, from_either_end, guarded, is_float
from modelblaster.engine.model.lowering.values import Read, UnsupportedError, Value


def _looked_up(read: Read, x: Value, point: Point) -> Term:
    bounds = [Dim(extent, index) for extent, index in zip(x.shape, point, strict=True) if _is_read(index)]
    return guarded(bounds, read(x, point), math.nan if is_float(x.dtype) else 0)


def _is_read(index: Index) -> bool:
    return any(isinstance(atom, Lookup) for atom in index.atoms)


def _place(term: Term) -> Index:
    return Index.of(Lookup(term))


def _held(site: Site, x: Value, *lists: Value) -> tuple[Value, ...]:
    if not x.rank or any(each.dtype not in ("int32", "int64") for each in lists):
        raise UnsupportedError("it is generated only for integer indices into a tensor with dimensions")
    return site.memory.hold(x), *map(site.memory.without_folds, lists)


@lowers("gather")
def _gather(site: Site, x: Value, dim: int, where: Value, *_: Any) -> Value:
    def formula(read: Read, point: Point) -> Term:
        return _looked_up(read, x, with_dim(point or (Index(),), dim % x.rank, _place(read(where, point))))

    return Value(where.shape, x.dtype, _held(site, x, where), formula)


@lowers("index_select")
def _index_select(site: Site, x: Value, dim: int, where: Value) -> Value:
    def formula(read: Read, point: Point) -> Term:
        return _looked_up(read, x, with_dim(point, dim % x.rank, _place(read(where, (point[dim],)[: where.rank]))))

    return Value(site.result.shape, x.dtype, _held(site, x, where), formula)


@lowers("embedding")
def _embedding(site: Site, table: Value, where: Value, *_: Any) -> Value:
    def formula(read: Read, point: Point) -> Term:
        return _looked_up(read, table, (_place(read(where, point[:-1])), point[-1]))

    return Value(site.result.shape, table.dtype, _held(site, table, where), formula)


@lowers("index.Tensor", "_unsafe_index.Tensor")
def _index(site: Site, x: Value, lists: Sequence[Value | None]) -> Value:
    given = {dim: each for dim, each in enumerate(lists) if each is not None}
    rank = max(each.rank for each in given.values())
    # As in NumPy, the lists' dimensions come first unless the lists are neighbours.
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0

    def formula(read: Read, point: Point) -> Term:
        shared, others = point[first : first + rank], iter(point[:first] + point[first + rank :])
        places = {dim: _wrapped(read(each, broadcast(shared, each.shape)), x.shape[dim]) for dim, each in given.items()}
        return _looked_up(read, x, tuple(places[dim] if dim in places else next(others) for dim in range(x.rank)))

    return Value(site.result.shape, x.dtype, _held(site, x, *given.values()), formula)


def _wrapped(term: Term, extent: int) -> Index:
    if isinstance(term, Position) and 0 <= term.index.bounds[0] <= term.index.bounds[1] < extent:
        return term.index
    return _place(from_either_end(term, extent))
