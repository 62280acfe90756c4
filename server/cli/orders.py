"""The work of optimising one file and what it comes to, as values that can go to a node or into a journal."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from modelblaster.engine.episode.results import Options, OtherFile, Status
from modelblaster.engine.episode.session import FileResult
from modelblaster.engine.precision import Precision
from modelblaster.server.batch.job import flag_under, under
from modelblaster.server.cli.destinations import Destinations
from modelblaster.server.cli.inputs import Input


@dataclass(frozen=True)
class FileOrder:
    text: str
    path: Path
    kernel: str | None
    device: str | None
    options: Options
    workspace: Path
    flags: tuple[str, ...]
    opened: dict[Path, str]
    within: Path | None  # the folder outside which no launch may be edited
    read_only: tuple[Path, ...] = ()  # which a node cannot tell from its copies

    def may_edit(self, path: Path) -> bool:
        return path not in self.read_only and (self.within is None or path.is_relative_to(self.within))

    def moved(self, root: Path, device: str) -> "FileOrder":
        return replace(
            self,
            path=under(root, self.path),
            device=device,
            workspace=under(root, self.workspace),
            flags=tuple(flag_under(root, each) for each in self.flags),
            opened={under(root, path): text for path, text in self.opened.items()},
            within=self.within and under(root, self.within),
            read_only=tuple(under(root, each) for each in self.read_only),
        )


@dataclass(frozen=True)
class Searched:
    before: str  # the file's text
    found: FileResult

    @property
    def is_settled(self) -> bool:
        return all(each.status is not Status.FAILED for each in self.found.results)

    def moved(self, root: Path) -> "Searched":
        def there(others: Iterable[OtherFile]) -> tuple[OtherFile, ...]:
            return tuple(replace(each, path=under(root, each.path)) for each in others)

        results = [replace(each, others=there(each.others)) for each in self.found.results]
        return replace(self, found=replace(self.found, results=results, others=there(self.found.others)))


def order_for(file: Input, places: Destinations, arguments: Namespace) -> FileOrder:
    llm = None if arguments.no_llm or arguments.technique else file.settings.llm
    precision = Precision(arguments.precision)
    return FileOrder(
        file.source.text,
        file.source.path,
        arguments.kernel,
        file.device(arguments.device),
        Options(arguments.budget, arguments.max_evals, arguments.seed, precision, arguments.technique, llm),
        file.workspace,
        file.flags,
        places.opened,
        places.within,
    )
