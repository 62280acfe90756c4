"""The launches of a file's kernels that other files hold. Each of those is read as its compiler would read it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import Launcher, LaunchSite
from modelblaster.engine.ir.walk import expand_all
from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.code import Code
from modelblaster.engine.syntax.declarations import declare_all
from modelblaster.engine.syntax.helpers import Helpers
from modelblaster.engine.syntax.items import Item, Shape, split_items
from modelblaster.engine.syntax.launches import HostLaunch, find_launches
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.syntax.scope import File, Meaning
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class Elsewhere:
    """One other file's launches of one kernel."""

    path: Path
    launches: Sequence[HostLaunch]
    is_included: bool  # the kernel's file is, so what is declared beside the kernel can be named

    def placed(self, site: LaunchSite) -> LaunchSite:
        """Without that file's names for its constants, which mean nothing in the kernel's."""
        launch = site.launch and replace(
            site.launch,
            size=tuple(map(expand_all, site.launch.size)),
            block=site.launch.block and tuple(map(expand_all, site.launch.block)),
            shared=site.launch.shared and expand_all(site.launch.shared),
        )
        scalars = {name: expand_all(value) for name, value in site.scalars.items()}
        return replace(site, launch=launch, scalars=scalars, file=self.path, is_included=self.is_included)


@dataclass
class Others:
    launches: dict[Item, list[Elsewhere]] = field(default_factory=dict)
    escaping: set[str] = field(default_factory=set)
    identifiers: set[str] = field(default_factory=set)


def read_others(code: Code, path: Path, kernels: Sequence[Item], launchers: Sequence[Launcher], text: str) -> Others:
    """`code` and `text` are of the kernels' own file, at `path`."""
    others, own = Others(), path.resolve()
    opened = {each.path: each.text for each in launchers} | {own: text}
    for launcher in launchers:
        others.escaping |= launcher.fixed
        if not launcher.kernels:
            continue
        try:
            reading = _Reading(launcher, own, opened)
            for name in launcher.kernels:
                named = [item for item in kernels if item.names[0] == name]
                found = reading.launches_of(name, code, named[0]) if len(named) == 1 else None
                if found and found.launches:
                    others.launches.setdefault(named[0], []).append(found)
                if found is None or not reading.accounts_for(name, found.launches):
                    others.escaping.add(name)
            others.identifiers.update(filter(str.isidentifier, reading.code.words), reading.code.macros)
        except InputError:
            others.escaping |= launcher.kernels
    return others


class _Reading:
    def __init__(self, launcher: Launcher, kernels_file: Path, opened: Mapping[Path, str]) -> None:
        self._path = launcher.path
        self.code = code = preprocess(
            launcher.text, Language.CUDA, launcher.path, launcher.defines, launcher.flags, opened=opened
        )
        self._included = [each.span for each in code.headers if each.path == kernels_file]
        items = list(split_items(code))
        self._file = File(code)
        Helpers(self._file)
        declare_all(self._file, items)
        for name in launcher.kernels:  # a header may count on its includer to have declared them
            self._file.functions.setdefault(name, [])
        self._launches = list(self._find(items, launcher.kernels))

    def _find(self, items: Sequence[Item], names: frozenset[str]) -> Iterator[HostLaunch]:
        for item in items:
            if self.code.is_own(item.first) and not names.isdisjoint(self.code.words[item.first : item.last]):
                yield from map(_portable, find_launches(self._file, item))

    def launches_of(self, name: str, code: Code, kernel: Item) -> Elsewhere | None:
        """None if the name may mean another function here, or this file's macros make another kernel of it."""
        defined = [item for item in self._file.functions[name] if item.shape is Shape.FUNCTION]
        for item in defined:
            at = self.code.tokens[item.first].start
            if not any(start <= at < end for start, end in self._included):
                return None
            if self.code.words[item.first : item.last] != code.words[kernel.first : kernel.last]:
                return None
        own = [each for each in self._launches if each.name.rpartition("::")[2] == name]
        after = all(item.last < each.shape_tokens.start for item in defined for each in own)
        return Elsewhere(self._path, own, bool(defined) and after and not kernel.namespaces)

    def accounts_for(self, name: str, launches: Sequence[HostLaunch]) -> bool:
        """Whether each mention of the kernel is a declaration or one of these launches."""
        code = self.code
        if name in code.inactive_words or any(name in each.words for each in code.directives if each.name == "define"):
            return False
        declared = sum(code.is_own(item.first) for item in self._file.functions[name])
        editable = {each.span for each in launches if each.editable}
        return sum(map(code.is_own, code.places(name))) <= declared + len(editable)


def _portable(launch: HostLaunch) -> HostLaunch:
    """Its template arguments by their values, as the kernel's file has not the names that this one gives them."""

    def plain(meaning: Meaning) -> Meaning:
        if isinstance(meaning, Expr):
            return expand_all(meaning)
        if not isinstance(meaning, Type) or not meaning.bytes:
            return meaning
        named = launch.state.scope.local(meaning.spelling or "")
        spelling = named.spelling if isinstance(named, Type) else meaning.spelling
        return replace(meaning, spelling=spelling if spelling in builtin_types(Language.CUDA) else None)

    return replace(launch, template_args=tuple(map(plain, launch.template_args)), template_texts=())
