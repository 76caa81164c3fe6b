"""The segments of dispatches that have wave records.

The dispatches are laid end to end on one private axis, on which each is cut into segments. Waves are then
added to the segments one CU at a time, so memory follows the segments and the largest CU, not the trace.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from wavegauge.analysis.dispatch_ceilings import Ceilings
from wavegauge.analysis.ledger.checks import refine_capacity, skewed_dispatches, surplus_cus
from wavegauge.analysis.ledger.coverage import beyond_waves
from wavegauge.analysis.ledger.imbalance import add_workgroup_lives
from wavegauge.analysis.ledger.segments import Segments, Share, SlotCapacity
from wavegauge.analysis.ledger.survey import WaveStatistics, by_cu, survey
from wavegauge.arrays import MISSING, Bools, Floats, Ints, spread, turns
from wavegauge.arrays.intervals import neighbours, overlapped, sorted_distinct
from wavegauge.arrays.sorted_search import count_up_to
from wavegauge.errors import WavegaugeError
from wavegauge.model import Device, Diagnostic, Trace, WaveFlag, Waves
from wavegauge.model.wave_order import unit_bounds

_MAX_SEGMENTS_PER_DISPATCH = 2048
_SEGMENTS_PER_WAVE = 16
_SEGMENT_BUDGET = 1 << 18


@dataclass(frozen=True, eq=False)
class MeasuredSegments:
    segments: Segments
    stats: WaveStatistics
    incomplete: Bools
    """The dispatches whose records have holes."""
    skewed: Bools
    """Those whose engines' clocks lie too far apart to place a ramp or a tail."""
    diagnostics: list[Diagnostic]


def measure(trace: Trace, found: Ceilings, capacity: SlotCapacity) -> MeasuredSegments:
    """Cuts the dispatches that have waves into segments, and corrects their `capacity` in place."""
    count = len(trace.dispatches)
    if not len(trace.waves):
        none = WaveStatistics.build(waves=np.broadcast_to(np.int64(0), count))
        return MeasuredSegments(
            Segments.build(), none, np.zeros(count, np.bool_), np.zeros(count, np.bool_), []
        )
    bounds = unit_bounds(trace.waves)
    # Waves of no known dispatch still take slots: they get one spare row for each device.
    devices = np.concatenate([trace.dispatches.device, np.arange(len(trace.devices))])
    stats = survey(trace, bounds, len(devices))
    axis = _Axis(trace, stats)
    used, held = _fill(trace, found, bounds, axis, stats)
    cus = traced_cus(trace, bounds)
    used, held = (area / np.maximum(axis.lengths, 1) / cus[devices[axis.owner]] for area in (used, held))
    real = stats.take(slice(count))
    notes = surplus_cus(trace, cus)
    incomplete = refine_capacity(trace, found, capacity, real, cus, notes)
    skewed = skewed_dispatches(trace, real)
    others, reachable = _beside_others(axis, devices, capacity, used, held)
    mine = axis.owner < count
    row, starts, lengths = axis.owner[mine], axis.start_ticks[mine], axis.lengths[mine]
    waiting = starts < real.last_start_ticks[row]
    grouped = (real.with_workgroup == real.waves) | (found.waves_per_workgroup == 1)
    # Until a wave has ended no slot can be held, so the first ramp needs no workgroups.
    sure = (grouped | (found.waves_per_workgroup > 0))[row] | (starts < real.first_end_ticks[row])
    cause = np.where(waiting, np.where(sure, Share.LAUNCH_RATE, Share.UNEXPLAINED), Share.TAIL)
    cause = np.where(beyond_waves(trace, real, row, starts), Share.UNEXPLAINED, cause)
    unsure_held = np.where(waiting, Share.UNEXPLAINED, Share.TAIL)
    duration = (axis.ends - axis.starts)[row]
    segments = Segments.build(
        dispatch=row,
        start_ticks=starts,
        end_ticks=starts + lengths,
        weight=np.where(duration > 0, lengths / np.maximum(duration, 1), 1),
        used=used[mine],
        held=held[mine],
        others=others[mine],
        reachable=np.where(waiting, reachable[mine], np.inf),
        held_cause=np.where(grouped[row], Share.UNEVEN_WORKGROUP, unsure_held),
        free_cause=np.where((incomplete | skewed)[row], Share.UNEXPLAINED, cause),
    )
    return MeasuredSegments(segments.take(segments.weight > 0), real, incomplete, skewed, notes)


class _Axis:
    """A dispatch's time t lies at `shift[row] + t`; its segments begin at `edges`."""

    def __init__(self, trace: Trace, stats: WaveStatistics) -> None:
        table, traced = trace.dispatches, stats.waves > 0
        self.starts, self.ends = (
            np.where(traced, t, 0) for t in (stats.first_start_ticks, stats.last_end_ticks)
        )
        listed = np.flatnonzero(traced[: len(table)])
        self.starts[listed] = np.minimum(self.starts[listed], table.start_ticks[listed])
        self.ends[listed] = np.maximum(self.ends[listed], table.end_ticks[listed])
        durations = self.ends - self.starts
        if durations.sum(dtype=np.float64) > 2.0**62:
            raise WavegaugeError("the dispatches last more than a century in all: their times are wrong")
        # One spare tick after each dispatch keeps its last end apart from the next one's first start.
        base = np.cumsum(durations + 1) - durations - 1
        self.shift = base - self.starts
        wanted = np.minimum(
            stats.waves * _SEGMENTS_PER_WAVE, np.clip(durations, 1, _MAX_SEGMENTS_PER_DISPATCH)
        )
        counts = np.ceil(wanted * min(1, _SEGMENT_BUDGET / wanted.sum())).astype(np.int64)
        owner, rank = spread(counts)
        even = base[owner] + (rank * (durations[owner] / counts[owner]) + 1e-6).astype(np.int64)
        moments = (
            stats.first_start_ticks,
            stats.first_end_ticks,
            stats.last_start_ticks,
            stats.last_end_ticks,
        )
        turns = [(self.shift + t)[traced] for t in (*moments, self.ends)]
        self.edges = sorted_distinct(np.concatenate([even, *turns]))
        self.owner = np.searchsorted(base, self.edges, "right") - 1
        self.start_ticks = self.edges - self.shift[self.owner]
        next_ticks = self.start_ticks + np.diff(self.edges, append=self.edges[-1])
        self.lengths = np.minimum(next_ticks, self.ends[self.owner]) - self.start_ticks


class _Areas:
    """The integral, over each segment, of how many intervals are open."""

    def __init__(self, axis: _Axis, waves: int) -> None:
        self.axis, self._count_up_to = axis, count_up_to.for_rows(waves)
        self.steps, self.late = np.zeros(len(axis.edges), np.int64), np.zeros(len(axis.edges))

    def add(self, positions: Ints, step: int) -> Ints:
        """Sorted starts (step 1) or ends (step -1). Returns the segment of each."""
        segment = self._count_up_to(self.axis.edges, positions) - 1
        np.add.at(self.steps, segment, step)
        np.add.at(self.late, segment, (positions - self.axis.edges[segment]) * float(step))
        return segment

    def totals(self) -> Floats:
        whole: Floats = np.cumsum(self.steps) * self.axis.lengths.astype(np.float64)
        return whole - self.late


def _fill(
    trace: Trace, found: Ceilings, bounds: Ints, axis: _Axis, stats: WaveStatistics
) -> tuple[Floats, Floats]:
    """Wave time and held time in each segment. Also sets the peak, ramp and workgroups' lives in `stats`."""
    used, held = (_Areas(axis, len(trace.waves)) for _ in range(2))
    sizes = np.append(np.maximum(found.waves_per_workgroup, 1), np.ones(len(trace.devices), np.int32))
    grouped = stats.with_workgroup == stats.waves
    for waves, owner in by_cu(trace, bounds):
        ramp = np.flatnonzero(waves.start_ticks < stats.first_end_ticks[owner])
        np.add.at(stats.ramp_waves, owner[ramp], 1)
        shift = axis.shift[owner]
        starts, ends = np.sort(waves.start_ticks + shift, kind="stable"), waves.end_ticks + shift
        group_ends = _workgroup_ends(waves, owner, ends, sizes, grouped)
        add_workgroup_lives(stats, owner, group_ends - shift - waves.start_ticks)
        early = group_ends > ends
        held.add(np.sort(ends[early]), 1)
        held.add(np.sort(group_ends[early]), -1)
        ends.sort()
        used.add(ends, -1)
        resident = np.arange(1, len(starts) + 1) - count_up_to.for_rows(len(trace.waves))(ends, starts)
        np.maximum.at(stats.peak, axis.owner[used.add(starts, 1)], resident.astype(np.int32))
    return used.totals(), held.totals()


def _workgroup_ends(waves: Waves, owner: Ints, ends: Ints, sizes: Ints, grouped: Bools) -> Ints:
    """When each wave's workgroup ended.

    Without ids, waves that began one after another on the CU stand in for a workgroup. The slots that
    they seem to hold are only ever charged to `unexplained`.
    """
    group = waves.workgroup.astype(np.int64)
    if not grouped[owner].all():
        group = np.where(grouped[owner], group, turns(owner) // sizes[owner])
    keys = owner << 32 | group & 0xFFFFFFFF
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    latest = np.empty_like(ends)
    latest[order] = np.repeat(np.maximum.reduceat(ends[order], firsts), np.diff(firsts, append=len(order)))
    # A wave that was saved, or restored without its id, holds nothing for anyone.
    return np.where((waves.flags & WaveFlag.SAVED != 0) | (group == MISSING), ends, latest)


def traced_cus(trace: Trace, bounds: Ints) -> Floats:
    """For each device, the CUs on which a wave would have been seen."""
    engines, devices = trace.waves.se[bounds[:-1]], trace.waves.device[bounds[:-1]]
    return np.array(
        [
            max(1, _covered(device, Counter(engines[devices == index].tolist())))
            for index, device in enumerate(trace.devices)
        ],
        np.float64,
    )


def _covered(device: Device, seen_by_engine: Counter[int]) -> int:
    seen, traced = seen_by_engine.total(), device.traced_engines
    if not device.cus:
        return seen
    if traced is None or len(traced) == device.shader_engines:
        return max(seen, device.cus)
    # Engines differ by a CU or so where some are fused off, so the even share is only a floor.
    least = device.cus // device.shader_engines if device.shader_engines else 0
    return max(seen, sum(max(seen_by_engine[engine], least) for engine in traced))


def _beside_others(
    axis: _Axis, devices: Ints, capacity: SlotCapacity, used: Floats, held: Floats
) -> tuple[Floats, Floats]:
    """For each segment: other dispatches' waves, and how many of its own had room beside them."""
    others, reachable = np.zeros(len(used)), np.full(len(used), np.inf)
    shared = overlapped(axis.starts, axis.ends, devices)[axis.owner]
    loads = np.vstack([capacity.loads, np.zeros((len(devices) - len(capacity.loads), 3))])
    for device in np.unique(devices[axis.owner[shared]]):
        mine = np.flatnonzero(shared & (devices[axis.owner] == device))
        load, starts = loads[axis.owner[mine]].T, axis.start_ticks[mine]
        values = np.vstack([used[mine], load * (used + held)[mine]])
        beside = neighbours(starts, starts + axis.lengths[mine], values)
        others[mine] = beside[0]
        left = np.maximum(1 - beside[1:], 0)
        reachable[mine] = np.divide(left, load, out=np.full_like(load, np.inf), where=load > 0).min(axis=0)
    return others, reachable
