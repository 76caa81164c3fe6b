"""The panels under the timeline. Only those with something to show for the trace get a tab."""

from typing import Any

from PySide6.QtWidgets import QComboBox, QTabWidget

from wavegauge_viewer.drawing.qt import configured
from wavegauge_viewer.panels.base import Panel
from wavegauge_viewer.panels.breakdown import BreakdownPanel
from wavegauge_viewer.panels.code import CodePanel
from wavegauge_viewer.panels.counters import ChannelsPanel, CountersPanel
from wavegauge_viewer.panels.distributions import DistributionsPanel
from wavegauge_viewer.panels.findings import ChangesPanel, FindingsPanel
from wavegauge_viewer.panels.listings import (
    BookmarksPanel,
    DiagnosticsPanel,
    DispatchesPanel,
    GapsPanel,
    KernelsPanel,
)
from wavegauge_viewer.panels.packets import PacketsPanel
from wavegauge_viewer.panels.roofline import RooflinePanel
from wavegauge_viewer.session.session import Session
from wavegauge_viewer.view.state import ViewState

PANELS: tuple[type[Panel[Any]], ...] = (
    ChangesPanel,
    FindingsPanel,
    CodePanel,
    BreakdownPanel,
    KernelsPanel,
    DispatchesPanel,
    GapsPanel,
    DistributionsPanel,
    CountersPanel,
    RooflinePanel,
    ChannelsPanel,
    PacketsPanel,
    BookmarksPanel,
    DiagnosticsPanel,
)


class Tabs(QTabWidget):
    def __init__(self, session: Session) -> None:
        super().__init__(documentMode=True)
        self._session, self._run = session, 0
        self._names: list[str] = []
        self.panels = {kind.title: kind(session) for kind in PANELS}
        for title, panel in self.panels.items():
            self.addTab(panel, title)
        self.runs = configured(QComboBox(), toolTip="The run that the panels show")
        self.runs.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.runs.activated.connect(session.show_run)
        self.setCornerWidget(self.runs)
        self.setMinimumHeight(110)
        session.opened.connect(self._on_opened)
        session.analysed.connect(self._sort_out)
        session.changed.connect(self._on_changed)

    def _on_opened(self) -> None:
        if self._session.lane_set:
            runs = self._session.runs
            self.runs.clear()
            self.runs.addItems([runs.run_label(run)[:40] for run in range(len(runs.documents))])
            self.runs.setVisible(len(runs.documents) > 1)
            names, before = [document.trace.name for document in runs.documents], self._names
            self._names, shown = names, self.currentIndex()
            self._sort_out()
            if names != before or not self.isTabVisible(shown):
                self.setCurrentIndex(next(index for index in range(self.count()) if self.isTabVisible(index)))
                if not runs.has_timeline and self.panels[CountersPanel.title].applies_to(runs.documents[0]):
                    self.setCurrentWidget(self.panels[CountersPanel.title])

    def _on_changed(self, before: ViewState) -> None:
        session = self._session
        if session.lane_set and (self._run != session.run or before.bookmarks != session.state.bookmarks):
            self._sort_out()

    def _sort_out(self) -> None:
        document, self._run = self._session.document, self._session.run
        self.runs.setCurrentIndex(self._run)
        for index, panel in enumerate(self.panels.values()):
            self.setTabVisible(index, panel.applies_to(document))
        count = len(document.diagnostics)
        self.setTabText(self.count() - 1, f"Diagnostics ({count})" if count else "Diagnostics")

    def show_code(self, *, line: bool) -> None:
        """Opens the code at its leading source line, or at an instruction."""
        self.focus(CodePanel.title)
        if isinstance(panel := self.currentWidget(), CodePanel):
            (panel.show_leading_line if line else panel.show_leading_instruction)()

    def focus(self, title: str) -> None:
        panel = self.panels[title]
        if not self.isTabVisible(self.indexOf(panel)):
            self._session.told.emit(f"This trace has nothing for the {title} panel.")
            return
        self.show()
        self.setCurrentWidget(panel)
        (getattr(panel, "view", None) or getattr(panel, "list", None) or panel).setFocus()
