"""A variant whose launch we cannot change for the user goes beside their kernel, with the call to write."""

from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Span
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import SIZE
from modelblaster.engine.ir.unit import ImageView
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.rewrite.host_text import dim3_text, host_text
from modelblaster.engine.rewrite.images import annotation, host_calls
from modelblaster.engine.rewrite.splice import declaration_start, insertion, line_end, patched, realigned
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.annotations import parts_of
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.lines import lines_of
from modelblaster.engine.workload.spelling import grid_of, plain, spell_launch
from modelblaster.engine.workload.subject import make_candidate
from modelblaster.engine.workload.variants import mark, original_of, variant_of
from modelblaster.targets.language import Language


def add_beside(subject: Subject) -> Subject:
    """A copy of the kernel under a new name, straight after it. Nothing calls it, so its launch is free to change."""
    _check_room(subject)
    unit, kernel, text = subject.unit, subject.kernel, subject.unit.text
    name = fresh_name(
        kernel.name + ("_fast" if "_" in kernel.name or kernel.name.islower() else "Fast"), unit.identifiers
    )
    start = declaration_start(text, kernel)
    renaming = [Patch(kernel.name_span, name), *realigned(text, kernel, len(name) - len(kernel.name))]
    inside = [
        Patch(Span(line.span.start, line.span.end), "") for line in lines_of(unit, kernel) if line.span.start > start
    ]
    copy = patched(text[: kernel.span.end], [*renaming, *inside])[start:]
    margin = Style.of(unit, kernel).margin
    notes = [f"// @{line.tag}{line.text}" for line in lines_of(unit, kernel) if line.tag != "launch"]
    header = "".join(f"{margin}{line}\n" for line in [mark(kernel.name) + ".", *notes])
    end = line_end(text, kernel.span.end)
    rest = text[kernel.span.end : end]
    at = end if not code_only(rest).strip("; \t") else kernel.span.end
    added = make_candidate(subject, patched(text, [insertion(at, f"\n\n{header}{margin}{copy}")]), name)
    return replace(added, added=True)


def _check_room(subject: Subject) -> None:
    unit, kernel = subject.unit, subject.kernel
    if kernel.template_params and sum(each.name == kernel.name for each in unit.kernels) > 1:
        raise DeclinedError("it needs another launch and so a copy, which would lack its specialisations")
    if variant := variant_of(unit, kernel):
        raise DeclinedError(f"`{variant.name}` is already its variant with another launch; delete that to search again")
    if original_of(unit, kernel):
        raise DeclinedError(
            f"host code may rely on the launch that `{kernel.name}` was given; delete it to search again"
        )
    if unit.written_name(kernel) != kernel.name:
        raise DeclinedError("it needs another launch and so a new name, but its name comes from a macro")


def new_header(subject: Subject, launch: Launch, images: tuple[ImageView, ...] = ()) -> Patch:
    """The comment above an added kernel, for its new launch."""
    unit, kernel = subject.unit, subject.kernel
    original = original_of(unit, kernel)
    assert original is not None
    notes = [f"// @{line.tag}{line.text}" for line in lines_of(unit, kernel) if line.tag != "launch"]
    if unset := names_in(parts_of(launch)) - {each.id for each in kernel.params}:
        raise DeclinedError(f"its launch would depend on `{min(unset)}`, which is not a parameter")
    call = _cuda_call(subject, launch) if unit.language is Language.CUDA else _opencl_call(launch)
    call = [*host_calls(kernel, images), *call]
    lines = [mark(original.name) + ":", *(f"//     {line}" for line in call), *notes, *map(annotation, images)]
    lines.append(f"// @launch {spell_launch(launch, unit.language)}")
    start = unit.text.index(mark(original.name), kernel.header.start)
    end = start + len(unit.text[start : kernel.header.end].rstrip())
    return Patch(Span(start, end), f"\n{Style.of(unit, kernel).margin}".join(lines))


def _cuda_call(subject: Subject, launch: Launch) -> list[str]:
    grid, block = (
        dim3_text([host_text(plain(each)) for each in dims]) for dims in (grid_of(launch), launch.block or ())
    )
    shared = f", {host_text(plain(launch.shared))}" if launch.shared else ""
    arguments = ", ".join(each.id for each in subject.kernel.formals)
    template = f"<{', '.join(subject.kernel.template_params)}>" * bool(subject.kernel.template_params)
    return [f"{subject.kernel.name}{template}<<<{grid}, {block}{shared}>>>({arguments});"]


def _opencl_call(launch: Launch) -> list[str]:
    blocks = launch.block or ()
    sizes = [a * b for a, b in zip(grid_of(launch), blocks, strict=True)] if blocks else launch.size
    shapes = {"global_size": sizes, "local_size": blocks}
    lines = [
        f"size_t {name}[] = {{{', '.join(host_text(_widened(plain(each))) for each in dims)}}};"
        for name, dims in shapes.items()
        if dims
    ]
    local = "local_size" if blocks else "NULL"
    return [*lines, f"clEnqueueNDRangeKernel(queue, kernel, {len(sizes)}, NULL, global_size, {local}, 0, NULL, NULL);"]


def _widened(size: Expr) -> Expr:
    """In `size_t` from its first factor on: as `int`, a count of groups times their size can overflow."""
    match size:
        case Binary("*", left, Binary("*", middle, right)):
            return _widened(Binary("*", Binary("*", left, middle), right))
        case Binary("*", Binary("*") as left, right):
            return Binary("*", _widened(left), right)
        case Binary("*", left, right):
            return Binary("*", Cast(left, of=SIZE), right)
    return Cast(size, of=SIZE) if names_in(size) else size  # braces in C++ do not convert a variable
