"""How far to trust the report: diagnostics, and the basis of each figure."""

from collections.abc import Iterator, Sequence

import numpy as np

from wavegauge.analysis.findings import SHARE_MEANINGS
from wavegauge.text.wording import percent, sentences, spaced
from wavegauge_viewer.reporting.page import Block, Name, Part, Remark, Subheading, TableBlock, left_out
from wavegauge_viewer.reporting.privacy import public_diagnostic
from wavegauge_viewer.reporting.run import ReportRun, said_of
from wavegauge_viewer.view.theme import REPORT_SHARES

_DIAGNOSTICS = 20
_WARNINGS = 8
_BASIS_MEANINGS = {
    "measured": "From the start and end of every wave on the traced hardware.",
    "sampled": "From readings of the resident waves, taken now and then.",
    "counters": "From hardware counters: one mean for each dispatch, with no shape in time.",
    "modelled": "From the launch and the GPU's limits alone: a best case, drawn hatched.",
    "upper bound": "Modelled without the register counts, which the capture lacks. Shown with ≤.",
    "none": "The capture lacks the GPU or the launch's sizes, so nothing can be said.",
}


def diagnostics(runs: Sequence[ReportRun], *, keep_private: bool) -> Iterator[Block]:
    clean = "Nothing was skipped, repaired or assumed in reading the capture."
    yield from said_of(runs, lambda run: "" if run.document.diagnostics else clean)
    for run in runs:
        found = run.document.diagnostics
        shown = [item if keep_private else public_diagnostic(item) for item in found[:_DIAGNOSTICS]]
        rows = [[Name(item.code), f"{item.count:,}", item.message, item.remedy] for item in shown]
        if rows and run.letter:
            yield Subheading(f"Run {run.letter}")
        if rows:
            yield TableBlock(["Code", "Count", "What was skipped, repaired or assumed", "Remedy"], rows, (1,))
        yield from left_out(len(rows), len(found), "diagnostics", "explain")
        if keep_private:
            yield from _private(run)


def _private(run: ReportRun) -> Iterator[Block]:
    capture = run.trace.capture
    rows = [["Command", Name(capture.command)]] if capture.command else []
    rows += [["Warning", Name(warning)] for warning in capture.log_warnings[:_WARNINGS]]
    if rows:
        yield TableBlock(["Kind", "From the profiler's log"], rows)
    yield from left_out(_WARNINGS, len(capture.log_warnings), "warnings", "counters --json")


def basis(runs: Sequence[ReportRun]) -> Iterator[Block]:
    launched = [run for run in runs if len(run.trace.dispatches)]
    if not launched:
        return
    parts = [run.ledger.parts_by_basis() for run in launched]
    rows = [
        [name, *(percent(its[name]) for its in parts), meaning]
        for name, meaning in _BASIS_MEANINGS.items()
        if any(its[name] for its in parts)
    ]
    header = [run.named("Kernel time" if run.trace.has_times else "Dispatches") for run in launched]
    yield TableBlock(["Occupancy", *header, "Method"], rows, range(1, len(launched) + 1))
    yield from said_of(runs, _origin)
    present = np.max([run.ledger.shares.max(axis=0) for run in launched], axis=0) > 0
    seen = [name for name, is_present in zip(REPORT_SHARES, present, strict=True) if is_present]
    meanings: list[list[str | Part]] = [
        [Part(spaced(name), REPORT_SHARES[name]), SHARE_MEANINGS[name]] for name in seen
    ]
    yield TableBlock(["Share", "Slot time that was"], meanings)
    yield Remark(
        "A finding's saving is an estimate, and each says what it rests on. Savings overlap, so they do not "
        "add up. Times count from the capture's first record."
    )


def _origin(run: ReportRun) -> str:
    return sentences(
        run.trace.simulated and "The run is simulated: no GPU ran it.",
        run.trace.time_unit == "cycles" and "Times are in shader cycles, since no clock rate was recorded.",
    )
