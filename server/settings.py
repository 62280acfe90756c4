"""Settings: the user's `config.toml`, and a workspace's `modelblaster.toml`, which may come from a stranger.

They are read on the way to every hint, so they are checked here and not by pydantic, which is slow to load.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelblaster.engine.errors import InputError
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.engine.syntax.headers import project_root
from modelblaster.targets.home import config_dir
from modelblaster.targets.language import Language

WORKSPACE_FILE = "modelblaster.toml"
_MAX_BYTES = 1 << 20
_LOCAL_DEVICE = re.compile(r"cuda:\d+|opencl:(cpu|gpu|\d+\.\d+)|rvv:[\w-]+", re.ASCII)

_Layout = Mapping[str, Mapping[str, type]]  # tables, their keys, and the type of each; a list holds strings
_EITHER_FILE: _Layout = {"devices": dict.fromkeys(Language, str), "hints": {"disable": list}}
_LLM = {"base_url": str, "model": str, "api_key_env": str, "strong_model": str, "token_cap": int, "timeout": float}
_USER_FILE: _Layout = {**_EITHER_FILE, "llm": _LLM}
_WORKSPACE_FILE: _Layout = {**_EITHER_FILE, "build": {"flags": list}}
_REQUIRED = {"llm": ("base_url", "model")}


@dataclass(frozen=True)
class Settings:
    devices: Mapping[Language, str] = field(default_factory=dict)
    build_flags: tuple[str, ...] = ()  # already through the allow-list
    llm: Endpoint | None = None
    warnings: tuple[str, ...] = ()  # a line for each setting that was ignored
    disabled_hints: frozenset[str] = frozenset()

    @property
    def defines(self) -> dict[str, str]:
        from modelblaster.engine.workload.flags import defines_of

        return defines_of(self.build_flags)


def find_workspace(path: Path) -> Path:
    """The nearest folder at or above `path` that is marked as a project's; else the file's own folder."""
    path = path.absolute()
    return project_root((path if path.is_dir() else path.parent).resolve())


def load_settings(workspace: Path | None = None, *, lenient: bool = False) -> Settings:
    """Writes nothing. The user's devices win, and a hint is off if either file says so.

    A file that cannot be understood raises `InputError`, or if `lenient` is left out with a warning, as hints need.
    """
    warnings: list[str] = []

    @contextmanager
    def excused() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not lenient:
                raise
            warnings.append(f"{error}; that file is ignored")

    user = shared = Settings()
    with excused():
        user = _read_user(config_dir() / "config.toml", warnings)
    with excused():
        shared = _read_workspace(workspace, warnings) if workspace else shared
    devices, disabled = {**shared.devices, **user.devices}, shared.disabled_hints | user.disabled_hints
    return Settings(devices, shared.build_flags, user.llm, tuple(warnings), disabled)


def _read_user(path: Path, warnings: list[str]) -> Settings:
    tables = _read(path, _USER_FILE, warnings)
    llm = Endpoint(**tables["llm"]) if "llm" in tables else None
    if llm and (fault := llm.fault()):
        raise InputError(f"{path}: {fault}")
    return Settings(_devices(tables), llm=llm, disabled_hints=_disabled(tables, path, warnings))


def _read_workspace(workspace: Path, warnings: list[str]) -> Settings:
    from modelblaster.engine.workload.flags import workspace_flags

    path = workspace / WORKSPACE_FILE
    tables = _read(path, _WORKSPACE_FILE, warnings)
    devices = _devices(tables)
    for language in [language for language, each in devices.items() if not _LOCAL_DEVICE.fullmatch(each)]:
        warnings.append(f"{path}: `devices.{language}` is ignored: a workspace may only name a local device")
        del devices[language]
    try:
        flags = workspace_flags(tables.get("build", {}).get("flags", ()), workspace)
    except InputError as error:
        raise InputError(f"{path}: `build.flags`: {error}") from None
    return Settings(devices, flags, disabled_hints=_disabled(tables, path, warnings))


def _devices(tables: Mapping[str, Any]) -> dict[Language, str]:
    return {Language(language): device for language, device in tables.get("devices", {}).items()}


def _disabled(tables: Mapping[str, Any], path: Path, warnings: list[str]) -> frozenset[str]:
    if names := tables.get("hints", {}).get("disable", ()):
        from modelblaster.engine.hints.registry import not_a_rule

        warnings += [f"{path}: `hints.disable`: {why}" for why in map(not_a_rule, names) if why]
    return frozenset(names)


def _read(path: Path, layout: _Layout, warnings: list[str]) -> dict[str, dict[str, Any]]:
    """The tables and keys that `layout` has. The others are reported, and never used."""
    try:
        if not path.is_file():
            return {}
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is larger than 1 MiB")
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        warnings.append(f"{path} is ignored: {error.strerror}")
        return {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    tables = {name: table for name, table in document.items() if name in layout}
    for name, table in tables.items():
        if fault := _fault(name, table, layout[name]):
            raise InputError(f"{path}: {fault}")
    unknown = [name for name in document if name not in layout]
    unknown += [f"{name}.{key}" for name, table in tables.items() for key in table if key not in layout[name]]
    for key in unknown:
        why = "only your own config.toml can set it" if key in _USER_FILE else "this file has no such key"
        why += "; put the key in a variable, and name that in `llm.api_key_env`" * (key == "llm.api_key")
        warnings.append(f"{path}: `{key}` is ignored: {why}")
    return {name: {key: table[key] for key in table if key in layout[name]} for name, table in tables.items()}


def _fault(name: str, table: object, keys: Mapping[str, type]) -> str | None:
    if not isinstance(table, dict):
        return f"`{name}` must be a table, under the heading [{name}]"
    for key, value in table.items():
        if name == "devices" and key not in keys:
            return f"`devices.{key}` names no language: use {', '.join(repr(str(each)) for each in keys)}"
        if keys.get(key) is str and not isinstance(value, str):
            return f"`{name}.{key}` must be a string"
        if keys.get(key) is int and not (type(value) is int and value > 0):
            return f"`{name}.{key}` must be a whole number above 0"
        if keys.get(key) is float and not (type(value) in (int, float) and 0 < value < 1e9):
            return f"`{name}.{key}` must be a number of seconds above 0"
        if keys.get(key) is list and not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
            return f"`{name}.{key}` must be a list of strings"
    return next((f"`{name}.{key}` is required" for key in _REQUIRED.get(name, ()) if key not in table), None)
