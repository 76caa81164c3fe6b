"""The run as every rule sees it: the part that is judged, its steps, its places, and its replay."""

from functools import cached_property

import numpy as np

from wavegauge.analysis.findings.finding import Example, Finding, Site, Where
from wavegauge.analysis.findings.replay import Replay, WhatIf
from wavegauge.analysis.gaps import Gaps
from wavegauge.analysis.gaps.causes import Cause
from wavegauge.analysis.ledger.accounts import Ledger, ledger
from wavegauge.analysis.program import Places, Program, is_collective, program_of
from wavegauge.arrays import NEVER, Bools, Floats, Ints, Labels, groups, sums_by
from wavegauge.arrays.joins import is_named
from wavegauge.model import known
from wavegauge.model.focus import Focus
from wavegauge.model.libraries import has_role, pattern, short_frame
from wavegauge.text.times import format_ticks
from wavegauge.text.wording import counted, percent, quoted

NOTABLE_SAVING = 0.03
"""Of the judged time. Less is within what two runs differ by."""
_MOST_OF_IT = 0.5
_FEW_LAUNCHES = 10


class Study:
    """Where the program marks its steps, they are what is judged: start-up is no fault of a step.

    In a thread trace it is the traced dispatches: the user chose them, and the gaps are the tracer's.
    """

    def __init__(self, focus: Focus, gaps: Gaps) -> None:
        self.focus, self.trace, self.gaps = focus, focus.trace, gaps
        self.ledger: Ledger = ledger(self.trace)
        self.program: Program = program_of(self.trace)
        self.chosen = is_named(focus.dispatch_rows(), len(self.trace.dispatches))
        """The dispatches that are judged."""
        self.has_timeline = self.trace.has_times and not self.trace.capture.counter_run
        # A few launches with counters or PC samples are a study of those kernels, not of a program.
        self.has_timeline &= (
            not len(self.trace.counters) + len(self.trace.pc_samples)
            or len(self.trace.dispatches) >= _FEW_LAUNCHES
        )
        self.steps = 0.0
        """How many each process has, or 0 if savings are not given by the step."""
        self._roles: dict[str, Bools] = {}
        traced = self.chosen & (self.ledger.waves.waves > 0)
        # A frame's capture, which has barriers, shows the program's own gaps.
        self.is_thread_trace = bool(
            traced.any()
            and any(device.traced_engines is not None for device in self.trace.devices)
            and not self.trace.events.of_kind("barrier").any()
        )
        self.has_steps = False
        if self.is_thread_trace:
            self.chosen, self.has_timeline = traced, False
        elif focus.is_whole and self.has_timeline:
            self._choose_steps()
        self.gpus = len(np.unique(self.trace.dispatches.device[self.chosen]))

    def _choose_steps(self) -> None:
        steps, ticks = self.program.steps, self.ledger.weights
        marked = steps.basis.where("repeated_kernels".__ne__)
        inside = np.append(marked, False)[self.places.step] if marked.any() else ~self.chosen
        if inside.any() and ticks[inside].sum() >= _MOST_OF_IT * ticks.sum():
            self.chosen, self.has_steps, used = inside, True, np.unique(self.places.step[inside])
            count = len(used) / len(np.unique(steps.process[used]))
            self.steps = count if count > 1 else 0.0

    @cached_property
    def places(self) -> Places:
        return self.program.dispatches

    @cached_property
    def spans_ticks(self) -> dict[int, tuple[int, int]]:
        """For each device, from the first judged step or kernel to the last."""
        table, rows, spans = self.trace.dispatches, np.flatnonzero(self.chosen), {}
        for own in (rows[each] for each in groups(table.device[rows])):
            start, end = int(table.start_ticks[own].min()), int(table.end_ticks[own].max())
            before, after = self._margins_ticks(own) if self.has_steps else (0, 0)
            spans[int(table.device[own[0]])] = start - before, end + after
        return spans

    def _margins_ticks(self, rows: Ints) -> tuple[int, int]:
        """How much of the first step counts before these kernels, and of the last step after them.

        The profiler starts in the one and stops in the other, so no more counts than other steps have.
        """
        table, steps = self.trace.dispatches.take(rows), self.program.steps
        used, step = np.unique(self.places.step[rows], return_inverse=True)
        firsts, lasts = np.full(len(used), NEVER), np.full(len(used), -NEVER)
        np.minimum.at(firsts, step, table.start_ticks)
        np.maximum.at(lasts, step, table.end_ticks)
        before, after = (firsts - steps.start_ticks[used]).clip(0), (steps.end_ticks[used] - lasts).clip(0)
        markers = self.trace.markers
        loads = markers.start_ticks[markers.name.where(pattern("program", "data_loading").search)]
        own_work = firsts[0] - np.concatenate([loads, self.trace.copies.start_ticks])
        shown = own_work[own_work <= before[0]].max(initial=0)
        if len(used) == 1:
            return int(shown), 0
        return int(max(shown, min(before[0], np.median(before[1:])))), int(
            min(after[-1], np.median(after[:-1]))
        )

    @cached_property
    def judged_ticks(self) -> float:
        """The mean over the GPUs of the time that savings are a part of."""
        if not self.has_timeline:
            return self.busy_ticks / self.gpus
        if not self.focus.is_whole:
            return max(self.gaps.span_ticks / self.gpus, 1)
        return max(float(np.mean([end - start for start, end in self.spans_ticks.values()])), 1)

    @cached_property
    def busy_ticks(self) -> float:
        """Added up over the GPUs."""
        return float(self.ledger.own_ticks[self.chosen].sum())

    @cached_property
    def judged_gaps(self) -> Bools:
        gaps = self.gaps
        inside = (
            self.chosen[gaps.next] & self.chosen[gaps.previous]
            if self.has_steps
            else np.ones(len(gaps), np.bool_)
        )
        found: Bools = inside & self.has_timeline
        return found

    def idle_ticks(self, *causes: Cause) -> Floats:
        """Each gap's part of these causes, or 0 where the gap is not judged."""
        found: Floats = self.gaps.parts_ticks[:, causes].sum(axis=1, dtype=np.float64) * self.judged_gaps
        return found

    def idle_saving_ticks(self, idle: Floats) -> float:
        """Before the first step's kernels and after the last's lies as much again as between two steps."""
        if self.steps < 2:
            return float(idle.sum()) / self.gpus
        between = self.places.step[self.gaps.previous] != self.places.step[self.gaps.next]
        edges = (
            self.judged_ticks * self.gpus - self.busy_ticks - self.gaps.duration_ticks[self.judged_gaps].sum()
        )
        return (
            float(idle.sum() + np.clip(idle[between].sum() / (self.steps - 1), 0, max(edges, 0))) / self.gpus
        )

    def is_judged(self, ticks: Ints) -> Bools:
        """For instants of the host, or of a copy."""
        starts, ends = zip(*self.spans_ticks.values(), strict=True)
        found: Bools = (ticks >= min(starts)) & (ticks <= max(ends)) & self.has_timeline
        return found

    def role(self, name: str) -> Bools:
        """The dispatches whose kernel's name has that role."""
        if name not in self._roles:
            self._roles[name] = self.trace.dispatches.kernel.where(lambda kernel: has_role(kernel, name))
        return self._roles[name]

    @cached_property
    def computes(self) -> Bools:
        """The judged dispatches, but for collectives."""
        return self.chosen & ~is_collective(self.trace)

    def could_matter(self, ticks: float) -> bool:
        """Tells whether so much time, added up over the GPUs, is worth a closer look."""
        return ticks > 0 and ticks / self.gpus >= NOTABLE_SAVING * self.judged_ticks

    def saving_ticks(self, change: WhatIf) -> float:
        if self.has_timeline:
            saving = self._replay.saving_ticks(change)
            # The host's calls are not limited by a focus, but what they cost is.
            is_hosts = change.kernel_cuts_ticks is None and not self.focus.is_whole
            return min(saving, self.gaps.idle_ticks / self.gpus if is_hosts else self.judged_ticks)
        return 0.0 if change.kernel_cuts_ticks is None else float(change.kernel_cuts_ticks.sum()) / self.gpus

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.gaps.host, self.chosen)

    def time(self, ticks: float) -> str:
        return format_ticks(ticks, self.trace.time_unit)

    def amount(self, ticks: float) -> str:
        """Time that was added up over GPUs and steps, as one GPU has it in a step."""
        if not self.trace.has_times:
            return f"{percent(ticks / self.busy_ticks)} of the dispatches"
        return self.time(ticks / self.gpus / (self.steps or 1)) + (" a step" if self.steps else "")

    def often(self, count: float, noun: str) -> str:
        each = count / self.gpus / (self.steps or 1)
        return counted(each if each < 1 else round(each), noun) + (" a step" if self.steps else "")

    def gain(self, finding: Finding) -> str:
        """Such as "saves about 13.1 ms of a 28.0 ms step"."""
        if finding.saving_ticks is None:
            return "" if finding.kind == "note" else "saving unknown"
        saves, steps = f"saves {'up to' if finding.is_upper_bound else 'about'}", self.steps or 1
        if not self.trace.has_times:
            return f"{saves} {percent(finding.saving_ticks / self.judged_ticks)} of the kernel time"
        whole = self.time(self.judged_ticks / steps)
        whole = f"each {whole} step" if self.steps else whole if self.has_timeline else f"{whole} in kernels"
        return f"{saves} {self.time(finding.saving_ticks / steps)} of {whole}"

    def cost_share(self, finding: Finding) -> float | None:
        """Of the time from first kernel to last; in a counter run, of the time in kernels."""
        if finding.cost_ticks is None:
            return None
        busy = self.ledger.own_ticks[self.focus.dispatch_rows()].sum()
        return finding.cost_ticks / float(busy + self.gaps.idle_ticks * (not self.trace.capture.counter_run))

    def dispatch_example(self, weights: Floats) -> Example:
        table, row = self.trace.dispatches, int(weights.argmax())
        return Example(int(table.device[row]), int(table.start_ticks[row]), int(table.end_ticks[row]), row)

    def gap_example(self, weights: Floats) -> Example:
        if not weights.any():
            return self.dispatch_example(self.chosen * 1.0)
        gaps, row = self.gaps, int(weights.argmax())
        return Example(
            int(gaps.device[row]),
            int(gaps.start_ticks[row]),
            int(gaps.end_ticks[row]),
            int(gaps.next[row]),
            row,
        )

    def kernel_site(self, weights: Floats, *, with_kernel: bool = True) -> Site:
        """The place of the dispatches with the most weight."""
        rows = np.flatnonzero(weights > 0)
        site = self.site(
            self.places.take(rows),
            weights[rows],
            self.ledger.dispatches.label.take(rows) if with_kernel else None,
        )
        of_kernel = sums_by(self.ledger.kernel_row[rows], weights[rows]).argmax()
        kernel = self.trace.dispatches.kernel[rows[(self.ledger.kernel_row[rows] == of_kernel).argmax()]]
        return Site(
            site.where._replace(kernel=kernel),
            "; ".join(filter(None, [site.text, self.often(len(rows), "launch")])),
        )

    def site(self, places: Places, weights: Floats, labels: Labels | None = None) -> Site:
        """Narrows down from the kernel to the frame, operator and module with the most weight."""
        keep, names = weights > 0, {}
        if not keep.any():
            return Site(Where(), "")
        columns = {
            "kernel": labels,
            "frame": places.frame,
            "operator": places.operator,
            "module": places.module,
        }
        share = 1.0
        for key, column in columns.items():
            if column is not None:
                code = int(sums_by(column.codes[keep], weights[keep] + 0.0).argmax())
                narrowed = keep & (column.codes == code)
                # One of many like layers would mislead.
                is_one_of_many = (
                    key == "module" and weights[narrowed].sum() < _MOST_OF_IT * weights[keep].sum()
                )
                keep, names[key], others = (
                    narrowed,
                    column.names[code],
                    " and others" if is_one_of_many else "",
                )
                if key in ("kernel", "frame") and names[key]:
                    share = float(weights[keep].sum() / weights.sum())
        row = int((weights * keep).argmax())
        operator, ranks = names["operator"] or places.annotation[row], self.program.ranks
        rank = known(ranks.number_of(places.rank[row : row + 1])[0])
        called = " in ".join(
            filter(
                None,
                [
                    names.get("kernel") and quoted(names["kernel"]),
                    operator,
                    names["module"] and names["module"] + others,
                ],
            )
        )
        caller = places.own_frame[row]
        parts = [
            called + (" (backward)" if called and places.backward[row] else ""),
            names["frame"] and f"{'from' if called else 'in'} {short_frame(names['frame'])}",
            caller not in ("", names["frame"]) and f"under {short_frame(caller)}",
        ]
        text = ", ".join(part for part in parts if isinstance(part, str) and part)
        text += f" (this place accounts for {percent(share)})" if text and share < _MOST_OF_IT else ""
        return Site(
            Where(None, operator or None, names["module"] or None, names["frame"] or None, None, rank), text
        )
