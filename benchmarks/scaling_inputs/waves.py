"""Thread traces: raw streams, .rgp captures and the decoder's JSON."""

import json

import numpy as np

import rgp_files
from sdk_captures import Kernel, Program, write_csv
from sqtt_streams import Stream

_ENGINES = 4
_PLACES = [(cu, simd, slot) for slot in range(4) for simd in range(2) for cu in range(5)]
_ROUND_CYCLES = 4_000


def _stream(generation, waves, *, header=True, rounds_per_launch=25):
    """One dispatch with 20 instructions a wave. It can be repeated, since tokens hold only steps in time."""
    head = Stream(generation, header=header).bytes()
    stream = Stream(generation, header=False).launch(40)
    for first in range(100, rounds_per_launch * _ROUND_CYCLES, _ROUND_CYCLES):
        for number, place in enumerate(_PLACES):
            stream.start(first + 4 * number, *place)
        for _ in range(20 * len(_PLACES)):
            stream.instruction(first + 1_000)
        for number, place in enumerate(_PLACES):
            stream.end(first + 3_000 + 4 * number, *place)
    return head + stream.bytes() * (waves // (rounds_per_launch * len(_PLACES)))


def sqtt(folder, size, **shape):
    for se in range(_ENGINES):
        path = folder / f"run_7_shader_engine_{se}_1.att"
        path.write_bytes(_stream(9, size // _ENGINES, **shape))
    return {"waves": size}


def rgp(folder, size):
    stream = _stream(11, size // _ENGINES, header=False)
    (folder / "frame.rgp").write_bytes(rgp_files.classic(dict.fromkeys(range(_ENGINES), stream)))
    return {"waves": size}


def thread_trace(folder, size, *, waves_per_kernel=10_000):
    turn = np.arange(size // _ENGINES)
    places = np.array(_PLACES)[turn % len(_PLACES)]
    starts = 1_000 + turn // len(_PLACES) * _ROUND_CYCLES + turn % len(_PLACES) * 4
    ends = starts + np.random.default_rng(0).integers(2_000, 3_500, len(turn))
    kernel = 1 + turn * _ENGINES // waves_per_kernel
    is_start = np.repeat([1, 0], len(turn))
    records = np.column_stack(
        [np.append(starts, ends), np.tile(places, (2, 1)), is_start, np.tile(kernel, 2)]
    )
    engine = json.dumps(records[np.argsort(records[:, 0], kind="stable")].tolist(), separators=(",", ":"))
    names = {0: "0 / 0x0"} | {number: f"kernel_{number}" for number in range(1, kernel[-1] + 1)}
    engines = "".join(f'"{se}":{engine},' for se in range(_ENGINES))
    (folder / "occupancy.json").write_text(f'{{{engines}"dispatches":{json.dumps(names)}}}')
    return {"waves": size}


def traced_dispatches(folder, size):
    """A stream for each of `size` dispatches of one process, with the clock samples that join them."""
    for number in range(size):
        stream = Stream(9).clock(0, 10**9 + number * 10_000).launch(40, threads=256)
        for place in _PLACES:
            stream.start(100, *place)
        for place in _PLACES:
            stream.end(3_000, *place)
        stream.clock(10_000, 10**9 + number * 10_000 + 1_000).write(folder, dispatch=number + 1)
    return {"waves": size * len(_PLACES)}


def under_kernel_trace(folder, size):
    """As `traced_dispatches`, beside a kernel trace of a hundred times as many."""
    kernels = tuple(Kernel(n + 1, "gemm", n * 100_000, n * 100_000 + 5_000) for n in range(100 * size))
    write_csv(folder, Program(kernels))
    return traced_dispatches(folder, size) | {"dispatches": len(kernels)}
