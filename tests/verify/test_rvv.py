"""RISC-V vector functions before the judge. The toolchain is required, so nothing here skips."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from modelblaster.engine.verify.affordable import affordable
from modelblaster.engine.verify.excerpt import excerpt
from modelblaster.engine.verify.flaws import flaw_in_text
from modelblaster.engine.verify.probes import Arithmetic, arithmetic_of
from modelblaster.engine.verify.results import Failure, UnverifiableError, Verdict
from modelblaster.engine.verify.tour import FULL_STRIPS, READABLE, UNDISTURBED
from modelblaster.engine.workload.subject import make_candidate
from modelblaster.targets.rvv.devices import native_device
from modelblaster.targets.rvv.toolchain import installed_llvms
from tests.verify.judging import court_for, device_for, edited, subject_of

pytestmark = pytest.mark.harmless  # functions run in the emulator, not in the worker

ROOT = Path(__file__).parents[2]
CANDIDATES = ROOT / "tests/fixtures/candidates"
REASONS = {  # those of `dot` are in tests/cli
    "saxpy": {
        "assumes-vlen": r"y\[\d+\] is .* at VLEN 128",
        "crashes": r"it crashes \(segmentation fault\)",
        "empty": r"with n=0 ",
        "mask-agnostic": r"is nan.* with agnostic lanes set to ones",
        "prints": r"it prints",
        "reads-past-end": r"it reads or writes x\[(\d+)\], outside its \1 elements",
        "wide-registers": r"at VLEN 1024",
    },
    "qgemv": {"narrow-sum": r"y\[\d+\] is -?\d+, expected"},
    "softmax": {"stale-lanes": r"at VLEN 256$"},
}

TOTAL = """#include <riscv_vector.h>
// @workload n=100 x[n]
static inline float total(const float *x, long n) {
    float sum = 0;
    for (long i = 0; i < n; i++) sum += x[i];
    return sum;
}
"""
# It steps by eight lanes, loads all eight whatever is left, and lets a short last strip spoil the sums.
SLOPPY_TOTAL = """#include <riscv_vector.h>
// @workload n=100 x[n]
float total(const float *x, long n) {
    vfloat32m1_t sums = vfmv_v_f_f32m1(0, 8);
    for (long i = 0; i < n; i += 8)
        sums = vfadd_vv_f32m1(sums, vle32_v_f32m1(x + i, n < 8 ? 8 : n - i < 8 ? n - i : 8), n - i < 8 ? n - i : 8);
    return vfmv_f_s_f32m1_f32(vfredsum_vs_f32m1_f32m1(sums, sums, vfmv_v_f_f32m1(0, 1), n < 0 ? 0 : n < 8 ? n : 8));
}
int main(void) { return check(undeclared); }
"""
HALVE = """#include <riscv_vector.h>
// @workload n=100 x[n]
void halve(float *x, size_t n) {
    /* more */
    for (size_t i = 0, vl; i < n; i += vl) {
        vl = __riscv_vsetvl_e32m1(n - i);
        __riscv_vse32(x + i, __riscv_vfmul(__riscv_vle32_v_f32m1(x + i, vl), 0.5f, vl), vl);
    }
}
"""
Q15 = """#include <riscv_vector.h>
// @workload n=100 out[n] a[n] b[n]
long multiply(short *out, const short *a, const short *b, size_t n) {
    long sevens = 0;
#pragma clang loop vectorize(disable)
    for (size_t i = 0; i < n; i++) {
        int t = (a[i] * b[i] + 16384) >> 15;
        out[i] = t > 32767 ? 32767 : t;
        sevens += a[i] == 7;
    }
    return sevens;
}
"""


def draft(name):
    """With a small workload, which is quicker to trace."""
    return re.sub(r"=(4096|512)\b", "=64", (ROOT / f"examples/rvv/{name}.c").read_text())


def test_every_wrong_candidate_has_its_reason():
    listed = {f"{name}.wrong-{kind}.c" for name, kinds in REASONS.items() for kind in kinds}
    assert {path.name for path in CANDIDATES.glob("*.wrong-*.c")} == {
        *listed,
        "saxpy.wrong-hangs.c",
        "dot.wrong-tail-agnostic.c",
    }


@pytest.mark.parametrize("name", REASONS)
async def test_wrong_candidates_differ(name, monkeypatch):
    async with court_for(draft(name)) as court:
        for kind, reason in REASONS[name].items():
            assert re.search(reason, await court.refuses((CANDIDATES / f"{name}.wrong-{kind}.c").read_text())), kind
        if name == "saxpy":
            monkeypatch.setattr("modelblaster.engine.verify.examiner.Examiner.timeout", lambda *_: 0.2)
            hung = await court.judge.confirm(court.candidate((CANDIDATES / "saxpy.wrong-hangs.c").read_text()))
            assert (hung.verdict, hung.failure) == (Verdict.DIFFERS, Failure.TIMEOUT)


async def test_the_flaws_that_a_candidate_shares_with_its_original_are_stated():
    async with court_for(SLOPPY_TOTAL) as court:
        assert set((await court.accepts(SLOPPY_TOTAL)).assumptions) == {
            "VLEN is not 128, as in the original",
            UNDISTURBED,
            READABLE,
        }
        reason = await court.refuses(edited(TOTAL, "sum = 0", "sum = 1"))
        assert re.match(r"it returns .*results at VLEN 256 are the right ones: at 128 it gives others", reason)
        assert "another type" in await court.refuses(edited(TOTAL, "inline float", "inline double"))


async def test_a_candidate_may_count_on_full_strips_only_if_the_original_does():
    by_vlmax = edited(HALVE, "i += vl", "i += __riscv_vsetvlmax_e32m1()")
    async with court_for(HALVE) as court:
        assert "splitting the last two strips" in (await court.decide(by_vlmax)).reason
        leaky = edited(HALVE, "/* more */", 'asm volatile("fsrmi 1");')
        assert (await court.decide(leaky)).reason.startswith("it leaves the caller's rounding mode changed, with")
        again = "static float *last; if (x == last) return; last = x;"
        assert "expected" in (await court.decide(edited(HALVE, "/* more */", again))).reason
    async with court_for(by_vlmax) as court:
        assert (await court.accepts(by_vlmax)).assumptions == (FULL_STRIPS,)


async def test_integers_are_tried_at_ties_at_their_ends_and_past_16_bits():
    async with court_for(Q15) as court:
        for old, new, reason in (
            ("+ 16384", "+ 16383 + (a[i] * b[i] >> 15 & 1)", "ends of their range"),
            ("t > 32767 ? 32767 : t", "t", "is -32768, expected 32767"),
            ("long sevens", "unsigned short sevens", "returns 4465, expected 70001, with n=70001, all inputs 7"),
        ):
            assert reason in await court.refuses(edited(Q15, old, new))


@pytest.mark.parametrize(
    ("before", "after", "flaw"),
    [
        ("", "gain = 2;", "it writes the global `gain`"),
        ("", "table[n % 4] += 1;", "it writes the global `table`"),
        ("gain = x[0];", "", "the original writes the global `gain`"),
        ("", "float gain; gain = 2;", None),
        ("", "x[0] *= table[1] == 0;", None),
        ("table[0] = x[0];", "", None),
    ],
)
def test_globals_are_written_as_in_the_original(before, after, flaw):
    text = "float gain, table[4];\n" + HALVE
    original = subject_of(edited(text, "/* more */", before))
    found = flaw_in_text(original, make_candidate(original, edited(text, "/* more */", after)))
    assert found.startswith(flaw) if flaw else found is None


@pytest.mark.parametrize(
    ("value", "arithmetic"),
    [
        ("__riscv_vfwcvt_f(__riscv_vfmax(h, 0, n), n)", Arithmetic(exact=True)),
        ("__riscv_vfwmul(h, h, n)", Arithmetic(exact=False)),
        ("__riscv_vfwcvt_f(__riscv_vfmul(h, h, n), n)", Arithmetic(exact=False, narrow=2**-10)),
    ],
)
def test_only_intrinsics_that_round_earn_a_tolerance(value, arithmetic):
    text = f"""#include <riscv_vector.h>
    // @workload n=4 x[n] y[n]
    void widen(const _Float16 *x, float *y, size_t n) {{
        vfloat16m1_t h = __riscv_vle16_v_f16m1(x, n);
        __riscv_vse32(y, {value}, n);
    }}"""
    assert arithmetic_of(subject_of(text)) == arithmetic


def test_parameters_keep_their_places():
    original = subject_of(Q15)
    swapped = make_candidate(original, edited(Q15, "short *out, const short *a", "const short *a, short *out"))
    assert flaw_in_text(original, swapped) == "it takes (a, out, b, n), and the original's callers pass (out, a, b, n)"


async def test_an_original_for_another_vlen_is_sent_to_a_core_that_has_it():
    text = """#include <riscv_vector.h>
    // @workload n=64 x[n]
    void clear(float *x, int n) {
        for (int i = 0; i < n; i += 4) __riscv_vse32(x + i, __riscv_vfmv_v_f_f32m1(0, 99), 99);
    }"""
    async with court_for(text) as court:
        with pytest.raises(UnverifiableError, match=r"writes x\[64\].* not at 128; try --device rvv:sifive-p670"):
            await court.judge.baseline()


async def test_a_risc_v_host_is_timed_in_pairs():
    """The emulator stands in for the host. Without it among the features, the host is the only machine."""
    device = native_device(next(installed_llvms()))
    assert (device.id, device.timing, device.vector_bytes) == ("rvv:native", "measured", 32)
    async with court_for(TOTAL, device=replace(device, features=device.features - {"emulator"})) as court:
        found = await court.judge.confirm(court.candidate(edited(TOTAL, "long i", "unsigned long i")))
    assert (found.verdict, found.comparison.estimated) == (Verdict.SAME, False)
    assert found.assumptions == ("n is not negative",)
    assert "VLEN 256 alone, as qemu is not installed" in found.checks
    assert "alternating timed pairs" in found.checks[-1]


async def test_a_large_workload_shrinks_in_proportion_and_says_so():
    text = edited(draft("gemm"), "M=48 N=64 K=64", "M=512 N=2048 K=1024")
    device = await device_for(text)
    subject = affordable(subject_of(text), device)
    assert subject.cases[0].scalars == {"M": 64, "N": 128, "K": 128}
    assert subject.guesses == ("M=512 N=2048 K=1024 is too large to emulate, so the workload became M=64 N=128 K=128",)
    assert affordable(subject, device) is subject


def test_only_what_a_function_needs_is_compiled():
    text = """#define TWICE(x) twice(x)
static const int table[] = {1, 2}, unused = 3;
struct count { int n; };
static struct count calls = {0};
static int twice(int x) { calls.n++; return table[1] * x; }
static int for_other_compilers(void) { return 1; }
void unrelated(void) {
#define LATER 1
    nonsense;
}
int wanted(int x) {
#ifdef __GNUC_MINOR__
    x += for_other_compilers();
#endif
    return TWICE(x) + LATER;
}
int main(void) { cut off
"""
    cut, variables, _ = excerpt(text, "wanted", None, ())
    assert variables == ("calls",)
    kept = [line.rstrip() for line in cut.splitlines()]
    dropped = [line for line, left in zip(text.splitlines(), kept, strict=True) if line != left]
    assert dropped == ["void unrelated(void) {", "    nonsense;", "}", "int main(void) { cut off"]
