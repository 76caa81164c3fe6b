"""Hardware counters: the charts, then the metrics that have a value."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from wavegauge.analysis.counters import COUNTER_TABLE, FLAG_TEXT, Summary
from wavegauge.analysis.packets import decode_log
from wavegauge.analysis.wording import counted
from wavegauge_viewer.reporting import views
from wavegauge_viewer.reporting.page import Block, Figure, Prose, Remark, Table, left_out
from wavegauge_viewer.reporting.run import Run
from wavegauge_viewer.screenshot import counter_charts
from wavegauge_viewer.words import figure, spaced

_METRICS = 90
_RAW_COUNTERS = 24
_LABEL_CHARACTERS = 80
_CAPTIONS = {
    "stalls": "Why the workgroup manager could not place a workgroup: the mean over dispatches, with a line "
    "from least to most.",
    "l2": "Each L2 channel against the median of all channels, averaged over dispatches.",
}


def counters(runs: Sequence[Run]) -> Iterator[Block]:
    counted_runs = [
        r for r in runs if len(r.trace.counters) + len(r.trace.counter_series) + len(r.trace.saved_metrics)
    ]
    for run in counted_runs:
        for name, chart in counter_charts(run.document, None).items():
            yield Figure(views.of_chart(run.scene, chart), run.prefix + _CAPTIONS[name])
    summaries = [
        {
            (each.table, each.name): each
            for each in run.document.counters.summary()
            if each.avg is not None or each.flags
        }
        for run in counted_runs
    ]
    keys = list(dict.fromkeys(key for found in summaries for key in found))
    metrics, raw = ([key for key in keys if (key[0] == COUNTER_TABLE) == wanted] for wanted in (False, True))
    # Hundreds of raw counters would bury the metrics, and the first few by name are of no special use.
    shown_raw = raw if len(raw) <= _RAW_COUNTERS else [] if metrics else raw[:_METRICS]
    shown = sorted(
        [*metrics[:_METRICS], *shown_raw], key=lambda key: [table for table, _ in keys].index(key[0])
    )
    raised = {flag for key in shown for found in summaries if key in found for flag in found[key].flags}
    marks = {flag: chr(ord("a") + n) for n, flag in enumerate(flag for flag in FLAG_TEXT if flag in raised)}
    if shown:
        yield "Figures are worked out per dispatch, then summarised; all dispatches weigh the same."
    for title, group in groupby(shown, lambda key: key[0]):
        yield _table(title, counted_runs, [[found.get(key) for found in summaries] for key in group], marks)
    yield from (Remark(f"({mark}) {spaced(flag)}: {FLAG_TEXT[flag]}") for flag, mark in marks.items())
    yield from left_out(len(shown), len(keys), "metrics and raw counters", "counters")


def _table(
    title: str, runs: Sequence[Run], metrics: list[list[Summary | None]], marks: dict[str, str]
) -> Table:
    statistics = {"avg": "mean", "median": "median"} | ({} if len(runs) > 1 else {"min": "min", "max": "max"})
    columns = [(position, key) for key in statistics for position in range(len(runs))]
    rows = []
    for sides in metrics:
        known = [each for each in sides if each]
        flags = " ".join(mark for flag, mark in marks.items() if any(flag in each.flags for each in known))
        unit = known[0].unit[:_LABEL_CHARACTERS] + (f" (of {figure(known[0].peak)})" if known[0].peak else "")
        values = [figure(getattr(sides[position], key, None)) for position, key in columns]
        rows.append([known[0].name[:_LABEL_CHARACTERS], *values, unit, flags])
    header = [f"{runs[position].letter} {statistics[key]}".strip().capitalize() for position, key in columns]
    return Table(
        [title[:_LABEL_CHARACTERS] or "Metric", *header, "Unit", "Flags"],
        rows,
        range(1, len(columns) + 1),
        True,
    )


def packet_logs(runs: Sequence[Run]) -> Iterator[Block]:
    for run in runs:
        if run.trace.capture.packet_log:
            log = decode_log(run.trace.capture.packet_log)
            held = f"{counted(len(log.packets), 'packet')} in {counted(len(log.buffers), 'command buffer')}"
            yield Prose(f"{run.prefix}The log holds {held}; `wavegauge packets` decodes them.")
            yield from filter(None, [log.gap_causes, *log.notes[:8]])
