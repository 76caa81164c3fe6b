"""The findings of one run, each with its picture."""

import re
from collections.abc import Iterator

from wavegauge.analysis.findings import Finding, numbered
from wavegauge.arrays import MISSING
from wavegauge.text.wording import percent, spaced
from wavegauge_viewer.reporting import views
from wavegauge_viewer.reporting.ledger import key_of, share_bar
from wavegauge_viewer.reporting.page import (
    Bar,
    Block,
    Card,
    FigureBlock,
    Fold,
    Part,
    Prose,
    Remark,
    TableBlock,
    left_out,
)
from wavegauge_viewer.reporting.run import ReportRun
from wavegauge_viewer.view.state import Bookmark
from wavegauge_viewer.view.theme import GAP_CAUSES, REPORT_SHARES

_IN_FULL = 6
_LEAST_FOR_RANKING = 3
_CAPTURE_COMMAND = re.compile(r"\b(?:rocprofv3|nsys profile|wavegauge record) -[^`]*?\./app(?:  #.*-trace)?")


def findings(run: ReportRun) -> Iterator[Block]:
    if sum(finding.kind != "note" for finding in run.findings) >= _LEAST_FOR_RANKING:
        yield ranking(run)
    shown = [(rank, finding) for rank, finding in numbered(run.findings) if (rank or 0) <= _IN_FULL]
    yield from (_card(run, finding, rank) for rank, finding in shown)
    yield from left_out(len(shown), len(run.findings), "findings in full", "explain --all")


def ranking(run: ReportRun) -> TableBlock:
    study, rows = run.document.results.study, []
    for rank, finding in numbered(run.findings):
        saving: list[str | Bar] = ["unknown" if rank else "", "", ""]
        if finding.saving_ticks is not None:
            share, colours = (
                finding.saving_ticks / study.judged_ticks,
                GAP_CAUSES if finding.kind == "idle" else REPORT_SHARES,
            )
            bar = Bar([Part(finding.cause, colours[finding.cause], share)])
            saving = [study.amount(finding.saving_ticks * study.gpus), percent(share), bar]
        rows.append([str(rank or "Note"), Prose(finding.title), *saving])
    return TableBlock(["", "Finding", "Saves", "Share", ""], rows, numeric=(2, 3))


def _card(run: ReportRun, finding: Finding, rank: int | None) -> Card:
    example = finding.example
    if example.gap is None:
        shown = dispatch_figure(run, example.dispatch, _stretch(run, finding))
    else:
        shown = [gap_figure(run, example.gap)]
    lines = {
        label: Prose(_CAPTURE_COMMAND.sub(r"`\g<0>`", text))
        for label, text in finding.lines(with_details=True)
    }
    details = [lines.pop(label) for label in ("Detail", "Method") if label in lines]
    shown += [Fold("What this rests on", details)] if details else []
    return Card(
        rank,
        Prose(finding.title),
        run.document.results.study.gain(finding),
        shown,
        lines=tuple(lines.items()),
    )


def _stretch(run: ReportRun, finding: Finding) -> Bookmark | None:
    """Marks the part of its dispatch that a finding is about, unless that is all of it."""
    table, row, origin = run.trace.dispatches, finding.example.dispatch, run.document.origin_ticks
    if (finding.example.start_ticks, finding.example.end_ticks) == (
        table.start_ticks[row],
        table.end_ticks[row],
    ):
        return None
    return Bookmark(
        (finding.example.start_ticks - origin, finding.example.end_ticks - origin), spaced(finding.cause)
    )


def dispatch_figure(run: ReportRun, row: int, marked: Bookmark | None = None) -> list[Block]:
    """Shows a dispatch as a picture, or without times as a bar."""
    caption = about_dispatch(run, row)
    if run.has_timeline:
        return [FigureBlock(views.of_dispatches(run.lane_set, [row], marked), Prose(caption))]
    bar = share_bar(run, run.ledger.dispatches, row)
    return [Remark(f"{caption} The bar divides its slot time."), bar, key_of([bar])]


def about_dispatch(run: ReportRun, row: int) -> str:
    table, label = run.trace.dispatches, run.kernel_of(row)
    which = label if table.id[row] == MISSING else f"Dispatch {table.id[row]}, {label}"
    length = f", which takes {run.time(run.ledger.duration_ticks[row])}" if run.has_timeline else ""
    return f"{run.prefix}{which}{length}."


def gap_figure(run: ReportRun, row: int) -> FigureBlock:
    gaps = run.document.gaps
    length, start = run.time(gaps.duration_ticks[row]), run.moment(int(gaps.start_ticks[row]))
    return FigureBlock(
        views.of_gap(run.lane_set, row), f"{run.prefix}The gap of {length} that starts at {start}."
    )
