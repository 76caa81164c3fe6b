"""The single waves of one CU, by SIMD and slot."""

from functools import cached_property

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays import MISSING, Ints
from wavegauge.index.call_stacks import CallStack
from wavegauge.index.spans import SpanRow, Spans
from wavegauge.model import Waves
from wavegauge_viewer.drawing import raster
from wavegauge_viewer.drawing.lanes.bars import LABEL_MIN_PX, bar_at, bar_box, fitting
from wavegauge_viewer.drawing.lanes.base import GUTTER_PX, Frame, Hit
from wavegauge_viewer.drawing.lanes.records import dispatch_colours
from wavegauge_viewer.drawing.qt import colour, draw_pixels, draw_small
from wavegauge_viewer.view.state import Selection
from wavegauge_viewer.view.theme import Pixels, ink_on, mix

_MAX_ROWS = 256
_WANTED_PX = 390
_MOST_LABELS = 200


class UnitWaves:
    """Waves whose slot is not recorded are packed into as few rows as will hold them."""

    def __init__(self, waves: Waves, first: int, last: int) -> None:
        mine = waves.take(slice(first, last))
        keys = (mine.simd.astype(np.int32) + 1) << 16 | mine.slot.astype(np.int32) + 1
        distinct = np.unique(keys)
        if len(distinct) > _MAX_ROWS:
            keys, distinct = np.zeros_like(keys), np.zeros(1, np.int32)
        order = np.argsort(np.searchsorted(distinct, keys).astype(np.uint8), kind="stable")
        bounds = np.append(np.searchsorted(keys[order], distinct), len(keys))
        self._kept: tuple[object, Pixels] | None = None
        self.rows: list[SpanRow] = []
        self.places: list[tuple[int, int]] = []
        for number, key in enumerate(distinct.tolist()):
            rows = order[bounds[number] : bounds[number + 1]]
            packed = Spans.packed(mine.start_ticks[rows], mine.end_ticks[rows], rows + first).rows
            self.rows += packed
            self.places += [((key >> 16) - 1, (key & 0xFFFF) - 1)] * len(packed)
        self.height_px = len(self.rows) * min(13, max(1, _WANTED_PX // max(len(self.rows), 1)))

    @cached_property
    def _stack(self) -> tuple[CallStack, Ints]:
        """All rows in one, to be drawn in one pass; and each wave's position in it."""
        stack = CallStack.of_rows(self.rows)
        return stack, np.arange(len(stack.items), dtype=np.int32)

    def _palette(self, frame: Frame) -> Pixels:
        key = (frame.state.colour_by, frame.theme, frame.highlighted)
        if self._kept is None or self._kept[0] != key:
            self._kept = key, _colours(frame, self._stack[0].items).astype(np.uint32)
        return self._kept[1]

    def prepare(self, frame: Frame) -> None:
        """Builds whatever `paint` would build on first use."""
        self._palette(frame)

    def paint(self, painter: QPainter, frame: Frame, box: QRectF) -> None:
        (stack, codes), palette, row_px = self._stack, self._palette(frame), box.height() / len(self.rows)
        first, last = self._in_sight(painter, box)
        if last <= first:
            return
        in_sight = stack.depths(first, last)
        pixels, least_px = np.empty((last - first, len(frame.columns)), np.uint32), LABEL_MIN_PX * frame.scale
        paper = frame.theme.background
        wide = raster.bars(
            *in_sight.under(frame.edges), frame.columns, codes, palette, paper, int(least_px), pixels
        )
        area = QRectF(box.left(), box.top() + first * row_px, box.width(), (last - first) * row_px)
        lines, gap = max(round(row_px * frame.scale), 1), round(frame.scale) if row_px >= 4 else 0
        tall = np.repeat(pixels[:, None], lines, axis=1)
        tall[:, lines - gap :] = paper
        draw_pixels(painter, area, tall.reshape(-1, len(frame.columns)))
        for width_px, row, x, position in wide if row_px >= 12 and len(wide) <= _MOST_LABELS else ():
            label, room_px = _label(frame, int(stack.items[position])), width_px / frame.scale - 7
            y, ink = area.top() + (row + 0.5) * row_px - 0.5, ink_on(int(palette[position]))
            draw_small(
                painter, box.left() + x / frame.scale + 4, y, fitting(label, room_px), ink, max_px=room_px
            )

    def _in_sight(self, painter: QPainter, box: QRectF) -> tuple[int, int]:
        """Gives the first row that shows, and one past the last."""
        row_px, clip = box.height() / len(self.rows), painter.clipBoundingRect()
        first = max(int((clip.top() - box.top()) // row_px), 0)
        return first, min(int((clip.bottom() - box.top()) // row_px) + 1, len(self.rows))

    def hit(self, frame: Frame, box: QRectF, x_px: float, y_px: float) -> Hit:
        row = bar_at(frame, box, self.rows, x_px, y_px)
        return Hit(selection=None if row is None else Selection("waves", frame.run, row))

    def locate(self, frame: Frame, box: QRectF, selection: Selection) -> QRectF | None:
        if selection.kind != "waves":
            return None
        return bar_box(frame, box, self.rows, selection.row, frame.document.extent_ticks(selection)[0])

    def paint_gutter(self, painter: QPainter, frame: Frame, box: QRectF) -> None:
        row_px, ink = box.height() / len(self.rows), frame.theme.muted
        every = int(np.ceil(11 / row_px))
        every += every == 3
        for number, (simd, slot) in enumerate(self.places):
            top = box.top() + number * row_px
            if simd != MISSING and (not number or simd != self.places[number - 1][0]):
                painter.fillRect(QRectF(50, top - 1, GUTTER_PX - 50, 1), colour(frame.theme.line))
                draw_small(painter, 56, top + 6, f"SIMD {simd}", frame.theme.text)
            if slot != MISSING and number % every == 0:
                draw_small(painter, GUTTER_PX - 5, top + max(row_px / 2, 5), f"slot {slot}", ink, align=1)


def _colours(frame: Frame, rows: Ints) -> Pixels:
    waves = frame.document.trace.waves
    if frame.state.colour_by == "lifetime":
        share = (waves.end_ticks[rows] - waves.start_ticks[rows]) / frame.runs.longest_life_ticks
        colours = frame.theme.heat[1 + (share * 254).astype(int)]
    else:
        colours = dispatch_colours(frame, waves.dispatch[rows])
        # Neighbouring workgroups differ a little, so that the waves of one can be picked out.
        colours = mix(colours, frame.theme.text, np.maximum(waves.workgroup[rows], 0) % 3 * 0.11)
    return np.where(waves.flags[rows] != 0, mix(colours, frame.theme.background, 0.55), colours)


def _label(frame: Frame, row: int) -> str:
    waves = frame.document.trace.waves
    life = frame.clock.rough(waves.end_ticks[row] - waves.start_ticks[row])
    if waves.flags[row]:
        return f"{life}, incomplete"
    return life if waves.workgroup[row] == MISSING else f"{life}  workgroup {waves.workgroup[row]}"
