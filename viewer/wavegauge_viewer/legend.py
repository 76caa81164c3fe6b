"""The key to the colours that a view shows."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.analysis.gaps import CAUSES
from wavegauge_viewer.qt import SMALL_PX, colour, draw_text, text_width_px
from wavegauge_viewer.scene import Scene
from wavegauge_viewer.state import ViewState
from wavegauge_viewer.theme import GAP_CAUSES, SHARES, THEMES, mix
from wavegauge_viewer.words import spaced

_LINE_PX = 17
_SIZE_PX = SMALL_PX + 1
_MAX_LABEL_PX = 290


@dataclass(frozen=True)
class _Entry:
    label: str
    swatch: int | None = None
    """A heading has none."""
    dashed: bool = False


class Legend:
    def __init__(self, scene: Scene, state: ViewState, width_px: int, most_lines: int = 99) -> None:
        """To keep within `most_lines`, the least of the kernels are left out."""
        self._theme = THEMES[state.theme]
        sections = _sections(scene, state)
        while (lines := self._place(sections, width_px)) > most_lines and len(sections[0]) > 4:
            sections[0][-2:] = [_Entry("…")]
        self.height_px = lines * _LINE_PX + 7 if self._placed else 0

    def _place(self, sections: list[list[_Entry]], width_px: int) -> int:
        self._placed: list[tuple[float, int, _Entry]] = []
        x, line = 8.0, 0
        for section in sections:
            # A section starts a new line unless all of it fits on this one.
            if x > 8 and x + sum(map(_width_px, section)) > width_px:
                x, line = 8, line + 1
            for entry in section:
                if x > 8 and x + _width_px(entry) > width_px:
                    x, line = 24, line + 1
                self._placed.append((x, line, entry))
                x += _width_px(entry)
            x += 14
        return line + 1

    def paint(self, painter: QPainter, box: QRect) -> None:
        painter.fillRect(box, colour(self._theme.surface))
        for x, line, entry in self._placed:
            y = box.top() + 4 + line * _LINE_PX + _LINE_PX // 2
            if entry.swatch is None:
                draw_text(painter, x, y, entry.label, self._theme.muted, size_px=_SIZE_PX, bold=True)
                continue
            marks = [(0, 0, 4, 1), (7, 0, 4, 1)] if entry.dashed else [(0, -5, 10, 10)]
            for left, top, width_px, height_px in marks:
                painter.fillRect(QRectF(round(x) + left, y + top, width_px, height_px), colour(entry.swatch))
            draw_text(
                painter, x + 14, y, entry.label, self._theme.text, size_px=_SIZE_PX, max_px=_MAX_LABEL_PX
            )


def _width_px(entry: _Entry) -> float:
    is_heading = entry.swatch is None
    return min(text_width_px(entry.label, _SIZE_PX, is_heading), _MAX_LABEL_PX) + (8 if is_heading else 26)


def _sections(scene: Scene, state: ViewState) -> list[list[_Entry]]:
    stage, theme = scene.stage, THEMES[state.theme]
    kinds, colouring = {lane.kind for lane in scene.lanes(state)}, stage.colouring(state.colour_by)
    sections = []
    if kinds & {"queues", "occupancy", "cus"} and any(document.devices for document in stage.documents):
        named = zip(colouring.names, colouring.colours.tolist(), colouring.used, strict=True)
        sections.append([_Entry("Dispatches"), *(_Entry(name, rgb) for name, rgb, used in named if used)])
    if "idle" in kinds:
        counts = sum(np.bincount(d.gaps.cause, minlength=len(CAUSES)) for d in stage.documents)
        causes = [CAUSES[position] for position in np.flatnonzero(counts)]
        sections.append([_Entry("Idle"), *(_Entry(spaced(name), GAP_CAUSES[name]) for name in causes)])
    if "occupancy" in kinds:
        entries = [_Entry("Occupancy")]
        if any(document.ceilings.known.any() for document in stage.documents):
            entries.append(_Entry("ceiling", theme.text, dashed=True))
        ledgers = [d.analysis.ledger for d in stage.documents if d.analysis and state.show_causes]
        for position, name in enumerate(SHARES):
            if position and any(ledger.shares[:, position].max(initial=0) > 1e-3 for ledger in ledgers):
                entries.append(_Entry(f"empty: {spaced(name)}", theme.empty(name)))
        if not ledgers:
            entries.append(
                _Entry("peak within a pixel", int(mix(colouring.colours[0], theme.background, 0.72)))
            )
        sections.append(entries)
    return [section for section in sections if len(section) > 1]
