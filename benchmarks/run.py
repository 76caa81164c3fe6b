"""Generates the inputs, measures every speed target beside its baseline, and prints the table.

Run it under a display of at least 1920x1080: xvfb-run -s '-screen 0 1920x1080x24' python benchmarks/run.py
"""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from unittest.mock import patch

import kineto_gaps
import many_ranks
import perfetto_baseline
import scaling
from decoded_inputs import decoded_folder
from large_inputs import dispatch_trace, program_trace, sampled_trace, wave_trace
from perfetto_export import export_rates
from simulator_speed import waves_per_second

HERE = Path(__file__).resolve().parent
WAVEGAUGE = [sys.executable, "-m", "wavegauge_cli"]
EXAMPLE = HERE.parent / "resources/wavegauge_resources/examples/two_queues"
REAL_RANK = HERE.parents[1] / "shared/data/programs/a100_six_steps/control.json.gz"
Row = tuple[str, str, str, bool | None]
"""What, the target, what was measured, and whether that meets it; None where the baseline is absent."""


class Benchmarks:
    def __init__(self, folder: Path, perfetto_sql: Path, hta_python: str | None) -> None:
        self.folder, self.perfetto_sql, self.hta_python = folder, perfetto_sql, hta_python
        self.cache = folder / "cache"
        os.environ.update(XDG_CONFIG_HOME=str(folder / "config"))
        self.window = cache(self._window)

    def waves(self, count: int) -> Path:
        return wave_trace(self.folder / f"waves-{count}", count)

    def _window(self, path: Path | str, *flags: str) -> dict[str, float]:
        if not {"--first-frame", "--from-disk"} & set(flags):
            shutil.rmtree(self.cache, ignore_errors=True)
        started, command = time.time(), [sys.executable, HERE / "window_frames.py", path, *flags]
        own_cache = {**os.environ, "XDG_CACHE_HOME": str(self.cache)}
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, env=own_cache).stdout)
        return {
            **found,
            "first_frame_s": found["first_frame_at_s"] - started,
            "whole_s": found["whole_at_s"] - started,
        }

    def start(self) -> Iterator[Row]:
        picture = self.folder / "demo.png"
        for what, measure in (
            ("in the window", lambda: self._window("demo", "--first-frame")["first_frame_s"]),
            ("as a file", lambda: _wall_s("demo", "-o", picture)),
        ):
            pairs = []
            for _ in range(3):
                with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
                    pairs.append((measure(), measure()))
            first_s, later_s = map(statistics.median, zip(*pairs, strict=True))
            text = f"{first_s / later_s:.1f} times ({first_s:.2f} against {later_s:.2f} s)"
            yield (
                f"First picture after an install, {what}",
                "2 times a later one",
                text,
                first_s <= 2 * later_s,
            )
        for what, target_s, measure in (
            ("`--help`", 0.3, lambda: _wall_s("--help")),
            ("`info` on a small file", 1, lambda: _wall_s("info", EXAMPLE)),
            ("The demo's first frame", 2.5, lambda: self._window("demo", "--first-frame")["first_frame_s"]),
        ):
            took_s = statistics.median(measure() for _ in range(5))
            yield what, f"{target_s} s", f"{took_s:.2f} s", took_s <= target_s

    def frames(self) -> Iterator[Row]:
        small, large, huge = (self.window(self.waves(10**power)) for power in (5, 7, 8))
        _drop_from_memory(self.cache)
        cold, warm = (self._window(self.waves(10**8), "--from-disk") for _ in range(2))
        many = self.window(dispatch_trace(self.folder / "dispatches", 10**6))
        median, slow, bare = (large[key] for key in ("frame_median_ms", "frame_95_ms", "bare_ms"))
        text = f"{median:.1f} ms, {slow:.1f} ms; {median / bare:.1f} times one bare image ({bare:.1f} ms)"
        yield (
            "Frame at 10 million waves",
            "median 16 ms, 95th percentile 33 ms",
            text,
            median <= 16 and slow <= 33,
        )
        for what, found in (("100 million waves", huge), ("1 million dispatches", many)):
            ours, base = found["frame_median_ms"], small["frame_median_ms"]
            ratio = ours / base
            text = f"{ratio:.2f} times ({ours:.1f} against {base:.1f} ms)"
            yield f"Frame at {what}", "1.5 times the frame at 100,000 waves", text, ratio <= 1.5
        every = (small, large, huge, many)
        for act in ("hover", "click"):
            median, slow = (max(found[f"{act}_{key}_ms"] for found in every) for key in ("median", "95"))
            text = f"median {median:.1f} ms, 95th percentile {slow:.1f} ms"
            yield f"{act.capitalize()}, at the worst of those sizes", "5 ms", text, slow <= 5
        blocked = max(found["blocked_ms"] for found in every)
        yield "Longest hold-up of the UI thread", "100 ms", f"{blocked:.0f} ms", blocked <= 100
        size = huge["peak_bytes"] / 10**8
        yield "Opening 100 million waves", "64 bytes of peak memory a wave", f"{size:.1f} bytes", size <= 64
        for what, key, target_s in (("their kernels", "first_frame_s", 3), ("all", "whole_s", 15)):
            yield (
                f"Opening them until {what} are drawn",
                f"{target_s} s",
                f"{huge[key]:.1f} s",
                huge[key] <= target_s,
            )
        for where, found in (("in memory", warm), ("only on disk", cold)):
            again_s = found["first_frame_s"]
            yield (
                f"Opening them again, cache file {where}",
                "first frame in 3 s, never frozen for 100 ms",
                f"{again_s:.1f} s, {found['blocked_ms']:.0f} ms",
                again_s <= 3 and found["blocked_ms"] < 100,
            )
        shutil.rmtree(self.cache, ignore_errors=True)

    def samples(self) -> Iterator[Row]:
        found = self.window(sampled_trace(self.folder / "samples", 10**7))
        median, slow = found["frame_median_ms"], found["frame_95_ms"]
        text = f"{median:.1f} ms, {slow:.1f} ms; first frame in {found['first_frame_s']:.0f} s"
        text += f", {found['peak_bytes'] / 1e9:.1f} GB"
        yield (
            "Frame at 10 million samples",
            "median 16 ms, 95th percentile 33 ms",
            text,
            median <= 16 and slow <= 33,
        )

    def program(self) -> Iterator[Row]:
        for what, sizes in (
            ("1 million stack frames", (1, 77_000, 24)),
            ("64 ranks of 10,000 kernels", (64, 10_000, 4)),
        ):
            found = self.window(program_trace(self.folder / f"program-{sizes[0]}", *sizes))
            median, slow = found["frame_median_ms"], found["frame_95_ms"]
            text = f"{median:.1f} ms, {slow:.1f} ms"
            yield f"Frame at {what}", "median 16 ms, 95th percentile 33 ms", text, median <= 16 and slow <= 33

    def shot(self) -> Iterator[Row]:
        path, what = self.waves(10**7), "`shot` on 10 million waves in Parquet"
        ours = statistics.median(_wall_s("shot", path, "-o", self.folder / "shot.png") for _ in range(3))
        target = "20 times sooner than Perfetto loads them"
        if not self.perfetto_sql.exists():
            yield what, target, f"{ours:.1f} s", None
            return
        theirs = perfetto_baseline.load_seconds(path, self.perfetto_sql)
        yield (
            what,
            target,
            f"{theirs / ours:.1f} times ({ours:.1f} against {theirs:.1f} s)",
            theirs >= 20 * ours,
        )

    def gaps(self) -> Iterator[Row]:
        found = kineto_gaps.measure(500, self.hta_python)
        theirs = found.pop("hta", None)
        for command, ours in found.items():
            text, speed, memory = _beside_hta(ours, theirs)
            met = speed >= 10 and memory <= 0.5 if theirs else None
            yield f"`{command}` on 500 MB of Kineto", "10 times as fast as HTA, in half its memory", text, met

    def ranks(self) -> Iterator[Row]:
        like = REAL_RANK if REAL_RANK.exists() else None
        found = many_ranks.measure(32, 35, like, self.hta_python)
        text, speed, _ = _beside_hta(found["breakdown"], found.get("hta"))
        what = f"`breakdown` on 32 {'real' if like else 'made-up'} ranks of 35 MB"
        yield what, "12 times as fast as HTA", text, speed >= 12 if "hta" in found else None
        few, many = (many_ranks.measure(count, 2)["breakdown"] for count in (64, 512))
        text = f"{many['peak_bytes'] / 1e6:.0f} MB against {few['peak_bytes'] / 1e6:.0f} MB for 64"
        text += f"; {many['wall_s']:.0f} s"
        yield (
            "`breakdown` on 512 ranks of 2 MB",
            "twice the memory of 64 ranks",
            text,
            many["peak_bytes"] <= 2 * few["peak_bytes"],
        )

    def instructions(self) -> Iterator[Row]:
        for waves in (16, 4000):
            whole, bare = (
                decoded_folder(self.folder / f"decoded-{waves}-{records}", waves, records)
                for records in (10**6 // waves, 0)
            )
            more_s = statistics.median(_wall_s("info", whole) - _wall_s("info", bare) for _ in range(3))
            what = f"Opening a million instruction records in {waves:,} wave files"
            yield what, "3 s more than without", f"{more_s:.1f} s more", more_s <= 3

    def states(self) -> Iterator[Row]:
        for waves in (8, 1000):
            path = decoded_folder(self.folder / f"states-{waves}", waves, 250_000 // waves, engines=4)
            median, cpu = (self.window(path, "--traced")[f"frame_{key}_ms"] for key in ("median", "cpu"))
            what = f"Frame with four traced CUs open, a million instructions in {4 * waves:,} waves"
            yield what, "median 16 ms", f"{median:.1f} ms; {cpu:.1f} ms of CPU time", median <= 16

        median = self.window(self.waves(10**7), "--open")["frame_median_ms"]
        what = "Frame with four CUs open that have no states, at 10 million waves"
        yield what, "median 16 ms", f"{median:.1f} ms", median <= 16

    def export(self) -> Iterator[Row]:
        for millions in (0.2, 0.5, 1, 2):
            rates = export_rates(int(millions * 1e6))
            ours, theirs = rates["wavegauge"], rates["builder"]
            text = f"{ours / theirs:.1f} times ({ours / 1e6:.1f} against {theirs / 1e6:.2f} million a second)"
            yield (
                f"Perfetto export of {millions} million waves",
                "10 times TraceProtoBuilder",
                text,
                ours >= 10 * theirs,
            )

    def simulator(self) -> Iterator[Row]:
        for size in (256, 64):
            rate = statistics.median(waves_per_second(workgroup_size=size) for _ in range(3))
            yield (
                f"Simulator, workgroups of {size}",
                "3 million waves a second",
                f"{rate / 1e6:.1f} million",
                rate >= 3e6,
            )

    def scaling(self) -> Iterator[Row]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            ratios = scaling.ratios(Path(folder))
        for position, what in enumerate(("time", "memory")):
            values = sorted(((pair[position], name) for name, pair in ratios.items()), reverse=True)
            worst = [item for item in values if item[0] > 12] or values[:1]
            median = statistics.median(value for value, _ in values)
            text = f"median {median:.1f} times over {len(values)} cases; worst: "
            text += ", ".join(f"{name} {value:.1f}" for value, name in worst)
            yield (
                f"Readers, `explain` and `gaps` on ten times the input: {what}",
                "12 times",
                text,
                values[0][0] <= 12,
            )


PARTS = (
    "start",
    "frames",
    "samples",
    "states",
    "program",
    "shot",
    "gaps",
    "ranks",
    "instructions",
    "export",
    "simulator",
    "scaling",
)


def _beside_hta(ours: dict[str, float], theirs: dict[str, float] | None) -> tuple[str, float, float]:
    """The figures in words, how many times as fast ours is, and its share of their memory."""
    text = f"{ours['wall_s']:.1f} s, {ours['cpu_s']:.1f} s of CPU, {ours['peak_bytes'] / 1e9:.2f} GB"
    if not theirs:
        return text, 0, 0
    speed, by_cpu, memory = (theirs[key] / ours[key] for key in ("wall_s", "cpu_s", "peak_bytes"))
    return (
        f"{speed:.1f} times as fast ({by_cpu:.1f} by CPU time), in {1 / memory:.0%} of its memory ({text})",
        speed,
        1 / memory,
    )


def _drop_from_memory(folder: Path) -> None:
    for path in folder.rglob("*.index"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _wall_s(*words: object) -> float:
    return kineto_gaps.run_child([*WAVEGAUGE, *map(str, words)])["wall_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--folder", type=Path, help="keep the generated inputs here, and use them again")
    parser.add_argument("--perfetto-sql", type=Path, default=HERE.parents[1] / "shared/tools/perfetto-sql")
    parser.add_argument("--hta-python", help="a Python that has HolisticTraceAnalysis installed")
    args = parser.parse_args()
    for name in ("cli", "sampler", "trace", "viewer"):  # As an install does.
        compileall.compile_dir(HERE.parent / name, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(args.folder or Path(scratch), args.perfetto_sql, args.hta_python)
        print("| What | Target | Measured | Met |\n|---|---|---|---|")
        for part in args.only:
            for *cells, met in getattr(benchmarks, part)():
                verdict = "no baseline" if met is None else "yes" if met else "**no**"
                print(f"| {' | '.join(cells)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
