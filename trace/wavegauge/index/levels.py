"""Exact means and extremes of step functions over any pixel edges.

A series' level is the summed weight of its open intervals. With L(t) that level and B(t) the sum of
weight × time over its starts less its ends, the running integral is F(t) = L(t) × t - B(t), and the mean
over a pixel [a, b) is (F(b) - F(a)) / (b - a). L and B are stored every few hundred events, so an edge
costs a short walk from the nearest checkpoint, however long the trace and however its events cluster.
B may wrap around int64; differences of F are exact all the same.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wavegauge.arrays import Floats, Ints
from wavegauge.index import level_loops
from wavegauge.index.events import SortedEvents

_CHECKPOINT_BYTES = 256 << 20
_MIN_STRIDE = 128
_ENOUGH_CHECKPOINTS = 8192


@dataclass(frozen=True, eq=False)
class Levels:
    """Several step functions over one timeline. Edges count from its origin, and rise strictly."""

    timeline: SortedEvents
    series: NDArray[np.uint32]
    """For each code."""
    weight: Ints
    """For each code; negative at an end."""
    positions: Ints
    """The event before which each checkpoint stands. Events at one instant are never parted."""
    times: Ints
    """From when each checkpoint holds: the time of the event before it."""
    level: Ints
    moment: Ints

    @classmethod
    def build(
        cls,
        timeline: SortedEvents,
        series_of_kind: Ints,
        weight_of_kind: Ints,
        count: int,
        stride: int | None = None,
    ) -> Self:
        ticks = timeline.ticks
        # Many series have large checkpoints, which take two bytes an event once there are many of them.
        sparse = max(
            min(6 * count, len(ticks) // _ENOUGH_CHECKPOINTS), len(ticks) * count * 12 // _CHECKPOINT_BYTES
        )
        stride = stride or max(_MIN_STRIDE, 32 * min(count, 16), count, sparse)
        times = np.concatenate([[level_loops.BEFORE_ALL], ticks[stride - 1 :: stride], ticks[-1:]])
        times = times[np.append(True, np.diff(times) > 0)]
        series = np.repeat(series_of_kind, 2).astype(np.uint32)
        weight = np.stack([-weight_of_kind, weight_of_kind], axis=1).ravel().astype(np.int32)
        positions = np.zeros(len(times), np.int64)
        level, moment = np.zeros((len(times), count), np.int32), np.zeros((len(times), count), np.int64)
        fill = level_loops.fill_checkpoints.for_rows(len(ticks) // 2)
        fill(ticks, timeline.codes, series, weight, positions, times, level, moment)
        return cls(timeline, series, weight, positions, times, level, moment)

    @property
    def count(self) -> int:
        return int(self.level.shape[1])

    def means(self, edges: Ints, scale: float = 1.0, *, running: bool = False) -> Floats:
        """The mean level in each pixel, as [pixel, series]. With `running`, series add up in turn."""
        out = np.empty((len(edges) - 1, self.count), np.float32)
        level_loops.means.for_rows(self._intervals)(
            *self._arrays,
            self.moment,
            edges,
            self.times.searchsorted(edges, "right") - 1,
            scale,
            running,
            out,
        )
        return out

    def extremes(self, edges: Ints) -> tuple[Ints, Ints]:
        """The lowest and the highest level that is held for any time in each pixel, as [pixel, series]."""
        return self._extremes(edges, *self.block_extremes)

    @cached_property
    def block_extremes(self) -> tuple[Ints, Ints]:
        """From each checkpoint to the next."""
        if self.count > 1:
            none = np.zeros((0, self.count), np.int32)
            return self._extremes(self.times, none, none)
        lows, highs = self.level[:-1].copy(), self.level[:-1].copy()
        widen = level_loops.widen_to_block_extremes.for_rows(self._intervals)
        widen(self.timeline.ticks, self.timeline.codes, self.weight, self.positions, lows[:, 0], highs[:, 0])
        return lows, highs

    def _extremes(self, edges: Ints, block_lows: Ints, block_highs: Ints) -> tuple[Ints, Ints]:
        lows, highs = (np.empty((len(edges) - 1, self.count), np.int32) for _ in range(2))
        checkpoints = self.times.searchsorted(edges, "right") - 1
        level_loops.extremes.for_rows(self._intervals)(
            *self._arrays, block_lows, block_highs, edges, checkpoints, lows, highs
        )
        return lows, highs

    @property
    def _intervals(self) -> int:
        return len(self.timeline.ticks) // 2

    @property
    def _arrays(self) -> tuple[Any, Any, Any, Ints, Ints, Ints, Ints]:
        timeline = self.timeline
        return (
            timeline.ticks,
            timeline.codes,
            self.series,
            self.weight,
            self.positions,
            self.times,
            self.level,
        )
