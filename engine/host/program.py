"""The functions and variables of some host files, parsed as they are needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.declarations import declare_all
from modelblaster.engine.syntax.dependencies import is_kernel
from modelblaster.engine.syntax.items import Item, Shape, split_items
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.syntax.scope import File, Scope
from modelblaster.engine.syntax.tree import Tree
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

_LAUNCHING = frozenset(
    {"<<<", "cuLaunchKernel", "cudaLaunchKernelEx", "clEnqueueNDRangeKernel", "enqueueNDRangeKernel"}
)
_TYPE_WORDS = frozenset({"typedef", "using", "enum"})
_OPENCL_TYPES = {f"cl_{name}": of for name, of in builtin_types(Language.OPENCL).items()}


@dataclass(frozen=True, eq=False)
class Definition:
    """A function or a declaration at the top level of a file."""

    file: File
    item: Item
    path: Path | None

    @property
    def words(self) -> list[str]:
        return self.file.code.words[self.item.first : self.item.last + 1]

    def scope(self) -> Scope:
        scope = Scope(self.file, self.item)
        scope.frames = [dict(_OPENCL_TYPES), {}]
        return scope

    @cached_property
    def tree(self) -> Tree:
        """Of a function, from its parameters on."""
        item, code = self.item, self.file.code
        if item.params is None:
            return Tree(code, item.first, item.last, self.scope())
        return Tree(code, item.params, item.last, self.scope(), prefix="void _")


@lru_cache(maxsize=8)
def _definitions(path: Path | None, text: str, flags: tuple[str, ...]) -> tuple[Definition, ...]:
    """Kept, since many kernel files share the file with their `main`."""
    file = File(preprocess(text, Language.CUDA, path, defines_of(flags), flags))
    items = list(split_items(file.code))
    for item in items:
        if item.shape is Shape.DECLARATION and item.head & _TYPE_WORDS:
            declare_all(file, [item])
    return tuple(Definition(file, item, path) for item in items)


class Program:
    def __init__(self, texts: Sequence[tuple[Path | None, str]], flags: Sequence[str]) -> None:
        self.functions: dict[str, list[Definition]] = {}
        self.variables: dict[str, Definition] = {}
        self.types: dict[str, Definition] = {}  # structs and aliases
        self.kernels: dict[str, Definition] = {}
        self.instances: list[Definition] = []  # `template void run<float>(...);`
        self.templates: list[Definition] = []  # of classes, with their specialisations
        for path, text in texts:
            for each in _definitions(path, text, tuple(flags)):
                self._add(each)

    def _add(self, definition: Definition) -> None:
        item, code = definition.item, definition.file.code
        if item.shape is Shape.FUNCTION and is_kernel(code, item):
            self.kernels[item.names[0]] = definition
        elif item.shape is Shape.FUNCTION:
            self.functions.setdefault(item.names[0], []).append(definition)
        elif code.words[item.first] == "template" and not item.is_template:
            self.instances.append(definition)
        elif item.shape is Shape.DECLARATION and item.head & {"typedef", "using"}:
            self.types |= dict.fromkeys(item.names, definition)
        elif item.shape is Shape.DECLARATION and not item.head & {*_TYPE_WORDS, "extern"}:
            self.variables |= dict.fromkeys(item.names, definition)
            if item.names and code.words[item.start] in ("struct", "class") and "{" in item.head:
                self.types[item.names[0]] = definition
                self.templates += [definition] * item.is_template

    @cached_property
    def _named(self) -> dict[str, set[str]]:
        return {name: {w for each in own for w in each.words} - {name} for name, own in self.functions.items()}

    @cached_property
    def launching(self) -> frozenset[str]:
        """The words that mark code from which a kernel may be launched."""
        found = {*_LAUNCHING, *self.kernels}
        while more := {name for name, words in self._named.items() if name not in found and words & found}:
            found |= more
        return frozenset(found)

    def entries(self) -> Iterator[Definition]:
        """Each `main`, then the functions that lead to a launch and that nothing calls."""
        yield from self.functions.get("main", ())
        called = set[str]().union(*self._named.values())
        for name, own in self.functions.items():
            if name != "main" and name in self.launching and name not in called:
                yield from own
