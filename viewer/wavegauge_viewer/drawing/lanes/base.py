"""What a lane is, and what it is given to draw one frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike
from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QBrush, QPainter

from wavegauge.arrays import Bools, Floats, Ints
from wavegauge.index.spans import SpanRow
from wavegauge_viewer.drawing import raster
from wavegauge_viewer.drawing.qt import colour, draw_small, draw_text, draw_triangle
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.axis import DisplayClock, TimeAxis
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.search import Matches
from wavegauge_viewer.view.state import LaneKind, Selection, ViewState
from wavegauge_viewer.view.theme import THEMES, Pixels, Theme, mix

T = TypeVar("T")

GUTTER_PX = 150
FOLDED_PX = 18
_HATCH_PX = 7


@dataclass(frozen=True, eq=False)
class Frame:
    """One run, as one view state shows it.

    A *column* is a whole number of ticks. Each pixel shows one, and below a tick a pixel several share one.
    """

    runs: AlignedRuns
    run: int
    state: ViewState
    axis: TimeAxis
    scale: float
    """Device pixels for each logical pixel."""
    is_live: bool = False
    """In the window, where lanes can be folded."""
    tops: dict[str, float] = field(default_factory=dict)
    """The scale of each lane that has one, by its key."""
    _shared: dict[object, Any] = field(default_factory=dict)

    @property
    def document(self) -> Document:
        return self.runs.documents[self.run]

    @property
    def theme(self) -> Theme:
        return THEMES[self.state.theme]

    @cached_property
    def clock(self) -> DisplayClock:
        return DisplayClock(self.document.trace.time_unit, self.document.trace.clock_hz, self.state.time_unit)

    @cached_property
    def zero_ticks(self) -> int:
        """The time on this run's own axis that lies at 0 on the shared one."""
        return self.runs.zero_ticks[self.run]

    @cached_property
    def _pixel_ticks(self) -> Ints:
        axis = self.axis
        places = np.linspace(axis.left_px, axis.right_px, round(axis.width_px * self.scale) + 1)
        return np.maximum.accumulate(np.floor(axis.tick(places)).astype(np.int64)) + self.zero_ticks

    @cached_property
    def edges(self) -> Ints:
        """Of the columns, on the run's own axis."""
        ticks = self._pixel_ticks
        return np.append(ticks[np.append(True, ticks[1:] != ticks[:-1])], ticks[-1] + 1)

    @cached_property
    def columns(self) -> Ints:
        """For each device pixel."""
        return np.searchsorted(self.edges, self._pixel_ticks[:-1])

    @cached_property
    def dispatch_colours(self) -> Pixels:
        return self.runs.colouring(self.state.colour_by).of_dispatches[self.run]

    @cached_property
    def highlighted(self) -> Matches | None:
        """None when nothing is singled out."""
        return self.runs.highlighted(self.run, self.state)

    @property
    def shows_states(self) -> bool:
        return self.state.waves_by_state and self.state.colour_by != "lifetime"

    @property
    def marked_code(self) -> tuple[int, ...]:
        marked = self.state.marked_code
        return marked.rows if marked and marked.run == self.run else ()

    @property
    def hatch_px(self) -> int:
        """The spacing, in device pixels, of the hatching that marks a model."""
        return max(2, round(_HATCH_PX * self.scale))

    def stacked_areas(
        self,
        area: QRectF,
        device: int,
        shares: Floats,
        colours: Pixels,
        hatched: Bools,
        extremes: Floats | None = None,
    ) -> Pixels:
        """Draws `shares[column, layer]` of the height, with each column's lowest and peak if given."""
        lows, peaks = (np.ones(len(shares)), np.zeros(len(shares))) if extremes is None else extremes
        pixels = np.empty((max(1, round(area.height() * self.scale)), len(self.columns)), np.uint32)
        shares, hatched = np.ascontiguousarray(shares, np.float32), hatched | self.document.trace.simulated
        dimmed, paper = self.dimmed(device), self.theme.background
        raster.stack(
            shares, colours, lows, peaks, self.columns, dimmed, hatched, self.hatch_px, paper, pixels
        )
        return pixels

    def dimmed(self, device: int) -> Bools:
        """Gives the device pixels in which no highlighted kernel runs."""
        if self.highlighted is None:
            return np.zeros(len(self.columns), np.bool_)
        stretches = self.highlighted.stretches(device)
        return self.shared(("dimmed", device), lambda: (stretches.under(self.edges) < 0)[self.columns])

    def faded(self, colours: Pixels, chosen: Bools, share: float = 0.8) -> Pixels:
        """Fades the colours of all that is not highlighted."""
        return mix(colours, self.theme.background, np.where(chosen, 0, share))

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """Lets the lanes of one frame compute a thing once."""
        if key not in self._shared:
            self._shared[key] = make()
        result: T = self._shared[key]
        return result

    def x(self, ticks: ArrayLike) -> Floats:
        return self.axis.x(np.asarray(ticks, np.int64) - self.zero_ticks)

    def edges_at(self, x_px: float, reach_px: float = 0) -> Ints:
        """Gives the two edges of what lies under a point."""
        places = (np.array([x_px - reach_px, x_px + reach_px]) - self.axis.left_px) * self.scale
        first, last = self.columns[np.clip(places.astype(int), 0, len(self.columns) - 1)]
        return self.edges[[first, last + 1]]

    def when(self, start_ticks: int, end_ticks: int) -> str:
        origin = self.document.origin_ticks
        return f"{self.clock.exact(start_ticks - origin)} to {self.clock.exact(end_ticks - origin)}"


@dataclass(frozen=True)
class Hit:
    """What lies under the pointer."""

    lines: tuple[str, ...] = ()
    selection: Selection | None = None
    opens: str = ""
    """The key of a CU that can be opened into its waves."""
    folds: str = ""


class Lane(ABC):
    """A horizontal band of the timeline. It keeps indexes, and nothing about the view."""

    starts_folded = False
    is_summary = False
    """It belongs above the rows of ranks, and is hidden with them."""
    note = ""
    """A second line in the gutter, such as the basis of its figures."""

    def __init__(self, run: int, device: int | None, kind: LaneKind, title: str, detail: str = "") -> None:
        self.run, self.device, self.kind, self.title = run, device, kind, title
        self.key = f"{run}/{'host' if device is None else device}/{kind}/{detail}"

    def is_folded(self, state: ViewState) -> bool:
        return self.starts_folded != (self.key in state.toggled)

    def unfolded(self, state: ViewState) -> ViewState:
        return replace(state, toggled=state.toggled ^ {self.key}) if self.is_folded(state) else state

    @abstractmethod
    def natural_height_px(self, state: ViewState) -> int:
        """Gives the least height that it needs."""

    def wanted_height_px(self, state: ViewState) -> int:
        """Gives the height at which it reads well."""
        return self.natural_height_px(state)

    def grown_height_px(self, state: ViewState, room_px: int) -> int:
        """Gives the height that it would take of more room."""
        return min(room_px, self.wanted_height_px(state))

    def extra_height_px(self, state: ViewState) -> int:
        """Gives the height of the parts that the user opened, which get their room first."""
        return 0

    def scale(self, frame: Frame) -> tuple[float, float] | None:
        """Gives the waves that its top must stand for in this frame, and those of its full range."""
        return None

    def prepare(self, frame: Frame) -> None:  # noqa: B027
        """Builds whatever `paint` would build on first use. It runs on a worker, so it may not use Qt."""

    @abstractmethod
    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        """Paints what moves with time, over whatever it drew before. `box` leaves out the gutter."""

    def paint_fixed(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        """Paints the gutter, and anything else that does not move with time."""
        theme, middle = frame.theme, box.top() + min(box.height(), 22) / 2
        if frame.is_live:
            draw_triangle(painter, 11, middle, theme.muted, opened=not self.is_folded(frame.state))
        draw_text(painter, 21, middle, self.title, theme.text, max_px=GUTTER_PX - 26)
        if self.note and box.height() >= 32:
            draw_small(painter, 21, middle + 14, self.note, theme.muted, max_px=GUTTER_PX - 26)

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        return None

    def showing(self, state: ViewState, selection: Selection) -> ViewState:
        """Changes a view, if that is needed for this lane to show the selection."""
        return state

    def locate(self, frame: Frame, box: QRect, selection: Selection) -> QRectF | None:
        """Finds where this lane shows the selection, if it does."""
        return None


def paint_unknown(painter: QPainter, frame: Frame, box: QRectF, text: str = "") -> None:
    """Marks an area about which the trace says nothing, so that it is not taken for idle."""
    painter.fillRect(box, colour(frame.theme.surface))
    painter.fillRect(box, QBrush(colour(frame.theme.line), Qt.BrushStyle.DiagCrossPattern))
    if text and box.width() > 60 and box.height() >= 12:
        middle = box.center()
        draw_text(painter, middle.x(), middle.y(), text, frame.theme.muted, max_px=box.width() - 8, align=0.5)


def paint_unknown_stretches(
    painter: QPainter, frame: Frame, box: QRectF, stretches: SpanRow, text: str
) -> None:
    if not len(stretches.starts):
        return
    inside = frame.shared(stretches, lambda: (stretches.under(frame.edges) >= 0)[frame.columns])
    for first, last in zip(*runs_of(inside), strict=True):
        if inside[first]:
            left, width_px = box.left() + first / frame.scale, (last - first) / frame.scale
            part = QRectF(left, box.top(), width_px, box.height())
            if width_px < 8:
                painter.fillRect(part, colour(frame.theme.line))
            else:
                paint_unknown(painter, frame, part, text)


def dispatches_under(frame: Frame, device: int) -> list[Ints]:
    """Finds the row in each column, or MISSING, for the first few dispatches that can run at once."""
    rows = [row for row in frame.document.devices[device].dispatches.rows[:4] if len(row.items)]
    return frame.shared(("dispatches", device), lambda: [row.items_under(frame.edges) for row in rows])


def runs_of(values: Ints | Bools | Floats) -> tuple[Ints, Ints]:
    """Gives the first and one past the last position of each run of equal values."""
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return firsts, np.append(firsts[1:], len(values))
