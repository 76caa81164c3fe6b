"""Drives the real window with mouse and key events."""

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

LEFT = Qt.MouseButton.LeftButton
NO_KEYS = Qt.KeyboardModifier.NoModifier


class Driver:
    def __init__(self, qtbot, window):
        self.qtbot, self.window = qtbot, window
        self.session, self.canvas = window.session, window.canvas

    @property
    def state(self):
        return self.session.state

    def settle(self):
        panels = [self.window.details, *self.window.tabs.panels.values()]

        def is_still():
            shown = self.canvas.lane_layout.state.range_ticks if self.session.lane_set else None
            return (
                self.session.jobs.is_idle
                and all(p.is_settled for p in panels)
                and shown == self.state.range_ticks
                and (self.canvas.is_drawn or not self.canvas.isVisible())
            )

        self.qtbot.waitUntil(is_still, timeout=180_000)

    def open(self, *paths):
        self.window.opening.open_paths(paths)
        self.settle()
        assert self.session.lane_set is not None, self.window.banner.label.text()
        return self

    def press(self, *keys):
        for name in keys:
            QTest.keySequence(QApplication.focusWidget() or self.canvas, QKeySequence(name))
            self.settle()

    def placed(self, kind):
        return next(each for each in self.canvas.lane_layout.placed if each.lane.kind == kind)

    def point(self, kind, ticks, down=0.5):
        box = self.placed(kind).box
        return QPoint(
            round(float(self.canvas.lane_layout.frames[0].axis.x(ticks))),
            box.top() + int(box.height() * down),
        )

    def ticks_at(self, point):
        return float(self.canvas.lane_layout.frames[0].axis.tick(point.x()))

    def hover(self, point):
        QTest.mouseMove(self.window.windowHandle(), self.canvas.mapTo(self.window, point))
        return self.canvas.tip.lines

    def click(self, point, *, double=False):
        (QTest.mouseDClick if double else QTest.mouseClick)(self.canvas, LEFT, NO_KEYS, point)
        self.settle()

    def drag(self, start, end, keys=NO_KEYS, widget=None):
        handle, widget = self.window.windowHandle(), widget or self.canvas
        start, end = (widget.mapTo(self.window, point) for point in (start, end))
        QTest.mousePress(handle, LEFT, keys, start)
        for point in ((start + end) / 2, end):
            QTest.mouseMove(handle, point)
        QTest.mouseRelease(handle, LEFT, keys, end)
        self.settle()

    def wheel(self, point, notches):
        place, phase = QPointF(point), Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(
            place, place, QPoint(), QPoint(0, 120 * notches), Qt.MouseButton.NoButton, NO_KEYS, phase, False
        )
        QApplication.sendEvent(self.canvas, event)
        self.settle()

    def panel(self, title):
        self.window.tabs.focus(title)
        self.settle()
        return self.window.tabs.panels[title]

    @property
    def details(self):
        return self.window.details.text.toPlainText().replace("\u200b", "").replace("\xa0", " ")


def cells(panel, title):
    model = panel.model
    column = [each.title for each in model.listing.columns].index(title)
    return [model.data(model.index(row, column)) for row in range(model.rowCount())]
