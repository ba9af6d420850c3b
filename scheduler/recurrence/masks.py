"""Sets of small numbers as the bits of an integer: the days of a year, or the times of a day.

Union, exclusion and counting are then one operation each, however often a rule fires.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache


def below(length: int) -> int:
    return (1 << length) - 1


def members(mask: int, offset: int = 0) -> Iterator[int]:
    """Each member plus `offset`, ascending."""
    offset -= 1
    while mask:
        skip = (mask & -mask).bit_length()
        mask >>= skip
        offset += skip
        yield offset


def nth(mask: int, index: int) -> int:
    """The member at `index`, counting from 0."""
    return bisect_left(range(mask.bit_length()), index + 1, key=lambda member: (mask & below(member + 1)).bit_count())


def spread(mask: int, places: Iterable[int], width: int) -> int:
    """A copy of `mask` at each of the distinct `places`, which are `width` wide: minutes spread over hours, say."""
    return sum([mask << place * width for place in places])


def numbered(numbers: Iterable[int], length: int) -> int:
    """Positions as calendars number them: 1 is the first of `length`, -1 the last. Those out of reach are dropped."""
    return sum({1 << (n - 1 if n > 0 else length + n) for n in numbers if abs(n) <= length})


@lru_cache(maxsize=512)
def comb(step: int, length: int) -> int:
    """0, `step`, twice `step` and so on, below `length`."""
    mask = 1
    while step < length:
        mask |= mask << step
        step *= 2
    return mask & below(length)


def closest(mask: int) -> int | None:
    """The least distance between two members."""
    between = f"{mask:b}".split("1")[1:-1]
    return min(map(len, between)) + 1 if between else None
