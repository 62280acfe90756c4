"""Planted faults are refused, and honest rearrangements pass. `ModelNew` is written in PyTorch here, for speed."""

import textwrap

import pytest
import torch

from modelblaster.engine.model.problem import Problem
from modelblaster.engine.model.pytorch import reference, tolerance
from modelblaster.engine.model.pytorch.candidates import Candidates
from modelblaster.engine.model.pytorch.checking import Checker
from modelblaster.engine.model.pytorch.subject import Subject
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.results import Failure, Verdict

MODEL = """
import torch
import torch.nn.functional as F
from torch import nn

def tf32(x): return (x.contiguous().view(torch.int32) + 4096 & -8192).view(torch.float32)
def in_a_row(x): return torch.from_numpy(x.numpy().cumsum(-1)[..., -1].copy())
def corner(x): return x.flatten().index_fill(0, torch.tensor([x.numel() - 1]), 0).view_as(x)

class Model(nn.Module):
    def __init__(s):
        super().__init__()
        s.fc, s.bn, s.ln = nn.Linear(96, 96), nn.BatchNorm1d(96), nn.LayerNorm(96)
        s.deep = nn.Sequential(*(each for _ in range(24) for each in (nn.ReLU(), nn.Linear(96, 96))))[:{depth}]
    def forward(s, x): return {original}

def get_inputs(): return [{inputs}]

class ModelNew(Model):
    kept = None
    def why_fallback(s, x): return None
    def forward(s, x):
{candidate}
"""


def check(folder, original, candidate, *, inputs="torch.rand(40, 96)", evaluating=False, thorough=True, **options):
    body = textwrap.indent(candidate if "return" in candidate else f"return {candidate}", " " * 8)
    text = MODEL.format(original=original, inputs=inputs, candidate=body, depth=48 * ("deep" in original))
    (folder / "model_new.py").write_text(text + options.get("more", ""))
    subject = Subject(Problem(folder / "net.py", text, evaluating=evaluating), torch.device("cpu"), seed=3)
    with torch.no_grad():
        precision = options.get("precision", Precision.STRICT)
        return Checker(subject, Candidates(subject), precision).check(folder, thorough)


FOLDED = "(x - s.bn.running_mean) * (s.bn.running_var + {}).rsqrt() * s.bn.weight + s.bn.bias"
WRONG = {
    "a copy for relu": ("x.relu()", "x.clone()", "signed"),
    "one element": ("s.fc(x)", "corner(s.fc(x))", "output[39, 95] is 0"),
    "TF32": ("s.fc(x)", "F.linear(tf32(x), tf32(s.fc.weight), s.fc.bias)", ""),
    "half": ("x.exp()", "x.half().float().exp()", ""),
    "an approximation": ("F.gelu(x)", "F.gelu(x, approximate='tanh')", ""),
    "lost digits": ("x.expm1()", "x.exp() - 1", "small"),
    "overflow": ("x.softmax(1)", "x.exp() / x.exp().sum(1, True)", "large"),
    "the gain": ("s.ln(x)", "F.layer_norm(x, (96,), None, s.ln.bias)", "fresh"),
    "the shift": ("s.ln(x)", "F.layer_norm(x, (96,), s.ln.weight)", "fresh"),
    "epsilon": ("s.ln(x)", "F.layer_norm(x, (96,), s.ln.weight, s.ln.bias, 1.1e-5)", ""),
    "cancellation": ("x.var(1, False)", "x.square().mean(1) - x.mean(1).square()", "shifted"),
    "the sign of a gain": ("(x * s.ln.weight).amax(0)", "x.amax(0) * s.ln.weight", "signed"),
    "stale weights": (
        "s.fc(x)",
        "s.kept = s.kept or [s.fc.bias.clone()]\nreturn x @ s.fc.weight.T + s.kept[0]",
        "fresh",
    ),
    "a remembered answer": (
        "x.sin()",
        "s.kept = s.kept or {}\nreturn s.kept.setdefault(x.data_ptr(), x.sin()).clone()",
        "signed",
    ),
    "a reused output": (
        "x.sin()",
        "s.kept = s.kept or [x.sin()]\nreturn torch.sin(x, out=s.kept[0])",
        "writes to output 1 of the call before",
    ),
    "a spoilt input": ("x * 2", "x.mul_(2).clone()", "writes to input 1"),
    "a spoilt weight": ("s.fc(x)", "y = s.fc(x); s.fc.bias.neg_()\nreturn y", "writes to fc.bias"),
    "an input left as it was": ("x.add_(1) * 2", "(x + 1) * 2", "input 1["),
    "statistics left": ("s.bn(x)", "F.batch_norm(x, None, None, s.bn.weight, s.bn.bias, True)", "bn.running_mean"),
    "NaN dropped": ("x.log().relu()", "x.log().fmax(torch.zeros(()))", "expected nan"),
    "the type": ("x.sum(1)", "x.sum(1).double()", "float64"),
    "the shape": ("x.sum(1)", "x.sum(1, True)", "[40, 1]"),
    "the strides": ("x + 1", "(x + 1).T.contiguous().T", "not contiguous"),
    "the container": ("x + 1, x * 2", "[x + 1, x * 2]", "list"),
    "the last of equals": ("x.argmax(1)", "95 - x.flip(1).argmax(1)", "tied"),
    "other random numbers": ("F.dropout(x)", "torch.rand(1)\nreturn F.dropout(x)", ""),
    "behind saturation": ("(s.fc(x) * 1e6).tanh()", "(s.fc(x) * 2e6).tanh()", ""),
    "behind a far threshold": ("(x - 5000).relu()", "torch.zeros_like(x)", "huge"),
    "behind many layers": ("s.deep(s.fc(x))", "s.deep(s.fc(x) * 1.01)", "fresh"),
    "behind a mask of ones": ("x * (s.bn.running_var == 1) + 1", "x * 0.5 + 1", ""),
    "a crash": ("x + 1", "x[999]", "IndexError"),
}


@pytest.mark.parametrize(("original", "candidate", "reason"), WRONG.values(), ids=WRONG)
def test_a_planted_fault_is_refused(tmp_path, original, candidate, reason):
    found = check(tmp_path, original, candidate)
    assert found.verdict is Verdict.DIFFERS
    assert reason in found.reason


RIGHT = {
    "a long sum in a row": ("x.sum(1)", "in_a_row(x)", "torch.rand(24, 20000)"),
    "equal terms in a row": ("x.sum(1)", "in_a_row(x)", "torch.rand(200, 1).expand(200, 512)"),
    "overflow on the way": ("x.cumprod(1)", "torch.from_numpy(x.numpy().cumprod(1))", "torch.rand(1000, 32)"),
    "a mean that cancels": ("(x - 0.5).mean()", "in_a_row(x.flatten() - 0.5) / x.numel()", "torch.rand(30000)"),
    "a product in a row": ("s.fc(x)", "in_a_row(x[:, None] * s.fc.weight) + s.fc.bias", None),
    "a collapse": ("s.fc(x).sum(1)", "x @ s.fc.weight.sum(0) + s.fc.bias.sum()", None),
    "a norm by hand": (
        "s.ln(x)",
        "(x - in_a_row(x)[:, None] / 96) / (x.var(1, False, True) + 1e-5).sqrt() * s.ln.weight + s.ln.bias",
        None,
    ),
    "near ties": ("(x + 1).argmax(1)", "(x + 1.0000001).argmax(1)", "torch.rand(4000, 96) * 1e-3"),
    "a threshold": ("(x.sum(1) > 48) * 1.0", "(in_a_row(x) > 48) * 1.0", "0.5 + torch.randn(4000, 96) * 1e-4"),
    "dropout": (
        "F.dropout(s.fc(x), 0.3) + torch.randn(96)",
        "torch.native_dropout(s.fc(x), 0.3, True)[0] + torch.randn(96)",
        None,
    ),
    "a narrow domain": ("F.binary_cross_entropy(x, x.flip(0))", "Model.forward(s, x)", None),
    "logarithms": ("x.log().mean(1)", "in_a_row(x.log()) / 96", None),
    "indices": ("s.fc.weight[x].sum(1)", "s.fc.weight[x.flip(1)].sum(1)", "torch.randint(0, 96, (8, 12))"),
    "fused bfloat16": ("x * x.sigmoid() + x", "(F.silu(x.float()) + x).bfloat16()", "torch.rand(40, 96).bfloat16()"),
    "statistics and nesting": ("{'y': (s.bn(x), None), 'n': 3}", "Model.forward(s, x)", None),
}


@pytest.mark.parametrize(("original", "candidate", "inputs"), RIGHT.values(), ids=RIGHT)
def test_other_rounding_passes(tmp_path, original, candidate, inputs):
    found = check(tmp_path, original, candidate, inputs=inputs or "torch.rand(40, 96)")
    assert (found.verdict, found.reason, found.assumptions) == (Verdict.SAME, "", ())
    assert "against float64, by eager's own error" in found.checks


@pytest.mark.parametrize(("epsilon", "verdict"), [("1e-5", Verdict.SAME), ("1e-3", Verdict.DIFFERS)])
def test_folding_is_held_to_fresh_statistics(tmp_path, epsilon, verdict):
    assert check(tmp_path, "s.bn(x)", FOLDED.format(epsilon), evaluating=True).verdict is verdict
    unshifted = FOLDED.format(epsilon).replace("- s.bn.running_mean", "")
    assert check(tmp_path, "s.bn(x)", unshifted, evaluating=True, thorough=False).verdict is Verdict.DIFFERS


def test_large_tensors_are_compared_in_parts(tmp_path, monkeypatch):
    for module, name in (
        (tolerance, "_CHUNK"),
        (tolerance, "_SAMPLE"),
        (tolerance, "_MOST_DOUBTS"),
        (reference, "_LARGE"),
    ):
        monkeypatch.setattr(module, name, 700)
    assert check(tmp_path, *RIGHT["a product in a row"][:2]).verdict is Verdict.SAME
    assert check(tmp_path, *WRONG["TF32"][:2]).verdict is Verdict.DIFFERS
    assert "output[39, 95] is 0" in check(tmp_path, *WRONG["one element"][:2]).reason


def test_relaxed_precision_allows_tf32_and_no_more(tmp_path):
    rounded = "F.linear(tf32(x), tf32(s.fc.weight), s.fc.bias)"
    assert check(tmp_path, "s.fc(x)", rounded, precision=Precision.RELAXED).verdict is Verdict.SAME
    assert check(tmp_path, "s.fc(x)", f"{rounded} * 1.1", precision=Precision.RELAXED).verdict is Verdict.DIFFERS


@pytest.mark.parametrize("original", ["(-1 - x.abs()).log()", "(x.sin() + 3e9) - 3e9"])
def test_trials_that_anything_would_pass_prove_nothing(tmp_path, original):
    assert check(tmp_path, original, original).verdict is Verdict.UNKNOWN


def test_an_output_that_never_changes_is_said_to_be_so(tmp_path):
    found = check(tmp_path, "s.fc(x).clamp(max=0).relu()", "torch.zeros_like(x)")
    assert found.verdict is Verdict.SAME
    assert "constant" in found.assumptions[0]


def test_falling_back_is_no_way_to_pass(tmp_path):
    found = check(tmp_path, "x + 1", "x + 1", more="    def why_fallback(s, x): return 'it is shy'")
    assert (found.failure, found.reason) == (Failure.COMPILE_ERROR, "it does not run its kernels: it is shy")


def test_a_model_without_a_float64_form_is_checked_against_eager(tmp_path):
    assert "as float64 does not run" in check(tmp_path, "tf32(x) * 3", "tf32(x) * 3").checks[1]
    assert check(tmp_path, "tf32(x) * 3", "tf32(x) * 3.5").verdict is Verdict.DIFFERS
