"""The probe's cost, and its occupancy beside Nsight Compute's. Needs an NVIDIA GPU, nvcc, ncu and NumPy.

Usage: python benchmarks/probe_overhead.py
"""

import csv
import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
PROBE = HERE.parent / "resources/wavegauge_resources/probe"
ACTIVE_WARPS = "sm__warps_active.avg.per_cycle_active"
REGISTERS = "launch__registers_per_thread"
KERNELS = ("matmul_tiled", "reduce_sum<float>", "reduce_sum<double>")


def output(*command):
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def build(source, program, *flags):
    output("nvcc", "-std=c++17", "-O3", "-arch=native", f"-I{PROBE}", *flags, source, "-o", program)
    return program


def times_us(program):
    return {name: float(time) for name, time in map(str.split, output(program).splitlines())}


def nsight(program, capture):
    """Each metric's mean over the three recorded rounds, by kernel."""
    options = ["--clock-control", "none", "--cache-control", "none", "--launch-skip", len(KERNELS), "--csv"]
    text = output("ncu", *options, "--metrics", f"{ACTIVE_WARPS},{REGISTERS}", program, capture)
    rows = list(csv.DictReader(io.StringIO(text[text.index('"ID"') :])))
    return {
        metric: np.array([float(row["Metric Value"]) for row in rows if row["Metric Name"] == metric])
        .reshape(-1, len(KERNELS))
        .mean(0)
        for metric in (ACTIVE_WARPS, REGISTERS)
    }


def waves_per_active_sm(capture):
    """Wave time over the time in which an SM held any wave, which is how Nsight Compute averages."""
    waves = np.genfromtxt(capture / "waves.csv", np.int64, delimiter=",", names=True)
    means = []
    for dispatch in np.unique(waves["dispatch"]):
        mine = np.sort(waves[waves["dispatch"] == dispatch], order="start_ns")
        active_ns = 0
        for sm in np.unique(mine["cu"]):
            starts, ends = (mine[mine["cu"] == sm][key] for key in ("start_ns", "end_ns"))
            reach = np.maximum.accumulate(ends)
            active_ns += reach[-1] - starts[0] - np.maximum(starts[1:] - reach[:-1], 0).sum()
        means.append((mine["end_ns"] - mine["start_ns"]).sum() / active_ns)
    return np.reshape(means, (-1, len(KERNELS))).mean(0)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        work, off = Path(scratch), "-DWAVEGAUGE_PROBE_OFF"
        without = times_us(build(HERE / "probe_overhead.cu", work / "time_off", off))
        probed = times_us(build(HERE / "probe_overhead.cu", work / "time_on"))
        print("| Kernel | Without the probe | With it | Overhead |\n|---|--:|--:|--:|")
        for name, base_us in without.items():
            overhead = probed[name] / base_us - 1
            print(f"| {name} | {base_us:.2f} us | {probed[name]:.2f} us | {overhead:+.1%} |")

        plain = nsight(build(PROBE / "matmul_reduce.cu", work / "off", off), work / "unused")
        same_run = nsight(build(PROBE / "matmul_reduce.cu", work / "on"), work / "capture")
        ours = waves_per_active_sm(work / "capture")
        print("\n| Kernel | Probe | Nsight, same run | Nsight, no probe | Registers without, with |")
        print("|---|--:|--:|--:|--:|")
        for row, name in enumerate(KERNELS):
            means = (ours[row], same_run[ACTIVE_WARPS][row], plain[ACTIVE_WARPS][row])
            registers = f"{plain[REGISTERS][row]:.0f}, {same_run[REGISTERS][row]:.0f}"
            print("|", " | ".join([name, *(f"{mean:.2f}" for mean in means), registers]), "|")


if __name__ == "__main__":
    main()
