"""Which lanes the host has: its steps, stacks, markers and runtime calls, rank by rank."""

from collections.abc import Iterator

import numpy as np

from wavegauge.arrays import MISSING, Ints, groups
from wavegauge.model.nesting import by_thread
from wavegauge.model.ranks import ranks_of
from wavegauge.model.steps import find_steps, launches_of, main_threads
from wavegauge_viewer.drawing.lanes.base import Lane
from wavegauge_viewer.drawing.lanes.records import step_lane, thread_lanes
from wavegauge_viewer.drawing.lanes.stacks import StackLane
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.host_ranges import host_ranges

_OWN_LANE_THREADS = 4


class HostLanes:
    """A rank's lanes go with its first GPU. With one rank, or with no GPU, they are those of device None."""

    def __init__(self, document: Document, run: int) -> None:
        self._document, self._trace, self._run = document, document.trace, run
        self._ranges = host_ranges(self._trace)
        self._steps, self._items, self._calls = (
            self._by_device(table.process)
            for table in (find_steps(self._trace), self._ranges, self._trace.host_calls)
        )

    @property
    def _steps_repeat_dispatches(self) -> bool:
        """Whether each inferred step is one dispatch, so that their lane would say nothing new."""
        steps = find_steps(self._trace)
        return steps.basis[0] != "named" and len(steps) >= len(self._trace.dispatches) - 1

    def _by_device(self, process: Ints) -> dict[int, Ints]:
        if len(ranks_of(self._trace)) == 1:
            return {MISSING: np.arange(len(process))} if len(process) else {}
        devices = self._document.devices_of_processes(process)
        return {int(devices[rows[0]]): rows for rows in groups(devices)}

    def overall_steps(self) -> Iterator[Lane]:
        """Shows the first rank's steps above the rows of all ranks."""
        for device in [] if MISSING in self._steps else list(self._steps)[:1]:
            lane = step_lane(self._trace, self._run, None, self._steps[device], self._whose(device))
            lane.is_summary = True
            yield lane

    def of(self, device: int | None) -> Iterator[Lane]:
        trace, run, key = self._trace, self._run, MISSING if device is None else device
        if key in self._steps and not self._steps_repeat_dispatches:
            yield step_lane(trace, run, device, self._steps[key], self._whose(key))
        for whose, items in self._by_rank(self._items, self._ranges.process, key):
            if len(items := items[~self._ranges.is_step[items]]):
                if self._ranges.are_stacks:
                    yield from self._stack_lanes(device, items, whose)
                else:
                    yield from thread_lanes(trace, run, device, "markers", items, whose)
        for whose, rows in self._by_rank(self._calls, trace.host_calls.process, key):
            yield from thread_lanes(trace, run, device, "host", rows, whose)

    def _whose(self, device: int) -> str:
        return "" if device == MISSING else self._trace.devices[device].process

    def _by_rank(self, by_device: dict[int, Ints], process: Ints, device: int) -> Iterator[tuple[str, Ints]]:
        """Names the rank of a device's rows. Those of no device may be of ranks that ran no kernel."""
        ranks, rows = ranks_of(self._trace), by_device.get(device)
        if rows is not None and (device != MISSING or len(ranks) == 1):
            yield self._whose(device), rows
        elif rows is not None:
            owners = ranks.of_process(process[rows])
            yield from (((*ranks.labels, "")[owners[own[0]]], rows[own]) for own in groups(owners))

    def _stack_lanes(self, device: int | None, items: Ints, whose: str) -> Iterator[Lane]:
        """Gives a lane to the main thread and to those that launch kernels, and one more to all the rest."""
        ranges, launches, main = (
            self._ranges,
            launches_of(self._trace, "dispatches"),
            main_threads(self._trace),
        )
        threads = {key: items[own] for key, own in by_thread(ranges.process[items], ranges.thread[items])}
        counts = {
            key: np.count_nonzero((launches.thread == key[1]) & (launches.process == key[0]))
            for key in threads
        }
        ranked = sorted(
            threads, key=lambda key: (main.get(key[0]) != key[1], -counts[key], -len(threads[key]))
        )
        own = [key for key in ranked[:_OWN_LANE_THREADS] if counts[key] or key == ranked[0]]
        title, several = ", ".join(filter(None, ["Stack", whose])), len({key[0] for key in own}) > 1
        for process, thread in own:
            which = "" if len(threads) == 1 else f"thread {thread}"
            which += f" of process {process}" if several or (whose and device is None) else ""
            lane = StackLane(ranges, self._run, device, threads[process, thread], title, which)
            lane.note = f"main {which}" if which and main.get(process) == thread else which
            yield lane
        if rest := [threads[key] for key in ranked if key not in own]:
            title = ", ".join(filter(None, ["Other threads", whose]))
            lane = StackLane(ranges, self._run, device, np.sort(np.concatenate(rest)), title, "other threads")
            lane.starts_folded = True
            yield lane
