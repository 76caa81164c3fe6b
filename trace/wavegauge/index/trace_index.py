"""The indexes of a whole trace, device by device, from the best evidence that each has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from wavegauge.analysis.dispatch_ceilings import Ceilings, ceilings
from wavegauge.analysis.ledger.measured import traced_cus
from wavegauge.analysis.ledger.modelled_occupancy import ModelledOccupancy, modelled_occupancy
from wavegauge.analysis.ledger.pc_sampling import pc_levels, pc_sampled_devices
from wavegauge.analysis.ledger.segments import BASES
from wavegauge.arrays import MISSING, Floats, Ints, intervals
from wavegauge.arrays.intervals import TimeSet
from wavegauge.arrays.joins import is_named
from wavegauge.index.occupancy import Occupancy
from wavegauge.index.sample_track import SampleTrack
from wavegauge.index.spans import SpanRow, Spans
from wavegauge.model import Trace
from wavegauge.model.trace import once_per_trace
from wavegauge.model.wave_order import unit_bounds

_NAMED_KERNELS = 14
_NAMED_QUEUES = 10


@dataclass(frozen=True, eq=False)
class Groups:
    """Dispatches that no colouring tells apart. Minor kernels and queues are lumped together as MISSING."""

    of_dispatch: Ints
    """With one more entry, for waves of no dispatch."""
    kernel: Ints
    queue: Ints
    limiter: Ints

    @classmethod
    def of(cls, trace: Trace, found: Ceilings) -> Self:
        table = trace.dispatches
        ticks = table.end_ticks - table.start_ticks + 1
        kernels, kernel = _largest(table.kernel.codes, ticks, _NAMED_KERNELS)
        queues, queue = _largest(table.queue, ticks, _NAMED_QUEUES)
        limiter = np.append(np.where(found.known, found.limiter, MISSING), MISSING) + 1
        shape = (len(kernels), len(queues), int(limiter.max()) + 1)
        keys, of_dispatch = np.unique(
            np.ravel_multi_index((kernel, queue, limiter), shape), return_inverse=True
        )
        kernel, queue, limiter = np.unravel_index(keys, shape)
        return cls(of_dispatch.astype(np.int32), kernels[kernel], queues[queue], limiter - 1)


def _largest(values: Ints, ticks: Ints, count: int) -> tuple[Ints, Ints]:
    """The values with the most time and then MISSING; and each row's place among them, and then MISSING's."""
    distinct, position = np.unique(values, return_inverse=True)
    order = np.argsort(-np.bincount(position, ticks, len(distinct)), kind="stable")[:count]
    place = np.full(len(distinct), len(order))
    place[order] = np.arange(len(order))
    return np.append(distinct[order], MISSING), np.append(place[position], len(order))


@dataclass(frozen=True, eq=False)
class DeviceIndex:
    recorded: Occupancy | None
    """From waves or samples."""
    derived: Occupancy | None
    """From counters or the model, for the dispatches that have neither."""
    dispatches: Spans
    busy: SpanRow
    modelled: SpanRow
    """When `derived` rests on the model."""
    at_most: bool
    """Some of the model lacks register counts, and so is an upper bound."""
    unrecorded: SpanRow
    """When a dispatch runs that `recorded` does not cover."""
    unknown: SpanRow
    """When a dispatch runs that has no figure at all."""
    wave_bounds: Ints
    """Where the waves of each of its CUs begin in the table, and last where they end."""
    wave_units: Ints
    """The row of `recorded.units` that each of those CUs is."""
    sampled: SampleTrack | None

    @property
    def parts(self) -> list[Occupancy]:
        """The better evidence first. They add up."""
        return [part for part in (self.recorded, self.derived) if part]

    def mean_waves_per_cu(self, edges: Ints) -> Floats:
        return sum((part.mean(edges) for part in self.parts), np.zeros(len(edges) - 1))


@dataclass(frozen=True, eq=False)
class TraceIndex:
    trace: Trace
    groups: Groups
    devices: tuple[DeviceIndex, ...]
    """Empty for a trace without times."""

    @classmethod
    def of(cls, trace: Trace, on_progress: Callable[[str], None] = lambda _: None) -> Self:
        groups = Groups.of(trace, ceilings(trace))
        return cls(trace, groups, _index_devices(trace, groups, on_progress))


@once_per_trace
def index_of(trace: Trace) -> TraceIndex:
    return TraceIndex.of(trace)


def _index_devices(
    trace: Trace, groups: Groups, on_progress: Callable[[str], None]
) -> tuple[DeviceIndex, ...]:
    if not trace.has_times:
        return ()
    bounds, all_modelled = unit_bounds(trace.waves), modelled_occupancy(trace)
    cus, table = traced_cus(trace, bounds), trace.dispatches
    with_waves, with_samples = (
        is_named(trace.waves.dispatch, len(table)),
        is_named(trace.samples.dispatch, len(table)),
    )
    indexes = []
    for device in range(len(trace.devices)):
        on_progress("Indexing occupancy")
        here, units = table.device == device, np.flatnonzero(trace.waves.device[bounds[:-1]] == device)
        mine = bounds[units[0] : units[-1] + 2] if len(units) else bounds[:0]
        if len(units):
            recorded: Occupancy | None = Occupancy.of_waves(
                trace, device, mine, cus[device], groups.of_dispatch
            )
            # Waves that name no dispatch may be anyone's.
            covered = with_waves if with_waves[here].any() else here
        else:
            recorded = Occupancy.of_samples(trace, device, groups.of_dispatch)
            covered = with_samples if with_samples[here].any() or recorded is None else here
            if device in pc_sampled_devices(trace):
                covered = is_named(pc_levels(trace, device).dispatch, len(table))
        periodic, unsampled = trace.device_samples.of_device(device), TimeSet.of(bounds[:0], bounds[:0])
        if len(periodic) and not len(units):
            sampled = TimeSet.covering(periodic.start_ticks, periodic.end_ticks)
            covered = here & (sampled.ticks_within(table.start_ticks, table.end_ticks) > 0)
            unsampled = TimeSet.covering(table.start_ticks[covered], table.end_ticks[covered]) - sampled
        own = all_modelled.take((here & ~covered)[all_modelled.dispatch])
        modelled = own.basis == BASES.index("modelled")
        rows, lacking = np.flatnonzero(here), here & ~covered
        unknown = lacking & ~is_named(own.dispatch, len(table))
        indexes.append(
            DeviceIndex(
                recorded,
                _derived(trace, device, own, groups),
                Spans.packed(table.start_ticks[rows], table.end_ticks[rows], rows),
                _stretches(table.start_ticks[rows], table.end_ticks[rows]),
                _stretches(own.start_ticks[modelled], own.end_ticks[modelled]),
                bool(own.at_most.any()),
                _stretches(table.start_ticks[lacking], table.end_ticks[lacking]),
                _stretches(
                    np.append(table.start_ticks[unknown], unsampled.starts),
                    np.append(table.end_ticks[unknown], unsampled.ends),
                ),
                mine,
                recorded.units.rows_of(trace.waves.se[mine[:-1]], trace.waves.cu[mine[:-1]])
                if recorded
                else mine,
                SampleTrack.of(periodic) if len(periodic) else None,
            )
        )
    return tuple(indexes)


def _derived(trace: Trace, device: int, own: ModelledOccupancy, groups: Groups) -> Occupancy | None:
    if not len(own):
        return None
    basis = BASES[int(np.bincount(own.basis, own.end_ticks - own.start_ticks).argmax())]
    return Occupancy.of_model(trace, device, own, basis, groups.of_dispatch)


def _stretches(starts: Ints, ends: Ints) -> SpanRow:
    lasting = ends > starts
    starts, ends = intervals.union(starts[lasting], ends[lasting])
    return SpanRow(starts, ends, np.arange(len(starts)))
