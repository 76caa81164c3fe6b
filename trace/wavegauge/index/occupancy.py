"""One device's resident waves, by compute unit and by kind of dispatch, over any pixel edges."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from wavegauge.analysis.ledger.modelled_occupancy import ModelledOccupancy
from wavegauge.analysis.ledger.pc_sampling import pc_levels, pc_sampled_devices
from wavegauge.analysis.samples import HeldSamples, held_samples
from wavegauge.arrays import MISSING, NEVER, Floats, Ints
from wavegauge.arrays.compiled import is_worth_it
from wavegauge.arrays.intervals import furthest_so_far
from wavegauge.arrays.threads import in_parallel
from wavegauge.index.events import SortedEvents
from wavegauge.index.levels import Levels
from wavegauge.index.units import Units
from wavegauge.model import Basis, DeviceSamples, Trace

_STEPS_PER_WAVE = 64
"""Means and samples need not be whole, so they are kept in fixed point."""
_MOST_WAVES_PER_CU = 4096
_DISK_REQUESTS = 16


@dataclass(frozen=True, eq=False)
class Occupancy:
    basis: Basis
    units: Units
    series_of_unit: Ints
    """Which column of `per_unit` each unit shows."""
    is_model: bool
    """A series then adds to all those after it: series are counts of CUs, the largest first."""
    origin_ticks: int
    unit_steps: float
    mean_steps: float
    """The levels' steps in one wave on a unit, and in one wave per CU on the device."""
    by_unit: Levels
    by_group: Levels
    total: Levels

    @property
    def knows_units(self) -> bool:
        """False for a mean of the whole device, which says nothing of any one CU."""
        return (
            self.basis == "modelled" if self.is_model else len(self.units) > 1 or bool(self.units.cu[0] >= 0)
        )

    def per_unit(self, edges: Ints, statistic: Literal["mean", "peak", "lowest"] = "mean") -> Floats:
        """Waves as [pixel, series]. A model has only means."""
        edges = edges - self.origin_ticks
        if statistic == "mean" or self.is_model:
            return self.by_unit.means(edges, 1 / self.unit_steps, running=self.is_model)
        return (self.by_unit.extremes(edges)[statistic == "peak"] / self.unit_steps).astype(np.float32)

    def per_group(self, edges: Ints) -> Floats:
        """Mean waves per CU as [pixel, group]."""
        return self.by_group.means(edges - self.origin_ticks, 1 / self.mean_steps)

    def mean(self, edges: Ints) -> Floats:
        """The device's waves per CU, in each pixel."""
        return self.total.means(edges - self.origin_ticks)[:, 0] / self.mean_steps

    def extremes(self, edges: Ints) -> Floats:
        """The lowest and the highest of the device's waves per CU, as [2, pixel]."""
        return np.stack(self.total.extremes(edges - self.origin_ticks))[:, :, 0] / self.mean_steps

    def fetch(self, edges: Ints) -> None:
        """Touches what these edges need of an index on disk, which serves many requests at once."""

        def touch(some: Ints) -> None:
            for levels in (self.by_unit, self.by_group, self.total):
                levels.means(some - self.origin_ticks)

        with ThreadPoolExecutor(_DISK_REQUESTS) as pool:
            list(pool.map(touch, np.array_split(edges, min(_DISK_REQUESTS, len(edges) // 2))))

    @classmethod
    def of_waves(cls, trace: Trace, device: int, bounds: Ints, cus: float, groups: Ints) -> Self:
        """Indexes a device's waves, which `bounds` parts by CU. `groups` is `Groups.of_dispatch`."""
        waves = trace.waves
        se, cu = waves.se[bounds[:-1]], waves.cu[bounds[:-1]]
        units, count = Units.seen(trace.devices[device], se, cu), int(groups.max()) + 1
        kinds, mine = np.arange(len(units) * count), slice(bounds[0], bounds[-1])
        kind, rows = np.empty(bounds[-1] - bounds[0], np.min_scalar_type(len(kinds))), units.rows_of(se, cu)
        own_groups = groups.astype(kind.dtype)

        def fill(unit: int) -> None:
            own = own_groups.take(waves.dispatch[bounds[unit] : bounds[unit + 1]])
            np.add(own, int(rows[unit] * count), out=kind[bounds[unit] - bounds[0] :][: len(own)])

        in_parallel(fill, range(len(rows)), worth_it=is_worth_it(len(kind)))
        parts = [(waves.start_ticks[mine], waves.end_ticks[mine], kind)]
        timeline = SortedEvents.build(parts, len(kinds), trace.span_ticks)
        ones = np.ones_like(kinds)
        levels = _levels(timeline, (kinds // count, ones, len(units)), (kinds % count, ones, count))
        basis: Basis = trace.basis("measured")
        return cls(basis, units, np.arange(len(units)), False, trace.span_ticks[0], 1, cus, *levels)

    @classmethod
    def of_samples(cls, trace: Trace, device: int, groups: Ints) -> Self | None:
        periodic = trace.device_samples.of_device(device)
        instants = pc_levels if device in pc_sampled_devices(trace) else held_samples
        samples = _as_held(trace, device, periodic) if len(periodic) else instants(trace, device)
        if not len(samples):
            return None
        some = slice(1 if len(periodic) else None)
        units = Units.seen(replace(trace.devices[device], cus=None), samples.se[some], samples.cu[some])
        row, starts = units.rows_of(samples.se, samples.cu), samples.start_ticks
        dispatch = samples.dispatch
        if not len(periodic):
            dispatch = np.where(dispatch == MISSING, _running(trace, device, starts, starts), dispatch)
        steps = np.rint(np.minimum(samples.waves_per_cu, 2**24 / len(units)) * _STEPS_PER_WAVE).astype(
            np.int64
        )
        kind, (rows, group, weight) = _kinds(row, groups[dispatch], steps)
        timeline = SortedEvents.build([(starts, samples.end_ticks, kind)], len(rows), trace.span_ticks)
        levels = _levels(timeline, (rows, weight, len(units)), (group, weight, int(groups.max()) + 1))
        basis: Basis = trace.basis("sampled")
        scales = (_STEPS_PER_WAVE, _STEPS_PER_WAVE * len(units))
        return cls(basis, units, np.arange(len(units)), False, trace.span_ticks[0], *scales, *levels)

    @classmethod
    def of_model(
        cls, trace: Trace, device: int, modelled_occupancy: ModelledOccupancy, basis: Basis, groups: Ints
    ) -> Self:
        units, turn = Units.dealt(trace.devices[device])
        sizes, series = np.unique(-modelled_occupancy.cus, return_inverse=True)
        waves = modelled_occupancy.waves_per_cu.clip(-_MOST_WAVES_PER_CU, _MOST_WAVES_PER_CU)
        steps = np.copysign(np.maximum(np.rint(abs(waves) * _STEPS_PER_WAVE), 1), waves).astype(np.int64)
        # Series 0 stays empty, for the units that no layer reaches.
        kind, (rows, group, weight) = _kinds(
            series + 1, groups[modelled_occupancy.dispatch], steps - steps.min()
        )
        weight = weight + steps.min()
        parts = [(modelled_occupancy.start_ticks, modelled_occupancy.end_ticks, kind)]
        timeline = SortedEvents.build(parts, len(rows), trace.span_ticks)
        levels = _levels(
            timeline,
            (rows, weight, len(sizes) + 1),
            (group, weight * -sizes[rows - 1], int(groups.max()) + 1),
        )
        scales = (_STEPS_PER_WAVE, _STEPS_PER_WAVE * len(units))
        return cls(basis, units, np.searchsorted(sizes, -turn), True, trace.span_ticks[0], *scales, *levels)


def _levels(
    timeline: SortedEvents, by_unit: tuple[Ints, Ints, int], by_group: tuple[Ints, Ints, int]
) -> tuple[Levels, Levels, Levels]:
    def build(series: tuple[Ints, Ints, int]) -> Levels:
        levels = Levels.build(timeline, *series)
        if levels.count == 1:
            levels.extremes(np.arange(2))  # Every frame needs its blocks, so they belong in a cached index.
        return levels

    every = ((np.zeros_like(by_group[0]), by_group[1], 1), by_unit, by_group)
    total, units, groups = in_parallel(build, every, worth_it=is_worth_it(len(timeline.ticks)))
    return units, groups, total


def _kinds(*columns: Ints) -> tuple[Ints, tuple[Ints, ...]]:
    """A number for each distinct row, and the columns of the distinct rows."""
    shape = tuple(int(values.max()) + 1 for values in columns)
    distinct, kind = np.unique(np.ravel_multi_index(columns, shape), return_inverse=True)
    return kind, np.unravel_index(distinct, shape)


def _as_held(trace: Trace, device: int, samples: DeviceSamples) -> HeldSamples:
    """Each takes the colour of the dispatch at its middle, or else of the last that ran in it."""
    starts, ends = samples.start_ticks, samples.end_ticks
    middles = starts + (ends - starts) // 2
    dispatch = _running(trace, device, middles, middles)
    rest = np.flatnonzero((dispatch == MISSING) & (samples.waves_per_cu > 0))
    dispatch[rest] = _running(trace, device, starts[rest] - (ends - starts)[rest], ends[rest])
    return HeldSamples.build(
        start_ticks=starts, end_ticks=ends, dispatch=dispatch, waves_per_cu=samples.waves_per_cu
    )


def _running(trace: Trace, device: int, since: Ints, until: Ints) -> Ints:
    """Of the dispatches begun by `until`: the last, or else any, that still ran at `since`."""
    table = trace.dispatches
    rows = np.flatnonzero(table.device == device)
    place = np.searchsorted(table.start_ticks[rows], until, "right") - 1
    ends, found = np.append(table.end_ticks, -NEVER), np.full(len(since), MISSING)
    for candidates in (rows[furthest_so_far(table.end_ticks[rows])], rows):
        row = np.append(candidates, MISSING)[place]
        found = np.where(ends[row] > since, row, found)
    return found
