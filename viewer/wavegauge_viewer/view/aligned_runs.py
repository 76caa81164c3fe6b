"""The runs that share one time axis."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from wavegauge.analysis.compare.alignment import aligned_origin, counterpart, occurrence_of
from wavegauge.arrays import Ints, intervals
from wavegauge.errors import WavegaugeError
from wavegauge.index.range_stats import longest_wave
from wavegauge.model.ranges import parse_range
from wavegauge.text.kernel_names import kernels_named, without_suffix
from wavegauge_viewer.view.axis import MIN_SPAN_TICKS, TimeAxis, Warp
from wavegauge_viewer.view.colouring import colouring
from wavegauge_viewer.view.document import Document, Present
from wavegauge_viewer.view.search import Matches
from wavegauge_viewer.view.state import Anchor, Range, Selection, ViewState

_MANY_RECORDS = 60_000


class AlignedRuns:
    """Later runs are moved so that one dispatch starts at the same place in all: `align_on`, or the first."""

    def __init__(self, documents: Sequence[Document], align_on: Anchor | None = None) -> None:
        if len({document.trace.time_unit for document in documents}) > 1:
            raise WavegaugeError("one of these traces is in cycles and another in ns, so they share no axis")
        self.documents, self.align_on = tuple(documents), align_on
        first, on = documents[0], (align_on.kernel, align_on.occurrence) if align_on else None
        self.zero_ticks = [
            first.origin_ticks,
            *(aligned_origin(first.trace, d.trace, on) for d in documents[1:]),
        ]
        self.colouring = lru_cache(maxsize=8)(lambda by: colouring(self.documents, by))
        self._matches = lru_cache(maxsize=8)(self._find)

    @property
    def has_timeline(self) -> bool:
        return any(document.devices for document in self.documents)

    @property
    def is_on_disk(self) -> bool:
        return any(document.is_on_disk for document in self.documents)

    @cached_property
    def is_large(self) -> bool:
        """Whether a first frame is slow, before the drawing loops are compiled."""
        return sum(len(d.trace.waves) + len(d.trace.dispatches) for d in self.documents) > _MANY_RECORDS

    def run_label(self, run: int) -> str:
        return f"{chr(ord('A') + run % 26)}: {self.documents[run].trace.name}"

    @cached_property
    def whole(self) -> Range:
        spans = [
            [ticks - self.zero_ticks[run] for ticks in d.trace.span_ticks]
            for run, d in enumerate(self.documents)
        ]
        start = min(first for first, _ in spans)
        return float(start), float(max(start + MIN_SPAN_TICKS, *(last for _, last in spans)))

    @cached_property
    def busy(self) -> tuple[Ints, Ints]:
        """The stretches in which a kernel of any run runs."""
        tables = [(d.trace.dispatches, zero) for d, zero in zip(self.documents, self.zero_ticks, strict=True)]
        starts = np.concatenate([table.start_ticks - zero for table, zero in tables])
        ends = np.concatenate([table.end_ticks - zero for table, zero in tables])
        return intervals.union(starts, ends)

    @cached_property
    def squeezed(self) -> Warp:
        return Warp.squeezing(*self.busy, self.whole)

    @cached_property
    def longest_life_ticks(self) -> int:
        return max(1, *(longest_wave(document.trace)[1] for document in self.documents))

    def axis(self, state: ViewState, left_px: int, width_px: int) -> TimeAxis:
        warp = self.squeezed if state.squeeze_idle else Warp.identity()
        return TimeAxis(state.range_ticks or self.whole, left_px, max(width_px, 1), warp)

    def present(self, run: int, state: ViewState) -> Present:
        document, span = self.documents[run], self.span_ticks(run, state.range_ticks)
        return document.present(span, state.show_causes and document.analysis is not None)

    def range_of(self, selection: Selection) -> Range:
        start, end = self.documents[selection.run].extent_ticks(selection)
        zero = self.zero_ticks[selection.run]
        return float(start - zero), float(end - zero)

    def range_of_dispatches(self, places: Iterable[tuple[int, int]]) -> Range:
        """Gives the range that holds all these dispatches, each given as (run, row)."""
        ranges = [self.range_of(Selection("dispatches", run, row)) for run, row in places]
        return min(map(min, ranges)), max(map(max, ranges))

    def framing_selection(self, selection: Selection, margin: float = 0.06) -> Range:
        """Frames a selection, and with a dispatch the same dispatch of every other run."""
        if selection.kind == "steps":
            # A step's kernels may run on after the host has left it.
            document, (start, end) = self.documents[selection.run], self.range_of(selection)
            ends = document.trace.dispatches.end_ticks[document.dispatch_rows(selection)]
            ends = ends - self.zero_ticks[selection.run]
            return self.framing((start, float(ends.max(initial=int(end)))), min(margin, 0.03))
        if selection.kind != "dispatches" or len(self.documents) == 1:
            return self.framing(self.range_of(selection), margin)
        occurrence = occurrence_of(self.documents[selection.run].trace, selection.row)
        rows = enumerate(counterpart(document.trace, occurrence) for document in self.documents)
        others = [(run, row) for run, row in rows if row is not None]
        return self.framing(self.range_of_dispatches([(selection.run, selection.row), *others]), margin)

    def parse_range(self, text: str) -> Range:
        """Reads a range such as "10us:2ms", which counts from the first run's first record."""
        start, end = parse_range(text, self.documents[0].trace)
        return float(start - self.zero_ticks[0]), float(end - self.zero_ticks[0])

    def span_ticks(self, run: int, shown: Range | None) -> tuple[int, int] | None:
        """Moves a range of the shared axis to a run's own."""
        zero = self.zero_ticks[run]
        return (zero + round(shown[0]), zero + round(shown[1])) if shown else None

    def highlighted_rows(self, run: int, state: ViewState) -> Ints:
        """Gives the dispatches of the highlighted kernels, or all where none is singled out."""
        found = self.highlighted(run, state)
        count = len(self.documents[run].trace.dispatches)
        return np.arange(count) if found is None else np.flatnonzero(found.dispatches)

    def framing(self, around: Range, margin: float = 0.06) -> Range:
        """Widens a range a little on each side, for looking at."""
        room = max((around[1] - around[0]) * margin, (MIN_SPAN_TICKS - (around[1] - around[0])) / 2)
        start, end = max(around[0] - room, self.whole[0]), min(around[1] + room, self.whole[1])
        return (start, end) if end > start else self.whole

    def highlighted(self, run: int, state: ViewState) -> Matches | None:
        """Gives the selected kernel, or else what the filter matches; None when nothing is singled out."""
        selection = state.selection
        if selection and selection.kind == "kernel":
            name = self.documents[selection.run].trace.dispatches.kernel.names[selection.row]
            return self._matches(run, without_suffix(name), "kernel")
        text = state.kernel_filter.strip()
        return self._matches(run, text, "program" if state.finds_in_program else "kernels") if text else None

    def _find(self, run: int, text: str, among: Literal["kernel", "kernels", "program"]) -> Matches:
        trace = self.documents[run].trace
        names = trace.dispatches.kernel.names
        if among == "kernel":
            return Matches(trace, np.array([without_suffix(name) == text for name in names], np.bool_))
        return Matches(trace, kernels_named(names, text), text if among == "program" else "")
