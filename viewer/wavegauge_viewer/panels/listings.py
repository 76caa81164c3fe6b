"""The tables of kernels, dispatches, gaps, diagnostics, packets and bookmarks."""

from collections.abc import Hashable

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QModelIndex
from PySide6.QtWidgets import QInputDialog

from wavegauge.analysis.bound.verdicts import Verdicts
from wavegauge.analysis.gaps import CAUSES
from wavegauge.analysis.ledger.rows import LedgerRows
from wavegauge.arrays import Floats, Ints, Labels
from wavegauge.arrays.columns import MISSING
from wavegauge.model import Trace
from wavegauge.model.focus import Focus
from wavegauge.text.kernel_names import full_name
from wavegauge.text.wording import number, percent, spaced
from wavegauge_viewer.panels.table import TablePanel
from wavegauge_viewer.panels.table_model import Column, PanelListing
from wavegauge_viewer.session.session import Scope, Session
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Bookmark
from wavegauge_viewer.view.theme import GAP_CAUSES, Theme
from wavegauge_viewer.view.words import gpu_label


def time_column(session: Session, title: str, ticks: Ints | Floats, *, exact: bool = False) -> Column:
    clock = session.clock
    write = clock.exact if exact else clock.rough
    return Column(title, ticks, 110 if exact else 80, write, f"{title} ({clock.tick_unit})")


def _kernel_column(session: Session, scope: Scope, title: str, rows: Ints) -> Column:
    document = scope.document
    names = document.trace.dispatches.kernel
    colours = session.runs.colouring(session.state.colour_by).of_dispatches[scope.run]
    return Column(
        title,
        Labels(names.codes[rows], document.short_names),
        300,
        swatch=lambda row: int(colours[rows[row]]),
        tip=lambda row: full_name(names[rows[row]]),
        is_kernel=True,
    )


def _ledger_columns(table: LedgerRows, trace: Trace, theme: Theme) -> list[Column]:
    colours = list(theme.shares.values())
    return [
        Column(f"Waves per {trace.devices[0].unit}", table.most_waves_per_cu, 100, number),
        Column("Basis", table.basis_texts(), 112),
        Column("Ceiling", table.ceiling_waves_per_cu, 62),
        Column("Limiter", table.limiter_texts(), 100),
        Column("Largest loss", table.largest_losses(), 115),
        Column(
            "Slot time",
            lambda row: table.cells(row, trace, most_shares=None).slot_time,
            150,
            bar=lambda row: list(zip(table.shares[row].tolist(), colours, strict=True)),
        ),
    ]


def _bound_columns(verdicts: Verdicts, rows: Ints) -> list[Column]:
    """Gives the column of verdicts, unless there is none to show."""
    if (verdicts.bound_by.codes[rows] == MISSING).all():
        return []
    return [
        Column("Bound by", verdicts.texts().take(rows), 95, tip=lambda row: verdicts.evidence(int(rows[row])))
    ]


def _where(scope: Scope) -> str:
    return " in the measured range" if scope.span_ticks else ""


class KernelsPanel(TablePanel):
    title, key, needs_analysis = "Kernels", "2", True

    def compute(self, scope: Scope) -> PanelListing:
        ledger = scope.document.analyse().ledger
        kernels = ledger.kernels if scope.rows_in_range is None else ledger.kernels_of(scope.rows_in_range)
        rows, ticks = kernels.example, kernels.duration_ticks
        columns = [
            _kernel_column(self.session, scope, "Kernel", rows),
            Column("Dispatches", kernels.dispatches, 80),
            time_column(self.session, "Total", ticks),
            Column("Share", ticks / (ticks.sum() or np.nan), 56, percent),
            time_column(self.session, "Mean", ticks / np.maximum(kernels.dispatches, 1)),
            *_bound_columns(scope.document.results.kernel_verdicts, ledger.kernel_row[rows]),
            *_ledger_columns(kernels, ledger.trace, self.session.theme),
        ]
        names, caption = kernels.kernel, f"Kernels{_where(scope)}"
        return PanelListing(columns, np.arange(len(kernels)), "kernel", names.codes, names, caption)


class DispatchesPanel(TablePanel):
    title, key, needs_analysis = "Dispatches", "3", True

    def compute(self, scope: Scope) -> PanelListing:
        document = scope.document
        ledger, table = document.analyse().ledger, document.trace.dispatches
        every = np.arange(len(table))
        times = [
            time_column(self.session, "Start", table.start_ticks - document.origin_ticks, exact=True),
            time_column(self.session, "Duration", table.end_ticks - table.start_ticks),
        ]
        columns = [
            Column("Id", table.id, 56, str),
            _kernel_column(self.session, scope, "Kernel", every),
            *(times if document.trace.has_times else []),
            Column("Queue", table.queue, 56, str),
            Column("Workgroups", table.workgroups, 90),
            Column("Size", table.workgroup_size, 62),
            Column("VGPRs", document.ceilings.vgprs, 60),
            Column("LDS bytes", table.lds_bytes, 78),
            *_bound_columns(document.results.dispatch_verdicts, every),
            *_ledger_columns(ledger.dispatches, ledger.trace, self.session.theme),
        ]
        rows = every if scope.rows_in_range is None else scope.rows_in_range
        return PanelListing(columns, rows, "dispatches", None, table.kernel, "Dispatches" + _where(scope))


class GapsPanel(TablePanel):
    title, key = "Gaps", "4"

    def applies_to(self, document: Document) -> bool:
        return len(document.gaps) > 0

    def compute(self, scope: Scope) -> PanelListing:
        document, gaps = scope.document, scope.document.gaps
        rows = np.argsort(-gaps.duration_ticks, kind="stable")
        shown = gaps.within(Focus(document.trace, None, scope.span_ticks)) if scope.span_ticks else gaps
        rows = rows[np.isin(rows, shown.source_rows)]
        by_cause = [f"{spaced(c.cause)} {self.session.clock.rough(c.ticks)}" for c in shown.by_cause()]
        causes = Labels(gaps.cause, tuple(map(spaced, CAUSES)))
        devices = Labels.coded(gaps.device, (gpu_label(gpu) for gpu in document.trace.devices))
        columns = [
            time_column(self.session, "Start", gaps.start_ticks - document.origin_ticks, exact=True),
            time_column(self.session, "Duration", gaps.duration_ticks),
            *([Column("GPU", devices)] if len(devices.names) > 1 else []),
            Column("Cause", causes, 140, swatch=lambda row: GAP_CAUSES[CAUSES[gaps.cause[row]]]),
            _kernel_column(self.session, scope, "Next kernel", gaps.next),
            Column("Evidence", gaps.evidence, 400),
        ]
        names, remark = document.trace.dispatches.kernel.take(gaps.next), f".   {',  '.join(by_cause)}"
        return PanelListing(columns, rows, "gaps", None, names, f"Gaps{_where(scope)}", remark)


class DiagnosticsPanel(TablePanel):
    title, key = "Diagnostics", "9"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.add_reading_pane()

    def applies_to(self, document: Document) -> bool:
        return True

    def compute(self, scope: Scope) -> PanelListing:
        items = scope.document.diagnostics
        columns = [
            Column("Code", Labels.of(item.code for item in items), 170),
            Column("Count", np.array([item.count for item in items], np.int64), 60),
            Column("Severity", Labels.of(item.entry.severity for item in items), 70),
            Column("What happened", Labels.of(item.message for item in items), 380),
            Column("What to do", Labels.of(item.remedy for item in items), 200),
        ]
        return PanelListing(columns, np.arange(len(items)), caption="Skipped, repaired or assumed")


class BookmarksPanel(TablePanel):
    title, key = "Bookmarks", "8"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.add_buttons({"Edit note…": self._edit, "Remove": self._remove})

    def applies_to(self, document: Document) -> bool:
        return bool(self.session.state.bookmarks)

    def inputs(self, scope: Scope) -> Hashable:
        return self.session.state.bookmarks

    def compute(self, scope: Scope) -> PanelListing:
        marks = self.session.state.bookmarks
        ticks = np.array([mark.range_ticks for mark in marks]).reshape(-1, 2).round().astype(np.int64)
        columns = [
            time_column(self.session, "Start", ticks[:, 0], exact=True),
            time_column(self.session, "Length", ticks[:, 1] - ticks[:, 0]),
            Column("Note", Labels.of(mark.note for mark in marks)),
        ]
        return PanelListing(columns, np.arange(len(marks)), caption="Bookmarks")

    def _current(self) -> Bookmark | None:
        row = self.current_row()
        return None if row is None else self.session.state.bookmarks[row]

    def activate(self, index: QModelIndex) -> None:
        if mark := self._current():
            self.session.move(self.session.runs.framing(mark.range_ticks))

    def _edit(self) -> None:
        if mark := self._current():
            note, accepted = QInputDialog.getText(self, "Bookmark", "Note:", text=mark.note)
            if accepted:
                marks = (replace(m, note=note) if m is mark else m for m in self.session.state.bookmarks)
                self.session.change(bookmarks=tuple(marks))

    def _remove(self) -> None:
        mark, marks = self._current(), self.session.state.bookmarks
        self.session.change(bookmarks=tuple(each for each in marks if each is not mark))
