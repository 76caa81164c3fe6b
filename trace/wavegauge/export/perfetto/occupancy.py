"""Waves, and counters of resident waves, by device, shader engine and CU."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from wavegauge.analysis.ledger.modelled_occupancy import modelled_occupancy
from wavegauge.analysis.ledger.segments import BASES
from wavegauge.arrays import MISSING, Floats, Ints, Labels, intervals, step_sums
from wavegauge.arrays.intervals import area_after
from wavegauge.export.perfetto import MAX_DEFAULT_WAVES
from wavegauge.export.perfetto.sampled import write_device_samples
from wavegauge.export.perfetto.slices import Argument, Slices, keyed_groups
from wavegauge.export.perfetto.writer import Track, Writer
from wavegauge.model import Device, Diagnostic, SampleFlag, Trace, WaveFlag, Waves
from wavegauge.model.gpus import unit_name
from wavegauge.model.wave_order import unit_bounds
from wavegauge.text.times import format_ticks
from wavegauge.text.wording import counted

MAX_EXACT_COUNTER_WAVES = 1_000_000
MEAN_STEPS = 2_000
_BATCH_WAVES = 1 << 15
_FLAG_TEXTS = tuple(
    ", ".join(str(flag.name).lower() for flag in WaveFlag(bits)) for bits in range(1 << len(WaveFlag))
)


class OccupancyTracks:
    """Works on a few CUs at a time, so memory follows the busiest CU and not the trace."""

    def __init__(self, writer: Writer, trace: Trace, slices: bool | None, notes: list[Diagnostic]) -> None:
        self._writer, self._trace, self._notes = writer, trace, notes
        self._basis = trace.basis("measured")
        self._bounds = unit_bounds(trace.waves)
        count, start, end = self._extent()
        self._start_ticks, self._stretch_ticks = start, max(end - start, 0) + 2
        self._with_slices = count <= MAX_DEFAULT_WAVES if slices is None else slices
        self._edges: Ints | None = None
        if slices is None and not self._with_slices:
            message = f"{count:,} waves is more than {MAX_DEFAULT_WAVES:,}, so single waves were left out."
            notes.append(Diagnostic("waves_left_out", message))
        if count > MAX_EXACT_COUNTER_WAVES and end > start:
            step = -(-(end - start) // MEAN_STEPS)
            self._edges = np.append(np.arange(start, end, step), end)
            message = (
                f"with more than {MAX_EXACT_COUNTER_WAVES:,} waves, the counters of waves are means "
                f"over steps of {format_ticks(step, trace.time_unit)}."
            )
            notes.append(Diagnostic("counters_averaged", message))
        # One spare entry at the end answers for a wave with no dispatch.
        kernels = trace.dispatches.kernel
        self._names = Labels(np.append(kernels.codes, len(kernels.names)), (*kernels.names, "wave"))
        self._dispatch_ids = np.append(trace.dispatches.id, MISSING)
        self._modelled = modelled_occupancy(trace)

    def write(self, gpu: Track, device: int) -> None:
        bounds = self._bounds
        mine = np.flatnonzero(self._trace.waves.device[bounds[:-1]] == device)
        if len(mine):
            self._write_waves(gpu, self._trace.devices[device], bounds[mine[0] : mine[-1] + 2])
        write_device_samples(self._writer, self._trace, gpu, device, self._notes)
        self._write_modelled(gpu, device)
        self._write_samples(gpu, device)

    def _extent(self) -> tuple[int, int, int]:
        """How many waves are in the window, and the part of it that they span."""
        window, table = self._writer.window, self._trace.waves
        count, start, end = 0, window.end, window.start
        for first in range(0, len(table), _BATCH_WAVES):
            starts, ends = (
                times[first : first + _BATCH_WAVES] for times in (table.start_ticks, table.end_ticks)
            )
            if not window.holds(starts, ends):
                shown = window.overlaps(starts, ends)
                starts, ends = starts[shown], ends[shown]
            count += len(starts)
            start, end = int(starts.min(initial=start)), int(ends.max(initial=end))
        return count, max(start, window.start), min(end, window.end)

    def _batches(self, bounds: Ints) -> Iterator[tuple[Waves, Ints, Ints]]:
        """A few CUs' waves in the window, where each CU begins among them, and where in the trace."""
        window = self._writer.window
        # `_write_exact` gives each CU a stretch of one time axis, which has room for only so many.
        turns = np.arange(len(bounds) - 1) // max((1 << 62) // self._stretch_ticks, 1)
        firsts = np.flatnonzero(np.diff(bounds[:-1] // _BATCH_WAVES + turns, prepend=-1))
        for first, last in pairwise([*firsts, len(bounds) - 1]):
            rows = bounds[first : last + 1]
            waves, starts = self._trace.waves.take(slice(rows[0], rows[-1])), rows - rows[0]
            if not window.holds(waves.start_ticks, waves.end_ticks):
                shown = np.flatnonzero(window.overlaps(waves.start_ticks, waves.end_ticks))
                waves, starts = waves.take(shown), np.searchsorted(shown, starts)
            yield waves, starts, rows[:-1]

    def _write_waves(self, gpu: Track, about: Device, bounds: Ints) -> None:
        writer, table = self._writer, self._trace.waves
        title, text, traced = "Resident waves", "", about.traced_engines
        if traced is not None and len(traced) != about.shader_engines:
            title = f"Waves on {counted(len(traced), 'SE')}"
            text = "Only the shader engines below were traced. The others are unknown, not idle."
        total = writer.track(gpu, f"{title} ({self._basis})", text, unit="waves")
        engines: dict[int, Track] = {}
        sums = np.zeros(0 if self._edges is None else len(self._edges))
        for waves, starts, trace_rows in self._batches(bounds):
            units = []
            for se, cu in zip(table.se[trace_rows].tolist(), table.cu[trace_rows].tolist(), strict=True):
                if se not in engines:
                    engines[se] = writer.track(gpu, f"{about.unit}s" if se == MISSING else f"SE {se}")
                units.append(self._unit_track(engines[se], about, se, cu, self._basis))
            if self._edges is None:
                self._write_exact(np.array(units), starts, waves)
            else:
                sums += self._write_means(units, starts, waves, self._edges)
            if self._with_slices and len(waves):
                self._write_slices(np.array(units), starts, waves)
        if self._edges is None:
            rows = slice(bounds[0], bounds[-1])
            self._write_total(total, table.start_ticks[rows], table.end_ticks[rows])
        else:
            writer.counter(total, self._edges, sums)

    def _unit_track(self, engine: Track, about: Device, se: int, cu: int, basis: str) -> Track:
        name = unit_name(about, se, cu).removeprefix(f"SE {se} ")
        return self._writer.track(engine, f"{name} waves", basis, unit="waves", scale="unit")

    def _write_exact(self, units: Ints, bounds: Ints, waves: Waves) -> None:
        """Every change on each of these CUs. They are laid end to end in time, so that one sort does."""
        window, starts, ends = self._writer.window, waves.start_ticks, waves.end_ticks
        if is_cut := not window.holds(starts, ends):
            starts, ends = np.maximum(starts, window.start), np.minimum(ends, window.end + 1)
        shifts = np.arange(len(units)) * self._stretch_ticks - self._start_ticks
        by_wave = np.repeat(shifts, np.diff(bounds))
        times, levels = intervals.steps(starts + by_wave, ends + by_wave)
        counts = np.diff(np.searchsorted(times, np.arange(len(units) + 1) * self._stretch_ticks))
        times -= np.repeat(shifts, counts)
        shown = times <= window.end if is_cut else slice(None)
        self._writer.counters(np.repeat(units, counts)[shown], times[shown], levels[shown])
        self._write_zeros(units[counts == 0])

    def _write_total(self, track: Track, starts: Ints, ends: Ints) -> None:
        if not self._writer.window.holds(starts, ends):
            shown = self._writer.window.overlaps(starts, ends)
            starts, ends = starts[shown], ends[shown]
        times, levels = intervals.steps(starts, ends)
        self._writer.counter(track, times, levels)
        if not len(times):
            self._write_zeros(np.array([track]))

    def _write_zeros(self, tracks: Ints) -> None:
        """What is idle throughout a range still gets its track."""
        self._writer.counters(tracks, np.full_like(tracks, self._writer.window.start), np.zeros_like(tracks))

    def _write_means(self, units: list[Track], bounds: Ints, waves: Waves, edges: Ints) -> Floats:
        """Each CU's mean between the edges. Returns their sum."""
        sums = np.zeros(len(edges))
        for unit, (first, last) in zip(units, pairwise(bounds), strict=True):
            area = area_after(waves.start_ticks[first:last], edges) - area_after(
                waves.end_ticks[first:last], edges
            )
            means = np.append(area / np.diff(edges), 0)
            self._writer.counter(unit, edges, means)
            sums += means
        return sums

    def _write_slices(self, units: Ints, bounds: Ints, waves: Waves) -> None:
        # SIMD by SIMD, so that a stable sort of bytes leaves each CU's waves together and in order.
        order = np.argsort(waves.simd, kind="stable")
        parents, simds = np.repeat(units, np.diff(bounds)).take(order), waves.simd.take(order)
        firsts = np.flatnonzero(np.append(True, (parents[1:] != parents[:-1]) | (simds[1:] != simds[:-1])))
        rows = Labels.of("Slots" if simd == MISSING else f"SIMD {simd}" for simd in simds[firsts].tolist())
        slices = self._writer.window.cut(self._slices(waves))
        uuids = np.empty(len(slices), np.int64)
        uuids[order] = self._writer.lanes(
            parents[firsts],
            rows,
            np.append(firsts, len(order)),
            slices.starts.take(order),
            slices.ends.take(order),
        )
        self._writer.slices(slices, uuids)

    def _slices(self, waves: Waves) -> Slices:
        arguments: dict[str, Argument] = {
            "dispatch": self._dispatch_ids.take(waves.dispatch),
            "workgroup": waves.workgroup,
            "slot": waves.slot,
        }
        if waves.flags.any():
            arguments["flags"] = Labels(waves.flags & len(_FLAG_TEXTS) - 1, _FLAG_TEXTS)
        names = Labels(self._names.codes.take(waves.dispatch), self._names.names)
        return Slices("wave", names, waves.start_ticks, waves.end_ticks, arguments)

    def _write_modelled(self, gpu: Track, device: int) -> None:
        """The dispatches that have no wave records, with a track for each basis."""
        about = self._trace.devices[device]
        mine = self._modelled.take(self._trace.dispatches.device[self._modelled.dispatch] == device)
        if (self._trace.device_samples.device == device).any():
            mine = mine.take(mine.basis != BASES.index("sampled"))  # Their curve is drawn instead.
        for (basis, at_most), rows in keyed_groups(mine.basis, mine.at_most) if about.cus else ():
            waves = mine.waves_per_cu[rows] * mine.cus[rows]
            times, sums = step_sums(mine.start_ticks[rows], mine.end_ticks[rows], waves[None])
            name = f"Waves per {about.unit} ({BASES[basis]}{', at most' * at_most})"
            text = f"The mean over all {about.unit}s, for the dispatches that have this basis."
            # Rounding removes what the running sum leaves behind in idle stretches.
            means = (sums[0] / (about.cus or 1)).round(6)
            self._writer.counter(self._writer.track(gpu, name, text, unit="waves"), times, means)

    def _write_samples(self, gpu: Track, device: int) -> None:
        writer, unit = self._writer, self._trace.devices[device].unit
        samples = self._trace.samples.take(self._trace.samples.device == device)
        basis = self._trace.basis("sampled")
        engines: dict[int, Track] = {}
        unknown = samples.flags & SampleFlag.UNKNOWN_CU
        for (se, cu, unknown_cu), rows in keyed_groups(samples.se, samples.cu, unknown):
            if se not in engines and (se, cu) != (MISSING, MISSING):
                engines[se] = writer.track(
                    gpu, f"{unit}s ({basis})" if se == MISSING else f"SE {se} ({basis})"
                )
            if cu != MISSING:
                track = self._unit_track(engines[se], self._trace.devices[device], se, cu, basis)
            else:
                name = f"Waves on the {unit} that was sampled" if unknown_cu else f"Resident waves ({basis})"
                track = writer.track(engines.get(se, gpu), name, basis, unit="waves")
            writer.counter(track, samples.time_ticks[rows], samples.waves[rows])
