"""Shares stretches of time out among the places in the program where the host was."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavegauge.analysis.program.places import Places, Program, program_of
from wavegauge.arrays import MISSING, NEVER, Ints, Labels, find_rows, group_codes, pick, spread
from wavegauge.arrays.columns import labels_where
from wavegauge.arrays.intervals import sorted_distinct
from wavegauge.model import Trace
from wavegauge.model.libraries import Origin, short_frame
from wavegauge.model.nesting import ThreadKey, by_thread
from wavegauge.model.steps import launches_of


@dataclass(frozen=True, eq=False)
class HostPieces:
    """The stretches, cut wherever the host's place changes. Each stretch has at least one piece."""

    stretch: Ints
    start_ticks: Ints
    end_ticks: Ints
    places: Places

    @cached_property
    def place(self) -> Labels:
        """In words. It is the function and the label; without either, the operator; or else empty."""
        at = self.places
        is_told = at.frame.where(bool) | at.annotation.where(bool)
        operator = labels_where(is_told, Labels(np.zeros(len(at), np.int32), ("",)), at.outer_operator)
        backward = at.backward & at.frame.where(bool) & (at.forward_marker != MISSING)
        parts = (at.annotation, operator, at.frame, at.own_frame)
        keys = group_codes([backward.view(np.int8), *(each.codes for each in parts)])
        _, examples, codes = np.unique(keys, return_index=True, return_inverse=True)
        return Labels.coded(codes, (_worded(backward[row], *(p[row] for p in parts)) for row in examples))

    @property
    def ticks(self) -> Ints:
        return self.end_ticks - self.start_ticks


def _worded(backward: bool, annotation: str, operator: str, frame: str, own_frame: str) -> str:
    function = f"the backward pass of {short_frame(frame)}" if backward else short_frame(frame)
    inner = " at ".join(filter(None, (annotation or operator, function)))
    return f"{inner}, from {short_frame(own_frame)}" if own_frame and own_frame != frame else inner


def host_pieces(trace: Trace, starts: Ints, ends: Ints, following: Ints) -> HostPieces:
    """Looks at the thread that launched the dispatch `following` each stretch, or else at the main thread."""
    program, launches = program_of(trace), launches_of(trace, "dispatches")
    device, known = trace.dispatches.device, np.flatnonzero(launches.process != MISSING)
    # A kernel without a launch record is taken to be of the process that launched others on its GPU.
    alike = pick(known, find_rows([device[known]], [device[following]]))
    process = np.where(
        launches.process[following] == MISSING, pick(launches.process, alike), launches.process[following]
    )
    main = program.main_thread(process)
    thread = np.where(launches.ticks[following] == -NEVER, main, launches.thread[following])
    changes, parts = _changes(program), [(following[:0], starts[:0], ends[:0])]
    for key, rows in by_thread(process, thread):
        threads = {key, (key[0], int(main[rows[0]]))}
        edges = sorted_distinct(
            np.concatenate([[-NEVER, NEVER], *(changes.get(each, [NEVER]) for each in threads)])
        )
        first = np.searchsorted(edges, starts[rows], "right") - 1
        owner, turn = spread(np.maximum(np.searchsorted(edges, ends[rows]) - first, 1))
        stretch, edge = rows[owner], first[owner] + turn
        parts.append(
            (stretch, np.maximum(edges[edge], starts[stretch]), np.minimum(edges[edge + 1], ends[stretch]))
        )
    stretch, ticks, stops = (np.concatenate(each) for each in zip(*parts, strict=True))
    process, thread = process[stretch], thread[stretch]
    # A thread that is in nothing, like that of the backward pass between passes, waits for the main one.
    apart = np.flatnonzero((thread != main[stretch]) & (main[stretch] != MISSING))
    held = program.rows_at(process[apart], thread[apart], ticks[apart])
    apart = apart[(held.marker == MISSING) & (pick(program.calls.frame, held.node) == MISSING)]
    thread[apart] = main[stretch[apart]]
    return HostPieces(stretch, ticks, stops, program.at(process, thread, ticks))


def _changes(program: Program) -> dict[ThreadKey, Ints]:
    """For each thread, the times at which its place may change."""
    markers, frames = program.trace.markers, program.trace.frames
    is_outer = program.outer_operator == np.arange(len(markers))
    telling = (
        markers.take(is_outer | ~program.is_operator | (markers.forward != MISSING)),
        frames.take(program.calls.origin[: len(frames)] >= Origin.LIBRARY),
    )
    found: dict[ThreadKey, Ints] = {}
    for table in telling:
        for key, rows in by_thread(table.process, table.thread):
            found[key] = np.concatenate(
                [found.get(key, rows[:0]), table.start_ticks[rows], table.end_ticks[rows]]
            )
    return found


def heaviest(group: Ints, choice: Ints, weight: Ints, count: int) -> Ints:
    """For each of `count` groups, the heaviest row of the choice that weighs most in it; or MISSING."""
    pair = group_codes([group, choice])
    order = np.lexsort((weight, np.bincount(pair, weight)[pair], group)) if len(group) else group
    found = np.full(count, MISSING)
    last = order[np.diff(group[order], append=-1) != 0]
    found[group[last]] = last
    return found
