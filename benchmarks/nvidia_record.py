"""Checks `wavegauge record` on an NVIDIA GPU, and prints the figures of docs/checked.md.

    python benchmarks/nvidia_record.py FOLDER [CASE...]

It needs PyTorch, JAX, Triton and nvcc. The captures and each run's output stay in FOLDER.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import wavegauge
from wavegauge_sampler.recording.runner import probe_header

SOURCES = Path(__file__).resolve().parent / "cuda_programs"
PROGRAMS = (sys.executable, SOURCES / "programs.py")
NOBODY = 65534


def run(name, *command, **options):
    result = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    Path(f"{name}.log").write_text(result.stdout)
    return result


def record(name, *words, **options):
    result = run(name, sys.executable, "-m", "wavegauge_cli", "record", "-o", name, *words, **options)
    print(f"{name}: status {result.returncode}")
    describe(name)
    return result.stdout


def describe(folder):
    trace = wavegauge.load(folder)
    counts = {n: len(wavegauge.table(trace, n)) for n in ("dispatches", "host_calls", "copies", "markers")}
    codes = [(note["code"], note["count"]) for note in wavegauge.info(trace)["diagnostics"]]
    dispatches = wavegauge.table(trace, "dispatches")
    span_s = np.ptp(dispatches["start_ns"].to_numpy()) / 1e9
    bases = set(wavegauge.table(trace, "kernels")["basis"].to_pylist())
    print(
        f"  {counts} over {span_s:.3f} s, {dispatches['launch'].null_count} without a call; {bases} {codes}"
    )
    if (path := Path(folder, "pm_samples.parquet")).exists():
        starts, ends = (column.to_numpy() for column in pq.read_table(path, columns=["start_ns", "end_ns"]))
        every_us, holes = np.median(ends - starts) / 1000, np.count_nonzero(starts[1:] - ends[:-1] > 1000)
        print(f"  {len(ends):,} samples of {every_us:.0f} us over {np.ptp(ends) / 1e9:.3f} s, {holes} holes")


def built(source):
    program = Path(source.stem).absolute()
    if not program.exists():
        flags = ["-std=c++17", "-O3", "-arch=native", f"-I{probe_header().parent}"]
        subprocess.run(["nvcc", *flags, source, "-o", program], check=True)
    return program


def programs():
    for name in ("jax_program", "triton_program", "graph"):
        record(name, "--", *PROGRAMS, name)
    record("binary", "--", built(probe_header().parent / "matmul_reduce.cu"), "binary_waves")


def accuracy():
    """Compares the waves per SM that `explain` gives from samples, and from the probe in the same run."""
    for spacing, options in (("apart", ()), ("together", ()), ("together", ("--sample-every", "15us"))):
        name = "_".join((spacing, *options[1:]))
        with tempfile.TemporaryDirectory() as waves:
            record(name, *options, "--", built(SOURCES / "long_kernels.cu"), waves, spacing)
            probed = wavegauge.explain(wavegauge.load(waves))["dispatches"]
        Path(f"{name}_probe.json").write_text(json.dumps([row["mean_waves_per_cu"] for row in probed]))
        trace = wavegauge.load(name)
        durations_ns = wavegauge.table(trace, "dispatches")["duration_ns"].to_pylist()
        errors = {}
        for truth, row, ns in zip(probed, wavegauge.explain(trace)["dispatches"], durations_ns, strict=True):
            error = 100 * (row["mean_waves_per_cu"] / truth["mean_waves_per_cu"] - 1)
            errors.setdefault(truth["kernel"], []).append((ns / 1000, truth["mean_waves_per_cu"], error))
        for kernel, rows in errors.items():
            us, mean_waves, error = np.transpose(rows)
            print(
                f"  {kernel}: {np.median(us):.0f} us, {mean_waves.mean():.2f} waves,"
                f" off by {error.mean():+.1f}%; single launches {error.min():+.1f}% to {error.max():+.1f}%"
            )


def overhead():
    """Times a step that keeps the GPU busy (32 sequences), and one that waits for the host (1)."""
    step_ms = {}
    for turn in range(2):
        command = (*PROGRAMS, "train", 1.5, 32, 1)
        outputs = {
            "plain": run("plain", *command).stdout,
            "recorded": record(f"train_{turn}", "--", *command),
        }
        for how, output in outputs.items():
            for batch, ms in re.findall(r"step_ms (\d+) (\S+)", output):
                step_ms.setdefault(batch, {}).setdefault(how, []).append(round(float(ms), 2))
    for batch, times in step_ms.items():
        slower = statistics.mean(times["recorded"]) / statistics.mean(times["plain"]) - 1
        print(f"  batch {batch}: {times}, {slower:+.1%}")


def minute():
    output = record("minute", "--", *PROGRAMS, "train", 60, 32)
    files = [path.stat() for path in Path("minute").iterdir()]
    after_s = max(file.st_ctime for file in files) - float(re.search(r"ended_at (\S+)", output)[1])
    explained_s = Path("minute.log").stat().st_mtime - max(file.st_ctime for file in files)
    size_mb = sum(file.st_size for file in files) / 1e6
    print(f"  {size_mb:.0f} MB, written {after_s:.1f} s after the end, explained {explained_s:.1f} s later")


def own_profiler():
    record("own_profiler", "--", *PROGRAMS, "own_profiler", "own.json.gz")


def children():
    record("children", "--", *PROGRAMS, "children")


def block():
    print("block: status", run("block", *PROGRAMS, "block", "block").returncode)
    for folder in sorted(Path("block").iterdir()):
        describe(folder)


def window():
    record("window", "--delay", "12s", "--duration", "1s", "--", *PROGRAMS, "train_until", time.time() + 18)


def crash():
    for how in ("segfault", "kill"):
        record(how, "--", *PROGRAMS, "crash", how)


def unprivileged():
    """Needs root, to become another user. The driver refuses that user only if RmProfilingAdminOnly is 1."""
    print(re.findall(r"RmProfiling.*", Path("/proc/driver/nvidia/params").read_text()))
    program = built(probe_header().parent / "matmul_reduce.cu")
    with tempfile.TemporaryDirectory() as home:
        Path("nobody").mkdir()
        for folder in (home, "nobody"):
            os.chown(folder, NOBODY, NOBODY)
        record("nobody", "--", program, f"{home}/waves", user=NOBODY, env=os.environ | {"HOME": home})


CASES = (programs, accuracy, overhead, minute, own_profiler, children, block, window, crash, unprivileged)

if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    by_name, failed = {case.__name__: case for case in CASES}, False
    for case in [by_name[name] for name in sys.argv[2:]] or CASES:
        try:
            case()
        except Exception:
            failed = True
            traceback.print_exc()
    sys.exit(failed)
