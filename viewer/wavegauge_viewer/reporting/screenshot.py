"""From the options of `shot` to a picture."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from wavegauge.analysis.hotspots.wording import summary
from wavegauge.arrays import Ints, overlapping
from wavegauge.errors import WavegaugeError
from wavegauge.export.outputs import whole_output
from wavegauge.model import Trace
from wavegauge.model.focus import dispatches_with_id, focus_on, only_rank
from wavegauge.model.ranges import parse_range
from wavegauge.model.steps import find_steps
from wavegauge.text.kernel_names import matching_kernels
from wavegauge_viewer.drawing.charts import ChannelMap, Chart, StallBars
from wavegauge_viewer.drawing.code_chart import CodeChart
from wavegauge_viewer.drawing.first_view import first_view, on_traced_dispatch
from wavegauge_viewer.drawing.lane_set import LaneSet
from wavegauge_viewer.drawing.lanes.heat import HeatLane
from wavegauge_viewer.drawing.picture import Picture
from wavegauge_viewer.drawing.qt import application
from wavegauge_viewer.drawing.roofline import RooflineChart
from wavegauge_viewer.reporting.code import verdict_of
from wavegauge_viewer.startup.options import CHOICES, COUNTER_CHARTS, LANES, file_type_of
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.code_listing import CodeFilter, has_code
from wavegauge_viewer.view.document import Document, document_of
from wavegauge_viewer.view.state import LANE_KINDS, Selection, ViewState
from wavegauge_viewer.view.view_file import read_view, restore_view

_MAX_SIDE_PX = 16_384


def shot(
    trace: Trace | Sequence[Trace | Document],
    path: str | os.PathLike[str] | None = None,
    *,
    view: str | os.PathLike[str] | None = None,
    time_range: str | None = None,
    dispatch: int | None = None,
    kernel: str | None = None,
    find: str | None = None,
    all_frames: bool = False,
    step: int | str | None = None,
    rank: int | None = None,
    traced: bool = False,
    whole: bool = False,
    keep_private: bool = False,
    lanes: Sequence[str] | None = None,
    cus: Sequence[str] = (),
    counters: Sequence[str] = (),
    overlay: str | None = None,
    metrics_file: str | os.PathLike[str] | None = None,
    colour_by: str | None = None,
    statistic: str | None = None,
    time_unit: str | None = None,
    causes: bool = False,
    full_range: bool = False,
    squeeze_idle: bool = False,
    theme: str | None = None,
    title: str | None = None,
    size: tuple[int, int | None] = (1600, None),
    scale: float = 1,
) -> bytes:
    """Draws a trace, or several one above the other, with no display; the options are `wavegauge shot`'s.

    Gives the picture, and writes it to `path`, whose suffix chooses PNG, SVG or PDF. Without one it is a PNG.
    A trace's indexes are kept with it, so further pictures are quick.
    """
    file_type = "png" if path is None else file_type_of(Path(path))
    if not (all(side is None or 100 <= side <= _MAX_SIDE_PX for side in size) and 0.25 <= scale <= 8):
        raise WavegaugeError(
            f"each side must be from 100 to {_MAX_SIDE_PX} pixels, and the scale from 0.25 to 8"
        )
    saved = None if view is None else read_view(view)
    application(headless=True)
    documents = [document_of(each, metrics_file) for each in ([trace] if isinstance(trace, Trace) else trace)]
    if rank is not None:
        documents, time_range = _of_rank(documents, rank, time_range, metrics_file)
    if step is not None and time_range is None and kernel is None and dispatch is None:
        time_range = _range_of_step(documents[0].trace, step)
    state = restore_view(saved, documents[0]) if saved else ViewState()
    state = _with_choices(state, colour_by=colour_by, statistic=statistic, time_unit=time_unit, theme=theme)
    state = replace(
        state,
        show_causes=causes or state.show_causes,
        full_range=full_range or state.full_range,
        squeeze_idle=squeeze_idle or state.squeeze_idle,
        all_frames=all_frames or state.all_frames,
        counter_lanes=(*state.counter_lanes, *_listed(counters)),
        counter_overlay=overlay or state.counter_overlay,
    )
    if dispatch is not None:
        row = int(dispatches_with_id(documents[0].trace, dispatch).argmax())
        anchor = documents[0].anchor_of(row)
        state = replace(state, selection=Selection("dispatches", 0, row), align_on=anchor)
    lane_set = LaneSet(AlignedRuns(documents, state.align_on))
    if traced:
        state = _on_traced(lane_set, state, on_selection=dispatch is not None)
    is_placed = any(each is not None for each in (view, time_range, dispatch, kernel, find, step))
    if not (is_placed or traced or whole or squeeze_idle or cus):
        state = _first_view(lane_set, state, lanes)
    for name in filter(None, (*_listed(counters), overlay)):
        lane_set.require_counter(name)
    state = _framed(lane_set.runs, state, time_range, kernel, on_selection=dispatch is not None)
    if find is not None:
        state = replace(state, kernel_filter=find, finds_in_program=True)
        if not any(lane_set.runs.highlighted(run, state) for run in range(len(documents))):
            raise WavegaugeError(f"no kernel, operator, frame, module, step or marker is named {find!r}")
    if dispatch is not None and state.selection:
        state = lane_set.showing(state, state.selection)
    state = _with_open_units(lane_set, state, _listed(cus))
    for document in documents if state.show_causes else ():
        document.analyse()
    state, charts = _chosen_lanes(lane_set.runs, state, None if lanes is None else _listed(lanes))
    charts = [*_code_charts(lane_set.runs, state, lanes, time_range, with_source=keep_private), *charts]
    content = Picture(lane_set, state, *size, scale, title, charts).encode(file_type)
    if path is not None:
        with whole_output(Path(path)) as draft:
            draft.write_bytes(content)
    return content


def _range_of_step(trace: Trace, step: int | str) -> str:
    """From the step's start on the host to the end of the last kernel that it launched."""
    focus, origin = focus_on(trace, step=step), trace.span_ticks[0]
    steps, kernels = (
        find_steps(trace).take(np.asarray(focus.steps)),
        trace.dispatches.take(focus.chosen("dispatches")),
    )
    return (
        f"{steps.start_ticks.min() - origin}:{kernels.end_ticks.max(initial=steps.end_ticks.max()) - origin}"
    )


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _of_rank(
    documents: list[Document], rank: int, time_range: str | None, metrics_file: str | os.PathLike[str] | None
) -> tuple[list[Document], str | None]:
    """Keeps one rank, and moves the range to count from its first record."""
    span = None if time_range is None else parse_range(time_range, documents[0].trace)
    documents = [document_of(only_rank(each.trace, rank), metrics_file) for each in documents]
    return documents, span and ":".join(str(max(ticks - documents[0].origin_ticks, 0)) for ticks in span)


def _first_view(lane_set: LaneSet, state: ViewState, lanes: Sequence[str] | None) -> ViewState:
    if lanes is None:
        return first_view(lane_set, state)
    # A chart sums up what is in view, so a first view would change its figures.
    if any(name.strip().lower() in ("code", *COUNTER_CHARTS) for name in _listed(lanes)):
        return state
    return replace(first_view(lane_set, state), counter_lanes=state.counter_lanes)


def _with_open_units(lane_set: LaneSet, state: ViewState, names: list[str]) -> ViewState:
    state = replace(state, open_units=state.open_units | {_unit_key(lane_set, name) for name in names})
    for lane in lane_set.lanes(replace(state, hidden_kinds=frozenset({"ranks"}))) if names else ():
        if lane.device is not None and any(key.startswith(lane.key) for key in state.open_units):
            state = lane_set.with_open(state, lane.run, [lane.device])
    return state


def _on_traced(lane_set: LaneSet, state: ViewState, *, on_selection: bool) -> ViewState:
    found = on_traced_dispatch(lane_set, state)
    if found is state:
        raise WavegaugeError("this capture has no single traced dispatch: choose one with --dispatch")
    return replace(found, selection=state.selection) if on_selection else found


def _code_charts(
    runs: AlignedRuns,
    state: ViewState,
    lanes: Sequence[str] | None,
    time_range: str | None,
    *,
    with_source: bool,
) -> list[Chart]:
    """Counts what is selected or highlighted, within the measured range or else one that was asked for."""
    trace = runs.documents[0].trace
    is_all_there_is = lanes is None and not len(trace.dispatches) and has_code(trace)
    if not is_all_there_is and "code" not in (name.strip().lower() for name in _listed(lanes or ())):
        return []
    document, span = (
        runs.documents[0],
        runs.span_ticks(0, state.range_ticks if time_range else state.measured_ticks),
    )
    chosen = document.code_filter(state.selection, span)
    if state.selection is None and state.kernel_filter:
        chosen = CodeFilter(tuple(runs.highlighted_rows(0, state).tolist()), span_ticks=span)
    code = document.code_listing(chosen)
    if is_all_there_is and not len(code.ranked):
        return []
    if not len(code.ranked):
        raise WavegaugeError(summary(code.found))
    return [CodeChart(code, () if span else verdict_of(document, code), with_source=with_source)]


def _with_choices(state: ViewState, **given: str | None) -> ViewState:
    chosen: dict[str, Any] = {name: value.lower() for name, value in given.items() if value is not None}
    for name, value in chosen.items():
        if value not in CHOICES[name]:
            raise WavegaugeError(f"{name} cannot be {value!r}: choose from {', '.join(CHOICES[name])}")
    return replace(state, **chosen)


def _framed(
    runs: AlignedRuns, state: ViewState, time_range: str | None, kernel: str | None, *, on_selection: bool
) -> ViewState:
    shown = state.range_ticks
    if kernel is not None:
        state = replace(state, kernel_filter=kernel, finds_in_program=False)
        if not (ends := _ends_of_matches(runs, state)):
            matching_kernels(
                runs.documents[0].trace.dispatches.kernel.names, kernel
            )  # Says that none matches.
        shown = runs.framing(runs.range_of_dispatches(ends), 0.02)
    if on_selection and state.selection:
        shown = runs.framing_selection(state.selection)
    return replace(state, range_ticks=shown if time_range is None else runs.parse_range(time_range))


def _ends_of_matches(runs: AlignedRuns, state: ViewState) -> list[tuple[int, int]]:
    """Finds in each run the matching dispatch that starts first and the one that ends last."""
    found = []
    for run, document in enumerate(runs.documents):
        table = document.trace.dispatches
        matching = runs.highlighted(run, replace(state, selection=None))
        if matching is not None and len(rows := np.flatnonzero(matching.dispatches)):
            found += [(run, int(rows[0])), (run, int(rows[table.end_ticks[rows].argmax()]))]
    return found


def _unit_key(lane_set: LaneSet, name: str) -> str:
    """Finds the first CU that fits a name such as "SE 0 CU 3", "0.3" or "3"."""
    numbers = re.findall(r"\d+", str(name))
    every_rank = ViewState(hidden_kinds=frozenset({"ranks"}))
    heat_maps = (lane for lane in lane_set.lanes(every_rank) if isinstance(lane, HeatLane))
    keys = [key for lane in heat_maps for key in lane.openable_keys]
    for key in keys:
        if numbers and re.findall(r"\d+", key.rsplit("/", 1)[1])[-len(numbers) :] == numbers:
            return key
    known = f"{keys[0].rsplit('/', 1)[1]} to {keys[-1].rsplit('/', 1)[1]}" if keys else "no CU"
    raise WavegaugeError(f"there are no wave records for {name!r}; the trace has them for {known}")


def _chosen_lanes(
    runs: AlignedRuns, state: ViewState, lanes: list[str] | None
) -> tuple[ViewState, list[Chart]]:
    document = runs.documents[0]
    if lanes is None:
        # Without a timeline, the counters are all there is to show.
        return state, [] if document.devices else list(counter_charts(document, None).values())
    wanted = {name.strip().lower() for name in lanes}
    if unknown := sorted(wanted - set(LANES)) or not wanted:
        raise WavegaugeError(f"unknown lanes {unknown}: choose from {', '.join(LANES)}")
    charts = counter_charts(document, _rows_shown(runs, state)) if wanted & set(COUNTER_CHARTS) else {}
    if "roofline" in wanted - charts.keys():
        raise WavegaugeError(
            "this capture has no ceilings for a roofline; rocprof-compute writes them to roofline.csv"
        )
    if lacking := sorted(wanted & set(COUNTER_CHARTS) - charts.keys()):
        raise WavegaugeError(
            f"this capture has no counters for {lacking[0]}; `wavegauge plan` says what to collect"
        )
    wanted |= {"stacks"} if "markers" in wanted else set()  # A framework's markers are drawn there.
    hidden = frozenset(kind for kind in LANE_KINDS if kind not in (*wanted, "counters"))
    state = replace(state, hidden_kinds=hidden, fold_models=state.fold_models and "cus" not in wanted)
    return state, [chart for name, chart in charts.items() if name in wanted]


def _rows_shown(runs: AlignedRuns, state: ViewState) -> Ints | None:
    if state.selection:
        return runs.documents[0].dispatch_rows(state.selection)
    if (span := runs.span_ticks(0, state.range_ticks)) is None:
        return None
    table, rows = runs.documents[0].trace.dispatches, runs.highlighted_rows(0, state)
    return rows[overlapping(table.start_ticks, table.end_ticks, *span)[rows]]


def counter_charts(document: Document, rows: Ints | None) -> dict[str, Chart]:
    charts: dict[str, Chart] = {}
    if len(document.trace.roofline):
        charts["roofline"] = RooflineChart(document, rows)
    if (stalls := StallBars(document.counters.summary(rows))).rows:
        charts["stalls"] = stalls
    if (channels := document.counters.channels(rows)) is not None:
        charts["l2"] = ChannelMap(channels)
    return charts
