"""Half-open integer intervals, given as an array of starts and an array of ends."""

import heapq
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wavegauge.arrays.columns import Bools, Floats, Ints
from wavegauge.arrays.compiled import compiled
from wavegauge.arrays.joins import spread

NEVER = np.iinfo(np.int64).max
_WORTH_COMPILING_ROWS = 100_000


def union(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The stretches covered, in order. Intervals that touch or overlap merge."""
    if not len(starts):
        return starts, ends
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    breaks = starts[1:] > reach[:-1]
    return starts[np.append(True, breaks)], reach[np.append(breaks, True)]


def holes(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """For intervals in order of start: the rows just before and just after each uncovered stretch."""
    furthest = furthest_so_far(ends)[:-1]
    after = np.flatnonzero(starts[1:] > ends[furthest]) + 1
    return furthest[after - 1], after


def steps(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """(times, levels): how many intervals are open from each time until the next. The last level is 0."""
    if not (count := len(starts)):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    first, last = min(starts.min(), ends.min()), max(starts.max(), ends.max())
    # The lowest bit tells a start from an end, so that one plain sort does. Narrow keys halve its time.
    is_narrow = max(int(last) - int(first), count) < 1 << 30
    keys: Ints = np.empty(2 * count, np.int32 if is_narrow else np.int64)
    np.subtract(starts, first, out=keys[:count], casting="unsafe")
    np.subtract(ends, first, out=keys[count:], casting="unsafe")
    keys <<= 1
    keys[:count] |= 1
    keys.sort()
    levels = keys & 1
    levels <<= 1
    levels -= 1
    np.cumsum(levels, out=levels)
    keys >>= 1
    last_at_time = np.flatnonzero(np.append(keys[1:] != keys[:-1], True))
    levels = levels.take(last_at_time)
    changes = np.flatnonzero(np.append(levels[0] != 0, levels[1:] != levels[:-1]))
    times = np.add(keys.take(last_at_time.take(changes)), first, dtype=np.int64)
    return times, levels.take(changes).astype(np.int64, copy=False)


def peak(starts: Ints, ends: Ints) -> int:
    """The most intervals open at once."""
    starts = np.sort(starts)
    open_at_start = np.arange(1, len(starts) + 1) - np.searchsorted(np.sort(ends), starts, "right")
    return int(open_at_start.max(initial=0))


def pack(starts: Ints, ends: Ints) -> Ints:
    """For intervals in order of start, the lowest lane that is free when each one starts."""
    if (starts[1:] >= ends[:-1]).all():
        return np.zeros(len(starts), np.int32)
    loop = _pack_compiled if len(starts) > _WORTH_COMPILING_ROWS else _pack
    return loop(np.array(starts, np.int64), np.array(ends, np.int64))


def _pack(starts: Ints, ends: Ints) -> Ints:
    lanes = np.zeros(len(starts), np.int32)
    busy = [(ends[0], 0)]
    free = [0][:0]  # Numba needs to see the type of an empty list.
    for row in range(1, len(starts)):
        while busy and busy[0][0] <= starts[row]:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free) if free else len(busy)
        lanes[row] = lane
        heapq.heappush(busy, (ends[row], lane))
    return lanes


_pack_compiled = compiled()(_pack)


def sorted_distinct(values: Ints) -> Ints:
    """As `np.unique`, which would hash them and is slower for many."""
    values = np.sort(values)
    is_first: Bools = np.append(True, values[1:] != values[:-1])[: len(values)]
    return values[is_first]


def step_sums(starts: Ints, ends: Ints, values: Floats) -> tuple[Ints, Floats]:
    """(times, sums): for each row of `values`, its sum over the intervals open from each time to the next."""
    times = sorted_distinct(np.concatenate([starts, ends]))
    opens, closes = np.searchsorted(times, starts), np.searchsorted(times, ends)
    sums = np.empty((len(values), len(times)))
    for total, mine in zip(sums, values, strict=True):
        np.cumsum(np.bincount(opens, mine, len(times)) - np.bincount(closes, mine, len(times)), out=total)
    return times, np.maximum(sums, 0, out=sums)


def running_areas(times: Ints, levels: Floats) -> Floats:
    """The integral of each row of `levels` up to each time."""
    areas = np.zeros_like(levels)
    np.cumsum(levels[:, :-1] * np.diff(times), axis=1, out=areas[:, 1:])
    return areas


def areas_within(times: Ints, levels: Floats, starts: Ints, ends: Ints) -> Floats:
    """The integral over each interval of each row of `levels`, which hold from one of `times` to the next."""
    areas = running_areas(times, levels)

    def up_to(edges: Ints) -> Floats:
        edges = edges.clip(times[0], times[-1])
        step = np.searchsorted(times, edges, "right") - 1
        return np.asarray(areas[:, step] + levels[:, step] * (edges - times[step]))

    return up_to(ends) - up_to(starts) if len(times) else np.zeros((len(levels), len(starts)))


def neighbours(starts: Ints, ends: Ints, values: Floats) -> Floats:
    """For each interval and row of `values`: the sum over the other intervals, averaged over its own time."""
    means: Floats = areas_within(*step_sums(starts, ends, values), starts, ends) / np.maximum(
        ends - starts, 1
    )
    return np.maximum(means - values, 0)


def overlapped(starts: Ints, ends: Ints, devices: Ints) -> Bools:
    """The intervals that share time with another on their device."""
    found = np.zeros(len(starts), np.bool_)
    for device in np.unique(devices):
        rows = np.flatnonzero((devices == device) & (ends > starts))
        rows = rows[np.argsort(starts[rows], kind="stable")]
        found[rows[1:]] = starts[rows[1:]] < np.maximum.accumulate(ends[rows])[:-1]
        found[rows[:-1]] |= ends[rows[:-1]] > starts[rows[1:]]
    return found


def overlapping(starts: Ints, ends: Ints, start_ticks: int, end_ticks: int) -> Bools:
    """The intervals that have some time in the range, and the instants that lie in it."""
    return (starts < end_ticks) & ((ends > start_ticks) | (starts >= start_ticks))


@dataclass(frozen=True, eq=False)
class TimeSet:
    """Stretches that are in order and do not overlap."""

    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, starts: Ints, ends: Ints, where: Bools | bool = True) -> Self:
        keep = (ends > starts) & where
        return cls(starts[keep], ends[keep])

    @classmethod
    def covering(cls, starts: Ints, ends: Ints) -> Self:
        """The time that any of these intervals covers."""
        return cls.of(*union(starts, ends))

    def __len__(self) -> int:
        return len(self.starts)

    def __and__(self, other: "TimeSet") -> "TimeSet":
        few, many = sorted((self, other), key=len)
        if not len(few):
            return few
        first = np.searchsorted(many.ends, few.starts, "right")
        counts = np.searchsorted(many.starts, few.ends) - first
        mine, step = spread(counts)
        its = first[mine] + step
        return TimeSet.of(
            np.maximum(few.starts[mine], many.starts[its]), np.minimum(few.ends[mine], many.ends[its])
        )

    def __sub__(self, other: "TimeSet") -> "TimeSet":
        return self & TimeSet.of(np.append(-NEVER, other.ends), np.append(other.starts, NEVER))

    def ticks_within(self, starts: Ints, ends: Ints) -> Ints:
        """How much of each stretch is in the set."""
        if not len(self):
            return np.zeros(len(starts), np.int64)
        return self._ticks_before(ends) - self._ticks_before(starts)

    def _ticks_before(self, times: Ints) -> Ints:
        last = np.maximum(np.searchsorted(self.starts, times, "right") - 1, 0)
        ends = self.ends[last]
        still_to_come: Ints = ends - times.clip(self.starts[last], ends)
        return self._running_ticks[last] - still_to_come

    @cached_property
    def _running_ticks(self) -> Ints:
        return np.cumsum(self.ends - self.starts)


def furthest_so_far(ends: Ints) -> Ints:
    """For each position, the one up to it that has the latest end."""
    return np.maximum.accumulate(np.where(ends == np.maximum.accumulate(ends), np.arange(len(ends)), 0))


def area_after(times: Ints, edges: Ints) -> Floats:
    """For each even step between `edges`, the sum over `times` of the part of the step after it."""
    times = np.clip(times, edges[0], edges[-1])
    step = np.minimum((times - edges[0]) // (edges[1] - edges[0]), len(edges) - 2)
    counts = np.bincount(step, minlength=len(edges) - 1)
    inside = np.bincount(step, edges[step + 1] - times, len(counts))
    area: Floats = inside + (np.cumsum(counts) - counts) * np.diff(edges).astype(float)
    return area
