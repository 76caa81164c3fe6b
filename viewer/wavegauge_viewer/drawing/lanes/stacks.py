"""A thread's operators, modules and Python frames as a flame chart, the outermost on top."""

import zlib
from functools import cache, lru_cache

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays import Floats, Ints
from wavegauge.index.call_stacks import CallStack
from wavegauge_viewer.drawing import raster
from wavegauge_viewer.drawing.lanes.bars import LABEL_MIN_PX, REACH_PX, span_box
from wavegauge_viewer.drawing.lanes.base import FOLDED_PX, Frame, Hit, Lane
from wavegauge_viewer.drawing.qt import colour, draw_pixels, draw_small
from wavegauge_viewer.view.host_ranges import HostRanges, short_label
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.theme import THEMES, Pixels, ink_on

_ROW_PX = 14
_THIN_PX = 3
_LEAST_ROWS = 3
_USUAL_ROWS = 16
_MOST_LABELS = 110


class StackLane(Lane):
    """Where it is too low for all of its rows, those with the least to read are drawn thin."""

    def __init__(
        self, ranges: HostRanges, run: int, device: int | None, items: Ints, title: str, which: str
    ) -> None:
        super().__init__(run, device, "stacks", title, which)
        self._ranges, self._items = ranges, items
        self._stack = cache(self._laid_out)

    def _laid_out(self, all_frames: bool) -> tuple[CallStack, Ints]:
        """Gives the ranges by depth, and the code of each one's name."""
        ranges, items = self._ranges, self._items
        if not all_frames and not (minor := ranges.is_minor(items)).all():
            items = items[~minor]
        threads = ranges.process[items] << 32 ^ ranges.thread[items]
        stack = CallStack.of(ranges.starts[items], ranges.ends[items], items, threads)
        return stack, ranges.codes[stack.items]

    def _rows_px(self, state: ViewState, most_rows: int) -> int:
        return 4 + _ROW_PX * (
            1 if self.is_folded(state) else min(self._stack(state.all_frames)[0].depth, most_rows)
        )

    def natural_height_px(self, state: ViewState) -> int:
        return max(self._rows_px(state, _LEAST_ROWS), FOLDED_PX)

    def grown_height_px(self, state: ViewState, room_px: int) -> int:
        return min(room_px, self._rows_px(state, 4 * _USUAL_ROWS))

    def wanted_height_px(self, state: ViewState) -> int:
        return max(self._rows_px(state, _USUAL_ROWS * (1 + state.all_frames)), FOLDED_PX)

    def has_items_within(self, start_ticks: int, end_ticks: int) -> bool:
        return bool((self._stack(False)[0].under(np.array([start_ticks, end_ticks]))[0] >= 0).any())

    def prepare(self, frame: Frame) -> None:
        self._drawn(frame)

    def _drawn(self, frame: Frame) -> tuple[Pixels, list[tuple[int, int, int, int]], Pixels]:
        """Gives a line of pixels for each depth, the bars with room for a label, and the palette."""

        def draw() -> tuple[Pixels, list[tuple[int, int, int, int]], Pixels]:
            stack, codes = self._stack(frame.state.all_frames)
            palette = _palette(self._ranges, frame.state.theme)
            if frame.highlighted is not None:
                found = frame.highlighted.range_names
                palette = frame.shared("stack palette", lambda: frame.faded(palette, found, 0.6))
            pixels, least_px = (
                np.empty((stack.depth, len(frame.columns)), np.uint32),
                LABEL_MIN_PX * frame.scale,
            )
            paper = frame.theme.background
            wide = raster.bars(
                *stack.under(frame.edges), frame.columns, codes, palette, paper, int(least_px), pixels
            )
            return pixels, wide, palette

        return frame.shared((self, "pixels"), draw)

    def _tops_px(self, frame: Frame, box: QRect) -> Floats:
        """Gives the top of each depth's row, and last the bottom of the deepest."""
        return (
            box.top()
            + 2
            + frame.shared((self, box.height()), lambda: self._offsets_px(frame, box.height() - 4))
        )

    def _offsets_px(self, frame: Frame, room_px: int) -> Floats:
        pixels, wide, _ = self._drawn(frame)
        heights = np.full(len(pixels), float(_ROW_PX))
        if self.is_folded(frame.state):
            heights[1:] = 0
        elif heights.sum() > room_px:
            in_view = (pixels != frame.theme.background).any(axis=1)
            thin_px = min(_THIN_PX, room_px / 2 / max(in_view.sum(), 1))
            thin_px = int(thin_px) or thin_px
            heights = in_view * float(thin_px)
            # A row that one bar fills says only where the view is, and the innermost of those says it best.
            labels, filled = np.zeros(len(pixels)), np.zeros(len(pixels), np.bool_)
            for width_px, depth, _, _ in wide:
                labels[depth] += 1
                filled[depth] = width_px > 0.9 * pixels.shape[1]
            filled[np.flatnonzero(filled)[-1:]] = False
            depths = np.flatnonzero(in_view)
            ranked = depths[
                np.lexsort(
                    (
                        np.where(labels[depths], -depths, depths),
                        -labels[depths],
                        filled[depths],
                        labels[depths] == 0,
                    )
                )
            ]
            heights[ranked[: int((room_px - heights.sum()) // (_ROW_PX - thin_px))]] = _ROW_PX
        return np.append(0, np.cumsum(heights))

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        painter.fillRect(box, colour(frame.theme.background))
        (pixels, wide, palette), tops = self._drawn(frame), self._tops_px(frame, box).round().tolist()
        for depth in np.flatnonzero(np.diff(tops)).tolist():
            height_px = tops[depth + 1] - tops[depth]
            row = QRectF(box.left(), tops[depth], box.width(), height_px - (height_px >= _THIN_PX))
            draw_pixels(painter, row, pixels[depth : depth + 1])
        codes = self._stack(frame.state.all_frames)[1]
        readable = (bar for bar in wide if tops[bar[1] + 1] - tops[bar[1]] >= _ROW_PX - 1)
        for width_px, depth, first, position in sorted(readable, reverse=True)[:_MOST_LABELS]:
            code, x = codes[position], box.left() + first / frame.scale + 3
            ink = ink_on(int(palette[code]))
            is_faded = frame.highlighted is not None and not frame.highlighted.range_names[code]
            label, ink = _label(self._ranges.names[code]), frame.theme.muted if is_faded else ink
            draw_small(
                painter, x, tops[depth] + _ROW_PX / 2 - 0.5, label, ink, max_px=width_px / frame.scale - 5
            )

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        stack, depth = (
            self._stack(frame.state.all_frames)[0],
            np.searchsorted(self._tops_px(frame, box), y_px, "right"),
        )
        for reach_px in (0, REACH_PX) if 0 < depth <= stack.depth else ():
            if (position := stack.under(frame.edges_at(x_px, reach_px))[0][depth - 1, 0]) >= 0:
                return Hit(selection=self._ranges.selection(self.run, int(stack.items[position])))
        return None

    def _own_item(self, selection: Selection) -> int | None:
        item = self._ranges.item_of(selection) if selection.run == self.run else None
        if item is None:
            return None
        position = int(np.searchsorted(self._items, item))
        return item if position < len(self._items) and self._items[position] == item else None

    def locate(self, frame: Frame, box: QRect, selection: Selection) -> QRectF | None:
        stack, item = self._stack(frame.state.all_frames)[0], self._own_item(selection)
        if item is None or (found := stack.find(item, int(self._ranges.starts[item]))) is None:
            return None
        top, bottom = self._tops_px(frame, box)[found[0] : found[0] + 2].tolist()
        band = QRectF(box.left(), top, box.width(), max(bottom - top, _THIN_PX))
        return span_box(frame, band, int(stack.starts[found[1]]), int(stack.ends[found[1]]))

    def showing(self, state: ViewState, selection: Selection) -> ViewState:
        if (item := self._own_item(selection)) is None:
            return state
        is_hidden = self._stack(state.all_frames)[0].find(item, int(self._ranges.starts[item])) is None
        return replace(self.unfolded(state), all_frames=state.all_frames or is_hidden)


_label = lru_cache(maxsize=4096)(short_label)


@lru_cache(maxsize=4)
def _palette(ranges: HostRanges, theme: str) -> Pixels:
    shades = [zlib.crc32(name.encode(errors="replace")) % 4 * 0.04 for name in ranges.names]
    return THEMES[theme].stack(ranges.roles, shades)
