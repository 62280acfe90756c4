"""Finds the user's adb and NDK, where Android's own tools look for them."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from modelblaster.targets.errors import HostError

_SDK_FOLDERS = ("~/Android/Sdk", "~/Library/Android/sdk", "/usr/lib/android-sdk", "/opt/android-sdk")
_NDK_FOLDERS = ("/usr/lib/android-ndk", "/opt/android-ndk")


def find_adb() -> Path:
    for candidate in ("adb", *(f"{sdk}/platform-tools/adb" for sdk in _sdks())):
        if found := shutil.which(candidate):
            return Path(found).absolute()
    raise HostError(
        "adb is not on PATH or in an Android SDK: install the platform tools (apt install adb), or set ANDROID_HOME"
    )


def find_clang(ndk: str | None = None) -> Path:
    """The compiler of the NDK in that folder, or else of the first that is found."""
    if ndk:
        if clang := _clang_in(Path(ndk)):
            return clang
        raise HostError(f"{ndk} is not an Android NDK, r19 or later: it has no toolchains/llvm/prebuilt/*/bin/clang")
    for folder in _ndks():
        if clang := _clang_in(folder):
            return clang
    raise HostError(
        "there is no Android NDK to build the phone's runner with: install one, r19 or later "
        "(Android Studio's SDK Manager has it), then set ANDROID_NDK_HOME or give `devices add` --ndk FOLDER"
    )


def _clang_in(ndk: Path) -> Path | None:
    """Before r19 the toolchain had no C library of its own."""
    toolchains = (each.parent for each in sorted(ndk.glob("toolchains/llvm/prebuilt/*/sysroot")))
    return next((clang for each in toolchains if os.access(clang := each / "bin" / "clang", os.X_OK)), None)


def _ndks() -> Iterator[Path]:
    yield from _named("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK")
    if script := shutil.which("ndk-build"):
        yield Path(script).resolve().parent
    for sdk in _sdks():
        yield from sorted(sdk.glob("ndk/*"), key=lambda each: [*map(int, re.findall(r"\d+", each.name))], reverse=True)
        yield sdk / "ndk-bundle"
    yield from map(Path, _NDK_FOLDERS)


def _sdks() -> list[Path]:
    usual = (Path(os.path.expanduser(each)) for each in _SDK_FOLDERS)  # noqa: PTH111 (Path's raises without a home)
    return [*_named("ANDROID_HOME", "ANDROID_SDK_ROOT"), *filter(Path.is_absolute, usual)]


def _named(*variables: str) -> list[Path]:
    """Less the relative ones, which would mean the workspace."""
    return [folder for name in variables if (folder := Path(os.environ.get(name, ""))).is_absolute()]
