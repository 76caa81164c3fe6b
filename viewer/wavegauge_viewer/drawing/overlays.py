"""What is drawn across the lanes: the ruler, the selection, launch arrows, the measured range, bookmarks."""

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPen

from wavegauge.arrays import MISSING
from wavegauge_viewer.drawing.lane_set import LaneLayout
from wavegauge_viewer.drawing.lanes.base import GUTTER_PX, Frame
from wavegauge_viewer.drawing.qt import (
    CAPTION_PX,
    colour,
    draw_caption,
    draw_pixels,
    draw_small,
    text_width_px,
)
from wavegauge_viewer.view.state import Range, Selection, ViewState
from wavegauge_viewer.view.theme import ink_on

RULER_PX = 24
_MARK_SPACING_PX = 105
_MAX_ARROWS = 48


def paint_ruler(painter: QPainter, frame: Frame, box: QRect) -> None:
    theme, axis = frame.theme, frame.axis
    painter.fillRect(box, colour(theme.surface))
    painter.fillRect(0, box.bottom(), box.width(), 1, colour(theme.line))
    shown = frame.clock.rough(axis.range_ticks[1] - axis.range_ticks[0])
    title = f"{shown}, idle squeezed" if frame.state.squeeze_idle else f"{shown} shown"
    if origin := frame.clock.origin(axis)[1]:
        draw_small(painter, 8, box.top() + 6, title, theme.muted, max_px=GUTTER_PX - 12)
        draw_small(painter, 8, box.top() + 17, f"+0 is {origin}", theme.text, max_px=GUTTER_PX - 12)
    else:
        draw_caption(painter, 8, box.center().y(), title, theme.muted, max_px=GUTTER_PX - 12)
    if len(axis.warp.ticks):
        squeezed = axis.warp.is_squeezed(axis.tick(np.arange(axis.width_px) + axis.left_px + 0.5))
        strip = np.where(squeezed, theme.warning, theme.surface).astype(np.uint32)
        draw_pixels(painter, QRectF(axis.left_px, box.bottom() - 3, axis.width_px, 3), strip[None, :])
    free_px = 0.0
    for ticks_at, label in frame.clock.marks(axis, _MARK_SPACING_PX):
        x = round(float(axis.x(ticks_at)))
        if max(free_px, axis.left_px) <= x <= axis.right_px:
            painter.fillRect(x, box.top() + 7, 1, box.height() - 7, colour(theme.muted, 150))
            if x + 4 + text_width_px(label, CAPTION_PX) < box.width():
                free_px = x + 12 + draw_caption(painter, x + 4, box.center().y(), label, theme.text)


def has_overlays(state: ViewState) -> bool:
    return bool(state.bookmarks or state.measured_ticks or state.selection or state.show_arrows)


def paint_overlays(painter: QPainter, layout: LaneLayout, ruler: QRect) -> None:
    state, frame = layout.state, layout.frames[0]
    bottom = min(layout.area.bottom() + 1, layout.area.top() + layout.content_px)
    painter.save()
    painter.setClipRect(QRect(GUTTER_PX, ruler.top(), frame.axis.width_px, bottom - ruler.top()))
    for mark in state.bookmarks:
        _paint_range(painter, frame, mark.range_ticks, ruler, ruler.bottom(), mark.note, frame.theme.warning)
    if state.measured_ticks:
        label = frame.clock.exact(round(state.measured_ticks[1] - state.measured_ticks[0]))
        _paint_range(painter, frame, state.measured_ticks, ruler, bottom, label, frame.theme.accent)
    painter.setClipRect(QRect(GUTTER_PX, layout.area.top(), frame.axis.width_px, bottom - layout.area.top()))
    if state.selection and state.selection.kind != "kernel":
        _paint_selection(painter, layout, state.selection, bottom)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for run, row in _launches(layout):
        _paint_arrow(painter, layout, run, row)
    painter.restore()


def _xs(frame: Frame, ticks: Range) -> list[float]:
    axis = frame.axis
    return np.clip(axis.x(ticks), axis.left_px - 9, axis.right_px + 9).round().tolist()  # type: ignore[no-any-return]


def _paint_range(
    painter: QPainter, frame: Frame, ticks: Range, ruler: QRect, bottom: int, label: str, ink: int
) -> None:
    left, right = _xs(frame, ticks)
    first, last = frame.axis.left_px, frame.axis.right_px
    if right < first or left > last:
        return
    area = QRectF(left, ruler.top(), right - left, bottom - ruler.top())
    painter.fillRect(area, colour(ink, 40))
    for x in (left, right):
        painter.fillRect(QRectF(x, area.top(), 1, area.height()), colour(ink))
    width_px = min(text_width_px(label, CAPTION_PX, True), 260) + 12
    x = min(max((max(left, first) + min(right, last) - width_px) / 2, first), last - width_px)
    painter.fillRect(QRectF(x, ruler.top() + 3, width_px, ruler.height() - 6), colour(ink))
    draw_caption(painter, x + 6, ruler.center().y() + 1, label, ink_on(ink), bold=True, max_px=264)


def _paint_selection(painter: QPainter, layout: LaneLayout, selection: Selection, bottom: int) -> None:
    frame, top = layout.frames[selection.run], layout.area.top()
    for x in _xs(frame, frame.runs.range_of(selection)):
        painter.fillRect(QRectF(x, top, 1, bottom - top), colour(frame.theme.text, 90))
    painter.setPen(QPen(colour(frame.theme.text), 2, j=Qt.PenJoinStyle.MiterJoin))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for placed, box in layout.boxes_of(selection):
        if box.intersects(QRectF(placed.visible)):
            painter.drawRect(box.toAlignedRect().adjusted(0, 0, 0, -1))


def _launches(layout: LaneLayout) -> list[tuple[int, int]]:
    """Lists (run, dispatch row) of the arrows: the selection's, and on request those that fit the view."""
    found, selection = [], layout.state.selection
    if selection and selection.kind in ("dispatches", "host_calls", "gaps", "markers", "frames"):
        rows = layout.frames[selection.run].document.dispatch_rows(selection)
        found += [(selection.run, row) for row in rows[:: max(1, len(rows) // 12)].tolist()]
    for frame in layout.frames if layout.state.show_arrows else ():
        starts = frame.document.trace.dispatches.start_ticks
        first, last = np.searchsorted(starts, frame.edges[[0, -1]]).tolist()
        found += [(frame.run, row) for row in range(first, last, max(1, -((first - last) // _MAX_ARROWS)))]
    return found


def _paint_arrow(painter: QPainter, layout: LaneLayout, run: int, row: int) -> None:
    frame = layout.frames[run]
    call = int(frame.document.trace.dispatches.launch[row])
    source = None if call == MISSING else next(layout.boxes_of(Selection("host_calls", run, call)), None)
    target = source and next(layout.boxes_of(Selection("dispatches", run, row)), None)
    if not source or not target:
        return
    start = QPointF(source[1].center().x(), source[1].bottom() - 2)
    end = QPointF(target[1].left(), target[1].top() + 2)
    path, middle_y = QPainterPath(start), (start.y() + end.y()) / 2
    path.cubicTo(QPointF(start.x(), middle_y), QPointF(end.x(), middle_y - 4), end - QPointF(0, 4))
    painter.strokePath(path, QPen(colour(frame.theme.text, 210), 1.2))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour(frame.theme.text))
    painter.drawPolygon([end, end + QPointF(-3, -6), end + QPointF(3, -6)])
