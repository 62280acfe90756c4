"""Puts a fast path in front of a kernel: each work-group does its share of the work in a function of its own.

A CPU runs a work-group on one core, as a loop over its work-items. So the first work-item does everything, and the
groups split the tiles evenly among them, which is right for every local size. The function is not inlined, as only
then does the compiler see that the other work-items have nothing to do. The kernel's own code stays, for launches
that cover part of the data and for sizes that are too small to tile.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.addresses import is_raw
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Alias, Binary, Call, Cast, Expr, Name, Span, Thread, ThreadId, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Barrier, Body, Evaluate, If, Return, Stmt
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import LONG, SIZE, VOID, Scalar
from modelblaster.engine.ir.walk import aliases_in, expand_all, find, substitute, transform, transform_body
from modelblaster.engine.rewrite.cpu.as_built import as_built
from modelblaster.engine.rewrite.cpu.library import Library
from modelblaster.engine.rewrite.cpu.limits import split_constant
from modelblaster.engine.rewrite.cpu.widening import narrowed_in, widened
from modelblaster.engine.rewrite.splice import insertion
from modelblaster.engine.rewrite.technique import Context, Patch, Rewrite

FOR_A_CPU = "it runs on a CPU: on a GPU it is still right, but slow"


def _is_taken_apart(param: Name, used: Name) -> bool:
    """Whether a buffer of vectors, structs or bytes is read as one of numbers."""
    is_cast = is_raw(param.type) and not is_raw(used.type)
    return is_cast or (used.type.lanes, used.type.record) != (param.type.lanes, param.type.record)


class Share:
    """The function under construction. Write its body with `code`."""

    def __init__(self, context: Context, nest: Nest, lanes: int) -> None:
        self.context, self.nest = context, nest
        self.code = Builder.for_unit(context.subject.unit, nest.names)
        wide = any(each.element.type.scalar is Scalar.F64 for each in nest.accesses)
        has_doubles = "fp64" in context.device.features
        self.library = Library(context.subject, lanes, Scalar.I64 if wide else Scalar.I32, has_doubles)
        self.group, self.groups = self.code.name("group", LONG), self.code.name("groups", LONG)
        self._least: dict[Expr, int] = {}
        self._conditions = list(nest.conditions)
        self._assumptions = [*nest.assumptions, FOR_A_CPU]
        self.code.add(*nest.uniform)

    @property
    def taken(self) -> set[str]:
        return set(self.code.taken)

    @contextmanager
    def apart(self) -> Iterator[list[Stmt]]:
        """What is written meanwhile goes into the list instead."""
        outer, written = self.code, list[Stmt]()
        self.code = Builder(outer.language, outer.taken)
        yield written
        written += self.code.body
        self.code = outer

    def need(self, span: Range, extent: int) -> None:
        """Leaves ranges that are shorter than `extent` to the original code."""
        start = self.nest.scope.poly(span.start).constant
        if start is None:
            self.require(Cast(span.stop, of=LONG) - span.start >= extent)
        else:
            self._least[span.stop] = max(self._least.get(span.stop, start), start + extent)

    def assume(self, assumptions: Iterable[str]) -> None:
        self._assumptions += assumptions

    def require(self, condition: Expr) -> None:
        self._conditions.append(condition)

    def rewrite(self, note: str, about: Sequence[str]) -> Rewrite:
        """`about` is the function's comment."""
        kernel = self.context.subject.kernel
        body, sizes = self._without_launch(widened(drop_unused(self.code.body), narrowed_in(self.nest.body)))
        seen = {name.id: name for name in find(body, Name)}
        seen |= {each.id: each for each in kernel.records if any(name.startswith(f"{each.id}.") for name in seen)}
        given = [param for param in kernel.formals if param.id in seen]
        used = [seen[param.id] if _is_taken_apart(param, seen[param.id]) else param for param in given]
        args = [param if own is param else Cast(param, of=own.type) for param, own in zip(given, used, strict=True)]
        bits = self.context.device.vector_bytes * 8
        attributes = f"noinline, min_vector_width({bits})" if bits > 256 else "noinline"
        comment = [*about, "Not inlined, so that the compiler drops the work-items that have nothing to do."]
        head = "".join(f"// {line}\n" for line in comment) + f"__attribute__(({attributes}))\nstatic void "
        params = (*used, *sizes.values(), self.group, self.groups)
        name = self.library.function(f"{kernel.name}_share", head, params, body)
        call = Call(name, (*args, *sizes, *self._position()), of=VOID)
        built = as_built(self.context.subject, self.code, "\n".join(self.library.definitions))
        self._conditions += built.conditions
        self._assumptions += built.assumptions
        return Rewrite(
            note,
            patches=(*self._hint(), self._patch(call)),
            preamble=(*self.library.quieting(bits // 8), *self.library.definitions, *built.preamble),
            assumptions=tuple(dict.fromkeys(self._assumptions)),
        )

    def _without_launch(self, body: Body) -> tuple[Body, dict[Expr, Name]]:
        """The launch's sizes become parameters: a function that asks for them would be inlined."""
        sizes: dict[Expr, Name] = {}
        for each in find(body, ThreadId):
            if (size := replace(each, of=SIZE)) not in sizes:
                sizes[size] = self.code.name(f"{each.kind}_{'xyz'[each.dim]}", SIZE)
        return transform_body(body, lambda e: sizes[replace(e, of=SIZE)] if isinstance(e, ThreadId) else None), sizes

    @property
    def _dims(self) -> list[int]:
        return sorted({each.source.dim for each in self.nest.dimensions})

    def _position(self) -> tuple[Expr, Expr]:
        group, groups = as_expr(0), as_expr(1)
        for dim in reversed(self._dims):
            count = self.code.thread(Thread.GROUP_COUNT, dim)
            group, groups = group * count + self.code.thread(Thread.GROUP, dim), groups * count
        return group, groups

    def _applies(self) -> Expr:
        nest = self.nest
        offsets = [Call("get_global_offset", (as_expr(dim),), of=SIZE) for dim in self._dims]
        conditions: list[Expr] = [Binary("==", offset, as_expr(0)) for offset in offsets]
        for each in nest.dimensions:
            if not each.strided and nest.scope.poly(each.needed) != Poly.of(each.launched):
                conditions.append(each.launched >= each.needed)
        for stop, least in self._least.items():
            known = nest.scope.poly(stop).constant
            if known is not None and known < least:
                raise DeclinedError("its ranges are too short for a vector")
            rest, offset = split_constant(stop)
            conditions += [rest >= least - offset] if known is None else []
        whole = all_of(dict.fromkeys((*conditions, *self._conditions)))
        assert whole is not None
        own = declared(self.context.subject.kernel.body)  # not yet in sight at the top of the kernel
        whole = transform(whole, lambda e: expand_all(e) if isinstance(e, Alias) and aliases_in(e) & own else None)
        for declare in reversed(nest.uniform):
            value = (
                expand_all(declare.value or declare.name)
                if aliases_in(declare) & own
                else declare.value or declare.name
            )
            exact = value.type.scalar is declare.name.type.scalar
            whole = substitute(whole, {declare.name.id: value if exact else Cast(value, of=declare.name.type.value)})
        return whole

    def _hint(self) -> tuple[Patch, ...]:
        """Without it, Intel's runtime spreads the function over a vector of work-items, which is far slower."""
        unit, kernel = self.context.subject.unit, self.context.subject.kernel
        if "vec_type_hint" in unit.text[kernel.span.start : kernel.body_span.start]:
            return ()
        hint = f"__attribute__((vec_type_hint(float{self.library.lanes})))  // the runtime need not vectorise it again"
        return (insertion(kernel.span.start, f"{hint}\n{Style.of(unit, kernel).margin}"),)

    def _patch(self, call: Call) -> Patch:
        first = all_of(Binary("==", self.code.thread(Thread.LOCAL, dim), as_expr(0)) for dim in self._dims)
        assert first is not None
        comments = (
            "// On a CPU a work-group runs on one core, so its first work-item does the whole group's share.",
            "// Small sizes, and launches that cover only part of the data, go on to the plain code below.",
        )
        barrier = Barrier(trailing="// lets the compiler treat this branch apart from the code below")
        fast = If(self._applies(), (If(first, (Evaluate(call),)), barrier, Return()), comments=comments)
        is_thin = Binary("==", self.code.thread(Thread.LOCAL_SIZE), as_expr(1))
        why = "// Without this, PoCL runs the first work-item of such a group twice."
        head = (fast, If(is_thin, (Barrier(),), comments=(why,))) if max(self._dims) else (fast,)
        subject = self.context.subject
        at = subject.kernel.body_span.start + 1
        gap = "\n" if subject.unit.text[at:].lstrip(" \t").startswith("\n") else "\n\n"
        return Patch(Span(at, at), "\n" + "\n".join(self.library.printer.body(head, 1)) + gap)
