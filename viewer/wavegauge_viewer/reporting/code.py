"""What bounds each kernel, and for those with traced waves or PC samples, where in the code they stall."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from wavegauge.analysis.hotspots.places import listing_rows, short_source, source_text
from wavegauge.analysis.hotspots.wording import caveats, coverage, summary, waited_for_text
from wavegauge.text.wording import sentences
from wavegauge_viewer.drawing.first_view import around_dispatch, around_instruction
from wavegauge_viewer.reporting import views
from wavegauge_viewer.reporting.page import (
    Bar,
    Block,
    FigureBlock,
    Name,
    Part,
    Prose,
    Remark,
    Subheading,
    TableBlock,
    left_out,
)
from wavegauge_viewer.reporting.run import ReportRun
from wavegauge_viewer.view.code_listing import CodeFilter, CodeListing, dispatches_with_code, has_code
from wavegauge_viewer.view.code_words import instruction_colours, instruction_name
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.theme import MEASURE

_VERDICTS = 8
_KERNELS = 2
_ROWS = 8


def verdict_of(document: Document, code: CodeListing) -> tuple[str, ...]:
    """Gives the verdict of the dispatch or the kernel that a listing is of, if it is of just one."""
    chosen, results = code.chosen.dispatches, document.results
    if chosen and len(chosen) == 1:
        return results.dispatch_verdicts.in_words(chosen[0])
    kernels = np.unique(results.ledger.kernel_row[list(chosen or dispatches_with_code(document.trace))])
    return results.kernel_verdicts.in_words(int(kernels[0])) if len(kernels) == 1 else ()


def inside_kernels(runs: Sequence[ReportRun]) -> Iterator[Block]:
    for run in runs:
        verdicts, kernels = run.document.results.kernel_verdicts, run.ledger.kernels
        judged = verdicts.judged_rows()
        rows = [
            [Name(kernels.label[row]), verdicts.headline(row), verdicts.evidence(row)]
            for row in judged[:_VERDICTS]
        ]
        if rows:
            yield TableBlock([run.named("Kernel"), "Verdict", "Evidence"], rows)
            yield from left_out(len(rows), len(judged), "kernels with evidence", "explain --json")
        if not has_code(run.trace):
            continue
        with_code = np.unique(run.ledger.kernel_row[dispatches_with_code(run.trace)])[:_KERNELS].tolist()
        for row in with_code:
            yield Subheading(run.named(f"Inside {kernels.label[row]}"))
            dispatches = tuple(np.flatnonzero(run.ledger.kernel_row == row).tolist())
            yield from _inside(run, run.document.code_listing(CodeFilter(dispatches)))
        if not with_code:
            yield from _inside(run, run.document.code_listing(CodeFilter()))


def _inside(run: ReportRun, code: CodeListing) -> Iterator[Block]:
    """A report's trace has the text of source snapshots only where that was asked for."""
    trace, found = run.trace, code.found
    yield Prose(summary(found))
    if code.leading_row is None:
        return
    if run.has_timeline and len(records := code.executions([code.leading_row])):
        yield from _pictures(run, int(records[trace.instructions.latency_cycles[records].argmax()]))
    colours, title = instruction_colours(trace), f"Share of {code.measure}"

    def bar(weight: int, colour: int) -> Bar:
        return Bar([Part(code.measure, colour, weight / code.total)], f"{weight / code.total:.1%}")

    rows, lines = code.ranked[:_ROWS], found.lines
    cells: list[list[str | Bar]] = [
        [
            str(number),
            Name(trace.code.text[row]),
            bar(code.weight[row], int(colours[row])),
            f"{code.figures['hits'][row]:,}",
            short_source(trace.code.source[row]),
            waited_for_text(trace, row),
        ]
        for row, number in zip(rows.tolist(), listing_rows(trace, rows).tolist(), strict=True)
    ]
    yield _filled_columns(["Row", "Instruction", title, "Hits", "Line", "Waits for"], cells)
    cells = [
        [
            short_source(lines.source[row]),
            bar(lines.weight[row], MEASURE),
            f"{lines.hits[row]:,}",
            Name(source_text(trace, lines.source[row])),
        ]
        for row in range(min(len(lines), _ROWS))
    ]
    if cells:
        yield _filled_columns(["Line", title, "Hits", "Source"], cells)
    yield Remark(sentences(coverage(found), *caveats(found), "`wavegauge hotspots` lists every instruction."))


def _filled_columns(header: list[str], rows: list[list[str | Bar]]) -> TableBlock:
    kept = [position for position in range(len(header)) if any(row[position] for row in rows)]
    numeric = [place for place, position in enumerate(kept) if header[position] == "Hits"]
    return TableBlock([header[at] for at in kept], [[row[at] for at in kept] for row in rows], numeric)


def _pictures(run: ReportRun, record: int) -> Iterator[Block]:
    """Shows the dispatch, and then the instructions around one execution, in that one's CU."""
    selection, runs = Selection("instructions", 0, record), run.lane_set.runs
    device = run.document.device_of(selection)
    excerpt = run.lane_set.only(lambda lane: lane.kind in ("states", "cus") and lane.device == device)
    state = excerpt.showing(ViewState(hidden_kinds=frozenset({"ranks"})), selection)
    state = replace(
        state, heights_px=tuple((lane.key, lane.natural_height_px(state)) for lane in excerpt.lanes(state))
    )
    rows = run.document.dispatch_rows(selection)
    whole = around_dispatch(runs, int(rows[0])) if len(rows) else None
    yield FigureBlock(
        views.of_state(excerpt, replace(state, range_ticks=whole)),
        "The traced waves by state: all together, and those of one CU singly. "
        "Within a wave, each pixel stacks the states of its stretch of time.",
    )
    close = replace(state, range_ticks=around_instruction(runs, selection), selection=selection)
    name = instruction_name(run.trace, int(run.trace.instructions.code[record]))
    yield FigureBlock(
        views.of_state(excerpt, close), f"Around the longest execution of {name}, which is boxed."
    )
