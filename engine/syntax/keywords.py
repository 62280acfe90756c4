"""The words that CUDA and OpenCL add to C."""

from modelblaster.engine.ir.types import Space
from modelblaster.targets.language import Language


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GNU = words("__restrict__ __restrict __inline__ __inline __const __const__")
_OPENCL = words("kernel global local constant private generic read_only write_only read_write")

EXTENSIONS = {
    Language.CUDA: _GNU
    | words("__global__ __device__ __host__ __shared__ __constant__ __managed__ __grid_constant__")
    | words("__forceinline__ __noinline__"),
    Language.OPENCL: _GNU | _OPENCL | {"__" + word for word in _OPENCL} | {"restrict"},
    Language.RVV: _GNU | {"restrict"},
}
KERNEL = {Language.CUDA: words("__global__"), Language.OPENCL: words("kernel __kernel"), Language.RVV: words("")}
DEVICE = words("__global__ __device__ __constant__ __shared__ __managed__")
ATTRIBUTES = words("__attribute__ __launch_bounds__ __align__ alignas __declspec __cluster_dims__ __maxnreg__")
RESTRICT = words("restrict __restrict __restrict__")
STORAGE = words("const volatile static extern inline constexpr register typedef struct union enum typename")
QUALIFIERS = words("const volatile").union(*EXTENSIONS.values()) - _OPENCL
CPP_ONLY = words("new delete class this template operator namespace using public protected friend virtual try catch")
SPACES = {
    **{prefix + space.value: space for space in Space for prefix in ("", "__")},
    "__shared__": Space.LOCAL,
    "__constant__": Space.CONSTANT,
}
