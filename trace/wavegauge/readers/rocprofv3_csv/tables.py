"""Reads each kind of rocprofv3 CSV file, in every generation of its columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from wavegauge.columns import MISSING, Ints, Labels, Table
from wavegauge.model import Counters, Device, DispatchFlag, HostCalls, SampleFlag
from wavegauge.readers.passes import group_codes
from wavegauge.readers.rocprof_columns import read_spans, split_instance
from wavegauge.readers.rocprofiler_sdk.records import (
    CopyRecords,
    EventRecords,
    KernelRecords,
    Records,
    SampleRecords,
    describe_gpu,
    launch_sizes,
)
from wavegauge.readers.source import Context, Source
from wavegauge.readers.text_table import Header, TextTable

KINDS = {
    "kernels": ("agent_id", "kernel_name", "grid_size_x"),
    "counters": ("agent_id", "kernel_name", "counter_name", "counter_value"),
    "calls": ("domain", "function", "start_timestamp"),
    "copies": ("direction", "source_agent_id", "start_timestamp"),
    "allocations": ("operation", "agent_id", "address", "start_timestamp"),
    "scratch": ("operation", "agent_id", "queue_id", "start_timestamp"),
    "samples": ("sample_timestamp", "exec_mask"),
    "agents": ("node_id", "agent_type", "cu_count"),
    "summary": ("name", "calls", "totaldurationns", "stddev"),
}
"""The columns by which each kind of file is known. A process's main file is the first that it has."""

_Part = TypeVar("_Part", bound=Table)


@dataclass(frozen=True)
class File:
    source: Source
    header: Header
    kind: str


@dataclass(frozen=True)
class _Sheet:
    table: TextTable
    name: str
    context: Context

    def spans(self) -> dict[str, Ints] | None:
        spans = read_spans(self.table, self.name, self.context)
        return spans and {"start_ticks": spans[0], "end_ticks": spans[1]}

    def agents(self, key: str) -> Ints:
        cells = self.table.labels(key)
        return np.array([agent_number(text) for text in cells.names], np.int64)[cells.codes]


def agent_number(text: str) -> int:
    """From 2, "Agent 2" or "GPU 2". "CPU 2" counts CPUs alone, and so is no agent number."""
    found = re.fullmatch(r"(?:agent|gpu)?\s*(\d{1,18})(?:[.,]0*)?", text.strip(), re.IGNORECASE)
    return int(found[1]) if found else MISSING


def read_process(files: Sequence[File], context: Context) -> Records:
    sheets: dict[str, list[_Sheet]] = defaultdict(list)
    for file in files:
        if file.kind != "summary":
            table = TextTable(file.source, file.header, context)
            sheets[file.kind].append(_Sheet(table, file.source.name, context))
    found: dict[str, Any] = {}
    for sheet in sheets["kernels"]:
        found["kernels"], found["has_times"] = _kernels(sheet)
    for sheet in sheets["counters"]:
        found["counted"], found["counted_has_times"], found["counters"] = _counters(sheet)
    launches = [*sheets["kernels"], *sheets["counters"]]
    processes = [
        s.table.ints("process_id").max(initial=MISSING) for s in sheets["counters"] + sheets["calls"]
    ]
    return Records(
        gpus=_gpus(sheets["agents"][0].table, launches) if sheets["agents"] else {},
        process=int(max(processes, default=MISSING)),
        calls=_timed(HostCalls, _calls, sheets["calls"]),
        copies=_timed(CopyRecords, _copies, sheets["copies"]),
        events=_timed(EventRecords, _events, sheets["allocations"] + sheets["scratch"]),
        samples=SampleRecords.concat([_samples(sheet) for sheet in sheets["samples"]]),
        **found,
    )


def _timed(model: type[_Part], columns: Callable[[_Sheet], dict[str, Any]], sheets: list[_Sheet]) -> _Part:
    return model.concat([model.build(**spans, **columns(s)) for s in sheets if (spans := s.spans())])


def _kernels(sheet: _Sheet) -> tuple[KernelRecords, bool]:
    table, spans = sheet.table, sheet.spans()
    axes = ("_x", "_y", "_z") if table.has("grid_size_x") else ("",)
    grid, workgroup = ([table.ints(key + axis) for axis in axes] for key in ("grid_size", "workgroup_size"))
    # Group_Segment_Size is the dispatch's own amount, and so is the column that rocpd converts to.
    static_lds = table.has("lds_block_size") and not table.has("guid")
    kernels = KernelRecords.build(
        **(spans or {}),
        id=table.ints("dispatch_id"),
        kernel=table.labels("kernel_name"),
        agent=sheet.agents("agent_id"),
        queue=table.ints("queue_id"),
        stream=table.ints("stream_id"),
        thread=table.ints("thread_id"),
        correlation=table.ints("correlation_id"),
        vgprs=table.ints("vgpr_count", "arch_vgpr_count"),
        agprs=table.ints("accum_vgpr_count"),
        sgprs=table.ints("sgpr_count"),
        lds_bytes=table.ints("lds_block_size", "group_segment_size"),
        scratch_bytes=table.ints("scratch_size", "private_segment_size"),
        flags=int(DispatchFlag.PROFILER_REGISTERS | (DispatchFlag.STATIC_LDS_ONLY if static_lds else 0)),
        **launch_sizes(grid, workgroup),
    )
    return kernels, spans is not None


def _counters(sheet: _Sheet) -> tuple[KernelRecords, bool, Counters]:
    rows, has_times = _kernels(sheet)
    codes = group_codes([rows.id, rows.correlation, rows.agent, rows.start_ticks])
    _, first_rows, dispatch = np.unique(codes, return_index=True, return_inverse=True)
    written = sheet.table.labels("counter_name")
    names, instances = zip(*map(split_instance, written.names), strict=True)
    counters = Counters.build(
        dispatch=dispatch,
        name=Labels.coded(written.codes, names),
        instance=np.array(instances)[written.codes],
        value=sheet.table.floats("counter_value"),
    )
    return rows.take(first_rows), has_times, counters.take(np.isfinite(counters.value))


def _calls(sheet: _Sheet) -> dict[str, Any]:
    table = sheet.table
    return {
        "name": table.labels("function"),
        "api": table.labels("domain"),
        "process": table.ints("process_id"),
        "thread": table.ints("thread_id"),
        "correlation": table.ints("correlation_id"),
    }


def _copies(sheet: _Sheet) -> dict[str, Any]:
    return {
        "name": sheet.table.labels("direction"),
        "stream": sheet.table.ints("stream_id"),
        "size_bytes": sheet.table.ints("bytes", "size"),
        "source_agent": sheet.agents("source_agent_id"),
        "destination_agent": sheet.agents("destination_agent_id"),
        "correlation": sheet.table.ints("correlation_id"),
    }


def _events(sheet: _Sheet) -> dict[str, Any]:
    operation = sheet.table.labels("operation")
    # Freeing records no agent, and older files write 0 for it.
    freed = operation.where(lambda name: re.fullmatch("MEMORY_ALLOCATION.*FREE", name))
    return {
        "kind": "allocation",
        "name": operation,
        "agent": np.where(freed, MISSING, sheet.agents("agent_id")),
        "queue": sheet.table.ints("queue_id"),
    }


def _samples(sheet: _Sheet) -> SampleRecords:
    table = sheet.table
    if not table.has("wave_count"):
        sheet.context.note(
            "samples_without_waves",
            f"{sheet.name} holds host-trap PC samples, which count no waves, so they give no occupancy.",
            "Capture with --pc-sampling-method stochastic (MI300 and later).",
            len(table),
        )
        return SampleRecords.build()
    samples = SampleRecords.build(
        time_ticks=table.times("sample_timestamp"),
        waves=table.floats("wave_count"),
        dispatch_id=table.ints("dispatch_id"),
        flags=int(SampleFlag.UNKNOWN_CU),
    )
    return samples.take((samples.time_ticks > 0) & (samples.waves >= 0))


def _gpus(table: TextTable, launches: Sequence[_Sheet]) -> dict[int, Device]:
    """Records number agents by logical node, by node, or as "GPU 0" by their order among GPUs."""
    rows = np.flatnonzero(table.labels("agent_type").where(lambda kind: kind.upper() == "GPU")).tolist()
    used = {text for sheet in launches for text in sheet.table.labels("agent_id").names}
    logical, node = (
        table.ints("logical_node_id", "node_id")[rows].tolist(),
        table.ints("node_id")[rows].tolist(),
    )
    numbers = {agent_number(text) for text in used} - {MISSING}
    if any(text.upper().startswith("GPU") for text in used):
        ids = [sorted(logical).index(number) for number in logical]
    else:
        ids = node if numbers <= set(node) and not numbers <= set(logical) else logical
    columns = {key: table.labels(key) for key in table.header.keys}
    return {
        number: describe_gpu(number, {key: _cell(cells[row]) for key, cells in columns.items()})
        for number, row in zip(ids, rows, strict=True)
    }


def _cell(text: str) -> int | str:
    digits = re.sub(r"[.,]0{1,2}$|[\s.,']", "", text)
    return int(digits) if digits.isdecimal() and len(digits) < 20 else text
