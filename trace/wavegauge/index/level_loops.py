"""The walks over the events of `Levels`. `levels_in_numpy` has their stand-ins, which must agree."""

from typing import Any

import numpy as np

from wavegauge.arrays import Floats, Ints
from wavegauge.arrays.compiled import compiled
from wavegauge.index import levels_in_numpy as in_numpy

BEFORE_ALL = -(2**62)
_LARGEST = 2**31 - 1

# The loops index with unsigned numbers, which spares Numba its test for negative ones.


@compiled(stand_in=in_numpy.fill_checkpoints)
def fill_checkpoints(
    ticks: Ints,
    codes: Any,
    series: Any,
    weight: Ints,
    positions: Ints,
    times: Ints,
    level: Ints,
    moment: Ints,
) -> None:
    at, end, one = np.uint64(0), np.uint64(len(ticks)), np.uint64(1)
    for block in range(1, len(times)):
        for s in range(level.shape[1]):
            level[block, s] = level[block - 1, s]
            moment[block, s] = moment[block - 1, s]
        now, total, time = level[block], moment[block], times[block]
        if level.shape[1] == 1:  # Sums in registers are twice as quick.
            change = shift = np.int64(0)
            while at < end and ticks[at] <= time:
                change, shift = change + weight[codes[at]], shift + weight[codes[at]] * ticks[at]
                at += one
            now[0] += change
            total[0] += shift
        while at < end and ticks[at] <= time:
            own, ticks_at, signed = series[codes[at]], ticks[at], weight[codes[at]]
            now[own] += signed
            total[own] += signed * ticks_at
            at += one
        positions[block] = at


@compiled(stand_in=in_numpy.widen_to_block_extremes)
def widen_to_block_extremes(
    ticks: Ints, codes: Any, weight: Ints, positions: Ints, lows: Ints, highs: Ints
) -> None:
    """For a single series, whose level at each block's start is in `lows` and `highs`."""
    one = np.uint64(1)
    for block in range(len(lows)):
        level = low = high = first = np.int64(lows[block])
        # The last level is the next block's, and one between two events at one instant was never held.
        for at in range(np.uint64(positions[block]), np.uint64(positions[block + 1] - 1)):
            level += weight[codes[at]]
            held = level if ticks[at] != ticks[np.uint64(at) + one] else first
            low, high = min(low, held), max(high, held)
        lows[block], highs[block] = low, high


@compiled(stand_in=in_numpy.means)
def means(
    ticks: Ints,
    codes: Any,
    series: Any,
    weight: Ints,
    positions: Ints,
    times: Ints,
    levels: Ints,
    moments: Ints,
    edges: Ints,
    checkpoints: Ints,
    scale: float,
    running: bool,
    out: Floats,
) -> None:
    count, end, one = levels.shape[1], np.uint64(len(ticks)), np.uint64(1)
    level, moment, integral = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64)
    at, reached = np.uint64(0), BEFORE_ALL
    for edge in range(len(edges)):
        time, block = edges[edge], checkpoints[edge]
        if block + 1 < len(times) and times[block + 1] - time < time - max(times[block], reached):
            block += 1
        if times[block] > reached:
            at = np.uint64(positions[block])
            for s in range(count):
                level[s] = levels[block, s]
                moment[s] = moments[block, s]
        while at < end and ticks[at] <= time:
            level[series[codes[at]]] += weight[codes[at]]
            moment[series[codes[at]]] += weight[codes[at]] * ticks[at]
            at += one
        while at > 0 and ticks[at - one] > time:
            at -= one
            level[series[codes[at]]] -= weight[codes[at]]
            moment[series[codes[at]]] -= weight[codes[at]] * ticks[at]
        share = scale / (time - reached) if edge else 0.0
        row, reached = out[max(edge - 1, 0)], time
        now = 0
        for s in range(count):
            now = (now if running else 0) + level[s] * time - moment[s]
            row[s] = (now - integral[s]) * share
            integral[s] = now


@compiled(stand_in=in_numpy.extremes)
def extremes(  # noqa: C901  # Numba would not inline the parts, and this runs in every frame.
    ticks: Ints,
    codes: Any,
    series: Any,
    weight: Ints,
    positions: Ints,
    times: Ints,
    levels: Ints,
    block_lows: Ints,
    block_highs: Ints,
    edges: Ints,
    checkpoints: Ints,
    lows: Ints,
    highs: Ints,
) -> None:
    count, end, one = levels.shape[1], np.uint64(len(ticks)), np.uint64(1)
    level, changed = np.zeros(count, np.int32), np.zeros(count, np.int64)
    at = np.uint64(positions[checkpoints[0]])
    for s in range(count):
        level[s] = levels[checkpoints[0], s]
    for pixel in range(len(edges) - 1):
        while at < end and ticks[at] <= edges[pixel]:
            level[series[codes[at]]] += weight[codes[at]]
            at += one
        low, high = lows[pixel], highs[pixel]
        for s in range(count):
            low[s], high[s], changed[s] = level[s], level[s], -1
        # The whole blocks in the pixel, with a walk before them and a walk after.
        first, last = checkpoints[pixel] + 1, min(checkpoints[pixel + 1], len(block_lows))
        for part in range(2):
            stop = times[first] + 1 if first < last and not part else edges[pixel + 1]
            while at < end and ticks[at] < stop:
                mine = series[codes[at]]
                # A level between two events at one instant was never held.
                if changed[mine] != ticks[at]:
                    low[mine], high[mine] = min(low[mine], level[mine]), max(high[mine], level[mine])
                    changed[mine] = ticks[at]
                level[mine] += weight[codes[at]]
                at += one
            if first >= last or part:
                break
            if count == 1:
                least, most = np.int32(_LARGEST), np.int32(0)
                flat_lows, flat_highs = (
                    block_lows[first:last].reshape(-1),
                    block_highs[first:last].reshape(-1),
                )
                for i in range(last - first):
                    least, most = min(least, flat_lows[i]), max(most, flat_highs[i])
                low[0], high[0] = min(low[0], least), max(high[0], most)
            for block in range(first, last if count > 1 else first):
                for s in range(count):
                    low[s], high[s] = min(low[s], block_lows[block, s]), max(high[s], block_highs[block, s])
            at = np.uint64(positions[last])
            for s in range(count):
                level[s] = levels[last, s]
        # After a checkpoint right on the edge, the level already belongs to the next pixel.
        if first >= last or times[last] < edges[pixel + 1]:
            for s in range(count):
                low[s], high[s] = min(low[s], level[s]), max(high[s], level[s])
