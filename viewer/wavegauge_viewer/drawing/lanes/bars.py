"""Rows of labelled bars: what host calls, dispatches, copies, gaps and single waves have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays import Ints
from wavegauge.index.spans import SpanRow
from wavegauge_viewer.drawing.lanes.base import Frame, Hit, Lane, runs_of
from wavegauge_viewer.drawing.qt import (
    CAPTION_PX,
    colour,
    draw_caption,
    draw_pixels,
    draw_small,
    text_width_px,
)
from wavegauge_viewer.view.state import LaneKind, Selection, SelectionKind, ViewState
from wavegauge_viewer.view.theme import Pixels, ink_on, mix

_ROW_PX = 18
_QUEUE_EXTRA_PX = 14
_FULL_SIZE_ROWS = 3
LABEL_MIN_PX = 44
REACH_PX = 3
_FAINTEST = 0.55


@dataclass(frozen=True)
class Look:
    """How a table's rows appear as bars."""

    kind: SelectionKind
    colours: Callable[[Frame, Ints], Pixels]
    label: Callable[[Frame, int], str]
    quiet: bool = False
    """Bars thinner than a pixel then mark only the foot of the row, so that many do not look like much."""
    keeps_end: bool = False
    """A long label keeps its last part, since kernels that begin alike differ at their ends."""


def paint_bars(painter: QPainter, frame: Frame, box: QRectF, rows: Sequence[SpanRow], look: Look) -> None:
    """Paints rows of bars. One thinner than a pixel is paler, by how much it covers, but never hidden."""
    row_px, background = box.height() / len(rows), frame.theme.background
    space_px = 1 if row_px >= 4 else 0
    for number, row in enumerate(rows):
        place = QRectF(box.left(), round(box.top() + number * row_px), box.width(), 0)
        place.setBottom(max(round(box.top() + (number + 1) * row_px) - space_px, place.top() + 1))
        positions = row.under(frame.edges)
        if positions.max() < 0:
            continue
        coverage = row.coverage(frame.edges)[frame.columns]
        positions = positions[frame.columns]
        firsts, lasts = runs_of(positions)
        items, widths_px = row.items[positions[firsts]], (lasts - firsts) / frame.scale
        colours = look.colours(frame, items)
        strength = np.maximum(coverage, _FAINTEST * (positions >= 0))
        # A pale edge parts bars that touch.
        strength[lasts[:-1][(widths_px[:-1] >= 4) & (positions[firsts[1:]] >= 0)] - 1] *= 0.3
        strengths = np.stack([coverage] * 3 + [strength]) if look.quiet else strength[None, :]
        draw_pixels(painter, place, mix(background, np.repeat(colours, lasts - firsts), strengths))
        if row_px >= 12:
            draw = draw_caption if row_px >= 16 else draw_small
            for i in np.flatnonzero((widths_px >= LABEL_MIN_PX) & (positions[firsts] >= 0)).tolist():
                x, y = box.left() + firsts[i] / frame.scale + 4, place.center().y()
                label, ink = look.label(frame, int(items[i])), ink_on(int(colours[i]))
                room_px = widths_px[i] - 7
                label = fitting(label, room_px)
                draw(painter, x, y, label, ink, max_px=room_px, keeps_end=look.keeps_end)


def fitting(label: str, room_px: float) -> str:
    """Drops what follows a double space where not all of a label fits, since half a number would mislead."""
    return label if text_width_px(label, CAPTION_PX) <= room_px else label.split("  ")[0]


def bar_at(frame: Frame, box: QRectF, rows: Sequence[SpanRow], x_px: float, y_px: float) -> int | None:
    """Gives the item under the pointer, or else one within a few pixels of it."""
    row = rows[min(max(int((y_px - box.top()) / box.height() * len(rows)), 0), len(rows) - 1)]
    for reach_px in (0, REACH_PX):
        if (position := int(row.under(frame.edges_at(x_px, reach_px))[0])) >= 0:
            return int(row.items[position])
    return None


def bar_box(frame: Frame, box: QRectF, rows: Sequence[SpanRow], item: int, start_ticks: int) -> QRectF | None:
    for number, row in enumerate(rows):
        position = int(np.searchsorted(row.starts, start_ticks))
        if position < len(row.items) and row.items[position] == item:
            row_px = box.height() / len(rows)
            band = QRectF(box.left(), box.top() + number * row_px, box.width(), row_px)
            return span_box(frame, band, int(row.starts[position]), int(row.ends[position]))
    return None


def span_box(frame: Frame, band: QRectF, start_ticks: int, end_ticks: int) -> QRectF:
    """Gives the part of a band that a stretch of time takes, cut off a little outside it."""
    left, right = np.clip(frame.x([start_ticks, end_ticks]), band.left() - 20, band.right() + 20).tolist()
    return QRectF(left, band.top(), max(right - left, 1), band.height())


class BarLane(Lane):
    def __init__(
        self, run: int, device: int | None, kind: LaneKind, title: str, rows: Sequence[SpanRow], look: Look
    ) -> None:
        super().__init__(run, device, kind, title, title)
        self.rows, self.look = rows, look

    def natural_height_px(self, state: ViewState) -> int:
        count = len(self.rows)
        return 4 + (count * _ROW_PX if count <= _FULL_SIZE_ROWS else min(count * 13, 78))

    def wanted_height_px(self, state: ViewState) -> int:
        is_roomy = self.kind == "queues" and len(self.rows) <= _FULL_SIZE_ROWS
        return self.natural_height_px(state) + (_QUEUE_EXTRA_PX if is_roomy else 0)

    def grown_height_px(self, state: ViewState, room_px: int) -> int:
        return min(room_px, 2 * self.wanted_height_px(state) - self.natural_height_px(state))

    def prepare(self, frame: Frame) -> None:
        for row in self.rows:
            row.coverage(frame.edges)
            self.look.colours(frame, row.items[:1])

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        painter.fillRect(box, colour(frame.theme.background))
        paint_bars(painter, frame, _inner(box), self._shown(frame, box), self.look)

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        item = bar_at(frame, _inner(box), self._shown(frame, box), x_px, y_px)
        return None if item is None else Hit(selection=Selection(self.look.kind, self.run, item))

    def locate(self, frame: Frame, box: QRect, selection: Selection) -> QRectF | None:
        if (selection.kind, selection.run) != (self.look.kind, self.run):
            return None
        start_ticks, _ = frame.document.extent_ticks(selection)
        return bar_box(frame, _inner(box), self._shown(frame, box), selection.row, start_ticks)

    def _shown(self, frame: Frame, box: QRect) -> Sequence[SpanRow]:
        """Gives a folded lane's outermost bars, and otherwise a row for each pixel at most."""
        return self.rows[: 1 if self.is_folded(frame.state) else max(1, box.height() - 4)]


def _inner(box: QRect) -> QRectF:
    return QRectF(box).adjusted(0, 2, 0, -2)
