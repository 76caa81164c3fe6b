"""The GPU waits for the host: for its synchronisations, its data, its launches or its allocations."""

from collections.abc import Iterator

import numpy as np

from wavegauge.analysis import gaps as gap_analysis
from wavegauge.analysis.findings.copies import crosses_link
from wavegauge.analysis.findings.data_loading import data_loading, loader_time
from wavegauge.analysis.findings.finding import Finding
from wavegauge.analysis.findings.host_sync import host_sync
from wavegauge.analysis.findings.idle_places import TRACING_SLOWS, about_gap, call_site, site_of_gaps
from wavegauge.analysis.findings.replay import WhatIf
from wavegauge.analysis.findings.study import Study
from wavegauge.analysis.gaps.causes import CAUSES, Cause
from wavegauge.arrays import Bools, Floats, Ints
from wavegauge.arrays.joins import sums_by
from wavegauge.model.host_calls import Call
from wavegauge.text.wording import capitalised, percent, sentences

_LONG_GAP_NS = 500_000
"""Launching takes less, even from traced Python. In a longer gap the host has other work."""
_BATCH_BYTES = 16_384
_TINY_KERNEL_NS = 6000
_UNPRICED = {
    Cause.QUEUE_WAIT: "Kernels wait for another stream",
    Cause.BARRIER: "Barriers hold kernels up",
    Cause.DRIVER: "The kernel driver holds the queues up",
    Cause.PROFILER: "The profiler leaves the GPU idle",
    Cause.MISSING_DATA: "Part of the run was not recorded",
    Cause.UNKNOWN: "The GPU is idle, and this trace cannot say why",
}


def host_waits(study: Study) -> Iterator[Finding]:
    if not study.has_timeline:
        return
    loader = loader_time(study)
    gaps, syncs, after_sync = study.gaps, list(host_sync(study)), study.idle_ticks(Cause.HOST_SYNC)
    # What would stay of a long gap without the waits is the host's own work after them.
    regained = sum(each.saving_ticks or 0 for each in syncs) * study.gpus
    late = study.idle_ticks(Cause.HOST_LATE) + after_sync * (after_sync > _LONG_GAP_NS) * max(
        0, 1 - regained / max(after_sync.sum(), 1)
    )
    in_loader = np.zeros(len(gaps))
    for device, time in loader.items():
        in_loader += time.ticks_within(gaps.start_ticks, gaps.end_ticks) * (gaps.device == device)
    in_loader *= study.judged_gaps
    late, is_long = np.maximum(late - in_loader, 0), late > _LONG_GAP_NS
    feeds = _brings_batch(study) if not loader else np.zeros(len(gaps), np.bool_)
    yield from data_loading(study, loader, in_loader)
    yield from syncs
    yield from _launch_bound(study, late * ~is_long)
    yield from _host_work(study, late * (is_long & feeds), prepares_data=True)
    yield from _host_work(study, late * (is_long & ~feeds), prepares_data=False)
    yield from _allocation(study)
    yield from _tiny_kernels(study)
    yield from _unpriced(study)


def _launch_bound(study: Study, late: Floats) -> Iterator[Finding]:
    if not study.could_matter(late.sum()):
        return
    gaps, rows = study.gaps, np.flatnonzero(late)
    weights = sums_by(gaps.next, late, len(study.chosen))
    kernel_ticks = float(np.median(study.ledger.duration_ticks[gaps.previous[rows]]))
    yield Finding(
        kind="idle",
        cause="host_late",
        fault="launch_bound",
        title="Kernels finish faster than the host launches them",
        site=study.kernel_site(weights, with_kernel=not study.places.operator.where(bool).any()),
        why=f"The GPU waits for a launch {study.often(len(rows), 'time')}. The median kernel there takes "
        f"{study.time(kernel_ticks)}, and the wait after it {study.time(float(np.median(late[rows])))}.",
        advice="Replay the launches as a CUDA or HIP graph, fuse kernels (torch.compile), or use a larger "
        "batch.",
        evidence=about_gap(study, late),
        method=f"It is the idle time before late launches, in gaps of up to {study.time(_LONG_GAP_NS)}. "
        f"{TRACING_SLOWS}",
        saving_ticks=float(late.sum()) / study.gpus,
        cost_ticks=float(late.sum()),
        example=study.gap_example(late),
    )


def _brings_batch(study: Study) -> Bools:
    """The gaps in whose second half data goes to the GPU."""
    copies, gaps = study.trace.copies, study.gaps
    starts = np.sort(
        copies.start_ticks[crosses_link(copies, "to_device") & (copies.size_bytes >= _BATCH_BYTES)]
    )
    middle = gaps.start_ticks + gaps.duration_ticks // 2
    found: Bools = np.searchsorted(starts, gaps.end_ticks) > np.searchsorted(starts, middle)
    # What is uploaded once or twice is a model or a problem, and no batch.
    return found & bool(study.has_steps or (found & (gaps.duration_ticks > _LONG_GAP_NS)).sum() > 2)


def _host_work(study: Study, late: Floats, *, prepares_data: bool) -> Iterator[Finding]:
    if not study.could_matter(late.sum()):
        return
    saving = study.idle_saving_ticks(late)
    title, advice = (
        (
            "The GPU waits while the host prepares its input",
            "Prepare the next batch in another process or thread while the GPU works on this one.",
        )
        if prepares_data
        else (
            "The GPU waits while the host does other work",
            "Move that work out of the loop or onto another thread, or launch the next kernels before it.",
        )
    )
    yield Finding(
        kind="idle",
        cause="host_late",
        fault="data_loading" if prepares_data else "host_work",
        title=title,
        site=site_of_gaps(study, late),
        why=sentences(
            f"The host launches nothing for {study.amount(saving * study.gpus)}. The longest pause lasts "
            f"{study.time(late.max())}.",
            prepares_data and "Then it copies data to the GPU.",
            _may_be_start_up(study, late),
        ),
        advice=advice,
        evidence=about_gap(study, late),
        method=f"It is the idle time before late launches, in gaps of over {study.time(_LONG_GAP_NS)}.",
        saving_ticks=saving,
        is_upper_bound=True,
        cost_ticks=float(late.sum()),
        example=study.gap_example(late),
    )


def _may_be_start_up(study: Study, idle: Ints | Floats) -> str:
    is_one_off = not study.has_steps and idle.max() > idle.sum() / 2
    return "One gap has most of that, so it may be start-up: --range leaves it out." if is_one_off else ""


def _allocation(study: Study) -> Iterator[Finding]:
    idle, calls = study.idle_ticks(Cause.ALLOCATION), study.trace.host_calls
    rows = np.flatnonzero(
        (study.gaps.host.call_kinds == Call.ALLOCATION) & study.is_judged(calls.start_ticks)
    )
    if not len(rows) or not study.could_matter(idle.sum()):
        return
    lengths = (calls.end_ticks - calls.start_ticks)[rows].astype(np.float64)
    yield Finding(
        kind="idle",
        cause="allocation",
        fault="allocation",
        title="The GPU waits while the runtime allocates memory or loads code",
        site=call_site(study, rows, lengths + 1),
        why=sentences(
            f"The host makes {study.often(len(rows), 'such call')}, the longest of "
            f"{study.time(lengths.max())}.",
            _may_be_start_up(study, idle),
        ),
        advice=sentences(
            gap_analysis.advice("allocation", study.trace),
            bool(study.places.operator.where(bool).any()) and "Do not call empty_cache() in the loop.",
        ),
        evidence=about_gap(study, idle),
        method="It is the idle time during those calls.",
        saving_ticks=study.idle_saving_ticks(idle),
        cost_ticks=float(idle.sum()),
        example=study.gap_example(idle),
    )


def _tiny_kernels(study: Study) -> Iterator[Finding]:
    idle, durations = study.idle_ticks(Cause.DISPATCH_OVERHEAD), study.ledger.duration_ticks
    tiny = study.computes & (durations < _TINY_KERNEL_NS) & (study.trace.time_unit == "ns")
    spent = (durations + np.bincount(study.gaps.next, idle, len(tiny))) * tiny
    if tiny.sum() < 10 or not study.could_matter(spent.sum() / 2):
        return
    yield Finding(
        kind="idle",
        cause="dispatch_overhead",
        fault="tiny_kernels",
        title="Many kernels are too short to be worth a launch",
        site=study.kernel_site(spent),
        why=f"Kernels of under {study.time(_TINY_KERNEL_NS)} take {study.amount(spent.sum())} with the "
        "pauses "
        "before them. Most of that is starting and ending.",
        advice="Fuse them with their neighbours (torch.compile), or give each more work.",
        evidence=f"They are {percent(tiny.sum() / study.chosen.sum())} of the launches.",
        method="The run was replayed with half of that time gone, as if every two were fused.",
        saving_ticks=study.saving_ticks(WhatIf(kernel_cuts_ticks=spent / 2)),
        cost_ticks=float(idle[tiny[study.gaps.next]].sum()),
        example=study.gap_example(idle * tiny[study.gaps.next]),
    )


def _unpriced(study: Study) -> Iterator[Finding]:
    for cause, title in _UNPRICED.items():
        idle, name = study.idle_ticks(cause), CAUSES[cause]
        if study.could_matter(idle.sum() / 2):
            yield Finding(
                kind="idle",
                cause=name,
                fault="unexplained_idle" if cause == Cause.UNKNOWN else name,
                title=title,
                site=site_of_gaps(study, idle),
                why=f"{capitalised(study.amount(idle.sum()))}, or "
                f"{percent(idle.sum() / study.gpus / study.judged_ticks)} of "
                f"the time, passes without a kernel: {gap_analysis.meaning(name)}.",
                advice=gap_analysis.advice(name, study.trace),
                evidence=about_gap(study, idle),
                method="The trace does not show how much of it a change could remove.",
                cost_ticks=float(idle.sum()),
                example=study.gap_example(idle),
            )
