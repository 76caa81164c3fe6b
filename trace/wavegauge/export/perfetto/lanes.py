"""Which slices may share a Perfetto track.

An END closes the newest open slice of its track, so two slices that partly overlap there both load with
wrong times, silently. Tracks with one name are merged and stacked afresh on load, so any lanes will do.
"""

from itertools import pairwise

import numpy as np

from wavegauge.arrays import MISSING, Bools, Ints, spread
from wavegauge.arrays.compiled import compiled

MAX_DEPTH = 200
"""The trace processor leaves slices open past a depth of 512."""
_WORTH_COMPILING_ROWS = 500_000


def side_by_side(starts: Ints, ends: Ints, bounds: Ints) -> tuple[Ints, Ints]:
    """A lane for each slice, so that none overlap in a lane; and how many lanes each group takes.

    Groups lie between `bounds`, each in order of start and with lanes of its own. Lanes are reused in the
    order in which they fall free, which unlike `intervals.pack` needs no loop over the slices.
    """
    # An instant holds its lane for a tick, so that every slice ends after it starts.
    ends = np.maximum(ends, starts + 1)
    earlier, counts = np.arange(len(starts)), np.zeros(len(bounds) - 1, np.int64)
    started = earlier + 1
    for group, (first, last) in enumerate(pairwise(bounds.tolist())):
        mine = ends[first:last]
        by_end = mine.argsort()
        open_at_start = started[: last - first] - mine[by_end].searchsorted(starts[first:last], "right")
        counts[group] = count = open_at_start[open_at_start.argmax()]
        earlier[first + count : last] = by_end[:-count] + first
    # Each slice points at an earlier one of its lane; halving the chains leads all to their first.
    lanes = np.full(len(starts), MISSING)
    group_of_lane, lane_in_group = spread(counts)
    lanes[bounds[group_of_lane] + lane_in_group] = np.arange(len(group_of_lane))
    while ((further := earlier.take(earlier)) != earlier).any():
        earlier = further
    return lanes.take(earlier), counts


def nesting(starts: Ints, ends: Ints) -> Bools:
    """For slices in order of start, the outer first: those that form a call stack, and so can share."""
    if (starts[1:] >= ends[:-1]).all():
        return np.ones(len(starts), np.bool_)
    loop = _nesting_compiled if len(starts) > _WORTH_COMPILING_ROWS else _nesting
    return loop(np.array(starts, np.int64), np.array(ends, np.int64))


def closing_order(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """For slices that nest: how many ENDs follow each BEGIN, and the times of all ENDs in that order."""
    after = np.maximum(np.searchsorted(starts, ends, "left") - 1, np.arange(len(starts)))
    return np.bincount(after, minlength=len(starts)), ends[np.lexsort((ends, after))]


def _nesting(starts: Ints, ends: Ints) -> Bools:
    fits = np.zeros(len(starts), np.bool_)
    open_ends = [ends[0]][:0]  # Numba needs to see the type of an empty list.
    for row in range(len(starts)):
        while open_ends and open_ends[-1] <= starts[row]:
            open_ends.pop()
        if not open_ends or (ends[row] <= open_ends[-1] and len(open_ends) < MAX_DEPTH):
            fits[row] = True
            open_ends.append(ends[row])
    return fits


_nesting_compiled = compiled()(_nesting)
