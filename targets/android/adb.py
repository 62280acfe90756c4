"""One phone, through the user's adb."""

import re
from pathlib import Path

from modelblaster.targets.android.commands import Done, run
from modelblaster.targets.android.tools import find_adb
from modelblaster.targets.errors import HostError, LinkLostError

_SECONDS = 20.0  # the first command may have to start adb's server
_PUSH_SECONDS = 60.0
# What adb says, whether trying again may help, and what it means.
_TROUBLES = (
    ("unauthorized", HostError, "has not authorised this computer: unlock it, and accept the USB debugging prompt"),
    ("(no|insufficient) permissions", HostError, "is plugged in, but adb may not open it: add a udev rule for it"),
    ("allocating a pty", HostError, "cannot pass bytes unchanged through adb: that needs Android 7 or later"),
    ("device offline", LinkLostError, "is offline: unlock it and plug it in again, or run `adb reconnect offline`"),
    ("device still", LinkLostError, "is still connecting"),
    ("device .*not found|no devices", LinkLostError, "is not connected: {connect}, and look for it in `adb devices`"),
)


class Adb:
    def __init__(self, serial: str) -> None:
        self.serial = serial

    def shell_command(self, script: str) -> list[str]:
        """adb quotes nothing: the phone's shell reads the script as it is.

        With -T there is no terminal to change bytes, errors have a stream of their own, and the status comes back.
        Where a phone cannot do that, adb refuses.
        """
        return [str(find_adb()), "-s", self.serial, "shell", "-T", script]

    async def shell(self, script: str, seconds: float = _SECONDS) -> Done:
        """The script's own status is dropped, so that a failure is adb's."""
        done = await run(self.shell_command(f"{script}; echo; echo end"), seconds)
        output, _, last = done.output.rstrip().rpartition("\n")
        if done.status or last != "end":  # older adbs report success when the cable is pulled
            raise self.trouble(done)
        return Done(0, output.strip(), done.errors)

    async def push(self, file: Path, target: str) -> None:
        done = await run([str(find_adb()), "-s", self.serial, "push", str(file), target], _PUSH_SECONDS)
        if done.status:
            await self.shell("true")
            raise HostError(f"cannot copy the runner to the phone {self.serial}: {done.complaint}")

    def trouble(self, done: Done) -> HostError:
        wireless = re.search(r":\d+$", self.serial)
        connect = f"run `adb connect {self.serial}`" if wireless else "plug it in, turn on USB debugging"
        for sign, kind, meaning in _TROUBLES:
            if re.search(sign, done.errors):
                return kind(f"the phone {self.serial} {meaning.format(connect=connect)}")
        return LinkLostError(f"the connection to the phone {self.serial} was lost ({done.complaint})")
