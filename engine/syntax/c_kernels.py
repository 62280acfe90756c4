"""Which functions of a RISC-V vector file are its kernels. C has no keyword for that."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from modelblaster.engine.ir.types import Type
from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.syntax.functions import read_signature
from modelblaster.engine.syntax.items import Item, Shape
from modelblaster.engine.syntax.keywords import words
from modelblaster.engine.syntax.layout import header_above
from modelblaster.engine.syntax.scope import File
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.vector.intrinsics import PREFIX, parse
from modelblaster.targets.language import Language

# What tests and drivers call, and kernels do not.
_SCAFFOLDING = words(
    """printf fprintf puts fputs putchar cout cerr perror scanf fscanf fopen fread fwrite rand srand random drand48
    rand_r mt19937 clock clock_gettime gettimeofday chrono"""
)


def is_vector_word(word: str) -> bool:
    """Whether it is an intrinsic's name or a vector type's."""
    if word.startswith("v"):
        of = builtin_types(Language.RVV).get(word)
        return of.is_scalable if of else parse(word) is not None
    return word.startswith(PREFIX + "v") and word != PREFIX + "vector"


class Functions:
    """The functions of one file and its headers, and which calls which."""

    def __init__(self, file: File, items: Sequence[Item]) -> None:
        self.file = file
        self.items = [item for item in items if item.shape is Shape.FUNCTION]
        self._words = {item: frozenset(file.code.words[item.body : item.last]) for item in self.items}

    def called_by(self, callers: Iterable[Item]) -> set[Item]:
        """Directly or not."""
        found: set[Item] = set()
        pending = list(callers)
        while pending:
            caller = pending.pop()
            named = (item for word in self._words[caller] for item in self.file.functions.get(word, ()))
            new = {item for item in named if item in self._words and item is not caller} - found
            found |= new
            pending += new
        return found

    def kernels(self, wanted: Collection[str]) -> list[Item]:
        """Those that are annotated or `wanted`, and those that work on buffers and are not another's private helper."""
        code = self.file.code
        own = [item for item in self.items if code.is_own(item.first) and code.is_own(item.last)]
        stated = {item for item in own if item.names[0] in wanted or _is_annotated(code, item)}
        working = {item for item in own if item.names != ("main",) and self._works_on_buffers(item)}
        callers = (item for item in working | stated if not self._dispatches(item))
        helpers = {item for item in self.called_by(callers) if item.head & {"static", "inline"}}
        return [item for item in own if item in stated or item in working - helpers]

    def helpers_of(self, kernels: Sequence[Item]) -> list[Item]:
        """In the order of the text. One of several with a name is left out, for calls are matched by name."""
        called, names = self.called_by(kernels), Counter(item.names for item in self.items)
        return [item for item in self.items if item in called and names[item.names] == 1 and not item.is_template]

    def _dispatches(self, item: Item) -> bool:
        """Whether it only picks a version, as by VLEN. Nothing is written out in a `switch`, so each stands alone."""
        return "switch" in self._words[item] and self._words[item].isdisjoint(("for", "while"))

    def _works_on_buffers(self, item: Item) -> bool:
        own = self._words[item]
        used = own.union(*(self._words[each] for each in self.called_by([item])))
        is_vector = any(map(is_vector_word, used))
        if not (is_vector or used & {"for", "while"}):
            return False
        if used & _SCAFFOLDING and not any(map(is_vector_word, own)):
            return False
        signature = read_signature(self.file, item, {})
        if signature is None or signature.returns.type.lmul or any(each.type.lmul for each in signature.params):
            return False
        types = [each.type for each in signature.params]
        return any(of.depth for of in types) and (is_vector or all(map(_is_number, types)) or self._names_vectors(item))

    def _names_vectors(self, item: Item) -> bool:
        """In any branch, such as one for an extension that we do not build with."""
        code = self.file.code
        return any(map(is_vector_word, WORD.findall(code_only(code.text[slice(*code.span(item.body, item.last))]))))


def _is_number(of: Type) -> bool:
    """A macro's name may yet be given a type by the host."""
    return of.depth <= 1 and (bool(of.bytes) or (of.spelling or "").isupper())


def _is_annotated(code: Code, item: Item) -> bool:
    start, end = header_above(code, code.span(item.first, item.last).start)
    return "@workload" in code.text[start:end] and item.names != ("main",)
