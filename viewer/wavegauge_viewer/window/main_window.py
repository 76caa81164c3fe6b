"""Puts the window's parts together."""

import traceback
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QResizeEvent
from PySide6.QtWidgets import (
    QDialog,
    QLabel,
    QLineEdit,
    QMainWindow,
    QSizePolicy,
    QSplitter,
    QStackedWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from wavegauge.analysis.dispatch_ceilings import kernel_of
from wavegauge.errors import WavegaugeError
from wavegauge.model import gpus
from wavegauge_viewer.drawing.qt import configured, guarded
from wavegauge_viewer.panels.base import Panel, fill
from wavegauge_viewer.panels.details import DetailsPanel
from wavegauge_viewer.panels.save_dialog import confirmed
from wavegauge_viewer.panels.tabs import Tabs
from wavegauge_viewer.session.session import Session
from wavegauge_viewer.session.settings import Settings
from wavegauge_viewer.startup.examples import DEFAULT
from wavegauge_viewer.view.state import ViewState
from wavegauge_viewer.view.theme import THEMES
from wavegauge_viewer.window.banner import Banner, Busy
from wavegauge_viewer.window.canvas import Canvas
from wavegauge_viewer.window.gestures import Gestures
from wavegauge_viewer.window.lane_controls import LaneControls
from wavegauge_viewer.window.menus import Menus, show_keys
from wavegauge_viewer.window.navigation import Navigation
from wavegauge_viewer.window.opening import Opening
from wavegauge_viewer.window.overview import Overview
from wavegauge_viewer.window.saving import Saving
from wavegauge_viewer.window.start_page import StartPage
from wavegauge_viewer.window.style import apply_theme

_DETAILS_PX = 300
_BARS_PX = 60
_DIALOG_MARGIN_PX = 36
_CHANGE_LANES = ("toggled", "open_units", "counter_lanes", "hidden_kinds", "heights_px", "all_frames")


class MainWindow(QMainWindow):
    # The table of actions refers to these before they are made.
    session: Session
    canvas: Canvas
    details: DetailsPanel
    tabs: Tabs
    lanes: LaneControls
    navigation: Navigation
    opening: Opening
    saving: Saving

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        configured(self, windowTitle="wavegauge", acceptDrops=True)
        self._settings = settings
        apply_theme(self, THEMES[settings.theme])
        self.session = Session(self, ViewState(theme=settings.theme))
        self.canvas, self.overview = Canvas(self.session), Overview(self.session)
        self.details, self.tabs, self.start_page = DetailsPanel(self.session), Tabs(self.session), StartPage()
        self.banner, self.busy = Banner(self), Busy(self, self.session.jobs)
        self.lanes = LaneControls(self.canvas)
        self.navigation = Navigation(self.canvas, self.lanes)
        self.opening = Opening(self, self.session, settings)
        self.saving = Saving(self.canvas, self.opening)
        self.menus = Menus(self)
        self.search = QLineEdit(
            placeholderText="Find kernel, operator, frame… (Ctrl+F)", clearButtonEnabled=True
        )
        self.search.setMaximumWidth(_DETAILS_PX - 8)
        self.matches = QLabel(indent=6, alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        Gestures(self.canvas, self.navigation, self.lanes)
        self._arrange()
        self._connect()
        self._on_opened()

    def _arrange(self) -> None:
        spacer, toolbar = QWidget(), self.menus.toolbar
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar.addWidget(spacer)
        button = QToolButton()
        button.setDefaultAction(self.menus.actions["per_wave_example"])
        self._example_button = toolbar.addWidget(button)
        toolbar.addWidget(self.matches)
        toolbar.addWidget(self.search)
        self._across = _splitter(Qt.Orientation.Horizontal, _column(self.overview, self.canvas), self.details)
        self._down = _splitter(Qt.Orientation.Vertical, self._across, self.tabs)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.pages.addWidget(_column(toolbar, self._down))
        self.setCentralWidget(self.pages)
        room = self.screen().availableSize()
        self.resize(min(room.width(), 1800), min(room.height() - 30, 1050))
        self._across.setSizes([self.width() - _DETAILS_PX, _DETAILS_PX])
        self.restoreGeometry(self._settings.layout("window"))
        self._across.restoreState(self._settings.layout("across"))
        self._tabs_px = self._settings.panels_px or (215 if self.height() > 900 else 150)
        self._is_split_by_hand, self._covered_px = False, 0

    def _connect(self) -> None:
        session = self.session
        session.opened.connect(self._on_opened)
        session.changed.connect(self._on_changed)
        self.tabs.currentChanged.connect(self._fit_tabs)
        self._down.splitterMoved.connect(self._on_tabs_resized)
        session.told.connect(self.banner.tell)
        session.jobs.failed.connect(self.banner.show_error)
        for source in (self.details, self.start_page):
            source.asked.connect(lambda name: self.menus.actions[name].trigger())
        self.start_page.chose_path.connect(lambda path: self.opening.open_paths([path]))
        self.start_page.chose_example.connect(self.opening.open_example)
        self.search.textChanged.connect(self._find)
        self.search.returnPressed.connect(self.navigation.step_match)
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.canvas.customContextMenuRequested.connect(
            lambda at: self.menus.context.popup(self.canvas.mapToGlobal(at))
        )

    def _on_opened(self) -> None:
        lane_set = self.session.lane_set
        documents = lane_set.runs.documents if lane_set else ()
        names = [document.trace.name for document in documents]
        self.setWindowTitle(" – ".join(filter(None, [" and ".join(names), "wavegauge"])))
        self.pages.setCurrentIndex(int(lane_set is not None))
        self.banner.hide()
        if losses := [item for each in documents for item in each.trace.diagnostics if item.is_loss]:
            warning = f"Part of this capture is missing: {losses[0].message} See Diagnostics."
            self.banner.tell(warning, is_error=True)
        self.menus.refresh()
        self._show_filter()
        self.matches.clear()
        self._dress()
        (self.canvas if lane_set else self.start_page).setFocus()
        for part in (self.menus.toolbar, self.overview):
            part.setVisible(self.session.has_timeline)
        self._example_button.setVisible(self.opening.source == DEFAULT)
        self._fit_tabs()

    def _find(self, text: str) -> None:
        self.session.change_when_ready(kernel_filter=text, finds_in_program=True, selection=None)

    def _show_filter(self) -> None:
        self.search.textChanged.disconnect(self._find)
        self.search.setText(self.session.state.kernel_filter)
        self.search.textChanged.connect(self._find)

    def _fit_tabs(self) -> None:
        """Gives the panels the user's height, or more if one needs it or the lanes leave room."""
        panel, splitter = self.tabs.currentWidget(), self._down
        most_px = self.height() * 9 // 20
        wanted_px = min(panel.wanted_height_px if isinstance(panel, Panel) else 0, most_px)
        tabs_px = (
            max(self._tabs_px, wanted_px, self._covered_px)
            if self.session.has_timeline
            else self.height() * 2 // 3
        )
        if self.session.has_timeline and not self._is_split_by_hand:
            room_px = self.height() - _BARS_PX - self.overview.height()
            tabs_px = max(tabs_px, min(room_px - self.canvas.wanted_height_px, most_px))
        splitter.setSizes([max(self.height() - _BARS_PX - tabs_px, 1), tabs_px])

    def _keep_clear(self, height_px: int) -> None:
        self._covered_px = height_px
        self._fit_tabs()

    def _on_tabs_resized(self) -> None:
        if self.session.has_timeline:
            self._tabs_px, self._is_split_by_hand = self._down.sizes()[1], True

    def _on_changed(self, before: ViewState) -> None:
        self.menus.refresh()
        state = self.session.state
        if (before.kernel_filter, before.selection) != (state.kernel_filter, state.selection):
            self.matches.setText(self.navigation.matches_in_words())
        if before.kernel_filter != state.kernel_filter and not self.search.hasFocus():
            self._show_filter()
        if any(getattr(before, name) != getattr(state, name) for name in _CHANGE_LANES):
            self._fit_tabs()
        if before.theme != self.session.state.theme:
            self._settings.keep_theme(self.session.state.theme)
            self._dress()

    def _dress(self) -> None:
        theme = self.session.theme
        if self.palette().base().color().rgb() != theme.background:
            apply_theme(self, theme)
        if self.session.lane_set is None:
            self.start_page.fill(self._settings.recent, theme)

    def report(self, error: BaseException) -> None:
        if not isinstance(error, WavegaugeError):
            traceback.print_exception(error)
        self.banner.show_error(error)

    def show_keys(self) -> QDialog:
        return show_keys(self)

    def focus_search(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def clear(self) -> None:
        """Clears one thing a press: a running job, then the selection and range, then the search."""
        state = self.session.state
        self.banner.hide()
        if self.busy.isVisible():
            self.session.jobs.cancel()
        elif self.search.hasFocus():
            self.search.clear()
            self.canvas.setFocus()
        elif state.selection or state.measured_ticks:
            self.session.change(selection=None, measured_ticks=None)
        elif state.marked_code:
            self.session.change(marked_code=None)
        else:
            self.search.clear()

    def show_calculator(self) -> QDialog:
        from wavegauge_viewer.panels.calculator import Calculator

        target = kernel = None
        if (row := self.session.selected_dispatch()) is not None:
            document = self.session.document
            target = gpus.limits_of(document.trace.devices[document.trace.dispatches.device[row]])
            kernel = kernel_of(document.trace, document.ceilings, row)
        dialog = Calculator(self, self.session.theme, target, kernel)
        dialog.show()
        return dialog

    def show_what_if(self) -> QDialog:
        from wavegauge_viewer.panels.what_if import WhatIfDialog

        if (row := self.session.selected_dispatch()) is None:
            raise WavegaugeError("Select the dispatch to simulate first.")
        document = self.session.document
        dialog = WhatIfDialog(self, document, row)
        dialog.simulated.connect(lambda trace: self.opening.show_beside(document, row, trace))
        # It lies over the panels, which grow so that it covers none of the lanes.
        dialog.finished.connect(lambda _: self._keep_clear(0))
        self._keep_clear(dialog.height() + _DIALOG_MARGIN_PX)
        dialog.show()
        return dialog

    @guarded
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    @guarded
    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        self.opening.open_paths([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    @guarded
    def closeEvent(self, event: QCloseEvent) -> None:
        unfinished = ", ".join(self.session.jobs.unfinished_files)
        if unfinished and not confirmed(
            self, "Quit", f"{unfinished} is still being written. Quit without it?"
        ):
            event.ignore()
            return
        self.session.jobs.cancel_all()
        self._settings.keep_layout("window", self.saveGeometry())
        self._settings.keep_panels_px(self._tabs_px)
        if self.session.lane_set:
            self._settings.keep_layout("across", self._across.saveState())

    @guarded
    def resizeEvent(self, event: QResizeEvent) -> None:
        for toast in (self.banner, self.busy):
            toast.place()


def _column(*widgets: QWidget) -> QWidget:
    box = QWidget()
    fill(QVBoxLayout(box), *widgets)
    return box


def _splitter(orientation: Qt.Orientation, main: QWidget, side: QWidget) -> QSplitter:
    splitter = QSplitter(orientation, handleWidth=2)
    splitter.addWidget(main)
    splitter.addWidget(side)
    splitter.setStretchFactor(0, 1)
    splitter.setCollapsible(0, False)
    return splitter
