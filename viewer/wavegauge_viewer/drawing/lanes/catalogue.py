"""Which lanes the runs have, from the top."""

from collections.abc import Iterator
from functools import partial

from wavegauge.hardware.capture_commands import capture_command, measuring_advice
from wavegauge_viewer.drawing.lanes.base import Lane
from wavegauge_viewer.drawing.lanes.heat import HeatLane
from wavegauge_viewer.drawing.lanes.host import HostLanes
from wavegauge_viewer.drawing.lanes.notes import HeadingLane, NoticeLane
from wavegauge_viewer.drawing.lanes.occupancy import OccupancyLane
from wavegauge_viewer.drawing.lanes.ranks import RankLane
from wavegauge_viewer.drawing.lanes.records import device_lanes
from wavegauge_viewer.drawing.lanes.sampled import throughput_lanes
from wavegauge_viewer.drawing.lanes.states import StatesLane
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.words import dotted, gpu_name, loss_warning

_UNFOLDED_GPUS = 2
_NO_RECORDS = "This capture holds no dispatches. Capture it again with kernel tracing on."


def lanes_of(runs: AlignedRuns) -> list[Lane]:
    """Makes all but the counter lanes and those within ranks, which come and go with the view state."""
    return [lane for run in range(len(runs.documents)) for lane in _run_lanes(runs, run)]


def _run_lanes(runs: AlignedRuns, run: int) -> Iterator[Lane]:
    document = runs.documents[run]
    trace = document.trace
    if len(runs.documents) > 1:
        gpu = gpu_name(trace.devices[0]) if len(trace.devices) == 1 else ""
        yield HeadingLane(run, None, dotted(runs.run_label(run), gpu, loss_warning(trace)))
    if not trace.has_times or trace.span_ticks[0] == trace.span_ticks[1]:
        has_work = len(trace.dispatches) or len(trace.code)
        first = "This capture has no times, so it has no timeline." if has_work else _NO_RECORDS
        yield NoticeLane(
            run, None, "queues", "Timeline", first, *(item.text for item in trace.diagnostics[:3])
        )
        return
    host = HostLanes(document, run)
    yield from host.overall_steps()
    yield from host.of(None)
    gpus = [len(each.devices) for each in runs.documents]
    for device in range(len(trace.devices)):
        make = partial(_gpu_lanes, document, host, run, device, sum(gpus[:run]) + device >= _UNFOLDED_GPUS)
        if len(trace.devices) == 1:
            yield from make()
        else:
            rank = RankLane(document, run, device, make)
            rank.starts_folded = sum(gpus) > _UNFOLDED_GPUS
            yield rank


def _gpu_lanes(document: Document, host: HostLanes, run: int, device: int, fold_heat: bool) -> Iterator[Lane]:
    yield from host.of(device)
    yield from device_lanes(document, run, device)
    for lane in _occupancy_lanes(document, run, device):
        lane.starts_folded |= fold_heat and isinstance(lane, HeatLane)
        yield lane


def _occupancy_lanes(document: Document, run: int, device: int) -> Iterator[Lane]:
    trace, index = document.trace, document.devices[device]
    gpu, best = trace.devices[device], next(iter(index.parts), None)
    if trace.noted("waves_pending"):
        told = (
            "The waves are being read. Occupancy and findings come with them.",
            "If you cancelled that, reload with F5.",
        )
        yield NoticeLane(run, device, "cus", f"Waves per {gpu.unit}", *told)
        return
    if best:
        yield OccupancyLane(document, run, device)
    yield from throughput_lanes(document, run, device)
    if (trace.waves.device[trace.wave_states.wave] == device).any():
        yield StatesLane(document, run, device)
    if best and best.knows_units:
        yield HeatLane(document, run, device, best)
        return
    unknown = [d for d in document.ceilings.diagnostics if d.code in ("gpu_unknown", "gpu_size_unknown")]
    if best:
        source = "counters" if best.basis == "counters" else "samples"
        why = f"The {source} describe the whole GPU and no single {gpu.unit}, so there is no heat map."
        how = f"For single waves: {capture_command(trace, 'waves')}"
        lines = [why, how] if len(how) > 1.5 * len(why) else [f"{why} {how}"]
    else:
        lacking = "The dispatches lack their grid or workgroup size, so occupancy cannot be modelled either."
        lacking = lacking if len(trace.dispatches) else _NO_RECORDS
        lines = [
            f"No occupancy in this trace. {measuring_advice(trace)}",
            unknown[0].text if unknown else lacking,
        ]
    yield NoticeLane(run, device, "cus", f"Waves per {gpu.unit}", *lines)
