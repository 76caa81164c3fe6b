"""Cuts a trace down to a stretch of time."""

from dataclasses import replace

import numpy as np

from wavegauge.columns import MISSING, Bools, Ints
from wavegauge.model import Diagnostic, Trace, tables_of
from wavegauge.tidy import referring_columns, select_rows


def overlapping(starts: Ints, ends: Ints, start_ticks: int, end_ticks: int) -> Bools:
    """The intervals that have some time in the range, and the instants that lie in it."""
    return (starts < end_ticks) & ((ends > start_ticks) | (starts >= start_ticks))


def within(trace: Trace, start_ticks: int, end_ticks: int) -> Trace:
    """The records that overlap the range, each whole, with the dispatches and calls that they refer to."""
    table = trace.dispatches
    kept = overlapping(table.start_ticks, table.end_ticks, start_ticks, end_ticks)
    cut = int((kept & ((table.start_ticks < start_ticks) | (table.end_ticks > end_ticks))).sum())
    if cut and len(trace.waves):
        note = Diagnostic(
            "cut_to_range",
            "dispatches that cross the edge of the saved range lack their waves outside it, so their "
            "mean occupancy reads too low.",
            "Use the whole trace to judge them.",
            cut,
        )
        trace = replace(trace, diagnostics=(*trace.diagnostics, note))
    # Referrers go first, so that only the rows still in use hold on to others.
    for name in (
        "waves",
        "samples",
        "counter_series",
        "markers",
        "events",
        "copies",
        "dispatches",
        "host_calls",
    ):
        columns = tables_of(trace)[name].columns()
        starts = columns.get("start_ticks", columns.get("time_ticks"))
        assert starts is not None
        keep = overlapping(starts, columns.get("end_ticks", starts), start_ticks, end_ticks)
        for other, column in referring_columns(trace, name):
            if other != "counters":
                rows = getattr(getattr(trace, other), column)
                keep[rows[rows != MISSING]] = True
        trace = select_rows(trace, name, np.flatnonzero(keep))
    return trace
