"""What `level_loops` does, for as long as that is not compiled."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wavegauge.arrays import Floats, Ints, spread

_CHUNK_EVENTS = 1 << 16
_CHUNK_PIXELS = 2048
_LEVELS = np.iinfo(np.int32)


def _chunks_of_blocks(positions: Ints) -> Iterator[tuple[slice, slice, Ints]]:
    """Yields some blocks at a time, with their events and where among those each block begins."""
    firsts = np.unique(
        positions.searchsorted(np.arange(0, positions[-1], _CHUNK_EVENTS), "right") - 1
    ).tolist()
    for first, last in zip(firsts, [*firsts[1:], len(positions) - 1], strict=False):
        yield (
            slice(first, last),
            slice(positions[first], positions[last]),
            positions[first:last] - positions[first],
        )


def fill_checkpoints(
    ticks: Ints,
    codes: Any,
    series: Any,
    weight: Ints,
    positions: Ints,
    times: Ints,
    level: Ints,
    moment: Ints,
) -> None:
    positions[:], count, series = ticks.searchsorted(times, "right"), level.shape[1], series.astype(np.intp)
    for blocks, events, firsts in _chunks_of_blocks(positions):
        own, after = codes[events].astype(np.intp), slice(blocks.start + 1, blocks.stop + 1)
        weights = weight.take(own)
        if count > 1:
            cells = np.repeat(np.arange(len(firsts)) * count, np.diff(firsts, append=len(own)))
            cells += series.take(own)
        for sums, values in ((level, weights), (moment, weights * ticks[events])):
            if count > 1:
                np.add.at(sums[after].reshape(-1), cells, values)
            else:
                sums[after, 0] = np.add.reduceat(values, firsts)
            both = sums[blocks.start : after.stop]
            np.cumsum(both, axis=0, out=both)


def widen_to_block_extremes(
    ticks: Ints, codes: Any, weight: Ints, positions: Ints, lows: Ints, highs: Ints
) -> None:
    for blocks, events, firsts in _chunks_of_blocks(positions):
        times, after = ticks[events], weight.take(codes[events])
        np.cumsum(after, out=after)
        after += lows[blocks.start]
        is_held = np.append(times[1:] != times[:-1], False)
        is_held[firsts[1:] - 1] = False
        for out, best, worst in ((lows, np.minimum, _LEVELS.max), (highs, np.maximum, _LEVELS.min)):
            held = (after - np.int32(worst)) * is_held + np.int32(worst)  # Quicker than `where`.
            out[blocks] = best(out[blocks], best.reduceat(held, firsts))


def _events(ticks: Ints, firsts: Ints, until: Ints) -> tuple[Ints, Ints]:
    """(walk, position) for the events of some walks, each from a position up to and including a time."""
    walk, step = spread(np.maximum(ticks.searchsorted(until, "right") - firsts, 0))
    return walk, firsts[walk] + step


def _added(sums: Ints, rows: Ints, columns: Ints, values: Ints) -> Ints:
    np.add.at(sums.reshape(-1), rows * sums.shape[1] + columns, values)
    return sums


def means(
    ticks: Ints, codes: Any, series: Any, weight: Ints, positions: Ints, times: Ints, levels: Ints,
    moments: Ints, edges: Ints, checkpoints: Ints, scale: float, running: bool, out: Floats,
) -> None:  # fmt: skip
    edge, at = _events(ticks, positions[checkpoints], edges)
    own, integral = codes[at], levels[checkpoints] * edges[:, None] - moments[checkpoints]
    _added(integral, edge, series[own], weight[own] * (edges[edge] - ticks[at]))
    integral = integral.cumsum(axis=1) if running else integral
    out[:] = np.diff(integral, axis=0) * (scale / np.diff(edges))[:, None]


def extremes(
    ticks: Ints, codes: Any, series: Any, weight: Ints, positions: Ints, times: Ints, levels: Ints,
    block_lows: Ints, block_highs: Ints, edges: Ints, checkpoints: Ints, lows: Ints, highs: Ints,
) -> None:  # fmt: skip
    def walked(lefts: Ints, rights: Ints, blocks: Ints) -> tuple[Ints, Ints]:
        walk, at = _events(ticks, positions[blocks], lefts)
        level = _added(levels[blocks], walk, series[codes[at]], weight[codes[at]])
        walk, at = _events(ticks, ticks.searchsorted(lefts, "right"), rights - 1)
        cells = walk * levels.shape[1] + series[codes[at]]
        order = np.argsort(cells, kind="stable")
        cells, at = cells[order], at[order]
        sums = np.append(0, np.cumsum(weight[codes[at]]))
        after = (level.reshape(-1)[cells] + sums[1:] - sums[cells.searchsorted(cells)]).astype(level.dtype)
        # A level between two events at one instant was never held.
        held = (np.diff(cells, append=-1) != 0) | (np.diff(ticks[at], append=-1) != 0)
        low, high = level, level.copy()
        np.minimum.at(low.reshape(-1), cells[held], after[held])
        np.maximum.at(high.reshape(-1), cells[held], after[held])
        return low, high

    for start in range(0, len(lows), _CHUNK_PIXELS):
        pixels, sides = slice(start, start + _CHUNK_PIXELS), slice(start, start + _CHUNK_PIXELS + 1)
        lefts, rights, blocks = edges[sides][:-1], edges[sides][1:].copy(), checkpoints[sides]
        # The whole blocks in a pixel, with a walk before them and a walk after.
        first, last = blocks[:-1] + 1, np.minimum(blocks[1:], len(block_lows))
        wide = np.flatnonzero(first < last)
        first, last, ends = first[wide], last[wide], rights[wide]
        rights[wide] = times[first]
        lows[pixels], highs[pixels] = walked(lefts, rights, blocks[:-1])
        if not len(wide):
            continue
        has_rest, bounds = times[last] < ends, np.stack([first, last], axis=1).ravel()[:-1] - first[0]
        rests = walked(times[last][has_rest], ends[has_rest], last[has_rest])
        for out, of_blocks, rest, best in zip(
            (lows[pixels], highs[pixels]),
            (block_lows, block_highs),
            rests,
            (np.minimum, np.maximum),
            strict=True,
        ):
            out[wide] = best(out[wide], best.reduceat(of_blocks[first[0] : last[-1]], bounds)[::2])
            out[wide[has_rest]] = best(out[wide[has_rest]], rest)
