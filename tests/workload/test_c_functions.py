"""Workloads for RVV functions as libraries write them. Nothing here is built."""

import json

import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.verify.rebuilding import in_other_builds
from modelblaster.engine.verify.results import Confirmation, Verdict
from modelblaster.engine.verify.sources import source_of
from modelblaster.server.cli.inputs import named, open_input
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.rvv.shim import Shim
from tests.project.workspaces import lay_out, subject_in
from tests.workload.subjects import sizes

HEAD = """#include <riscv_vector.h>
#define LOAD __riscv_vle32_v_f32m1
#define STORE __riscv_vse32_v_f32m1
#define TAKE(n) __riscv_vsetvl_e32m1(n)
"""
COPY = "for (size_t vl; n > 0; n -= vl, x += vl, y += vl) { vl = TAKE(n); STORE(y, LOAD(x, vl), vl); }"
GENERIC = """#include <riscv_vector.h>
#ifdef WIDE
#define REAL double
#define OP(name) __riscv_##name##64_v_f64m1
#else
#define REAL float
#define OP(name) __riscv_##name##32_v_f32m1
#endif
void ENTRY(long n, const REAL *x, REAL *y) { for (long i = 0; i + 1 < n; i += 2) OP(vse)(y + i, OP(vle)(x + i, 2), 2); }
"""


@pytest.fixture
def infer(tmp_path):
    return lambda text, index=-1, **files: subject_in(tmp_path, {"k.c": text, **files}, index, DeviceKind.CPU)


def test_pointers_that_move_on_from_loop_to_loop_are_measured(infer):
    subject = infer(
        HEAD
        + """void pack(long rows, long cols, const float *from, long pitch, float *to) {
            for (long pairs = rows >> 1; pairs; pairs--, from += 2 * pitch)
                for (long c = 0, vl; c < cols; c += vl, to += 2 * vl) {
                    vl = TAKE(cols - c);
                    __riscv_vsse32_v_f32m1(to, 8, LOAD(from + c, vl), vl);
                    __riscv_vsse32_v_f32m1(to + 1, 8, LOAD(from + pitch + c, vl), vl);
                }
            if (rows & 1) for (long c = cols; c--;) *to++ = *from++;
        }"""
    )
    assert sizes(subject.cases[0], rows=101, cols=7, pitch=9) == {"from": 907, "to": 707}


def test_a_test_of_data_is_taken_at_its_worst_and_an_offset_may_be_a_count(infer):
    subject = infer(
        HEAD
        + """void keep(long offset, const float *x, long inc, float *y) {
            for (long i = 0; i < offset; i++, x += inc) {
                if (x[0] > 0) { STORE(y, LOAD(x, 2), 2); y += 2; }
            }
        }"""
    )
    assert sizes(subject.cases[0], offset=100, inc=3) == {"x": 299, "y": 200}
    assert subject.cases[0].scalars["offset"] > 100


def test_a_switch_leads_to_versions_whose_assertions_steer_the_guess(infer):
    text = (
        HEAD
        + f"""void die_fatally(const char *);
        static void narrow(long n, const float *x, float *y, int rows) {{
            assert(rows == 1); if (!(n % 96 == 0 || n % 64 == 0)) die_fatally("n"); {COPY} }}
        void any(long n, const float *x, float *y, int rows) {{
            switch (__riscv_vlenb()) {{ case 16: narrow(n, x, y, rows); break; }} }}"""
    )
    subject = infer(text)
    assert [each.name for each in subject.unit.kernels] == ["narrow", "any"]
    assert (subject.cases[0].scalars["rows"], subject.requires) == (1, ())
    assert sizes(subject.cases[0], n=640) == {"x": 640, "y": 640}


def test_a_function_of_another_file_is_named_as_the_obstacle(infer):
    above = "void finish(float *);\n#define END finish\n"
    with pytest.raises(NeedsInputError, match="passes `y` to `finish`, which another file defines") as raised:
        infer(f"{HEAD}{above}void k(long n, const float *x, float *y) {{ {COPY} END(y\n#if MORE\n, n\n#endif\n); }}")
    assert not raised.value.lines


def test_unknown_types_are_offered_by_their_use(infer):
    text = """#include <riscv_vector.h>
    #include "gone.h"
    void k(COUNT n, ITEM *x) {
        for (COUNT i = 0; i < n; i++) __riscv_vse64_v_f64m1(x + i, __riscv_vle64_v_f64m1(x, 1), 1);
    }
    """
    with pytest.raises(NeedsInputError, match=r"`gone\.h` was not found") as raised:
        infer(text)
    assert raised.value.lines == ("// @build -DCOUNT=long -DITEM=double",)
    assert sizes(infer(f"{raised.value.lines[0]}\n{text}").cases[0], n=9) == {"x": 9}


def test_a_macro_that_no_taken_branch_defines_asks_for_its_switch(infer):
    text = HEAD + "#if defined(UP) || defined(DOWN)\n#define PUT STORE\n#endif\n"
    text += f"void k(long n, const float *x, float *y) {{ {COPY.replace('STORE', 'PUT')} }}"
    with pytest.raises(NeedsInputError, match=r"`PUT` .* UP or DOWN") as raised:
        infer(text)
    assert infer(f"{raised.value.lines[0]}\n{text}").cases


def test_a_header_without_a_guard_is_read_each_time(infer):
    twice = '#include "parts.h"\n#define WITH_TYPES\n#include "parts.h"\n#include "once.h"\n#include "once.h"\n'
    headers = {
        "parts.h": "#ifdef WITH_TYPES\ntypedef float item;\n#endif\n",
        "once.h": "#pragma once\n#ifdef SEEN\n#undef LOAD\n#endif\n#define SEEN\n",
    }
    subject = infer(HEAD + twice + f"void k(long n, const item *x, item *y) {{ {COPY} }}", **headers)
    assert (subject.kernel.params[1].type.bytes, "LOAD" in subject.unit.macros) == (4, True)


def test_what_only_other_functions_need_is_left_out_of_the_build(infer):
    others = """static void pin(void) { broken(); }
    #ifdef __unheard_of__
    static void wake(void) { pin(); }
    static float twice(float a) { return a + a; }
    #else
    static float twice(float a) { return 2 * a; }
    #endif
    void other(void) {
    #pragma GCC unroll 2
        for (;;) {}
    #ifdef __unheard_of__
        pin();
    #endif
    }
    """
    text = source_of(infer(HEAD + others + "void k(int n, float *x) { while (n--) x[n] = twice(x[n]); }")).text
    assert [word in text for word in ("broken", "wake", "pragma", "a + a", "2 * a")] == [False] * 3 + [True] * 2


def test_the_branches_that_are_read_are_those_of_the_build(infer):
    text = f"""typedef struct {{ short bits; }} brief;
    void widen(int n, const brief *x, float *y) {{
    #ifdef __riscv_zvfbfmin
        __riscv_vsetvl_e16m1(n);
    #endif
        for (int i = 0; i < n; i++) y[i] = x[i].bits;
    }}
    #ifdef __riscv_zvfhmin
    void k(long n, const float *x, float *y) {{ {COPY} }}
    #endif
    """
    assert [each.name for each in infer(HEAD + text).unit.kernels] == ["widen", "k"]


def test_the_files_own_switch_of_elements_is_another_build(infer):
    assert infer(GENERIC).other_builds == (("-DWIDE",),)


@pytest.mark.parametrize(
    ("test", "flags"), [("BITS == 64", ["-DBITS=64"]), ("BITS > 32", ["-DBITS=33"]), ("defined(A) && defined(B)", [])]
)
def test_another_build_is_one_that_takes_the_other_branch(infer, test, flags):
    assert infer(GENERIC.replace("#ifdef WIDE", f"#if {test}")).other_builds == tuple((each,) for each in flags)


async def test_wrappers_give_a_source_its_macros_and_its_other_builds(tmp_path):
    wrappers = {"build/s.c": "#define ENTRY s_copy\n", "build/d.c": "#define ENTRY d_copy /* wide */\n#define WIDE\n"}
    files = {"k.c": GENERIC} | {name: f'{text}#include "../k.c"' for name, text in wrappers.items()}
    entries = [{"directory": str(tmp_path), "file": name, "command": "cc -DFAST"} for name in wrappers]
    files["build/compile_commands.json"] = json.dumps(entries)
    subject = subject_in(tmp_path, files, kind=DeviceKind.CPU)
    assert subject.build_flags == ("-DFAST", "-DENTRY=s_copy")
    assert subject.other_builds == (("-DWIDE=", "-DENTRY=d_copy"),)

    async def confirm(*pair):
        return Confirmation(Verdict.DIFFERS, " ".join(each.kernel.name for each in pair))

    found = await in_other_builds(Confirmation(Verdict.SAME), subject, subject, DeviceKind.CPU, confirm)
    assert found.reason.endswith("d_copy d_copy")
    assert [each.name for each in named(open_input(lay_out(tmp_path, files)).read(), "ENTRY")] == ["s_copy"]


def test_a_prefixed_segment_load_from_before_tuples_is_supplied():
    shim = Shim()
    assert shim.learn("k.c:1:1: error: call to undeclared function '__riscv_vlseg2e32_v_f32m1'")
    assert "__riscv_vlseg2e32_v_f32m1x2(base, vl)" in shim.text


def test_blocks_behind_a_void_pointer_are_counted_whole_and_kept_few(infer):
    subject = infer(
        HEAD
        + """typedef struct { float scale; float values[64]; } block;
        void first(int n, const void *raw, float *y) {
            const block *at = raw;
            for (int left = n / 64; left; left--, at++) { asm(""); STORE(y, LOAD(at->values, 1), 1); }
        }"""
    )
    assert sizes(subject.cases[0], n=640) == {"raw": 2600, "y": 1}
    assert 1024 <= subject.cases[0].scalars["n"] <= 16384


def test_a_triangle_and_a_count_of_lanes_are_measured(infer):
    subject = infer(
        HEAD
        + """void rising(int n, const float *x, float *y) {
            for (int row = 1; row <= n; row++)
                for (int left = row, vl; left; left -= vl, x += vl) {
                    vl = TAKE(left);
                    size_t kept = __riscv_vcpop(__riscv_vmfgt(LOAD(x, vl), 0.f, vl), vl);
                    STORE(y, LOAD(x, vl), kept);
                    y += kept;
                }
        }"""
    )
    assert sizes(subject.cases[0], n=1000) == {"x": 500_500, "y": 500_500}


def test_intrinsics_for_other_elements_ask_for_the_macro_that_gives_them(infer):
    header = "#if HUGE\n#define REAL quad\n#elif WIDE\n#define REAL double\n#else\n#define REAL float\n#endif\n"
    text = f'#include "real.h"\n{HEAD.replace("32", "64")}void k(long n, const REAL *x, REAL *y) {{ {COPY} }}'
    with pytest.raises(NeedsInputError, match="other elements than `REAL`") as raised:
        infer(text, **{"real.h": header})
    assert raised.value.lines == ("// @build -DWIDE",)
