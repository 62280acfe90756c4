"""Turns a technique's `Rewrite` into the edited file. The launch is edited with the kernel, or not at all."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from modelblaster.engine.errors import InputError
from modelblaster.engine.forms.assumptions import DISTINCT_BUFFERS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Alias, Call, Expr, Name, Span, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.printer import Printer, dialect_of
from modelblaster.engine.ir.statements import Body, Declare, Opaque
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.unit import Kernel, Launcher, Unit
from modelblaster.engine.ir.walk import expand, find, transform
from modelblaster.engine.rewrite.beside import add_beside, new_header
from modelblaster.engine.rewrite.comments import keep_comments
from modelblaster.engine.rewrite.formatting import formatted
from modelblaster.engine.rewrite.grid_counts import with_grid_counts
from modelblaster.engine.rewrite.images import parameter_patch
from modelblaster.engine.rewrite.orphans import pruned, without_orphans
from modelblaster.engine.rewrite.plain_names import with_plain_names
from modelblaster.engine.rewrite.preamble import bound_patches, preamble_patches
from modelblaster.engine.rewrite.rvv.leftovers import leftovers, without_leftover
from modelblaster.engine.rewrite.rvv.local.macros import with_macros_kept
from modelblaster.engine.rewrite.sites import SiteEditor, sites_can_follow
from modelblaster.engine.rewrite.splice import line_end, patched
from modelblaster.engine.rewrite.technique import Patch, Rewrite
from modelblaster.engine.workload.candidate import with_cases_of
from modelblaster.engine.workload.case import Origin, Subject
from modelblaster.engine.workload.lines import lines_of
from modelblaster.engine.workload.spelling import plain, spell_launch
from modelblaster.engine.workload.subject import read_beside
from modelblaster.targets.language import Language


def apply_rewrite(subject: Subject, rewrite: Rewrite) -> Subject:
    """The edited file, read again: its `unit.text` is the exact text to offer. Raises `DeclinedError`."""
    _check_applies(subject, rewrite)
    rewrite = with_grid_counts(subject, rewrite)
    try:
        if goes_beside(subject, rewrite):
            copy = add_beside(subject)
            return _edit(copy, replace(rewrite, patches=tuple(_moved(each, subject, copy) for each in rewrite.patches)))
        return _edit(subject, rewrite)
    except InputError as error:
        raise DeclinedError(f"the edited file cannot be read back: {error}") from None


def goes_beside(subject: Subject, rewrite: Rewrite) -> bool:
    launch = _new_launch(subject, rewrite)
    return launch is not None and not subject.added and not sites_can_follow(subject, launch)


def _check_applies(subject: Subject, rewrite: Rewrite) -> None:
    if rewrite.body is not None and subject.kernel.unprintable:
        raise DeclinedError(f"its body cannot be written again without loss: {subject.kernel.unprintable}")
    if rewrite.launch and subject.unit.language is Language.CUDA and not rewrite.launch.block:
        raise DeclinedError("a CUDA launch needs a block size")
    written = {each.id for each in subject.kernel.params if not each.type.const}
    for group in (group for case in subject.cases for group in case.aliases):
        if DISTINCT_BUFFERS in rewrite.assumptions and written.intersection(group):
            raise DeclinedError(f"a launch passes one buffer as both `{group[0]}` and `{group[1]}`")


def _new_launch(subject: Subject, rewrite: Rewrite) -> Launch | None:
    """The rewrite's launch with its constants resolved, unless the kernel is known to have that launch already."""
    if rewrite.launch is None:
        return None
    values = {name: Alias(name, as_expr(value)) for name, value in rewrite.constants.items()}
    local = {each.name.id for each in find(rewrite.body or subject.kernel.body, Declare)}

    def visible(expr: Expr) -> Expr | None:
        if isinstance(expr, Alias) and (expr.name in local or expr.args is not None):
            return transform(expand(expr), visible)
        return values.get(expr.id) if isinstance(expr, Name) else None

    launch = _mapped(rewrite.launch, lambda each: transform(each, visible))
    language = subject.unit.language
    same = not rewrite.images and all(
        case.launch_origin is not Origin.GUESS and spell_launch(case.launch, language) == spell_launch(launch, language)
        for case in subject.cases
    )
    return (
        None if same and not subject.added and not (rewrite.constants and sites_can_follow(subject, launch)) else launch
    )


def _mapped(launch: Launch, change: Callable[[Expr], Expr]) -> Launch:
    block = launch.block and tuple(map(change, launch.block))
    return Launch(tuple(map(change, launch.size)), block, launch.in_blocks, launch.shared and change(launch.shared))


def _moved(patch: Patch, original: Subject, copy: Subject) -> Patch:
    """A patch to the original's text, as one to its copy's."""
    old, new = original.kernel, copy.kernel
    if not old.span.start <= patch.span.start <= patch.span.end <= old.span.end:
        raise DeclinedError("it needs another launch and so a second kernel, but it changes code that both would use")
    # The copy differs in its name and in the indentation of its parameters, so count from the end of the line.
    text, copied = original.unit.text, copy.unit.text

    def moved(at: int) -> int:
        if at < old.name_span.end:
            return at + new.span.start - old.span.start
        lines = copied[new.span.start : new.span.end].split("\n")[: text.count("\n", old.span.start, at) + 1]
        return new.span.start + len("\n".join(lines)) - (min(line_end(text, at), old.span.end) - at)

    return Patch(Span(*map(moved, patch.span)), patch.text)


def _edit(subject: Subject, rewrite: Rewrite) -> Subject:
    unit, kernel = subject.unit, subject.kernel
    launch = _new_launch(subject, rewrite)
    _check_patches(subject, rewrite)
    patches = [*preamble_patches(unit, kernel, rewrite), *rewrite.patches, *_launch_patches(subject, launch, rewrite)]
    if rewrite.images:
        patches.append(parameter_patch(unit, kernel, rewrite.images))
    if rewrite.body is not None:
        patches.append(_body_patch(subject, keep_comments(subject.kernel.body, rewrite.body)))
    if rewrite.bound_block or (launch and kernel.block_bound):
        patches += bound_patches(unit, kernel, launch.block if launch else _known_block(subject), rewrite.min_blocks)
    text = without_orphans(unit, patched(unit.text, patches))
    text = formatted(unit.text, text, unit.path, Style.of(unit, kernel))
    launchers = _launchers(subject, launch)
    if (text, launchers) == (unit.text, unit.launchers):
        raise DeclinedError("it changes nothing")
    edited, new, flags = _read_back(replace(subject, unit=replace(unit, launchers=launchers)), text)
    if unit.language is Language.RVV and (kept := with_macros_kept(subject, edited, new)) != edited.text:
        meant = [call.op for call in find(new.body, Call)]
        edited, new, flags = _read_back(subject, kept)
        if [call.op for call in find(new.body, Call)] != meant:
            raise DeclinedError("the file's macros cannot be made to name the edit's intrinsics")
    result = with_cases_of(subject, edited, new, flags, launch)
    if launch:
        _check_launch(result, launch)
    return replace(result, added=subject.added)


def _launchers(subject: Subject, launch: Launch | None) -> tuple[Launcher, ...]:
    """The other files, with the new launch at each of their sites."""
    if launch is None or subject.added:
        return subject.unit.launchers

    def edited(file: Launcher) -> Launcher:
        patches = SiteEditor(subject, launch, file.path).patches()
        text = pruned(file.text, patched(file.text, patches), is_header=True) if patches else file.text
        return replace(file, text=formatted(file.text, text, file.path))

    return tuple(map(edited, subject.unit.launchers))


def _read_back(subject: Subject, text: str) -> tuple[Unit, Kernel, tuple[str, ...]]:
    edited, flags = read_beside(subject, text)
    kernels = subject.unit.kernels
    own = list(edited.kernels)
    if edited.language is Language.RVV and (unused := leftovers(subject.unit, edited)):
        if (shorter := without_leftover(subject.unit, edited)) != text:
            return _read_back(subject, shorter)
        own = [each for each in own if each not in unused]
    if [each.name for each in own] != [each.name for each in kernels]:
        raise DeclinedError("the edited kernel cannot be read back")
    position = next(at for at, each in enumerate(kernels) if each.span == subject.kernel.span)
    return edited, own[position], flags


def _check_patches(subject: Subject, rewrite: Rewrite) -> None:
    """Only this kernel is verified, so what another one uses stays as it is. In C, one may call this one."""
    own = subject.kernel.span
    for other in (each for each in subject.unit.kernels if each.span != own and own not in each.depends):
        for start, end in (other.span, *other.depends):
            if any(start < patch.span.end and patch.span.start < end for patch in rewrite.patches):
                raise DeclinedError(f"it would change code that `{other.name}` uses too")


def _body_patch(subject: Subject, body: Body) -> Patch:
    unit, kernel = subject.unit, subject.kernel
    style = Style.of(unit, kernel)
    lines = Printer(dialect_of(unit.language), style, spelled=kernel.spelled).body(
        (*map(Opaque, kernel.prologue), *body), 1
    )
    text = with_plain_names(subject, "".join(line + "\n" for line in lines), declared(body))
    return Patch(kernel.branch, text) if kernel.branch else Patch(kernel.body_span, f"{{\n{text}{style.margin}}}")


def _launch_patches(subject: Subject, launch: Launch | None, rewrite: Rewrite) -> Iterator[Patch]:
    if launch is None:
        return
    if subject.added:
        yield new_header(subject, launch, (*subject.kernel.images, *rewrite.images))
        return
    yield from SiteEditor(subject, launch).patches()
    for line in lines_of(subject.unit, subject.kernel):
        if line.tag == "launch":
            yield Patch(line.span, f"@launch {spell_launch(launch, subject.unit.language)}")


def _known_block(subject: Subject) -> tuple[Expr, ...]:
    """The block size of every launch there is."""
    blocks = {case.launch.block and tuple(map(plain, case.launch.block)) for case in subject.cases}
    unseen = subject.kernel.name in subject.unit.escaping and not subject.added
    guessed = any(case.launch_origin is Origin.GUESS for case in subject.cases)
    if unseen or guessed or len(blocks) > 1 or not (block := blocks.pop()):
        raise DeclinedError("the kernel is not known always to run with one block size")
    return block


def _check_launch(edited: Subject, launch: Launch) -> None:
    """Host code is never compiled, so what was written is held against what was meant."""

    def shape(of: Launch, scalars: Mapping[str, float]) -> list[tuple[int, ...]]:
        return [(*dims, 1, 1, 1)[:3] for dims in (of.threads(scalars), of.block_shape(scalars) or ())]

    for case in edited.cases:
        if shape(case.launch, case.scalars) != shape(launch, case.scalars):
            raise DeclinedError("the edited launch does not read back as the one that the kernel needs")
