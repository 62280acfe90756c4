"""The survey command, on a checkout made for it."""

import subprocess
import sys

from tests.workload.subjects import ROOT

SCALE = """
__global__ void scale(float *x, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x;
if (i < n) x[i] *= 2; }
"""
GATHER = "__global__ void gather(float *x, const int *at) { x[threadIdx.x] = x[at[threadIdx.x]]; }\n"


def test_it_counts_kernels_names_causes_and_resumes(tmp_path):
    checkout, results = tmp_path / "project", tmp_path / "results"
    checkout.mkdir()
    (checkout / "scale.cu").write_text(SCALE + "// __global__ void retired(float *x) {}\n")
    (checkout / "gather.cu").write_text(GATHER)

    def survey():
        command = [sys.executable, "-m", "bench.survey", checkout, "--until=workload", "--jobs=2", "--results", results]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout

    printed, kept = survey(), results.read_text()
    assert "| project | 2 | 2 | 1 | 0 | - |" in printed
    assert "the contents of `at` decide what is accessed" in printed
    assert (survey(), results.read_text()) == (printed, kept)
