"""Every start and end of a set of intervals, in time order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wavegauge.arrays import Ints
from wavegauge.arrays.compiled import compiled, is_worth_it
from wavegauge.arrays.threads import in_parallel

_BUCKET_EVENTS = 1 << 15
"""So many are sorted within the processor's cache."""
_CROWDED_BUCKETS = 8
"""A bucket of more than so many times that is sorted in place."""
_DIGIT_BITS = 11
_Part = tuple[Ints, Ints, Ints]


@dataclass(frozen=True, eq=False)
class SortedEvents:
    """`codes` is twice an interval's kind, plus 1 at its start. What a kind means is up to the caller."""

    ticks: Ints
    """From the origin that it was built with."""
    codes: NDArray[np.unsignedinteger[Any]]

    @classmethod
    def build(cls, parts: Sequence[_Part], kinds: int, span_ticks: tuple[int, int]) -> Self:
        """From chunks of (starts, ends, kinds) that lie within `span_ticks`."""
        origin, last = span_ticks
        code_bits = max(1, 2 * kinds - 1).bit_length()
        count = 2 * sum(len(part[0]) for part in parts)
        codes: NDArray[Any] = np.empty(count, np.uint16 if code_bits <= 16 else np.uint32)
        # Sorting times with their codes packed below them needs no index array, which saves half the memory.
        can_pack = (last - origin).bit_length() + code_bits <= 63
        if can_pack and is_worth_it(count // 2):
            ticks, bounds, time_bits = _packed_in_buckets(parts, count, span_ticks, code_bits)
        else:
            sides = [
                (part[is_end], 2 * part[2].astype(codes.dtype) + (not is_end))
                for part in parts
                for is_end in (0, 1)
            ]
            ticks = np.concatenate([np.zeros(0, np.int64), *(times for times, _ in sides)]) - origin
            np.concatenate([codes[:0], *(own for _, own in sides)], out=codes)
            if not can_pack:
                order = np.argsort(ticks)
                return cls(ticks[order], codes[order])
            ticks <<= code_bits
            ticks |= codes
            bounds, time_bits = np.array([0, count]), None

        def sort(edges: Ints) -> None:
            spare = np.empty(_CROWDED_BUCKETS * _BUCKET_EVENTS, np.int64)
            for first, stop in pairwise(edges.tolist()):
                packed = ticks[first:stop]
                if time_bits is None or len(packed) > len(spare):
                    packed.sort()
                else:
                    _sort_by_bits(packed, code_bits, time_bits, spare[: len(packed)])
                np.bitwise_and(packed, (1 << code_bits) - 1, out=codes[first:stop], casting="unsafe")
                packed >>= code_bits

        middle = int(bounds.searchsorted(count // 2))
        in_parallel(sort, [bounds[: middle + 1], bounds[middle:]], worth_it=len(bounds) > 2)
        return cls(ticks, codes)


def _packed_in_buckets(
    parts: Sequence[_Part], count: int, span_ticks: tuple[int, int], code_bits: int
) -> tuple[Ints, Ints, int]:
    """Deals the events into stretches of time, each of which is then sorted alone.

    Gives their bounds too, and the number of low bits in which the times of one stretch differ.
    """
    origin, last = span_ticks
    shift = ((last - origin) * _BUCKET_EVENTS // count).bit_length()
    counts = np.zeros((2, ((last - origin) >> shift) + 1), np.int64)

    def count_side(is_end: int) -> None:
        for part in parts:
            _count(part[is_end], origin, shift, counts[is_end])

    in_parallel(count_side, (0, 1))
    bounds, packed = np.append(0, counts.sum(axis=0).cumsum()), np.empty(count, np.int64)

    def deal_side(is_end: int) -> None:
        free = (bounds[:-1] + is_end * counts[0]).astype(np.uint64)
        for part in parts:
            _deal(part[is_end], part[2], 1 - is_end, origin, shift, code_bits, free, packed)

    in_parallel(deal_side, (0, 1))
    return packed, np.unique(bounds), shift


@compiled(bounds_check=True)
def _count(times: Ints, origin: int, shift: int, counts: Ints) -> None:
    for row in range(len(times)):
        counts[np.uint64((times[row] - origin) >> shift)] += 1


@compiled()
def _deal(
    times: Ints, kinds: Ints, is_start: int, origin: int, shift: int, code_bits: int, free: Any, out: Ints
) -> None:
    for row in range(len(times)):
        ticks = times[row] - origin
        bucket = np.uint64(ticks >> shift)
        out[free[bucket]] = ticks << code_bits | 2 * np.int64(kinds[row]) + is_start
        free[bucket] += np.uint64(1)


@compiled()
def _sort_by_bits(values: Ints, lowest_bit: int, bits: int, spare: Ints) -> None:
    """A radix sort, which is quicker than NumPy's sort where only a few bits tell values apart."""
    passes = 2 * -(-bits // (2 * _DIGIT_BITS))  # An even number ends where it began.
    width = -(-bits // max(passes, 1))
    free, mask = np.empty(1 << width, np.uint32), (1 << width) - 1
    for digit in range(passes):
        shift, total = min(lowest_bit + digit * width, 63), 0
        free[:] = 0
        for row in range(len(values)):
            free[np.uint64(values[row] >> shift & mask)] += 1
        for bucket in range(len(free)):
            free[bucket], total = total, total + free[bucket]
        for row in range(len(values)):
            place = np.uint64(values[row] >> shift & mask)
            spare[free[place]] = values[row]
            free[place] += 1
        values, spare = spare, values
