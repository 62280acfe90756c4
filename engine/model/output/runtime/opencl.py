"""Runs the kernels through pyopencl. A CPU device works in torch's own memory; a GPU keeps copies of the weights."""

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import pyopencl as cl
import torch

from modelblaster.engine.model.output.runtime.kernel_file import KernelFile, KernelFileError, Launch
from modelblaster.engine.model.output.runtime.opencl_device import Programs
from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.runner import Runner, Tensors
from modelblaster.engine.model.output.runtime.weights import Weights

_MOST_HELD = 1 << 28  # bytes of tensors that only queued kernels still need
_FLAGS = cl.mem_flags
_CHANNELS = {torch.float32: "FLOAT", torch.float16: "HALF_FLOAT", torch.uint8: "UNSIGNED_INT8"}
_CHANNELS |= {torch.int8: "SIGNED_INT8", torch.int16: "SIGNED_INT16", torch.int32: "SIGNED_INT32"}


class OpenclRunner(Runner):
    def __init__(self, plan: Plan, weights: Weights, device: torch.device) -> None:
        if device not in plan.built:
            plan.built[device] = Programs(plan)
        self._programs: Programs = plan.built[device]
        super().__init__(plan, weights, device)
        self._memory = _Memory(self._programs)
        self._offer({each.name: _Kernel(each, self._programs, self._memory) for each in plan.kernels})

    def fetch(self, *tensors: torch.Tensor) -> None:
        """Waits for the kernels, so that PyTorch can read these results of theirs."""
        self._memory.fetch(tensors)

    def call(self, inputs: Tensors) -> Tensors:
        try:
            return super().call(inputs)
        finally:
            self._memory.end_call()

    def _each_step(self, inputs: Tensors, tick: Callable[[], object]) -> None:
        try:
            super()._each_step(inputs, tick)
        finally:
            self._memory.end_call()

    def _cached_weights(self) -> set[str]:
        copied = set() if self._programs.is_coherent else self._plan.aligned
        return self._plan.folded | (copied - self._plan.updated)

    def _fold(self, copies: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        self._memory.weights.clear()
        return super()._fold(copies)

    def _install(self, copies: dict[str, torch.Tensor], folded: dict[str, torch.Tensor]) -> None:
        weights = self._weights.detached | copies
        steady = [weights[path] for path in self._plan.aligned - self._plan.updated]
        self._memory.weights = {id(each): (each, self._memory.of(each)) for each in (*steady, *folded.values())}
        super()._install(copies, folded)

    def _share(self, view: torch.Tensor, slot: torch.Tensor) -> None:
        self._memory.slots[id(slot)] = self._memory.slots[id(view)] = self._memory.of(slot, is_blank=True)

    def _wait(self) -> float:
        self._memory.fetch(())
        return super()._wait()


class _Memory:
    """The buffer that stands for each tensor, by the tensor's `id`."""

    def __init__(self, programs: Programs) -> None:
        self._context, self._is_shared, self._is_coherent = (
            programs.context,
            programs.shares_memory,
            programs.is_coherent,
        )
        self.queue = cl.CommandQueue(programs.context)
        self.weights: dict[int, tuple[torch.Tensor, cl.Buffer]] = {}
        self.slots: dict[int, cl.Buffer] = {}
        self._passing: dict[int, tuple[weakref.ref[torch.Tensor], cl.Buffer]] = {}
        self._held: list[torch.Tensor] = []
        self._held_bytes = 0

    def of(self, tensor: torch.Tensor, is_blank: bool = False) -> cl.Buffer:
        key = id(tensor)
        if key in self.slots:
            return self.slots[key]
        if key in self.weights:
            return self.weights[key][1]
        if self._is_shared:
            self._held.append(tensor)
        if key not in self._passing:
            self._held_bytes += tensor.nbytes
            forget = partial(self._passing.pop, key)
            self._passing[key] = weakref.ref(tensor, forget), self._allocate(tensor, is_blank)
        return self._passing[key][1]

    def fetch(self, tensors: Tensors) -> None:
        for each in () if self._is_coherent else tensors:
            if each.nbytes:
                cl.enqueue_copy(self.queue, _bytes_of(each), self.of(each))
        self.queue.finish()
        self._held.clear()
        self._held_bytes = 0

    def relieve(self) -> None:
        if self._held_bytes > _MOST_HELD:
            self.fetch(())

    def end_call(self) -> None:
        self.fetch(())
        self._passing.clear()

    def _allocate(self, tensor: torch.Tensor, is_blank: bool) -> cl.Buffer:
        if not tensor.nbytes or (is_blank and not self._is_shared):
            return cl.Buffer(self._context, _FLAGS.READ_WRITE, max(tensor.nbytes, 1))
        how = _FLAGS.USE_HOST_PTR if self._is_shared else _FLAGS.COPY_HOST_PTR
        return cl.Buffer(self._context, _FLAGS.READ_WRITE | how, hostbuf=_bytes_of(tensor))


def _bytes_of(tensor: torch.Tensor) -> Any:
    """Unlike `.numpy()`, this takes every dtype and order, and leaves no mark on the tensor."""
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())


class _Kernel:
    def __init__(self, file: KernelFile, programs: Programs, memory: _Memory) -> None:
        self._file, self._program, self._memory = file, programs.built[file.name], memory
        self._prepared: dict[tuple[int, ...], tuple[cl.Kernel, tuple[int, ...], tuple[int, ...] | None, Launch]] = {}

    def __call__(self, /, *reads: torch.Tensor, out: Any, **sizes: int) -> Any:
        memory, writes = self._memory, out if type(out) is tuple else (out,)
        try:
            memory.relieve()
            buffers = [*map(memory.of, reads), *(memory.of(each, is_blank=True) for each in writes)]
            if (key := tuple(sizes.values())) not in self._prepared:
                self._prepared[key] = self._prepare(len(buffers), sizes)
            kernel, threads, group, launch = self._prepared[key]
            images = [_image(buffers[at], (*reads, *writes)[at].dtype, lanes) for at, lanes in launch.images]
            for index, each in (*enumerate(buffers), *enumerate(images, len(buffers) + len(sizes))):
                kernel.set_arg(index, each)  # type: ignore[arg-type]
            if 0 not in threads:
                cl.enqueue_nd_range_kernel(memory.queue, kernel, threads, group)
        except cl.Error as error:
            raise KernelFileError(self._file.path, f"cannot launch: {error}") from None
        return out

    def _prepare(self, buffers: int, sizes: dict[str, int]) -> Any:
        launch = self._file.launch(buffers, sizes)
        kernel = cl.Kernel(self._program, launch.entry)
        for index, raw in enumerate(launch.sizes, buffers):
            kernel.set_arg(index, raw)
        threads, group = launch.geometry["global"], launch.geometry.get("local")
        if group:
            threads = tuple(-(-count // size) * size for count, size in zip(threads, group, strict=True))
        return kernel, threads, group, launch


def _image(buffer: cl.Buffer, dtype: torch.dtype, lanes: int) -> cl.Image:
    """Of the buffer's whole texels, up to the device's limit. With none, a blank: an image cannot be empty."""
    context, texel = buffer.context, lanes * dtype.itemsize
    buffer = buffer if buffer.size >= texel else cl.Buffer(context, _FLAGS.READ_WRITE, texel)
    order = cl.channel_order.RGBA if lanes == 4 else cl.channel_order.R
    layout = cl.ImageFormat(order, getattr(cl.channel_type, _CHANNELS[dtype]))
    width = min(buffer.size // texel, context.devices[0].image_max_buffer_size)
    return cl.create_image(context, _FLAGS.READ_ONLY, layout, shape=(width,), buffer=buffer)
