"""The lanes that show a table's rows as bars."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from wavegauge.analysis.gaps import CAUSES
from wavegauge.arrays import MISSING, Ints, Labels, group_codes
from wavegauge.index.spans import SpanRow, Spans
from wavegauge.model import Copies, Dispatches, Events, HostCalls, Markers, Trace
from wavegauge.model.host_calls import Call, kind_of
from wavegauge.model.steps import Steps, find_steps
from wavegauge.text.wording import spaced
from wavegauge_viewer.drawing.lanes.bars import BarLane, Look
from wavegauge_viewer.drawing.lanes.base import Frame, Lane
from wavegauge_viewer.drawing.lanes.notes import NoticeLane
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.host_ranges import MARKER, host_ranges
from wavegauge_viewer.view.state import LaneKind
from wavegauge_viewer.view.theme import GAP_CAUSES, UNKNOWN, Pixels, mix

_OWN_LANE_THREADS = 3
_OWN_LANE_QUEUES = 8
_CAUSE_OF_EVENT = {"lost": "missing_data", "context_save": "missing_data"}
_CAUSE_OF_CALL = {Call.SYNC: "host_sync", Call.COPY: "copy", Call.ALLOCATION: "allocation"}


def thread_lanes(
    trace: Trace, run: int, device: int | None, kind: LaneKind, rows: Ints, whose: str
) -> Iterator[Lane]:
    """Makes the "markers" or the "host" lanes of some rows. `whose` names their rank among several."""
    title, table, look = (
        ("Host", trace.host_calls, _CALLS) if kind == "host" else ("Markers", trace.markers, _MARKERS)
    )
    threads = group_codes([table.process[rows], table.thread[rows]])
    groups = _groups(threads, np.arange(len(rows)), _OWN_LANE_THREADS)
    ids = [None if code is None else int(table.thread[rows[own[0]]]) for code, own in groups]
    for thread, (_, own) in zip(ids, groups, strict=True):
        which = "" if len(groups) == 1 else "other threads" if thread is None else f"thread {thread}"
        if ids.count(thread) > 1:
            which += f" of process {table.process[rows[own[0]]]}"
        lane = BarLane(
            run, device, kind, ", ".join(filter(None, [title, which])), _rows(table, rows[own]), look
        )
        lane.title = ", ".join(
            filter(None, [title, whose, which.removeprefix("thread ") if whose else which])
        )
        lane.starts_folded = kind == "markers" and len(lane.rows) > 2
        yield lane


def step_lane(trace: Trace, run: int, device: int | None, rows: Ints, whose: str) -> Lane:
    steps = find_steps(trace)
    rows = rows[np.argsort(steps.start_ticks[rows], kind="stable")]
    title = "Steps" if steps.basis[rows[0]] == "named" else "Inferred steps"
    return BarLane(run, device, "steps", ", ".join(filter(None, [title, whose])), _rows(steps, rows), _STEPS)


def device_lanes(document: Document, run: int, device: int) -> Iterator[Lane]:
    trace = document.trace
    table = trace.dispatches
    for queue, rows in _groups(table.queue, np.flatnonzero(table.device == device), _OWN_LANE_QUEUES):
        title = "Other queues" if queue is None else "Dispatches" if queue == MISSING else f"Queue {queue}"
        yield BarLane(run, device, "queues", title, _rows(table, rows), _DISPATCHES)
    others: tuple[tuple[LaneKind, Copies | Events, Look], ...] = (
        ("copies", trace.copies, _COPIES),
        ("events", trace.events, _EVENTS),
    )
    for kind, records, look in others:
        # Records of no particular device go with the first.
        rows = np.flatnonzero(np.maximum(records.device, 0) == device)
        if len(rows):
            lane = BarLane(run, device, kind, kind.capitalize(), _rows(records, rows), look)
            lane.starts_folded = len(lane.rows) > 2
            yield lane
    gaps = document.gaps
    rows = np.flatnonzero(gaps.device == device)
    if len(rows):
        spans = SpanRow(gaps.start_ticks[rows], gaps.end_ticks[rows], rows)
        yield BarLane(run, device, "idle", "Idle", [spans], _GAPS)
    elif (table.device == device).any():
        yield NoticeLane(run, device, "idle", "Idle", "No gaps between the first dispatch and the last.")


def _groups(keys: Ints, rows: Ints, most: int) -> list[tuple[int | None, Ints]]:
    """Gives the rows of each of the commonest keys, and under None all the others."""
    mine = keys[rows]
    values, counts = np.unique(mine, return_counts=True)
    own = values if len(values) <= most + 1 else np.sort(values[np.argsort(-counts, kind="stable")[:most]])
    groups: list[tuple[int | None, Ints]] = [(int(value), rows[mine == value]) for value in own]
    return groups if len(own) == len(values) else [*groups, (None, rows[~np.isin(mine, own)])]


def _rows(
    table: Steps | Dispatches | HostCalls | Markers | Copies | Events, rows: Ints
) -> tuple[SpanRow, ...]:
    return Spans.packed(table.start_ticks[rows], table.end_ticks[rows], rows).rows


def dispatch_colours(frame: Frame, rows: Ints) -> Pixels:
    """Colours dispatches, fading those that are not highlighted. MISSING rows are grey."""
    colours = frame.dispatch_colours[rows]
    if frame.highlighted is None or not len(frame.document.trace.dispatches):
        return colours
    return frame.faded(colours, frame.highlighted.dispatches[rows])


def _call_colours(frame: Frame, rows: Ints) -> Pixels:
    """Colours a launch as its kernel, and a call that makes gaps as that cause."""
    document, theme = frame.document, frame.theme
    tints = call_tints(document.trace.host_calls.name)[document.trace.host_calls.name.codes[rows]]
    colours = np.where(tints == 0, theme.neutral, tints)
    launched = document.first_dispatch_of_call[rows]
    if frame.highlighted is not None:
        colours = mix(colours, theme.background, 0.7)
    return np.where(launched == MISSING, colours, dispatch_colours(frame, launched)).astype(np.uint32)


@lru_cache(maxsize=4)
def call_tints(names: Labels) -> Pixels:
    causes = (_CAUSE_OF_CALL.get(kind_of(name), "") for name in names.names)
    return np.array([GAP_CAUSES.get(cause, 0) for cause in causes], np.uint32)


def _marker_colours(frame: Frame, rows: Ints) -> Pixels:
    names = frame.document.trace.markers.name
    colours = frame.theme.stack(MARKER, names.codes[rows] % 3 * 0.12)
    if frame.highlighted is None:
        return colours
    ranges = host_ranges(frame.document.trace)
    return frame.faded(colours, frame.highlighted.range_names[ranges.codes[len(ranges.trace.frames) + rows]])


def _step_colours(frame: Frame, rows: Ints) -> Pixels:
    theme = frame.theme
    is_unusual = np.isin(rows, list(frame.document.unusual_steps))
    usual = mix(theme.line, theme.neutral, rows % 2 * 0.3)
    colours = np.where(is_unusual, np.uint32(theme.muted), usual)
    return colours if frame.highlighted is None else frame.faded(colours, frame.highlighted.steps[rows])


def _step_label(frame: Frame, row: int) -> str:
    steps = find_steps(frame.document.trace)
    name = steps.name[row].replace("ProfilerStep#", "Step ")  # A narrow bar must keep the number.
    lasted = frame.clock.rough(steps.end_ticks[row] - steps.start_ticks[row])
    return f"{name}  {lasted}  {frame.document.unusual_steps.get(row, '')}".rstrip()


def _event_colours(frame: Frame, rows: Ints) -> Pixels:
    kinds = frame.document.trace.events.kind
    return np.array([event_colour(kind) for kind in kinds.names], np.uint32)[kinds.codes[rows]]


def event_colour(kind: str) -> int:
    return GAP_CAUSES.get(_CAUSE_OF_EVENT.get(kind, kind), UNKNOWN)


def _gap_colours(frame: Frame, rows: Ints) -> Pixels:
    return np.array([GAP_CAUSES[name] for name in CAUSES], np.uint32)[frame.document.gaps.cause[rows]]


def _gap_label(frame: Frame, row: int) -> str:
    gaps = frame.document.gaps
    return f"{spaced(CAUSES[gaps.cause[row]])}  {frame.clock.rough(gaps.duration_ticks[row])}"


def _event_label(frame: Frame, row: int) -> str:
    events = frame.document.trace.events
    return events.name[row] or events.kind[row]


_DISPATCHES = Look(
    "dispatches", dispatch_colours, lambda frame, row: frame.document.short_name(row), keeps_end=True
)
_CALLS = Look("host_calls", _call_colours, lambda frame, row: frame.document.trace.host_calls.name[row])
_MARKERS = Look("markers", _marker_colours, lambda frame, row: frame.document.trace.markers.name[row])
_STEPS = Look("steps", _step_colours, _step_label)
_COPIES = Look(
    "copies",
    lambda _, rows: np.full(len(rows), GAP_CAUSES["copy"], np.uint32),
    lambda frame, row: frame.document.trace.copies.name[row],
)
_EVENTS = Look("events", _event_colours, _event_label)
_GAPS = Look("gaps", _gap_colours, _gap_label, quiet=True)
