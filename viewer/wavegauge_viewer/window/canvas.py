"""The timeline widget: the ruler, the lanes and the legend, with a tooltip."""

import time
from typing import Literal

from msgspec.structs import replace
from PySide6.QtCore import QEvent, QPointF, QRect, Qt, QTimer
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QPicture, QResizeEvent
from PySide6.QtWidgets import QScrollBar, QWidget

from wavegauge.arrays.compiled import is_loading
from wavegauge_viewer.drawing.lane_set import RIGHT_MARGIN_PX, LaneLayout
from wavegauge_viewer.drawing.lanes.base import GUTTER_PX, Hit, Lane
from wavegauge_viewer.drawing.lanes.heat import HeatLane
from wavegauge_viewer.drawing.legend import Legend
from wavegauge_viewer.drawing.overlays import RULER_PX, has_overlays, paint_overlays, paint_ruler
from wavegauge_viewer.drawing.qt import colour, configured, guarded
from wavegauge_viewer.panels.tip import Tip
from wavegauge_viewer.session.session import Session
from wavegauge_viewer.view.descriptions import describe_selection
from wavegauge_viewer.view.state import LaneKind, Range, Selection, ViewState

CURRENT_MARK_PX = 3
_GLIDE_S = 0.12
_TALL_PX = 600
_CONTEXT_PX = 110
_BOUNDLESS_PX = 4000
_SLACK_PX = 20
_FETCH = "fetch a frame"


class Canvas(QWidget):
    """A frame is kept as an image, so that a hover or a click costs a copy and not a frame."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.pointer: QPointF | None = None
        self.current_lane: str | None = None
        """The lane that keys act on."""
        self.drop_y_px: int | None = None
        self.tip = Tip(self)
        self.scroll_bar = configured(QScrollBar(Qt.Orientation.Vertical, self), singleStep=30, visible=False)
        self._image = QImage()
        self._names: list[str] = []
        self._stale: set[Literal["times", "all"]] = {"all"}
        self._layout: LaneLayout | None = None
        self._kept_overlays: tuple[LaneLayout, QPicture] | None = None
        self._is_first = True
        self._tops: dict[str, float] = {}
        self._legend: Legend | None = None
        self._glide: tuple[Range, float] | None = None
        self._timer = QTimer(self, interval=8, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self.redraw)
        self.scroll_bar.valueChanged.connect(lambda _: self.redraw("all"))
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(420, 100)
        self.setAccessibleName("Timeline")
        session.opened.connect(self._on_opened)
        session.analysed.connect(self._start_afresh)
        session.changed.connect(self._on_changed)
        session.revealed.connect(self.reveal)

    @property
    def lane_layout(self) -> LaneLayout:
        """As it is shown now, which during a glide is on the way to the session's range."""
        if self._layout is None:
            lane_set, state = self.session.lane_set, self.session.state
            assert lane_set is not None
            whole, lines = replace(state, range_ticks=None), 2 if self.height() > _TALL_PX else 1
            self._legend = self._legend or Legend(lane_set, whole, self.width(), lines)
            area = QRect(0, RULER_PX, self.width(), max(self.height() - RULER_PX - self._legend.height_px, 1))
            if self._glide:
                state = replace(state, range_ticks=self._gliding_range(*self._glide))
            scale, scroll_px = self.devicePixelRatioF(), self.scroll_bar.value()
            self._layout = LaneLayout(lane_set, state, area, scale, scroll_px, is_live=True)
        return self._layout

    @property
    def wanted_height_px(self) -> int:
        """Beyond this, more room would show nothing more."""
        layout = self.lane_layout
        lanes_px = sum(height_px + 1 for _, height_px in layout.lane_set.fitted(layout.state, _BOUNDLESS_PX))
        return lanes_px + self.height() - layout.area.height() + _SLACK_PX

    def redraw(self, part: Literal["times", "all"] = "times") -> None:
        self._layout = None
        self._stale.add(part)
        self.update()

    def _start_afresh(self) -> None:
        self._legend = None
        self.redraw("all")
        if self.session.lane_set:
            bar, height_px = self.scroll_bar, self.lane_layout.area.height()
            bar.setGeometry(self.width() - RIGHT_MARGIN_PX, RULER_PX, RIGHT_MARGIN_PX, height_px)
            bar.setRange(0, max(self.lane_layout.content_px - height_px, 0))
            bar.setPageStep(height_px)
            bar.setVisible(bar.maximum() > 0)

    def _on_opened(self) -> None:
        names = [each.trace.name for each in self.session.runs.documents] if self.session.lane_set else []
        if names != self._names:
            self._names = names
            self.scroll_bar.setValue(0)
        self._glide, self._kept_overlays, self.current_lane, self._is_first = None, None, None, True
        self.tip.hide()
        self._start_afresh()

    def _on_changed(self, before: ViewState) -> None:
        state = self.session.state
        if self.session.lane_set is None:
            return
        if before.range_ticks != state.range_ticks:
            shown = self._layout.state.range_ticks if self._layout else before.range_ticks
            start = shown or self.session.runs.whole
            self._glide = (start, time.monotonic()) if self.session.glide else None
            self.tip.hide()
            if self._glide:
                self._timer.start()
        marked = replace(before, selection=state.selection, measured_ticks=state.measured_ticks)
        dims = any(each and each.kind == "kernel" for each in (before.selection, state.selection))
        if marked == state and not dims:
            self._update_overlays()
            self._layout = self._layout and self._layout.marked_as(state)
            self._update_overlays()
        elif replace(marked, range_ticks=state.range_ticks) == state:
            self.redraw()
        else:
            self._start_afresh()
        if state.show_causes and not before.show_causes:
            self.reveal_kind("occupancy")

    def reveal_kind(self, kind: LaneKind) -> None:
        for each in [each for each in self.lane_layout.placed if each.lane.kind == kind][:1]:
            self.reveal(each.lane.key)

    def reveal_rank(self, rank: Lane) -> None:
        """Scrolls as little as shows a rank's lanes, but never past its row."""
        layout = self.lane_layout
        boxes = [p.box for p in layout.placed if (p.lane.run, p.lane.device) == (rank.run, rank.device)]
        if boxes:
            self._scroll_to(min(box.top() for box in boxes), max(box.bottom() for box in boxes))

    def _scroll_to(self, top: float, bottom: float) -> None:
        area = self.lane_layout.area
        down_px = min(max(bottom - area.bottom(), 0), top - area.top())
        self.scroll_bar.setValue(self.scroll_bar.value() + round(down_px))

    def _gliding_range(self, start: Range, start_s: float) -> Range | None:
        """Gives the range now: its width changes geometrically, about the instant that stays in place."""
        done = (time.monotonic() - start_s + 0.012) / _GLIDE_S
        if done >= 1:
            self._glide = None
            return self.session.state.range_ticks
        end, eased = self.session.range_ticks, 1 - (1 - done) ** 2
        before, after = start[1] - start[0], end[1] - end[0]
        width = before * (after / before) ** eased
        share = (before - width) / (before - after) if abs(before - after) > 1e-6 * before else eased
        left = start[0] + (end[0] - start[0]) * share
        return left, left + width

    def reveal(self, what: Selection | str) -> None:
        """Scrolls to a selection, a CU's waves or a lane."""
        if isinstance(what, Selection) and self.session.lane_set:
            wanted = self.session.lane_set.showing(self.session.state, what)
            self.session.change(
                toggled=wanted.toggled, all_frames=wanted.all_frames, open_units=wanted.open_units
            )
        layout, bands = self.lane_layout, []
        if isinstance(what, Selection):
            bands = [
                (box.top() - _CONTEXT_PX, box.bottom() + _CONTEXT_PX) for _, box in layout.boxes_of(what)
            ]
        for each in layout.placed if isinstance(what, str) else ():
            lane, box = each.lane, each.box
            band = lane.band_px(layout.state, box.height(), str(what)) if isinstance(lane, HeatLane) else None
            if band or lane.key == what:
                first, last = band or (0, 24)
                bands = [(box.top() + first, box.top() + last)]
        for top, bottom in bands[:1]:
            self._scroll_to(top, bottom)

    def hover(self, point: QPointF | None) -> Hit | None:
        """Shows what lies under the pointer."""
        for x in [each.x() for each in (self.pointer, point) if each]:
            self.update(int(x) - 1, 0, 3, self.height())
        self.pointer = point
        hit = self.lane_layout.hit(point.x(), point.y()) if point and self.session.lane_set else None
        lines = hit.lines if hit else ()
        if hit and hit.selection and not lines:
            frame = self.lane_layout.frames[hit.selection.run]
            lines = describe_selection(frame.document, hit.selection, frame.clock, in_full=False).lines()
        self.tip.show_lines(lines, point, self.session.state.theme)
        return hit

    @guarded
    def paintEvent(self, event: QPaintEvent) -> None:
        if self.session.lane_set is None:
            return
        scale = self.devicePixelRatioF()
        if self._image.size() != self.size() * scale or self._image.devicePixelRatio() != scale:
            self._image, self._layout = QImage(self.size() * scale, QImage.Format.Format_RGB32), None
            self._image.setDevicePixelRatio(scale)
            self._stale.add("all")
            self._image.fill(self.session.theme.surface)
        if self._stale and not self._is_fetching:
            stale, self._stale = self._stale, set()
            self._start_frame(self.lane_layout, only_times="all" not in stale)
            if self._glide is None:
                self._timer.stop()
        with QPainter(self) as painter:
            painter.drawImage(0, 0, self._image)
            painter.drawPicture(0, 0, self._overlays)
            self._paint_marks(painter)

    @property
    def _overlays(self) -> QPicture:
        """They are kept as drawing commands, which every move of the pointer plays again."""
        layout = self.lane_layout
        if self._kept_overlays is None or self._kept_overlays[0] is not layout:
            self._kept_overlays = layout, QPicture()
            if self.session.has_timeline and has_overlays(layout.state):
                with QPainter(self._kept_overlays[1]) as painter:
                    paint_overlays(painter, layout, self._ruler)
        return self._kept_overlays[1]

    def _update_overlays(self) -> None:
        if self._layout:  # Without one, all of it is about to be painted.
            self.update(self._overlays.boundingRect().adjusted(-2, -2, 2, 2))

    @property
    def _ruler(self) -> QRect:
        return QRect(0, 0, self.width(), RULER_PX)

    @property
    def _is_fetching(self) -> bool:
        return self.session.jobs.is_running(_FETCH)

    @property
    def is_drawn(self) -> bool:
        return not self._stale and not self._is_fetching

    def _start_frame(self, layout: LaneLayout, *, only_times: bool) -> None:
        """Paints at once, unless that may be slow. Then the last frame stays until a worker is done."""
        runs, is_first, self._is_first = self.session.runs, self._is_first, False
        if not (runs.is_on_disk or (runs.is_large and (is_first or is_loading()))):
            self._paint_frame(layout, only_times=only_times)
            return

        def show(_: None) -> None:
            self._paint_frame(layout, only_times=only_times)
            self.update()

        _ = layout.placed
        self.session.jobs.start(_FETCH, lambda _: layout.prepare(), show)

    def _paint_frame(self, layout: LaneLayout, *, only_times: bool) -> None:
        only_times, self._tops = only_times and layout.tops == self._tops, layout.tops
        with QPainter(self._image) as painter:
            layout.paint(painter, only_times=only_times)
            if self.session.has_timeline:
                paint_ruler(painter, layout.frames[0], self._ruler)
            else:
                painter.fillRect(self._ruler, colour(layout.frames[0].theme.surface))
            if self._legend and not only_times:
                box = QRect(0, layout.area.bottom() + 1, self.width(), self._legend.height_px)
                self._legend.paint(painter, box)

    def _paint_marks(self, painter: QPainter) -> None:
        layout, theme = self.lane_layout, self.session.theme
        if self.pointer and GUTTER_PX <= self.pointer.x() < self.width() - RIGHT_MARGIN_PX:
            painter.fillRect(int(self.pointer.x()), 0, 1, layout.area.bottom(), colour(theme.text, 110))
        for each in layout.placed:
            top, height_px = each.visible.top(), each.visible.height()
            if each.lane.key == self.current_lane:
                painter.fillRect(0, top, CURRENT_MARK_PX, height_px, colour(theme.accent))
            if each.lane.key in layout.state.pinned:
                painter.fillRect(GUTTER_PX - 2, top, 2, height_px, colour(theme.warning))
        if self.drop_y_px is not None:
            painter.fillRect(0, self.drop_y_px - 1, self.width(), 3, colour(theme.accent))

    @guarded
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._start_afresh()

    @guarded
    def leaveEvent(self, event: QEvent) -> None:
        self.hover(None)
