import pytest

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.types import Scalar
from tests.workload.subjects import subject_of

PLAIN = "enum Mode { NONE, HALVE = 4, NEGATE };"


def kernel(definition=PLAIN, param="Mode mode", test="mode == NEGATE", above="", host=""):
    return subject_of(f"""{definition}
{above}
__global__ void k(float *x, int n, {param})
{{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = {test} ? -x[i] : x[i] / 2;
}}
{host}""")


@pytest.mark.parametrize(
    ("definition", "param", "test", "scalar"),
    [
        (PLAIN, "enum Mode mode", "mode == NEGATE", Scalar.I32),
        ("typedef enum { NONE, HALVE = 4, NEGATE } MODE;", "const MODE mode", "mode == NEGATE", Scalar.I32),
        (f"namespace a {{ {PLAIN} }} using M = a::Mode;", "M mode", "mode == a::NEGATE", Scalar.I32),
        ("enum class M : unsigned char { NONE, HALVE = 4, NEGATE = HALVE + 1 };", "M mode", "mode == M::NEGATE", "u8"),
        (f"{PLAIN} struct P {{ char c; Mode mode; }};", "P p", "p.mode == Mode::NEGATE", Scalar.I32),
    ],
)
def test_an_enum_is_timed_with_its_first_enumerator_that_asks_for_work(definition, param, test, scalar):
    subject = kernel(definition, param, test)
    mode = subject.kernel.params[-1]
    assert (mode.type.scalar, dict(mode.type.enumerators)) == (scalar, {"NONE": 0, "HALVE": 4, "NEGATE": 5})
    assert subject.cases[0].scalars[mode.id] == 4
    assert f"it is timed with {mode.id}=HALVE" in subject.guesses


@pytest.mark.parametrize(
    "given",
    [
        {"above": "// @workload mode=NEGATE"},
        {"above": "// @workload mode=Mode::NEGATE"},
        {"above": "// @require mode != HALVE"},
        {"host": "void f(float *x, int n) { k<<<(n + 63) / 64, 64>>>(x, n, Mode::NEGATE); }"},
        {"host": "void f(float *x, int n, Mode m) { k<<<n, 64>>>(x, n, m); } int main() { f(0, 9, NEGATE); }"},
    ],
)
def test_an_enumerator_is_taken_from_an_annotation_or_the_host(given):
    assert kernel(**given).cases[0].scalars["mode"] == 5


def test_a_mistyped_enumerator_is_named():
    with pytest.raises(InputError, match="did you mean `NEGATE`"):
        kernel(above="// @workload mode=negate")


def test_a_buffer_of_enums_is_filled_from_their_range():
    bounds = kernel(param="Mode *modes", test="modes[i] == NEGATE").cases[0].buffers["modes"].bounds
    assert [evaluate(each, {}) for each in bounds] == [0, 6]


@pytest.mark.parametrize(
    "definition",
    ["typedef enum { A = sizeof(FILE) } MODE;", "typedef enum __attribute__((packed)) { A } MODE;", "union MODE {};"],
)
def test_a_type_that_the_file_defines_is_not_taken_for_a_macro(definition):
    with pytest.raises(NeedsInputError, match="of type `MODE`") as raised:
        kernel(definition, "MODE mode", "1")
    assert not raised.value.lines
