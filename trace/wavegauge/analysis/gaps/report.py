"""Gaps as plain data."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from wavegauge.analysis.gaps.causes import CAUSES
from wavegauge.analysis.gaps.table import Gaps, find_gaps
from wavegauge.model import Trace, known
from wavegauge.times import time_keys


def gaps(trace: Trace) -> dict[str, Any]:
    """Idle time by cause and every gap, in time order, as `wavegauge gaps --json` prints them."""
    found = find_gaps(trace)
    return {**overview(trace, found), "gaps": list(gap_records(trace, found))}


def overview(trace: Trace, found: Gaps) -> dict[str, Any]:
    """Everything but the list of gaps. Without a timeline, the totals are None."""
    return {
        **time_keys(trace.time_unit, totals=found.totals_ticks if trace.has_times else None),
        "diagnostics": [asdict(item) for item in (*trace.diagnostics, *found.diagnostics)],
    }


def gap_records(trace: Trace, found: Gaps) -> Iterator[dict[str, Any]]:
    table = trace.dispatches

    def neighbour(row: int) -> dict[str, Any]:
        return {
            "dispatch": known(table.id.item(row)),
            "kernel": table.kernel[row],
            "workgroups": known(table.workgroups.item(row)),
        }

    for row in np.argsort(found.start_ticks, kind="stable").tolist():
        device, start = trace.devices[found.device.item(row)], found.start_ticks.item(row)
        yield {
            "device": device.id,
            "process": device.process or None,
            **time_keys(
                trace.time_unit, start=start, duration=found.duration_ticks.item(row), parts=found.parts(row)
            ),
            "cause": CAUSES[found.cause.item(row)],
            "evidence": found.evidence(row),
            "next": neighbour(found.next.item(row)),
        }
