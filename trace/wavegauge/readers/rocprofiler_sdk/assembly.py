"""Turns the records of one process, and the counter passes that go with it, into a trace."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TypeVar

import numpy as np

from wavegauge.columns import MISSING, Ints, Labels, Table
from wavegauge.model import (
    Capture,
    Copies,
    Device,
    Dispatches,
    Events,
    HostCalls,
    Markers,
    Samples,
    Trace,
)
from wavegauge.readers.launch_calls import launching_calls
from wavegauge.readers.passes import Launches, Pass, find_rows, join_passes
from wavegauge.readers.rocprofiler_sdk.records import KernelRecords, Records, SampleRecords
from wavegauge.readers.source import Context

_Model = TypeVar("_Model", bound=Table)


def assemble(passes: Mapping[str, Records], context: Context, *, certain_only: bool = False) -> Trace:
    """The first process gives the timeline; the others are reruns that give only their counters."""
    records = next(iter(passes.values()))
    kernels, has_times = _timeline(records)
    agents = _agents_in_use(records, kernels)
    calls, markers = _calls_and_markers(records.calls)
    base = _launches(kernels, has_times)
    counted = [
        Pass(name, base if r.counted is kernels else _launches(r.counted, r.counted_has_times), r.counters)
        for name, r in passes.items()
        if len(r.counters)
    ]
    counters = join_passes(base, counted, context, certain_only=certain_only)
    dispatches = _as_model(
        Dispatches,
        kernels,
        device=_rows(agents, kernels.agent),
        launch=launching_calls(calls, kernels.correlation),
        **_registers(kernels, [each.counted for each in passes.values()]),
    )
    trace = Trace(
        has_times=has_times,
        devices=_devices(records, agents, context),
        dispatches=dispatches,
        counters=counters,
        capture=Capture(counter_run=bool(len(records.counters))),
    )
    if not has_times:
        return replace(trace, dispatches=dispatches.with_columns(launch=MISSING))
    return replace(
        trace,
        host_calls=calls,
        markers=markers,
        copies=_copies(records, agents, calls),
        events=_as_model(Events, records.events, device=_rows(agents, records.events.agent)),
        samples=_samples(records.samples, dispatches, len(agents), context),
    )


def _timeline(records: Records) -> tuple[KernelRecords, bool]:
    counted_is_better = not len(records.kernels) or (records.counted_has_times and not records.has_times)
    if len(records.counted) and counted_is_better:
        return records.counted, records.counted_has_times
    return records.kernels, records.has_times


def _launches(kernels: KernelRecords, has_times: bool) -> Launches:
    """For joining only. Counter CSVs give the grid as one 32-bit product, so that is what is compared."""
    agents, device = np.unique(kernels.agent, return_inverse=True)
    grid = np.where(kernels.work_items == MISSING, MISSING, kernels.work_items % 2**32)
    return Launches(kernels.with_columns(device=device, workgroups=grid), tuple(agents.tolist()), has_times)


def _registers(kernels: KernelRecords, counted: Sequence[KernelRecords]) -> dict[str, Ints]:
    """Kernel traces from before mid 2025 have no register counts, but counter files do."""
    donors = KernelRecords.concat(counted)
    if not len(donors) or (kernels.vgprs != MISSING).any():
        return {}
    names = Labels.of([*kernels.kernel.names, *donors.kernel.names])
    donor_codes = names.codes[len(kernels.kernel.names) :][donors.kernel.codes]
    rows = find_rows([donor_codes], [kernels.kernel.codes])
    return {n: np.append(getattr(donors, n), MISSING)[rows] for n in ("vgprs", "agprs", "sgprs")}


def _agents_in_use(records: Records, kernels: KernelRecords) -> Ints:
    if len(kernels):
        return np.unique(kernels.agent)
    return np.array(sorted(records.gpus), np.int64)


def _devices(records: Records, agents: Ints, context: Context) -> tuple[Device, ...]:
    process = "" if records.process == MISSING else f"process {records.process}"
    context.note(
        "no_device_description",
        "the capture does not describe the GPU that ran its kernels, so its limits are not known.",
        "Keep the run's agent_info.csv beside its other files.",
        sum(agent not in records.gpus for agent in agents.tolist()),
    )
    devices = (records.gpus.get(agent, Device(id=max(agent, 0))) for agent in agents.tolist())
    return tuple(replace(device, process=process) for device in devices)


def _rows(agents: Ints, wanted: Ints) -> Ints:
    return find_rows([agents], [wanted])


def _as_model(model: type[_Model], records: Table, **changed: object) -> _Model:
    columns = records.columns()
    return model.build(**{spec.name: columns[spec.name] for spec in fields(model)} | changed)


def _calls_and_markers(records: HostCalls) -> tuple[HostCalls, Markers]:
    apis = Labels.coded(records.api.codes, (domain.split("_")[0].lower() for domain in records.api.names))
    is_marker = apis.where(lambda api: api == "marker")
    return records.with_columns(api=apis).take(~is_marker), _as_model(Markers, records.take(is_marker))


def _copies(records: Records, agents: Ints, calls: HostCalls) -> Copies:
    copies = records.copies
    source, destination = _rows(agents, copies.source_agent), _rows(agents, copies.destination_agent)
    return _as_model(
        Copies,
        copies,
        name=Labels.coded(copies.name.codes, (n.removeprefix("MEMORY_COPY_") for n in copies.name.names)),
        device=np.where(destination == MISSING, source, destination),
        launch=launching_calls(calls, copies.correlation),
    )


def _samples(samples: SampleRecords, dispatches: Dispatches, devices: int, context: Context) -> Samples:
    """A sample does not name its GPU; its dispatch does."""
    rows = find_rows([dispatches.id], [samples.dispatch_id])
    device = np.append(dispatches.device, 0 if devices <= 1 or not len(dispatches) else MISSING)[rows]
    context.note(
        "sample_without_device",
        "PC samples whose dispatch is not in the capture were left out, since several GPUs were in use.",
        "Capture with --kernel-trace and without a kernel filter.",
        int((device == MISSING).sum()),
    )
    return _as_model(Samples, samples, dispatch=rows, device=device).take(device != MISSING)
