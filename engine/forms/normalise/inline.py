"""A helper that takes pointers is written out where it is called, so that its loops and accesses can be seen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from modelblaster.engine.forms.normalise.control import flatten, remove_exits
from modelblaster.engine.forms.normalise.declarations import unshadow
from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, has_opaque, is_pure
from modelblaster.engine.ir.expressions import LOGICAL, Alias, Binary, Call, Expr, Name, Node, Select, Unary
from modelblaster.engine.ir.statements import Assign, Body, Declare, Evaluate, For, Return, Stmt
from modelblaster.engine.ir.unit import Function, Kernel, Unit
from modelblaster.engine.ir.walk import (
    aliases_in,
    children,
    find,
    map_bodies,
    names_in,
    rebuild,
    substitute_body,
)
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.vector.intrinsics import decode
from modelblaster.targets.language import Language

_MAX_CALLS = 48  # helpers that call one another can double the code at each level


def inline_helpers(unit: Unit, kernel: Kernel, taken: set[str]) -> Body:
    """The kernel's body. A call that cannot be written out stays as it is."""
    in_use = declared(kernel.body) | {param.id for param in kernel.params}
    return _Inliner(unit, taken, in_use, names_in(kernel.body) | aliases_in(kernel.body)).body(kernel.body)


@dataclass
class _Inliner:
    unit: Unit
    taken: set[str]
    variables: set[str]  # these may hide what a helper uses
    mentioned: set[str]  # a helper's variables may hide these
    calls: int = 0

    def body(self, body: Body) -> Body:
        done: list[Stmt] = []
        for statement in body:
            written = self._statement(statement) if self.calls < _MAX_CALLS else None
            done += (map_bodies(statement, self.body),) if written is None else self.body(written)
        return tuple(done)

    def _statement(self, statement: Stmt) -> Body | None:
        parts = [each for each in children(statement) if isinstance(each, Expr)]
        call = next((each for part in parts for each in _certain_calls(part)), None)
        if call is None or isinstance(statement, For) or (helper := self._helper(call)) is None:
            return None
        # A helper that stores must be all that its statement does, or the order in which things happen could change.
        is_whole = statement == Evaluate(call) or _does_no_more(_with(statement, call, Name("#")))
        last = statement.call if isinstance(statement, Evaluate) else None  # it happens after its arguments anyway
        others = (each for each in find(parts, Call) if each is not last)
        if not is_whole and not (_only_reads(helper) and all(map(self._is_harmless, others))):
            return None
        self.calls += 1
        result = Name(self._fresh(f"{call.name}_result", is_own=False), of=helper.returns.value)
        body = _without_returns(unshadow(self._bound(helper, call), set(), self.taken), result)
        if any(find(body, Return)) or not body:
            return None
        body = (replace(body[0], comments=(*statement.comments, *body[0].comments)), *body[1:])
        if statement == Evaluate(call) and result.id not in names_in(body):
            return body
        value: Expr = result
        match body[-1]:
            case Assign(target, Name() as local) if target == result and local.type == result.type:
                body, value = body[:-1], local
            case _:
                body = (Declare(result), *body)
        return body if statement == Evaluate(call) else (*body, replace(_with(statement, call, value), comments=()))

    def _is_harmless(self, call: Call) -> bool:
        if (intrinsic := decode(call)) is not None:
            return not intrinsic.is_store
        return call.pure or ((helper := self._helper(call)) is not None and _only_reads(helper))

    def _helper(self, call: Call) -> Function | None:
        """Not an overload: the unit keeps only one function of each name."""
        helper = self.unit.followed.get(call.name)
        if helper is None or helper.has_directives or len(helper.params) != len(call.args) or helper.returns.depth:
            return None
        if self.unit.language is not Language.RVV and not _is_only_definition(helper, call, self.unit):
            return None
        params = {param.id for param in helper.params}
        own = declared(helper.body) | params
        if declared(helper.body) & params:
            return None
        if any(each.constant for each in find(helper.body, Declare)):
            return None
        return None if ((names_in(helper.body) - own) | aliases_in(helper.body)) & self.variables else helper

    def _bound(self, helper: Function, call: Call) -> Body:
        """The helper's body over new names, after the declarations of its parameters."""
        values: dict[str, Expr] = {}
        head: list[Stmt] = []
        steady = not any(each.op == "&" and isinstance(each.operand, Name) for each in find(call.args, Unary))
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, Name) and arg.type == param.type and param.id not in assigned(helper.body) and steady:
                values[param.id] = arg
                continue
            space = arg.type.space if param.type.depth else param.type.space
            values[param.id] = name = Name(self._fresh(param.id), of=replace(param.type, space=space, restrict=False))
            head.append(Declare(name, arg))
        renamed = {name: self._fresh(name) for name in sorted(declared(helper.body))}

        def rename(node: Node) -> Node:
            return replace(node, id=renamed.get(node.id, node.id)) if isinstance(node, Name) else rebuild(node, rename)

        return (*head, *substitute_body((rebuild(each, rename) for each in helper.body), values))

    def _fresh(self, wanted: str, is_own: bool = True) -> str:
        """A helper's own word is free as long as the kernel does not use it."""
        busy = self.variables | self.mentioned
        name = wanted if is_own and wanted not in busy else fresh_name(wanted, self.taken | busy)
        self.variables.add(name)
        self.taken.add(name)
        return name


def _does_no_more(statement: Stmt) -> bool:
    """Whether it only puts a value somewhere, without reading memory on the way."""
    is_plain = isinstance(statement, Declare | Assign) and is_pure(statement)
    return is_plain and all(each.changes for each in accesses_in((statement,)))


def _is_only_definition(helper: Function, call: Call, unit: Unit) -> bool:
    """A template counts where it was read with this call's types."""
    definition = re.compile(rf"\b(?!if\b)\w+[\s*&]+{re.escape(helper.name)}\s*\([^;{{}}]*\)\s*{{")
    texts = (code_only(text) for text in unit.with_headers if helper.name in text)
    starts = [text[: found.start()] for text in texts for found in definition.finditer(text)]
    if len(starts) != 1:
        return False
    head = starts[0][max(map(starts[0].rfind, ";}")) + 1 :]
    generic = re.search(r"\btemplate\s*<\s*(?:typename|class)\s+(\w+)\s*>", head)
    pairs = zip(helper.params, call.args, strict=True)
    is_typed = generic and any(p.type.spelling == generic[1] and p.type.value == a.type.value for p, a in pairs)
    return bool(is_typed or not re.search(r"\btemplate\s*<", head))


def _certain_calls(expr: Expr) -> Iterator[Call]:
    """Calls of helpers with effects, pointers or scalable vectors that `expr` always makes, innermost first."""
    if isinstance(expr, Alias):
        return
    parts = [each for each in children(expr) if isinstance(each, Expr)]
    branches = isinstance(expr, Select) or (isinstance(expr, Binary) and expr.op in LOGICAL)
    for part in parts[:1] if branches else parts:
        yield from _certain_calls(part)
    has_vectors = any(each.type.is_scalable for each in (expr, *parts))
    if isinstance(expr, Call) and expr.op is None and (not expr.pure or has_vectors):
        yield expr


def _only_reads(helper: Function) -> bool:
    own = declared(helper.body) | {param.id for param in helper.params}
    targets = (each.target for each in find(helper.body, Assign))
    calls = ((call, decode(call)) for call in find(helper.body, Call))
    quiet = not has_opaque(helper.body) and all(call.pure or (found and found.is_load) for call, found in calls)
    return quiet and all(isinstance(each, Name) and each.id in own for each in targets)


def _without_returns(body: Body, result: Name) -> Body:
    def assigning(part: Body) -> Body:
        done: list[Stmt] = []
        for statement in part:
            if isinstance(statement, Return) and statement.value is not None:
                done += Assign(result, statement.value), Return()
            else:
                done.append(map_bodies(statement, assigning))
        return tuple(done)

    return remove_exits(flatten(assigning(body)))


def _with(statement: Stmt, call: Call, value: Expr) -> Stmt:
    def change(node: Node) -> Node:
        return value if node is call else node if isinstance(node, Stmt) else rebuild(node, change)

    return rebuild(statement, change)
