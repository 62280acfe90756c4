"""The hosts that the user has added, and the ids of their devices. Nothing here opens a connection."""

import fcntl
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from modelblaster.targets.device import Device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.home import config_dir
from modelblaster.targets.language import Language
from modelblaster.targets.protocol import device_from

FORMAT = 1
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)


@dataclass(frozen=True)
class Host:
    name: str
    url: str
    details: Mapping[str, Any] = field(default_factory=dict)  # what its transport wants remembered, as JSON
    devices: tuple[Device, ...] = ()  # as last seen, for whatever must not wait for a connection

    def adopt(self, device: Device) -> Device:
        """A device that the host reported, as it is known here."""
        return replace(device, id=f"{self.name}/{device.id}", host=self.name)


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and text not in tuple(Language)


def split_id(id: str) -> tuple[str, str]:
    """The host and the device on it, of `lab/cuda:0`, `lab` or `cuda:0`. What is not named is empty."""
    name, _, rest = id.partition("/")
    return (name, rest) if is_name(name) else ("", id)


def hosts_path() -> Path:
    return config_dir() / "hosts.json"


def read_hosts() -> dict[str, Host]:
    path = hosts_path()
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise DeviceError(f"{path} was written by a later ModelBlaster (format {stored['format']}): upgrade")
        return {
            name: Host(name, str(each["url"]), dict(each["details"]), tuple(map(device_from, each["devices"])))
            for name, each in stored["hosts"].items()
        }
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise DeviceError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise DeviceError(f"{path} is damaged: mend it, or delete it and add your hosts again") from None


def find_host(name: str) -> Host:
    hosts = read_hosts()
    if name not in hosts:
        known = f"the hosts are {', '.join(hosts)}" if hosts else "`modelblaster devices add NAME URL` adds one"
        raise DeviceError(f"there is no host named {name}; {known}")
    return hosts[name]


def store_host(host: Host) -> None:
    with _editing() as hosts:
        hosts[host.name] = host


def forget_host(name: str) -> None:
    with _editing() as hosts:
        hosts.pop(name, None)


def note_devices(name: str, language: Language, devices: tuple[Device, ...]) -> None:
    """Keeps the list fresh where it can be written."""
    with suppress(DeviceError):
        if devices != tuple(each for each in find_host(name).devices if each.language is language):
            with _editing() as hosts:
                if host := hosts.get(name):
                    others = (each for each in host.devices if each.language is not language)
                    merged = sorted([*others, *devices], key=lambda each: each.language)
                    hosts[name] = replace(host, devices=tuple(merged))


@contextmanager
def _editing() -> Iterator[dict[str, Host]]:
    path = hosts_path()
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield (hosts := read_hosts())
            stored = {name: {k: v for k, v in asdict(each).items() if k != "name"} for name, each in hosts.items()}
            draft.write_text(json.dumps({"format": FORMAT, "hosts": stored}, indent=1, default=sorted))
            draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise DeviceError(f"cannot write {path}: {error.strerror}") from None
