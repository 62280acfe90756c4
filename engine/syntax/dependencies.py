"""Which top-level declarations and macros each declaration needs."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.syntax.code import Code, Directive
from modelblaster.engine.syntax.items import Item, Shape
from modelblaster.engine.syntax.keywords import DEVICE, KERNEL
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.targets.language import Language

_COMPILE_TIME = frozenset({"typedef", "using", "struct", "class", "union", "enum", "constexpr", "const"})


def is_kernel(code: Code, item: Item) -> bool:
    """Whether its keyword says so. Plain C has none, and its kernels may be helpers too; see `c_kernels`."""
    if not (code.is_own(item.first) and code.is_own(item.last)):
        return False
    return item.shape is Shape.FUNCTION and not item.head.isdisjoint(KERNEL[code.language])


def serves_device(code: Code, item: Item) -> bool:
    """Whether device code could use it."""
    if item.shape is Shape.BROKEN:
        return False
    if code.language is not Language.CUDA or not item.head.isdisjoint(DEVICE):
        return True
    return "constexpr" in item.head or (item.shape is Shape.DECLARATION and not item.head.isdisjoint(_COMPILE_TIME))


def _is_class(item: Item) -> bool:
    return item.shape is Shape.DECLARATION and not item.head.isdisjoint({"struct", "class"}) and len(item.names) == 1


def _operands(code: Code, item: Item, classes: set[str]) -> set[str]:
    """An operator is used without being named: wherever a class that it takes is, or else perhaps anywhere."""
    generic = {name for word, name in pairwise(code.words[item.first : item.start]) if word in ("typename", "class")}
    return (classes.intersection(code.words[item.params or item.last : item.body or item.last]) - generic) or {""}


class Dependencies:
    def __init__(self, code: Code, items: Sequence[Item]) -> None:
        self.code = code
        self._providers: dict[str, list[Item | Directive]] = {}
        self._words: dict[Item | Directive, frozenset[str]] = {}
        classes = {item.names[0] for item in items if item.names and _is_class(item)}
        for item in items:
            if serves_device(code, item) and not is_kernel(code, item):
                for name in _operands(code, item, classes) if "operator" in item.head else item.names:
                    self._providers.setdefault(name, []).append(item)
        for directive in code.directives:
            if directive.name == "define" and directive.active and directive.words:
                self._providers.setdefault(directive.words[0], []).append(directive)

    def words(self, user: Item | Directive) -> frozenset[str]:
        if user not in self._words:
            if isinstance(user, Directive):
                self._words[user] = frozenset(user.words)
            else:
                start, end = self.code.span(user.first, user.last)
                written = WORD.findall(self.code.text, start, end) if self.code.directives else ()
                macros = {word for word in written if isinstance(self._providers.get(word, [None])[-1], Directive)}
                self._words[user] = frozenset(self.code.words[user.first : user.last + 1]) | macros
        return self._words[user]

    def of(self, names: Iterable[str]) -> set[Item | Directive]:
        seen = {"", *names}
        pending, found = list(seen), set()
        while pending:
            for provider in self._providers.get(pending.pop(), ()):
                found.add(provider)
                pending += self.words(provider) - seen
                seen |= self.words(provider)
        return found

    def spans(self, item: Item) -> tuple[Span, ...]:
        found = self.of(self.words(item) - set(item.names))
        spans = {each.span if isinstance(each, Directive) else self.code.span(each.first, each.last) for each in found}
        return tuple(sorted(set(map(self.code.in_file, spans))))
