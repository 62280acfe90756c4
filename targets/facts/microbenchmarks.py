"""Caches, local memory, strides and atomics, timed on an OpenCL or CUDA device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from modelblaster.targets.client import Worker
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.facts.caches import levels
from modelblaster.targets.facts.figures import Figure, size_text
from modelblaster.targets.facts.sampling import Experiment, sample
from modelblaster.targets.generator import Distribution
from modelblaster.targets.language import Language
from modelblaster.targets.plan import Argument, Buffer, Launch, Program, Source
from modelblaster.targets.portable import portable_source
from modelblaster.targets.scalars import value

_ENTRIES = ("chase", "stride", "reread_local", "reread_global", "add", "add_atomically", "add_locally")
_STRIDES = (1, 2, 4, 8, 16, 32, 1024)  # words
_READS = 16  # by a thread of `stride` on a GPU; on a CPU, 64 times as many
_SECONDS = 1.0  # of extra runs for each topic, after which noisy figures are left as they are

Topic = tuple[list[Experiment], Callable[[], Iterator[Figure]]]


def source() -> Source:
    return portable_source("microbenchmarks.cl", _ENTRIES)


async def measure(worker: Worker, most_bytes: int | None = None) -> list[Figure]:
    device = worker.device
    size = most_bytes or _footprint(device)
    program, data = await worker.build(source()), await worker.allocate(size, guard=0)
    await worker.fill(data, "u32", Distribution(0, 2**32), seed=0)
    bench = _Bench(device, program, data, await worker.allocate(4, guard=0))
    figures: list[Figure] = []
    # Arithmetic-like work comes first, as it wakes a GPU's clocks, and the chase last, as it overwrites the data.
    for experiments, read in (bench.local_memory(), bench.strides(), bench.atomics(), bench.caches()):
        async with worker.exclusive():
            await sample(worker, experiments, _SECONDS)
        figures += read()
    return sorted(figures, key=lambda each: ("cache", "local", "stride", "atomic").index(each.id.partition(".")[0]))


def _footprint(device: Device) -> int:
    """A power of two, well past the last cache where there is room."""
    wanted = min(max(4 * device.cache, 1 << (28 if device.kind is DeviceKind.GPU else 26)), 1 << 29)
    return min(1 << (wanted - 1).bit_length(), 1 << (device.global_memory // 8).bit_length() - 1)


@dataclass
class _Bench:
    device: Device
    program: Program
    data: Buffer
    out: Buffer

    def __post_init__(self) -> None:
        self.gpu = self.device.kind is DeviceKind.GPU
        self.block = min(256, 1 << self.device.max_block.bit_length() - 1)
        self.groups = self.device.compute_units * (16 if self.gpu else 32)

    def caches(self) -> Topic:
        line = 128 if self.gpu else 64
        # Small sizes are quick to try, so they are tried more finely.
        counts = {power: (4, 5, 6, 7) if power < 19 else (4, 6) if power < 24 else (4,) for power in range(11, 28)}
        sizes = [count << power for power, some in counts.items() for count in some]

        def chase(size: int) -> Experiment:
            nodes = size // line
            steps = 1 << 14 if self.gpu else min(max(nodes // 4, 1 << 15), 1 << 18)  # well above laying the chain
            warm = min(nodes, steps)
            runs = (self._launch("chase", 1, self._team, nodes, line // 4, count) for count in (warm + steps, warm))
            return Experiment(next(runs), steps, less=next(runs))

        chases = {size: chase(size) for size in sizes if size <= self.data.size}

        def read() -> Iterator[Figure]:
            topic = "Caches, by a chain of dependent loads"
            for number, level in enumerate(levels({size: each.seconds for size, each in chases.items()}), 1):
                spread = chases[level.at].spread
                if level.size:
                    yield Figure(f"cache.{number}.size", topic, f"size of level {number}", level.size, "bytes", spread)
                id, place = (number, f"level {number}") if level.size else ("memory", "beyond them")
                yield Figure(f"cache.{id}.latency", topic, f"a load from {place}", level.latency, "seconds", spread)

        return list(chases.values()), read

    def local_memory(self) -> Topic:
        rounds = 1 << (14 if self.gpu else 9)

        def reread(entry: str, spacing: int) -> Experiment:
            launch = self._launch(entry, self.groups, self.block, rounds, spacing, 511)
            return Experiment(launch, self.groups * self.block * rounds)

        local, cached, clashing = reread("reread_local", 1), reread("reread_global", 1), reread("reread_local", 32)

        def read() -> Iterator[Figure]:
            topic = "Local memory, rereading an 8 KiB tile"
            yield _ratio("local.gain", topic, "speed against the same reads from global memory", cached, local)
            if self.gpu:
                yield Figure("local.bandwidth", topic, "bandwidth", 4 / local.seconds, "bytes/s", local.spread)
                yield _ratio("local.conflict", topic, "cost when neighbours read 32 words apart", clashing, local)

        return [local, cached, *[clashing] * self.gpu], read

    def strides(self) -> Topic:
        words, reads = self.data.size // 4, _READS * (1 if self.gpu else 64)

        def walk(stride: int) -> Experiment:
            count = words // min(stride, 32)
            launch = self._launch("stride", count // (reads * self._team), self._team, words, stride, reads)
            idle = self._launch("stride", 1, self._team, words, stride, 0)
            return Experiment(launch, count, less=idle, flush=True)

        walks = {stride: walk(stride) for stride in _STRIDES if stride * reads * self._team <= words}

        def read() -> Iterator[Figure]:
            between = "neighbouring threads" if self.gpu else "a loop's iterations"
            topic = f"Cost of a 4-byte read from memory against a contiguous one, by the stride between {between}"
            for stride in list(walks)[1:]:
                yield _ratio(f"stride.{4 * stride}", topic, size_text(4 * stride), walks[stride], walks[1])

        return list(walks.values()), read

    def atomics(self) -> Topic:
        def adding(entry: str, rounds: int, mask: int) -> Experiment:
            launch = self._launch(entry, self.groups, self.block, rounds, mask)
            return Experiment(launch, self.groups * self.block * rounds)

        apart = min(self.data.size // 4, 1 << 20) - 1
        adds = {
            "plain": ("not atomic", adding("add", 64, apart)),
            "spread": ("atomic, each thread to its own word", adding("add_atomically", 64, apart)),
            "contended": ("atomic, all threads to one word", adding("add_atomically", 16, 0)),
            "local": ("atomic, each group to one word of local memory", adding("add_locally", 64, 0)),
        }

        def read() -> Iterator[Figure]:
            topic = "An integer add to memory, with the whole device at work"
            for id, (label, each) in adds.items():
                yield Figure(f"atomic.{id}", topic, label, each.seconds, "seconds", each.spread)

        return [each for _, each in adds.values()], read

    @property
    def _team(self) -> int:
        """Threads that walk memory side by side. A CPU's walk alone."""
        return self.block if self.gpu else 1

    def _launch(self, entry: str, groups: int, block: int, *numbers: int) -> Launch:
        grid = groups if self.device.language is Language.CUDA else groups * block
        arguments: tuple[Argument, ...] = (self.data, self.out, *(value("u32", each) for each in numbers))
        return Launch(self.program, entry, arguments, (grid,), (block,))


def _ratio(id: str, topic: str, label: str, part: Experiment, whole: Experiment) -> Figure:
    return Figure(id, topic, label, part.seconds / whole.seconds, "x", max(part.spread, whole.spread))
