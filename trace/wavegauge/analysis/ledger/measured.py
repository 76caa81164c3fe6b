"""The pieces of dispatches that have wave records.

The dispatches are laid end to end on one private axis, on which each is cut into pieces. Waves are then
added to the pieces one CU at a time, so memory follows the pieces and the largest CU, not the trace.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wavegauge.analysis.dispatch_ceilings import Ceilings
from wavegauge.analysis.ledger.pieces import Pieces, Room, Share, neighbours, overlapped, spread
from wavegauge.columns import MISSING, Bools, Floats, Ints, Table, column
from wavegauge.errors import WavegaugeError
from wavegauge.model import Device, Diagnostic, Trace, WaveFlag, Waves
from wavegauge.tidy import unit_bounds

_MAX_PIECES_PER_DISPATCH = 2048
_PIECES_PER_WAVE = 16
_PIECE_BUDGET = 1 << 18
_TOLERABLE_SKEW = 0.2
_NEVER = np.iinfo(np.int64).max
_CLIPPED = WaveFlag.START_UNKNOWN | WaveFlag.END_UNKNOWN


@dataclass(frozen=True, eq=False)
class WaveFacts(Table):
    """What the wave records say of each dispatch. A dispatch without any has `waves` 0."""

    waves: Ints = column(np.int64, 0)
    clipped: Ints = column(np.int64, 0)
    """Waves that lack their start or their end."""
    with_workgroup: Ints = column(np.int64, 0)
    first_start_ticks: Ints = column(np.int64, _NEVER)
    last_start_ticks: Ints = column(np.int64, -_NEVER)
    first_end_ticks: Ints = column(np.int64, _NEVER)
    last_end_ticks: Ints = column(np.int64, -_NEVER)
    life_sum_ticks: Floats = column(np.float64, 0)
    longest_life_ticks: Ints = column(np.int64, 0)
    cus_used: Ints = column(np.int32, 0)
    peak: Ints = column(np.int32, 0)
    """The most on one CU at once."""
    ramp_waves: Ints = column(np.int64, 0)
    """Those that started before any had ended."""


@dataclass(frozen=True, eq=False)
class Measured:
    pieces: Pieces
    facts: WaveFacts
    incomplete: Bools
    """The dispatches whose records have holes."""
    skewed: Bools
    """Those whose engines' clocks lie too far apart to place a ramp or a tail."""
    diagnostics: list[Diagnostic]


def measure(trace: Trace, found: Ceilings, room: Room) -> Measured:
    """Also refines `room` for the dispatches that have waves."""
    count = len(trace.dispatches)
    if not len(trace.waves):
        none = WaveFacts.build(waves=np.broadcast_to(np.int64(0), count))
        return Measured(Pieces.build(), none, np.zeros(count, np.bool_), np.zeros(count, np.bool_), [])
    bounds = unit_bounds(trace.waves)
    # Waves of no known dispatch still take slots: they get one spare row for each device.
    devices = np.concatenate([trace.dispatches.device, np.arange(len(trace.devices))])
    facts = _survey(trace, bounds, len(devices))
    axis = _Axis(trace, facts)
    used, held = _fill(trace, found, bounds, axis, facts)
    cus = traced_cus(trace, bounds)
    used, held = (area / np.maximum(axis.lengths, 1) / cus[devices[axis.owner]] for area in (used, held))
    real = facts.take(slice(count))
    notes: list[Diagnostic] = []
    incomplete = _refine_room(trace, found, room, real, cus, notes)
    skewed = _skewed(trace, real)
    others, reachable = _beside_others(axis, devices, room, used, held)
    mine = axis.owner < count
    row, starts, lengths = axis.owner[mine], axis.start_ticks[mine], axis.lengths[mine]
    waiting = starts < real.last_start_ticks[row]
    grouped = (real.with_workgroup == real.waves) | (found.waves_per_workgroup == 1)
    # Until a wave has ended no slot can be held, so the first ramp needs no workgroups.
    sure = (grouped | (found.waves_per_workgroup > 0))[row] | (starts < real.first_end_ticks[row])
    cause = np.where(waiting, np.where(sure, Share.LAUNCH_RATE, Share.UNEXPLAINED), Share.TAIL)
    unsure_held = np.where(waiting, Share.UNEXPLAINED, Share.TAIL)
    duration = (axis.ends - axis.starts)[row]
    pieces = Pieces.build(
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
    return Measured(pieces.take(pieces.weight > 0), real, incomplete, skewed, notes)


def _by_cu(trace: Trace, bounds: Ints) -> Iterator[tuple[Waves, Ints]]:
    """Each CU's waves, with the row that owns each."""
    for first, last in pairwise(bounds):
        waves = trace.waves.take(slice(first, last))
        spare = len(trace.dispatches) + int(waves.device[0])
        yield waves, np.where(waves.dispatch == MISSING, spare, waves.dispatch).astype(np.int64)


def _survey(trace: Trace, bounds: Ints, owners: int) -> WaveFacts:
    blank = WaveFacts.build(waves=np.zeros(owners, np.int64))
    facts = WaveFacts(**{name: np.array(values) for name, values in blank.columns().items()})
    for waves, owner in _by_cu(trace, bounds):
        # A CU's waves come in runs of one dispatch, and reducing each run first is much the quickest.
        runs = np.flatnonzero(np.append(True, owner[1:] != owner[:-1]))
        rows, lives = owner[runs], waves.end_ticks - waves.start_ticks
        fresh = waves.flags & WaveFlag.RESTORED == 0
        for combine, total, values in (
            (np.add, facts.waves, fresh),
            (np.add, facts.clipped, waves.flags & _CLIPPED != 0),
            (np.add, facts.with_workgroup, fresh & (waves.workgroup != MISSING)),
            (np.add, facts.life_sum_ticks, lives),
            (np.maximum, facts.longest_life_ticks, lives),
            (np.minimum, facts.first_start_ticks, waves.start_ticks),
            (np.maximum, facts.last_start_ticks, np.where(fresh, waves.start_ticks, -_NEVER)),
            (np.minimum, facts.first_end_ticks, waves.end_ticks),
            (np.maximum, facts.last_end_ticks, waves.end_ticks),
        ):
            combine.at(total, rows, combine.reduceat(values, runs, dtype=total.dtype))
        facts.cus_used[rows] += 1  # Indexing adds once, however often a row repeats.
    only_restored = (facts.cus_used > 0) & (facts.waves == 0)
    facts.waves[only_restored] = 1
    np.maximum(
        facts.last_start_ticks, facts.first_start_ticks, out=facts.last_start_ticks, where=only_restored
    )
    return facts


class _Axis:
    """A dispatch's time t lies at `shift[row] + t`; its pieces begin at `edges`."""

    def __init__(self, trace: Trace, facts: WaveFacts) -> None:
        table, traced = trace.dispatches, facts.waves > 0
        self.starts, self.ends = (
            np.where(traced, t, 0) for t in (facts.first_start_ticks, facts.last_end_ticks)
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
        wanted = np.minimum(facts.waves * _PIECES_PER_WAVE, np.clip(durations, 1, _MAX_PIECES_PER_DISPATCH))
        counts = np.ceil(wanted * min(1, _PIECE_BUDGET / wanted.sum())).astype(np.int64)
        owner, rank = spread(counts)
        even = base[owner] + (rank * (durations[owner] / counts[owner]) + 1e-6).astype(np.int64)
        turns = [(self.shift + t)[traced] for t in (facts.first_end_ticks, facts.last_start_ticks, self.ends)]
        edges = np.sort(np.concatenate([even, *turns]))
        self.edges = edges[np.append(True, edges[1:] != edges[:-1])]
        self.owner = np.searchsorted(base, self.edges, "right") - 1
        self.start_ticks = self.edges - self.shift[self.owner]
        next_ticks = self.start_ticks + np.diff(self.edges, append=self.edges[-1])
        self.lengths = np.minimum(next_ticks, self.ends[self.owner]) - self.start_ticks


class _Areas:
    """The integral, over each piece, of how many intervals are open."""

    def __init__(self, axis: _Axis) -> None:
        self.axis = axis
        self.steps, self.late = np.zeros(len(axis.edges), np.int64), np.zeros(len(axis.edges))

    def add(self, positions: Ints, step: int) -> Ints:
        """Sorted starts (step 1) or ends (step -1). Returns the piece of each."""
        piece = np.searchsorted(self.axis.edges, positions, "right") - 1
        np.add.at(self.steps, piece, step)
        np.add.at(self.late, piece, (positions - self.axis.edges[piece]) * float(step))
        return piece

    def totals(self) -> Floats:
        return np.cumsum(self.steps) * self.axis.lengths.astype(np.float64) - self.late


def _fill(
    trace: Trace, found: Ceilings, bounds: Ints, axis: _Axis, facts: WaveFacts
) -> tuple[Floats, Floats]:
    """Wave time and held time in each piece. Also sets the peak and the ramp in `facts`."""
    used, held = _Areas(axis), _Areas(axis)
    sizes = np.append(np.maximum(found.waves_per_workgroup, 1), np.ones(len(trace.devices), np.int32))
    grouped = facts.with_workgroup == facts.waves
    for waves, owner in _by_cu(trace, bounds):
        ramp = np.flatnonzero(waves.start_ticks < facts.first_end_ticks[owner])
        np.add.at(facts.ramp_waves, owner[ramp], 1)
        shift = axis.shift[owner]
        starts, ends = np.sort(waves.start_ticks + shift, kind="stable"), waves.end_ticks + shift
        group_ends = _workgroup_ends(waves, owner, ends, sizes, grouped)
        early = group_ends > ends
        held.add(np.sort(ends[early]), 1)
        held.add(np.sort(group_ends[early]), -1)
        ends.sort()
        used.add(ends, -1)
        resident = np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts, "right")
        np.maximum.at(facts.peak, axis.owner[used.add(starts, 1)], resident.astype(np.int32))
    return used.totals(), held.totals()


def _workgroup_ends(waves: Waves, owner: Ints, ends: Ints, sizes: Ints, grouped: Bools) -> Ints:
    """When each wave's workgroup ended.

    Without ids, waves that began one after another on the CU stand in for a workgroup. The slots that
    they seem to hold are only ever charged to `unexplained`.
    """
    group = waves.workgroup.astype(np.int64)
    if not grouped[owner].all():
        order = np.argsort(owner, kind="stable")
        rank = np.empty(len(owner), np.int64)
        rank[order] = np.arange(len(owner)) - np.searchsorted(owner[order], owner[order])
        group = np.where(grouped[owner], group, rank // sizes[owner])
    keys = owner << 32 | group & 0xFFFFFFFF
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    latest = np.empty_like(ends)
    latest[order] = np.repeat(np.maximum.reduceat(ends[order], firsts), np.diff(firsts, append=len(order)))
    # A wave that was saved, or restored without its id, holds nothing for anyone.
    return np.where((waves.flags & WaveFlag.SAVED != 0) | (group == MISSING), ends, latest)


def traced_cus(trace: Trace, bounds: Ints) -> Floats:
    """For each device, the CUs on which a wave would have been seen."""
    firsts = trace.waves.take(bounds[:-1])
    return np.array(
        [
            max(1, _covered(device, Counter(firsts.se[firsts.device == index].tolist())))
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


def _refine_room(
    trace: Trace, found: Ceilings, room: Room, facts: WaveFacts, cus: Floats, notes: list[Diagnostic]
) -> Bools:
    """Returns the dispatches whose records have holes, so that a free slot proves nothing."""
    table, rows = trace.dispatches, np.flatnonzero(facts.waves)
    whole_device = room.cus[rows] <= cus[table.device[rows]]
    room.cus[rows] = cus[table.device[rows]]
    peak, seen = facts.peak[rows], facts.waves[rows] / room.cus[rows]
    for index, device in enumerate(trace.devices):
        here = table.device[rows] == index
        if here.any() and peak[here].max() > (device.slots_per_cu or 0):
            room.slots[rows[here]] = peak[here].max()
            notes.append(_slots_note(device, int(peak[here].max())))
    # Waves that end early can let part of one more workgroup in; a whole one more cannot be.
    size = found.waves_per_workgroup[rows]
    beyond = (found.waves_per_cu[rows] > 0) & (peak >= found.waves_per_cu[rows] + size)
    if beyond.any():
        notes.append(_beyond_note(trace, found, facts, rows[beyond]))
    most = np.where(beyond | (found.waves_per_cu[rows] <= 0), room.slots[rows], room.most_ceiling[rows])
    least = np.where(found.known[rows] & ~beyond, most, np.minimum(peak, most))
    room.most_ceiling[rows], room.least_ceiling[rows] = most, least
    # An engine's share of a grid varies a little, so on part of a device only a gross shortfall counts.
    expected = room.asked[rows]
    short = np.where(whole_device, seen < expected * (1 - 1e-9), seen < expected / 2 - size)
    asked = np.where(short, expected, seen)
    # Traced engines may have had room for their part of a grid that the device as a whole had not.
    may_fit = (asked <= least) & ~(expected > most)
    room.asked[rows] = np.where(may_fit, asked, np.nan)
    if short.any():
        notes.append(_shortfall_note(trace, facts, room, rows[short], float(expected[short][0])))
    incomplete = (facts.clipped > 0) | _during_loss(trace)
    incomplete[rows] |= short
    return incomplete


def _skewed(trace: Trace, facts: WaveFacts) -> Bools:
    """Engines begin a dispatch together, so the spread of their first waves measures their clocks' offsets."""
    if not any(note.code == "engines_not_aligned" for note in trace.diagnostics):
        return np.zeros(len(facts), np.bool_)
    waves, latest = trace.waves, np.array(facts.first_start_ticks)
    for engine in np.unique(waves.se):
        mine = (waves.se == engine) & (waves.dispatch != MISSING)
        first = np.full(len(facts), _NEVER)
        np.minimum.at(first, waves.dispatch[mine], waves.start_ticks[mine])
        np.maximum(latest, first, out=latest, where=first != _NEVER)
    span = np.where(facts.waves > 0, facts.last_end_ticks - facts.first_start_ticks, 0)
    return latest - facts.first_start_ticks > _TOLERABLE_SKEW * span


def _during_loss(trace: Trace) -> Bools:
    table, events = trace.dispatches, trace.events
    lost = events.take(events.kind.where(lambda kind: kind == "lost"))
    begun = np.searchsorted(lost.start_ticks, table.end_ticks)
    return begun > np.searchsorted(np.sort(lost.end_ticks), table.start_ticks)


def _beside_others(
    axis: _Axis, devices: Ints, room: Room, used: Floats, held: Floats
) -> tuple[Floats, Floats]:
    """For each piece: other dispatches' waves, and how many of its own had room beside them."""
    others, reachable = np.zeros(len(used)), np.full(len(used), np.inf)
    shared = overlapped(axis.starts, axis.ends, devices)[axis.owner]
    loads = np.vstack([room.loads, np.zeros((len(devices) - len(room.loads), 3))])
    for device in np.unique(devices[axis.owner[shared]]):
        mine = np.flatnonzero(shared & (devices[axis.owner] == device))
        load, starts = loads[axis.owner[mine]].T, axis.start_ticks[mine]
        values = np.vstack([used[mine], load * (used + held)[mine]])
        beside = neighbours(starts, starts + axis.lengths[mine], values)
        others[mine] = beside[0]
        left = np.maximum(1 - beside[1:], 0)
        reachable[mine] = np.divide(left, load, out=np.full_like(load, np.inf), where=load > 0).min(axis=0)
    return others, reachable


def _slots_note(device: Device, peak: int) -> Diagnostic:
    cause = (
        f"One {device.unit} held {peak} waves at once, more than its {device.slots_per_cu} slots"
        if device.slots_per_cu
        else f"The trace does not say how many wave slots a {device.unit} has"
    )
    message = f"{cause}, so shares are of the most waves seen on one, {peak}."
    return Diagnostic("slots_from_peak", message, "Give the right GPU with --gpu.")


def _beyond_note(trace: Trace, found: Ceilings, facts: WaveFacts, rows: Ints) -> Diagnostic:
    row = rows[0]
    message = (
        f"Dispatch {trace.dispatches.id[row]} had {facts.peak[row]} waves on one CU, although its recorded "
        f"resources allow {found.waves_per_cu[row]}. Such a ceiling is wrong, and is left out of the ledger."
    )
    remedy = "Check the GPU (--gpu), the wave size, and the register counts (--registers, --trust-registers)."
    return Diagnostic("above_ceiling", message, remedy, len(rows))


def _shortfall_note(trace: Trace, facts: WaveFacts, room: Room, rows: Ints, asked: float) -> Diagnostic:
    row = rows[0]
    message = (
        f"Dispatch {trace.dispatches.id[row]} has {facts.waves[row]:,} wave records where its grid implies "
        f"{asked * room.cus[row]:,.0f}. Its occupancy reads too low, and its free slots count as unexplained."
    )
    return Diagnostic("waves_missing", message, "Capture again with a larger buffer.", len(rows))
