"""The ledger by kernel."""

from collections.abc import Iterator, Sequence

from wavegauge.analysis.compare.report import Comparison
from wavegauge.analysis.ledger.accounts import MODELLED
from wavegauge.analysis.ledger.rows import LedgerRows
from wavegauge.text.kernel_names import full_name
from wavegauge.text.wording import spaced
from wavegauge_viewer.reporting.page import Bar, Block, Fold, Key, Name, Part, Remark, TableBlock, left_out
from wavegauge_viewer.reporting.run import ReportRun
from wavegauge_viewer.view.theme import REPORT_SHARES

_KERNELS = 15
_MEASURED_KERNELS = 5
_HEADER = ("Calls", "Time", "Basis", "Waves", "Ceiling", "Slot time")


def of_run(run: ReportRun) -> Iterator[Block]:
    kernels = run.ledger.kernels
    shown = kernels.leading(_KERNELS, _MEASURED_KERNELS)
    rows = [[Name(kernels.label[row]), *_cells(run, kernels, row)] for row in shown]
    yield from _table([run], TableBlock(["Kernel", *_HEADER], rows, numeric=(1, 2, 4)))
    yield from left_out(len(shown), len(kernels), "kernels, the longest in total first", "explain --all")
    yield from _full_names([(kernels.kernel[row], kernels.label[row]) for row in shown])


def of_comparison(runs: Sequence[ReportRun], found: Comparison) -> Iterator[Block]:
    shown = found.order[:_KERNELS]
    rows = [
        [Name(found.names(row)[1] if run is runs[0] else ""), run.letter, *_cells(run, side.kernels, row)]
        for row in shown
        for run, side in zip(runs, (found.a, found.b), strict=True)
    ]
    yield from _table(runs, TableBlock(["Kernel", "Run", *_HEADER], rows, numeric=(2, 3, 5)))
    yield from left_out(_KERNELS, len(found.order), "kernels, the most changed first", "compare --all")
    yield from _full_names([found.names(row) for row in shown])


def _table(runs: Sequence[ReportRun], table: TableBlock) -> Iterator[Block]:
    if not table.rows:
        return
    units = " or ".join(sorted({device.unit for run in runs for device in run.trace.devices}))
    yield "While a kernel runs, each wave slot is either used or empty for one reason."
    yield key_of([cell for row in table.rows for cell in row if isinstance(cell, Bar)])
    yield table
    yield Remark(
        f"Waves (the mean) and the ceiling are per {units}. An upper bound has ≤; a dash means not known."
        + (
            " ± is the uncertainty of a mean of n samples."
            if any(run.ledger.kernels.samples.any() for run in runs)
            else ""
        )
    )


def _cells(run: ReportRun, table: LedgerRows, row: int) -> list[str | Bar]:
    if not table.dispatches[row]:
        return ["0", "", "", "", "", ""]
    return [*table.cells(row, run.trace)[:5], share_bar(run, table, row)]


def share_bar(run: ReportRun, table: LedgerRows, row: int) -> Bar:
    parts = [
        Part(
            spaced(name), REPORT_SHARES[name], share, hatched=table.basis[row] == MODELLED and name == "used"
        )
        for name, share in table.visible_shares(row).items()
    ]
    return Bar(parts, table.cells(row, run.trace).slot_time)


def key_of(bars: Sequence[Bar]) -> Key:
    present = {(part.label, part.hatched) for bar in bars for part in bar.parts}
    return Key(
        [
            Part(f"{spaced(name)} (modelled)" if hatched else spaced(name), colour, hatched=hatched)
            for name, colour in REPORT_SHARES.items()
            for hatched in (False, True)
            if (spaced(name), hatched) in present
        ]
    )


def _full_names(kernels: Sequence[tuple[str, str]]) -> Iterator[Block]:
    names = ((Name(label), Name(full_name(name))) for name, label in kernels)
    if rows := [pair for pair in names if pair[0] != pair[1]]:
        yield Fold("Full kernel names", [TableBlock(["Shown as", "Name"], rows)])
