"""A count that reaches a CUDA kernel only as the size of its grid, such as of rows, goes on reaching it that way."""

import re
from collections.abc import Sequence
from dataclasses import replace

from modelblaster.engine.forms.launches import Launches, only_launch_knows
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Name, Thread, ThreadId, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Declare
from modelblaster.engine.ir.types import INT, UINT
from modelblaster.engine.ir.unit import LaunchSite
from modelblaster.engine.ir.walk import names_in, substitute
from modelblaster.engine.rewrite.gpu.grid import tidied
from modelblaster.engine.rewrite.host_text import may_have_effects
from modelblaster.engine.rewrite.host_variables import Variable, code_until, variables_of, words_in
from modelblaster.engine.rewrite.technique import Rewrite
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.case import Subject

_SIDES = re.compile(r"\w+\s*(?:=\s*dim3\s*)?\((.*)\)", re.DOTALL)
_DECLARATOR = re.compile(r"\b(?:dim3|int|unsigned|size_t)\s+\w+\s*[=(]")


def with_grid_counts(subject: Subject, rewrite: Rewrite) -> Rewrite:
    """A new body that uses such a count works it out from the new grid. Raises `DeclinedError` if it cannot."""
    body, counts = rewrite.body or (), Launches(subject).grid_counts.keys()
    if not (used := sorted(names_in(body) & counts - declared(body))):
        return rewrite
    name = Name(used[0], of=replace(INT, const=True))
    for dim, size in enumerate(rewrite.launch.size if rewrite.launch and len(used) == 1 else ()):
        each = tidied(substitute(size, {name.id: as_expr(1)}))
        if Poly.of(size) == Poly.of(each) * name and names_in(each).isdisjoint(counts):
            count = Declare(name, ThreadId(Thread.GROUP_COUNT, dim, of=UINT) // each)
            return replace(rewrite, body=(count, *body))
    raise only_launch_knows(name.id)


def counts_at(subject: Subject, site: LaunchSite) -> dict[str, str]:
    """Each as host code that may stand in place of the site's grid."""
    if not site.open_launch or not (counts := Launches(subject).grid_counts):
        return {}
    sizes, code = site.open_launch.size, code_only(subject.unit.text_of(site))
    variables = variables_of(code, [site])
    # After `int blocks = pick(threads)`, a new value of `threads` would change the count.
    tied = tuple(each.name for each in variables if any(other.name in each.reads for other in variables))
    return {
        name: _side(code, site, variables, name, dim)
        for name, dim in counts.items()
        if dim < len(sizes) and Poly.of(sizes[dim]) == Poly.of(Name(name, of=INT)) and not name.startswith(tied)
    }


def _side(code: str, site: LaunchSite, variables: Sequence[Variable], name: str, dim: int) -> str:
    """The host's own variable, if that certainly has the same value at the launch. Otherwise a field of the grid."""
    grid = " ".join(code[slice(*site.config[0])].split())
    made, later = grid, ""
    if own := next((each for each in variables if each.name == grid and each.is_dim3), None):
        made, later = code[slice(*own.declarator)], code_until(code, own.declarator.end, site)
    elif grid == name:
        return name
    elif not grid.startswith("dim3("):
        return f"dim3({grid}).{'xyz'[dim]}"
    sides = _SIDES.fullmatch(made)
    is_side = sides and _outer_parts(sides[1])[dim : dim + 1] == [name]
    # A call or an assignment may reach the variable without naming it.
    may_change = name in words_in(later) or may_have_effects(_DECLARATOR.sub(" ", later))
    return name if is_side and not may_change else f"{grid}.{'xyz'[dim]}"


def _outer_parts(arguments: str) -> list[str]:
    while (flat := re.sub(r"\([^()]*\)", "_", arguments)) != arguments:
        arguments = flat
    return [each.strip() for each in arguments.split(",")]
