"""Gives every `<<< >>>` of a CUDA kernel a new launch, keeping the host's own variables where that is safe."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Alias, Call, Expr, Name
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.unit import LaunchSite
from modelblaster.engine.ir.walk import aliases_in, expand, names_in, transform
from modelblaster.engine.rewrite.grid_counts import counts_at
from modelblaster.engine.rewrite.host_text import arguments_at, dim3_text, host_text, may_have_effects
from modelblaster.engine.rewrite.host_variables import (
    Variable,
    code_until,
    redeclares,
    revised,
    scope_end,
    variables_of,
    words_in,
)
from modelblaster.engine.rewrite.splice import insertion
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.annotations import parts_of
from modelblaster.engine.workload.case import Origin, Subject
from modelblaster.engine.workload.spelling import as_ceiling, grid_of, plain

_GRID, _BLOCK, _SHARED = range(3)


def sites_can_follow(subject: Subject, launch: Launch) -> bool:
    """Whether every launch is in view and understood, and can be put in terms of its own arguments."""
    unit, kernel = subject.unit, subject.kernel
    sites = unit.sites_of(kernel)
    if not sites or kernel.name in unit.escaping or any(case.launch_origin is Origin.GUESS for case in subject.cases):
        return False
    needed = names_in(parts_of(launch))
    for site in sites:
        arguments, wanted = arguments_at(unit, kernel, site), needed - counts_at(subject, site).keys()
        config = [code_only(unit.text_of(site)[start:end]) for start, end in site.config[:_SHARED]]
        if not _is_written_out(unit.text_of(site), site):
            return False
        if not wanted <= set(arguments) or any(may_have_effects(arguments[name]) for name in wanted):
            return False
        # A launch that was read holds no unknown call, but an annotated one may, and we would drop it.
        is_read = site.launch or site.open_launch
        if not is_read and any(may_have_effects(each.replace("dim3", "int")) for each in config):
            return False
    return True


def _is_written_out(text: str, site: LaunchSite) -> bool:
    """Whether each part stands in the file between its own punctuation, with no macro supplying that."""
    edges = [site.span.start, *(at for span in (*site.config, *site.args) for at in span), site.span.end]
    gaps = "|".join("".join(code_only(text[a:b]).split()) for a, b in zip(edges[::2], edges[1::2], strict=True))
    return edges == sorted(edges) and bool(re.search(r"<<<\(*\|([(),]+\|)+\)*>>>\(", gaps))


@dataclass(frozen=True)
class _Slot:
    """The grid, the block or the shared bytes of one site."""

    site: LaunchSite
    index: int
    dims: tuple[Expr, ...]


class SiteEditor:
    """Edits the sites of one file: the kernel's own, or that of one of the unit's launchers."""

    def __init__(self, subject: Subject, launch: Launch, file: Path | None = None) -> None:
        self._unit, self._kernel, self._launch = subject.unit, subject.kernel, launch
        self._subject, self._file = subject, file
        self._text = next((each.text for each in self._unit.launchers if each.path == file), self._unit.text)
        self._code = code_only(self._text)
        # One `<<< >>>` is a site for each type that its host function is instantiated with.
        self._sites = list(
            {each.span: each for each in self._unit.sites_of(self._kernel) if each.file == file}.values()
        )
        self._variables = variables_of(self._code, self._sites)

    def patches(self) -> list[Patch]:
        slots = [slot for site in self._sites for slot in self._slots(site)]
        values: dict[Variable, Sequence[str]] = {}
        for variable in self._variables:
            if dims := self._new_value(variable, slots, values):
                values[variable] = dims
        inlined = [slot for slot in slots if self._named_by(slot.site, slot.index) not in values]
        patches = [self._inline(slot, values) for slot in inlined]
        return patches + revised(self._text, self._variables, values, self._live(patches, values))

    def _arguments(self, site: LaunchSite) -> dict[str, str]:
        return arguments_at(self._unit, self._kernel, site) | counts_at(self._subject, site)

    def _slots(self, site: LaunchSite) -> list[_Slot]:
        launch = self._launch
        slots = [] if self._keeps_grid(site) else [_Slot(site, _GRID, grid_of(launch))]
        if not self._keeps_block(site):
            slots.append(_Slot(site, _BLOCK, launch.block or ()))
        return slots + ([_Slot(site, _SHARED, (launch.shared,))] if launch.shared else [])

    def _keeps_grid(self, site: LaunchSite) -> bool:
        if not (site.open_launch and counts_at(self._subject, site)):
            return False
        one = Poly.of(1)
        old, new = ([*map(Poly.of, grid_of(each)), one, one][:3] for each in (site.open_launch, self._launch))
        return old == new

    def _keeps_block(self, site: LaunchSite) -> bool:
        """An unchanged block stays as it was written, unless the kernel now has a name for it."""
        old, new = site.launch and site.launch.block, self._launch.block or ()
        shapes = [[*map(try_evaluate, dims or ()), 1, 1][:3] for dims in (old, new)]
        named = any(isinstance(each, Alias) for each in new) and not self._is_shared(site)
        return bool(old) and None not in shapes[0] and shapes[0] == shapes[1] and not named

    def _is_shared(self, site: LaunchSite) -> bool:
        written = self._code[slice(*site.config[_BLOCK])].strip()
        return written.isidentifier() and self._named_by(site, _BLOCK) is None

    def _named_by(self, site: LaunchSite, index: int) -> Variable | None:
        written = self._code[slice(*site.config[index])].strip() if index < len(site.config) else ""
        return next((each for each in self._variables if each.name == written and site in each.sites), None)

    def _new_value(
        self, variable: Variable, slots: list[_Slot], values: Mapping[Variable, Sequence[str]]
    ) -> Sequence[str] | None:
        """What a variable should now be set to, if all its sites agree and that means the same where it is declared."""
        own = [slot for slot in slots if self._named_by(slot.site, slot.index) is variable]
        uses = sum(self._named_by(site, index) is variable for site in self._sites for index in range(3))
        texts = {tuple(self._texts(slot, values, variable.declarator.start)) for slot in own}
        if len(texts) != 1 or len(own) != uses or not all(self._is_settled(variable, slot) for slot in own):
            return None
        return texts.pop()

    def _is_settled(self, variable: Variable, slot: _Slot) -> bool:
        arguments = self._arguments(slot.site)
        needed = [arguments[name] for name in names_in(slot.dims)]
        if any(variable.name in words_in(each) for each in needed):
            return False
        start = variable.statement.end
        between = code_until(self._code, start, slot.site)
        end = start + len(between)
        launches = (each.span for each in self._unit.sites if each.file == self._file)
        for first, last in [*(each.statement for each in self._variables), *launches]:
            if start <= first and last <= end and not re.search(r"\+\+|--|[-+*/]=", self._code[first:last]):
                between = between[: first - start] + " " * (last - first) + between[last - start :]
        if not all(each.isidentifier() or each.isdigit() for each in needed):
            return not between.strip("; \t\n")
        known = set().union(*(each.reads for each in self._variables if each.statement <= variable.statement))
        return all(name not in words_in(between) or (name in known and slot.site.launch) for name in needed)

    def _texts(self, slot: _Slot, values: Mapping[Variable, Sequence[str]], at: int) -> list[str]:
        arguments = self._arguments(slot.site)
        dims = [transform(each, partial(self._constant, site=slot.site, at=at)) for each in slot.dims]
        dims = dims if self._sees_constants(at) else list(map(plain, dims))
        block = self._named_by(slot.site, _BLOCK)
        if (
            slot.index == _GRID
            and block
            and block.declarator.end <= at
            and (block in values or self._keeps_block(slot.site))
        ):
            dims = [self._over_block(each, axis, block) for axis, each in enumerate(dims)]
        return [host_text(each, arguments, self._code[: slot.site.span.start]) for each in dims]

    def _constant(self, expr: Expr, site: LaunchSite, at: int) -> Expr | None:
        """One of the kernel's, if its name would mean something else at the site, or a build may change its value."""
        if not isinstance(expr, Alias):
            return None
        templates, end = self._kernel.template_params, 0 if self._file else self._kernel.span.end
        given = dict(zip(templates, site.template_args, strict=False)).get(expr.name, "")
        if (words := words_in(given)) and words.isdisjoint(words_in(self._code[at : site.span.start])):
            return Name(given if given.isidentifier() else f"({given})", of=expr.type)
        if expr.name in templates or redeclares(self._code[end:at], expr.name):
            return transform(expand(expr), partial(self._constant, site=site, at=at))
        is_macro = expr.name in self._unit.macros and expr.args is None and not aliases_in(expr.template)
        return Name(expr.name, of=expr.type) if is_macro and 0 < end <= at and not self._sees_constants(at) else None

    def _over_block(self, count: Expr, axis: int, block: Variable) -> Expr:
        """`(n + threads - 1) / threads`, where that is what it means."""
        shape, rounded = self._launch.block or (), as_ceiling(count)
        if not rounded or isinstance(rounded[1], Alias) or plain(rounded[1]) != plain(shape[axis]):
            return count
        if not block.is_dim3 and any(try_evaluate(each) != 1 for each in shape[1:]):
            return count
        size = Name(f"{block.name}.{'xyz'[axis]}" if block.is_dim3 else block.name, of=INT)
        return Call("cdiv", (rounded[0], size), "cdiv", True, of=INT) if block.is_dim3 or axis == 0 else count

    def _sees_constants(self, at: int) -> bool:
        """Constants are declared just above the kernel, inside its namespace."""
        if self._file:
            return all(each.is_included for each in self._sites)
        end = self._kernel.span.end
        return end <= at < scope_end(self._code, end)

    def _inline(self, slot: _Slot, values: Mapping[Variable, Sequence[str]]) -> Patch:
        text = dim3_text(self._texts(slot, values, slot.site.span.start))
        config = slot.site.config
        return Patch(config[slot.index], text) if slot.index < len(config) else insertion(config[-1].end, f", {text}")

    def _live(self, patches: list[Patch], values: Mapping[Variable, Sequence[str]]) -> set[Variable]:
        replaced = {patch.span: patch.text for patch in patches}
        live: set[Variable] = set()
        for site in self._sites:
            parts = [replaced.get(span, self._code[slice(*span)]) for span in (*site.config, *site.args)]
            wanted = words_in(" ".join(parts))
            for variable in reversed([each for each in self._variables if site in each.sites]):
                if variable.name in wanted:
                    live.add(variable)
                    wanted |= words_in(" ".join(values[variable])) if variable in values else variable.reads
        return live
