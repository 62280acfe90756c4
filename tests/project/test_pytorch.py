"""PyTorch extensions are read, built and edited without PyTorch."""

import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.workload.case import Origin
from tests.project.workspaces import scheduled, subject_in

EXTENSION = """#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

template <typename scalar_t>
__global__ void column_sum(const scalar_t *x, scalar_t *y, int64_t rows, int64_t cols) {
  using acc_t = at::acc_type<scalar_t, true>;
  static_assert(sizeof(acc_t) >= 4);
  CUDA_KERNEL_LOOP(c, cols) {
    acc_t s = 0;
    for (int64_t r = 0; r < rows; r++) s += x[r * cols + c] * 0.5f;
    y[c] = s;
  }
}

torch::Tensor total(const torch::Tensor &x) {
  TORCH_CHECK(x.is_cuda(), "x must be on the GPU");
  auto y = torch::empty({x.size(1)}, x.options());
  int cols = x.size(-1);
  AT_DISPATCH_FLOATING_TYPES_AND(at::ScalarType::Half, x.scalar_type(), "total", ([&] {
    const int threads = 128;
    column_sum<<<(cols + threads - 1) / threads, threads, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.size(0), cols);
  }));
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("total", &total); }
"""


def test_each_dispatched_type_is_verified_and_the_one_launch_is_edited(tmp_path, compiles):
    subject = subject_in(tmp_path, {"ext.cu": EXTENSION})
    assert [(each.entry, each.launch_origin) for each in subject.cases] == [
        (f"column_sum<{name}>", Origin.SITE) for name in ("float", "double", "at::Half")
    ]
    variant = scheduled(subject, "split-columns")
    assert not variant.added
    assert "{\n  using acc_t = at::acc_type<scalar_t, true>;\n  static_assert(" in variant.unit.text
    assert ", 0, at::cuda::getCurrentCUDAStream()>>>" in variant.unit.text
    assert len(compiles(variant).symbols) == 3


def test_one_tensor_twice_is_known(tmp_path):
    subject = subject_in(tmp_path, {"ext.cu": EXTENSION.replace("y.data_ptr", "x.data_ptr")})
    assert subject.cases[0].aliases == (("x", "y"),)


def test_a_dispatch_with_a_type_that_cannot_be_run_is_not_half_verified(tmp_path):
    with pytest.raises(NeedsInputError, match="scalar_t"):
        subject_in(tmp_path, {"ext.cu": EXTENSION.replace("ScalarType::Half", "ScalarType::ComplexHalf")})


def test_the_limits_of_a_half_are_its_own(tmp_path, compiles):
    check = "static_assert(std::numeric_limits<at::Half>::lowest().x == 0xfbff);"
    compiles(subject_in(tmp_path, {"ext.cu": EXTENSION.replace("static_assert(", check + " static_assert(")}))
