"""A buffer's second copy, on the board. Writes wait until a launch there needs them, and most never do."""

import struct
from dataclasses import dataclass, field

from modelblaster.targets.generator import Recipe
from modelblaster.targets.protocol import Message
from modelblaster.targets.remote.board.keeper import Op, Order
from modelblaster.targets.rvv.runner import Pointer, layout
from modelblaster.targets.scalars import STORAGE
from modelblaster.targets.worker.support import fill_words


@dataclass
class Twin:
    file: int
    size: int
    origin: int
    length: int
    exists: bool = False
    is_latest: bool = False  # the last launch that took the buffer ran on the board
    deferred_fill: Message | None = None  # one that the copy here has yet to get
    _pending: list[Order] = field(default_factory=list)

    @classmethod
    def of(cls, file: int, size: int, guard: int, offset: int) -> "Twin":
        return cls(file, size, *layout(size, guard, offset))

    def pointer(self, extent: int) -> Pointer:
        return Pointer(self.file, self.length, self.origin, extent or self.size)

    def write(self, start: int, data: bytes, drawn: Message | None) -> None:
        """The part that is `drawn` is made there."""
        self._forget(start, len(data), wholly=True)
        at, size = (drawn["at"], drawn["size"]) if drawn else (len(data), 0)
        for first, part in ((start, data[:at]), (start + at + size, data[at + size :])):
            self._pending += [Order(Op.WRITE, self.file, self.origin + first, len(part), part)] * bool(part)
        if drawn:
            self.fill(start + at, size, drawn["recipe"])

    def fill(self, start: int, size: int, fields: Message) -> None:
        recipe = Recipe(**fields)
        words = fill_words(recipe, size // STORAGE[recipe.scalar].itemsize)
        self._forget(start, size, wholly=True)
        self._pending.append(Order(Op.FILL, self.file, self.origin + start, size, struct.pack("<19Q", *words)))

    def ran_here(self) -> None:
        """What was written for that launch is of no use to one there."""
        self.is_latest = False
        self._forget(0, self.size, wholly=False)

    def catch_up(self) -> list[Order]:
        orders, self._pending = self._pending, []
        created, self.exists = [] if self.exists else [Order(Op.CREATE, self.file, size=self.length)], True
        return created + orders

    def _forget(self, start: int, size: int, *, wholly: bool) -> None:
        """Those that lie `wholly` in a span, or else those that touch it."""
        low, high = self.origin + start, self.origin + start + size

        def is_hit(order: Order) -> bool:
            first, end = order.start, order.start + order.size
            return low <= first and end <= high if wholly else first < high and low < end

        self._pending = [each for each in self._pending if not is_hit(each)]
