"""The times of a day, as a mask."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduler.recurrence.clock import DAY
from scheduler.recurrence.masks import below, members

Day = tuple[int, int]  # a day, and the mask of its times


class Grid(NamedTuple):
    """What the bits of a day's mask stand for. A bit a minute, where that will do, keeps masks small and quick."""

    grain: int = 60
    second: int = 0

    @property
    def slots(self) -> int:
        return DAY // self.grain

    @property
    def cost(self) -> int:
        """The steps of budget that one operation on a mask is worth."""
        return 1 if self.grain == 60 else 8

    def wall(self, day: int, slot: int) -> int:
        return day * DAY + slot * self.grain + self.second

    def before(self, wall: int) -> int:
        """The times earlier than `wall` on its day."""
        return below((wall % DAY - self.second - 1) // self.grain + 1)

    def at(self, wall: int) -> int:
        """The mask of that one time, which is empty if it falls between slots."""
        slot, rest = divmod(wall % DAY - self.second, self.grain)
        return 0 if rest else 1 << slot

    def walls(self, days: Iterable[Day]) -> Iterator[int]:
        for day, times in days:
            for slot in members(times):
                yield self.wall(day, slot)
