"""rocprof-compute's workloads, its saved analyses, and packet logs."""

import json

import numpy as np

from scaling_inputs.launches import v2_kernels
from scaling_inputs.tables import write_csv, write_database
from scaling_inputs.traces import training

_SYSTEM = {"gpu_model": "MI300X_A1", "gpu_arch": "gfx942", "cu_per_gpu": 304, "num_xcd": 8}


def workload(folder, size, *, passes=4, counters_per_pass=8):
    table, random = training(size).dispatches, np.random.default_rng(0)
    write_csv(folder / "sysinfo.csv", {key: [value] for key, value in _SYSTEM.items()})
    write_csv(folder / "timestamps.csv", v2_kernels(table))
    (folder / "perfmon").mkdir()
    joined = v2_kernels(table)
    for number in range(passes):
        values = {f"SQ_EVENT_{number}_{n}": random.integers(0, 10**7, size) for n in range(counters_per_pass)}
        write_csv(folder / f"pmc_perf_{number}.csv", v2_kernels(table, (number + 1) * 10**11) | values)
        (folder / f"perfmon/pmc_perf_{number}.txt").write_text(f"pmc: {' '.join(values)}\n")
        joined |= values
    write_csv(folder / "pmc_perf.csv", joined)
    return {"dispatches": size, "counters": size * passes * counters_per_pass}


def workload_passes(folder, size):
    return workload(folder, 100, passes=size)


def workload_counters(folder, size):
    return workload(folder, 100, passes=1, counters_per_pass=size)


def analysis_database(folder, size, *, metrics=200):
    """`size` kernels, each with 100 dispatches and three statistics of every metric."""
    table = training(size * 100, names=size).dispatches
    kernel, metric, statistic = (index.ravel() for index in np.indices((size, metrics, 3)))
    write_database(
        folder / "analysis.db",
        compute_workload={"workload_id": [1], "name": "app", "sys_info_extdata": json.dumps(_SYSTEM)},
        compute_kernel={"kernel_uuid": range(size), "workload_id": 1, "kernel_name": table.kernel.names},
        compute_dispatch={"kernel_uuid": table.kernel.codes, "dispatch_id": table.id, "gpu_id": 2}
        | {"start_timestamp": table.start_ticks, "end_timestamp": table.end_ticks},
        compute_metric_definition={"metric_uuid": range(metrics), "unit": "Cycles"}
        | {"name": [f"Metric {number}" for number in range(metrics)]}
        | {"table_name": "Wavefront", "sub_table_name": "Wavefront Runtime Stats"},
        compute_kernel_metric_value={"metric_uuid": metric, "kernel_uuid": kernel}
        | {"value_name": np.array(["Avg", "Min", "Max"])[statistic], "value": (kernel + metric) / 7},
    )
    return {"dispatches": len(table), "saved_metrics": len(metric)}


def l2_table(folder, size):
    names = ("Hit Rate", "Req", "Read Req", "Write Req", "AtomicReq", "EA Read Req", "EA Write Req")
    values = np.random.default_rng(0).random((len(names), size))
    write_csv(folder / "1801.csv", {"Channel": range(size), **dict(zip(names, values, strict=True))})
    return {"saved_metrics": values.size}


def packet_log(folder, size):
    line = "'BuildWriteUConfigRegPacket' size(3)    : c0017900 {:08x} {:08x}\n"
    (folder / "log.txt").write_text("".join(line.format(0x1800 + n % 64, n) for n in range(size)))
    return {"packets": size}
