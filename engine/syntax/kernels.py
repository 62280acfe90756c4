"""Lifts a kernel together with its launches."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, Span
from modelblaster.engine.ir.records import flattened
from modelblaster.engine.ir.unit import Kernel, LaunchSite
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.dependencies import Dependencies
from modelblaster.engine.syntax.elsewhere import Elsewhere
from modelblaster.engine.syntax.functions import (
    Bindings,
    Signature,
    bind_template,
    read_function,
    read_signature,
    template_params,
)
from modelblaster.engine.syntax.host import dimensions
from modelblaster.engine.syntax.images import with_images
from modelblaster.engine.syntax.items import Item
from modelblaster.engine.syntax.launches import HostLaunch
from modelblaster.engine.syntax.layout import header_above
from modelblaster.engine.syntax.records import bind_fields, spread
from modelblaster.engine.syntax.scope import File
from modelblaster.engine.syntax.sites import host_variables, make_site, template_texts, with_fields
from modelblaster.engine.syntax.spelled import Spelled
from modelblaster.engine.syntax.symbols import bind_assigned, symbols_of
from modelblaster.engine.syntax.tokens import closing_bracket
from modelblaster.targets.language import Language


def read_kernel(
    file: File, item: Item, own: Sequence[HostLaunch], dependencies: Dependencies, others: Sequence[Elsewhere] = ()
) -> tuple[Kernel, list[LaunchSite]] | None:
    """None if its parameters are half typed."""
    code = file.code
    homes = [*(None for _ in own), *(each for each in others for _ in each.launches)]
    launches = [*own, *(launch for each in others for launch in each.launches)]
    instances = [bind_template(file, item, launch.template_args, launch.args) for launch in launches]
    if (signature := read_signature(file, item, _typical(instances or [bind_template(file, item, (), ())]))) is None:
        return None
    if branch := _only_branch(code, item):
        start, end = code.span(item.body, item.last)
        code.comments = [
            each for each in code.comments if not start < each.start < end or branch.start <= each.start < branch.end
        ]
    names = tuple(param.name for param in template_params(file, item))
    formals = _formals(signature, names)
    symbols = symbols_of(file, item, dependencies, {each.id for each in formals})
    bind_fields(signature.scope, [*formals, *(each.variable for each in symbols)])
    bind_assigned(signature.scope, symbols)
    function, statements = read_function(
        replace(signature, params=_flat(formals)), True, _is_flat(code, item, launches)
    )
    reader = statements.reader
    kernel = Kernel(
        **vars(function),
        records=tuple(each for each in formals if each not in function.params),
        symbols=symbols,
        prologue=tuple(statements.prologue),
        header=header_above(code, function.span.start),
        qualified_name="::".join([*item.namespaces, function.name]),
        template_params=names,
        block_bound=_block_bound(code, item),
        depends=dependencies.spans(item),
        unprintable=_unprintable(code, item, branch or function.body_span),
        branch=branch,
        spelled=reader.spelled.texts(),
        recast=_recast(code, item, reader.spelled),
        undefined=_undefined(file, item, dependencies),
    )
    sites = []
    for launch, bindings, home in zip(launches, instances, homes, strict=True):
        formals = _formals((names and read_signature(file, item, bindings)) or signature, names)
        params = _flat(formals)
        texts = template_texts(launch, names, bindings)
        site = make_site(
            with_fields(launch, formals), kernel, params, launch.template_texts if texts is None else texts
        )
        variables = host_variables(launch, home.launches if home else own) if launch.editable else ()
        site = replace(site, variables=variables, params=params, is_generic=texts is None)
        sites.append(home.placed(site) if home else site)
    return with_images(kernel, code.text), sites


def _is_flat(code: Code, item: Item, launches: Sequence[HostLaunch]) -> bool:
    """Whether its blocks have one dimension, for all that its body and its launches show."""
    words = code.words[item.body : item.last]
    if "this_thread_block" not in words or re.search(r"(threadIdx|blockDim) \. [yz]", " ".join(words)):
        return False
    blocks = (dimensions(each.config[1]) for each in launches if each.config[1].type.spelling == "dim3")
    return all(block and all(try_evaluate(side) == 1 for side in block[1:]) for block in blocks)


def _undefined(file: File, item: Item, dependencies: Dependencies) -> tuple[str, ...]:
    """In OpenCL, which has no system headers, also those of its helpers and types."""
    names = list(file.undefined.get(item, ()))
    if file.code.language is Language.OPENCL and any(file.undefined.values()):
        used = dependencies.of(dependencies.words(item) - set(item.names))
        names += [name for each, own in file.undefined.items() if each in used for name in own]
    return tuple(name for name in dict.fromkeys(names) if not name.startswith(("CLK_", "__")))


def _formals(signature: Signature, template: Sequence[str]) -> tuple[Name, ...]:
    """A value of a template's type has other fields in each instantiation, so stays whole."""
    own = zip(signature.params, spread(signature.params, signature.scope.file.code.language), strict=True)
    return tuple(
        replace(each, of=replace(each.type, record=None))
        if each.type.spelling in template and not each.type.depth
        else new
        for each, new in own
    )


def _flat(formals: Sequence[Name]) -> tuple[Name, ...]:
    return tuple(each for formal in formals for each in flattened(formal))


def _typical(instances: Sequence[Bindings]) -> Bindings:
    """The first instantiation's types. A value is known only if every launch gives the same one."""

    def is_shared(name: str, value: Expr) -> bool:
        values = {try_evaluate(other) if isinstance(other := each.get(name), Expr) else None for each in instances}
        return values == {try_evaluate(value)} != {None}

    return {name: each for name, each in instances[0].items() if not isinstance(each, Expr) or is_shared(name, each)}


def _block_bound(code: Code, item: Item) -> Span | None:
    for at in range(item.first, item.body):
        end = closing_bracket(code.words, at + 1) if code.words[at] in ("__launch_bounds__", "__attribute__") else None
        if end and not {"__launch_bounds__", "reqd_work_group_size"}.isdisjoint(code.words[at:end]):
            return code.span(at, end)
    return None


def _only_branch(code: Code, item: Item) -> Span | None:
    """RVV code often stands beside a scalar fallback, each in its branch of one conditional."""
    if code.language is not Language.RVV or item.body + 1 >= item.last:
        return None
    own = [each for each in code.directives_in(code.span(item.body, item.last)) if each.name != "pragma"]
    names = " ".join(each.name for each in own)
    first, last = code.span(item.body + 1, item.last - 1)
    if not re.fullmatch(r"if(n?def)?( elif)*( else)? endif", names):
        return None
    for before, after in pairwise(own):
        if before.span.end <= first and last <= after.span.start:
            return Span(code.text.index("\n", before.span.end) + 1, code.text.rindex("\n", 0, after.span.start) + 1)
    return None


def _unprintable(code: Code, item: Item, body: Span) -> str | None:
    if not (code.tokens[item.body].written and code.tokens[item.last].written):
        return "a macro writes its body"
    directive = next((each for each in code.directives_in(body) if each.name != "pragma"), None)
    if directive is None:
        return None
    return f"its body has a #{directive.name} on line {code.text.count(chr(10), 0, directive.span.start) + 1}"


def _recast(code: Code, item: Item, spelled: Spelled) -> tuple[Span, ...]:
    """A macro that became one word, such as a type's name, leaves the nodes round it as they look."""
    expansions = code.expansions_in(item.first, item.last)
    pasted = {each.use.span for each in expansions if each.last > each.first or each.use.args}
    return tuple(sorted(spelled.recast | (pasted - spelled.aliased)))
