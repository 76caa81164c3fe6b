"""What there is to say about a selection, as plain text for tooltips and the details panel."""

from collections.abc import Sequence

import numpy as np

from wavegauge.analysis.findings import describe_dispatch
from wavegauge.analysis.gaps import CAUSES, advice, meaning
from wavegauge.analysis.ledger.rows import LedgerRows
from wavegauge.arrays import MISSING
from wavegauge.hardware.capture_commands import is_sampled, measuring_advice
from wavegauge.index.range_stats import summarise
from wavegauge.model import DispatchFlag, Trace, WaveFlag
from wavegauge.text.kernel_names import full_name
from wavegauge.text.wording import capitalised, percent, size, spaced
from wavegauge_viewer.view.axis import DisplayClock
from wavegauge_viewer.view.code_words import describe_instruction, state_shares, wave_place
from wavegauge_viewer.view.description import Description
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.program_descriptions import add_place, describe_host_range
from wavegauge_viewer.view.state import Selection
from wavegauge_viewer.view.words import contents, gpu_label

_WAVE_FLAGS = {
    WaveFlag.START_UNKNOWN: "Its start was not recorded, so it lived longer than is shown.",
    WaveFlag.END_UNKNOWN: "Its end was not recorded.",
    WaveFlag.SAVED: "It left its slot through a context save.",
    WaveFlag.RESTORED: "It came back from a context save.",
}
_RECORD_FIELDS = ("kind", "api", "size_bytes", "queue", "stream", "se", "process", "thread", "correlation")
_KINDS = {"host_calls": "Host call", "copies": "Copy", "events": "Event"}


def describe_selection(
    document: Document, selection: Selection, clock: DisplayClock, *, in_full: bool
) -> Description:
    """Describes a selection. Only `in_full` gives the paragraphs, which take a few milliseconds."""
    row = selection.row
    if selection.kind == "kernel":
        return _kernel(document, selection, clock)
    start, end = document.extent_ticks(selection)
    description = Description("", "")
    if document.trace.has_times:
        description.add("Duration", clock.exact(end - start))
        description.add("Start", clock.exact(start - document.origin_ticks))
        description.add("End", clock.exact(end - document.origin_ticks))
    if selection.kind == "dispatches":
        _dispatch(description, document, row, clock, in_full=in_full)
    elif selection.kind == "gaps":
        _gap(description, document, row, in_full=in_full)
    elif selection.kind == "waves":
        _wave(description, document, row)
    elif selection.kind == "instructions":
        describe_instruction(description, document.trace, row)
    elif selection.kind in ("steps", "frames", "markers"):
        describe_host_range(description, document, selection, clock, in_full=in_full)
    else:
        table = getattr(document.trace, selection.kind)
        description.title, description.kind = table.name[row] or "(unnamed)", _KINDS[selection.kind]
        for name in _RECORD_FIELDS:
            if hasattr(table, name):
                label = name.upper() if name in ("api", "se") else capitalised(spaced(name))
                description.add(label, getattr(table, name)[row])
        if in_full and (launched := len(document.dispatch_rows(selection))):
            description.add("Dispatches launched", launched)
    if document.analysis:
        add_place(description, document, selection, in_full=in_full)
    return description


def _dispatch(
    description: Description, document: Document, row: int, clock: DisplayClock, *, in_full: bool
) -> None:
    trace, table = document.trace, document.trace.dispatches
    description.title, description.long_name = document.short_name(row), full_name(table.kernel[row])
    description.kind = "Dispatch" + ("" if table.id[row] == MISSING else f" {table.id[row]}")
    description.kind += ", inferred from its waves" if table.flags[row] & DispatchFlag.FROM_WAVES else ""
    of_size = f" × {table.workgroup_size[row]} threads" if table.workgroup_size[row] > 0 else ""
    description.add("Workgroups", table.workgroups[row], f"{table.workgroups[row]:,}{of_size}")
    if table.workgroups[row] == MISSING:
        description.add("Workgroup size", table.workgroup_size[row])
    vgprs, nvidia = document.ceilings.vgprs[row], trace.devices[table.device[row]].vendor == "NVIDIA"
    corrected = f" (recorded as {table.vgprs[row]})" if vgprs != table.vgprs[row] else ""
    description.add("Registers" if nvidia else "VGPRs", vgprs, f"{vgprs}{corrected}")
    description.add(
        "Shared memory" if nvidia else "LDS", table.lds_bytes[row], size(int(table.lds_bytes[row]))
    )
    for label, name in (("AGPRs", "agprs"), ("SGPRs", "sgprs"), ("Queue", "queue"), ("Stream", "stream")):
        description.add(label, getattr(table, name)[row])
    description.add("Scratch", table.scratch_bytes[row] or MISSING, size(int(table.scratch_bytes[row])))
    if (call := table.launch[row]) != MISSING:
        lead = clock.rough(int(table.start_ticks[row] - trace.host_calls.start_ticks[call]))
        description.add("Launched by", f"{trace.host_calls.name[call]}, {lead} earlier")
    if document.analysis:
        ledger = document.analysis.ledger
        _occupancy(description, ledger.dispatches, row, trace)
        description.paragraphs = describe_dispatch(ledger, row) if in_full else []
        description.verdict = document.results.dispatch_verdicts.in_words(row) if in_full else ()


def _occupancy(description: Description, table: LedgerRows, row: int, trace: Trace) -> None:
    cells = table.cells(row, trace)
    if np.isfinite(table.most_waves_per_cu[row]):
        description.headline = f"{cells.waves} waves per {table.unit[row]}, {cells.basis}"
    description.add("Ceiling", table.ceiling_waves_per_cu[row], cells.ceiling)
    description.rows += table.evidence(row)
    description.shares = table.visible_shares(row)


def _kernel(document: Document, selection: Selection, clock: DisplayClock) -> Description:
    rows = document.dispatch_rows(selection)
    description = Description(document.short_name(int(rows[0])), "Kernel", [("Dispatches", f"{len(rows):,}")])
    description.long_name = full_name(document.trace.dispatches.kernel[rows[0]])
    if document.analysis:
        ledger = document.analysis.ledger
        kernels, mine = ledger.kernels, ledger.kernel_row[rows[0]]
        if total_ticks := kernels.duration_ticks[mine]:
            share = percent(total_ticks / kernels.duration_ticks.sum())
            description.add("Total time", f"{clock.rough(total_ticks)}, {share} of kernel time")
            description.add("Mean time", clock.rough(total_ticks / kernels.dispatches[mine]))
        _occupancy(description, kernels, int(mine), document.trace)
        description.verdict = document.results.kernel_verdicts.in_words(int(mine))
        description.paragraphs = describe_dispatch(ledger, int(kernels.example[mine]))
        if description.paragraphs and len(rows) > 1:
            description.paragraphs[0] = f"Of its longest dispatch: {description.paragraphs[0]}"
    return description


def _gap(description: Description, document: Document, row: int, *, in_full: bool) -> None:
    gaps = document.gaps
    cause = CAUSES[gaps.cause[row]]
    description.title, description.kind, description.headline = (
        f"Idle: {spaced(cause)}",
        "Gap",
        capitalised(meaning(cause)),
    )
    description.shares = {name: ticks / gaps.duration_ticks[row] for name, ticks in gaps.parts(row).items()}
    description.add("Previous kernel", document.short_name(int(gaps.previous[row])))
    description.add("Next kernel", document.short_name(int(gaps.next[row])))
    if in_full:
        span = (int(gaps.start_ticks[row]), int(gaps.end_ticks[row]))
        description.paragraphs = [gaps.evidence(row, with_command=False), advice(cause, document.trace, span)]


def _wave(description: Description, document: Document, row: int) -> None:
    trace, waves = document.trace, document.trace.waves
    dispatch = int(waves.dispatch[row])
    description.title, description.kind = (
        document.short_name(dispatch),
        "Wave, modelled" if trace.simulated else "Wave",
    )
    description.headline = wave_place(trace, row)
    description.shares = state_shares(trace, row)
    if waves.se_start_cycles[row] != MISSING:
        first, last = waves.se_start_cycles[row], waves.se_end_cycles[row]
        description.add("Cycles", f"{last - first:,}, from {first:,} on its engine's clock")
    description.add("Workgroup", waves.workgroup[row])
    description.add("Dispatch", MISSING if dispatch == MISSING else trace.dispatches.id[dispatch])
    description.paragraphs = [text for flag, text in _WAVE_FLAGS.items() if waves.flags[row] & flag]


def describe_range(document: Document, start_ticks: int, end_ticks: int, clock: DisplayClock) -> Description:
    trace, length_ticks = document.trace, max(end_ticks - start_ticks, 1)
    description = Description(clock.exact(end_ticks - start_ticks), f"Measured range of {trace.name}")
    description.add("Start", clock.exact(start_ticks - document.origin_ticks))
    description.add("End", clock.exact(end_ticks - document.origin_ticks))
    for device, index in enumerate(document.devices):
        gpu = trace.devices[device]
        found = summarise(trace, document.gaps, index, device, start_ticks, end_ticks)
        if len(document.devices) > 1:
            description.add("GPU", gpu_label(gpu))
        description.add("Dispatches", f"{found.dispatches:,}")
        if found.mean_waves_per_cu is not None and found.peak_waves_per_cu is not None:
            basis = " + ".join(part.basis for part in index.parts) + (", at most" if index.at_most else "")
            text = f"mean {found.mean_waves_per_cu:.2f}, peak {found.peak_waves_per_cu:.2f} ({basis})"
            text += "" if found.complete else "; some dispatches have no figure"
            description.add(f"Waves per {gpu.unit}", text)
        idle_ticks = sum(found.idle_ticks.values())
        description.add("Idle", f"{clock.rough(idle_ticks)}, {percent(idle_ticks / length_ticks)}")
        for cause, ticks in found.idle_ticks.items():
            description.add(f"  {spaced(cause)}", clock.rough(ticks))
    return description


def describe_runs(documents: Sequence[Document]) -> Description:
    traces, several = [document.trace for document in documents], len(documents) > 1
    description = Description(" and ".join(trace.name for trace in traces), "Traces" if several else "Trace")
    for trace in traces:
        held = f"{capitalised(', '.join(contents(trace)))}."
        description.paragraphs.append(f"`{trace.name}`: {held}" if several else held)
        if len(trace.devices) > 1 and trace.has_times and len(trace.dispatches):
            description.paragraphs.append("Each GPU has one row. Click its name to open or close its lanes.")
        if not trace.has_times:
            description.paragraphs += [item.text for item in trace.diagnostics[:3]]
        elif trace.noted("waves_pending"):
            description.paragraphs.append("Its waves are not read yet.")
        elif len(trace.dispatches) and not (len(trace.waves) or is_sampled(trace) or len(trace.counters)):
            description.paragraphs.append(f"Occupancy was not recorded. {measuring_advice(trace)}")
    return description
