"""Where to look first: at a thread trace's dispatch, or else at the stretch in which kernels run."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from msgspec.structs import replace

from wavegauge.analysis.counters.metrics import has_counters
from wavegauge.arrays import MISSING, Ints
from wavegauge.hardware.capture_commands import is_sampled
from wavegauge.index.traced_waves import LEAST_COVER, traced_dispatch, traced_waves
from wavegauge_viewer.drawing.lane_set import LaneSet
from wavegauge_viewer.drawing.lanes.heat import HeatLane
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Range, Selection, ViewState

_INSTRUCTIONS_IN_VIEW = 30
_WAVES_IN_VIEW = 1.5
_COLUMNS = 200
_WHOLE_SHARE = 0.7
"""Where kernels span this much of the trace, all of it is shown."""
_KEPT_SHARE = 0.8
"""Of the time in which kernels run, what a first view must still show."""
_CUT_BELOW, _SQUEEZE_BELOW = 0.4, 0.3
"""Shares of a view's columns with a kernel in them."""
_LEAST_BUSY_SHARE = 0.02
_COUNTER_LANES = 4
_TELLING_METRICS = (
    *("L2-Fabric Read BW", "L2-Fabric Write BW", "VALU Utilization", "MFMA Utilization"),
    *("Dependency Wait Share", "L2 Cache Hit Rate"),
    *("SIMD Utilization", "Scheduler-Pipe Stall Rate"),
    *("Compute (SM) Throughput", "Memory Throughput", "SM [%]", "Memory [%]", "Achieved Occupancy"),
)


def around_dispatch(runs: AlignedRuns, row: int) -> Range:
    """Frames a dispatch of the first run, or just its recorded waves if they would be lost in it."""
    waves, (start, end) = runs.documents[0].trace.waves, runs.range_of(Selection("dispatches", 0, row))
    mine = waves.dispatch == row
    first, last = (
        float(ticks - runs.zero_ticks[0])
        for ticks in (waves.start_ticks[mine].min(), waves.end_ticks[mine].max())
    )
    is_lost = last - first < LEAST_COVER * (end - start)
    return runs.framing((first, last) if is_lost else (min(first, start), max(last, end)), 0.02)


def around_instruction(runs: AlignedRuns, selection: Selection) -> Range:
    """Gives a range in which single instructions show, unless this one is too long for that."""
    trace, (start, end) = runs.documents[selection.run].trace, runs.range_of(selection)
    wave = trace.instructions.wave[selection.row]
    life_ticks = int(trace.waves.end_ticks[wave] - trace.waves.start_ticks[wave])
    wanted_ticks = min(
        _INSTRUCTIONS_IN_VIEW * traced_waves(trace).ticks_per_instruction, _WAVES_IN_VIEW * life_ticks
    )
    half_ticks = max(wanted_ticks, 1.3 * (end - start)) / 2
    return runs.framing(((start + end) / 2 - half_ticks, (start + end) / 2 + half_ticks), 0)


def traced_keys(lane_set: LaneSet) -> list[str]:
    """Lists the CUs that have wave states."""
    return [
        key
        for lane in lane_set.lanes(ViewState(hidden_kinds=frozenset({"ranks"})))
        if isinstance(lane, HeatLane)
        for key in lane.traced_keys
    ]


def on_traced_dispatch(lane_set: LaneSet, state: ViewState) -> ViewState:
    """Selects and frames the first run's traced dispatch, and opens each run's first CU with states."""
    runs = lane_set.runs
    if not runs.has_timeline or (row := traced_dispatch(runs.documents[0].trace)) is None:
        return state
    selection = Selection("dispatches", 0, row)
    shown = runs.framing_selection(selection, 0.02) if len(runs.documents) > 1 else around_dispatch(runs, row)
    state = lane_set.showing(state, selection)
    heat_maps = (lane for lane in lane_set.lanes(state) if isinstance(lane, HeatLane))
    return replace(
        state,
        selection=selection,
        range_ticks=None if shown == runs.whole else shown,
        open_units=state.open_units | {key for lane in heat_maps for key in lane.traced_keys[:1]},
    )


def first_view(lane_set: LaneSet, state: ViewState) -> ViewState:
    """Gives the view that a capture opens on, in the window and in a picture."""
    runs = lane_set.runs
    if not runs.has_timeline:
        return state
    state = replace(state, counter_lanes=state.counter_lanes or _first_counters(runs.documents[0]))
    if (traced := on_traced_dispatch(lane_set, state)) is not state:
        return traced
    starts, ends = runs.busy
    if not len(starts):
        return state
    starts, ends = _without_outliers(starts, ends)
    if _is_nearly_blank(starts, ends):
        # Squeezing makes room for the outliers too.
        return replace(state, squeeze_idle=True)
    start, end = runs.framing(_with_launches(runs, (float(starts[0]), float(ends[-1]))), 0.02)
    is_most = end - start >= _WHOLE_SHARE * (runs.whole[1] - runs.whole[0])
    return replace(state, range_ticks=None if is_most else (start, end))


def _is_nearly_blank(starts: Ints, ends: Ints) -> bool:
    """Whether kernels are missing from most columns, or are few and each only a sliver."""
    are_slivers = bool((ends - starts).sum() < _LEAST_BUSY_SHARE * (ends[-1] - starts[0]))
    return (are_slivers and len(starts) < 5 * _COLUMNS) or _filled(starts, ends) < _SQUEEZE_BELOW


def _with_launches(runs: AlignedRuns, shown: Range) -> Range:
    """Reaches back to where the host launched the first kernel, if that at most doubles the range."""
    trace, zero = runs.documents[0].trace, runs.zero_ticks[0]
    row = int(np.searchsorted(trace.dispatches.start_ticks, zero + int(shown[0])))
    if row == len(trace.dispatches) or (call := trace.dispatches.launch[row]) == MISSING:
        return shown
    launched = float(trace.host_calls.start_ticks[call] - zero)
    return (launched, shown[1]) if 0 < shown[0] - launched <= shown[1] - shown[0] else shown


def _filled(starts: Ints, ends: Ints) -> float:
    edges = np.linspace(starts[0], ends[-1], _COLUMNS + 1)
    return float(np.mean(np.searchsorted(starts, edges[1:], "right") > np.searchsorted(ends, edges[:-1])))


def _without_outliers(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Cuts busy stretches off at the largest gaps, such as after a warm-up, while little is lost."""
    least_ticks = _KEPT_SHARE * (ends - starts).sum()
    while len(starts) > 1 and _filled(starts, ends) < _CUT_BELOW:
        cut = int((starts[1:] - ends[:-1]).argmax()) + 1
        kept = max(slice(cut), slice(cut, None), key=lambda side: int((ends[side] - starts[side]).sum()))
        is_far_off = starts[cut] - ends[cut - 1] >= (ends[-1] - starts[0]) / 10
        if not is_far_off or (ends[kept] - starts[kept]).sum() < least_ticks:
            break
        starts, ends = starts[kept], ends[kept]
    return starts, ends


def _first_counters(document: Document) -> tuple[str, ...]:
    """Chooses lanes for a counter run: the metrics that say what bounds a kernel, or else any."""
    if not has_counters(document.trace) or len(document.trace.waves) or is_sampled(document.trace):
        return ()

    def with_values(names: Iterable[str]) -> tuple[str, ...]:
        known = filter(document.has_counter, names)
        counted = (name for name in known if (document.counters.values(name).values > 0).any())
        return tuple(islice(counted, _COUNTER_LANES))

    counters = document.counters
    return (
        with_values(_TELLING_METRICS)
        or with_values(counters.counter_names)
        or with_values(counters.metric_names)
    )
