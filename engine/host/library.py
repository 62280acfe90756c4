"""What the calls of C, CUDA and OpenCL do to a dry run. None of them fails."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.host.arithmetic import binary, converted, function, number, real_function
from modelblaster.engine.host.objects import constructed, extents_of, filled
from modelblaster.engine.host.state import Argument, SeenLaunch, State
from modelblaster.engine.host.values import (
    Cell,
    KernelHandle,
    Memory,
    Number,
    Pointer,
    Record,
    Routine,
    TemplateArgument,
    Value,
    target_of,
    text_of,
)
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.types import INT, UNKNOWN

_MATHS = re.compile(r"(?:f(?=m|abs))?(min|max|abs|ceil|floor|sqrt)f?")
_REAL_MATHS = re.compile(r"(pow|exp|log2|log10|log|sin|cos)f?")
_CONVERSION = re.compile(r"%[-+ #\d.]*[hlzj]*[a-zA-Z]")
_READ_ONLY = re.compile(r"print|puts|strlen|strcmp|free|Free|Release|clEnqueue|Synchronize|fwrite|assert")
_SUCCESS = number(0)
_EX_FIELDS = ("gridDim", "blockDim", "dynamicSmemBytes")
_MAX_NESTING = 3  # of structs
# What a launch may be fitted to. These are an H100's, and as good a guess as any.
_DEVICE = {"multiProcessorCount": 132, "maxThreadsPerMultiProcessor": 2048, "maxThreadsPerBlock": 1024, "warpSize": 32}
_RESIDENT_BLOCKS, _USUAL_BLOCK = 4, 256


@dataclass(frozen=True)
class Library:
    """At one call."""

    state: State
    where: str
    offset: int
    cells: Mapping[str, Cell]  # the caller's variables

    def call(self, name: str, args: Sequence[Value]) -> Value:
        numbers = [each for each in args if isinstance(each, Number)]
        if (maths := _MATHS.fullmatch(name)) and len(args) == len(numbers) == 1 + (maths[1][0] == "m"):
            return function(maths[1], *numbers)
        if (maths := _REAL_MATHS.fullmatch(name)) and len(args) == len(numbers):
            return real_function(maths[1], *numbers)
        for family in _FAMILIES:
            if (result := family(self, name, args)) is not None:
                return result
        for arg in () if _READ_ONLY.search(name) else args:
            self._forget(arg)
        return _SUCCESS if re.match(r"cu(da)?[A-Z]|cl[A-Z](?!reate)", name) else None

    def _forget(self, arg: Value) -> None:
        if isinstance(arg, Pointer):
            self.state.write(arg.memory.typical, None)
            if (cell := target_of(arg)) and not cell.within and isinstance(cell.value, Number):
                self.state.write(cell, None)

    def _memory(self, name: str, args: Sequence[Value]) -> Value:
        match name, args:
            case ("malloc", [Number() as size]) | ("aligned_alloc" | "memalign", [_, Number() as size]):
                return Pointer(Memory(size))
            case "calloc", [Number() as count, Number() as size]:
                return Pointer(Memory(binary("*", count, size)))
            case "clCreateBuffer", [_, _, Number() as size, source, _]:
                return filled(Pointer(Memory(size)), source)
            case (
                "cudaMalloc"
                | "cudaMallocManaged"
                | "cudaMallocHost"
                | "cudaMallocAsync"
                | "cudaHostAlloc"
                | "cuMemAlloc",
                [
                    Pointer() as out,
                    Number() as size,
                    *_,
                ],
            ) if cell := target_of(out):
                self.state.write(cell, Pointer(Memory(size)))
                return _SUCCESS
            case (
                (
                    "memcpy" | "cudaMemcpy" | "cudaMemcpyAsync" | "cuMemcpyHtoD",
                    [Pointer() as to, Pointer() as source, *_],
                )
                | ("clEnqueueWriteBuffer", [_, Pointer() as to, _, _, _, Pointer() as source, *_])
                | ("enqueueWriteBuffer", [Pointer() as to, _, _, _, Pointer() as source, *_])
            ):
                self.state.write(to.memory.typical, source.memory.typical.value)
                return _SUCCESS
            case "raw_pointer_cast" | "move" | "forward", [value]:
                return value
        return None

    def _device(self, name: str, args: Sequence[Value]) -> Value:
        answers: list[Value]
        match name, args:
            case "cudaGetDeviceProperties", _:
                answers = [Record({key: Cell(key, value=number(each)) for key, each in _DEVICE.items()})]
            case "cudaDeviceGetAttribute", [_, Number(Name(asked)), _] if "MultiProcessorCount" in asked:
                answers = [number(_DEVICE["multiProcessorCount"])]
            case "cudaOccupancyMaxActiveBlocksPerMultiprocessor", _:
                answers = [number(_RESIDENT_BLOCKS)]
            case "cudaOccupancyMaxPotentialBlockSize", _:
                answers = [number(_RESIDENT_BLOCKS * _DEVICE["multiProcessorCount"]), number(_USUAL_BLOCK)]
            case _:
                return None
        for out, answer in zip(args, answers, strict=False):
            if cell := target_of(out):
                self.state.write(cell, answer)
        return _SUCCESS

    def _strings(self, name: str, args: Sequence[Value]) -> Value:
        match name, args:
            case ("sprintf", [Pointer() as to, str(form), *rest]) | (
                "snprintf",
                [Pointer() as to, _, str(form), *rest],
            ):
                pieces = map(text_of, rest)
                text = _CONVERSION.sub(lambda _: next(pieces, "VALUE"), form)
                is_appended = to.offset != 0
            case "strcpy" | "strcat", [Pointer() as to, source]:
                text, is_appended = text_of(source), name == "strcat"
            case "to_string", [value]:
                return text_of(value)
            case _:
                return None
        before = to.memory.typical.value
        self.state.write(to.memory.typical, before + text if is_appended and isinstance(before, str) else text)
        return self.state.quantity("length")

    def _opencl(self, name: str, args: Sequence[Value]) -> Value:
        match name, args:
            case "clCreateKernel", [_, kernel, _]:
                return KernelHandle(name=text_of(kernel))
            case ("clBuildProgram", [_, _, _, options, *_]) | ("build", [*_, options]):
                self.state.build_options.append(text_of(options))
            case "clSetKernelArg", [KernelHandle() as handle, Number() as at, size, source]:
                cell = target_of(source)
                local = Pointer(Memory(size)) if isinstance(size, Number) and not isinstance(source, Pointer) else None
                self.state.write(handle.cell(str(at.value)), self.state.read(cell) if cell else local)
            case "clEnqueueNDRangeKernel", [_, KernelHandle() as handle, Number() as rank, *shape] if len(shape) >= 3:
                self._enqueue(handle, int(rank.value or 1), *shape[:3])
            case "enqueueNDRangeKernel", [KernelHandle() as handle, start, Record() as size, *rest]:
                self._enqueue(handle, len(size.fields), start, size, next(iter(rest), None))
            case "Local", [Number() as size]:
                return Pointer(Memory(size))
            case _:
                return None
        return _SUCCESS

    def _cuda(self, name: str, args: Sequence[Value]) -> Value:
        match name, args:
            case "cuModuleGetFunction", [out, _, kernel] if cell := target_of(out):
                self.state.write(cell, Routine(text_of(kernel)))
            case "cudaLaunchKernel" | "cudaLaunchCooperativeKernel", [
                Routine(kernel) as routine,
                grid,
                block,
                Pointer() as given,
                *rest,
            ]:
                self.launch(kernel, [grid, block, *rest], self._pointed_to(given), routine.arguments)
            case "cudaLaunchKernelEx", [config, Routine(kernel) as routine, *given]:
                held = cell.value if (cell := target_of(config)) else None
                fields = [held.cell(each).value for each in _EX_FIELDS] if isinstance(held, Record) else []
                self.launch(kernel, fields, given, routine.arguments)
            case "cuLaunchKernel", [Routine(kernel), *shape, shared, _, Pointer() as given, _] if len(shape) == 6:
                grid, block = (constructed("dim3", each, UNKNOWN) for each in (shape[:3], shape[3:]))
                self.launch(kernel, [grid, block, shared], self._pointed_to(given))
            case _:
                return None
        return _SUCCESS

    def _pointed_to(self, addresses: Pointer) -> list[Value]:
        cells = (target_of(each) for each in extents_of(addresses, len(addresses.memory.cells)))
        return [self.state.read(cell) if cell else None for cell in cells]

    def launch(
        self,
        kernel: str,
        config: Sequence[Value],
        args: Sequence[Value],
        template_args: Sequence[TemplateArgument] = (),
    ) -> None:
        """Of a CUDA kernel. `config` is what stands in `<<< >>>`."""
        grid, block = (self._extents(constructed("dim3", [each], UNKNOWN), 3) for each in [*config, None, None][:2])
        shared = next((each for each in config[2:3] if isinstance(each, Number) and each.value != 0), None)
        variables = {key: cell.value for key, cell in self.cells.items() if isinstance(cell.value, Number)}
        given = dict(enumerate(map(_argument, args)))
        seen = SeenLaunch(kernel, self.where, self.offset, given, grid, block, shared, tuple(template_args), variables)
        symbols = _argument(self.state.symbols).fields
        self.state.launches.append(replace(seen, symbols=symbols, detours=self.state.detours))

    def _enqueue(self, handle: KernelHandle, rank: int, start: Value, size: Value, block: Value) -> None:
        args = {int(at): _argument(cell.value) for at, cell in handle.fields.items() if at.isdigit()}
        shape = None if isinstance(block, Number) else self._extents(block, rank) or None
        offsets = () if isinstance(start, Number) else self._extents(start, rank) if start else ()
        seen = SeenLaunch(handle.name, self.where, self.offset, args, self._extents(size, rank), shape)
        is_offset = any(each.value != 0 or each.spread for each in offsets)
        self.state.launches.append(replace(seen, is_offset=is_offset, detours=self.state.detours))

    def _extents(self, value: Value, rank: int) -> tuple[Number, ...]:
        """Empty unless there are as many."""
        found = [self.state.read(Cell("extent", value=each)) for each in extents_of(value, min(rank, 3))]
        return tuple(converted(each, INT) for each in found if isinstance(each, Number)) if len(found) == rank else ()


def _argument(value: Value, depth: int = _MAX_NESTING) -> Argument:
    if isinstance(value, Record) and depth:
        return Argument(fields={name: _argument(cell.value, depth - 1) for name, cell in value.fields.items()})
    if isinstance(value, Pointer):
        typical = value.memory.typical.value
        spread = typical.spread if isinstance(typical, Number) else None
        address = None if value.offset is None else (value.memory, value.offset)
        return Argument(None, value.memory.bytes, spread, value.of, address=address)
    if isinstance(value, Number):  # a handle of which nothing is known looks like one
        return Argument(value, address=value.expr if value.value is None else None)
    return Argument()


_FAMILIES: tuple[Callable[[Library, str, Sequence[Value]], Value], ...] = (
    Library._memory,
    Library._device,
    Library._strings,
    Library._opencl,
    Library._cuda,
)
