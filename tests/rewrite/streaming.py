"""Small memory-bound kernels in either language, each with the technique and setting that it puts to the test."""

import re
from dataclasses import dataclass, field

from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language

ROW = "int r = ID0; if (r >= M) return;"
CELL = "int r = ID0, c = ID1; if (r >= M || c >= N) return;"


@dataclass(frozen=True)
class Case:
    technique: str
    body: str  # over x, w, y and k, of M * N elements each
    changes: dict = field(default_factory=dict)  # to the technique's first setting
    threads: tuple = ("M",)
    real: str = "float"
    thorough: bool = False  # every check of the verifier, races included: slow on a CPU, so only for a few

    def text(self, language):
        space = "__global " if language is Language.OPENCL else ""
        buffers = (f"const {self.real} *x", f"const {self.real} *w", f"{self.real} *y", "int *k")
        params = ", ".join([*(space + each for each in buffers), "int M", "int N"])
        head = "typedef float real;\n// @workload M=21 N=136 x[M*N] w[M*N] y[M*N] k[M*N]\n"
        body = self.body.replace("; ", ";\n    ").replace("SPACE ", space)
        if language is Language.OPENCL:
            body = re.sub(r"ID(\d)", r"get_global_id(\1)", body)
            launch = f"global=({','.join(self.threads)}) local=({','.join('4' for _ in self.threads)})"
            return f"{head}// @launch {launch}\n__kernel void draft({params})\n{{\n    {body}\n}}\n"
        body = re.sub(r"ID(\d)", lambda m: "blockIdx.{0} * blockDim.{0} + threadIdx.{0}".format("xy"[int(m[1])]), body)
        body = re.sub(r"atomic_(\w)", lambda m: f"atomic{m[1].upper()}", body)
        grid = ", ".join(f"({each} + 3) / 4" for each in self.threads)
        launch = f"draft<<<dim3({grid}), dim3({', '.join('4' for _ in self.threads)})>>>(x, w, y, k, M, N);"
        return f"{head}__global__ void draft({params})\n{{\n    {body}\n}}\nvoid run({params}) {{ {launch} }}\n"


def on_gpu(text, language):
    """The first kernel of `text`, for a made-up device of the size of an H100."""
    unit = read_unit(text, language)
    limits = {"compute_units": 132, "max_block": 1024, "local_memory": 49152, "warp": 32}
    device = Device(f"{language}:0", "made up", language, DeviceKind.GPU, "nvidia", "sm_90", **limits)
    return Context(make_subject(unit, unit.kernels[0], DeviceKind.GPU), device)


def loop(statements, start=0, stop="N"):
    return f"for (int j = {start}; j < {stop}; j++) {{ {statements} }}"


AT = "[r * N + j]"
DOWN = "[j * M + r]"
SOFTMAX = (
    f"{ROW} float top = x[r * N]; {loop(f'top = fmax(top, x{AT});', 1)} float total = 0; "
    f"{loop(f'y{AT} = exp(x{AT} - top); total += y{AT};')} {loop(f'y{AT} /= total;')}"
)
LAST_LEAST = f"float v = floor(x{AT} * 3); if (v <= best) {{ best = v; at = j; }}"
SWAP = f"float a = y{AT}, b = y[r * N + j + N / 2]; y{AT} = b * x[j]; y[r * N + j + N / 2] = a;"
GRID = ("M", "N")

CASES = {
    "row longer than its registers": Case("share-rows", SOFTMAX, {"threads": 16, "rows": 2, "held": 1}),
    "online softmax": Case("share-rows", SOFTMAX, {"threads": 64, "rows": 1, "held": 0, "batch": 2, "online": 1}),
    "last of equal minima": Case(
        "share-rows",
        f"{ROW} float best = 0.5f; int at = -1; {loop(LAST_LEAST)} k[r] = at; y[r] = best;",
    ),
    "skipped and causal rows": Case(
        "share-rows",
        f"{ROW} if (w[r] < 0) {{ y[r] = 1; return; }} real s = y[r]; int n = 0; "
        f"{loop(f's += x{AT}; n += x{AT} > 0;', stop='min(r * 8, N)')} y[r] = s; k[r] = n;",
        real="real",
    ),
    "atomics along a row": Case("share-rows", f"{CELL} atomic_max(&k[r], (int)(x[r * N + c] * 9));", threads=GRID),
    "column totals after a merge": Case(
        "share-rows",
        f"{ROW} float top = 0; {loop(f'top = fmax(top, x{AT});')} "
        + loop(f"y{AT} = x{AT} - top; atomic_add(&k[j], (int)(x{AT} * 9)); if (y{AT} > -1) atomic_sub(&k[N + j], r);"),
        {"threads": 64, "rounds": 4},
    ),
    "column totals past the registers": Case(
        "share-rows",
        f"{ROW} if (w[r] < 0) return; {loop(f'atomic_max(&k[N - 1 - j], (int)(x{AT} * 99)); y{AT} = w[j];', 1)}",
        {"threads": 32, "vector": 1, "held": 2, "rounds": 8},
    ),
    "columns held": Case(
        "split-columns",
        f"{ROW} float s = 1; {loop(f's += fabs(x{DOWN});')} k[r] = 1; {loop(f'y{DOWN} = x{DOWN} / s;')}",
    ),
    "columns added in memory": Case("split-columns", f"{ROW} {loop(f'y[r] += x{DOWN} * w[j];')}", thorough=True),
    "stencil with edges": Case(
        "coalesce",
        f"{CELL} int left = (c - 1 + N) % N; y[r * N + c] = x[r * N + left] + x[min(r + 1, M - 1) * N + c] + "
        "(c < N - 1 ? x[r * N + c + 1] : w[r]);",
        {"vector": 4, "items": 2, "interior": 2},
        GRID,
    ),
    "conditional store in a loop": Case(
        "coalesce", f"{ROW} {loop(f'if (y{AT} < 0) y{AT} = x{AT}; else k{AT} = j;', 2)}", real="double"
    ),
    "guarded flat transpose": Case(
        "tile-transpose",
        "int i = ID0; if (i < M * N - 1) y[i % N * M + i / N] = x[i] * w[i % N * M + i / N];",
        {"read": 32, "write": 16, "threads": 64},
        ("M*N",),
        thorough=True,
    ),
    "pooling into another layout": Case(
        "tile-transpose",
        f"{CELL} if (r < M - 1 && r + c > 2) {{ float s = 0; {loop('s += x[(r + j) * N + c];', stop='2')} "
        "y[c * M + r] = s; y[c * M + r] *= w[c]; if (s > 0) k[c * M + r] = r; }",
        {"read": 32, "write": 8, "threads": 64},
        GRID,
    ),
    "filter with a state": Case(
        "tile-recurrences",
        f"{ROW} const SPACE float *in = x + r * N; float s = in[0] + k[r]; y[r * N] = s; "
        + loop(f"s = s * 0.5f + in[j] * w[j]; y{AT} = s + y{AT};", 1)
        + " k[r] = s > 0;",
        {"rows": 8, "steps": 32, "threads": 64},
        thorough=True,
    ),
    "more bins than the workload has": Case(
        "private-atomics",
        "int i = ID0; if (i >= M * N) return; atomic_add(&k[x[i] > 0 ? i / 2 : M * N - 1], 2);",
        {"threads": 64, "rounds": 2, "copies": 2},
        ("M*N",),
    ),
    "statistic read back": Case(
        "share-rows", f"{ROW} int n = 0; {loop(f'n += x{AT} > 0;')} k[r] = n; {loop(f'y{AT} = x{AT} * k[r];')}"
    ),
    "two halves of a row": Case("coalesce", f"{ROW} {loop(SWAP, stop='N / 2')}"),
    "pairs in a row": Case("coalesce", f"{ROW} for (int j = 0; j < N - 1; j += 2) {{ {SWAP.replace('N / 2', '1')} }}"),
    "strided partial sums": Case(
        "private-atomics",
        "int n = 0; for (int i = ID0; i < M * N; i += 64) n += x[i] > w[i]; atomic_add(k, n);",
        {"threads": 64},
        ("64",),
    ),
    "one counter": Case("private-atomics", f"{CELL} if (x[r * N + c] > 0) atomic_sub(k, c);", {"threads": 64}, GRID),
}
