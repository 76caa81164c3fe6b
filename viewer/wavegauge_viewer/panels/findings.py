"""What is worth changing, each with its place on the timeline; and what changed between two runs."""

from dataclasses import dataclass, replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QListWidget, QListWidgetItem

from wavegauge.analysis.compare import Comparison
from wavegauge.analysis.findings import Finding, Study
from wavegauge.text.wording import capitalised, percent
from wavegauge_viewer.panels.base import Panel, fill, marked_up, text_view
from wavegauge_viewer.session.session import Scope, Session
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection

_ROOMY_PX = 320


@dataclass(frozen=True)
class FindingEntry:
    title: str
    paragraphs: tuple[str, ...]
    finding: Finding | None = None
    heading: str = ""
    gain: str = ""
    lines: tuple[tuple[str, str], ...] = ()
    details: tuple[tuple[str, str], ...] = ()
    """Like `lines`, (label, text). They are shown on request."""
    places: tuple[Selection, ...] = ()
    """For a change: its dispatch in each run that has it."""


class FindingsPanel(Panel[list[FindingEntry]]):
    """The first entry is the summary. A click, or Enter, on another goes to its place."""

    title, key, needs_analysis = "Findings", "1", True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.list, self.text = QListWidget(), text_view()
        self.entries: list[FindingEntry] = []
        self.list.setWordWrap(True)
        self.list.setFrameShape(QListWidget.Shape.NoFrame)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        fill(layout := QHBoxLayout(self), spacing_px=1)
        layout.addWidget(self.list, 2)
        layout.addWidget(self.text, 3)
        self.list.currentRowChanged.connect(self._tell)
        self.text.anchorClicked.connect(lambda: self._tell(self.list.currentRow(), with_details=True))
        self.list.itemClicked.connect(self._go)
        self.list.itemActivated.connect(self._go)
        session.opened.connect(lambda: self.present([FindingEntry("Working…", ())]))

    def compute(self, scope: Scope) -> list[FindingEntry]:
        results = scope.document.results
        entries = [_entry(results.study, finding) for finding in results.findings]
        hint = "Click a finding to go to its place." if entries and scope.document.devices else ""
        leading = [replace(each, paragraphs=(results.summary, hint)) for each in entries[:1]]
        first = leading[0] if leading else FindingEntry("", (results.summary,))
        return [replace(first, title="Summary", finding=None, gain=""), *entries]

    def present(self, content: list[FindingEntry]) -> None:
        self.entries = content
        self.list.clear()
        self.list.addItems(
            [": ".join(filter(None, [capitalised(e.gain), e.title])).replace("`", "") for e in content]
        )
        self.list.setCurrentRow(0)

    def _tell(self, row: int, *, with_details: bool = False) -> None:
        entry = self.entries[row] if row >= 0 else FindingEntry("", ())
        with_details |= self.height() >= _ROOMY_PX
        lines = "".join(
            f"<tr><td style='padding-right:10px'><b>{label}</b></td><td>{marked_up(text)}</td></tr>"
            for label, text in (*entry.lines, *(entry.details if with_details else ()))
        )
        heading = entry.heading and f"<b>{marked_up(entry.heading)}</b>"
        more = "<a href='details'>Show what this rests on</a>" if entry.details and not with_details else ""
        before, after = (
            "".join(f"<p style='margin:0 0 6px'>{p}</p>" for p in part if p)
            for part in ([heading], [more, *map(marked_up, entry.paragraphs)])
        )
        self.text.setHtml(before + (lines and f"<table style='margin-bottom:6px'>{lines}</table>") + after)

    def _go(self, item: QListWidgetItem) -> None:
        entry, session = self.entries[self.list.row(item)], self.session
        finding = entry.finding
        for place in entry.places[:1]:
            session.change(show_causes=True)
            session.go_to(place)
        if finding is None:
            return
        if finding.kind == "occupancy":
            session.change(show_causes=True)
        if finding.example.gap is None:
            session.go_to(Selection("dispatches", session.run, finding.example.dispatch))
        else:
            session.go_to(Selection("gaps", session.run, finding.example.gap), margin=1)


def _entry(study: Study, finding: Finding) -> FindingEntry:
    lines, gain = finding.lines(with_details=False), study.gain(finding)
    details = finding.lines(with_details=True)[len(lines) :]
    heading = ": ".join(filter(None, [finding.title.replace("`", ""), gain]))
    part = (
        "" if finding.saving_ticks is None else f"saves {percent(finding.saving_ticks / study.judged_ticks)}"
    )
    return FindingEntry(finding.title, (), finding, heading, part, tuple(lines), tuple(details))


class ChangesPanel(FindingsPanel):
    title, key = "Changes", "F6"

    def applies_to(self, document: Document) -> bool:
        """Wants two runs, but not a what-if, which is only one dispatch and has its own table."""
        traces = [each.trace for each in self.session.runs.documents]
        return len(traces) > 1 and not (
            traces[1].simulated and len(traces[1].dispatches) < len(traces[0].dispatches)
        )

    def compute(self, scope: Scope) -> list[FindingEntry]:
        runs = (0, max(scope.run, 1))
        a, b = (self.session.runs.documents[run] for run in runs)
        found = Comparison(a.results, b.results)
        changes = []
        for each in found.changes:
            pairs = zip(runs, each.rows, strict=True)
            places = tuple(Selection("dispatches", run, row) for run, row in pairs if row >= 0)
            changes.append(FindingEntry(each.title, (f"{each.title}.", *each.paragraphs), places=places))
        leading = (" ".join(each.paragraphs) for each in changes[:2])
        return [FindingEntry("From A to B", (found.summary, *leading)), *changes]
