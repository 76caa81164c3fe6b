"""The waves of a traced CU by state and, where there is room, instruction by instruction."""

from functools import cached_property, lru_cache

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays import MISSING, Ints
from wavegauge.index.call_stacks import CallStack
from wavegauge.index.spans import SpanRow
from wavegauge.index.traced_waves import LAYERS, STATES, StateLevels, TracedWaves
from wavegauge_viewer.drawing import state_raster
from wavegauge_viewer.drawing.lanes.bars import bar_at
from wavegauge_viewer.drawing.lanes.base import Frame, Hit
from wavegauge_viewer.drawing.lanes.waves import UnitWaves
from wavegauge_viewer.drawing.qt import draw_pixels, draw_small
from wavegauge_viewer.view.code_words import describe_moment, instruction_colours
from wavegauge_viewer.view.state import Selection
from wavegauge_viewer.view.theme import STATE_COLOURS, ink_on

_WANTED_PX = 450
_INSTRUCTION_PX = 2.5
_WAVE_PX = 250
_LABEL_PX = 48
_LABELLED_ROW_PX = 13
_MNEMONIC_PX = 130
_STRIP_SHARE = 0.25


class TracedUnit(UnitWaves):
    """Each pixel of a row stacks the states of its stretch, so a zoomed-out wave keeps their proportions."""

    def __init__(self, traced: TracedWaves, first: int, last: int) -> None:
        waves = traced.trace.waves
        super().__init__(waves, first, last)
        self._traced = traced
        self._life_ticks = float(np.median(waves.end_ticks[first:last] - waves.start_ticks[first:last]))
        self.height_px = len(self.rows) * min(20, max(2, _WANTED_PX // len(self.rows)))
        self._marks = lru_cache(maxsize=2)(self._find_marks)

    @cached_property
    def _levels(self) -> StateLevels:
        return StateLevels(self._traced, [row.items for row in self.rows])

    @cached_property
    def _instructions(self) -> list[SpanRow]:
        return [self._traced.instruction_row(row.items) for row in self.rows]

    @cached_property
    def _instruction_stack(self) -> CallStack:
        return CallStack.of_rows(self._instructions)

    def _instructions_under(self, frame: Frame, first: int, last: int) -> Ints | None:
        """Gives the records of some rows as [row, x], or None if this CU has none."""
        stack = self._instruction_stack
        if not len(stack.items):
            return None
        positions, _ = stack.depths(first, last).under(frame.edges)
        return np.where(positions == MISSING, MISSING, stack.items.take(positions)).take(frame.columns, 1)

    def _find_marks(self, code_rows: tuple[int, ...]) -> list[SpanRow]:
        return [self._traced.stretches(self._traced.executions(code_rows, row.items)) for row in self.rows]

    def prepare(self, frame: Frame) -> None:
        self._levels.means(frame.edges)
        self._marks(frame.marked_code)
        self._instructions_under(frame, 0, 1)
        instruction_colours(self._traced.trace)

    def _shows_instructions(self, frame: Frame) -> bool:
        px_per_tick = frame.axis.width_px / float(frame.edges[-1] - frame.edges[0])
        has_room = self._traced.ticks_per_instruction * px_per_tick >= _INSTRUCTION_PX
        return has_room and self._life_ticks * px_per_tick >= _WAVE_PX

    def paint(self, painter: QPainter, frame: Frame, box: QRectF) -> None:
        if not frame.shows_states:
            super().paint(painter, frame, box)
            return
        row_px, theme = box.height() / len(self.rows), frame.theme
        first, last = self._in_sight(painter, box)
        if last <= first:
            return
        lines, gap = max(round(row_px * frame.scale), 1), round(frame.scale) if row_px >= 4 else 0
        pixels = np.empty((last - first, lines, len(frame.columns)), np.uint32)
        in_detail = self._shows_instructions(frame)
        bar_lines = lines - gap - max(round(lines * _STRIP_SHARE), 1) if in_detail else 0
        colours = np.array(
            [*(STATE_COLOURS[state] for state in STATES), theme.neutral, theme.background], np.uint32
        )
        shares = self._levels.means(frame.edges)
        state_raster.stack_rows(
            shares, first * LAYERS, colours, frame.columns, bar_lines, lines - gap, pixels
        )
        under = self._instructions_under(frame, first, last) if bar_lines else None
        if under is not None:
            inks = instruction_colours(self._traced.trace)[self._traced.trace.instructions.code[under]]
            pixels[:, :bar_lines] = state_raster.bars(under, inks, theme.background)[:, None]
        marked = self._marks(frame.marked_code)[first:last] if frame.marked_code else []
        for row, marks in zip(pixels, marked, strict=False):
            row[: max(lines // 6, 1), (marks.under(frame.edges) >= 0)[frame.columns]] = theme.text
        area = QRectF(box.left(), box.top() + first * row_px, box.width(), (last - first) * row_px)
        draw_pixels(painter, area, pixels.reshape(-1, len(frame.columns)))
        if under is not None and row_px >= _LABELLED_ROW_PX:
            area.setHeight(bar_lines / frame.scale)
            self._paint_labels(painter, frame, area, row_px, under)

    def _paint_labels(
        self, painter: QPainter, frame: Frame, bars: QRectF, row_px: float, under: Ints
    ) -> None:
        """Names the instructions of `under[row, x]` that have room. `bars` is the first row's."""
        trace, width = self._traced.trace, under.shape[1]
        begins = np.ones(under.shape, np.bool_)
        np.not_equal(under[:, 1:], under[:, :-1], out=begins[:, 1:])
        firsts = np.flatnonzero(begins)
        widths_px, records = np.diff(firsts, append=under.size) / frame.scale, under.ravel()[firsts]
        wide = np.flatnonzero((widths_px >= _LABEL_PX) & (records != MISSING))
        code_rows = trace.instructions.code[records[wide]]
        xs = bars.left() + 3 + firsts[wide] % width / frame.scale
        ys = bars.center().y() + firsts[wide] // width * row_px
        labels = (code_rows, instruction_colours(trace)[code_rows], xs, ys, widths_px[wide])
        for row, rgb, x, y, width_px in zip(*(each.tolist() for each in labels), strict=True):
            text = "" if row == MISSING else trace.code.text[row]
            text = text if width_px >= _MNEMONIC_PX else text.partition(" ")[0]
            draw_small(painter, x, y, text, ink_on(rgb), max_px=width_px - 5)

    def hit(self, frame: Frame, box: QRectF, x_px: float, y_px: float) -> Hit:
        found = super().hit(frame, box, x_px, y_px)
        if found.selection is None or not frame.shows_states:
            return found
        within_row = (y_px - box.top()) / box.height() * len(self.rows) % 1
        if self._shows_instructions(frame) and within_row < 1 - _STRIP_SHARE:
            record = bar_at(frame, box, self._instructions, x_px, y_px)
            if record is not None:
                return Hit(selection=Selection("instructions", frame.run, record))
        ticks = int(frame.edges_at(x_px).sum() // 2)
        return Hit(describe_moment(self._traced, found.selection.row, ticks, frame.clock), found.selection)

    def locate(self, frame: Frame, box: QRectF, selection: Selection) -> QRectF | None:
        if selection.kind == "waves":
            return super().locate(frame, box, selection)
        wave = int(self._traced.trace.instructions.wave[selection.row])
        band = super().locate(frame, box, Selection("waves", selection.run, wave))
        if band is not None:
            left, right = np.clip(
                frame.x(frame.document.extent_ticks(selection)), box.left() - 20, box.right() + 20
            )
            band.setLeft(left)
            band.setWidth(max(right - left, 1))
        return band
