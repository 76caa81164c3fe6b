"""The states and instructions of traced waves, indexed so that drawing them costs its pixels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wavegauge.arrays import MISSING, Bools, Floats, Ints, spread, union
from wavegauge.index.events import SortedEvents
from wavegauge.index.levels import Levels
from wavegauge.index.spans import SpanRow
from wavegauge.model import Trace, once_per_trace
from wavegauge.model.code_tables import WaveState

STATES = (WaveState.EXEC, WaveState.STALL, WaveState.WAIT, WaveState.IDLE)
"""As they are stacked, from the bottom."""
LAYERS = len(STATES) + 1
"""The last is for waves whose states were not recorded."""
LEAST_COVER = 0.3
"""What covers less of a view than this is lost in it."""


class TracedWaves:
    """`waves` are rows of the trace's waves, and records are rows of its states or instructions."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._state_bounds = _bounds(trace.wave_states.wave, len(trace.waves))
        self._instruction_bounds = _bounds(trace.instructions.wave, len(trace.waves))
        self.is_traced: Bools = np.diff(self._state_bounds) > 0
        self.waves: Ints = np.flatnonzero(self.is_traced)

    def states_of(self, waves: Ints) -> Ints:
        return _records(self._state_bounds, waves)

    def instructions_of(self, waves: Ints) -> Ints:
        return _records(self._instruction_bounds, waves)

    def state_at(self, wave: int, ticks: int) -> int:
        return _record_at(self._state_bounds, self.trace.wave_states.start_ticks, wave, ticks)

    def instruction_at(self, wave: int, ticks: int) -> int:
        """Gives the last that the wave had begun by then, or MISSING."""
        return _record_at(self._instruction_bounds, self.trace.instructions.start_ticks, wave, ticks)

    def instruction_row(self, waves: Ints) -> SpanRow:
        """Lays out what waves executed one after another. An instruction ends where the next begins."""
        records, table = self.instructions_of(waves), self.trace.instructions
        starts = table.start_ticks[records]
        ends = np.maximum(table.end_ticks[records], starts + 1)
        ends[:-1] = np.minimum(ends[:-1], starts[1:])
        return SpanRow(starts[ends > starts], ends[ends > starts], records[ends > starts])

    def executions(self, code_rows: Sequence[int], waves: Ints | None = None) -> Ints:
        """Gives the records of these rows of the code, in order of time."""
        table = self.trace.instructions
        wanted = np.zeros(len(self.trace.code) + 1, np.bool_)
        wanted[list(code_rows)] = True
        if waves is None:
            records = np.flatnonzero(wanted[table.code])
        else:
            records = self.instructions_of(waves)
            records = records[wanted[table.code[records]]]
        return records[np.argsort(table.start_ticks[records], kind="stable")]

    def stretches(self, records: Ints) -> SpanRow:
        """Finds when any of these instructions runs."""
        starts, ends = (
            self.trace.instructions.start_ticks[records],
            self.trace.instructions.end_ticks[records],
        )
        starts, ends = union(starts, np.maximum(ends, starts + 1))
        return SpanRow(starts, ends, np.arange(len(starts)))

    @cached_property
    def ticks_per_instruction(self) -> float:
        """How far apart a wave's instructions are, on average; 0 where there are none."""
        waves, count = self.trace.waves, len(self.trace.instructions)
        return (
            float((waves.end_ticks[self.waves] - waves.start_ticks[self.waves]).sum()) / count
            if count
            else 0.0
        )


class StateLevels:
    """How many waves of each group are in each state, over time."""

    def __init__(self, traced: TracedWaves, groups: Sequence[Ints]) -> None:
        trace, count = traced.trace, len(groups) * LAYERS
        layer_of = np.full(256, len(STATES))
        layer_of[list(STATES)] = range(len(STATES))
        parts = []
        for number, waves in enumerate(groups):
            states, others = trace.wave_states.take(traced.states_of(waves)), waves[~traced.is_traced[waves]]
            parts.append((states.start_ticks, states.end_ticks, number * LAYERS + layer_of[states.state]))
            layers = np.full(len(others), number * LAYERS + len(STATES))
            parts.append((trace.waves.start_ticks[others], trace.waves.end_ticks[others], layers))
        events = SortedEvents.build(parts, count, trace.span_ticks)
        self._levels = Levels.build(events, np.arange(count), np.ones(count, np.int64), count)
        self._origin_ticks = trace.span_ticks[0]

    def means(self, edges: Ints) -> Floats:
        """Gives mean waves as [column, group × LAYERS + layer]."""
        return self._levels.means(edges - self._origin_ticks)


@once_per_trace
def traced_waves(trace: Trace) -> TracedWaves:
    return TracedWaves(trace)


def traced_dispatch(trace: Trace) -> int | None:
    """Finds the row of the dispatch that a thread trace was taken for.

    None where there is no thread trace, or where it has no states and its waves fill the timeline anyway.
    """
    waves, table = trace.waves, trace.dispatches
    if len(trace.wave_states):
        chosen = waves.take(traced_waves(trace).waves)
    elif len(waves) and waves.se_start_cycles[0] != MISSING:
        chosen = waves
    else:
        return None
    chosen = chosen.take(chosen.dispatch != MISSING)
    if not len(chosen):
        return None
    times = np.bincount(chosen.dispatch, chosen.end_ticks - chosen.start_ticks + 1)
    rows, (first, last) = np.flatnonzero(times), trace.span_ticks
    covered_ticks = (table.end_ticks[rows] - table.start_ticks[rows]).sum()
    if not len(trace.wave_states) and covered_ticks >= LEAST_COVER * (last - first):
        return None
    return int(times.argmax())


def _bounds(wave: Ints, count: int) -> Ints:
    """Gives where each wave's records begin, and where the last one's end."""
    return np.append(0, np.cumsum(np.bincount(wave, minlength=count)))


def _records(bounds: Ints, waves: Ints) -> Ints:
    owner, rank = spread(bounds[waves + 1] - bounds[waves])
    return bounds[waves][owner] + rank


def _record_at(bounds: Ints, starts: Ints, wave: int, ticks: int) -> int:
    begun = int(np.searchsorted(starts[bounds[wave] : bounds[wave + 1]], ticks, "right"))
    return int(bounds[wave]) + begun - 1 if begun else MISSING
