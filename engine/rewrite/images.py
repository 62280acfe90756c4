"""Image parameters that an edit adds to a kernel, and the host calls that make them."""

import re
from collections.abc import Sequence

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.style import Style
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.unit import ImageView, Kernel, Unit
from modelblaster.engine.rewrite.splice import insertion, line_start
from modelblaster.engine.rewrite.technique import Patch
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.targets.opencl.spellings import CHANNEL_ORDERS, CHANNEL_TYPES


def parameter_patch(unit: Unit, kernel: Kernel, images: Sequence[ImageView]) -> Patch:
    """After the other parameters, so that those keep their numbers."""
    start = kernel.name_span.end
    if not (
        found := re.fullmatch(r"(\s*\(\s*).*?(\s*\)\s*)", code_only(unit.text[start : kernel.body_span.start]), re.S)
    ):
        raise DeclinedError("a macro writes its parameters")
    first = start + found.end(1)
    indent = re.sub(r"\S", " ", unit.text[line_start(unit.text, first) : first]) or Style.of(unit, kernel).indent
    added = "".join(f",\n{indent}__read_only image1d_buffer_t {each.name}" for each in images)
    return insertion(start + found.start(2), added)


def annotation(image: ImageView) -> str:
    return f"// @image {image.name}={CHANNEL_ORDERS[image.lanes].lower()}({image.buffer})"


def host_calls(kernel: Kernel, images: Sequence[ImageView]) -> list[str]:
    lines = []
    for position, (name, buffer, lanes) in enumerate(images, len(kernel.params)):
        scalar = next(each.type.scalar for each in kernel.params if each.id == buffer)
        lines += [
            f"size_t {buffer}_bytes;",
            f"clGetMemObjectInfo({buffer}, CL_MEM_SIZE, sizeof {buffer}_bytes, &{buffer}_bytes, NULL);",
            f"cl_image_format {buffer}_format = {{CL_{CHANNEL_ORDERS[lanes]}, CL_{CHANNEL_TYPES[scalar]}}};",
            f"cl_image_desc {buffer}_desc = {{.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,",
            f"    .image_width = {buffer}_bytes / {Type(scalar, lanes).bytes}, .buffer = {buffer}}};",
            f"cl_mem {name} = clCreateImage(context, CL_MEM_READ_ONLY, &{buffer}_format, &{buffer}_desc, NULL, NULL);",
            f"clSetKernelArg(kernel, {position}, sizeof {name}, &{name});",
        ]
    return lines
