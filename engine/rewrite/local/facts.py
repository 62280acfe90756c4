"""What holds throughout a kernel: which variables stay put, and which buffers each pointer may reach."""

from collections import Counter
from functools import cached_property

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.effects import assigned, reads_memory, root_of
from modelblaster.engine.ir.expressions import Call, Expr, Index, Member, Name, OpaqueExpr, Unary
from modelblaster.engine.ir.statements import Assign, Declare, Opaque
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.walk import Tree, expand, find, names_in, walk
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.case import Subject

Buffers = frozenset[str]


class Facts:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.body = subject.kernel.body
        self.params = {param.id: param for param in subject.kernel.params}
        self.declares = list(find(self.body, Declare))
        counts = Counter([*self.params, *(each.name.id for each in self.declares)])
        self.unique = {name for name, count in counts.items() if count == 1}

    @cached_property
    def hidden(self) -> set[str]:
        """The words that code which was not understood may use, its macros' included."""
        texts = [node.text for node in walk(self.body) if isinstance(node, Opaque | OpaqueExpr)]
        unit, kernel = self.subject.unit, self.subject.kernel
        macros = [unit.text[start:end] for start, end in kernel.depends if unit.text[start] == "#"] if texts else []
        return set(WORD.findall(" ".join([*texts, *macros, *(text for _, text in unit.headers if texts)])))

    @cached_property
    def exposed(self) -> set[str]:
        """The variables that may change without being named."""
        taken = (each.operand for each in find(self.body, Unary) if each.op == "&" and not reads_memory(each.operand))
        shared = (each for each in find(self.body, Name) if not each.type.depth and _is_in_memory(each))
        return self.hidden | names_in(taken) | {each.id for each in shared}

    @cached_property
    def stable(self) -> set[str]:
        """The variables that have one declaration and one value."""
        return self.unique - assigned(self.body) - self.exposed

    @cached_property
    def everything(self) -> Buffers:
        return frozenset(each.id for each in (*self.params.values(), *find(self.body, Name)) if each.type.depth)

    @cached_property
    def _origins(self) -> dict[str, Buffers]:
        pointers = {each.name.id for each in self.declares if each.name.type.depth > len(each.shape)}
        origins = {name: frozenset({name}) - (pointers & self.unique) for name in self.everything}
        origins |= dict.fromkeys(pointers & self.exposed, self.everything)
        # Every `extern __shared__` array starts at the same place.
        own = self.params.keys() | {each.name.id for each in self.declares}
        dynamic = {
            each.id for each in find(self.body, Name) if each.type.depth and each.type.space is Space.LOCAL
        } - own
        origins |= dict.fromkeys(dynamic, frozenset(dynamic))
        moves: list[tuple[Expr, Expr]] = [(e.name, e.value) for e in self.declares if e.value and not e.shape]
        moves += [(expand(each.target), each.value) for each in find(self.body, Assign) if not each.op]
        while True:
            before = dict(origins)
            for target, value in moves:
                if isinstance(target, Name) and target.type.depth:
                    origins[target.id] |= self._reach(value, origins)
            if origins == before:
                return origins

    def _reach(self, expr: Expr, origins: dict[str, Buffers]) -> Buffers:
        """A pointer that is read from a struct or from a table may point anywhere."""
        root = root_of(expr)
        if root is None or not root.type.depth or any(each.type.depth for each in find(expr, Member)):
            return self.everything
        is_array = any(each.name == root and len(each.shape) == root.type.depth for each in self.declares)
        return origins[root.id] if root.type.depth == 1 or is_array or root.contents else self.everything

    def reach(self, expr: Expr) -> Buffers:
        """The parameters and arrays that an element or a pointer may be in."""
        return self._reach(expr, self._origins)

    def stored(self, tree: Tree) -> Buffers:
        """The buffers that it may write."""
        places = [each.target for each in find(tree, Assign) if reads_memory(each.target)]
        places += [arg for call in find(tree, Call) if not call.pure for arg in call.args if arg.type.depth]
        return frozenset[str]().union(*map(self.reach, places))

    @cached_property
    def written(self) -> Buffers:
        """The buffers that any thread may write at any time."""
        named = (self._origins[name] for name in self.hidden & self.everything)
        unseen = {
            name for group in named for name in group if name not in self.params or not self.params[name].type.const
        }
        return self.stored(self.body) | unseen | (self.everything - self.params.keys() - self.unique)

    def arguments(self, buffers: Buffers) -> Buffers:
        """Those that the host supplies, and so could overlap."""
        return frozenset(
            name for name in buffers if name in self.params and self.params[name].type.space is not Space.LOCAL
        )

    def touched(self, tree: Tree) -> Buffers:
        return self.stored(tree).union(*map(self.reach, find(tree, Index)))

    def check_distinct(self, buffers: Buffers) -> None:
        """Declines if a launch in view has one of them overlap another argument."""
        unit, kernel = self.subject.unit, self.subject.kernel
        groups = [group for case in self.subject.cases for group in case.aliases]
        for group in groups + [group for site in unit.sites_of(kernel) for group in site.aliases]:
            if buffers.intersection(group) and self.written.intersection(group):
                raise DeclinedError(f"a launch passes one buffer as both `{group[0]}` and `{group[1]}`")


def _is_in_memory(name: Name) -> bool:
    return name.type.volatile or (name.type.space is not Space.PRIVATE and not name.type.const)
