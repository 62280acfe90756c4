"""The distinct ways in which a file launches a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from modelblaster.engine.ir.expressions import Cast, Expr, Name, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import Kernel, LaunchSite, Unit
from modelblaster.engine.ir.walk import substitute_body, transform, transform_body
from modelblaster.engine.syntax.builtin_types import INTEGER_WORDS, builtin_types, integer_type
from modelblaster.engine.syntax.numbers import read_number
from modelblaster.engine.syntax.tokens import split_at_commas, tokenize
from modelblaster.engine.workload.case import Origin
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class Run:
    entry: str
    launch: Launch | None  # None is yet to be guessed
    origin: Origin
    params: tuple[Name, ...]
    aliases: tuple[tuple[str, ...], ...] = ()
    passed: Mapping[str, Expr] = field(default_factory=dict)
    sites: tuple[int, ...] = field(default=(), compare=False)
    open_launch: Launch | None = None  # failing `launch`, the site's over host variables too
    constants: Mapping[str, Expr] = field(default_factory=dict)  # template values that the kernel was not read with


def entry_of(kernel: Kernel, site: LaunchSite | None = None) -> str:
    arguments = f"<{', '.join(site.template_args)}>" if site and site.template_args else ""
    return (kernel.qualified_name or kernel.name) + arguments


def body_of(kernel: Kernel, run: Run) -> Body:
    """With the constants and types of this instantiation, which need not be the one that it was read as."""
    texts = [each.text for each in tokenize(run.entry.partition("<")[2][:-1])]
    arguments = (texts[each.start : each.stop] for each in split_at_commas(texts, 0, len(texts)))
    given = dict(zip(kernel.template_params, arguments, strict=False))
    types = {name: of for name, words in given.items() if (of := _builtin(words))}
    numbers = {name: read_number("".join(words)) for name, words in given.items() if words and words[0].isdigit()}
    constants = {name: each for name, each in numbers.items() if each is not None} | dict(run.constants)

    def typed(expr: Expr) -> Expr | None:
        if not isinstance(expr, Name | Cast) or (of := types.get(expr.type.spelling or "")) is None:
            return None
        expr = replace(expr, of=replace(expr.type, scalar=of.scalar, lanes=of.lanes))
        return replace(expr, operand=transform(expr.operand, typed)) if isinstance(expr, Cast) else expr

    body = substitute_body(kernel.body, constants) if constants else kernel.body
    return transform_body(body, typed) if types else body


def _builtin(words: list[str]) -> Type | None:
    if words and INTEGER_WORDS.issuperset(words):
        return integer_type(words, Language.CUDA)
    return builtin_types(Language.CUDA).get("".join(words))


def runs_of(unit: Unit, kernel: Kernel, annotated: Launch | None) -> list[Run]:
    """A launch site says more than an `@launch` line, which speaks for the launches that cannot be seen."""
    if unit.language is Language.RVV:
        return [Run(kernel.name, Launch((as_expr(1),), None, in_blocks=False), Origin.SITE, kernel.params)]
    otherwise = Origin.ANNOTATION if annotated else Origin.GUESS
    runs: list[Run] = []
    for number, site in enumerate(unit.sites_of(kernel)):
        entry = entry_of(kernel, site)
        params = site.params or kernel.params
        origin = Origin.SITE if site.launch else otherwise
        run = Run(
            entry, site.launch or annotated, origin, params, site.aliases, site.scalars, (number,), site.open_launch
        )
        if run in runs:
            twin = runs.index(run)
            runs[twin] = replace(run, sites=(*runs[twin].sites, number))
        else:
            runs.append(run)
    unseen = annotated and kernel.name in unit.escaping and all(run.launch != annotated for run in runs)
    if not runs or (unseen and not kernel.template_params):
        runs.append(Run(entry_of(kernel), annotated, otherwise, kernel.params))
    return runs
