"""Threads are scheduled in whole warps, whatever the size of the block."""

import math
from collections.abc import Iterator

from modelblaster.engine.hints.rule import ON_GPU, Finding, Rule
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.launch import WARP

MUCH = 0.2


def find(view: View) -> Iterator[Finding]:
    for launch in view.launches:
        if launch.block is None or launch.blocks == 1:
            continue
        threads = math.prod(launch.block)
        lanes = -(-threads // WARP) * WARP
        if 1 - threads / lanes >= MUCH:
            message = (
                f"A {view.group} of {threads} {view.thread}{'s' * (threads > 1)} takes up {lanes} lanes, so "
                f"{1 - threads / lanes:.0%} of them idle. Use a multiple of {WARP}, such as 128 or 256."
            )
            yield Finding(launch.node, launch.node, message)


_EXAMPLE = """
// @launch global=(n) local=({})
__kernel void clear(__global float *x, int n)
{{
    if (get_global_id(0) < n)
        x[get_global_id(0)] = 0.0f;
}}"""

RULE = Rule(
    "partial-warp",
    find,
    what="A block size that leaves a fifth or more of its warps' lanes empty.",
    why="A block of 10 by 10 threads costs as much as one of 128. The size is read from launch sites, `@launch` and "
    "`reqd_work_group_size`.",
    quiet="sizes that are not constants, and launches of one block.",
    techniques=("block-size", "coalesce"),
    kinds=ON_GPU,
    slow=_EXAMPLE.format(10),
    fast=_EXAMPLE.format(256),
)
