"""Workspaces of a few files."""

from pathlib import Path

from modelblaster.engine.project.launchers import with_launchers
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.workload.subject import make_subject
from modelblaster.server.cli.inputs import open_input
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language

GPU = Device("cuda:0", "A GPU", Language.CUDA, DeviceKind.GPU, "nvidia", "sm_90", "", "", 132, 1024, 49152, warp=32)
ROW_SUM = """__global__ void row_sum(const float *in, float *out, int rows, int cols)
{
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= rows) return;
    float s = 0;
    for (int c = 0; c < cols; c++) s += in[r * cols + c];
    out[r] = s;
}
"""
DECLARED = "__global__ void row_sum(const float *, float *, int, int);\n"
RUN = """void run(const float *a, float *b, int m, int n)
{
    int threads = 64;
    row_sum<<<(m + threads - 1) / threads, threads>>>(a, b, m, n);
}
"""


def lay_out(root, files):
    """Gives the first file's path."""
    (root / ".git").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root / next(iter(files))


def subject_in(root, files, index=0, kind=DeviceKind.GPU, **options):
    file = open_input(lay_out(Path(root), files))
    unit = with_launchers(file.read(), file.workspace, file.flags, **options)
    return make_subject(unit, unit.kernels[index], kind, file.workspace, file.flags)


def scheduled(subject, technique, device=GPU):
    """With the technique's first setting."""
    context = Context(subject, device)
    params = techniques()[technique].space(context)[0]
    return realise(context, [Step(technique, tuple(sorted(params.items())))]).subject
