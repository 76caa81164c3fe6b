"""The one model that every reader and the simulator produce.

Times are int64 *ticks* in half-open intervals, on the source's own axis. A tick is a nanosecond, or a
shader cycle where the trace has no clock rate (`Trace.time_unit`). Unknown integers are `MISSING`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property, wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeAlias, TypeVar

import numpy as np

from wavegauge.arrays import MISSING
from wavegauge.model.code_tables import Code, Instructions, SampleCounts, SourceFiles, Waits, WaveStates
from wavegauge.model.diagnostics import Diagnostic
from wavegauge.model.pc_samples import PcSamples
from wavegauge.model.program_tables import CapturedLaunches, Frames, Messages, Processes
from wavegauge.model.records import Records
from wavegauge.model.sample_tables import DeviceSamples
from wavegauge.model.tables import (
    Copies,
    Counters,
    CounterSeries,
    Dispatches,
    Events,
    HostCalls,
    Markers,
    RooflineCeilings,
    Samples,
    SavedMetrics,
    Waves,
)
from wavegauge.text.times import TimeUnit

Basis: TypeAlias = Literal["measured", "sampled", "counters", "modelled"]
Vendor: TypeAlias = Literal["", "AMD", "NVIDIA", "Intel"]
_Options = ParamSpec("_Options")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Device:
    """A GPU as one process saw it. `None` or an empty text means that the source does not say."""

    id: int = 0
    """The source's own number for it."""
    name: str = ""
    target: str = ""
    """Such as gfx942 or sm_90."""
    process: str = ""
    """Tells ranks or processes apart, such as "rank 3". Never a host name."""
    unit: Literal["CU", "WGP", "SM"] = "CU"
    """What `Waves.cu` numbers, and what `cus` and the per-CU figures below count."""
    cus: int | None = None
    xcds: int | None = None
    shader_engines: int | None = None
    simds_per_cu: int | None = None
    slots_per_cu: int | None = None
    wave_size: int | None = None
    lds_bytes_per_cu: int | None = None
    clock_mhz: float | None = None
    l2_channels: int | None = None
    traced_engines: tuple[int, ...] | None = None
    """The shader engines that wave records cover; the others are unknown, not idle. None: all."""
    limits: tuple[tuple[str, int], ...] = ()
    """A user's figures for the target, or a trace's for an unknown one, by their names in `gpus.Target`."""
    vendor: Vendor = ""
    generation: int | None = None
    """AMD's, such as 9 for gfx942. A thread trace tells it even where it does not tell the target."""
    rank: int | None = None
    memory_gb_s: float | None = None
    """The peak bandwidth of its memory."""
    driver_id: int | None = None
    """The `gpu_id` by which AMD's kernel driver knows it."""


@dataclass(frozen=True, kw_only=True)
class Capture:
    """How the trace was taken."""

    counter_run: bool = False
    """The times come from a run that collected counters, so its gaps are the profiler's."""
    vendor: Vendor = ""
    """Where the profiler serves only one."""
    numbers_dispatches: bool = False
    """Dispatch ids count up through each process, so a missing id is a missing dispatch."""
    may_halve_registers: bool = False
    """The profiler may be a rocprof from before ROCm 5.3, if it also recorded no AGPRs."""
    median_durations: bool = False
    """The profiler's rates take a dispatch's median duration over its counters, not the mean over passes."""
    decodes_agprs: bool = False
    """Some loaded kernel has AGPRs, so the profiler is not one that halves registers."""
    sample_interval_cycles: int | None = None
    """Of stochastic PC sampling, where the recorder saved it."""
    times_from_waves: bool = False
    """A dispatch's times are those of its waves on the traced engines."""
    rank: int | None = None
    world_size: int | None = None
    """How many ranks the job had, traced or not."""
    epoch_ns: int | None = None
    """When tick 0 was, in ns since 1970, where the source says."""
    requested_counters: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each pass's name, with the counters that it asked for."""
    command: str = ""
    """Private to the user: it goes into an export or a report only on request."""
    log_target: str = ""
    log_passes: tuple[str, ...] = ()
    log_warnings: tuple[str, ...] = ()
    """Private like `command`, since they quote paths."""
    packet_log: str = ""
    """The packet lines of an aqlprofile log, which has no times."""


@dataclass(frozen=True)
class FileFate:
    """What became of one file at the path that was opened."""

    name: str
    """From the folder or archive that was opened."""
    fate: Literal["read", "not_needed", "not_recognised", "left_out"]
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Trace:
    """One run of a program on one or more GPUs. Programs pass it to the public functions.

    Only `name` and `format` are public attributes. Inside the project, make one through `tidy.tidy`.
    """

    format: str = ""
    name: str = ""
    time_unit: TimeUnit = "ns"
    has_times: bool = True
    """False where dispatches are known but their times are not: there is no timeline."""
    clock_hz: float | None = None
    """The mean shader clock, where the trace measured or modelled it."""
    simulated: bool = False
    devices: tuple[Device, ...] = ()
    dispatches: Dispatches = field(default_factory=Dispatches.build)
    waves: Waves = field(default_factory=Waves.build)
    samples: Samples = field(default_factory=Samples.build)
    device_samples: DeviceSamples = field(default_factory=DeviceSamples.build)
    host_calls: HostCalls = field(default_factory=HostCalls.build)
    copies: Copies = field(default_factory=Copies.build)
    markers: Markers = field(default_factory=Markers.build)
    frames: Frames = field(default_factory=Frames.build)
    processes: Processes = field(default_factory=Processes.build)
    messages: Messages = field(default_factory=Messages.build)
    captured_launches: CapturedLaunches = field(default_factory=CapturedLaunches.build)
    events: Events = field(default_factory=Events.build)
    counters: Counters = field(default_factory=Counters.build)
    counter_series: CounterSeries = field(default_factory=CounterSeries.build)
    saved_metrics: SavedMetrics = field(default_factory=SavedMetrics.build)
    roofline: RooflineCeilings = field(default_factory=RooflineCeilings.build)
    code: Code = field(default_factory=Code.build)
    pc_samples: PcSamples = field(default_factory=PcSamples.build)
    wave_states: WaveStates = field(default_factory=WaveStates.build)
    instructions: Instructions = field(default_factory=Instructions.build)
    waits: Waits = field(default_factory=Waits.build)
    sample_counts: SampleCounts = field(default_factory=SampleCounts.build)
    source_files: SourceFiles = field(default_factory=SourceFiles.build)
    capture: Capture = Capture()
    diagnostics: tuple[Diagnostic, ...] = ()
    files: tuple[FileFate, ...] = ()
    """Not saved with the trace."""
    _results: dict[object, Any] = field(default_factory=dict, init=False)
    """What `once_per_trace` keeps. A changed copy of the trace starts without."""

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(table)} {name}" for name, table in tables_of(self).items() if len(table))
        return f"<Trace {self.name!r} ({self.format}): {counts or 'empty'}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_results": {}}

    def _repr_png_(self) -> bytes:
        """For notebooks. The viewer lies above this package, so it is found through its entry point."""
        from importlib.metadata import entry_points

        (draw,) = entry_points(group="wavegauge", name="picture")
        return bytes(draw.load()(self, size=(1200, None)))

    @cached_property
    def span_ticks(self) -> tuple[int, int]:
        """From the first record to the end of the last. Times shown to users count from its start."""
        tables = tables_of(self).values() if self.has_times else ()
        extents = [times for table in tables if table.SETS_SPAN and len(table) and (times := table.extents())]
        first = min((int(starts.min()) for starts, _ in extents), default=0)
        return first, max((int(ends.max()) for _, ends in extents), default=0)

    def noted(self, code: str) -> bool:
        return any(item.code == code for item in self.diagnostics)

    @property
    def is_pending(self) -> bool:
        """Whether this is a first look, which leaves out what is slow to read."""
        return self.noted("waves_pending") or self.noted("instructions_pending")

    def basis(self, recorded: Basis) -> Basis:
        """The basis of a figure that rests on such records: whatever the simulator made is modelled."""
        return "modelled" if self.simulated else recorded


def tables_of(trace: Trace) -> dict[str, Records]:
    """The trace's tables, by field name."""
    return {f.name: value for f in fields(trace) if isinstance(value := getattr(trace, f.name), Records)}


def once_per_trace(
    compute: Callable[Concatenate[Trace, _Options], _Result],
) -> Callable[Concatenate[Trace, _Options], _Result]:
    """Keeps a function's results with the trace, so that they live exactly as long as it does."""

    @wraps(compute)
    def kept(trace: Trace, /, *options: _Options.args, **named: _Options.kwargs) -> _Result:
        key = (compute, options, *named.items())
        if key not in trace._results:
            trace._results[key] = compute(trace, *options, **named)
        result: _Result = trace._results[key]
        return result

    return kept


def known(value: int | np.integer) -> int | None:
    """A cell as JSON has it."""
    return None if value == MISSING else int(value)
