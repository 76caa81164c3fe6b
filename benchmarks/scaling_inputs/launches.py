"""The formats that record kernel launches and host calls."""

import json
from dataclasses import replace

import kineto_gaps
import numpy as np

import sdk_captures
from scaling_inputs.tables import records, write_csv, write_database
from scaling_inputs.traces import PID, training


def _rows(trace):
    return {"dispatches": len(trace.dispatches), "host_calls": len(trace.host_calls)}


def _span(table, start="start", end="end"):
    return {start: table.start_ticks, end: table.end_ticks}


def _correlations(trace):
    return trace.host_calls.correlation[trace.dispatches.launch]


def _program(trace):
    table, calls = trace.dispatches, trace.host_calls
    kernels = {"id": table.id, "name": table.kernel, **_span(table), "correlation": _correlations(trace)}
    hip = {"domain": "HIP_RUNTIME_API", "name": calls.name, "id": calls.correlation, **_span(calls)}
    return sdk_captures.Program(
        tuple(sdk_captures.Kernel(*row) for row in records(kernels)), tuple(records(hip)), origin=0
    )


def rocprofv3(folder, size, *, write, **shape):
    trace = training(size, **shape)
    write(folder, _program(trace))
    return _rows(trace)


def rocprofv3_processes(folder, size, *, kernels=50):
    trace = training(kernels)
    program = _program(trace)
    for pid in range(size):
        own = replace(program, pid=pid, origin=pid)
        sdk_captures.write_csv(folder, own, prefix=f"{pid}_")
    return {name: size * rows for name, rows in _rows(trace).items()}


def rocprofv3_passes(folder, size, *, kernels=200):
    program = _program(training(kernels))
    for number in range(size):
        counters = {f"SQ_EVENT_{number}_{slot}": range(kernels) for slot in range(4)}
        sdk_captures.write_csv(folder / f"pmc_{number}", program.rerun(number, **counters))
    return {"dispatches": kernels, "counters": size * kernels * 4}


def _v1_kernels(table):
    return {
        "Index": table.id,
        "KernelName": table.kernel,
        "gpu-id": 2,
        "queue-id": table.queue,
        "pid": PID,
        "tid": PID,
        "grd": table.workgroups * 256,
        "wgr": 256,
        "lds": table.lds_bytes,
        "scr": 0,
        "arch_vgpr": table.vgprs,
        "accum_vgpr": 0,
        "sgpr": 32,
        "wave_size": 64,
        "DispatchNs": table.start_ticks - 3_000,
        **_span(table, "BeginNs", "EndNs"),
        "CompleteNs": table.end_ticks + 3_000,
    }


def rocprof_v1_csv(folder, size, **shape):
    write_csv(folder / "results.csv", _v1_kernels(training(size, **shape).dispatches))
    return {"dispatches": size}


def rocprof_v1_database(folder, size):
    write_database(folder / "results.db", KERN=_v1_kernels(training(size).dispatches))
    return {"dispatches": size}


def rocprof_v1_json(folder, size):
    columns = _v1_kernels(training(size).dispatches)
    with (folder / "results.json").open("w") as file:
        file.write('{ "traceEvents":[{}\n')
        for row in records(columns):
            args = dict(zip(columns, map(str, row), strict=True))
            event = {"ph": "X", "name": args["KernelName"], "pid": 8, "tid": 0, "ts": args["BeginNs"][:-3]}
            file.write(f",{json.dumps(event | {'args': args})}\n")
        file.write("]}")
    return {"dispatches": size}


def v2_kernels(table, later_ns=0):
    return {
        "Dispatch_ID": table.id,
        "GPU_ID": 2,
        "Queue_ID": table.queue,
        "PID": PID,
        "TID": PID,
        "Grid_Size": table.workgroups * 256,
        "Workgroup_Size": 256,
        "LDS_Per_Workgroup": table.lds_bytes,
        "Scratch_Per_Workitem": 0,
        "Arch_VGPR": table.vgprs,
        "Accum_VGPR": 0,
        "SGPR": 32,
        "Wave_Size": 64,
        "Kernel_Name": table.kernel,
        "Start_Timestamp": table.start_ticks + later_ns,
        "End_Timestamp": table.end_ticks + later_ns,
    }


def rocprofv2(folder, size):
    trace = training(size)
    calls = trace.host_calls
    kernels = v2_kernels(trace.dispatches) | {"Correlation_ID": _correlations(trace)}
    write_csv(folder / "results_app.csv", kernels)
    hip = {"Domain": "HIP_API_DOMAIN", "Function": calls.name, "Correlation_ID": calls.correlation}
    write_csv(folder / "hip_api_trace_app.csv", hip | _span(calls, "Start_Timestamp", "End_Timestamp"))
    return _rows(trace)


def kineto(folder, size):
    """`size` counts bytes."""
    path = folder / "rank-0.json"
    kineto_gaps.write_trace(path, size)
    content = path.read_bytes()
    return {"dispatches": content.count(b'"cat": "kernel"'), "copies": content.count(b'"cat": "gpu_memcpy"')}


def _strings(trace):
    """One list of texts, with the numbers in it of each dispatch's and each call's name."""
    kernel, call = trace.dispatches.kernel, trace.host_calls.name
    return [*kernel.names, *call.names], kernel.codes, call.codes + len(kernel.names)


def _sizes(table, block):
    """As launched through hipLaunchKernel or cudaLaunchKernel."""
    lengths = {"gridX": table.workgroups, f"{block}X": 256}
    return {f"{name}{axis}": 1 for name in ("grid", block) for axis in "YZ"} | lengths


def rpd(folder, size, **shape):
    trace = training(size, **shape)
    table, calls, launch = trace.dispatches, trace.host_calls, _correlations(trace)
    texts, kernel, call = _strings(trace)
    write_database(
        folder / "trace.rpd",
        rocpd_string={"id": np.arange(len(texts) + 1), "string": [*texts, "KernelExecution"]},
        rocpd_op={"id": table.id, "gpuId": table.device, "queueId": table.queue, **_span(table)}
        | {"description_id": kernel, "opType_id": len(texts)},
        rocpd_api={"id": calls.correlation, "pid": PID, "tid": calls.thread, **_span(calls)}
        | {"apiName_id": call},
        rocpd_api_ops={"api_id": launch, "op_id": table.id},
        rocpd_kernelapi={"api_ptr_id": launch, **_sizes(table, "workgroup")},
    )
    return _rows(trace)


def nsys_sqlite(folder, size, **shape):
    trace = training(size, **shape)
    table, calls = trace.dispatches, trace.host_calls
    texts, kernel, call = _strings(trace)
    write_database(
        folder / "report.sqlite",
        StringIds={"id": np.arange(len(texts)), "value": [text.replace("hip", "cuda") for text in texts]},
        CUPTI_ACTIVITY_KIND_KERNEL={"deviceId": table.device, "streamId": table.stream, **_span(table)}
        | {"correlationId": _correlations(trace), "globalPid": PID << 24, "demangledName": kernel}
        | {"registersPerThread": table.vgprs, **_sizes(table, "block")},
        CUPTI_ACTIVITY_KIND_RUNTIME={"globalTid": (PID << 24) + calls.thread, **_span(calls)}
        | {"correlationId": calls.correlation, "nameId": call},
    )
    return _rows(trace)


def among_other_files(folder, size):
    """One small capture in a working folder full of logs and tables."""
    for number in range(size):
        (folder / f"job_{number}.{('log', 'csv')[number % 2]}").write_text("epoch,loss\n" + "1,0.25\n" * 50)
    return rocprof_v1_csv(folder, 100)
