"""A contraction seen as rows times columns: what is staged for each side, and what is left of the step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.contraction import Contraction, find_contraction
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.masks import mask_assumptions, unmasked
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.series import find_series
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Literal, Name, Select, as_expr
from modelblaster.engine.ir.logic import all_of, conjuncts, negate
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.statements import Assign, Body, Declare, If, Stmt
from modelblaster.engine.ir.walk import expand, find, names_in, transform_body
from modelblaster.engine.rewrite.gpu.contraction.flat import Flat
from modelblaster.engine.rewrite.gpu.contraction.grid import side_of, store_stride
from modelblaster.engine.rewrite.gpu.contraction.padding import adds_nothing
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.device import Device, DeviceKind

_SECTOR = 8  # elements


@dataclass(frozen=True)
class Staged:
    """An operand that a block fetches once: `element` where all `guards` hold, and zero elsewhere."""

    element: Index
    guards: tuple[Expr, ...]
    side: int  # 0 if it belongs to the rows, 1 to the columns
    along_depth: bool  # its neighbours in memory are the next steps of the reduction, not the next outputs
    is_dense: bool  # a plain matrix, whose runs of neighbours can be read as one
    stem: str
    scale: Expr | None = None  # the author's `alpha * element` is worked out once, on the way into the tile

    @property
    def value(self) -> Name:
        """What stands for it in `Product.step`."""
        return Name(f"#{self.stem}", of=self.element.type.value)


@dataclass(frozen=True)
class Product:
    form: Contraction
    sides: tuple[Flat, Flat]  # rows, then columns, which are neighbours in the output
    batch: Flat
    depth: Flat
    staged: tuple[Staged, ...]
    step: Body
    pads: bool  # steps past the end may run, on zeros
    assumptions: tuple[str, ...]
    sizes: tuple[int, ...]  # of the rows, the columns, the batch and the depth, in the workload
    series: tuple["Product", ...] = ()  # if there are several sums, those; `form` then has all their variables

    def busiest(self, device: Device, rows: int, cols: int, sharing: int = 1) -> int:
        """The results, padding included, that the busiest multiprocessor computes with tiles of this size."""
        return -(-sharing * self.tiles(rows, cols) // device.compute_units) * rows * cols

    def tiles(self, rows: int, cols: int) -> int:
        down, across, batch = self.sizes[:3]
        return batch * -(-down // rows) * -(-across // cols)

    def step_on(self, values: Mapping[Staged, Expr]) -> Body:
        known: dict[Expr, Expr] = {each.value: value for each, value in values.items()}
        return transform_body(self.step, known.get)


def gpu_nest(context: Context) -> Nest:
    if context.device.kind is not DeviceKind.GPU:
        raise DeclinedError("it is a schedule for GPUs")
    return with_inner_axes(find_nest(context.subject))


def find_product(context: Context) -> Product:
    nest, mask = unmasked(gpu_nest(context))
    subject, form = context.subject, find_contraction(nest)
    return product_of(form, mask, *_sides(form, subject), subject)


def find_products(context: Context) -> Product:
    """One product, or a series of them over the same outputs."""
    if (series := find_series(gpu_nest(context))) is None:
        return find_product(context)
    sides, batch = _sides(series.parts[0], context.subject)
    parts = tuple(product_of(each, None, sides, batch, context.subject) for each in series.parts)
    return replace(
        parts[0],
        form=series.whole,
        assumptions=tuple(dict.fromkeys(text for each in parts for text in each.assumptions)),
        sizes=(*parts[0].sizes[:-1], sum(each.sizes[-1] for each in parts)),
        series=parts,
    )


def product_of(
    form: Contraction, mask: Expr | None, sides: tuple[Flat, Flat], batch: Flat, subject: Subject
) -> Product:
    depth = Flat(form.nest, form.loops, "at")
    if mixed := [each for each in form.guards if all(names_in(each) & side.names for side in sides)]:
        raise DeclinedError(f"whether `{show(mixed[0])}` holds differs along both sides of a tile")
    finder = _Finder(form, sides, depth, subject, {})
    step = transform_body(_as_selects(form.step), finder.stage)
    staged = tuple(finder.found.values())
    if {each.side for each in staged} != {0, 1}:
        raise DeclinedError("an operand is read only under a condition on the data")
    # Unless it is shared out, the reduction runs in the author's order.
    kept = [each for each in form.assumptions if each != REORDERED_SUMS]
    step, assumed = _guarded(form, step, staged)
    pads = adds_nothing(form, step, {each.value for each in staged}, set())
    assumptions = (*kept, *assumed, *mask_assumptions(mask, form.nest, [side.names for side in sides]))
    sizes = tuple(each.size(subject) for each in (*sides, batch, depth))
    return Product(form, sides, batch, depth, staged, step, pads, assumptions, sizes)


def _sides(form: Contraction, subject: Subject) -> tuple[tuple[Flat, Flat], Flat]:
    """Rows and columns, and the batch."""
    first, second, rest = form.sides()
    if not first:
        raise DeclinedError("its loop reads operands for one side only")
    first, second = sorted(
        (first, second), key=lambda side: -min(store_stride(form, form.nest.axis(name.id), subject) for name in side)
    )
    sides = side_of(form, first, "row", subject), side_of(form, second, "column", subject)
    return sides, side_of(form, rest, "batch", subject)


@dataclass(frozen=True)
class _Finder:
    form: Contraction
    sides: tuple[Flat, Flat]
    depth: Flat
    subject: Subject
    found: dict[Expr, Staged]

    def stage(self, expr: Expr) -> Expr | None:
        """What replaces an operand, or a choice between an operand and zero."""
        meaning = expand(expr)
        if meaning in self.found:
            return self.found[meaning].value
        if isinstance(meaning, Select):
            return self._choice(meaning)
        sure = [each.element for each in self.form.operands if not each.is_conditional]
        if isinstance(meaning, Binary) and meaning.op == "*":
            for scale, element in permutations((meaning.left, expand(meaning.right))):
                is_scale = isinstance(scale, Literal) or scale in self.subject.kernel.params
                if is_scale and element in sure and meaning.type == element.type.value and meaning.type.is_float:
                    return self._add(element, (), meaning, scale)
        return self._add(meaning, ()) if meaning in sure else None

    def _choice(self, choice: Select) -> Expr | None:
        condition, value, zero = choice.condition, choice.then, choice.otherwise
        if try_evaluate(value) == 0:
            condition, value, zero = negate(condition), zero, value
        element = expand(value)
        local = declared(self.form.nest.body) - self.depth.names
        if try_evaluate(zero) != 0 or reads_memory(condition) or names_in(condition) & local:
            return None
        # Only a choice that is always made says all that is needed for the element to exist.
        tops = [getattr(each, "value", None) for each in _as_selects(self.form.step) if not isinstance(each, If)]
        inner = [part for top in tops if top is not None for each in find(top, Select) for part in _arms(each)]
        always = any(choice in find(top, Select) for top in tops if top is not None) and choice not in inner
        if not always or element not in [each.element for each in self.form.operands]:
            return None
        return self._add(element, tuple(conjuncts(condition)), choice) if choice.type == element.type.value else None

    def _add(
        self, element: Expr, guards: tuple[Expr, ...], key: Expr | None = None, scale: Expr | None = None
    ) -> Expr | None:
        owners = [at for at, side in enumerate(self.sides) if names_in((element, *guards)) & side.names]
        if len(owners) != 1 or not isinstance(element, Index) or not isinstance(element.base, Name):
            return None
        if not element.type.bytes or element.type.lanes > 1:
            raise DeclinedError(f"`{show(element)}` is not a plain number")
        side, other = owners[0], self.sides[1 - owners[0]]
        guards = (*(each for each in self.form.guards if not names_in(each) & other.names), *guards)
        stems = [element.base.id, f"{element.base.id}_{self.sides[side].stem}"]
        stems += (f"{element.base.id}{n + 2}" for n in range(len(self.found)))
        stem = next(each for each in stems if all(each != old.stem for old in self.found.values()))
        along_depth = self._sectors(element, self.depth) < self._sectors(element, self.sides[side])
        flats = (self.depth, self.sides[side]) if along_depth else (self.sides[side], self.depth)
        is_dense = not guards and _is_matrix(element.index, *flats)
        self.found[key or element] = staged = Staged(element, guards, side, along_depth, is_dense, stem, scale)
        return staged.value

    def _sectors(self, element: Index, along: Flat) -> int:
        """How many pieces of memory hold the element at some neighbouring positions."""
        nest, scalars = self.form.nest, self.subject.cases[0].scalars
        index = nest.scope.poly(element.index)
        point = {each.name.id: _SECTOR for each in (*nest.axes, *self.depth.ranges)}
        places = []
        for position in range(2 * _SECTOR):
            coordinates = along.coordinates(Name("#", of=along.type))
            moved = {name: nest.size(at, {**scalars, "#": position}) or 0 for name, at in coordinates.items()}
            places.append(index.value({**scalars, **point, **moved}) or 0)
        return len({(place - min(places)) // _SECTOR for place in places})


def _is_matrix(index: Expr, along: Flat, across: Flat) -> bool:
    pitch = across.stride(index)
    return along.stride(index) == as_expr(1) and pitch is not None and not names_in(pitch) & along.names


def _arms(choice: Select) -> Iterator[Select]:
    return find((choice.then, choice.otherwise), Select)


def _as_selects(step: Body) -> Body:
    """`float v = 0; if (inside) v = x[i];` is `float v = inside ? x[i] : 0;`"""
    done: list[Stmt] = []
    for statement in step:
        match done[-1:], statement:
            case [Declare(name, Expr() as first) as declare], If(condition, (Assign(target, value, ""),), ()) if (
                target == name and name.id not in names_in((condition, value)) and try_evaluate(first) == 0
            ):
                done[-1] = replace(declare, value=Select(condition, value, first))
            case _:
                done.append(statement)
    return tuple(done)


def _guarded(form: Contraction, step: Body, staged: tuple[Staged, ...]) -> tuple[Body, list[str]]:
    """The step under the guards that zeros cannot stand in for, and what reading past the guards assumes."""
    kept, assumed = [], []
    for guard in form.guards:
        zeros = {each.value for each in staged if guard in each.guards}
        others = [each for each in staged if guard not in each.guards]
        replaced = adds_nothing(form, step, zeros, {each.value for each in others})
        if not replaced:
            kept.append(guard)
        for each in others:
            state = "finite" if replaced and each.element.type.is_float else "readable"
            assumed.append(f"`{show(each.element.base)}` is {state} also at the steps that a guard skips")
    condition = all_of(kept)
    return step if condition is None else (If(condition, step),), list(dict.fromkeys(assumed))
