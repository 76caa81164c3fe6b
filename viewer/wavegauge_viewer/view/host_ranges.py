"""Markers and Python frames as one list of ranges, which the flame chart draws and Find searches."""

import re
from functools import cached_property

import numpy as np

from wavegauge.arrays import Bools, Ints, TimeSet
from wavegauge.model import Trace, once_per_trace
from wavegauge.model.libraries import Origin, origin_of, pattern
from wavegauge.model.nesting import by_thread
from wavegauge.model.steps import launches_of, named_steps
from wavegauge_viewer.view.state import Selection

ROLES = ("your code", "library code", "Python and framework", "module", "marker", "operator")
_OWN, _LIBRARY, _RUNTIME, _MODULE, MARKER, _OPERATOR = range(len(ROLES))
_FRAME = re.compile(r"(?:.*[/\\])?([^/\\]+)\((\d+)\): (.*)")
_BUILT_IN = re.compile(r"<built-in (?:method|function) (\w+).*")
_BACKWARD_WRAPPER = "autograd::engine::evaluate_function: "


class HostRanges:
    """An item is a row of `Trace.frames`, or past those one of `Trace.markers`."""

    def __init__(self, trace: Trace) -> None:
        self.trace, frames, markers = trace, trace.frames, trace.markers
        self.starts, self.ends, self.process, self.thread = (
            np.concatenate([getattr(frames, name), getattr(markers, name)])
            for name in ("start_ticks", "end_ticks", "process", "thread")
        )
        self.names = (*frames.name.names, *markers.name.names)
        self.codes = np.concatenate([frames.name.codes, markers.name.codes + len(frames.name.names)])
        """For each item, a position in `names`."""
        self.roles = np.full(len(self.names), MARKER)
        """For each name, a position in `ROLES`."""
        self.roles[: len(frames.name.names)] = [_role_of_frame(name) for name in frames.name.names]
        self.roles[self.codes[len(frames) :][markers.kind.where("operator".__eq__)]] = _OPERATOR
        self.is_step = np.append(np.zeros(len(frames), np.bool_), named_steps(trace))

    @cached_property
    def are_stacks(self) -> bool:
        """Whether they come from a framework. A program's own ROCTx or NVTX ranges are plain markers."""
        return len(self.trace.frames) > 0 or bool((self.roles == _OPERATOR).any())

    def is_minor(self, items: Ints) -> Bools:
        """Marks the frames that are shown only on request."""
        return np.asarray(self.roles[self.codes[items]] == _RUNTIME)

    def roles_shown(self, all_frames: bool) -> set[int]:
        return set(self.roles.tolist()) - (set() if all_frames else {_RUNTIME})

    def selection(self, run: int, item: int) -> Selection:
        count = len(self.trace.frames)
        return Selection("frames", run, item) if item < count else Selection("markers", run, item - count)

    def item_of(self, selection: Selection) -> int | None:
        first = {"frames": 0, "markers": len(self.trace.frames)}.get(selection.kind)
        return None if first is None else first + selection.row

    def role(self, item: int) -> str:
        return ROLES[self.roles[self.codes[item]]]

    def launched_within(self, items: Ints) -> Bools:
        """Marks the dispatches that were launched inside any of these ranges, on the range's own thread."""
        launches = launches_of(self.trace, "dispatches")
        found = np.zeros(len(launches), np.bool_)
        for (process, thread), own in by_thread(self.process[items], self.thread[items]):
            rows = np.flatnonzero((launches.thread == thread) & (launches.process == process))
            inside = TimeSet.covering(self.starts[items[own]], self.ends[items[own]])
            found[rows] = inside.ticks_within(launches.ticks[rows], launches.ticks[rows] + 1) > 0
        return found


@once_per_trace
def host_ranges(trace: Trace) -> HostRanges:
    return HostRanges(trace)


def short_label(name: str) -> str:
    """Puts first what tells a frame from its neighbours, as in "forward  model.py:12"."""
    if match := _FRAME.fullmatch(name):
        return f"{match[3]}  {match[1]}:{match[2]}"
    if match := _BUILT_IN.fullmatch(name):
        return match[1]
    return pattern("frames", "module").sub("", name.removeprefix(_BACKWARD_WRAPPER))


def is_minor_frame(name: str) -> bool:
    return _role_of_frame(name) == _RUNTIME


def _role_of_frame(name: str) -> int:
    if pattern("frames", "module").match(name):
        return _MODULE
    origin = origin_of(name)
    return _OWN if origin == Origin.USER else _LIBRARY if origin >= Origin.LIBRARY else _RUNTIME
