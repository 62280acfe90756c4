"""Puts a fast path in front of a kernel: the first work-item of each group calls a function, and the others leave.

A CPU runs a work-group on one core, as a loop over its work-items. The function is not inlined, as only then does the
compiler see that the other work-items have nothing to do. The kernel's own code stays, for what the function leaves.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from modelblaster.engine.ir.addresses import is_raw
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr, Name, Span, Thread, ThreadId, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.statements import Barrier, Body, Evaluate, If, Return, Stmt
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import SIZE, VOID, Scalar
from modelblaster.engine.ir.walk import find, transform_body
from modelblaster.engine.rewrite.cpu.as_built import as_built
from modelblaster.engine.rewrite.cpu.library import Library
from modelblaster.engine.rewrite.definitions import bodies_of
from modelblaster.engine.rewrite.splice import insertion
from modelblaster.engine.rewrite.technique import Context, Patch, Rewrite

FOR_A_CPU = "it runs on a CPU: on a GPU it is still right, but slow"


def _is_taken_apart(param: Name, used: Name) -> bool:
    """Whether a buffer of vectors, structs or bytes is read as one of numbers."""
    is_cast = is_raw(param.type) and not is_raw(used.type)
    return is_cast or (used.type.lanes, used.type.record) != (param.type.lanes, param.type.record)


def no_offset(dim: int) -> Expr:
    return Binary("==", Call("get_global_offset", (as_expr(dim),), of=SIZE), as_expr(0))


def _only_if(macro: str | None, text: str) -> str:
    return f"#if {macro}\n{text}\n#endif" if macro else text


class FastPath:
    """The function under construction. Write its body with `code`."""

    def __init__(self, context: Context, taken: Iterable[str], lanes: int, wide: bool, dims: Sequence[int]) -> None:
        """`wide` masks suit doubles. `dims` are those along which a group has a first work-item."""
        self.context, self.dims = context, dims
        self.code = Builder.for_unit(context.subject.unit, taken)
        has_doubles = "fp64" in context.device.features
        self.library = Library(context.subject, lanes, Scalar.I64 if wide else Scalar.I32, has_doubles)
        self._conditions: list[Expr] = []
        self._assumptions: list[str] = []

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

    def assume(self, assumptions: Iterable[str]) -> None:
        self._assumptions += assumptions

    def require(self, condition: Expr) -> None:
        self._conditions.append(condition)

    def define(self, suffix: str, about: Sequence[str], body: Body, extra: Mapping[Name, Expr]) -> Call:
        """Gives the call. `about` is the function's comment, and `extra` its last parameters with their arguments."""
        kernel = self.context.subject.kernel
        body, sizes = self._without_launch(body)
        seen = {name.id: name for name in find(body, Name)}
        seen |= {each.id: each for each in kernel.records if any(name.startswith(f"{each.id}.") for name in seen)}
        given = [param for param in kernel.formals if param.id in seen]
        used = [seen[param.id] if _is_taken_apart(param, seen[param.id]) else param for param in given]
        args = [param if own is param else Cast(param, of=own.type) for param, own in zip(given, used, strict=True)]
        bits = self.context.device.vector_bytes * 8
        attributes = f"noinline, min_vector_width({bits})" if bits > 256 else "noinline"
        comment = [*about, "Not inlined, so that the compiler drops the work-items that have nothing to do."]
        head = "".join(f"// {line}\n" for line in comment) + f"__attribute__(({attributes}))\nstatic void "
        name = self.library.function(f"{kernel.name}_{suffix}", head, (*used, *sizes.values(), *extra), body)
        return Call(name, (*args, *sizes, *extra.values()), of=VOID)

    def calling(self, call: Call, note: str, comments: tuple[str, ...]) -> Rewrite:
        """`comments` go above the test for the fast path."""
        built = as_built(self.context.subject, self.code, "\n".join(self.library.definitions))
        self._conditions += built.conditions
        self._assumptions += built.assumptions
        quieting = self.library.quieting(self.context.device.vector_bytes)
        *helpers, own = self.library.definitions
        rest = (*built.preamble, _only_if(built.guard, own)) if built.guard else (own, *built.preamble)
        return Rewrite(
            note,
            patches=(*self._hint(), self._patch(call, comments, built.guard)),
            preamble=(*quieting, *helpers, *rest),
            assumptions=tuple(dict.fromkeys(self._assumptions)),
        )

    def _applies(self) -> Expr:
        whole = all_of(dict.fromkeys(self._conditions))
        assert whole is not None
        return whole

    def _without_launch(self, body: Body) -> tuple[Body, dict[Expr, Name]]:
        """The launch's sizes become parameters: a function that asks for them would be inlined."""
        sizes: dict[Expr, Name] = {}
        for each in find(body, ThreadId):
            if (size := replace(each, of=SIZE)) not in sizes:
                sizes[size] = self.code.name(f"{each.kind}_{'xyz'[each.dim]}", SIZE)
        return transform_body(body, lambda e: sizes[replace(e, of=SIZE)] if isinstance(e, ThreadId) else None), sizes

    def _hint(self) -> tuple[Patch, ...]:
        """Without it, Intel's runtime spreads the function over a vector of work-items, which is far slower."""
        unit, kernel = self.context.subject.unit, self.context.subject.kernel
        if "vec_type_hint" in unit.text[kernel.span.start : kernel.body_span.start]:
            return ()
        hint = f"__attribute__((vec_type_hint(float{self.library.lanes})))  // the runtime need not vectorise it again"
        return (insertion(kernel.span.start, f"{hint}\n{Style.of(unit, kernel).margin}"),)

    def _patch(self, call: Call, comments: tuple[str, ...], guard: str | None) -> Patch:
        first = all_of(Binary("==", self.code.thread(Thread.LOCAL, dim), as_expr(0)) for dim in self.dims)
        assert first is not None
        barrier = Barrier(trailing="// lets the compiler treat this branch apart from the code below")
        fast = If(self._applies(), (If(first, (Evaluate(call),)), barrier, Return()), comments=comments)
        head = (fast, self._against_repeats()) if max(self.dims) else (fast,)
        subject = self.context.subject
        at = subject.kernel.body_span.start + 1
        gap = "\n" if subject.unit.text[at:].lstrip(" \t").startswith("\n") else "\n\n"
        return Patch(Span(at, at), "\n" + _only_if(guard, "\n".join(self.library.printer.body(head, 1))) + gap)

    def _against_repeats(self) -> Stmt:
        """PoCL 3.1 can miscompile a second conditional barrier in front of the kernel's own, so there it is plain."""
        subject = self.context.subject
        if any(find(bodies_of(subject.unit, subject.kernel), Barrier)):
            return Barrier(trailing="// or PoCL may run the first work-item twice, in groups that are one wide")
        is_thin = Binary("==", self.code.thread(Thread.LOCAL_SIZE), as_expr(1))
        return If(
            is_thin, (Barrier(),), comments=("// Without this, PoCL runs the first work-item of such a group twice.",)
        )
