"""A buffer of structs whose fields are all of one type, such as a particle's, is read as a buffer of those numbers."""

from dataclasses import dataclass, field, replace

from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, is_pure, reads_memory
from modelblaster.engine.ir.expressions import Construct, Expr, Index, Member, Name
from modelblaster.engine.ir.scope import split_pointer
from modelblaster.engine.ir.statements import Assign, Body, Declare, Stmt
from modelblaster.engine.ir.types import Space, Type
from modelblaster.engine.ir.walk import expand, find, map_bodies, names_in, substitute_body, transform, transform_body

Fields = dict[str, Expr]  # by path, such as ".position.x"


def in_fields(nest: Nest) -> Nest:
    """The same nest over numbers. It comes back as it is unless every struct in it can be taken apart."""
    if not _has_structs(nest.body):
        return nest
    splitter = _Splitter(set(nest.names) | names_in(nest.body))
    body = drop_unused(splitter.body(nest.body))
    return nest if _has_structs(body) else replace(nest, body=body, names=frozenset(splitter.taken))


def _has_structs(body: Body) -> bool:
    return any(each.type.record for each in find(body, Name))


def _paths(of: Type) -> list[str]:
    layout = of.record.layout() if of.record else None
    if layout is None or layout.scalar is None or any(each.length or each.type.lanes > 1 for each in layout.leaves):
        return []
    return [each.path for each in layout.leaves]


def _number(of: Type) -> Type:
    assert of.record is not None
    return replace(of, scalar=of.record.layout().leaves[0].type.scalar, record=None, spelling=None)


@dataclass
class _Splitter:
    taken: set[str]
    locals: dict[Name, Fields] = field(default_factory=dict)

    def body(self, body: Body) -> Body:
        done: list[Stmt] = []
        while body:
            statement, body = body[0], body[1:]
            if isinstance(statement, Declare) and self._is_steady_pointer(statement, body):
                body = substitute_body(body, {statement.name.id: statement.value or statement.name})
                continue
            first, *rest = self._statement(statement)
            done += [replace(first, comments=statement.comments, blank_before=statement.blank_before), *rest]
        return tuple(done)

    def _is_steady_pointer(self, declare: Declare, later: Body) -> bool:
        if declare.value is None or declare.shape or not (declare.name.type.depth and declare.name.type.record):
            return False
        return not names_in(declare) & assigned(later) and not reads_memory(split_pointer(declare.value)[1])

    def _statement(self, statement: Stmt) -> Body:
        match statement:
            case Declare(name, value, ()) if not name.type.depth and (paths := _paths(name.type)):
                values = self._fields(value) if value else dict.fromkeys(paths)
                if values:
                    self.locals[name] = own = {path: self._name(name, path) for path in paths}
                    return tuple(Declare(each, values[path]) for path, each in own.items() if isinstance(each, Name))
            case Assign(target, value, "") if target.type.record and not target.type.depth:
                targets, sources = self._fields(target), self._fields(value)
                # A field that is set early must not move the place from which a later one is read.
                if targets and sources and not any(find((each.index for each in find(statement, Index)), Member)):
                    return tuple(Assign(each, sources[path]) for path, each in targets.items())
        return transform_body((map_bodies(statement, self.body),), self._rule)

    def _name(self, whole: Name, path: str) -> Expr:
        name = Name(fresh_name(whole.id + path.replace(".", "_"), self.taken), of=_number(whole.type))
        self.taken.add(name.id)
        return name

    def _rule(self, expr: Expr) -> Expr | None:
        return self._fields(expr).get("") if isinstance(expr, Member) else None

    def _fields(self, expr: Expr) -> Fields:
        """Empty if they cannot be named."""
        match expr := expand(expr):
            case Name():
                return self.locals.get(expr, {})
            case Member(base, name):
                inner = ((path.partition(f".{name}"), each) for path, each in self._fields(base).items())
                return {rest: each for (head, hit, rest), each in inner if hit and not head and rest[:1] in ("", ".")}
            case Construct(items) if paths := _paths(expr.type):
                return {path: transform(each, self._rule) for path, each in zip(paths, items, strict=True)}
            case Index(pointer, index) if paths := _paths(expr.type):
                buffer, offset = split_pointer(pointer)
                at = transform(offset + index, self._rule)
                plain = buffer.type.depth == 1 and buffer.type.space is not Space.PRIVATE and is_pure(at)
                if plain and isinstance(buffer, Name):
                    flat = replace(buffer, of=_number(buffer.type))
                    return {path: flat[len(paths) * at + number] for number, path in enumerate(paths)}
        return {}
