"""What a file takes for granted and this compiler lacks, learnt from the compiler's errors."""

import re

from modelblaster.targets.rvv.old_names import definitions

_UNDECLARED = re.compile(
    r"error: (?:call to undeclared function|use of undeclared identifier) "
    r"'(v[a-z][a-z0-9_]+|__riscv_v[ls]s?seg\de\d+_v_[fiu]\d+mf?\d)'"
)
_NO_TYPE = re.compile(r"error: (?:unknown type name|use of undeclared identifier) '(float(?:16|32|64)_t)'")
_NO_HEADER = re.compile(r"fatal error: '([\w+./-]+)' file not found")
_ERROR = re.compile(r"^\S+: error: ", re.MULTILINE)
_FLOAT_TYPES = {"float16_t": "_Float16", "float32_t": "float", "float64_t": "double"}

# For a header that is not there. Most are the program's own, and the function needs only what they would bring in.
STAND_IN = "".join(
    f"#include <{name}.h>\n" for name in ("assert", "float", "math", "riscv_vector", "stddef", "stdint", "string")
)
# For a header that counts on what its build would have included, under a macro for the operating system.
_SYSTEM = STAND_IN + "".join(f"#include <{name}.h>\n" for name in ("pthread", "sched", "stdio", "stdlib", "unistd"))
_UNPREPARED = re.compile(r"^\S+\.h:\d+:\d+: error: call to undeclared (?:library )?function '[^v]", re.MULTILINE)
_LIBRARY_CONFIGURATION = "bits/c++config.h"  # without it, the C++ headers that clang has found are the host's


class Shim:
    """Errors name exactly what is undeclared, even behind pasted macros, and never a name that the file defines."""

    def __init__(self) -> None:
        self.absent: list[str] = []  # headers
        self._needs_system = False
        self._types: set[str] = set()
        self._macros: dict[str, list[str]] = {}  # for each old name, the definitions that have not failed

    @property
    def text(self) -> str:
        types = (f"typedef {_FLOAT_TYPES[name]} {name};\n" for name in sorted(self._types))
        return "".join([_SYSTEM * self._needs_system, *types, *(each[0] for each in self._macros.values())])

    @property
    def flags(self) -> list[str]:
        return ["-nostdinc++"] * (_LIBRARY_CONFIGURATION in self.absent)

    @property
    def remark(self) -> str:
        """To follow an error that it could not mend."""
        if self.flags:
            return " (there is no C++ library for RISC-V: apt install libstdc++-12-dev-riscv64-cross)"
        return f" ({', '.join(self.absent)} could not be found)" if self.absent else ""

    def learn(self, log: str) -> bool:
        """Whether there is something new to try."""
        before = self.text, len(self.absent)
        self.absent += [name for name in _NO_HEADER.findall(log) if name not in self.absent]
        self._needs_system |= bool(_UNPREPARED.search(log))
        self._types.update(_NO_TYPE.findall(log))
        names = [name for name in _UNDECLARED.findall(log) if name not in self._macros]
        self._macros |= {name: definitions(name) for name in names}
        if before == (self.text, len(self.absent)):
            for name in {self._blamed(error) for error in _ERROR.split(log)[1:]}:
                if len(self._macros.get(name, ())) > 1:
                    del self._macros[name][0]
        return before != (self.text, len(self.absent))

    def _blamed(self, error: str) -> str:
        """The innermost of our macros that the error came through."""
        through = re.findall(r"(?:expanded from macro|note: macro) '(\w+)'", error)
        return next((name for name in reversed(through) if name in self._macros), "")
