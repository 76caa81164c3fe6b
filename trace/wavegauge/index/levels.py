"""Exact means and extremes of step functions over any pixel edges.

A series' level is the summed weight of its open intervals. With L(t) that level and B(t) the sum of
weight × time over its starts less its ends, the running integral is F(t) = L(t) × t - B(t), and the mean
over a pixel [a, b) is (F(b) - F(a)) / (b - a). L and B are stored every few hundred events, so an edge
costs a short walk from the nearest checkpoint, however long the trace and however its events cluster.
B may wrap around int64; differences of F are exact all the same.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wavegauge.columns import Floats, Ints
from wavegauge.compiled import compiled
from wavegauge.index.timeline import Timeline

_CHECKPOINT_BYTES = 320 << 20
_MIN_STRIDE = 128
_LARGEST = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Levels:
    """Several step functions over one timeline. Edges count from its origin, and rise strictly."""

    timeline: Timeline
    series: Ints
    """For each code."""
    weight: Ints
    """For each code; negative at an end."""
    positions: Ints
    """The event before which each checkpoint stands. Events at one instant are never parted."""
    level: Ints
    moment: Ints

    @classmethod
    def build(
        cls,
        timeline: Timeline,
        series_of_kind: Ints,
        weight_of_kind: Ints,
        count: int,
        stride: int | None = None,
    ) -> Self:
        ticks = timeline.ticks
        stride = stride or max(_MIN_STRIDE, count, len(ticks) * count * 12 // _CHECKPOINT_BYTES)
        inner = np.searchsorted(ticks, ticks[::stride])
        positions = np.unique(np.concatenate([[0], inner, [len(ticks)]])).astype(np.int64)
        series = np.repeat(series_of_kind, 2).astype(np.int32)
        weight = np.stack([-weight_of_kind, weight_of_kind], axis=1).ravel().astype(np.int32)
        level, moment = (
            np.zeros((len(positions), count), np.int32),
            np.zeros((len(positions), count), np.int64),
        )
        _fill_checkpoints(ticks, timeline.codes, series, weight, positions, level, moment)
        return cls(timeline, series, weight, positions, level, moment)

    @property
    def count(self) -> int:
        return int(self.level.shape[1])

    def means(self, edges: Ints) -> Floats:
        """The mean level in each pixel, as [pixel, series]."""
        out = np.empty((len(edges) - 1, self.count), np.float32)
        before = np.searchsorted(self.timeline.ticks, edges, "right")
        checkpoints = np.searchsorted(self.positions, before, "right") - 1
        _means(*self._events, self.positions, self.level, self.moment, edges, before, checkpoints, out)
        return out

    def extreme(self, edges: Ints, *, highest: bool) -> Ints:
        """The highest or lowest level that is held for any time in each pixel, as [pixel, series]."""
        out = np.empty((len(edges) - 1, self.count), np.int32)
        firsts = np.searchsorted(self.timeline.ticks, edges[:-1], "right")
        lasts = np.searchsorted(self.timeline.ticks, edges[1:], "left")
        checkpoints = np.searchsorted(self.positions, firsts, "right") - 1
        blocks, sign = (self._highest, 1) if highest else (self._lowest, -1)
        _extreme(*self._events, self.positions, self.level, blocks, sign, firsts, lasts, checkpoints, out)
        return out if highest else -out

    @property
    def _events(self) -> tuple[Ints, Ints, Ints, Ints]:
        return self.timeline.ticks, self.timeline.codes, self.series, self.weight  # type: ignore[return-value]

    @cached_property
    def _highest(self) -> Ints:
        return self._blocks(1)

    @cached_property
    def _lowest(self) -> Ints:
        return self._blocks(-1)

    def _blocks(self, sign: int) -> Ints:
        """The most of sign × level from each checkpoint to the next."""
        out = np.empty((len(self.positions) - 1, self.count), np.int32)
        rows = np.arange(len(out))
        firsts, lasts = self.positions[:-1], self.positions[1:]
        _extreme(*self._events, self.positions, self.level, out[:0], sign, firsts, lasts, rows, out)
        return out


@compiled()
def _fill_checkpoints(
    ticks: Ints, codes: np.ndarray, series: Ints, weight: Ints, positions: Ints, level: Ints, moment: Ints
) -> None:
    for block in range(1, len(positions)):
        now, total = level[block], moment[block]
        for s in range(len(now)):
            now[s] = level[block - 1, s]
            total[s] = moment[block - 1, s]
        for event in range(positions[block - 1], positions[block]):
            code = codes[event]
            now[series[code]] += weight[code]
            total[series[code]] += weight[code] * ticks[event]


@compiled()
def _means(
    ticks: Ints,
    codes: Ints,
    series: Ints,
    weight: Ints,
    positions: Ints,
    levels: Ints,
    moments: Ints,
    edges: Ints,
    before: Ints,
    checkpoints: Ints,
    out: Floats,
) -> None:
    count = levels.shape[1]
    level, moment, integral = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64)
    at = 0
    for edge in range(len(edges)):
        wanted, block = before[edge], checkpoints[edge]
        if block + 1 < len(positions) and positions[block + 1] - wanted < wanted - positions[block]:
            block += 1
        if abs(positions[block] - wanted) + count // 4 < wanted - at:
            at = positions[block]
            for s in range(count):
                level[s] = levels[block, s]
                moment[s] = moments[block, s]
        direction = 1 if wanted >= at else -1
        # Unsigned indices spare Numba its test for negative ones, in the hottest loop of a frame.
        for event in range(np.uint64(min(at, wanted)), np.uint64(max(at, wanted))):
            code = codes[event]
            mine, change = np.uint32(series[code]), weight[code] * direction
            level[mine] += change
            moment[mine] += change * ticks[event]
        at = wanted
        time = edges[edge]
        share = 1.0 / (time - edges[edge - 1]) if edge else 0.0
        row = out[max(edge - 1, 0)]
        for s in range(count):
            now = level[s] * time - moment[s]
            row[s] = (now - integral[s]) * share
            integral[s] = now


@compiled()
def _extreme(
    ticks: Ints,
    codes: Ints,
    series: Ints,
    weight: Ints,
    positions: Ints,
    levels: Ints,
    blocks: Ints,
    sign: int,
    firsts: Ints,
    lasts: Ints,
    checkpoints: Ints,
    out: Ints,
) -> None:
    count = levels.shape[1]
    level, changed = np.zeros(count, np.int32), np.zeros(count, np.int64)
    at = 0
    for pixel in range(len(firsts)):
        block, best = checkpoints[pixel], out[pixel]
        if positions[block] > at:
            at = positions[block]
            for s in range(count):
                level[s] = levels[block, s]
        for event in range(at, firsts[pixel]):
            level[series[codes[event]]] += weight[codes[event]]
        at = firsts[pixel]
        for s in range(count):
            best[s], changed[s] = -_LARGEST, -1
        while at < lasts[pixel]:
            whole = block
            while at == positions[block] and whole < len(blocks) and positions[whole + 1] <= lasts[pixel]:
                for s in range(count):
                    best[s] = max(best[s], blocks[whole, s])
                whole += 1
            if whole > block:
                block, at = whole, positions[whole]
                for s in range(count):
                    level[s] = levels[block, s]
                continue
            stop = min(lasts[pixel], positions[block + 1])
            for event in range(at, stop):
                mine = series[codes[event]]
                # A level between two events at one instant was never held.
                if changed[mine] != ticks[event]:
                    best[mine] = max(best[mine], sign * level[mine])
                    changed[mine] = ticks[event]
                level[mine] += weight[codes[event]]
            at, block = stop, block + 1
        for s in range(count):
            best[s] = max(best[s], sign * level[s])
