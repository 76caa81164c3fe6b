"""A counter or metric over time: as a lane of its own, or as a line over the occupancy lane."""

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.analysis.counters import FLAG_TEXT, flag_names
from wavegauge.arrays import Ints
from wavegauge.index.counter_track import CounterTrack
from wavegauge.text.wording import figure
from wavegauge_viewer.drawing.lanes.base import GUTTER_PX, Frame, Hit, Lane, runs_of
from wavegauge_viewer.drawing.qt import SMALL_PX, colour, draw_pixels, draw_small, draw_text, text_width_px
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.theme import MEASURE, UNKNOWN
from wavegauge_viewer.view.words import unit_text

_COLOURS = np.array([MEASURE, UNKNOWN], np.uint32)
_LABEL_MIN_PX = 56


class CounterLane(Lane):
    """Values that cannot be trusted are grey and hatched."""

    def __init__(self, document: Document, run: int, device: int, name: str) -> None:
        self._track = document.counter_track(device, name)
        super().__init__(run, device, "counters", self._track.name, name)
        self.note = f"0 to {figure(self._track.largest)} {unit_text(self._track.unit)}"

    def natural_height_px(self, state: ViewState) -> int:
        return 50

    def wanted_height_px(self, state: ViewState) -> int:
        return 64

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        area, track = QRectF(box).adjusted(0, min(16, box.height() // 3), 0, -1), self._track
        values, flagged, _ = track.under(frame.edges)
        shares = np.maximum(np.nan_to_num(values / (track.largest or 1)), np.isfinite(values) * 1e-6)
        layers = np.stack([shares * ~flagged, shares * flagged], axis=1)
        pixels = frame.stacked_areas(area, track.device, layers, _COLOURS, flagged[frame.columns])
        painter.fillRect(box, colour(frame.theme.background))
        draw_pixels(painter, area, pixels)
        if box.height() < 40:
            return
        shown = values[frame.columns]
        for first, last in zip(*runs_of(np.nan_to_num(shown, nan=-1)), strict=True):
            if (last - first) / frame.scale >= _LABEL_MIN_PX and np.isfinite(shown[first]):
                label = figure(shown[first]) + (" (flagged)" if flagged[frame.columns[first]] else "")
                x = box.left() + first / frame.scale + 2
                y = area.bottom() - shares[frame.columns[first]] * area.height()
                width_px = (last - first) / frame.scale - 4
                draw_small(painter, x, y - 7, label, frame.theme.text, max_px=width_px)

    def paint_fixed(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        """Paints the name on two lines where it needs them, as many metrics do."""
        words, head = self.title.split(" "), ""
        while box.height() >= 46 and words and text_width_px(f"{head} {words[0]}") < GUTTER_PX - 26:
            head = f"{head} {words.pop(0)}".strip()
        if not head or not words:
            super().paint_fixed(painter, frame, box)
            return
        for y, text in ((11, head), (25, " ".join(words))):
            draw_text(painter, 21, box.top() + y, text, frame.theme.text, max_px=GUTTER_PX - 26)
        draw_small(painter, 21, box.top() + 39, self.note, frame.theme.muted, max_px=GUTTER_PX - 26)

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        edges = frame.edges_at(x_px)
        row = int(self._track.under(edges)[2][0])
        return Hit(describe(self._track, edges), None if row < 0 else Selection("dispatches", self.run, row))


def describe(track: CounterTrack, edges: Ints) -> tuple[str, ...]:
    """Writes a counter's value between two edges, with its flags, for a tooltip."""
    values, _, rows = track.under(edges)
    if not np.isfinite(values[0]):
        return (f"{track.name}: no value here",)
    flags = flag_names(int(track.flags[rows[0]])) if rows[0] >= 0 else ()
    return (f"{track.name}: {values[0]:,.6g} {unit_text(track.unit)}", *(FLAG_TEXT[name] for name in flags))


def paint_overlay(painter: QPainter, frame: Frame, area: QRectF, device: int) -> None:
    """Paints a counter as a line, scaled from 0 to its largest value. Flagged values are dotted."""
    track, theme = frame.document.counter_track(device, frame.state.counter_overlay), frame.theme
    values, flagged, _ = track.under(frame.edges)
    heights = np.rint(values / (track.largest or 1) * (area.height() - 3))
    heights = np.nan_to_num(heights, nan=-1)[frame.columns]
    dots = flagged[frame.columns] & (np.arange(len(heights)) // max(1, round(3 * frame.scale)) % 2 == 1)
    heights[dots] = -1
    for first, last in zip(*runs_of(heights), strict=True):
        if heights[first] >= 0:
            x, y = area.left() + first / frame.scale, area.bottom() - heights[first] - 3
            painter.fillRect(QRectF(x, y, (last - first) / frame.scale, 3), colour(theme.warning))
    label = f"{track.name}: 0 to {figure(track.largest)} {unit_text(track.unit)}"
    width_px = text_width_px(label, SMALL_PX, True)
    backing = QRectF(area.right() - width_px - 12, area.top() + 5, width_px + 8, 15)
    painter.fillRect(backing, colour(theme.background, 225))
    draw_small(painter, area.right() - 8, area.top() + 12, label, theme.warning, bold=True, align=1)
