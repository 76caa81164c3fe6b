"""What costs the most, each with its place on the timeline; and what changed between two runs."""

from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QListWidget, QListWidgetItem

from wavegauge.analysis.compare import compare
from wavegauge.analysis.findings import Finding, findings, summary
from wavegauge.analysis.wording import percent
from wavegauge_viewer.document import Document
from wavegauge_viewer.panels.base import Panel, marked_up, text_view
from wavegauge_viewer.qt import configured
from wavegauge_viewer.state import Selection
from wavegauge_viewer.window.session import Scope, Session


@dataclass(frozen=True)
class Story:
    title: str
    paragraphs: tuple[str, ...]
    finding: Finding | None = None


class FindingsPanel(Panel[list[Story]]):
    """The first entry is the summary. A click, or Enter, on another goes to its place."""

    title, needs_analysis = "Findings", True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.list, self.text = QListWidget(), text_view()
        self.stories: list[Story] = []
        self.list.setFrameShape(QListWidget.Shape.NoFrame)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        layout = configured(QHBoxLayout(self), spacing=1)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.list, 2)
        layout.addWidget(self.text, 3)
        self.list.currentRowChanged.connect(self._tell)
        self.list.itemClicked.connect(self._go)
        self.list.itemActivated.connect(self._go)
        session.opened.connect(lambda: self.present([Story("Working…", ())]))

    def compute(self, scope: Scope) -> list[Story]:
        ledger, gaps = scope.document.analyse().ledger, scope.document.gaps
        stories = [_story(finding) for finding in findings(ledger, gaps)]
        top = [f"{story.finding.title}. {story.finding.text}" for story in stories[:1] if story.finding]
        first = ["Shares are of the time from first kernel to last. Click a finding to go to it."] * bool(
            stories
        )
        return [Story("Summary", (summary(ledger, gaps), *top, *first)), *stories]

    def present(self, content: list[Story]) -> None:
        self.stories = content
        self.list.clear()
        self.list.addItems([story.title.replace("`", "") for story in content])
        self.list.setCurrentRow(0)

    def _tell(self, row: int) -> None:
        paragraphs = self.stories[row].paragraphs if row >= 0 else ()
        self.text.setHtml(
            "".join(f"<p style='margin:0 0 6px'>{marked_up(text)}</p>" for text in paragraphs if text)
        )

    def _go(self, item: QListWidgetItem) -> None:
        finding, session = self.stories[self.list.row(item)].finding, self.session
        if finding is None:
            return
        if finding.kind == "occupancy":
            session.change(show_causes=True)
        if finding.gap is None:
            session.go_to(Selection("dispatches", session.run, finding.dispatch))
        else:
            session.go_to(Selection("gaps", session.run, finding.gap), margin=1)


def _story(finding: Finding) -> Story:
    cost = "" if finding.cost_share is None else f"{percent(finding.cost_share)}   "
    paragraphs = (
        finding.text,
        finding.evidence and f"`Evidence.` {finding.evidence}",
        finding.advice and f"`Try.` {finding.advice}",
    )
    return Story(cost + finding.title, paragraphs, finding)


class ChangesPanel(FindingsPanel):
    title, needs_analysis = "Changes", False

    def applies_to(self, document: Document) -> bool:
        return len(self.session.stage.documents) > 1

    def compute(self, scope: Scope) -> list[Story]:
        documents = self.session.stage.documents
        found = compare(documents[0].trace, documents[max(scope.run, 1)].trace)
        changes = [Story(each["title"], (each["text"],)) for each in found["findings"]]
        return [
            Story("From A to B", (found["summary"], *(change.paragraphs[0] for change in changes[:2]))),
            *changes,
        ]
