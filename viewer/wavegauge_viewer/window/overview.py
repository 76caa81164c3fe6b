"""A strip that shows the whole trace, and which part of it is in view."""

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from wavegauge_viewer.drawing.lane_set import RIGHT_MARGIN_PX
from wavegauge_viewer.drawing.lanes.base import GUTTER_PX, Frame
from wavegauge_viewer.drawing.qt import colour, draw_caption, draw_pixels, guarded
from wavegauge_viewer.session.session import Session
from wavegauge_viewer.view.axis import TimeAxis
from wavegauge_viewer.view.state import ViewState
from wavegauge_viewer.view.theme import USED, Pixels

_HEIGHT_PX = 26


class Overview(QWidget):
    """Drag the shaded part to move it, drag elsewhere to choose a range, click to centre."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._kept: tuple[object, Pixels | None] | None = None
        self._pressed: tuple[float, float, float] = (0, 0, 0)
        self.setFixedHeight(_HEIGHT_PX)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName("Overview")
        session.opened.connect(self._forget)
        session.changed.connect(self._on_changed)

    def _on_changed(self, before: ViewState) -> None:
        if replace(before, selection=self._session.state.selection) != self._session.state:
            self.update()

    def _forget(self) -> None:
        self._kept = None
        self.update()

    @property
    def _axis(self) -> TimeAxis:
        whole = replace(self._session.state, range_ticks=None)
        return self._session.runs.axis(whole, GUTTER_PX, self.width() - GUTTER_PX - RIGHT_MARGIN_PX)

    def _pixels(self) -> Pixels | None:
        """Gives None while a worker draws them."""
        state, runs, scale = self._session.state, self._session.runs, self.devicePixelRatioF()
        key = (self.width(), scale, state.theme, state.squeeze_idle)
        if self._kept is None or self._kept[0] != key:
            frames = [Frame(runs, run, state, self._axis, scale) for run in range(len(runs.documents))]
            self._kept = key, None if runs.is_large else _drawn(frames)

            def show(pixels: Pixels) -> None:
                self._kept = key, pixels
                self.update()

            if runs.is_large:
                self._session.jobs.start("overview", lambda _: _drawn(frames), show)
        return self._kept[1]

    @guarded
    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._session.theme
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), colour(theme.surface))
            if self._session.lane_set is None or not self._session.document.devices:
                return
            axis, whole = self._axis, self._session.runs.whole
            label = f"{self._session.clock.rough(whole[1] - whole[0])} in all"
            draw_caption(painter, 8, _HEIGHT_PX / 2, label, theme.muted, max_px=GUTTER_PX - 12)
            area = QRectF(GUTTER_PX, 2, axis.width_px, _HEIGHT_PX - 4)
            if (pixels := self._pixels()) is not None:
                draw_pixels(painter, area, pixels)
            if self._session.state.range_ticks is None:
                return
            xs = axis.x(self._session.range_ticks)
            left, right = np.clip(xs, area.left(), area.right()).round().tolist()
            for first, last in ((area.left(), left), (right, area.right())):
                painter.fillRect(QRectF(first, 0, last - first, _HEIGHT_PX), colour(theme.surface, 150))
            painter.setPen(colour(theme.text))
            painter.drawRect(QRectF(left - 1, 1, max(right - left, 1) + 1, _HEIGHT_PX - 3))

    @guarded
    def mousePressEvent(self, event: QMouseEvent) -> None:
        left, right = self._axis.x(self._session.range_ticks).tolist()
        self._pressed = (event.position().x(), left, right)

    @guarded
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        (start, left, right), x = self._pressed, event.position().x()
        is_zoomed = self._session.state.range_ticks and right - left < self._axis.width_px - 1
        if is_zoomed and left - 4 <= start <= right + 4:
            self._slide(x - start)
        elif abs(x - start) >= 4:
            first, last = self._axis.tick([min(start, x), max(start, x)]).tolist()
            self._session.move(self._session.runs.framing((first, last), 0), gesture=True, glide=False)

    @guarded
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        start, left, right = self._pressed
        if abs(event.position().x() - start) < 4 and not left <= start <= right:
            self._slide(start - (left + right) / 2)

    def _slide(self, by_px: float) -> None:
        _, left, right = self._pressed
        axis = self._axis
        by_px = min(max(by_px, axis.left_px - left), axis.right_px - right)
        first, last = axis.tick([left + by_px, right + by_px]).tolist()
        self._session.move((first, last), gesture=True, glide=False)


def _drawn(frames: list[Frame]) -> Pixels:
    """Draws occupancy where it is known, and otherwise how busy the devices were."""
    shares = [np.zeros(len(frames[0].columns))]
    for frame in frames:
        for index in frame.document.devices:
            waves, busy = index.mean_waves_per_cu(frame.edges), index.busy.coverage(frame.edges)
            level = waves / waves.max() + index.unknown.coverage(frame.edges) / 2 if waves.any() else busy
            shares.append(np.maximum(level, (busy > 0) * 0.25)[frame.columns])
    height = round((_HEIGHT_PX - 4) * frames[0].scale)
    filled = np.arange(height, 0, -1)[:, None] <= np.rint(np.max(shares, axis=0) * height)
    return np.where(filled, np.uint32(USED), np.uint32(frames[0].theme.background))
