"""What is known about a device, as plain values."""

from dataclasses import dataclass, replace
from enum import StrEnum

from modelblaster.targets.language import Language

CYCLE = 1e-9  # an estimate is in cycles, and is carried as the seconds that they would take at 1 GHz


class DeviceKind(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


@dataclass(frozen=True)
class Device:
    """A device as its driver reports it."""

    id: str  # canonical: "cuda:0", "opencl:0.0", "rvv:spacemit-x60"; on another machine, "lab/cuda:0"
    name: str
    language: Language
    kind: DeviceKind
    vendor: str = ""  # lower case: "nvidia", "amd", "intel", "qualcomm", "arm", "pocl"
    architecture: str = ""  # "sm_90", "x86-avx512"
    driver: str = ""
    compiler: str = ""
    compute_units: int = 1
    max_block: int = 256  # threads in a block or work-group
    local_memory: int = 32768  # bytes a kernel may declare statically
    global_memory: int = 0
    cache: int = 0  # bytes in the last level
    vector_bytes: int = 16  # native SIMD width on a CPU, widest access on a GPU
    warp: int = 1  # threads that run in step, or that the driver would have blocks be a multiple of
    features: frozenset[str] = frozenset()  # "fp64", "fp16", "subgroups", "images", "tensor-cores", extension names
    bus: str = ""  # the same for one card under CUDA and OpenCL, where the driver tells
    image_texels: int = 0  # the longest image over a buffer
    subgroup_sizes: tuple[int, ...] = ()  # those that a kernel may ask for by number
    timing: str = "measured"  # or "estimated", by a model of the core
    dynamic_local_memory: int = 0  # CUDA: bytes that a block may have in all, if it asks at its launch
    host: str = ""  # the name of the machine that has it, if that is not this one

    @property
    def at_home(self) -> "Device":
        """As its own machine knows it."""
        return replace(self, id=self.id.removeprefix(f"{self.host}/"), host="")

    @property
    def estimated(self) -> bool:
        return self.timing == "estimated"

    @property
    def toolchain(self) -> tuple[str, str, str]:
        """What a verdict holds for, on any machine."""
        return self.name, self.driver, self.compiler

    @property
    def is_mobile(self) -> bool:
        return self.kind is DeviceKind.GPU and self.vendor in ("qualcomm", "arm", "imagination")


@dataclass(frozen=True)
class Roofline:
    """A device's limits, measured or estimated as its times are."""

    bandwidth: float  # bytes a second, read plus written
    flops: float  # fp32 operations a second, a multiply-add counting as two
    launch_seconds: float
