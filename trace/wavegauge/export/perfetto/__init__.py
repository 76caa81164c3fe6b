"""Perfetto's native trace format."""

import gzip as gzip_module
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wavegauge.errors import WavegaugeError
from wavegauge.export.outputs import whole_output
from wavegauge.model import Trace
from wavegauge.model.diagnostics import diagnostic_records
from wavegauge.model.ranges import parse_range
from wavegauge.readers.files.source import Source

MAX_DEFAULT_WAVES = 500_000
_FIRST_PACKET = b"\x0a\x04\x50\x01\x68\x01"
"""Sequence 1, with its state cleared."""


def to_perfetto(
    trace: Trace,
    path: str | os.PathLike[str],
    *,
    waves: bool | None = None,
    time_range: str | None = None,
    gzip: bool = False,
) -> dict[str, Any]:
    """Writes a Perfetto trace, and returns the counts of what it holds and what was left out.

    `waves` says whether each wave gets a slice; by default it does if there are at most 500,000.
    `time_range` is such as "10us:2ms", from the trace's first record. A path in .gz implies `gzip`.
    """
    # Perfetto's protos take a tenth of a second to import, which no other command should pay.
    from wavegauge.export.perfetto.slices import Window
    from wavegauge.export.perfetto.timeline import write_timeline
    from wavegauge.export.perfetto.writer import Writer

    first, last = trace.span_ticks
    if not trace.has_times or not (last > first or len(trace.dispatches) or len(trace.samples)):
        raise WavegaugeError(
            f"{trace.name or 'this trace'} has no times, so there is no timeline to export. "
            "See `wavegauge info` for what it holds."
        )
    start, end = (first, last + 1) if time_range is None else parse_range(time_range, trace)
    path = Path(path)
    with whole_output(path, _FIRST_PACKET) as draft, ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if gzip or path.suffix.lower() == ".gz":
            # Level 1 is within a fifth of level 6's size, in a third of its time.
            file = stack.enter_context(gzip_module.GzipFile("", "wb", 1, file, mtime=0))
        writer = Writer(file, Window(start, end, trace.time_unit), shift_ticks=max(-first, 0))
        notes = write_timeline(writer, trace, waves)
    return {
        "slices": dict(writer.slice_counts),
        "counter_samples": writer.counter_samples,
        "diagnostics": diagnostic_records(notes),
    }


def is_export(path: Path) -> bool:
    """Whether this file is an earlier export, or empty, and so may be replaced without loss."""
    return not path.stat().st_size or Source(path).head.startswith(_FIRST_PACKET)
