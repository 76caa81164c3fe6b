"""A tooltip that shows at once, follows the pointer, and never reads its text as markup."""

import textwrap

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from wavegauge_viewer.drawing.qt import TEXT_PX, colour, draw_text, guarded, text_width_px
from wavegauge_viewer.view.state import ThemeName
from wavegauge_viewer.view.theme import THEMES

_LINE_PX = 16
_PADDING_PX = 8
_CHARACTERS = 72


class Tip(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, visible=False)
        self.lines: tuple[str, ...] = ()
        self._rows: list[tuple[str, bool]] = []
        self._parent, self._theme = parent, THEMES["light"]
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def show_lines(self, lines: tuple[str, ...], point: QPointF | None, theme: ThemeName) -> None:
        self.lines, self._theme = lines, THEMES[theme]
        self._rows = [
            (part, number == 0)
            for number, line in enumerate(lines)
            for part in ([line] if len(line) <= _CHARACTERS else textwrap.wrap(line[:400], _CHARACTERS))
        ]
        if point is None or not self._rows:
            self.hide()
            return
        width_px = int(max(text_width_px(text, TEXT_PX, bold) for text, bold in self._rows)) + 2 * _PADDING_PX
        height_px, x, y = len(self._rows) * _LINE_PX + _PADDING_PX, int(point.x()), int(point.y())
        left = x + 14 if x + 14 + width_px <= self._parent.width() else x - 14 - width_px
        top = y + 16 if y + 16 + height_px <= self._parent.height() else y - 8 - height_px
        self.setGeometry(max(left, 0), max(top, 0), width_px, height_px)
        self.show()
        self.update()

    @guarded
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), colour(self._theme.muted))
            painter.fillRect(self.rect().adjusted(1, 1, -1, -1), colour(self._theme.surface))
            for number, (text, bold) in enumerate(self._rows):
                middle = _PADDING_PX / 2 + (number + 0.5) * _LINE_PX
                draw_text(painter, _PADDING_PX, middle, text, self._theme.text, bold=bold)
