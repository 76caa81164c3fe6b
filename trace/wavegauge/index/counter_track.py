"""One counter or metric of one device, by pixel."""

import numpy as np

from wavegauge.analysis.counters import CounterSet
from wavegauge.arrays import MISSING, Bools, Floats, Ints
from wavegauge.index.events import SortedEvents
from wavegauge.index.levels import Levels
from wavegauge.index.spans import Spans
from wavegauge.model import Trace

_STEPS = 1 << 16


class CounterTrack:
    """A value for each dispatch or, for a series, the mean reading of the CUs that report it."""

    def __init__(self, trace: Trace, counters: CounterSet, device: int, dispatches: Spans, name: str) -> None:
        self.device, self._dispatches, self._origin_ticks = device, dispatches, trace.span_ticks[0]
        self._series: tuple[Levels, Levels] | None = None
        named = trace.counter_series.name.where(lambda text: text.lower() == name.lower())
        if named.any():
            self.name, self.unit = trace.counter_series.name[int(named.argmax())], "per CU and period"
            self._index_series(trace, named & (trace.counter_series.device == device))
            return
        found = counters.values(name)
        self.name, self.unit, self._values, self.flags = found.name, found.unit, found.values, found.flags
        here = found.values[trace.dispatches.device == device]
        self.largest = float(here[np.isfinite(here)].max(initial=0))

    def _index_series(self, trace: Trace, rows: Bools) -> None:
        table = trace.counter_series.take(rows & np.isfinite(trace.counter_series.value))
        starts = np.maximum(table.period_starts(), self._origin_ticks)
        self.largest = float(table.value.max(initial=0))
        self._step = max(1.0, self.largest / _STEPS)
        weights, kind = np.unique(np.rint(table.value / self._step).astype(np.int64), return_inverse=True)
        timeline = SortedEvents.build([(starts, table.time_ticks, kind)], len(weights), trace.span_ticks)
        first = np.zeros_like(weights)
        self._series = Levels.build(timeline, first, weights, 1), Levels.build(timeline, first, first + 1, 1)

    def under(self, edges: Ints) -> tuple[Floats, Bools, Ints]:
        """For each pixel: the value or NaN, whether it is flagged, and the dispatch that it describes."""
        rows = np.full(len(edges) - 1, MISSING)
        if self._series:
            total, count = (levels.means(edges - self._origin_ticks)[:, 0] for levels in self._series)
            return total * self._step / np.where(count > 0, count, np.nan), rows > 0, rows
        for span_row in self._dispatches.rows[:8]:
            rows = np.where(rows == MISSING, span_row.items_under(edges), rows)
        if not len(self._values):
            return np.full(len(rows), np.nan), rows > 0, rows
        return (
            np.where(rows == MISSING, np.nan, self._values[rows]),
            (rows != MISSING) & (self.flags[rows] != 0),
            rows,
        )
