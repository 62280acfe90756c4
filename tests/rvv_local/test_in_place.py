import re
import subprocess
from dataclasses import replace

import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.splice import insertion
from modelblaster.engine.rewrite.technique import Context, Rewrite
from modelblaster.engine.verify.judge import Judge
from modelblaster.engine.verify.results import Verdict
from modelblaster.targets.rvv.toolchain import TRIPLE, installed_llvms
from tests.rvv_local.editing import DRAFTS, IN_PLACE, ROOT, looping, step, steps, subject_in
from tests.verify.judging import device_for

SUM = "@vfmv_f(@vfredusum(v, @vfmv_v_f_f32m1(0.0f, 1), vl))"


def compiles(text, *flags):
    command = [next(installed_llvms()).clang, f"--target={TRIPLE}", "-march=rv64gcv", "-Wall", "-Werror", *flags]
    return subprocess.run([*command, "-fsyntax-only", "-xc", "-"], input=text, text=True).returncode == 0


def body_of(subject):
    return subject.unit.text[slice(*subject.kernel.body_span)]


@pytest.mark.parametrize(
    ("file", "name", "expected"),
    [
        ("explicit.c", "peak", "late-reduction lmul whole-strips"),
        ("explicit.c", "qdot", "late-reduction widen lmul whole-strips"),
        ("explicit.c", "complex_product", "fuse segments lmul whole-strips"),
        ("explicit.c", "prefix_sums", "unordered-sums lmul"),
        ("overloaded.c", "energy_above", "late-reduction scalar-operands lmul whole-strips"),
        ("old.c", "distance", "late-reduction segments lmul whole-strips"),
    ],
)
async def test_the_steps_that_apply_leave_the_same_function(file, name, expected):
    text = re.sub(r"\b(n|cols)=\d+", r"\1=40", (DRAFTS / file).read_text())
    original = subject_in(text, name)
    variant, applied = steps(original, [*IN_PLACE, "rvv-lmul", "rvv-whole-strips"])
    assert applied == expected.split()
    assert set(re.findall(r"//.*", text)) <= set(re.findall(r"//.*", variant.unit.text))
    assert file == "old.c" or compiles(variant.unit.text)
    async with Judge(original, await device_for(text), seed=1) as judge:
        result = await judge.confirm(variant, timed=False)
    assert result.verdict is Verdict.SAME, result.reason


async def test_records_of_two_and_four_fields_are_unzipped():
    text = (DRAFTS / "records.c").read_text()
    original = subject_in(text)
    variant = step(step(original, "rvv-vectorise", axis=0, lmul=1), "rvv-unzip")
    assert not re.search(r"v[ls]s(eg|e\d)", variant.unit.text) and compiles(variant.unit.text)
    async with Judge(original, await device_for(text), seed=1) as judge:
        assert (screening := await judge.screen(variant)).failure is None, screening.reason


def test_a_helper_that_is_named_for_its_type_follows_the_lmul():
    variant = step(subject_in((ROOT / "examples/rvv/gelu.c").read_text()), "rvv-vectorise", axis=0, lmul=2)
    assert "f32m2" not in step(variant, "rvv-lmul", registers=4).unit.text


@pytest.mark.parametrize(
    ("technique", "body"),
    [
        ("unzip", "@vse32(x, @vlse32_v_f32m1(y, 8, vl), vl);"),
        ("unzip", "vfloat32m1x2_t t = @vlseg2e32_v_f32m1x2(y, vl); @vsseg2e32(x, t, vl);"),
        ("fuse", "V p = @vfmul(v, a, vl); @vse32(y, @vfadd(p, v, vl), vl); @vse32(x, p, vl);"),
        ("fuse", "V p = @vfmul(v, a, vl); a += 1; @vse32(y, @vfadd(p, v, vl), vl);"),
        ("fuse", "V p = @vfmul(@vle32_v_f32m1(y, vl), a, vl); @vse32(y, v, vl); @vse32(x, @vfadd(p, v, vl), vl);"),
        ("fuse", "V w = @vle32_v_f32m1(y, vl); @vse32(y, @vfadd_tu(w, @vfmul(v, a, 1), v, 1), vl);"),
        ("scalar-operands", "V s = @vfmv_v_f_f32m1(y[0], vl); y[0] = 1; @vse32(x, @vfmul(v, s, vl), vl);"),
        ("late-reduction", f"total += {SUM}; y[0] = total;"),
        ("late-reduction", f"float s = {SUM}; total += s; y[0] = s;"),
        ("late-reduction", f"total += {SUM.replace('0.0f', '1.0f')};"),
        ("late-reduction", f"total += {SUM}; if (a > 0) return 0;"),
        ("late-reduction", f"total = fmaxf(total, {SUM});"),
        ("segments", "@vse32(x, @vlse32_v_f32m1(y, 8, vl), vl);"),
        (
            "segments",
            "V e = @vlse32_v_f32m1(y, 8, vl); @vse32(x, e, vl); @vse32(x, @vlse32_v_f32m1(y + 1, 8, vl), vl);",
        ),
        ("segments", "@vsse32(y, 12, v, vl); @vsse32(y + 2, 12, v, vl);"),
        ("lmul", "float part[32]; @vse32(part, v, vl); total += part[0];"),
        ("lmul", "k[0] = @vmv_x(@vredsum(@vle8_v_i8mf4(k, vl), @vmv_v_x_i8m1(0, 1), vl));"),
        ("whole-strips", "if (a > 0) continue; @vse32(y, v, vl);"),
    ],
)
def test_what_would_change_the_result_is_declined(technique, body):
    with pytest.raises(DeclinedError):
        step(subject_in(looping(body)), f"rvv-{technique}")


def test_a_product_that_reuses_its_variable_is_fused_into_the_declaration():
    draft = looping("V t = @vfmul(v, a, vl);\nt = @vfsub(t, v, vl);\n@vse32(y, t, vl);")
    assert "vfloat32m1_t t = __riscv_vfmsac(v, a, v, vl);" in body_of(step(subject_in(draft), "rvv-fuse"))


def test_the_lmul_stops_where_the_registers_run_out_and_comes_down_from_spills():
    loads = "".join(f"V w{at} = @vle32_v_f32LMUL(y + {at}, vl); " for at in range(9))
    body = loads + "".join(f"@vse32(x + {at}, @vfadd(v, w{at}, vl), vl); " for at in range(9))
    for lmul in ("m1", "m8"):
        subject = subject_in(looping(body.replace("LMUL", lmul), shape=f"e32{lmul}"))
        assert techniques()["rvv-lmul"].space(Context(subject, None))[0] == {"registers": 2}


@pytest.mark.parametrize("technique", ["rvv-lmul", "rvv-vectorise"])
def test_macros_that_one_function_uses_are_pointed_at_the_new_lmul(technique):
    original = subject_in((ROOT / "tests/fixtures/awkward/pasted_names.c").read_text())
    variant = step(original, technique)
    assert all(name in body_of(variant) for name in ("VEC ", "SETVL(", "LOAD(", "STORE(", "SCALE("))
    assert "m1" not in variant.unit.text and "__riscv_" not in body_of(variant) and compiles(variant.unit.text)
    assert technique != "rvv-lmul" or body_of(variant) == body_of(original)


def test_macros_that_paste_the_lmul_follow_too():
    text = (DRAFTS / "pasted.c").read_text()
    assert step(subject_in(text), "rvv-lmul").unit.text == text.replace("m1", "m8")


def test_shared_macros_stay_and_get_siblings_in_every_build():
    text = (DRAFTS / "shared.c").read_text()
    variant, _ = steps(subject_in(text, "inner"), ["rvv-late-reduction", "rvv-lmul"])
    edited = variant.unit.text
    assert all(line in edited for line in re.findall(r"#define (?:VEC|LOAD|STORE|SETVL)\b.*", text))
    assert "LOAD_M8(x, vl)" in body_of(variant) and "RVV" not in body_of(variant)
    assert edited.endswith(text[text.index("void copy") :])
    assert compiles(edited) and compiles(edited, "-DWIDE")


def test_the_lmul_stays_if_strips_go_through_an_array_of_the_files():
    def with_store(address):
        return subject_in(looping(f"@vse32({address}, v, vl);").replace("// @", "float kept[4096];\n// @"))

    assert "e32m8" in step(with_store("kept + n"), "rvv-lmul").unit.text
    with pytest.raises(DeclinedError, match="`kept` may be too short"):
        step(with_store("kept"), "rvv-lmul")


def test_a_helper_that_others_use_keeps_the_lmul_as_it_is():
    text = (DRAFTS / "overloaded.c").read_text() + "floats cube(floats v) { return square(v, 1); }\n"
    with pytest.raises(DeclinedError, match="`square` has its own LMUL"):
        step(subject_in(text), "rvv-lmul")


def test_the_steps_for_all_languages_write_plain_c():
    text, names = (DRAFTS / "plain.c").read_text(), "float-literals cheaper-maths hoist register-accumulator restrict"
    variant, applied = steps(subject_in(text, "smooth"), names.split())
    assert applied == names.split() and compiles(variant.unit.text)
    assert all(part in body_of(variant) for part in ("0.3f * expf(x[i])", "1 / sqrtf(", "state[0] = state_value;"))
    assert steps(subject_in(text, "fade"), names.split())[1] == []  # the function that it calls changes `gain`
    variant, _ = steps(subject_in(text, "shrink"), names.split())
    assert "logf(fabsf(k[0]));\n    do {" in body_of(variant) and compiles(variant.unit.text)


def test_a_fallback_branch_is_left_as_it_is():
    fallback = "#else\n    vfloat32m1_t unseen;\n#endif\n}\n"
    head, _, body = looping("@vse32(y, v, vl);").rstrip("}\n").partition("{\n")
    edited = step(subject_in(f"{head}{{\n#if __riscv_vector\n{body}\n{fallback}"), "rvv-lmul").unit.text
    assert "vsetvl_e32m8" in edited and edited.endswith(fallback)


def test_no_float_is_written_into_a_function_that_also_builds_for_doubles():
    subject = subject_in((DRAFTS / "shared.c").read_text(), "inner")
    narrow = Rewrite("", patches=(insertion(subject.kernel.body_span.start + 1, " float part;"),))
    assert " REAL part;" in apply_rewrite(subject, narrow).unit.text
    with pytest.raises(DeclinedError, match="its `float` would not suit"):
        apply_rewrite(replace(subject, other_builds=()), narrow)


def test_a_schedule_does_not_stop_a_build_in_which_it_is_verified():
    head, _, rest = (DRAFTS / "shared.c").read_text().replace("#define REAL", "// REAL").partition("#ifndef")
    chosen = "#ifdef WIDE\n#define REAL double\n#else\n#define REAL float\n#endif\n"
    subject = subject_in(f"{head}{chosen}#ifndef{rest}", "copy")
    assert "#error" not in step(subject, "rvv-vectorise").unit.text
    assert "#error" in step(replace(subject, other_builds=()), "rvv-vectorise").unit.text
