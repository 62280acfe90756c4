"""How a host is reached. A URL's scheme picks the transport, and `Worker`, `Compiler` and discovery go through it."""

import asyncio
import importlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from modelblaster.targets import lock
from modelblaster.targets.device import Device
from modelblaster.targets.errors import DeviceError, LinkLostError
from modelblaster.targets.language import Language
from modelblaster.targets.protocol import Message
from modelblaster.targets.remote.hosts import Host, find_host

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from modelblaster.targets.doctor import Finding
    from modelblaster.targets.remote.link import Link

# Each module has `transport(host) -> Transport`, which checks the URL and does not connect yet.
_SCHEMES = {"ssh": "modelblaster.targets.remote.ssh", "adb": "modelblaster.targets.android.transport"}
PAUSES = (0.5, 2.0)  # seconds before each further try, after a connection fails

T = TypeVar("T")


class Channel(Protocol):
    """One worker, wherever it runs. `Process` is the local kind, and says what each method does."""

    sandboxed: bool

    @property
    def alive(self) -> bool: ...

    @property
    def log(self) -> str: ...

    async def request(
        self, message: Message, payload: bytes | memoryview = b"", *, timeout: float, limit: int = 0
    ) -> "tuple[Message, NDArray[np.uint8]]": ...

    async def finish(self) -> None: ...

    def kill(self) -> None: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Setup:
    """What `devices add` was told, and where to say what is being done."""

    say: Callable[[str], None]
    interactive: bool = False  # there is a terminal, on which the user may be asked
    python: str | None = None
    ndk: str | None = None


class Transport(ABC):
    """Devices go in and out under the host's own ids, such as `opencl:0.0`.

    When the host cannot be reached, raise `LinkLostError`: any `KernelError` would be held against a candidate.
    """

    def __init__(self, host: Host) -> None:
        self.host = host

    @abstractmethod
    async def install(self, setup: Setup) -> Mapping[str, Any]:
        """Puts the worker there, and gives the host's `details`. Hosts with one `folder` in those share their files."""

    @abstractmethod
    async def devices(self, language: Language) -> list[Device]:
        """Where there are none, raises a `DeviceError` that says why and what to install."""

    @abstractmethod
    async def open(self, device: Device, *, compile_only: bool, specialise: bool) -> Channel:
        """A worker that has answered `open`."""

    def exclusive(self, device: Device) -> AbstractAsyncContextManager[None]:
        """Keeps other timing jobs off the device. Re-entrant. Unless overridden, only those of this machine."""
        return lock.exclusive(self.host.adopt(device))

    async def throttling(self) -> str | None:
        """The signs that it is slowing itself to stay cool: "" if there are none, and None if it never does."""
        return None

    @property
    def has_agent(self) -> bool:
        """Whether the host runs our Python, so that work can move to the device in place of data moving to us."""
        return False

    async def agent(self) -> "Link":
        raise DeviceError(f"{self.host.name} runs no Python of ours")

    async def diagnose(self) -> "list[Finding]":
        """For `doctor`, which puts the host's name before each."""
        return []

    async def uninstall(self) -> None:  # noqa: B027 - optional
        """Removes what `install` put there."""


_open: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[tuple[str, str], Transport]] = WeakKeyDictionary()


def transport_for(host: Host) -> Transport:
    """One for each host and event loop, so that all of a command's workers can share a connection."""
    scheme, separator, _ = host.url.partition("://")
    if not separator or scheme not in _SCHEMES:
        raise DeviceError(f"{host.url!r} is not a host's URL: use ssh://[USER@]HOST[:PORT] or adb://SERIAL")
    made = _open.setdefault(asyncio.get_running_loop(), {})
    if (host.name, host.url) not in made:
        made[host.name, host.url] = importlib.import_module(_SCHEMES[scheme]).transport(host)
    return made[host.name, host.url]


def transport_of(name: str) -> Transport:
    """A host that is in use stays so, even if it is removed meanwhile."""
    made = _open.get(asyncio.get_running_loop(), {})
    return next((each for each in reversed(made.values()) if each.host.name == name), None) or transport_for(
        find_host(name)
    )


async def beside(device: Device, function: Callable[[Device], Awaitable[T]]) -> T:
    """Calls one of our functions on the device's own machine if it can, and else here. After a drop it starts again."""
    if not device.host:
        return await function(device)
    transport = transport_of(device.host)

    async def there() -> T:
        return await (await transport.agent()).call(function, device.at_home)

    return await despite_drops(there if transport.has_agent else partial(function, device))


async def despite_drops(step: Callable[[], Awaitable[T]]) -> T:
    """Does it again after each of the `PAUSES`, while it raises `LinkLostError`."""
    for pause in PAUSES:
        with suppress(LinkLostError):
            return await step()
        await asyncio.sleep(pause)
    return await step()
