"""A loaded trace, with the indexes and analyses that its lanes and panels draw on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from wavegauge.analysis.breakdown.totals import Breakdown
from wavegauge.analysis.compare.alignment import find_occurrence, occurrence_of
from wavegauge.analysis.counters import CounterSet
from wavegauge.analysis.counters.metrics import counter_set
from wavegauge.analysis.dispatch_ceilings import ceilings
from wavegauge.analysis.ledger.accounts import Ledger
from wavegauge.analysis.ledger.timeline import LedgerTimeline
from wavegauge.analysis.program import is_collective, program_of
from wavegauge.analysis.results import results_of
from wavegauge.arrays import MISSING, Ints, find_rows, overlapping, pick
from wavegauge.index.counter_track import CounterTrack
from wavegauge.index.trace_index import TraceIndex, index_of
from wavegauge.index.traced_waves import traced_waves
from wavegauge.model import Diagnostic, Trace
from wavegauge.model.diagnostics import merged
from wavegauge.model.focus import Focus
from wavegauge.model.ranks import ranks_of
from wavegauge.model.steps import find_steps, steps_of
from wavegauge.model.trace import once_per_trace
from wavegauge.text.kernel_names import short_names
from wavegauge.text.wording import spaced
from wavegauge_viewer.view.code_listing import CodeFilter, CodeListing
from wavegauge_viewer.view.host_ranges import host_ranges
from wavegauge_viewer.view.state import Anchor, Selection, SelectionKind


@dataclass(frozen=True, eq=False)
class LedgerAnalysis:
    ledger: Ledger
    timelines: tuple[LedgerTimeline, ...]


@dataclass(frozen=True)
class Present:
    """What occurs in a range, as positions among the groups, the gap causes and the shares."""

    groups: list[int]
    causes: list[int]
    shares: list[int]
    has_ceiling: bool


class Document:
    """Making one is slow for a large trace, and so is `analyse`: the window does both on a worker."""

    def __init__(self, index: TraceIndex, metrics_file: Path | None = None) -> None:
        self.trace = trace = index.trace
        self.groups, self.devices = index.groups, index.devices
        self.origin_ticks = trace.span_ticks[0]
        self.short_names = short_names(trace.dispatches.kernel.names)
        self.results = results_of(trace)
        self.gaps, self.ceilings = self.results.gaps, ceilings(trace)
        self.keep_for_next_time: Callable[[Callable[[str], None]], None] = lambda _: None
        self.is_on_disk = False
        """Its index is mapped from the cache, so a frame may have to wait for the disk."""
        self.analysis: LedgerAnalysis | None = None
        self.unusual_steps: dict[int, str] = {}
        """By row of `find_steps`, what is unusual about each. Like the next, it comes with the analysis."""
        self.ways_to_break_down: list[str] = []
        """The keys of `breakdown_tree.LEVELS` for which the trace has anything, the most telling first."""
        self.counters_per = cache(partial(counter_set, trace, metrics_file=metrics_file))
        has_instances = (trace.counters.instance >= 0).any() or (trace.saved_metrics.channel >= 0).any()
        self.has_channels = bool(has_instances) and self.counters.channels() is not None
        self.present = lru_cache(maxsize=8)(self._present)
        self._launched_within = lru_cache(maxsize=4)(self._find_launched_within)
        self.has_counter = lru_cache(maxsize=64)(self._has_counter)
        self.code_listing = lru_cache(maxsize=8)(partial(CodeListing, trace))
        self.counter_track = lru_cache(maxsize=64)(self._counter_track)

    def analyse(self) -> LedgerAnalysis:
        if self.analysis is None:
            accounts = self.results.ledger
            timelines = tuple(LedgerTimeline(accounts, device) for device in range(len(self.devices)))
            self._place_in_program()
            self.analysis = LedgerAnalysis(accounts, timelines)
            self.present(None, True)
        return self.analysis

    def _place_in_program(self) -> None:
        trace, program = self.trace, program_of(self.trace)
        places = program.dispatches
        has = {
            "Rank": len(program.ranks) > 1 and len(places) > 0,
            "Operator": places.operator.where(bool).any(),
            "Step": (places.step != MISSING).any(),
            "Module": places.module.where(bool).any(),
            "Frame": places.frame.where(bool).any(),
            "Call tree": places.frame.where(bool).any(),
            "Collective": is_collective(trace).any(),
        }
        self.ways_to_break_down = [way for way, found in has.items() if found and trace.has_times]
        if "Step" in self.ways_to_break_down:
            steps = Breakdown(Focus(trace)).by("step")
            odd = steps.take(steps.unusual.where(bool))
            remarks = (f"unusual: {spaced(part)}" for part in odd.unusual.tolist())
            self.unusual_steps = dict(zip(odd.step.tolist(), remarks, strict=True))

    @property
    def counters(self) -> CounterSet:
        return self.counters_per("kernel")

    def _has_counter(self, name: str) -> bool:
        if name.lower() in map(str.lower, self.trace.counter_series.name.names):
            return True
        return self.counters.defines(name) and bool(np.isfinite(self.counters.values(name).values).any())

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        own = self.analysis.ledger.diagnostics if self.analysis else self.ceilings.diagnostics
        return merged((*self.trace.diagnostics, *own, *self.gaps.diagnostics))

    def short_name(self, dispatch_row: int) -> str:
        if dispatch_row == MISSING:
            return "(no dispatch)"
        return self.short_names[int(self.trace.dispatches.kernel.codes[dispatch_row])]

    @cached_property
    def first_dispatch_of_call(self) -> Ints:
        """For each host call; MISSING where it launched nothing."""
        first = np.full(len(self.trace.host_calls) + 1, MISSING, np.int32)
        first[self.trace.dispatches.launch[::-1]] = np.arange(len(self.trace.dispatches))[::-1]
        return first[:-1]

    def extent_ticks(self, selection: Selection) -> tuple[int, int]:
        """Gives start and end on the trace's own axis: for a kernel, of all its dispatches."""
        if selection.kind == "kernel":
            table = self.trace.dispatches.take(self.dispatch_rows(selection))
            return int(table.start_ticks.min()), int(table.end_ticks.max())
        records = self.records(selection.kind)
        return int(records.start_ticks[selection.row]), int(records.end_ticks[selection.row])

    def records(self, kind: SelectionKind) -> Any:
        """Gives the table whose rows a kind of selection counts."""
        if kind == "steps":
            return find_steps(self.trace)
        return self.gaps if kind == "gaps" else getattr(self.trace, kind)

    def device_of(self, selection: Selection) -> int:
        """Finds the GPU whose lanes show a selection, or MISSING. For the host, it is its rank's first."""
        selection = self._wave_of(selection)
        records = None if selection.kind == "kernel" else self.records(selection.kind)
        if records is not None and hasattr(records, "process"):
            return int(self.devices_of_processes(records.process[selection.row : selection.row + 1])[0])
        return MISSING if records is None else max(int(records.device[selection.row]), 0)

    def devices_of_processes(self, process: Ints) -> Ints:
        """Gives the first GPU of each process's rank. It is MISSING where the trace has only one rank."""
        ranks = ranks_of(self.trace)
        first = (
            find_rows([ranks.of_device], [np.arange(len(ranks))]) if len(ranks) > 1 else np.full(1, MISSING)
        )
        return pick(first, ranks.of_process(process))

    def dispatch_rows(self, selection: Selection) -> Ints:
        """Gives the dispatches that a selection is, belongs to, launched or came before."""
        table = self.trace.dispatches
        if selection.kind == "kernel":
            return np.flatnonzero(table.kernel.codes == selection.row)
        if selection.kind == "host_calls":
            return np.flatnonzero(table.launch == selection.row)
        if selection.kind == "steps":
            return np.flatnonzero(steps_of(self.trace, "dispatches") == selection.row)
        if selection.kind in ("frames", "markers"):
            return self._launched_within(selection)
        selection = self._wave_of(selection)
        owners = {"waves": self.trace.waves.dispatch, "gaps": self.gaps.next}
        row = selection.row if selection.kind == "dispatches" else MISSING
        row = int(owners[selection.kind][selection.row]) if selection.kind in owners else row
        return np.array([] if row == MISSING else [row], np.int64)

    def _wave_of(self, selection: Selection) -> Selection:
        """Gives an instruction's wave, and any other selection as it is."""
        if selection.kind != "instructions":
            return selection
        return Selection("waves", selection.run, int(self.trace.instructions.wave[selection.row]))

    def code_filter(
        self, selection: Selection | None, span_ticks: tuple[int, int] | None = None
    ) -> CodeFilter:
        """Says which executions a selection stands for. A wave without states stands for its dispatch."""
        if selection is None or selection.kind in ("gaps", "copies", "events"):
            return CodeFilter(span_ticks=span_ticks)
        selection = self._wave_of(selection)
        if selection.kind == "waves" and traced_waves(self.trace).is_traced[selection.row]:
            return CodeFilter(wave=selection.row, span_ticks=span_ticks)
        return CodeFilter(tuple(self.dispatch_rows(selection).tolist()) or None, span_ticks=span_ticks)

    def _find_launched_within(self, selection: Selection) -> Ints:
        ranges = host_ranges(self.trace)
        return np.flatnonzero(ranges.launched_within(np.array([ranges.item_of(selection)])))

    def anchor_of(self, dispatch_row: int) -> Anchor:
        return Anchor(*occurrence_of(self.trace, dispatch_row))

    def find(self, anchor: Anchor) -> int | None:
        return find_occurrence(self.trace, anchor.kernel, anchor.occurrence)

    def _present(self, span_ticks: tuple[int, int] | None, with_shares: bool) -> Present:
        table, gaps = self.trace.dispatches, self.gaps
        span_ticks = span_ticks or (self.origin_ticks, self.trace.span_ticks[1] + 1)
        rows = overlapping(table.start_ticks, table.end_ticks, *span_ticks) & self.trace.has_times
        causes = gaps.cause[overlapping(gaps.start_ticks, gaps.end_ticks, *span_ticks)]
        shares = self.analyse().ledger.shares.T if with_shares else ()
        return Present(
            np.flatnonzero(np.bincount(self.groups.of_dispatch[:-1][rows])).tolist(),
            np.flatnonzero(np.bincount(causes)).tolist(),
            [position for position, share in enumerate(shares) if (share[rows] > 1e-3).any()],
            bool(self.ceilings.known[rows].any()),
        )

    def _counter_track(self, device: int, name: str) -> CounterTrack:
        return CounterTrack(self.trace, self.counters, device, self.devices[device].dispatches, name)


def document_of(trace: Trace | Document, metrics_file: str | os.PathLike[str] | None = None) -> Document:
    """Gives the trace's own document, which is made only once."""
    if isinstance(trace, Document):
        return trace
    return _document(trace, None if metrics_file is None else Path(metrics_file))


@once_per_trace
def _document(trace: Trace, metrics_file: Path | None) -> Document:
    return Document(index_of(trace), metrics_file)
