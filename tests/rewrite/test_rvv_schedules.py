"""The RISC-V schedules, on drafts and on loops that are meant to trip a vectoriser."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from tests.verify.judging import court_for, subject_of

FIXTURES = Path(__file__).parent / "rvv"
EXAMPLES = Path(__file__).parents[2] / "examples/rvv"
X60 = Device("rvv:spacemit-x60", "", Language.RVV, DeviceKind.CPU, vector_bytes=32)
VECTORISE, BLOCKS = "rvv-vectorise", "rvv-register-blocks"
PLAIN = {"axis": 0, "axes": 0, "lmul": 0, "unroll": 0, "rows": 1, "depth": 0, "split": 1, "exact": 0}


def variant(text, technique=VECTORISE, **changes):
    return realise(Context(subject_of(text), X60), [Step(technique, tuple({**PLAIN, **changes}.items()))])


def written(text, technique=VECTORISE, **changes):
    return variant(text, technique, **changes).subject.unit.text


def example(name):
    return (EXAMPLES / f"{name}.c").read_text()


def over(body):
    head = "#include <math.h>\n#include <riscv_vector.h>\n// @workload n=64 x[n*n] y[n*n]\n"
    return head + f"void f(const float *x, float *y, int n) {{ {body} }}\n"


@pytest.mark.parametrize(
    ("name", "loops", "settings"),
    [
        ("integers", 17, [{"lmul": 1, "unroll": 2}]),
        ("floats", 8, [{"lmul": 1, "unroll": 2}]),
        ("rounding", 5, [{}]),
        ("accesses", 10, [{}, {"split": 0}]),
        ("carries", 11, [{"axis": 1}]),
        ("records", 3, [{}]),
        ("rows", 8, [{"technique": BLOCKS, "rows": 2, "depth": 2}]),
    ],
)
async def test_every_loop_is_vectorised_and_computes_the_same(name, loops, settings):
    text = (FIXTURES / f"{name}.c").read_text()
    async with court_for(text) as court:
        for setting in settings:
            edited = written(text, **setting)
            assert edited.count("vsetvl_e") >= loops
            screening = await court.judge.screen(court.candidate(edited))
            assert screening.failure is None, screening.reason


async def test_the_likeliest_setting_passes_every_check():
    text = example("softmax").replace("rows=8 cols=512", "rows=2 cols=70")
    first = techniques()[VECTORISE].space(Context(subject_of(text), X60))[0]
    async with court_for(text) as court:
        await court.accepts(written(text, **first))


def test_the_likeliest_block_fills_the_registers_and_divides_the_rows():
    assert techniques()[BLOCKS].space(Context(subject_of(example("small_gemm")), X60))[0]["rows"] == 7


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("dot", ["vfmacc_vv_f32m8_tu", "vfredusum"]),
        ("gray", ["vlseg3e8", "vwmaccu_vx_u16", "vuint8m2_t r = "]),
        ("qgemv", ["vwmul_vv_i16m4", "vwadd_wv_i32m8_tu"]),
        ("fir", ["vwmacc_vx_i32", "vnclip_wx_i16", "// rounds to nearest"]),
        ("half_gemv", ["vfwmacc_vv_f32", "add_eight_f32m1("]),
        ("softmax", ["exp_nonpositive_f32m8(", "1.0f / total"]),
        ("exp_sum", ["exp_f32m8("]),  # nothing shows `top` to be the maximum
        ("rmsnorm", ["\n  // mean of the squares\n", "\n\n  // normalise and scale\n  for"]),
        ("cosine", ["LOAD(&p[i], vl)", "__riscv_vfmacc_tu("]),
        ("leaky_relu", [" vsetvl_e32m8("]),
        ("column_means", ["vle32_v_f32m8(&table[r * cols + c]"]),
    ],
)
def test_drafts_get_the_instructions_that_suit_them_in_their_own_style(name, wanted):
    text = written(example(name))
    assert [each for each in wanted if each not in text] == []


def test_lmul_falls_as_more_rows_need_registers():
    widths = [
        re.search(r"vsetvl_e32m(\d)", written(example("gemm"), BLOCKS, rows=rows, lmul=8))[1] for rows in (3, 7, 8)
    ]
    assert widths == ["8", "4", "2"]


def test_a_sum_over_rows_is_merged_once_after_them_all():
    assert re.search(r"\n    }\n    vuint32m1_t merged = __riscv_vredsum", written(example("sad")))


def test_the_masks_of_a_padded_filter_are_made_before_its_loops():
    text = written((FIXTURES / "rows.c").read_text(), BLOCKS, rows=2).partition("// a padded filter")[2]
    before, inside = text.split("for (int p", 2)[:2]
    assert before.count("vmsltu") == 2 and "vfmacc" in inside and "vfirst" not in inside.partition("vse32")[0]


@pytest.mark.parametrize(("linkage", "stays"), [("static", False), ("inline", True)])
def test_a_helper_that_is_written_out_goes_if_nothing_else_can_call_it(linkage, stays):
    helper = "float total(const float *p, int n) { float s = 0; for (int i = 0; i < n; i++) s += p[i]; return s; }"
    text = over("for (int r = 0; r < n; r++) y[r] = total(x + r * n, n);")
    edited = written(text.replace("// @", f"\n// Of a row.\n{linkage} {helper}\n\n// @"))
    assert "vsetvl" in edited and (helper in edited) == ("Of a row" in edited) == stays


def test_neighbours_share_a_pointer_under_a_mask():
    taps = "x[i * n + j] * x[n * n - 1] + x[i * n + j + 1] * x[n * n - 2] + x[i * n + j + 2] * x[n * n - 3]"
    text = written(over(f"for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) if (y[j] > 0) y[j] += {taps};"))
    assert "*x_at = &x[i * n + j];" in text and "vfirst" in text


def test_assumptions_are_listed():
    assert variant(example("sum")).assumptions == ("sums are reordered",)
    assert variant(example("add")).assumptions == ("buffers that are written overlap no other argument",)
    assert any("reciprocals" in each for each in variant(example("softmax")).assumptions)
    assert "vfdiv" in written(example("softmax"), exact=1)


def test_the_plain_loops_beside_one_that_is_declined_are_vectorised():
    text = written(over("for (int i = 0; i < n; i++) y[i] = x[i] * 2; for (int i = 1; i < n; i++) y[i] += y[i - 1];"))
    assert text.count("vsetvl_e") == 1
    assert "y[i] += y[i - 1];" in text


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("float s = 0; for (int i = 0; i < n; i++) y[i] = s = s / 2 + x[i];", "carries a value"),
        ("float last = 0; for (int i = 0; i < n; i++) { y[i] += last; last = y[i]; }", "carries a value"),
        ("float last = 0; for (int i = 0; i < n; i++) { y[i] = last; if (x[i]) last = x[i]; }", "carries a value"),
        ("int k = 0; for (int i = 0; i < n; i++) if (x[i] > 0) { y[k] = k; k++; }", "carries a value"),
        ("int k = 0; for (int i = 0; i < n; i++) if (x[i] > 0) { k++; y[k] = x[i]; }", "carries a value"),
        ("for (int i = 1; i < n; i++) y[i] = y[i - 1] + y[i + 1];", "may be written by another iteration"),
        ("for (int i = 0; i < n; i++) y[n - 1 - i] = y[i];", "may be written by another iteration"),
        ("for (int i = 0; i < n; i++) y[i / 2] += x[i];", "may be written by another iteration"),
        ("for (int i = 0; i < n; i++) { if (x[i] < 0) break; y[i] = x[i]; }", "may be left early"),
        ("const float *p = n > 3 ? x : y; for (int i = 1; i < n; i++) y[i] = p[i - 1];", "could not be followed"),
        ("for (int i = 0; i < n; i++) y[i] = cbrtf(x[i]);", "`cbrtf` has no vector form"),
        ("for (int i = 0; i < n; i++) if (x[2 * i] < 0) { *y = i; return; }", "may not exist once the loop is left"),
        ("float p = 1; for (int i = 0; i < n; i++) p *= x[i]; *y = p;", "multiplies the lanes"),
        ("*y = *x;", "no loop"),
    ],
)
def test_look_alikes_are_declined(body, reason):
    with pytest.raises(DeclinedError, match=reason):
        written(over(body))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("for (int i = 0; i < n; i++) for (int j = 0; j <= i; j++) y[i * n + j] = x[j];", "rows of one length"),
        ("for (int i = 1; i < n; i++) for (int j = 0; j < n; j++) y[i * n + j] = y[(i - 1) * n + j] + x[j];", "rows"),
        ("for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) y[i * n + j] = x[i * n + j] * i;", "too few loads"),
    ],
)
def test_rows_that_cannot_share_are_declined(body, reason):
    with pytest.raises(DeclinedError, match=reason):
        written(over(body), BLOCKS, rows=2)


ROWS = "for (int r = 0; r < n; r++) { float s = 0; for (int j = 0; j < n; j++) s += x[READ * n + j];"
ROWS += " for (int j = 0; j < n; j++) y[r * n + j] = x[r * n + j] - s; }"


@pytest.mark.parametrize(
    ("body", "call", "is_declined"),
    [
        ("for (int i = 0; i < n; i++) y[i] = 2 * x[i];", "f(v, v, 9)", False),
        ("for (int i = 0; i < n; i++) y[i] = 2 * x[i];", "f(v, &v[1], 9)", True),
        ("for (int i = 1; i < n; i++) y[i] = x[i - 1] + x[i];", "f((const float *)v, v, 9)", True),
        ("for (int i = 1; i < n; i++) y[i] = x[i - 1] + x[i];", "f(v, v + 99, 9)", False),
        (ROWS.replace("READ", "r"), "f(v, v, 9)", False),
        (ROWS.replace("READ", "r / 2"), "f(v, v, 9)", True),
    ],
)
def test_a_call_in_place_is_heeded(body, call, is_declined):
    text = over(body) + f"void f(const float *, float *, int);\nvoid caller(float *v) {{ {call}; }}\n"
    refusal = pytest.raises(DeclinedError, match="passes one buffer as both `x` and `y`")
    with refusal if is_declined else nullcontext():
        assert "vsetvl" in written(text)


def test_volatile_memory_that_a_helper_reads_stays_scalar():
    helper = "volatile float port[64]; static float take(int i) { float v = port[i]; return v; }\n// @"
    with pytest.raises(DeclinedError, match="`port` is volatile"):
        written(over("for (int i = 0; i < n; i++) y[i] = take(i);").replace("// @", helper))


def test_rows_at_wide_offsets_are_joined_under_a_wide_counter():
    body = "for (long r = 0; r < n; r++) { float *q = y + r * n; for (int c = 0; c < n; c++) q[c] *= 2; }"
    assert "for (int64_t c = 0" in written(over(body))


@pytest.mark.parametrize("head", ["size_t i = 1; i + 1 < n; i++", "int i = n - 1; i > 0; i--"])
def test_a_loop_that_is_counted_anew_keeps_plain_indices(head):
    text = written(
        over(f"for ({head}) y[i] = x[i] - x[i - 1];").replace("int n", "size_t n" if "size" in head else "int n")
    )
    assert "vsetvl" in text and "+ 1 - 1" not in text and text.count("?") <= 1


def test_a_clamp_with_a_cast_in_its_last_arm_saturates():
    clamp = "int v = x[i]; y[i] = v > 127 ? 127 : v < -128 ? -128 : (int8_t)v;"
    text = over(f"for (int i = 0; i < n; i++) {{ {clamp} }}").replace("float *y", "int8_t *y")
    assert "vnclip" in (edited := written(text.replace("float", "int16_t"))) and "vmerge" not in edited


def test_a_pointer_that_steps_by_rows_becomes_a_wide_index():
    found = variant(example("softmax"))
    assert "x[(int64_t)cols * r + j]" in found.subject.unit.text
    assert not any("2^31" in each for each in found.assumptions)


def test_a_splat_leaves_no_variable_behind():
    body = """for (size_t i = 0, vl; i < n; i += vl) { vl = @vsetvl_e32m1(n - i); float a = 3;
        vfloat32m1_t va = @vfmv_v_f_f32m1(a, vl); @vse32(y + i, @vfmul(@vle32_v_f32m1(x + i, vl), va, vl), vl); }"""
    assert " va " not in written(over(body.replace("@", "__riscv_")))


def test_a_copied_element_is_loaded_again_after_a_masked_store_to_it():
    body = "for (int i = 0; i < n; i++) { y[i] = x[i]; if (x[i] < 0) y[i] = 1; y[i] *= x[i]; }"
    text = written(over(body))
    assert re.search(r"vle32_v_f32m\d\(&y\[i\]", text) and len(re.findall(r"vle32\w+\(&x", text)) == 1


def test_a_constant_filter_of_the_file_keeps_its_sums_narrow():
    body = "for (int i = 0; i < n; i++) { int s = 0; for (int k = 0; k < 3; k++) s += K[1][k] * x[i + k]; y[i] = s; }"
    text = over(body).replace("float", "uint8_t").replace("// @", "const int K[2][3] = {{0}, {1, 0, -2}};\n// @")
    assert (edited := written(text)).count("vle8") == 2 and "K[1]" not in edited


async def test_what_the_original_leaves_to_chance_is_not_held_against_a_variant():
    text = """#include <math.h>
#include <riscv_vector.h>
// @workload rows=4 n=8 x[rows*n] y[rows] words[n] check[1]
// @require n==0 || n>5
void f(const float *x, float *y, const uint32_t *words, uint32_t *check, int rows, size_t n) {
    for (int r = 0; r < rows; r++) {  // a variance that cancels
        float sum = 0, squares = 0;
        for (size_t i = 0; i < n; i++) sum += x[r * n + i], squares += x[r * n + i] * x[r * n + i];
        y[r] = 1 / sqrtf(fmaxf(squares / (n + !n) - sum * sum / (n * n + !n), 0) + 1e-5f);
    }
    uint32_t total = 0;
    do {
        size_t vl = @vsetvl_e32m1(n);
        total += @vmv_x(@vredsum(@vle32_v_u32m1(words, vl), @vmv_s_x_u32m1(0, 1), vl));
        words += vl, n -= vl;
    } while (n);
    *check = total;
}
""".replace("@v", "__riscv_v")
    async with court_for(text) as court:
        await court.accepts(written(text))
