"""The traced waves of a device, stacked by state."""

from functools import cached_property, lru_cache

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.analysis.hotspots.wording import STATE_MEANINGS
from wavegauge.arrays import intervals
from wavegauge.index.spans import SpanRow
from wavegauge.index.traced_waves import STATES, StateLevels, traced_waves
from wavegauge.text.wording import counted, number, percent
from wavegauge_viewer.drawing.lanes.base import GUTTER_PX, Frame, Hit, Lane, dispatches_under
from wavegauge_viewer.drawing.qt import colour, draw_pixels, draw_small
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.theme import STATE_COLOURS, mix

_MARKS_PX = 7


class StatesLane(Lane):
    """Above the stack, ticks show when the marked instructions run."""

    def __init__(self, document: Document, run: int, device: int) -> None:
        super().__init__(run, device, "states", "Wave states")
        self._traced, self._device, waves = traced_waves(document.trace), device, document.trace.waves
        self._waves = self._traced.waves[waves.device[self._traced.waves] == device]
        self._full = max(intervals.peak(waves.start_ticks[self._waves], waves.end_ticks[self._waves]), 1)
        self.note = f"{len(self._waves):,} of {counted(int((waves.device == device).sum()), 'wave')}"
        self._marks = lru_cache(maxsize=2)(self._find_marks)

    @cached_property
    def _levels(self) -> StateLevels:
        return StateLevels(self._traced, [self._waves])

    def _find_marks(self, code_rows: tuple[int, ...]) -> SpanRow:
        return self._traced.stretches(self._traced.executions(code_rows, self._waves))

    def natural_height_px(self, state: ViewState) -> int:
        return 72

    def wanted_height_px(self, state: ViewState) -> int:
        return 100

    def prepare(self, frame: Frame) -> None:
        self._levels.means(frame.edges)
        self._marks(frame.marked_code)

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        theme, area = frame.theme, QRectF(box).adjusted(0, _MARKS_PX, 0, 0)
        painter.fillRect(box, colour(theme.background))
        shares = self._levels.means(frame.edges)[:, : len(STATES)] / self._full
        colours = np.array([STATE_COLOURS[state] for state in STATES], np.uint32)
        unhatched = np.zeros(len(frame.columns), np.bool_)
        draw_pixels(painter, area, frame.stacked_areas(area, self._device, shares, colours, unhatched))
        if frame.marked_code:
            paint_marks(
                painter,
                frame,
                QRectF(box.left(), box.top() + 1, box.width(), 5),
                self._marks(frame.marked_code),
            )

    def paint_fixed(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        super().paint_fixed(painter, frame, box)
        if not self.is_folded(frame.state):
            draw_small(
                painter, GUTTER_PX - 5, box.top() + _MARKS_PX + 4, str(self._full), frame.theme.muted, align=1
            )
            draw_small(painter, GUTTER_PX - 5, box.bottom() - 5, "0", frame.theme.muted, align=1)

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        edges = frame.edges_at(x_px)
        means = self._levels.means(edges)[0, : len(STATES)].tolist()
        if not (total := sum(means)):
            return Hit(("No traced wave is resident here.", frame.when(*edges)))
        lines = (
            f"{number(mean)} {name} ({percent(mean / total)}): {STATE_MEANINGS[name]}"
            for name, mean in zip((state.name.lower() for state in STATES[::-1]), means[::-1], strict=True)
            if mean
        )
        column = int(np.searchsorted(frame.edges, edges[0]))
        running = [int(row[column]) for row in dispatches_under(frame, self._device) if row[column] >= 0]
        selection = Selection("dispatches", self.run, running[0]) if running else None
        return Hit((counted(round(total, 2), "traced wave"), *lines, frame.when(*edges)), selection)


def paint_marks(painter: QPainter, frame: Frame, band: QRectF, stretches: SpanRow) -> None:
    """Paints when marked instructions run, darker where they fill more of a pixel."""
    coverage = stretches.coverage(frame.edges)[frame.columns]
    strength = np.where(coverage > 0, 0.4 + 0.6 * coverage, 0)
    draw_pixels(painter, band, mix(frame.theme.background, frame.theme.text, strength[None, :]))
