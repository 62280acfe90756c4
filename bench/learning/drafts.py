"""The drafts. Knowledge bases learn from the examples, and one that is tested on an example has not met its family."""

from pathlib import Path

from modelblaster.targets.language import Language

EXAMPLES = Path(__file__).parents[2] / "examples"
UNSEEN = Path(__file__).with_name("unseen")  # nothing learns from these, and the forecast was not tuned on them
_SUFFIXES = {Language.CUDA: "cu", Language.OPENCL: "cl", Language.RVV: "c"}

# By what a draft computes, whatever its language, so that a port or a respelling is never taken for a new kernel.
FAMILIES = {
    "activations": "bias_gelu gelu leaky_relu swiglu",
    "convolutions": "conv1d conv2d conv_nhwc conv_strided fir",
    "elementwise": "add clamp4 complex_mul gray quantise rope saxpy tone_map",
    "matrix-vector": "gemv half_gemv qgemv vecmat",
    "norms": "channel_norm group_norm layernorm rmsnorm",
    "pairs": "nbody nearest_centroid nearest_point potential",
    "products": "attn_scores batched_matmul dense dense_relu distances gemm gemm_bf16 gemm_ikj small_gemm weight_grad",
    "softmax": "channel_softmax cross_entropy exp_sum softmax",
    "stencils": "box_blur clamped_blur heat3d jacobi max_pool sobel",
    "sums": "column_means column_sums cosine dot histogram row_argmax sad sum",
    "transposes": "permute transpose",
}
_GROUPS = ("examples", "unseen")


def family_of(name: str) -> str:
    return next((family for family, names in FAMILIES.items() if name in names.split()), name)


def group_of(name: str) -> str:
    return _GROUPS[any(UNSEEN.glob(f"{name}.*"))]


def drafts(language: Language, only: str | None = None) -> list[Path]:
    """`only` holds drafts, families and groups, with commas between. Raises `LookupError` for anything else."""
    asked = set(only.split(",")) if only else set()
    known = {path.stem for each in Language for path in _paths(each)}
    if unknown := sorted(asked - known - {*FAMILIES, *_GROUPS}):
        raise LookupError(f"there is no draft or family called {unknown[0]}")
    return [each for each in _paths(language) if not asked or asked & {each.stem, *_sets(each.stem)}]


def _sets(name: str) -> tuple[str, str]:
    return family_of(name), group_of(name)


def _paths(language: Language) -> list[Path]:
    pattern = f"*.{_SUFFIXES[language]}"
    return [*sorted((EXAMPLES / language).glob(pattern)), *sorted(UNSEEN.glob(pattern))]
