"""Half-open integer intervals, given as an array of starts and an array of ends."""

import heapq

import numpy as np

from wavegauge.columns import Ints
from wavegauge.compiled import compiled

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
    """The uncovered stretches between the first start and the last end."""
    busy_starts, busy_ends = union(starts, ends)
    return busy_ends[:-1], busy_starts[1:]


def steps(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """(times, levels): how many intervals are open from each time until the next. The last level is 0."""
    origin = starts.min() if len(starts) else 0
    # The lowest bit tells a start from an end, so that one plain sort does.
    keys = np.concatenate([(starts - origin) << 1 | 1, (ends - origin) << 1])
    keys.sort()
    times, levels = keys >> 1, np.cumsum((keys & 1) * 2 - 1)
    last_at_time = np.flatnonzero(np.append(times[1:] != times[:-1], True)[: len(times)])
    times, levels = times[last_at_time] + origin, levels[last_at_time]
    changes = np.diff(levels, prepend=0) != 0
    return times[changes], levels[changes]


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
