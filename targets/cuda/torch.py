"""What the kernels of a PyTorch extension take from PyTorch's headers, for a build without them."""

import re

HEADER = "mb/torch"  # stands in for them all, and is no longer than any of their names
LIBRARY = re.compile(r'[<"](torch|ATen|c10|THC)/')
NAMESPACES = ("at", "c10", "torch")
# Its builds take the operators from CUDA's own 16-bit types, or a comparison of two `Half` would be ambiguous.
BUILD_MACROS = ("__CUDA_NO_HALF_OPERATORS__", "__CUDA_NO_HALF_CONVERSIONS__", "__CUDA_NO_BFLOAT16_CONVERSIONS__")
MACROS = """
#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_LOOP_TYPE(i, n, type) \\
    for (type i = (type)blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
"""
