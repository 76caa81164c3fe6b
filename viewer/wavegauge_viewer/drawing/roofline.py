"""The roofline: each kernel's FLOP/s by its operations per byte, under the measured ceilings."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from wavegauge.analysis.counters.roofline import MEMORY_CEILING, roofline_points
from wavegauge.arrays import Floats, Ints
from wavegauge.text.wording import counted, figure, percent, sentences
from wavegauge_viewer.drawing.charts import Chart
from wavegauge_viewer.drawing.qt import colour, draw_caption, draw_small, draw_text
from wavegauge_viewer.view.colouring import colouring
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.theme import CATEGORIES, MINOR_TINTS, Theme

_MOST_POINTS = 2000
_REACH_PX = 8
_LINE_PX = 15
_NAMED = len(CATEGORIES)


class RooflineChart(Chart):
    """Bytes are those to and from memory, so of the sloping ceilings only memory's is a roof over a point."""

    height_px = 340

    def __init__(self, document: Document, dispatch_rows: Ints | None) -> None:
        trace = document.trace
        ceilings, points = trace.roofline, roofline_points(trace, dispatch_rows)
        rows = list(zip(ceilings.name.tolist(), ceilings.value.tolist(), ceilings.unit.tolist(), strict=True))
        self._slopes = {name: value for name, value, unit in rows if unit == "GB/s" and value > 0}
        self._flats = {name: value for name, value, unit in rows if unit == "GFLOP/s" and value > 0}
        self._unplaced = points.take(~(points.flops_per_byte > 0))
        self.points = points.take(np.flatnonzero(points.flops_per_byte > 0)[:_MOST_POINTS])
        of_kernel = np.full(len(trace.dispatches.kernel.names), MINOR_TINTS[0])
        of_kernel[trace.dispatches.kernel.codes] = colouring([document], "kernel").of_dispatches[0][:-1]
        self._colours = of_kernel[self.points.kernel.codes].tolist()
        self._top_gflop_s = max(self._flats.values(), default=1e5)
        ridge = self._top_gflop_s / min(self._slopes.values(), default=1e3)
        self._x_decades = _decades(np.append(self.points.flops_per_byte, [0.1, 3 * ridge]))
        self._y_decades = _decades(np.append(self.points.gflop_s, [100, 1.5 * self._top_gflop_s]))

    def _plot(self, box: QRect) -> QRectF:
        return QRectF(box).adjusted(70, 30, -min(box.width() * 0.3, 330), -34)

    def _places(self, plot: QRectF, intensity: ArrayLike, gflop_s: ArrayLike) -> tuple[Floats, Floats]:
        (left, right), (low, high) = self._x_decades, self._y_decades
        return (
            plot.left() + (np.log10(intensity) - left) / (right - left) * plot.width(),
            plot.bottom() - (np.log10(gflop_s) - low) / (high - low) * plot.height(),
        )

    def _point(self, plot: QRectF, intensity: float, gflop_s: float) -> QPointF:
        return QPointF(*map(float, self._places(plot, intensity, gflop_s)))

    def paint(self, painter: QPainter, box: QRect, theme: Theme) -> None:
        painter.fillRect(box, colour(theme.background))
        plot, y = self._plot(box), box.top() + 12
        x = box.left() + 18 + draw_text(painter, box.left() + 8, y, "Roofline", theme.text, bold=True)
        draw_caption(painter, x, y, self._caption(), theme.muted, max_px=box.right() - x - 8)
        self._paint_axes(painter, plot, theme)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setClipRect(plot, Qt.ClipOperation.IntersectClip)
        self._paint_ceilings(painter, plot, theme)
        xs, ys = self._places(plot, self.points.flops_per_byte, self.points.gflop_s)
        painter.setPen(QPen(colour(theme.background), 1))
        for row in reversed(range(len(xs))):
            radius_px = 5 if row < _NAMED else 3.5
            painter.setBrush(colour(self._colours[row]))
            painter.drawEllipse(QPointF(xs[row], ys[row]), radius_px, radius_px)
        painter.restore()
        for line, (swatch, name, figures) in enumerate(self._key()):
            x, y = round(plot.right()) + 14, round(plot.top()) + 6 + line * _LINE_PX
            painter.fillRect(x, y - 5, 10, 10, colour(swatch))
            width_px = draw_caption(painter, box.right() - 8, y, figures, theme.muted, align=1)
            draw_caption(painter, x + 15, y, name, theme.text, max_px=box.right() - x - width_px - 32)

    def _caption(self) -> str:
        idle = self._unplaced.take(self._unplaced.gflop_s == 0)
        count, cached = len(idle), len(self._unplaced) - len(idle)
        return sentences(
            "The ceilings were measured by a benchmark.",
            count > 1 and f"Not drawn: {count:,} kernels with no floating-point operation.",
            count == 1
            and f"Not drawn: {idle.label[0]} has no floating-point operation. "
            f"It moves {figure(idle.memory_gb_s[0])} GB/s.",
            cached > 0 and f"Not drawn: {counted(cached, 'kernel')} that moved no byte.",
            not len(self.points) + len(self._unplaced) and "The counters of operations or bytes are missing.",
        )

    def _key(self) -> Iterator[tuple[int, str, str]]:
        for row, part in enumerate((self.points.percent_of_roof[:_NAMED] / 100).tolist()):
            yield (
                self._colours[row],
                self.points.label[row],
                "" if math.isnan(part) else f"{percent(part)} of roof",
            )
        if len(self.points) > _NAMED:
            yield MINOR_TINTS[0], counted(len(self.points) - _NAMED, "shorter kernel"), ""

    def _paint_axes(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        grid = colour(theme.line, 150)
        for decade in range(self._x_decades[0], self._x_decades[1] + 1):
            x = round(self._point(plot, 10.0**decade, 1).x())
            painter.fillRect(QRectF(x, plot.top(), 1, plot.height()), grid)
            draw_small(painter, x, plot.bottom() + 9, figure(10.0**decade), theme.muted, align=0.5)
        for decade in range(self._y_decades[0], self._y_decades[1] + 1):
            y = round(self._point(plot, 1, 10.0**decade).y())
            painter.fillRect(QRectF(plot.left(), y, plot.width(), 1), grid)
            draw_small(painter, plot.left() - 6, y, figure(10.0**decade), theme.muted, align=1)
        title = "FLOP per byte to or from memory"
        draw_caption(painter, plot.center().x(), plot.bottom() + 24, title, theme.muted, align=0.5)
        draw_caption(painter, plot.left() + 6, plot.top() + 9, "GFLOP/s", theme.muted)

    def _paint_ceilings(self, painter: QPainter, plot: QRectF, theme: Theme) -> None:
        least, most = (10.0**decade for decade in self._x_decades)
        roofs = {MEMORY_CEILING, *self.points.compute_ceiling.tolist()}

        def line(start: QPointF, end: QPointF, *, is_roof: bool) -> int:
            style = Qt.PenStyle.SolidLine if is_roof else Qt.PenStyle.DashLine
            painter.setPen(
                QPen(colour(theme.text if is_roof else theme.muted), 1.5 if is_roof else 0.8, style)
            )
            painter.drawLine(start, end)
            return theme.text if is_roof else theme.muted

        for name, gb_s in self._slopes.items():
            start = self._point(plot, least, least * gb_s)
            end = self._point(plot, self._top_gflop_s / gb_s, self._top_gflop_s)
            ink = line(start, end, is_roof=name in roofs)
            painter.save()
            painter.translate(self._point(plot, 0.12, 0.12 * gb_s))
            painter.rotate(math.degrees(math.atan2(end.y() - start.y(), end.x() - start.x())))
            draw_small(painter, 0, -7, f"{name} {figure(gb_s)} GB/s", ink)
            painter.restore()
        right, last_y = plot.right() - 4, -math.inf
        for name, gflop_s in sorted(self._flats.items(), key=lambda pair: -pair[1]):
            start = self._point(plot, gflop_s / max(self._slopes.values(), default=gflop_s / least), gflop_s)
            ink = line(start, self._point(plot, most, gflop_s), is_roof=name in roofs)
            # The names of ceilings that nearly coincide share a line.
            if start.y() - last_y > 11:
                right, last_y = plot.right() - 4, start.y()
            right -= draw_small(painter, right, last_y - 8, f"{name} {figure(gflop_s)}", ink, align=1) + 12

    def tip(self, box: QRect, x_px: float, y_px: float) -> tuple[str, ...]:
        points = self.points
        xs, ys = self._places(self._plot(box), points.flops_per_byte, points.gflop_s)
        distances_px = np.hypot(xs - x_px, ys - y_px)
        if distances_px.min(initial=math.inf) > _REACH_PX:
            return ()
        row = int(distances_px.argmin())
        lines = (
            points.label[row],
            f"{figure(points.gflop_s[row])} GFLOP/s at {figure(points.flops_per_byte[row])} FLOP per byte",
            f"{figure(points.memory_gb_s[row])} GB/s to and from memory",
        )
        if not points.roof[row]:
            return lines
        return (*lines, f"{percent(points.percent_of_roof[row] / 100)} of the {points.roof[row]} ceiling")


def _decades(values: Floats) -> tuple[int, int]:
    return math.floor(math.log10(values.min())), math.ceil(math.log10(values.max()))
