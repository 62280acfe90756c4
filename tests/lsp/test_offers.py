"""How an offer follows edits. The variants are the rewriter's own, and nothing is run."""

import re
from dataclasses import replace
from functools import cache

import pytest
from lsprotocol import types
from pygls.workspace import PositionCodec

from modelblaster.engine.episode.results import Result, Status
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.workload.subject import make_subject
from modelblaster.server.lsp.analysis import analyse
from modelblaster.server.lsp.preferences import Preferences
from modelblaster.server.lsp.reader import Reader
from modelblaster.server.lsp.record import Record
from modelblaster.server.lsp.text import Text
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from tests.lsp.test_episodes import PRODUCT

GPU = Device("cuda:0", "A GPU", Language.CUDA, DeviceKind.GPU, "nvidia", "sm_90", "", "", 132, 1024, 49152, warp=32)
CPU = replace(GPU, id="opencl:0.0", language=Language.OPENCL, kind=DeviceKind.CPU)
KERNEL = """// Sums of products.
// @workload n=1024 a[n*n] b[n*n] c[n*n]
__global__ void NAME(const real *a, const real *b, real *c, int n)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    real sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[y * n + k] * b[k * n + x];
    c[y * n + x] = damp(SCALE * sum);
}

"""
LAUNCH = """void run_NAME(const real *a, const real *b, real *c, int n)
{
    dim3 block(16, 16);
    NAME<<<dim3((n + 15) / 16, (n + 15) / 16), block>>>(a, b, c, n);
    // Done.
}
"""
PRELUDE = """#define SCALE 2.0f
#define UNUSED 1
typedef float real;
__device__ real damp(real v) { return v / 3.0f; }

"""
SOURCE = PRELUDE + "".join(part.replace("NAME", name) for part in (KERNEL, LAUNCH) for name in ("one", "two"))
OPENCL = PRODUCT.replace("product", "one") + PRODUCT.replace("product", "two")


def read(source, device=GPU):
    return analyse(Text(source, PositionCodec()), 1, None, device.language.value, Preferences(), Reader())


def text_of(offer, analysis):
    edit = offer.replayed(analysis, {}).edit
    return edit and edit.text


@cache
def offer_for(name, source=SOURCE, device=GPU):
    analysis = read(source, device)
    unit = analysis.setup.read(source)
    kernel = next(each for each in unit.kernels if each.name == name)
    context = Context(make_subject(unit, kernel, device.kind), device)
    technique = techniques()["register-tiles" if device is GPU else "cpu-packed-blocks"]
    step = (technique.name, tuple(technique.space(context)[0].items()))
    edited = realise(context, [Step(*step)]).subject
    result = Result(name, Status.IMPROVED, text=edited.unit.text, entry=edited.kernel.name, steps=(step,))
    return Record(name, 0, analysis.footprint(name), device, result, source)


@pytest.fixture(scope="module")
def offer():
    return offer_for("one")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("real sum = 0", "real sum = 1"),
        ("n=1024", "n=512"),
        ("// @workload", "// @require n%4==0\n// @workload"),
        ("SCALE 2.0f", "SCALE 4.0f"),
        ("typedef float", "typedef double"),
        ("v / 3.0f", "v / 5.0f"),
        ("block(16, 16)", "block(16, 8)"),
        ("(a, b, c, n);", "(a, b, c, n - 1);"),
        ("// Done.", "one<<<1, 1>>>(a, b, c, 1);"),
        ("// Done.", "void *pointer = (void *)one;"),
        ("#define UNUSED 1", '#include "mine.h"'),
        ("#define UNUSED 1", "#define k x"),
        ("// Sums of products.", "// @require n%4==0\n\n// Sums of products."),
        ("void run_one", "// @build --use_fast_math\nvoid run_one"),
    ],
)
def test_an_edit_to_what_it_rests_on_withdraws_it(offer, old, new):
    assert offer.kernel_in(read(SOURCE.replace(old, new, 1))) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("UNUSED 1", "UNUSED 2\n\n\n"),
        ("// Sums of products.", "// A new line.\n// Sums."),
        ("// Done.", "int more = 1;"),
        ("void run_two", "__global__ void half_typed(int\nvoid run_two"),
    ],
)
def test_an_edit_elsewhere_moves_it(offer, old, new):
    assert text_of(offer, read(SOURCE.replace(old, new, 1))) == offer.result.text.replace(old, new, 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [("__syncthreads", "__syncwarp"), (r"(constexpr int \w+ = )", r"\1 2 * "), (r"v / 3\.0f", "v * 0.33f")],
    ids=["built-in", "constant", "helper"],
)
def test_steps_that_no_longer_give_what_was_verified_are_not_applied(offer, old, new):
    verified, count = re.subn(old, new, offer.result.text)
    assert count
    assert text_of(replace(offer, result=replace(offer.result, text=verified)), read("\n" + SOURCE)) is None


def test_a_new_macro_that_would_capture_the_variant_stops_it(offer):
    assert text_of(offer, read("#define __syncthreads()\n" + SOURCE)) is None


def test_an_opencl_kernel_that_another_calls_is_not_rescheduled_in_place():
    caller = "__kernel void odd(__global float *a) { if (get_global_id(0) % 2) one(8, a, a + 64, a + 128); }\n"
    assert text_of(offer_for("one", OPENCL, CPU), read(OPENCL + caller, CPU)) is None
    with pytest.raises(DeclinedError, match="another function calls it"):
        offer_for("one", OPENCL + caller, CPU)


def test_a_change_to_a_header_withdraws_it(tmp_path):
    def with_header(body):
        (tmp_path / "damp.h").write_text(f"__device__ float damp(float v) {{ v += {body}; return v; }}")
        source = '#include "damp.h"\n' + SOURCE.replace("__device__ real damp", "__device__ real spare")
        return analyse(Text(source, PositionCodec()), 1, tmp_path / "k.cu", "cuda", Preferences(), Reader()).footprint(
            "one"
        )

    assert with_header("1") == with_header("1") != with_header("2")


@pytest.mark.parametrize("order", [("one", "two"), ("two", "one")])
def test_offers_for_two_kernels_both_apply(order):
    first, second = map(offer_for, order)
    halfway = text_of(first, read(SOURCE))
    both = text_of(second, read(halfway))
    assert both == offer_for(order[1], halfway).result.text
    assert first.kernel_in(read(both)) is second.kernel_in(read(both)) is None


def test_offers_with_helpers_of_their_own_both_apply():
    first, second = (offer_for(name, OPENCL, CPU) for name in ("two", "one"))
    halfway = text_of(first, read(OPENCL, CPU))
    assert text_of(second, read(halfway, CPU)) == offer_for("one", halfway, CPU).result.text


def test_a_variant_that_goes_beside_is_offered_once():
    source = PRELUDE + KERNEL.replace("NAME", "one").replace(
        "// @w", "// @launch grid=(n/16,n/16) block=(16,16)\n// @w"
    )
    source = source.replace("n/16", "cdiv(n,16)")
    offer = offer_for("one", source)
    assert offer.result.entry != "one"
    assert offer.kernel_in(read(text_of(offer, read(source)))) is None


def test_edits_reach_the_launch_and_leave_the_rest(offer):
    buffer = Text(SOURCE.replace("\n", "\r\n").rstrip(), PositionCodec())
    wanted = offer.result.text.rstrip()
    edits = buffer.edits_to(wanted)
    replaced = "".join(buffer.source[buffer.offset(each.range.start) : buffer.offset(each.range.end)] for each in edits)
    assert "one<<<" in replaced
    assert not [word for word in ("two", "#define", "@workload", "Done") if word in replaced]
    for each in reversed(edits):
        buffer = buffer.changed(types.TextDocumentContentChangePartial(each.range, each.new_text))
    assert buffer.source == wanted.replace("\n", "\r\n")
