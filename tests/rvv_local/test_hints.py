import pytest

from modelblaster.engine.hints.check import check_unit
from modelblaster.engine.hints.fixes import quick_fixes
from modelblaster.engine.rewrite.splice import patched
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language
from tests.rvv_local.editing import DRAFTS, ROOT, looping, step, subject_in

CANDIDATES = ROOT / "tests/fixtures/candidates"
BUGS = {"agnostic-tail", "assumed-vlen"}
WHOLE = "size_t all = @vsetvlmax_e32m1(); V s = @vfmv_v_f_f32m1(0, all);"
REDUCE = "total = @vfmv_f(@vfredusum(s, @vfmv_v_f_f32m1(0, 1), all));"


@pytest.fixture(autouse=True)
def no_rule_breaks(caplog):
    yield
    assert not caplog.get_records("call")


def hints(text):
    return check_unit(read_unit(text, Language.RVV), DeviceKind.CPU)


def rules(text):
    return {hint.rule for hint in hints(text)}


def function(body):
    return f"#include <riscv_vector.h>\nvoid f(float *x, float *y, size_t n) {{ {body} }}".replace("@", "__riscv_")


@pytest.mark.parametrize("path", sorted((ROOT / "examples/rvv").glob("*.c")), ids=lambda path: path.stem)
def test_every_draft_gets_a_hint_and_none_is_a_bug(path):
    assert (found := rules(path.read_text())) and not found & BUGS


@pytest.mark.parametrize("name", ["clamp4", "dot", "gemm", "gray", "layernorm", "qgemv", "saxpy", "softmax"])
def test_our_variants_get_none(name):
    draft = subject_in((ROOT / f"examples/rvv/{name}.c").read_text())
    variant = step(draft, "rvv-register-blocks" if name in ("gemm", "qgemv") else "rvv-vectorise")
    assert hints(variant.unit.text) == []


def test_the_candidates_get_the_hints_in_their_names():
    assert rules((CANDIDATES / "dot.wrong-tail-agnostic.c").read_text()) == {"agnostic-tail"}
    assert rules((CANDIDATES / "saxpy.wrong-assumes-vlen.c").read_text()) & BUGS == {"assumed-vlen"}
    assert rules((CANDIDATES / "dot.right-vector-sum.c").read_text()) == set()


def test_the_fix_for_an_agnostic_tail_gives_the_right_candidate():
    unit = read_unit((CANDIDATES / "dot.wrong-tail-agnostic.c").read_text(), Language.RVV)
    (fix,) = quick_fixes(unit, *check_unit(unit, DeviceKind.CPU), DeviceKind.CPU)
    right = (CANDIDATES / "dot.right-vector-sum.c").read_text()
    assert patched(unit.text, fix.patches).splitlines()[1:] == right.splitlines()[1:]


def test_a_hint_behind_macros_sits_on_the_macro():
    text = (DRAFTS / "shared.c").read_text()
    found = [(hint.rule, text[slice(*hint.span)]) for hint in hints(text) if hint.kernel == "inner"]
    assert found == [("low-lmul", "SETVL(n)"), ("reduction-in-loop", "SUM(product, sum, vl)")]


@pytest.mark.parametrize(
    ("body", "after", "is_bug"),
    [
        ("s = @vfadd(s, v, vl);", REDUCE, True),
        ("V t = @vfadd(s, v, vl); s = t;", REDUCE, True),
        ("s = @vfadd_tum(@vmfgt(v, a, vl), s, s, v, vl);", REDUCE, True),
        ("s = @vfadd(s, v, vl);", "@vse32(y, s, all);", True),
        ("s = @vfadd_tumu(@vmfgt(v, a, vl), s, s, v, vl);", REDUCE, False),
        ("s = @vfadd(s, @vfmv_v_f_f32m1(a, all), all); @vse32(y, v, vl);", REDUCE, False),
        ("s = @vfadd(s, v, vl); @vse32(y, s, vl);", "", False),
        ("s = @vfadd(s, v, vl); @vse32(y, s, vl);", f"s = @vfmv_v_f_f32m1(a, all); {REDUCE}", False),
    ],
)
def test_an_agnostic_tail_is_a_bug_only_if_its_lanes_are_read(body, after, is_bug):
    assert ("agnostic-tail" in rules(looping(body, WHOLE, after))) == is_bug


COPY = "@vse32(y + i, @vle32_v_f32m1(x + i, vl), vl);"


@pytest.mark.parametrize(
    ("body", "is_bug"),
    [
        (f"size_t vl = @vsetvl_e32m1(8); for (size_t i = 0; i < n; i += 8) {COPY}", True),
        (f"size_t vl = @vsetvlmax_e32m1(); for (size_t i = 0; i < n; i += 4) {COPY}", True),
        (f"for (size_t i = 0; i < n; i += 8) {{ size_t vl = @vsetvl_e32m1(n - i); {COPY} }}", True),
        (f"size_t i = 0, vl = @vsetvl_e32m1(n); {COPY}", True),
        ("float t[8]; size_t vl = @vsetvlmax_e32m1(); @vse32(t, @vle32_v_f32m1(x, vl), vl); y[0] = t[vl - 1];", True),
        (f"size_t vl = @vsetvl_e32m1(8); for (size_t i = 0; i < n; i += vl) {COPY}", False),
        (f"size_t vl = 4; for (size_t i = 0; i < n; i += 4) {COPY}", False),
        (f"size_t vl = 8; if (@vsetvlmax_e32m1() >= 8) for (size_t i = 0; i < n; i += 8) {COPY}", False),
        (f"for (size_t i = 0; i < n; i += @vsetvlmax_e32m1()) {{ size_t vl = n - i; {COPY} }}", False),
    ],
)
def test_an_assumed_vlen(body, is_bug):
    assert ("assumed-vlen" in rules(function(body))) == is_bug


def test_the_loop_that_finishes_anothers_work_may_reduce():
    fold = "t = @vfredusum(@vle32_v_f32m8(x + i, vl), t, vl);"
    rest = f"for (size_t vl; i < n; i += vl) {{ vl = @vsetvl_e32m8(n - i); {fold} }}"
    whole = "for (size_t vl = @vsetvlmax_e32m8(); i + vl <= n; i += vl) @vse32(y + i, @vle32_v_f32m8(x + i, vl), vl);"
    start, end = "size_t i = 0; vfloat32m1_t t = @vfmv_v_f_f32m1(0, 1);", "y[0] = @vfmv_f(t);"
    assert "reduction-in-loop" in rules(function(start + rest + end))
    assert "reduction-in-loop" not in rules(function(start + whole + rest + end))


@pytest.mark.parametrize(("op", "severity"), [("vfdiv", "information"), ("vfmul", "warning")])
def test_a_longer_vector_does_little_for_the_divider(op, severity):
    found = hints(looping(f"@vse32(y, @{op}(v, a, vl), vl);"))
    assert [hint.severity for hint in found if hint.rule == "low-lmul"] == [severity]


def test_a_narrow_sum_into_a_wider_total_is_a_reduction_in_the_loop():
    part = "@vmv_x(@vwredsum(@vle8_v_i8mf4(k, vl), @vmv_v_x_i16m1(0, 1), vl))"
    assert "reduction-in-loop" in rules(looping(f"sum += {part};", "int sum = 0;", "total = sum;"))


def test_a_maximum_is_no_contraction():
    body = "float m = 0; for (size_t k = 0; k < n; k++) m = fmaxf(m, x[i * n + k] - y[j * n + k]); y[0] = m;"
    text = function(f"for (size_t i = 0; i < n; i++) for (size_t j = 0; j < n; j++) {{ {body} }}")
    assert "unblocked-contraction" not in rules(text) and "unblocked-contraction" in rules(
        text.replace("] - y", "] * y")
    )
