"""A model-written pyopencl program: one kernel in a string, and one from a file with a macro put in front."""

from pathlib import Path

import numpy as np
import pyopencl as cl

OWN = """
__kernel void count_up(__global long *x, const long step) { x[get_global_id(0)] += step; }
"""

device = next(
    each for platform in cl.get_platforms() for each in platform.get_devices() if each.type & cl.device_type.CPU
)
context = cl.Context([device])
queue = cl.CommandQueue(context)
program = cl.Program(context, "#define GAIN (1.0f + 2.0f)\n" + Path("sparse.cl").read_text() + OWN).build()
x, y, whole = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(64, each)) for each in ("f4", "f4", "i8"))
program.blend(queue, (64,), (64,), x, y, np.float32(1), np.int32(60))
count_up = program.count_up
count_up(queue, (64,), (8,), whole, np.int64(-5))
gate = cl.UserEvent(context)  # a recorder that waited for this launch's buffers would wait for ever
count_up(queue, (32,), (8,), whole, np.int64(1), wait_for=[gate])
gate.set_status(cl.command_execution_status.COMPLETE)
cl.enqueue_copy(queue, result := np.empty(64, "i8"), whole)
print(result[0], result[-1])
