"""What is measured. At its size, a case takes about a tenth of a second."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scaling_inputs import counters, launches, traces, waves
from sdk_captures import write_csv, write_json, write_rocpd


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[Path, int], dict[str, int]]
    size: int
    unit: str = "dispatches"
    warm_up_size: int = 100
    """For raw thread traces, large enough that the decoder is compiled."""
    actions: tuple[str, ...] = ("load",)


def _growing(write, *keys, per=1):
    """A writer whose input has one more of each of `keys` for every `per` records."""
    return lambda folder, size: write(folder, size, **dict.fromkeys(keys, max(1, size // per)))


_analysed = partial(Case, actions=("explain", "gaps"))
_explained = partial(Case, actions=("explain",))
_csv, _json, _rocpd = (partial(launches.rocprofv3, write=w) for w in (write_csv, write_json, write_rocpd))
_dispatches = partial(traces.parquet, make=traces.training)
_few_waves = partial(traces.parquet, waves_per_dispatch=100)

CASES = (
    Case("thread-trace", waves.thread_trace, 50_000, "waves"),
    Case("sqtt", waves.sqtt, 100_000, "waves", 32_000),
    Case("rgp", waves.rgp, 100_000, "waves", 32_000),
    Case("plain tables, CSV", traces.csv, 160_000, "waves", 20_000),
    Case("plain tables, Parquet", traces.parquet, 500_000, "waves", 20_000),
    Case("rocprof-compute", counters.workload, 3_000),
    Case("rocpd", _rocpd, 8_000),
    Case("rocprofv3 JSON", _json, 8_000),
    Case("rocprofv3 CSV", _csv, 20_000),
    Case("rocprof v1 CSV", launches.rocprof_v1_csv, 40_000),
    Case("rocprof v1 database", launches.rocprof_v1_database, 15_000),
    Case("rocprof v1 JSON", launches.rocprof_v1_json, 8_000),
    Case("rocprofv2", launches.rocprofv2, 20_000),
    Case("kineto", launches.kineto, 8_000_000, "bytes"),
    Case("rpd", launches.rpd, 10_000),
    Case("nsys-sqlite", launches.nsys_sqlite, 12_000),
    Case("rocprof-compute database", counters.analysis_database, 40, "kernels", 1),
    Case("l2-table", counters.l2_table, 400, "channels"),  # Quicker, since the reader's limit is 4,096.
    Case("packet-log", counters.packet_log, 8_000, "packets"),
    _analysed("waves", traces.parquet, 300_000, "waves", 20_000),
    _analysed("dispatches and host calls", _dispatches, 8_000),
)

# Here something else grows with the records, or they overlap: what tends to make work quadratic.
SHAPES = (
    Case("rocprofv3 CSV, kernel names", _growing(_csv, "names"), 10_000),
    Case("rocpd, kernel names", _growing(_rocpd, "names"), 5_000),
    Case("rocprofv3 CSV, nested calls", partial(_csv, nested=True), 10_000),
    Case("rpd, threads and queues", _growing(launches.rpd, "threads", "queues", per=20), 10_000),
    Case("nsys-sqlite, devices", _growing(launches.nsys_sqlite, "devices", per=100), 10_000),
    Case("rocprofv3 CSV, processes", launches.rocprofv3_processes, 16, "processes", 2),
    Case("rocprofv3 CSV, passes", launches.rocprofv3_passes, 4, "passes", 2),
    Case("rocprof-compute, passes", counters.workload_passes, 10, "passes", 2),
    Case("rocprof-compute, counters", counters.workload_counters, 300, "counters", 2),
    Case("a crowded folder", launches.among_other_files, 200, "files", 2),
    Case("sqtt, files", waves.traced_dispatches, 12, "files", 2),
    Case("sqtt under a kernel trace", waves.under_kernel_trace, 12, "files", 2),
    Case("sqtt, short dispatches", partial(waves.sqtt, rounds_per_launch=1), 80_000, "waves", 32_000),
    Case("thread-trace, kernel names", partial(waves.thread_trace, waves_per_kernel=160), 40_000, "waves"),
    _analysed("kernel names", _growing(_dispatches, "names"), 2_000),
    _analysed("queues", _growing(_dispatches, "queues", per=100), 10_000),
    _analysed("threads", _growing(_dispatches, "threads", per=100), 3_000),
    _analysed("devices", _growing(_dispatches, "devices", per=200), 4_000),
    _analysed("ranks without host calls", partial(traces.parquet, make=traces.ranks), 16, "ranks", 2),
    _analysed("nested calls", partial(_dispatches, nested=True), 6_000),
    _explained("overlapping kernels", _growing(partial(_dispatches, overlapping=True), "queues"), 2_000),
    _explained("short dispatches with waves", _few_waves, 100_000, "waves"),
    _explained("overlapping kernels with waves", partial(_few_waves, overlapping=True), 100_000, "waves"),
)
