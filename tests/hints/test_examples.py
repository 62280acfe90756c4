"""Each rule's examples are its tests and its page in the manual."""

import re
import subprocess
from pathlib import Path

import pytest

from modelblaster.engine.hints import rules as package
from modelblaster.engine.hints.check import check_unit
from modelblaster.engine.hints.fixes import quick_fixes
from modelblaster.engine.hints.manual import manual
from modelblaster.engine.hints.registry import rules
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.splice import patched
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import Device
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Source
from modelblaster.targets.rvv.toolchain import llvm_labelled
from tests.hints.hinting import GPU, hints
from tests.targets.kernels import device_or_skip

each_rule = pytest.mark.parametrize("rule", rules(), ids=lambda rule: rule.name)


def joined(language):
    """Every example in one text, with its kernels and types numbered apart."""
    texts = [text for rule in rules() if rule.language is language for text in (rule.slow, rule.fast)]
    parts, entries = [], []
    for number, unit in enumerate(read_unit(text, language) for text in texts):
        names = [each.name for each in unit.kernels]
        own = "|".join([*names, *unit.functions, *re.findall(r"struct (\w+)", unit.text)])
        parts.append(re.sub(rf"\b({own})\b", rf"\1_{number}", unit.device_text))
        entries += [f"{name}_{number}" for name in names]
    return Source("\n".join(parts), tuple(entries))


@each_rule
def test_each_rule_tells_its_examples_apart(rule):
    for kind in rule.kinds:
        assert [hint.rule for hint in hints(rule.slow, rule.language, kind)].count(rule.name) == 1
        assert hints(rule.fast, rule.language, kind) == []


@each_rule
def test_each_rule_is_named_for_its_file_and_described(rule):
    assert (Path(package.__file__).parent / f"{rule.name.replace('-', '_')}.py").exists()
    assert rule.what.endswith(".") and rule.why.endswith(".")
    assert set(rule.techniques) <= techniques().keys()
    assert set(rule.supersedes) <= {each.name for each in rules()}


@each_rule
def test_a_quick_fix_leaves_a_kernel_without_the_hint(rule):
    kind, unit = rule.kinds[0], read_unit(rule.slow, rule.language)
    (hint,) = (each for each in check_unit(unit, kind) if each.rule == rule.name)
    fixes = quick_fixes(unit, hint, kind)
    assert fixes or not rule.mend
    for fix in fixes:
        assert rule.name not in [each.rule for each in hints(patched(unit.text, fix.patches), rule.language, kind)]


def test_the_manual_is_current():
    written = (Path(__file__).parents[2] / "docs" / "hints-rules.md").read_text()
    assert written == manual(rules()), "run: modelblaster check --explain all > docs/hints-rules.md"


async def test_the_cuda_examples_compile():
    pytest.importorskip("cuda.bindings", reason="the cuda extra is not installed")
    source = joined(Language.CUDA)
    async with Compiler(Device("cuda:0", "card", Language.CUDA, GPU, architecture="sm_90")) as compiler:
        assert set((await compiler.build(source, timeout=600)).symbols) == set(source.entries)


@pytest.mark.parametrize(
    ("language", "flags"),
    [
        (Language.OPENCL, ["-cl-std=CL1.2", "-xcl"]),
        (Language.RVV, ["--target=riscv64-linux-gnu", "-march=rv64gcv_zvfh", "-xc"]),
    ],
)
async def test_the_other_examples_compile(language, flags):
    clang = llvm_labelled((await device_or_skip("rvv:spacemit-x60")).compiler).clang
    command = [clang, *flags, "-fsyntax-only", "-"]
    ran = subprocess.run(command, input=joined(language).text, text=True, capture_output=True)
    assert ran.returncode == 0, ran.stderr
