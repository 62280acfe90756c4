"""Puts a host's launch in terms of the kernel's parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from modelblaster.engine.ir import expressions as ir
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.records import flattened
from modelblaster.engine.ir.types import BOOL, INT, Type
from modelblaster.engine.ir.unit import Function, HostVariable, LaunchSite
from modelblaster.engine.ir.walk import expand, expand_all, find, names_in, transform
from modelblaster.engine.syntax.aliases import converted
from modelblaster.engine.syntax.ceilings import with_ceilings
from modelblaster.engine.syntax.functions import Bindings
from modelblaster.engine.syntax.host import dimensions, is_local
from modelblaster.engine.syntax.launches import HostLaunch
from modelblaster.engine.syntax.shared_buffers import shared_buffers
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.targets.cuda.spellings import CUDA

_ONE = ir.as_expr(1)


class _Arguments:
    """Recognises, inside a host expression, the values that are passed as scalar parameters."""

    def __init__(self, params: Sequence[Name], args: Sequence[Expr], taken: set[str]) -> None:
        self.params: dict[Expr, Name] = {}
        self._variables: dict[str, str] = {}
        self._taken = {param.id for param in params} | taken
        self.scalars = [(param, arg) for param, arg in zip(params, args, strict=True) if not param.type.depth]
        for param, arg in self.scalars:
            if param.type.is_float == arg.type.is_float:  # or the kernel does not get the host's value
                for form in _forms(arg):
                    self.params.setdefault(form, replace(param, span=None))

    def restate(self, expr: Expr, without: Name | None = None, is_open: bool = False) -> Expr | None:
        """`expr` over the parameters and the file's constants, or None if it depends on anything else.

        If `is_open`, the host's integer variables may stay in it, under their own names.
        """

        def rule(each: Expr) -> Expr | None:
            param = self.params.get(each) or self.params.get(expand_all(each))
            if param is not None and param != without:
                return param
            if isinstance(each, ir.Alias) and (is_local(each.name) or each.args is not None):
                if is_open and each.args is None and each.type.is_integer and _calls_out(each.template):
                    return self._variable(Name(each.name, of=each.type))
                return transform(expand(each) if each.args is not None else each.template, rule)
            return self._variable(each) if is_open and isinstance(each, Name) else None

        result = transform(expr, rule)
        known = {param.id for param in self.params.values() if param != without} | set(self._variables.values())
        if not names_in(result) <= known or not is_pure(result) or reads_memory(result):
            return None
        return result if all(call.op for call in find(result, ir.Call)) else None

    def _variable(self, state: Name) -> Name | None:
        if not (is_local(state.id) and state.type.is_integer):
            return None
        name = fresh_name(state.id.partition("@")[0], self._taken)
        self._taken.add(self._variables.setdefault(state.id, name))
        return Name(self._variables[state.id], of=INT)

    def given(self) -> dict[str, Expr]:
        """The parameters whose value is a constant, or follows from the others'."""
        values: dict[str, Expr] = {}
        for param, arg in self.scalars:
            value = self.restate(arg, without=param)
            if value is not None:
                truncates = value.type.is_float and not param.type.is_float
                values[param.id] = converted(value, param.type) if truncates else value
        return values


def _calls_out(value: Expr) -> bool:
    """Whether a variable is set to the result of a function that is not understood."""
    return isinstance(value, ir.Call) and not value.op


def _forms(arg: Expr) -> Iterator[Expr]:
    """The expressions that have the argument's value. A bare number is no evidence that two things are one."""
    while not isinstance(arg, ir.Literal | ir.OpaqueExpr) and (names_in(arg) or any(_names_constant(arg))):
        yield arg
        if names_in(arg):
            yield expand_all(arg)
        if isinstance(arg, ir.Alias) and arg.args is None:
            arg = arg.template
        elif isinstance(arg, ir.Cast) and arg.type.is_integer and arg.type.bytes >= 4 and arg.operand.type.is_integer:
            yield from _forms(arg.operand)
            return
        else:
            return


def _names_constant(expr: Expr) -> Iterator[ir.Alias]:
    return (alias for alias in find(expr, ir.Alias) if alias.args is None)


def with_fields(launch: HostLaunch, formals: Sequence[Name]) -> HostLaunch:
    """With an argument for each field of those that are structs."""
    if len(formals) != len(launch.args):
        return launch
    args = (
        launch.state.field(arg, each.id.removeprefix(formal.id), each.type)
        for formal, arg in zip(formals, launch.args, strict=True)
        for each in flattened(formal)
    )
    return replace(launch, args=tuple(args))


def make_site(
    launch: HostLaunch, kernel: Function, params: Sequence[Name], template_args: tuple[str, ...]
) -> LaunchSite:
    site = LaunchSite(kernel.name, launch.span, launch.config_spans, launch.arg_spans, template_args)
    if len(params) != len(launch.args):
        return site
    arguments = _Arguments(params, launch.args, names_in(kernel.body))
    aliases = shared_buffers(launch, params)
    site = replace(site, launch=_shape(launch, arguments), scalars=arguments.given(), aliases=aliases)
    return site if site.launch else replace(site, open_launch=_shape(launch, arguments, is_open=True))


def _shape(launch: HostLaunch, arguments: _Arguments, is_open: bool = False) -> Launch | None:
    # Whatever its type seemed to be, a value that is passed as a scalar is a number.
    grid, block = (
        dimensions(each) or ((each, _ONE, _ONE) if each in arguments.params else None) for each in launch.config[:2]
    )
    if grid is None or block is None:
        return None
    restated = [arguments.restate(each, is_open=is_open) for each in (*grid, *block, *launch.config[2:3])]
    known = [replace(with_ceilings(each), parens=False) for each in restated if each is not None]
    if len(known) < len(restated):
        return None
    rank = max((axis + 1 for axis in range(3) if known[axis] != _ONE or known[axis + 3] != _ONE), default=1)
    shared = next((each for each in known[6:] if try_evaluate(each) != 0), None)
    return Launch(tuple(known[:rank]), tuple(known[3 : 3 + rank]), in_blocks=True, shared=shared)


def host_variables(launch: HostLaunch, siblings: Sequence[HostLaunch]) -> tuple[HostVariable, ...]:
    """The locals that shape this launch, and serve nothing but the shapes of this kernel's launches."""
    state = launch.state
    words, (_, last) = state.tree.words, state.tree.range(state.body)
    own = {
        name: range(declarator.first, declarator.last + 1)
        for name, (declarator, _) in state.declarations.items()
        if isinstance(state.scope.local(name), ir.Alias)
        and not state.changes.is_changed_after(name, declarator.first)
        and state.tree.code.locate(declarator.first, declarator.last)[1]
    }
    mentions = {name: state.mentions(name, tokens.stop, last) for name, tokens in own.items()}
    while True:
        allowed = [*own.values(), *(each.shape_tokens for each in siblings)]
        shared = [name for name in own if not all(any(at in where for where in allowed) for at in mentions[name])]
        unused = [name for name in own if not mentions[name] or name in state.tree.code.inactive_words]
        if not shared and not unused:
            break
        own = {name: tokens for name, tokens in own.items() if name not in shared + unused}
    used, pending = set[str](), [launch.shape_tokens]
    while pending:
        found = {words[at] for at in pending.pop()} & own.keys() - used
        used |= found
        pending += [own[name] for name in found]
    return tuple(HostVariable(name, state.declarations[name][1]) for name in own if name in used)


def template_texts(launch: HostLaunch, names: Sequence[str], bindings: Bindings) -> tuple[str, ...] | None:
    """The template arguments as a compiler can take them outside the host function. None if one is not known."""
    texts = []
    for position, name in enumerate(names):
        meaning = bindings.get(name)
        written = launch.template_texts[position] if position < len(launch.template_texts) else None
        is_portable = written is not None and not any(map(launch.state.scope.local, WORD.findall(written)))
        if isinstance(meaning, Type):
            named = launch.state.scope.local(meaning.spelling or "")
            spelling = named.spelling if isinstance(named, Type) else meaning.spelling
            is_local_name = any(map(launch.state.scope.local, WORD.findall(spelling or "")))
            plain = ExpressionPrinter(CUDA).type(replace(meaning, spelling=None if is_local_name else spelling))
            text = plain + " *" * meaning.depth if meaning.bytes else None
        else:
            value = None if meaning is None else try_evaluate(meaning)
            is_bool = meaning is not None and meaning.type == BOOL
            text = None if value is None else str(bool(value)).lower() if is_bool else str(value)
        if (text := written if is_portable else text) is None:
            return None
        texts.append(text)
    return tuple(texts)
