"""What is to be written, as columns, and how a range cuts it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from wavegauge.arrays import MISSING, Bools, Floats, Ints, Labels, groups, overlapping, spread, take


@dataclass(frozen=True, eq=False)
class Lists:
    """Any number of items a row: those of a row are `items[firsts[row]:][:counts[row]]`."""

    firsts: Ints
    counts: Ints
    items: Ints

    @classmethod
    def of(cls, owners: Ints, rows: int) -> Self:
        """For each row, the positions in `owners` that name it."""
        items = np.flatnonzero(owners != MISSING)
        counts = np.bincount(owners[items], minlength=rows)
        return cls(np.cumsum(counts) - counts, counts, items[np.argsort(owners[items], kind="stable")])

    def flattened(self) -> Ints:
        row, step = spread(self.counts)
        return np.asarray(self.items[self.firsts[row] + step])


@dataclass(frozen=True, eq=False)
class Readings:
    """Named numbers, any count of them a row."""

    positions: Lists
    names: Labels
    values: Ints | Floats

    @classmethod
    def of(cls, owners: Ints, names: Labels, values: Ints | Floats, rows: int) -> Self:
        return cls(Lists.of(owners, rows), names, values)


Argument: TypeAlias = Ints | Labels | Readings
"""A column of slice arguments. `MISSING` and empty texts are left out."""


@dataclass(frozen=True, eq=False)
class Slices:
    """Those of one track are in order of start."""

    category: str
    names: Labels
    starts: Ints
    ends: Ints
    arguments: dict[str, Argument] = field(default_factory=dict)
    flows_out: Lists | None = None
    flow_in: Ints | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return replace(self, **{name: taken(value, rows) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Window:
    """The half-open stretch of the trace that is exported."""

    start: int
    end: int
    unit: str

    def overlaps(self, starts: Ints, ends: Ints) -> Bools:
        return overlapping(starts, ends, self.start, self.end)

    def holds(self, starts: Ints, ends: Ints) -> bool:
        """Whether all of these lie wholly inside."""
        return not len(starts) or bool(starts.min() >= self.start and ends.max() < self.end)

    def cut(self, slices: Slices) -> Slices:
        """Those that reach into the window, clipped to it. A clipped slice says what it was."""
        if self.holds(slices.starts, slices.ends):
            return slices
        slices = slices.take(self.overlaps(slices.starts, slices.ends))
        starts, ends = np.maximum(slices.starts, self.start), np.minimum(slices.ends, self.end)
        whole = (starts == slices.starts) & (ends == slices.ends)
        uncut: dict[str, Argument] = {
            f"uncut_start_{self.unit}": np.where(whole, MISSING, slices.starts),
            f"uncut_duration_{self.unit}": np.where(whole, MISSING, slices.ends - slices.starts),
        }
        return replace(slices, starts=starts, ends=ends, arguments=slices.arguments | uncut)

    def cut_steps(self, times: Ints, values: Any) -> tuple[Ints, Any]:
        """The steps inside the window, beginning with the one that holds at its start."""
        first = max(int(np.searchsorted(times, self.start, "right")) - 1, 0)
        first = min(first, int(np.searchsorted(times, self.start)))
        rows = slice(first, np.searchsorted(times, self.end, "right"))
        return np.maximum(times[rows], self.start), values[rows]


def taken(value: Any, rows: Ints | Bools | slice) -> Any:
    """Some rows of any kind of column. What is not a column stays as it is."""
    match value:
        case np.ndarray():
            return take(value, rows)
        case Labels():
            return value.take(rows)
        case Lists():
            return Lists(value.firsts[rows], value.counts[rows], value.items)
        case Readings():
            return replace(value, positions=taken(value.positions, rows))
        case dict():
            return {name: taken(column, rows) for name, column in value.items()}
    return value


def keyed_groups(*keys: Ints) -> list[tuple[tuple[int, ...], Ints]]:
    """Each combination of keys, in numeric order, with its rows in their own order."""
    return [(tuple(int(key[rows[0]]) for key in keys), rows) for rows in groups(*reversed(keys))]
