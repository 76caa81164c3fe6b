"""What is open and how it is viewed. Widgets change it here, and redraw when it says so."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from wavegauge.arrays import Ints, overlapping
from wavegauge_viewer.drawing.lane_set import LaneSet
from wavegauge_viewer.session.jobs import Jobs, Progress
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.axis import DisplayClock
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Range, Selection, ViewState
from wavegauge_viewer.view.theme import THEMES, Theme

_GESTURE_PAUSE_S = 0.7
_HISTORY = 200
_DISK_FOR_FIRST_FRAME_S = 1


@dataclass(frozen=True)
class Scope:
    """What the panels summarise: a selection, else a measured range, else the whole run."""

    document: Document
    run: int
    selection: Selection | None
    span_ticks: tuple[int, int] | None
    """On the run's own axis."""

    @cached_property
    def rows_in_range(self) -> Ints | None:
        table = self.document.trace.dispatches
        if self.span_ticks is None:
            return None
        return np.flatnonzero(overlapping(table.start_ticks, table.end_ticks, *self.span_ticks))

    @property
    def rows(self) -> Ints | None:
        return self.document.dispatch_rows(self.selection) if self.selection else self.rows_in_range

    @property
    def label(self) -> str:
        if self.selection and self.selection.kind == "kernel":
            return f"kernel {self.document.short_names[self.selection.row]}"
        if self.selection:
            return f"dispatch {self.document.trace.dispatches.id[self.selection.row]}"
        return "the measured range" if self.span_ticks else "the whole trace"


class Session(QObject):
    opened = Signal()
    analysed = Signal()
    changed = Signal(object)
    """With the state before."""
    revealed = Signal(object)
    """A selection, or the key of a CU, that should be scrolled into view."""
    told = Signal(str)

    def __init__(self, parent: QObject, state: ViewState) -> None:
        super().__init__(parent)
        self.jobs = Jobs(self)
        self.lane_set: LaneSet | None = None
        self.state = state
        self.run = 0
        """The run that the panels show."""
        self.glide = False
        """Whether the latest change of range should be animated."""
        self._back: list[Range | None] = []
        self._forward: list[Range | None] = []
        self._last_move_s = 0.0

    @property
    def runs(self) -> AlignedRuns:
        assert self.lane_set is not None
        return self.lane_set.runs

    @property
    def document(self) -> Document:
        return self.runs.documents[self.run]

    @property
    def has_timeline(self) -> bool:
        return self.lane_set is not None and self.runs.has_timeline

    @property
    def theme(self) -> Theme:
        return THEMES[self.state.theme]

    @property
    def clock(self) -> DisplayClock:
        return DisplayClock(self.document.trace.time_unit, self.document.trace.clock_hz, self.state.time_unit)

    @property
    def range_ticks(self) -> Range:
        return self.state.range_ticks or self.runs.whole

    @property
    def scope(self) -> Scope:
        selection, span = self.state.selection, self.runs.span_ticks(self.run, self.state.measured_ticks)
        if selection and (selection.kind not in ("dispatches", "kernel") or selection.run != self.run):
            selection = None
        return Scope(self.document, self.run, selection, span)

    def open(self, lane_set: LaneSet | None, state: ViewState) -> None:
        self.jobs.cancel_all()
        self.lane_set, self.state, self.run = lane_set, state, 0
        self._back, self._forward = [], []
        self.opened.emit()
        # Findings on a trace without its waves would be taken back a moment later.
        if lane_set and not any(each.trace.noted("waves_pending") for each in lane_set.runs.documents):
            self.jobs.start("analyse", lambda progress: _analyse(lane_set.runs, progress), self._on_analysed)

    def _on_analysed(self, _: None) -> None:
        self.analysed.emit()
        for run, document in enumerate(self.runs.documents):
            self.jobs.start(f"keep {run}", document.keep_for_next_time, lambda _: None)

    def change(self, **changes: Any) -> None:
        before, self.state = self.state, replace(self.state, **changes)
        if self.state != before:
            self.changed.emit(before)

    def change_when_ready(self, then: Callable[[], None] = lambda: None, /, **changes: Any) -> None:
        """Makes a change once a worker has prepared its first frame, which may be slow."""
        lane_set, wanted = self.lane_set, replace(self.state, **changes)

        def apply(_: None) -> None:
            self.change(**changes)
            then()

        if lane_set is None:
            apply(None)
        else:
            self.jobs.start(f"prepare {sorted(changes)}", lambda _: lane_set.prepare(wanted), apply)

    def show_run(self, run: int) -> None:
        self.run = run
        self.changed.emit(self.state)

    def move(self, range_ticks: Range | None, *, gesture: bool = False, glide: bool = True) -> None:
        """Shows another range. The steps of one gesture make one entry in the history."""
        range_ticks = None if range_ticks == self.runs.whole else range_ticks
        if range_ticks == self.state.range_ticks:
            return
        if not gesture or time.monotonic() - self._last_move_s > _GESTURE_PAUSE_S:
            self._back, self._forward = [*self._back[-_HISTORY:], self.state.range_ticks], []
        self._last_move_s, self.glide = time.monotonic() if gesture else 0, glide
        self.change(range_ticks=range_ticks)

    def step_history(self, *, back: bool) -> None:
        source, other = (self._back, self._forward) if back else (self._forward, self._back)
        if source:
            other.append(self.state.range_ticks)
            self._last_move_s, self.glide = 0, True
            self.change(range_ticks=source.pop())

    def select(self, selection: Selection | None) -> None:
        self.run = selection.run if selection else self.run
        self.change(selection=selection)

    def selected_dispatch(self) -> int | None:
        """Gives the row of the first dispatch that the selection stands for."""
        if self.state.selection and len(rows := self.document.dispatch_rows(self.state.selection)):
            return int(rows[0])
        return None

    def go_to(self, selection: Selection, margin: float = 0.15, *, around: Range | None = None) -> None:
        """Selects a thing and shows it, with a margin or within the range `around`."""
        self.select(selection)
        if self.document.trace.has_times:
            self.move(
                self.runs.framing(around, 0) if around else self.runs.framing_selection(selection, margin)
            )
            self.revealed.emit(selection)


def _analyse(runs: AlignedRuns, progress: Progress) -> None:
    time.sleep(_DISK_FOR_FIRST_FRAME_S if runs.is_on_disk else 0)
    for document in runs.documents:
        progress("Accounting for the wave slots")
        document.analyse()
