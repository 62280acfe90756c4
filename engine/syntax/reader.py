"""From a file's text to its kernels, their helpers and their launches."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.unit import Definition, Dormant, Launcher, Unit
from modelblaster.engine.limits import MAX_FILE_BYTES
from modelblaster.engine.syntax.c_kernels import Functions
from modelblaster.engine.syntax.code import Code, Skipped
from modelblaster.engine.syntax.declarations import declare_all
from modelblaster.engine.syntax.dependencies import Dependencies, is_kernel, serves_device
from modelblaster.engine.syntax.device_text import device_text
from modelblaster.engine.syntax.elsewhere import Others, read_others
from modelblaster.engine.syntax.helpers import Helpers
from modelblaster.engine.syntax.isolation import parts_of
from modelblaster.engine.syntax.items import Item, Shape, split_items
from modelblaster.engine.syntax.kernels import read_kernel
from modelblaster.engine.syntax.keywords import KERNEL
from modelblaster.engine.syntax.launches import HostLaunch, find_launches
from modelblaster.engine.syntax.preprocess import preprocess
from modelblaster.engine.syntax.scope import File
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.targets.language import Language

_MAX_SITES = 200  # of one kernel; with more it counts as escaping


def read_unit(
    text: str,
    language: Language,
    path: Path | None = None,
    defines: Mapping[str, str] = MappingProxyType({}),
    flags: Iterable[str] = (),
    entries: Collection[str] = (),
    launchers: Sequence[Launcher] = (),
) -> Unit:
    """Kernels that are half typed are left out. `defines` win over the -D flags of the file's `@build` lines.

    Headers are sought beside `path` and in the -I folders of `flags`, which must have passed the allow-list.
    In plain C, the functions named in `entries` are kernels whatever they look like.
    Raises `InputError` only for text that is past one of the limits.
    """
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    code = preprocess(text, language, path, defines, tuple(flags), launchers)
    items = list(split_items(code))
    file = File(code)
    helpers = Helpers(file)
    declare_all(file, items)
    kernels, helping = _kernels_and_helpers(file, items, entries)
    helpers.read_all(helping)
    launches = _launches_by_kernel(file, items, kernels)
    dependencies = Dependencies(code, items)
    others = read_others(code, path, kernels, launchers, text) if path and launchers else Others()
    found = (
        read_kernel(file, item, own, dependencies, others.launches.get(item, ())) for item, own in launches.items()
    )
    read = list(filter(None, found))
    sites = sorted((site for _, own in read for site in own), key=lambda site: (str(site.file or ""), site.span))
    instantiated = (word for site in sites for arg in site.template_args for word in WORD.findall(arg))
    for_device = device_text(file, items, dependencies, instantiated) if language is Language.CUDA else code.text
    headers = {each.name: for_device[slice(*each.span)] + each.tail for each in reversed(code.headers)}
    return Unit(
        text,
        language,
        path,
        kernels=tuple(kernel for kernel, _ in read),
        functions=helpers.functions(),
        borrowed={} if language is Language.RVV else helpers.borrowed(),
        sites=tuple(sites),
        escaping=_escaping(file, launches) | others.escaping,
        device_text=for_device[: len(text)],
        identifiers=frozenset(WORD.findall(code.text)).union(
            filter(str.isidentifier, code.words), defines, others.identifiers
        ),
        headers=tuple(headers.items()),
        macros={name: Definition(macro.params, macro.body) for name, macro in code.macros.items()},
        forced=tuple(code.forced),
        launchers=tuple(launchers),
        parts=parts_of(code, items),
        dormant=tuple(_dormant(each, code) for each in code.skipped if each.flags),
        linked=frozenset(name for name, own in file.functions.items() if all(not each.body for each in own)),
    )


def _dormant(branch: Skipped, whole: Code) -> Dormant:
    code = branch.as_code(whole)
    named = (item for item in split_items(code) if not KERNEL[code.language].isdisjoint(item.head))
    return Dormant(tuple(branch.flags), frozenset(item.names[0] for item in named if item.shape is Shape.FUNCTION))


def _kernels_and_helpers(file: File, items: Sequence[Item], entries: Collection[str]) -> tuple[list[Item], list[Item]]:
    code = file.code
    if code.language is Language.RVV:
        functions = Functions(file, items)
        kernels = functions.kernels(entries)
        return kernels, functions.helpers_of(kernels)
    own = [item for item in items if item.shape is Shape.FUNCTION and code.is_own(item.first)]
    helpers = [item for item in own if serves_device(code, item) and not is_kernel(code, item)]
    return [item for item in own if is_kernel(code, item)], helpers


def _launches_by_kernel(file: File, items: Sequence[Item], kernels: Sequence[Item]) -> dict[Item, list[HostLaunch]]:
    """Every kernel, with the launches that are certainly its own."""
    code = file.code
    found: dict[Item, list[HostLaunch]] = {item: [] for item in kernels}
    hosts = [item for item in items if code.language is Language.CUDA and item not in found and code.is_own(item.first)]
    for launch in (launch for host in hosts for launch in find_launches(file, host)):
        named = [item for item in file.functions.get(launch.name.rpartition("::")[2], ()) if item in found]
        # A site names its kernel by the bare name, so it cannot tell apart two that share one.
        if len(named) == 1 and len(found[named[0]]) < _MAX_SITES:
            found[named[0]].append(launch)
    return found


def _escaping(file: File, launches: Mapping[Item, Sequence[HostLaunch]]) -> frozenset[str]:
    code = file.code
    if code.language is Language.OPENCL:  # where one kernel may call another
        return frozenset(item.names[0] for item in launches if _is_called(file, item.names[0]))
    if code.language is not Language.CUDA:
        return frozenset()
    hidden = code.inactive_words.union(*(each.words for each in code.directives if not each.active))
    escaping = set()
    for item, own in launches.items():
        name = item.names[0]
        declared = {each.name_at for each in file.functions[name]}
        # What is followed by its arguments is a host function of the same name.
        mentions = [at for at in code.places(name) if at not in declared and code.words[at + 1 : at + 2] != ["("]]
        if len(mentions) > len({launch.shape_tokens for launch in own if launch.editable}) or name in hidden:
            escaping.add(name)
    return frozenset(escaping)


def _is_called(file: File, name: str) -> bool:
    words = file.code.words
    return sum(words[at + 1 : at + 2] == ["("] for at in file.code.places(name)) > len(file.functions[name])
