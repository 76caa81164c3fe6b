"""Adds up the time of kernels and copies by where in the program they were launched."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from wavegauge.analysis.breakdown.ownership import PARTS, ownership
from wavegauge.analysis.gaps import CAUSES, find_gaps
from wavegauge.analysis.ledger.accounts import ledger
from wavegauge.analysis.ledger.segments import BASES
from wavegauge.analysis.program import collectives_of, matrix_products, program_of
from wavegauge.analysis.program.collectives import bus_bytes
from wavegauge.arrays import (
    MISSING,
    Bools,
    Floats,
    Ints,
    Labels,
    Table,
    column,
    find_rows,
    group_codes,
    groups,
    pick,
    sums_by,
)
from wavegauge.arrays.columns import text_column
from wavegauge.model.focus import Focus
from wavegauge.text.wording import size

Grouping: TypeAlias = Literal["step", "operator", "module", "frame", "collective", "rank"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
LEAST_STEPS = 3
UNUSUAL_SHARE = 0.15
UNUSUAL_DEVIATIONS = 6
"""A step is unusual if it is this many median deviations from the median step, and that share of it."""
_NAMES_BASIS = 0.95
"""A row has a basis if this much of its figure rests on that or on better evidence."""


@dataclass(frozen=True, eq=False)
class Totals(Table):
    """A row for each group of each rank: steps in order, and anything else by kernel time, longest first.

    The four `PARTS` add up to the rank's span over its groups. A group with an empty name holds the rest.
    """

    rank: Ints = column(np.int32)
    """A position in `ranks_of(trace)`."""
    name: Labels = text_column()
    step: Ints = column(np.int32)
    """Of a step: its row in `find_steps(trace)`."""
    dispatches: Ints = column(np.int64)
    kernel: Ints = column(np.int64)
    """The sum of its kernels' durations. Like the next five, in ticks."""
    compute: Ints = column(np.int64)
    communication: Ints = column(np.int64)
    exposed_communication: Ints = column(np.int64)
    exposed_copy: Ints = column(np.int64)
    idle: Ints = column(np.int64)
    gap_ticks: Ints = column(np.int64)
    """The gaps before its kernels, with a column for each of `CAUSES`."""
    basis: Ints = column(np.int8)
    """Of `mean_waves_per_cu`: the position in `BASES` of the weakest evidence, a slight part aside."""
    mean_waves_per_cu: Floats = column(np.float64, np.nan)
    basis_share: Floats = column(np.float64, np.nan)
    """How much of its kernel time has a figure for occupancy. The mean is over that part."""
    flop: Floats = column(np.float64, np.nan)
    flop_per_tick: Floats = column(np.float64, np.nan)
    """Over the time of its matrix products alone."""
    bus_bytes_per_tick: Floats = column(np.float64, np.nan)
    """Over the time of its collectives of known size, which includes their waiting."""
    unusual: Labels = text_column()
    """Of a step that is unusually long or short: the part that differs most."""

    @classmethod
    def none(cls) -> "Totals":
        """One row, of a rank that ran nothing."""
        zeros = dict.fromkeys(("dispatches", "kernel", "communication", *PARTS), 0)
        return cls.build(**zeros, gap_ticks=np.zeros((1, len(CAUSES)), np.int64))

    @property
    def span(self) -> Ints:
        return self.compute + self.exposed_communication + self.exposed_copy + self.idle


class Breakdown:
    """Its records are the trace's dispatches, and then its copies."""

    def __init__(self, focus: Focus) -> None:
        self.focus, self.trace = focus, focus.trace
        self.program, self.owned = program_of(self.trace), ownership(self.trace)
        self.rank = pick(self.program.ranks.of_device, self.owned.device)
        copies = focus.chosen("copies") & (focus.named is None or not focus.names_kernels)
        self.chosen: Bools = np.append(focus.chosen("dispatches"), copies) & (self.rank >= 0)

    def by(self, grouping: Grouping) -> Totals:
        if grouping == "step":
            return self._by_step()
        names = self.names(grouping)
        group, examples = self._groups(names.codes)
        found = self.totals(group, len(examples)).with_columns(
            rank=self.rank[examples], name=names.take(examples)
        )
        alphabetical = np.argsort(np.argsort(np.array(names.names, object)))[found.name.codes]
        return found.take(np.lexsort((alphabetical, -found.kernel, found.rank)))

    def names(self, grouping: Grouping) -> Labels:
        """Each record's group, for any grouping but steps."""
        if grouping == "rank":
            return Labels.of(self.program.ranks.labels).pick(self.rank)
        if grouping == "collective":
            found = collectives_of(self.trace)
            _, examples, codes = np.unique(
                group_codes([found.kind.codes, found.size_bytes]), return_index=True, return_inverse=True
            )
            texts = (message_name(found.kind[row], int(found.size_bytes[row])) for row in examples)
            rows = np.full(len(self.rank), MISSING)
            rows[found.dispatch] = np.arange(len(found))
            return Labels.coded(codes, texts).pick(rows)
        kernels, copies = (getattr(each, grouping) for each in (self.program.dispatches, self.program.copies))
        return Labels.coded(
            np.append(kernels.codes, copies.codes + len(kernels.names)), kernels.names + copies.names
        )

    def totals(self, group: Ints, count: int) -> Totals:
        """Of any grouping: `group` has a number below `count` for each record, or MISSING."""
        table, gaps, products = self.trace.dispatches, find_gaps(self.trace), matrix_products(self.trace)
        ticks = (table.end_ticks - table.start_ticks) * self.trace.has_times

        def added(values: Ints | Floats | Bools, rows: Ints | None = None) -> Floats:
            own = group[: len(values)] if rows is None else group[rows]
            return sums_by(own + 1, values.astype(np.float64), count + 1)[1:]

        def rate(amounts: Floats, times: Floats) -> Floats:
            return amounts / np.where(times > 0, times, np.nan)

        accounts, collectives = ledger(self.trace), collectives_of(self.trace)
        weights = np.isfinite(accounts.mean_waves_per_cu) * (ticks if self.trace.has_times else 1)
        stronger = np.cumsum([added(weights * (accounts.basis == n)) for n in range(len(BASES))], axis=0)
        basis = np.where(stronger[-1] > 0, (stronger >= _NAMES_BASIS * stronger[-1]).argmax(axis=0), MISSING)
        flop, moved = added(products.flop, products.dispatch), self._bus_bytes
        return Totals.build(
            dispatches=added(np.ones(len(table))),
            kernel=added(ticks),
            **{name: added(getattr(self.owned, name)) for name in (*PARTS, "communication")},
            gap_ticks=np.stack(
                [added(gaps.parts_ticks[:, n], gaps.next) for n in range(len(CAUSES))], axis=1
            ),
            basis=basis,
            mean_waves_per_cu=rate(
                added(np.nan_to_num(accounts.mean_waves_per_cu) * weights), added(weights)
            ),
            basis_share=rate(added(weights), added(np.where(self.trace.has_times, ticks, 1))),
            flop=np.where(flop > 0, flop, np.nan),
            flop_per_tick=rate(flop, added(products.kernel_ticks, products.dispatch)),
            bus_bytes_per_tick=rate(
                added(np.nan_to_num(moved), collectives.dispatch),
                added(ticks[collectives.dispatch] * np.isfinite(moved), collectives.dispatch),
            ),
        )

    @cached_property
    def _bus_bytes(self) -> Floats:
        found = collectives_of(self.trace)
        return bus_bytes(found.kind, found.size_bytes, found.group_size)

    def _groups(self, keys: Ints, chosen: Bools | None = None) -> tuple[Ints, Ints]:
        """Numbers the chosen records by rank and key, and gives a record of each group."""
        rows, group = np.flatnonzero(self.chosen if chosen is None else chosen), np.full(len(keys), MISSING)
        codes = group_codes([self.rank[rows], keys[rows]])
        _, first, group[rows] = np.unique(codes, return_index=True, return_inverse=True)
        return group, rows[first]

    def _by_step(self) -> Totals:
        step = np.append(self.program.dispatches.step, self.program.copies.step)

        def of(chosen: Bools) -> Totals:
            group, examples = self._groups(step, chosen)
            return self.totals(group, len(examples)).with_columns(
                rank=self.rank[examples],
                step=step[examples],
                name=self.program.steps.name.pick(step[examples]),
            )

        whole = of(self.rank >= 0)
        found = whole if self.focus.is_whole else of(self.chosen)
        # A step is judged among all of its rank's, whatever the focus.
        same = find_rows([whole.rank, whole.step], [found.rank, found.step])
        return found.with_columns(unusual=_unusual(whole).take(same))


def message_name(kind: str, size_bytes: int) -> str:
    return kind if size_bytes == MISSING else f"{kind} of {size(size_bytes)}"


def _unusual(steps: Totals) -> Labels:
    codes, parts = np.zeros(len(steps), np.int32), np.stack([getattr(steps, name) for name in PARTS], axis=1)
    for rows in groups(steps.rank):
        if len(rows := rows[steps.step[rows] != MISSING]) >= LEAST_STEPS:
            usual = np.median(steps.span[rows])
            excess = steps.span[rows] - usual
            odd = np.abs(excess) > max(UNUSUAL_SHARE * usual, UNUSUAL_DEVIATIONS * np.median(np.abs(excess)))
            # The idle time before the first kernel is not counted, so the first step may seem short.
            odd[0] &= excess[0] > 0 or steps.dispatches[rows[0]] < np.median(steps.dispatches[rows])
            change = (parts[rows] - np.median(parts[rows], axis=0)) * np.sign(excess)[:, None]
            codes[rows[odd]] = change.argmax(axis=1)[odd] + 1
    return Labels(codes, ("", *PARTS))
