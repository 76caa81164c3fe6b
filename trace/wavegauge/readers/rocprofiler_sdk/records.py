"""One process's records as rocprofv3 keeps them: the model's tables, with ids where the model has rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wavegauge.columns import MISSING, Ints, column
from wavegauge.model import Copies, Counters, Device, Dispatches, Events, HostCalls, Samples
from wavegauge.readers.rocprof_columns import workgroup_count


@dataclass(frozen=True, eq=False)
class KernelRecords(Dispatches):
    agent: Ints = column(np.int64)
    correlation: Ints = column(np.int64)
    thread: Ints = column(np.int64)
    work_items: Ints = column(np.int64)


@dataclass(frozen=True, eq=False)
class CopyRecords(Copies):
    source_agent: Ints = column(np.int64)
    destination_agent: Ints = column(np.int64)
    correlation: Ints = column(np.int64)


@dataclass(frozen=True, eq=False)
class EventRecords(Events):
    agent: Ints = column(np.int64)


@dataclass(frozen=True, eq=False)
class SampleRecords(Samples):
    dispatch_id: Ints = column(np.int64)


@dataclass(frozen=True)
class Records:
    gpus: Mapping[int, Device] = field(default_factory=dict)
    """By the number that the records' agent columns use."""
    process: int = MISSING
    kernels: KernelRecords = field(default_factory=KernelRecords.build)
    has_times: bool = True
    calls: HostCalls = field(default_factory=HostCalls.build)
    """Markers too: `api` is the domain as written, such as HIP_RUNTIME_API or MARKER_CORE_API."""
    copies: CopyRecords = field(default_factory=CopyRecords.build)
    events: EventRecords = field(default_factory=EventRecords.build)
    samples: SampleRecords = field(default_factory=SampleRecords.build)
    counted: KernelRecords = field(default_factory=KernelRecords.build)
    """The dispatches that `counters` refers to."""
    counted_has_times: bool = True
    counters: Counters = field(default_factory=Counters.build)


def launch_sizes(grid: Sequence[Ints], workgroup: Sequence[Ints]) -> dict[str, Ints]:
    """Columns of `KernelRecords`, from the sizes along each axis in work-items."""
    counts = [workgroup_count(items, size) for items, size in zip(grid, workgroup, strict=True)]
    return {
        "workgroups": _product(counts),
        "workgroup_size": _product(workgroup),
        "work_items": _product(grid),
    }


def _product(factors: Sequence[Ints]) -> Ints:
    fits = np.prod(np.array(factors, np.float64), axis=0) < 2.0**62
    return np.where(fits & (np.min(factors, axis=0) >= 0), np.prod(factors, axis=0), MISSING)


def describe_gpu(number: int, agent: Mapping[str, Any]) -> Device:
    """From an agent's properties under the SDK's own names. It counts CUs on RDNA too, never WGPs."""

    def count(key: str) -> int | None:
        value = agent.get(key)
        return value if isinstance(value, int) and 0 < value < 2**20 else None

    lds_kib, clock_mhz = count("lds_size_in_kb"), count("max_engine_clk_fcompute")
    return Device(
        id=number,
        name=str(agent.get("product_name") or ""),
        target=str(agent.get("name") or ""),
        cus=count("cu_count"),
        xcds=count("num_xcc"),
        shader_engines=count("num_shader_banks"),
        simds_per_cu=count("simd_per_cu"),
        slots_per_cu=count("max_waves_per_cu"),
        wave_size=count("wave_front_size"),
        lds_bytes_per_cu=lds_kib and lds_kib << 10,
        clock_mhz=clock_mhz and float(clock_mhz),
    )
