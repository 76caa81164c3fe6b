"""Lanes that hold words instead of data."""

from PySide6.QtCore import QRect
from PySide6.QtGui import QPainter

from wavegauge_viewer.drawing.lanes.base import Frame, Hit, Lane
from wavegauge_viewer.drawing.qt import colour, draw_text
from wavegauge_viewer.view.state import LaneKind, ViewState

_LINE_PX = 18


class HeadingLane(Lane):
    """Names the run or GPU whose lanes follow."""

    def __init__(self, run: int, device: int | None, text: str) -> None:
        super().__init__(run, device, "headings", text)

    def natural_height_px(self, state: ViewState) -> int:
        return 22

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        pass

    def paint_fixed(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        theme, width_px = frame.theme, frame.axis.right_px
        painter.fillRect(0, box.top(), width_px, box.height(), colour(theme.line))
        draw_text(painter, 8, box.center().y() + 1, self.title, theme.text, bold=True, max_px=width_px - 16)


class NoticeLane(Lane):
    """Stands where a lane would be, and says why there is none and how to get it."""

    def __init__(self, run: int, device: int | None, kind: LaneKind, title: str, *lines: str) -> None:
        super().__init__(run, device, kind, title)
        self.lines = lines

    def natural_height_px(self, state: ViewState) -> int:
        return len(self.lines) * _LINE_PX + 4

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        painter.fillRect(box, colour(frame.theme.surface))
        for number, line in enumerate(self.lines):
            ink, middle = (
                frame.theme.muted if number else frame.theme.text,
                box.top() + 11 + number * _LINE_PX,
            )
            draw_text(painter, box.left() + 8, middle, line, ink, max_px=box.width() - 16)

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        return Hit(self.lines)
