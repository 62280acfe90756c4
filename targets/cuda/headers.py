"""Headers for NVRTC: the toolkit's, the user's, and stand-ins for the host's."""

import re
from functools import cache
from pathlib import Path

from cuda.pathfinder import find_nvidia_header_directory

from modelblaster.targets.cuda import torch
from modelblaster.targets.plan import Source

PRELUDE = "modelblaster_prelude.h"
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)
# In the toolkit, but only for the host; NVRTC has what a kernel needs of them built in.
_HOST_ONLY = re.compile(r"(cuda|cuda_runtime(_api)?|device_\w+|math_functions|nvrtc|cublas\w*|cudnn\w*)\.h|thrust/.*")
# libcu++ is slow to parse, so each part is included only where the text names it.
_FROM_LIBCUDACXX = {
    "limits": r"numeric_limits",
    "type_traits": r"is_(?!nan|inf)\w+|enable_if\w*|conditional\w*|decay\w*|remove_\w+|make_(?:un)?signed\w*"
    r"|(?:integral|bool)_constant|true_type|false_type|common_type\w*|void_t|underlying_type\w*|add_\w+|declval"
    r"|(?:con|dis)junction\w*|alignment_of\w*",
    "utility": r"swap|pair|make_pair|move|forward|(?:make_)?in(?:dex|teger)_sequence\w*",
    "tuple": r"tuple\w*|make_tuple|tie|get",
    "complex": r"complex",
    "cstddef": r"byte|nullptr_t",
    "array": r"array",
}
# An extension that computes in these is likely to take PyTorch's macros back.
_NATIVE_HALVES = re.compile(r"\b(__half2?|half2|(__)?nv_bfloat162?)\b|\bhalf\s*[*&>)]")
_CUB_PARTS = ("block/block_reduce", "block/block_scan", "block/block_load", "block/block_store", "warp/warp_reduce")


@cache
def include_folders() -> list[Path]:
    """From the wheels of the `cuda` extra, or else from a toolkit. The wheels split what a toolkit keeps together."""
    folders = [Path(found) for part in ("cudart", "cccl", "nvcc") if (found := find_nvidia_header_directory(part))]
    return list(dict.fromkeys(folders))


def headers_for(source: Source) -> dict[str, str]:
    """A header that cannot be found is taken to be the host's and left empty: a kernel that needs it will not build."""
    headers = dict(source.headers)
    text = "\n".join([source.text, *headers.values()])
    for name in _INCLUDE.findall(text):
        if name == torch.HEADER:
            headers[name] = f"#pragma once\n{torch.MACROS}{Path(__file__).with_name('torch.cu').read_text()}"
        elif name == "cub/cub.cuh":  # refuses NVRTC, though its block and warp parts do not
            headers[name] = "".join(f"#include <cub/{part}.cuh>\n" for part in (*_CUB_PARTS, "warp/warp_scan"))
        elif _HOST_ONLY.fullmatch(name) or not any((folder / name).is_file() for folder in include_folders()):
            headers.setdefault(name, "")
    return headers | {PRELUDE: _prelude(text)}


def _prelude(text: str) -> str:
    lines = Path(__file__).with_name("prelude.cu").read_text().splitlines()
    # The user's own `typedef long long int64_t` or `const double M_PI` stands.
    own = set(re.findall(r"\btypedef\b[^;{]*?(\w+)\s*;", text))
    own |= set(re.findall(r"\b(?:using|float|double|int)\s+(\w+)\s*=", text))
    for name in own:
        lines = [line for line in lines if not re.match(rf"typedef .* {name};|#define {name} ", line)]
        lines = [re.sub(rf"::{name}, |, ::{name}\b", "", line) if name.endswith("_t") else line for line in lines]
    if torch.HEADER in text and not _NATIVE_HALVES.search(text):
        lines += [f"#define {name}" for name in torch.BUILD_MACROS]
    if re.search(r"\bcuda(GridDependencySynchronize|TriggerProgrammaticLaunchCompletion)\b", text):
        lines.append("#include <cuda_device_runtime_api.h>")
    for header, pattern in _FROM_LIBCUDACXX.items():
        if names := sorted(set(re.findall(rf"(?<!cuda::)\bstd::({pattern})\b", text))):
            lines.insert(0, f"#include <cuda/std/{header}>\n#define MB_HAS_{header.upper()}")
            lines += [f"namespace std {{ using ::cuda::std::{name}; }}" for name in names]
    return "\n".join(lines) + "\n"
