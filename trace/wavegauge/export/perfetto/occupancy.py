"""Waves, and counters of resident waves, by device, shader engine and CU."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from wavegauge import intervals
from wavegauge.columns import MISSING, Floats, Ints, Labels
from wavegauge.export.perfetto import MAX_DEFAULT_WAVES
from wavegauge.export.perfetto.slices import Argument, Slices, groups
from wavegauge.export.perfetto.writer import Track, Writer
from wavegauge.model import Diagnostic, SampleFlag, Trace, WaveFlag, Waves
from wavegauge.tidy import unit_bounds
from wavegauge.times import format_ticks

MAX_EXACT_COUNTER_WAVES = 1_000_000
MEAN_STEPS = 2_000
_FLAG_TEXTS = tuple(
    ", ".join(str(flag.name).lower() for flag in WaveFlag(bits)) for bits in range(1 << len(WaveFlag))
)


class OccupancyTracks:
    """Works one CU at a time, so memory follows the busiest CU and not the trace."""

    def __init__(self, writer: Writer, trace: Trace, slices: bool | None) -> None:
        self._writer, self._trace = writer, trace
        self._basis = "modelled" if trace.simulated else "measured"
        self._units: dict[int, list[slice]] = defaultdict(list)
        for first, last in pairwise(unit_bounds(trace.waves).tolist()):
            self._units[int(trace.waves.device[first])].append(slice(first, last))
        count, start, end = self._extent()
        self._with_slices = count <= MAX_DEFAULT_WAVES if slices is None else slices
        self._edges: Ints | None = None
        self.notes: list[Diagnostic] = []
        if slices is None and not self._with_slices:
            message = f"{count:,} waves is more than {MAX_DEFAULT_WAVES:,}, so single waves were left out."
            self.notes.append(Diagnostic("waves_left_out", message, "Export a --range, or pass --waves."))
        if count > MAX_EXACT_COUNTER_WAVES and end > start:
            step = -(-(end - start) // MEAN_STEPS)
            self._edges = np.append(np.arange(start, end, step), end)
            message = (
                f"with more than {MAX_EXACT_COUNTER_WAVES:,} waves, the counters of waves are means "
                f"over steps of {format_ticks(step, trace.time_unit)}."
            )
            self.notes.append(Diagnostic("counters_averaged", message, "Export a --range for every change."))
        # One spare entry at the end answers for a wave with no dispatch.
        kernels = trace.dispatches.kernel
        self._names = Labels(np.append(kernels.codes, len(kernels.names)), (*kernels.names, "wave"))
        self._dispatch_ids = np.append(trace.dispatches.id, MISSING)

    def write(self, gpu: Track, device: int) -> None:
        if device in self._units:
            self._write_waves(gpu, device)
        self._write_samples(gpu, device)

    def _extent(self) -> tuple[int, int, int]:
        """How many waves are in the window, and the part of it that they span."""
        window = self._writer.window
        count, start, end = 0, window.end, window.start
        for device in self._units:
            for waves in self._waves_by_unit(device):
                count += len(waves)
                start = int(waves.start_ticks.min(initial=start))
                end = int(waves.end_ticks.max(initial=end))
        return count, max(start, window.start), min(end, window.end)

    def _waves_by_unit(self, device: int) -> Iterator[Waves]:
        for rows in self._units[device]:
            waves = self._trace.waves.take(rows)
            shown = self._writer.window.overlaps(waves.start_ticks, waves.end_ticks)
            yield waves if shown.all() else waves.take(shown)

    def _write_waves(self, gpu: Track, device: int) -> None:
        writer, table, about = self._writer, self._trace.waves, self._trace.devices[device]
        traced, extent = about.traced_engines, ""
        if traced is not None and len(traced) != about.shader_engines:
            extent = f"; {len(traced)} of {about.shader_engines or 'the'} engines traced"
        total = writer.track(gpu, f"Resident waves ({self._basis}{extent})", unit="waves")
        engines: dict[int, Track] = {}
        counters = []
        for rows, waves in zip(self._units[device], self._waves_by_unit(device), strict=True):
            se, name = int(table.se[rows.start]), f"{about.unit} {table.cu[rows.start]}"
            if se not in engines:
                engines[se] = writer.track(gpu, f"{about.unit}s" if se == MISSING else f"SE {se}")
            unit = writer.track(engines[se], f"{name} waves", self._basis, unit="waves", scale="unit")
            counters.append(self._resident(waves))
            writer.counter(unit, *self._from_window_start(*counters[-1]))
            if self._with_slices and len(waves):
                self._write_slices(unit, waves)
        writer.counter(total, *self._from_window_start(*self._total(counters)))

    def _resident(self, waves: Waves) -> tuple[Ints, Ints | Floats]:
        if self._edges is None:
            return intervals.steps(waves.start_ticks, waves.end_ticks)
        area = _area_after(waves.start_ticks, self._edges) - _area_after(waves.end_ticks, self._edges)
        return self._edges, np.append(area / np.diff(self._edges), 0)

    def _total(self, counters: list[tuple[Ints, Ints | Floats]]) -> tuple[Ints, Ints | Floats]:
        if self._edges is not None:
            return self._edges, np.sum([means for _, means in counters], axis=0)
        times = np.concatenate([times for times, _ in counters])
        order = np.argsort(times)
        times = times[order]
        levels = np.cumsum(np.concatenate([np.diff(values, prepend=0) for _, values in counters])[order])
        last_at_time = np.append(times[1:] != times[:-1], True)[: len(times)]
        return times[last_at_time], levels[last_at_time]

    def _from_window_start(self, times: Ints, values: Ints | Floats) -> tuple[Ints, Ints | Floats]:
        """A CU that is idle throughout a range still gets its track."""
        return (times, values) if len(times) else (np.array([self._writer.window.start]), np.zeros(1, int))

    def _write_slices(self, unit: Track, waves: Waves) -> None:
        flags = waves.flags
        arguments: dict[str, Argument] = {
            "dispatch": self._dispatch_ids[waves.dispatch],
            "workgroup": waves.workgroup,
            "slot": waves.slot,
        }
        if flags.any():
            arguments["flags"] = Labels(flags & len(_FLAG_TEXTS) - 1, _FLAG_TEXTS)
        names = Labels(self._names.codes[waves.dispatch], self._names.names)
        slices = self._writer.window.cut(Slices("wave", names, waves.start_ticks, waves.end_ticks, arguments))
        uuids = np.empty(len(slices), np.int64)
        for (simd,), rows in groups(waves.simd):
            name = "Slots" if simd == MISSING else f"SIMD {simd}"
            uuids[rows] = self._writer.lanes(unit, name, slices.starts[rows], slices.ends[rows])
        self._writer.slices(slices, uuids)

    def _write_samples(self, gpu: Track, device: int) -> None:
        writer, unit = self._writer, self._trace.devices[device].unit
        samples = self._trace.samples.take(self._trace.samples.device == device)
        basis = "modelled" if self._trace.simulated else "sampled"
        engines: dict[int, Track] = {}
        unknown = samples.flags & SampleFlag.UNKNOWN_CU
        for (se, cu, unknown_cu), rows in groups(samples.se, samples.cu, unknown):
            if se not in engines and (se, cu) != (MISSING, MISSING):
                engines[se] = writer.track(
                    gpu, f"{unit}s ({basis})" if se == MISSING else f"SE {se} ({basis})"
                )
            if cu != MISSING:
                track = writer.track(engines[se], f"{unit} {cu} waves", basis, unit="waves", scale="unit")
            else:
                name = f"Waves on the {unit} that was sampled" if unknown_cu else f"Resident waves ({basis})"
                track = writer.track(engines.get(se, gpu), name, basis, unit="waves")
            writer.counter(track, samples.time_ticks[rows], samples.waves[rows])


def _area_after(times: Ints, edges: Ints) -> Floats:
    """For each step between `edges`, the sum over `times` of the part of the step that follows it."""
    times = np.clip(times, edges[0], edges[-1])
    step = np.minimum((times - edges[0]) // (edges[1] - edges[0]), len(edges) - 2)
    counts = np.bincount(step, minlength=len(edges) - 1)
    inside = np.bincount(step, edges[step + 1] - times, len(counts))
    return inside + (np.cumsum(counts) - counts) * np.diff(edges).astype(float)
