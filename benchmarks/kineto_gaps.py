"""`wavegauge gaps` beside HolisticTraceAnalysis's load and idle breakdown, on one generated Kineto trace.

python benchmarks/kineto_gaps.py --megabytes 500 --hta-python PATH/TO/ITS/bin/python
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_TIMER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""
_HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
print(analysis.get_idle_time_breakdown(ranks=[0], visualize=False)[0])
"""
_GPU = {"id": 0, "name": "NVIDIA A100-SXM4-80GB", "computeMajor": 8, "computeMinor": 0, "numSms": 108}
_KERNEL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{0}<float>, "
    "at::detail::Array<char*, 3> >(int, at::native::Functor{0}<float>, at::detail::Array<char*, 3>)"
)
_HOST, _STREAM = (4037, 4037), (0, 7)
_KERNELS_PER_STEP = 1000


def write_trace(path: Path, size_bytes: int) -> None:
    """A training loop, laid out as Kineto writes it, with about the mix of events of a real one."""
    header = {"schemaVersion": 1, "deviceProperties": [_GPU], "distributedInfo": {"rank": 0}}
    with path.open("w") as file:
        written = file.write(json.dumps(header, indent=2)[:-2] + ',\n  "traceEvents": [\n')
        for step in _Program().steps():
            written += file.write(step)
            if written >= size_bytes:
                break
        file.write(
            '  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 0}\n]}\n'
        )


class _Program:
    """A host that launches into one stream, now ahead of the GPU and now behind it."""

    def __init__(self) -> None:
        self._random = random.Random(1)
        self._host_ns = self._gpu_ns = 2_241_346_000_000_000
        self._correlation = 0

    def steps(self) -> Iterator[str]:
        for number in range(sys.maxsize):
            start_ns = self._host_ns
            events = [event for turn in range(_KERNELS_PER_STEP) for event in self._operator(turn)]
            events += self._call("cudaStreamSynchronize", max(0, self._gpu_ns - self._host_ns) + 4_000)
            label = _span("user_annotation", f"ProfilerStep#{number}", _HOST, start_ns, self._host_ns, {})
            self._host_ns += 300_000
            yield "".join([label, *events])

    def _operator(self, turn: int) -> list[str]:
        start_ns = self._host_ns
        self._host_ns += self._random.randrange(5_000, 40_000)
        events = self._call("cudaStreamIsCapturing", 500)
        is_copy = turn % 20 == 0
        events += self._call("cudaMemcpyAsync" if is_copy else "cudaLaunchKernel", 6_000)
        begin_ns = max(self._gpu_ns + self._random.randrange(900, 1_500), self._host_ns + 2_000)
        self._gpu_ns = begin_ns + self._random.randrange(2_000, 30_000 if turn < 300 else 120_000)
        args: dict[str, object] = {"External id": self._correlation, "device": 0, "context": 1, "stream": 7}
        args["correlation"] = self._correlation
        if is_copy:
            category, name = "gpu_memcpy", "Memcpy DtoD (Device -> Device)"
            args |= {"bytes": 1 << 20, "memory bandwidth (GB/s)": 23.07}
        else:
            category, name = "kernel", _KERNEL.format(turn % 77)
            args |= {"registers per thread": 32, "shared memory": 0, "blocks per SM": 3.525}
            args |= {"warps per SM": 56.4, "grid": [282 + turn, 1, 1], "block": [512, 1, 1]}
        events.append(_span(category, name, _STREAM, begin_ns, self._gpu_ns, args))
        events += [self._flow("s", _HOST, start_ns), self._flow("f", _STREAM, begin_ns)]
        for depth in range(4):
            shapes = {"External id": self._correlation, "Record function id": 0, "Ev Idx": turn}
            details = {**shapes, "Input type": ["float", "float"], "Input Dims": [[64, 256, 56], [256]]}
            name = f"aten::operator_{turn % 31}_{depth}"
            events.append(_span("cpu_op", name, _HOST, start_ns + depth, self._host_ns - depth, details))
        return events

    def _call(self, name: str, duration_ns: int) -> list[str]:
        self._correlation += 1
        start_ns, self._host_ns = self._host_ns, self._host_ns + duration_ns + 200
        args = {"External id": self._correlation, "cbid": 211, "correlation": self._correlation}
        return [_span("cuda_runtime", name, _HOST, start_ns, start_ns + duration_ns, args)]

    def _flow(self, phase: str, row: tuple[int, int], time_ns: int) -> str:
        return (
            f'  {{\n    "ph": "{phase}", "id": {self._correlation}, "pid": {row[0]}, "tid": {row[1]}, '
            f'"ts": {_microseconds(time_ns)},\n    "cat": "ac2g", "name": "ac2g"\n  }},\n'
        )


def _span(category: str, name: str, row: tuple[int, int], start_ns: int, end_ns: int, args: object) -> str:
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {row[0]}, "tid": {row[1]},\n'
        f'    "ts": {_microseconds(start_ns)}, "dur": {_microseconds(end_ns - start_ns)},\n'
        f'    "args": {json.dumps(args)}\n  }},\n'
    )


def _microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03d}"


def run_child(command: list[str]) -> dict[str, float]:
    """Wall time, CPU time and peak memory of a whole process. Of its workers, the largest counts."""
    # A child's peak memory starts at its parent's, so a small process stands between.
    done = subprocess.run([sys.executable, "-c", _TIMER, *command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}: {done.stderr[-2000:]}")
    wall_s, cpu_s, peak = map(float, done.stdout.split())
    return {"wall_s": wall_s, "cpu_s": cpu_s, "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024)}


def measure(megabytes: float, hta_python: str | None) -> dict[str, dict[str, float]]:
    """`run_child`'s figures for "gaps", "gaps --json" and, given its Python, "hta"."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rank-0.json")
        write_trace(path, round(megabytes * 1e6))
        ours = [sys.executable, "-m", "wavegauge_cli", "gaps", str(path)]
        commands = {"gaps": ours, "gaps --json": [*ours, "--json"]}
        if hta_python:
            commands["hta"] = [hta_python, "-c", _HTA, folder]
        return {name: run_child(command) for name, command in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--hta-python", help="a Python that has HolisticTraceAnalysis installed")
    args = parser.parse_args()
    print_figures(measure(args.megabytes, args.hta_python))


def print_figures(figures: dict[str, dict[str, float]]) -> None:
    for name, own in figures.items():
        line = f"{name:12} {own['wall_s']:7.2f} s ({own['cpu_s']:.2f} s of CPU)"
        line += f" {own['peak_bytes'] / 1e6:7.0f} MB"
        if name != "hta" and (hta := figures.get("hta")):
            line += f"  {hta['wall_s'] / own['wall_s']:.1f} times as fast"
            line += f" ({hta['cpu_s'] / own['cpu_s']:.1f} by CPU)"
            line += f" in {own['peak_bytes'] / hta['peak_bytes']:.0%} of the memory"
        print(line)


if __name__ == "__main__":
    main()
