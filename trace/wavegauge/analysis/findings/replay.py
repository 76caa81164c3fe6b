"""How much sooner a run would end if some of its work were shorter, or some of its waits were gone.

Every kernel and copy waits for its launch, for the one before it on its stream, and for the last to end on
its GPU. Every blocking host call waits for the GPU. The replay goes through them in order of time, and
carries along how much earlier each could be. So work that is overlapped, or that the host cannot feed any
faster, saves nothing. Delays that the trace does not explain stay as they are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wavegauge.analysis.gaps.attribution import CLOCK_SLACK_NS
from wavegauge.analysis.gaps.host_activity import HostActivity
from wavegauge.arrays import MISSING, NEVER, Bools, Floats, Ints, TimeSet, group_codes, groups, pick
from wavegauge.arrays.compiled import compiled
from wavegauge.model.host_calls import Call

_WORTH_COMPILING_EVENTS = 1_000_000
"""Over all replays of a GPU. Python takes about as long for so many as Numba takes to load."""
_FULL_QUEUE_NS = 1_000_000
"""A launch this far ahead of its kernel may have waited for room in the queue."""
_WAIT, _QUEUE_WAIT, _LAUNCH, _START = range(4)


@dataclass(frozen=True, eq=False)
class WhatIf:
    """A change to replay. What is None stays as it was."""

    kernel_cuts_ticks: Floats | None = None
    """By how much each dispatch gets shorter."""
    copy_cuts_ticks: Floats | None = None
    unblocked: Bools | None = None
    """The host calls that no longer wait."""
    host_cuts: dict[int, TimeSet] | None = None
    """For each device, time that its host no longer spends."""


class Replay:
    def __init__(self, host: HostActivity, chosen: Bools) -> None:
        """Takes the GPUs that ran any of the chosen dispatches."""
        by_device = groups(host.trace.dispatches.device)
        self._devices = [_DeviceReplay(host, rows) for rows in by_device if chosen[rows].any()]

    def saving_ticks(self, change: WhatIf) -> float:
        """The mean over the GPUs."""
        return float(np.mean([device.saving_ticks(change) for device in self._devices]))


class _DeviceReplay:
    def __init__(self, host: HostActivity, dispatch_rows: Ints) -> None:
        trace, calls = host.trace, host.trace.host_calls
        self._events_replayed = 0
        self._device = int(trace.dispatches.device[dispatch_rows[0]])
        self._rows = dispatch_rows, host.copies(self._device).rows
        tables = trace.dispatches.take(self._rows[0]), trace.copies.take(self._rows[1])
        starts, ends, queues, streams, launches = (
            np.concatenate([getattr(table, name) for table in tables])
            for name in ("start_ticks", "end_ticks", "queue", "stream", "launch")
        )
        launches = pick(host.outer, launches)
        launched = np.minimum(pick(calls.start_ticks, launches, NEVER), starts)
        by_end = np.argsort(ends, kind="stable")
        on_stream, self._lasts = np.full(len(starts), MISSING), []
        for rows in groups(group_codes([queues, streams])):
            rows = rows[np.argsort(starts[rows], kind="stable")]
            on_stream[rows[1:]] = rows[:-1]
            self._lasts.append(rows[ends[rows].argmax()])
        self._end_slacks = ends.max() - ends[self._lasts]
        on_device = pick(by_end, np.searchsorted(ends[by_end], starts, "right") - 1)
        on_device[on_device == np.arange(len(starts))] = MISSING
        # One of the three held the work up, so the slack of the others is what they have beyond that one's.
        slacks = np.stack([starts - pick(ends, on_stream), starts - pick(ends, on_device), starts - launched])
        slacks = np.where(np.stack([on_stream, on_device, launches]) == MISSING, np.inf, slacks.clip(0))
        slacks -= np.nan_to_num(slacks.min(axis=0), posinf=0)
        mine = np.isin(calls.process, calls.process[launches[launches != MISSING]])
        blocking = mine & ((host.call_kinds == Call.SYNC) | host.is_blocking_copy)
        # A copy from pageable memory may return a little before it is done, and still have held the host up.
        is_copy = np.arange(len(starts)) >= len(dispatch_rows)
        ahead = launches[(launches != MISSING) & (is_copy | (starts - launched > _FULL_QUEUE_NS))]
        self._waits = waits = np.concatenate([np.flatnonzero(blocking), np.unique(ahead[~blocking[ahead]])])
        begun, returned = calls.start_ticks[waits], calls.end_ticks[waits]
        awaited = pick(by_end, np.searchsorted(ends[by_end], returned + CLOCK_SLACK_NS, "right") - 1)
        earlier = pick(by_end, np.searchsorted(ends[by_end], returned, "right") - 1)
        awaited = np.where(pick(starts, awaited) < returned, awaited, earlier)
        waited = np.minimum(pick(ends, awaited), returned) - begun
        timed = np.flatnonzero(launches != MISSING)
        kinds = np.concatenate(
            [np.where(blocking[waits], _WAIT, _QUEUE_WAIT), [_LAUNCH] * len(timed), [_START] * len(starts)]
        )
        times = np.concatenate([returned, launched[timed], starts])
        order = np.lexsort((kinds, times))
        items = np.concatenate([np.arange(len(waits)), timed, np.arange(len(starts))])
        self._times, self._lengths = times[order], (returned - begun).astype(np.float64)
        self._fixed = (
            kinds[order].astype(np.int64),
            items[order],
            on_stream,
            on_device,
            *slacks,
            awaited,
            waited * 1.0,
        )

    def saving_ticks(self, change: WhatIf) -> float:
        given = zip((change.kernel_cuts_ticks, change.copy_cuts_ticks), self._rows, strict=True)
        cuts = np.concatenate(
            [np.zeros(len(rows)) if every is None else every[rows] for every, rows in given]
        )
        unblocked = (
            np.zeros(len(self._waits), np.bool_)
            if change.unblocked is None
            else change.unblocked[self._waits]
        )
        spared = np.zeros(len(self._times))
        if time := (change.host_cuts or {}).get(self._device):
            spared += time.ticks_within(
                np.append(min(time.starts[0], self._times[0]), self._times[:-1]), self._times
            )
        arrays = (*self._fixed, cuts, np.where(unblocked, self._lengths, -1), spared)
        self._events_replayed += len(self._times)
        if self._events_replayed > _WORTH_COMPILING_EVENTS:
            gains = _gains_compiled(*arrays)
        else:
            gains = _gains(*(values.data for values in arrays))
        return max(0.0, float((np.asarray(gains)[self._lasts] + self._end_slacks).min()))


def _gains(
    kinds: Any, items: Any, on_stream: Any, on_device: Any, stream_slack: Any, device_slack: Any,
    host_slack: Any, awaited: Any, waited: Any, cuts: Any, unblocked: Any, spared: Any,
) -> Any:  # fmt: skip
    """How much earlier each kernel or copy ends. The spare last entry answers for MISSING."""
    gains, at_launch, host = [0.0] * (len(cuts) + 1), [0.0] * len(cuts), 0.0
    for event in range(len(kinds)):
        kind, item = kinds[event], items[event]
        host += spared[event]
        if kind == _LAUNCH:
            at_launch[item] = host
        elif kind == _START:
            gain = min(
                gains[on_stream[item]] + stream_slack[item],
                gains[on_device[item]] + device_slack[item],
                at_launch[item] + host_slack[item],
            )
            gains[item] = cuts[item] + (gain if gain < np.inf else 0.0)
        elif unblocked[item] >= 0:
            host += unblocked[item]
        elif awaited[item] >= 0:
            after = min(host + max(waited[item], 0.0), gains[awaited[item]] + max(-waited[item], 0.0))
            host = after if kind == _WAIT else max(host, after)
    return gains


_gains_compiled = compiled()(_gains)
