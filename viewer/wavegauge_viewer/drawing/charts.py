"""Counter summaries that have no time axis. The window and pictures draw them alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QBrush, QPainter, QPen

from wavegauge.analysis.counters import FLAG_TEXT, STALL_TABLE, ChannelTable, Summary
from wavegauge.text.wording import figure, listed, spaced
from wavegauge_viewer.drawing.qt import colour, draw_caption, draw_pixels, draw_small, draw_text
from wavegauge_viewer.view.theme import MEASURE, UNKNOWN, Pixels, Theme, mix
from wavegauge_viewer.view.words import unit_text

_TITLE_PX = 24
_ROW_PX = 15
_FULL_DEVIATION = 0.25


class Chart(ABC):
    height_px: int

    @abstractmethod
    def paint(self, painter: QPainter, box: QRect, theme: Theme) -> None: ...

    @abstractmethod
    def tip(self, box: QRect, x_px: float, y_px: float) -> tuple[str, ...]: ...


class StallBars(Chart):
    """The workgroup manager's resource-allocation stalls: the mean, with a whisker from least to most."""

    _LABEL_PX, _VALUE_PX = 230, 170

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self.rows = [each for each in summaries if each.table == STALL_TABLE and each.avg is not None]
        self.height_px = _TITLE_PX + len(self.rows) * _ROW_PX + 6

    def paint(self, painter: QPainter, box: QRect, theme: Theme) -> None:
        painter.fillRect(box, colour(theme.background))
        x, y = box.left() + 8.0, box.top() + 12.0
        x += draw_text(painter, x, y, "Resource-allocation stalls", theme.text, bold=True)
        flags = listed(list(dict.fromkeys(spaced(name) for each in self.rows for name in each.flags)))
        caveat = "The largest need not be the limiter." + (f" Grey: {flags}." if flags else "")
        draw_caption(painter, x + 10, y, caveat, theme.muted, max_px=box.right() - x - 12)
        left, width_px = box.left() + self._LABEL_PX, max(box.width() - self._LABEL_PX - self._VALUE_PX, 20)
        per_point_px = width_px / max(25, *(each.max or 0 for each in self.rows), 0)
        for number, each in enumerate(self.rows):
            y = box.top() + _TITLE_PX + (number + 0.5) * _ROW_PX
            draw_caption(painter, left - 8, y, each.name, theme.text, max_px=self._LABEL_PX - 12, align=1)
            mean_px, low_px, high_px = ((v or 0) * per_point_px for v in (each.avg, each.min, each.max))
            bar = QRectF(left, round(y) - 5, max(mean_px, 1), 10)
            painter.fillRect(bar, colour(UNKNOWN if each.flags else MEASURE))
            if each.flags:
                painter.fillRect(bar, QBrush(colour(theme.background), Qt.BrushStyle.BDiagPattern))
            painter.fillRect(QRectF(left + low_px, round(y), high_px - low_px, 1), colour(theme.text))
            label = f"{each.avg:.3g}%"
            if each.min != each.max and each.min is not None:
                label += f" ({each.min:.3g} to {each.max:.3g})"
            draw_caption(painter, left + max(mean_px, high_px) + 6, y, label, theme.muted)

    def tip(self, box: QRect, x_px: float, y_px: float) -> tuple[str, ...]:
        number = int((y_px - box.top() - _TITLE_PX) // _ROW_PX)
        if not 0 <= number < len(self.rows):
            return ()
        each = self.rows[number]
        spread = f"{each.name}: {figure(each.avg)}%, from {figure(each.min)} to {figure(each.max)}"
        return (spread, each.meaning, *(FLAG_TEXT[name] for name in each.flags))


class ChannelMap(Chart):
    """L2 channels by metric. Colour is the distance from the metric's median, so that noise stays pale."""

    _LABEL_PX, _MEDIAN_PX, _TOP_PX = 200, 210, _TITLE_PX + 46

    def __init__(self, table: ChannelTable, scope: str = "") -> None:
        self._table, self._scope = table, scope
        self._metrics = np.flatnonzero(np.isfinite(table.values).any(axis=0))
        self._values, self._outliers = table.values.T[self._metrics], table.outliers.T[self._metrics]
        self._medians = table.medians[self._metrics]
        self.height_px = self._TOP_PX + len(self._metrics) * _ROW_PX + 6

    def _grid(self, box: QRect) -> QRectF:
        width_px = max(box.width() - self._LABEL_PX - self._MEDIAN_PX, self._values.shape[1])
        left, top = box.left() + self._LABEL_PX, box.top() + self._TOP_PX
        return QRectF(left, top, width_px, len(self._metrics) * _ROW_PX)

    def paint(self, painter: QPainter, box: QRect, theme: Theme) -> None:
        painter.fillRect(box, colour(theme.background))
        grid, channels = self._grid(box), self._values.shape[1]
        cell_px = grid.width() / channels
        self._paint_heading(painter, box, theme)
        scale = np.abs(self._medians)[:, None] * _FULL_DEVIATION + 1e-300
        with np.errstate(over="ignore"):
            deviations = np.nan_to_num((self._values - self._medians[:, None]) / scale)
        draw_pixels(painter, grid, _diverging(deviations, theme))
        every = next((step for step in (1, 2, 4, 8, 16) if step * cell_px >= 24), 32)
        for channel in range(0, channels, every):
            x = grid.left() + (channel + 0.5) * cell_px
            draw_small(painter, x, grid.top() - 8, str(channel), theme.muted, align=0.5)
        draw_small(painter, grid.left() - 8, grid.top() - 8, "channel", theme.muted, align=1)
        draw_small(painter, grid.right() + 8, grid.top() - 8, "median", theme.muted)
        for row, metric in enumerate(self._metrics):
            y, flagged = grid.top() + (row + 0.5) * _ROW_PX, self._table.flags[metric]
            name, unit = self._table.metrics[metric], unit_text(self._table.units[metric])
            draw_caption(painter, grid.left() - 8, y, name, theme.text, max_px=self._LABEL_PX - 12, align=1)
            median = f"{figure(self._medians[row])} {unit}" + (f", {spaced(flagged[0])}" if flagged else "")
            ink = theme.warning if flagged else theme.muted
            draw_small(painter, grid.right() + 8, y, median, ink, max_px=self._MEDIAN_PX - 10)
            rule = QRectF(grid.left(), y + _ROW_PX / 2 - 1, grid.width(), 1)
            painter.fillRect(rule, colour(theme.background))
        painter.setPen(QPen(colour(theme.text), 1))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for row, channel in np.argwhere(self._outliers | np.isnan(self._values)).tolist():
            cell = QRectF(grid.left() + channel * cell_px, grid.top() + row * _ROW_PX, cell_px, _ROW_PX - 1)
            if self._outliers[row, channel]:
                painter.drawRect(cell.toRect().adjusted(0, 0, -1, -1))
            else:
                painter.fillRect(cell, colour(theme.background))
                painter.fillRect(cell, QBrush(colour(theme.line), Qt.BrushStyle.DiagCrossPattern))

    def _paint_heading(self, painter: QPainter, box: QRect, theme: Theme) -> None:
        y, right = box.top() + 12, box.right() - 8
        draw_text(painter, box.left() + 8, y, "L2 channels", theme.text, bold=True)
        for line, text in enumerate(self._table.verdict(self._scope), start=1):
            draw_caption(
                painter, box.left() + 8, y + 3 + 15 * line, text, theme.text, max_px=box.width() - 16
            )
        key = f"+{_FULL_DEVIATION:.0%} from the median.  Boxed: outlier.  Crossed: missing."
        right -= round(draw_small(painter, right, y, key, theme.muted, align=1)) + 6
        ramp = _diverging(np.linspace(-1, 1, 101)[None, :], theme)
        draw_pixels(painter, QRectF(right - 100, y - 5, 100, 10), ramp)
        draw_small(painter, right - 106, y, f"−{_FULL_DEVIATION:.0%}", theme.muted, align=1)

    def tip(self, box: QRect, x_px: float, y_px: float) -> tuple[str, ...]:
        grid = self._grid(box)
        row = int((y_px - grid.top()) // _ROW_PX)
        channel = int((x_px - grid.left()) * self._values.shape[1] // grid.width())
        if not (0 <= row < len(self._metrics) and 0 <= channel < self._values.shape[1]):
            return ()
        metric, value = self._metrics[row], self._values[row, channel]
        text = f"{value:,.6g} {self._table.units[metric]}" if np.isfinite(value) else "no value"
        verdict = f"median {figure(self._medians[row])}"
        verdict += ": this is an outlier" if self._outliers[row, channel] else ""
        flags = (FLAG_TEXT[name] for name in self._table.flags[metric])
        return (f"Channel {channel}, {self._table.metrics[metric]}: {text}", verdict, *flags)


def _diverging(deviations: np.ndarray, theme: Theme) -> Pixels:
    ends = np.where(deviations < 0, MEASURE, theme.warning)
    return mix(mix(theme.surface, theme.line, 0.4), ends, np.minimum(np.abs(deviations), 1))
