"""Nested ranges of host threads laid out by depth, and what each pixel of each depth shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from wavegauge.arrays import MISSING, Floats, Ints, groups
from wavegauge.arrays.compiled import compiled, compiled_helper
from wavegauge.index.spans import SpanRow

_WORTH_COMPILING_ROWS = 500_000


@dataclass(frozen=True, eq=False)
class CallStack:
    """Ranges in order of (depth, start). Those of one depth do not overlap, and an instant has one tick."""

    starts: Ints
    ends: Ints
    items: Ints
    """The caller's number for each range."""
    bounds: Ints
    """Where each depth begins, and last where the deepest ends."""
    ticks_before: Ints
    """The running sum of the ranges' lengths."""

    @classmethod
    def of(cls, starts: Ints, ends: Ints, items: Ints, threads: Ints) -> Self:
        """Lays out ranges in any order, each thread below the last. Of two equal ones, the first is outer."""
        ends, depths = np.maximum(ends, starts + 1), np.zeros(len(starts), np.int32)
        order, top = np.lexsort((-ends, starts)), 0
        for own in groups(threads[order]):
            rows = order[own]
            loop = _depths_compiled if len(starts) > _WORTH_COMPILING_ROWS else _depths
            depths[rows] = top + loop(starts[rows], ends[rows])
            top = int(depths[rows].max()) + 1
        order = order[np.argsort(depths[order], kind="stable")]
        starts, ends = starts[order], ends[order]
        bounds = np.append(0, np.cumsum(np.bincount(depths)))
        return cls(starts, ends, items[order], bounds, np.append(0, np.cumsum(ends - starts)))

    @classmethod
    def of_rows(cls, rows: Sequence[SpanRow]) -> Self:
        """Takes each row as a depth."""
        starts, ends, items = (
            np.concatenate(each) for each in zip(*((r.starts, r.ends, r.items) for r in rows), strict=True)
        )
        bounds = np.cumsum([0, *map(len, rows)])
        return cls(starts, ends, items, bounds, np.append(0, np.cumsum(ends - starts)))

    @property
    def depth(self) -> int:
        return len(self.bounds) - 1

    def depths(self, first: int, stop: int) -> Self:
        """Keeps some depths only. Positions stay as they are."""
        return replace(self, bounds=self.bounds[first : stop + 1])

    def under(self, edges: Ints) -> tuple[Ints, Floats]:
        """For each depth and pixel: the position of a range in it or MISSING, and the share that is covered.

        A pixel that any range touches is never empty.
        """
        positions = np.empty((self.depth, len(edges) - 1), np.int32)
        coverage = np.empty(positions.shape, np.float32)
        _sample(self.starts, self.ends, self.bounds, self.ticks_before, edges, positions, coverage)
        return positions, coverage

    def find(self, item: int, start_ticks: int) -> tuple[int, int] | None:
        """Gives the depth and position of an item, if it is here."""
        for depth in range(self.depth):
            first, last = self.bounds[depth : depth + 2].tolist()
            position = first + int(np.searchsorted(self.starts[first:last], start_ticks))
            if position < last and self.items[position] == item:
                return depth, position
        return None


def _depths(starts: Ints, ends: Ints) -> Ints:
    """Puts each range at the first free depth below all that hold it.

    Ranges need not nest: an annotation begins in one Python call and ends in another.
    """
    depths, open_ends, deepest = np.empty(len(starts), np.int32), np.empty(len(starts), np.int64), 0
    for row in range(len(starts)):
        while deepest and open_ends[deepest - 1] <= starts[row]:
            deepest -= 1
        depth = deepest
        while depth and open_ends[depth - 1] < ends[row]:
            depth -= 1
        while depth < deepest and open_ends[depth] > starts[row]:
            depth += 1
        depths[row], open_ends[depth], deepest = depth, ends[row], max(deepest, depth + 1)
    return depths


_depths_compiled = compiled()(_depths)


@compiled_helper
def _first_past(ends: Ints, position: int, last: int, ticks: int) -> int:
    """Finds the first range from `position` on that ends after `ticks`, looking nearby first."""
    stride = 1
    while position + stride <= last and ends[position + stride - 1] <= ticks:
        position, stride = position + stride, stride * 2
    while stride > 1:
        stride //= 2
        if position + stride <= last and ends[position + stride - 1] <= ticks:
            position += stride
    return position


def _sample_in_numpy(
    starts: Ints, ends: Ints, bounds: Ints, ticks_before: Ints, edges: Ints, positions: Ints, coverage: Floats
) -> None:
    lefts, rights = edges[:-1], edges[1:]
    for depth, (first, last) in enumerate(pairwise(bounds.tolist())):
        past = first + ends[first:last].searchsorted(edges, "right")
        here, after = np.minimum(past[:-1], last - 1), past[1:]
        is_touched = (past[:-1] < last) & (starts[here] < rights)
        reaching_in = np.maximum(rights - starts[np.minimum(after, last - 1)], 0) * (after < last)
        ticks = ticks_before[after] - ticks_before[here] + reaching_in - np.maximum(lefts - starts[here], 0)
        is_larger = reaching_in > ends[here] - np.maximum(lefts, starts[here])
        positions[depth] = np.where(is_touched, np.where(is_larger, after, here), MISSING)
        coverage[depth] = np.where(is_touched, ticks / (rights - lefts), 0)


@compiled(stand_in=_sample_in_numpy)
def _sample(
    starts: Ints, ends: Ints, bounds: Ints, ticks_before: Ints, edges: Ints, positions: Ints, coverage: Floats
) -> None:
    for depth in range(len(bounds) - 1):
        last = bounds[depth + 1]
        here = _first_past(ends, bounds[depth], last, edges[0])
        for column in range(len(edges) - 1):
            left, right = edges[column], edges[column + 1]
            if here == last or starts[here] >= right:
                positions[depth, column], coverage[depth, column] = MISSING, 0
            elif starts[here] <= left and ends[here] > right:
                positions[depth, column], coverage[depth, column] = here, 1
            else:
                after = _first_past(ends, here, last, right)
                reaching_in = max(right - starts[after], 0) if after < last else 0
                ticks = ticks_before[after] - ticks_before[here] + reaching_in - max(left - starts[here], 0)
                is_larger = reaching_in > ends[here] - max(left, starts[here])
                positions[depth, column] = after if is_larger else here
                coverage[depth, column], here = ticks / (right - left), after
