"""A CUDA file with its host code blanked, so that NVRTC takes it and its messages keep their line numbers."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from modelblaster.engine.ir.expressions import Alias, Call, Span
from modelblaster.engine.ir.walk import expand_all, find
from modelblaster.engine.syntax.code import Code, Directive
from modelblaster.engine.syntax.dependencies import Dependencies
from modelblaster.engine.syntax.host_parts import FOR_DEVICE, host_parts, skipped_host_functions
from modelblaster.engine.syntax.items import Item, Shape
from modelblaster.engine.syntax.keywords import DEVICE
from modelblaster.engine.syntax.scope import File
from modelblaster.targets.cuda import torch

_DEVICE_HEADER = re.compile(
    r"""[<"](cuda_(fp\d+|bf16|pipeline\w*|awbarrier\w*)\.h|mma\.h|cooperative_groups[./].*|cuda/.*|cub/(block|warp)/.*
    |cuComplex\.h|math_constants\.h|curand_kernel\.h)[>"]""",
    re.VERBOSE,
)
_LIBRARY = re.compile(r"<(cublas|cusparse|cudnn|torch/|ATen/)")
_FROM_TORCH = re.compile(
    r"AT_DISPATCH|\b(Half|BFloat16|acc_type|opmath_type|gpuAtomicAdd|CUDA_KERNEL_\w+|C10_(?!CUDA)\w+|at::ceil_div)\b"
)
_HALVES = "#include<cuda_bf16.h>"  # which brings in cuda_fp16.h
_CONSTEXPR = "_cexp"  # the prelude's macro, as long as `const`
_DEVICE_NAMESPACES = frozenset({"nvcuda", "cooperative_groups", "wmma", "cg"})


def device_text(file: File, items: Sequence[Item], dependencies: Dependencies, also_needed: Iterable[str]) -> str:
    """Of the file and its headers together, as `code.text` is."""
    code = file.code
    namespaces = _DEVICE_NAMESPACES.union(*(item.namespaces for item in items))
    roots = [item for item in items if item.shape is not Shape.BROKEN and _is_root(code, item, namespaces)]
    needed = {*roots, *dependencies.of(set(also_needed).union(*map(dependencies.words, roots)))}
    kept = {code.span(item.first, item.last) for item in items if item in needed and not _needs_thrust(code, item)}
    used = set[str]().union(*map(dependencies.words, needed))
    own_headers = {header.name for header in code.headers}
    blanks = [
        each.span
        for each in code.directives
        if each.name == "include" and "".join(each.words)[1:-1] not in own_headers and not _is_for_device(each, used)
    ]
    # A header's complaint is mostly about the host's configuration, which we lack.
    blanks += (each.span for each in code.directives if each.name == "error" and code.in_file(each.span) != each.span)
    for item in items:
        span = code.span(item.first, item.last)
        if span not in kept and code.in_file(span) in (span, code.in_file(Span(span.end - 1, span.end))):
            blanks += _between_directives(code, span)
    for_host = [span for item in items if item in needed for span in host_parts(code, item)]
    for_host += skipped_host_functions(code, items)
    blanks += (each for span in for_host for each in _between_directives(code, span))
    constants = set(_real_constants(file, needed))
    stand_ins = _stand_ins(code, set(code.words) if any(item.is_template for item in roots) else used)
    parts, position = [], 0
    for start, end in sorted([*blanks, *constants]):
        start = max(start, position)
        blank = _CONSTEXPR if (start, end) in constants else re.sub(r"[^\n]", " ", code.text[start:end])
        if (include := stand_ins.get(Span(start, end))) and blank.startswith(" " * len(include)):
            blank = include + blank[len(include) :]
        parts += [code.text[position:start], blank]
        position = max(position, end)
    return "".join([*parts, code.text[position:]])


def _stand_ins(code: Code, used: set[str]) -> dict[Span, str]:
    """The libraries' headers are for the host, but they are how many files come by their 16-bit types."""
    names = {each.span: "".join(each.words) for each in code.directives if each.name == "include"}
    has_halves = any("half" in word or "bfloat16" in word for word in used)
    stand_ins = {span: _HALVES for span, name in names.items() if has_halves and _LIBRARY.match(name)}
    if _FROM_TORCH.search(code.text):
        stand_ins |= {span: f"#include<{torch.HEADER}>" for span, name in names.items() if torch.LIBRARY.match(name)}
    return stand_ins


def _real_constants(file: File, needed: Collection[object]) -> Iterator[Span]:
    """The `const` of each. Only nvcc lets device code use one that is worked out from another."""
    code = file.code
    for item, meaning in (each for declared in file.meanings.values() for each in declared):
        is_plain = item in needed and item.head.isdisjoint({*FOR_DEVICE, "extern"}) and len(item.names) == 1
        is_real = isinstance(meaning, Alias) and meaning.type.is_float and not any(find(expand_all(meaning), Call))
        if is_plain and is_real:
            tokens = (code.tokens[at] for at in range(item.first, min(item.first + 3, item.last)))
            yield from (Span(each.start, each.end) for each in tokens if each.text == "const" and each.written)


def _is_root(code: Code, item: Item, namespaces: frozenset[str]) -> bool:
    if "namespace" in item.head or ("using" in item.head and "=" not in item.head):
        is_known = not item.head.isdisjoint(namespaces) and item.head.isdisjoint({"std", "thrust", "::"})
        return is_known or not item.head.isdisjoint(_DEVICE_NAMESPACES)
    return code.is_own(item.first) and not item.head.isdisjoint(DEVICE)


def _needs_thrust(code: Code, item: Item) -> bool:
    """NVRTC has none, so a functor for it would stop even the kernels that do not use it."""
    is_always_built = not code.is_own(item.first) or item.shape is Shape.DECLARATION
    if not is_always_built or "thrust" in item.namespaces or "thrust" not in code.words[item.first : item.last]:
        return False
    uses = (code.span(at, at) for at in range(item.first, item.last) if code.words[at : at + 2] == ["thrust", "::"])
    blanked = list(host_parts(code, item))
    return any(not any(start <= use.start < end for start, end in blanked) for use in uses)


def _is_for_device(include: Directive, used: set[str]) -> bool:
    name = "".join(include.words)
    return bool(_DEVICE_HEADER.fullmatch(name)) or (name == "<cub/cub.cuh>" and "cub" in used)


def _between_directives(code: Code, span: Span) -> list[Span]:
    """Directives stay, for they may open a conditional or define a macro that the rest of the file needs."""
    kept = [each.span for each in code.directives_in(span) if each.name not in ("pragma", "include")]
    edges = [span.start, *(edge for each in kept for edge in each), span.end]
    return [Span(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
