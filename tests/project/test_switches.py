"""A portable library whose build would define the macros that lead to the RISC-V intrinsics."""

from pathlib import Path

import pytest

from modelblaster.engine.project.switches import vector_switches
from modelblaster.engine.verify.sources import source_of
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from tests.project.workspaces import subject_in

LIBRARY = {
    "kernels/twice.c": """#include "all.h"
#define PASTE(a, b) a ## b
#define LENGTH V(vsetvl)
#define VECTOR PASTE(vfloat32, m2_t)
void twice(float *x, long n) {
    for (long vl; n > 0; n -= vl, x += vl) {
        vl = V(vsetvl_e32m2)(n);
        VECTOR v = V(vle32_v_f32m2)(x, vl);
        V(vse32)(x, V(vfadd)(v, v, vl), vl);
    }
}
""",
    "all.h": '#ifdef ON_RISCV\n#include "cpu/riscv.h"\n#endif\nstatic inline void rest(void) { sched_yield(); }\n',
    "cpu/riscv.h": "#if BOARD || defined(RVV_WIDE)\n#include <riscv_vector.h>\n#endif\n#define V(x) __riscv_##x\n",
}


async def test_its_kernel_is_found_read_and_built_with_no_flags(tmp_path):
    subject = subject_in(tmp_path, LIBRARY)
    assert "V" in subject.unit.macros and not subject.kernel.undefined
    async with Compiler(await choose_device(Language.RVV, None)) as compiler:
        assert (await compiler.build(source_of(subject))).binary


@pytest.mark.parametrize(
    ("test", "flags"),
    [
        ("#ifndef NO_RVV", []),
        ("#if !defined(NO_RVV)", []),
        ("#ifdef NO_RVV\n#else", []),
        ("#if defined(__riscv_vector) || defined(USE_RVV)", []),
        ("#define USE_RVV 0\n#if USE_RVV", []),
        ("#if USE_RVV", ["-DUSE_RVV=0"]),
        ("#if defined(BOARD) || defined(USE_RVV)", ["-DBOARD"]),
        ("#ifdef DEBUG", []),
    ],
)
def test_what_is_already_decided_is_left_alone(test, flags):
    assert vector_switches({Path("a.c"): f"{test}\n#include <riscv_vector.h>\n#endif\n"}, flags) == []
