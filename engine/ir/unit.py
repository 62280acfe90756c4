"""A source file once it is read: its kernels, their helpers and their launches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from modelblaster.engine.ir.expressions import Expr, Name, Node, Span
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.records import flattened
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.types import VOID, Type
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class Function:
    name: str
    params: tuple[Name, ...]
    body: Body
    span: Span  # from `template` or the first qualifier to the closing brace
    name_span: Span
    body_span: Span  # braces included
    returns: Type = VOID
    has_directives: bool = False  # such as `#if`, so that another build may see another body


class ImageView(NamedTuple):
    """An OpenCL `image1d_buffer_t` parameter that shows the memory of a buffer parameter."""

    name: str
    buffer: str
    lanes: int  # numbers in a texel


class Symbol(NamedTuple):
    """A `__constant__` or `__device__` variable that a kernel uses. Trials set it and compare it, as an argument."""

    name: str  # with its namespaces
    variable: Name  # for an array, and for whatever the device may write, a pointer to its contents
    length: int | None = None  # the elements of those contents
    initial: float | None = None  # what a counter starts from


@dataclass(frozen=True)
class Kernel(Function):
    """In `params`, a struct or a vector that is passed by value stands as its fields: `p.rows`, `p.data`."""

    header: Span = Span(0, 0)  # noqa: RUF009 - the comment lines directly above; empty, at `span.start`, if none
    qualified_name: str = ""  # with its namespaces
    template_params: tuple[str, ...] = ()  # the body is typed by the first instantiation that is launched
    block_bound: Span | None = None  # its __launch_bounds__ or reqd_work_group_size attribute
    depends: tuple[Span, ...] = ()  # the macros, types, constants and helpers that it uses, transitively
    unprintable: str | None = None  # why printing `body` would lose something, such as an #if branch
    # If the whole body is one #if, the lines of the branch that is taken. A new body replaces only those.
    branch: Span | None = None
    # Source text for printing an unchanged expression or simple statement (less its semicolon) as it was written.
    spelled: Mapping[Node, str] = field(default_factory=dict, compare=False, repr=False)
    recast: tuple[Span, ...] = ()  # text whose nodes do not mirror it, so cannot be patched: pasted macros, `a = b = 0`
    undefined: tuple[str, ...] = ()  # names that it uses and the file does not define, such as the host's -D macros
    images: tuple[ImageView, ...] = ()  # parameters that follow `params`
    records: tuple[Name, ...] = ()  # the parameters whose fields stand in `params`
    symbols: tuple[Symbol, ...] = ()
    prologue: tuple[str, ...] = ()  # `using` and its like, which `body` leaves out and a new one must start with
    needs: tuple[str, ...] = ()  # -D flags that the file lacks, without which this kernel is not compiled at all

    @property
    def formals(self) -> tuple[Name, ...]:
        """The parameters as they are declared, one for each argument."""
        records = {each.id: each for each in self.records}
        found = (records.get(each.id.partition(".")[0], each) for each in self.params)
        return tuple(dict.fromkeys(found)) if records else self.params

    @property
    def globals(self) -> tuple[Name, ...]:
        """Its symbols, as if they were further parameters."""
        return tuple(each for symbol in self.symbols for each in flattened(symbol.variable))

    @property
    def inputs(self) -> tuple[Name, ...]:
        return self.params + self.globals

    def position_of(self, param: Name) -> int:
        """Among a launch's arguments, or -1 if it is not a whole one."""
        return next((at for at, each in enumerate(self.formals) if each.id == param.id), -1)


@dataclass(frozen=True)
class HostVariable:
    """A host function's local that only shapes one kernel's launches, so an edit may change or remove it."""

    name: str
    declaration: Span  # the whole statement, which may declare others too


@dataclass(frozen=True)
class LaunchSite:
    """One `kernel<<<...>>>(...)`."""

    kernel: str
    span: Span
    config: tuple[Span, ...]  # grid, block, and if given shared bytes and stream
    args: tuple[Span, ...]
    template_args: tuple[str, ...] = ()
    launch: Launch | None = None  # None if it cannot be put in terms of the kernel's parameters
    scalars: Mapping[str, Expr] = field(default_factory=dict)  # parameters given a constant, or a function of others
    aliases: tuple[tuple[str, ...], ...] = ()  # groups of pointer parameters that are given one buffer
    variables: tuple[HostVariable, ...] = ()
    params: tuple[Name, ...] = ()  # the kernel's, with the types of this instantiation
    file: Path | None = None  # that of one of the unit's launchers, which its spans are then in
    is_included: bool = True  # that file includes the kernel's, and so sees what is declared beside the kernel
    # Failing `launch`: one that also names host variables, such as a `block_size`, and holds whatever their values.
    open_launch: Launch | None = None
    is_generic: bool = False  # its template arguments depend on who calls the host function


@dataclass(frozen=True)
class Launcher:
    """Another file of the workspace, which names one of this file's kernels or includes this file."""

    path: Path  # resolved
    text: str
    kernels: frozenset[str] = frozenset()  # those that its code names
    fixed: frozenset[str] = frozenset()  # those whose launches may not be edited there, or may be another kernel's
    is_outermost: bool = False  # it includes this file, and nothing includes it
    leads: bool = False  # this file does not stand alone, and is read after what comes before it there
    flags: tuple[str, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)

    @property
    def named(self) -> frozenset[str]:
        return self.kernels | self.fixed


class Definition(NamedTuple):
    """What follows a macro's name in its `#define`."""

    params: tuple[str, ...] | None  # None if it takes no parentheses
    body: tuple[str, ...]  # its tokens


class Part(NamedTuple):
    """A function or a variable of the file's device code, which a build may leave out."""

    names: tuple[str, ...]  # none if it is half typed
    span: Span
    words: frozenset[str]  # with its macros expanded


class Dormant(NamedTuple):
    """An `#if` branch that other flags would take."""

    flags: tuple[str, ...]
    kernels: frozenset[str]  # as they are written


@dataclass(frozen=True)
class Unit:
    text: str
    language: Language
    path: Path | None
    kernels: tuple[Kernel, ...]
    functions: Mapping[str, Function] = field(default_factory=dict)  # device helpers
    sites: tuple[LaunchSite, ...] = ()
    escaping: frozenset[str] = frozenset()  # kernels that are named other than in a launch, so may have unseen ones
    device_text: str = ""  # `text` with the host code blanked, line for line: what a device compiler is given
    identifiers: frozenset[str] = frozenset()  # every word in the file, which new names must avoid
    headers: tuple[tuple[str, str], ...] = ()  # the project's own, as included and with their text for the device
    macros: Mapping[str, Definition] = field(default_factory=dict, compare=False, repr=False)  # at the file's end
    forced: tuple[str, ...] = ()  # those of `headers` that come before the file's first line
    launchers: tuple[Launcher, ...] = ()  # empty unless the workspace was searched
    parts: tuple[Part, ...] = field(default=(), compare=False, repr=False)
    dormant: tuple[Dormant, ...] = ()
    # The helpers in its headers that it calls. They may be followed, but not edited.
    borrowed: Mapping[str, Function] = field(default_factory=dict, compare=False, repr=False)
    linked: frozenset[str] = frozenset()  # functions that it or its headers declare, and another file must define

    @property
    def texts(self) -> tuple[str, ...]:
        """All that an edit may change."""
        return self.text, *(each.text for each in self.launchers)

    @property
    def with_headers(self) -> tuple[str, ...]:
        """Its text, and then each header's."""
        return self.text, *(text for _, text in self.headers)

    def through_macros(self, words: set[str]) -> set[str]:
        """With those that the macros among them stand for."""
        found = set(words)
        while more := {word for name in found & self.macros.keys() for word in self.macros[name].body} - found:
            found |= more
        return found

    def text_of(self, site: LaunchSite) -> str:
        """The text that its spans are in."""
        return next((each.text for each in self.launchers if each.path == site.file), self.text)

    def sites_of(self, kernel: Kernel) -> tuple[LaunchSite, ...]:
        return tuple(site for site in self.sites if site.kernel == kernel.name)

    def names_of(self, kernel: Kernel) -> tuple[str, ...]:
        """What a user may call it."""
        return kernel.name, kernel.qualified_name, self.written_name(kernel)

    def written_name(self, kernel: Kernel) -> str:
        """It may be a macro that gives the kernel another."""
        return self.text[slice(*kernel.name_span)]

    @property
    def followed(self) -> dict[str, Function]:
        """Its own functions, and those that it borrows."""
        return {**self.borrowed, **self.functions}
