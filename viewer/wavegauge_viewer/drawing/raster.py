"""The loops that turn a lane's values into pixels. Each follows its stand-in, and the two must agree."""

from typing import Any

import numpy as np

from wavegauge.arrays import Bools, Floats, Ints
from wavegauge.arrays.compiled import compiled, compiled_helper
from wavegauge_viewer.view.theme import Pixels

SEPARATOR = -1
BLANK = -2
BAND_WEIGHT = 44
_HATCH_WEIGHT = 120
_DIMMED_WEIGHT = 190
_ABOVE_LOWEST_WEIGHT = 56
_PEAK_WEIGHT, _DIMMED_PEAK_WEIGHT = 170, 235
_EDGE_WEIGHT = 150
_FAINTEST_WEIGHT = 140
_PARTED_PX, _PARTING_WEIGHT = 4, 77


@compiled_helper
def _towards(colour: Any, other: Any, weight: Any) -> Any:
    """Moves a colour, or an array of them, towards another by a weight out of 256."""
    red_blue = ((colour & 0xFF00FF) * (256 - weight) + (other & 0xFF00FF) * weight) >> 8 & 0xFF00FF
    green = ((colour & 0xFF00) * (256 - weight) + (other & 0xFF00) * weight) >> 8 & 0xFF00
    return 0xFF000000 | red_blue | green


def _hatch(out: Pixels, where: Bools, hatch_px: int, paper: Any) -> None:
    diagonals = np.arange(len(out))[:, None] % hatch_px == hatch_px - 1 - np.arange(out.shape[1]) % hatch_px
    chosen = diagonals & where
    out[chosen] = _towards(out[chosen], paper, _HATCH_WEIGHT)


def _shade(
    values: Floats,
    full: float,
    columns: Ints,
    lines: Ints,
    colours: Pixels,
    dimmed: Bools,
    hatch_px: int,
    out: Pixels,
) -> None:
    steps = np.where(values > 0, np.minimum(values * np.float32(254 / full) + np.float32(1.5), 255), 0)
    steps = np.ascontiguousarray(steps.astype(np.uint16)[columns].T)
    mine, other = (steps[np.maximum(rows, 0)] for rows in lines)
    out[:] = colours[(mine + other + 1) // 2 + dimmed * np.uint16(256)]
    out[lines[0] == SEPARATOR], out[lines[0] == BLANK] = colours[512], colours[0]
    if hatch_px:
        _hatch(out, lines[0][:, None] >= 0, hatch_px, colours[0])


@compiled(stand_in=_shade)
def shade(
    values: Floats,
    full: float,
    columns: Ints,
    lines: Ints,
    colours: Pixels,
    dimmed: Bools,
    hatch_px: int,
    out: Pixels,
) -> None:
    """Paints `values[column, row]` as a heat map. Each line of pixels has two entries in `lines`:
    the rows whose mean it shows, or SEPARATOR or BLANK.

    `colours` has 256 steps, the same again dimmed, and last the separator's. Any value above 0 gets at
    least step 1, so that a short spike stays visible.
    """
    steps = np.empty(values.shape, np.uint8)
    flat_values, flat_steps = values.reshape(-1), steps.reshape(-1)
    factor = np.float32(254 / full)
    for i in range(len(flat_values)):
        value = flat_values[i]
        flat_steps[i] = np.int32(min(value * factor + np.float32(1.5), np.float32(255))) * (value > 0)
    width, rows, partners = len(columns), lines[0], lines[1]
    firsts, offsets = np.empty(width, np.uint32), np.empty(width, np.uint32)
    for x in range(width):
        firsts[x], offsets[x] = columns[x] * values.shape[1], dimmed[x] * 256
    for y in range(len(rows)):
        line, mine, other = out[y], flat_steps[max(rows[y], 0) :], flat_steps[max(partners[y], 0) :]
        if rows[y] < 0:
            line.fill(colours[512] if rows[y] == SEPARATOR else colours[0])
        elif y and rows[y] == rows[y - 1] and partners[y] == partners[y - 1]:
            above = out[y - 1]
            for x in range(width):
                line[x] = above[x]
        elif rows[y] == partners[y]:
            for x in range(width):
                line[x] = colours[mine[firsts[x]] + offsets[x]]
        else:
            for x in range(width):
                line[x] = colours[(int(mine[firsts[x]]) + int(other[firsts[x]]) + 1) // 2 + int(offsets[x])]
    for y in range(len(rows) if hatch_px else 0):
        for x in range(hatch_px - 1 - y % hatch_px, width if rows[y] >= 0 else 0, hatch_px):
            out[y, x] = _towards(out[y, x], colours[0], _HATCH_WEIGHT)


def _stack(
    shares: Floats, colours: Pixels, lows: Floats, peaks: Floats, columns: Ints, dimmed: Bools,
    hatched: Bools, hatch_px: int, background: int, out: Pixels,
) -> None:  # fmt: skip
    (height, width), shares = out.shape, np.maximum(shares[columns], 0)
    low, peak = ((each[columns, None].astype(float) * height + 0.5).astype(int) for each in (lows, peaks))
    totals = shares.cumsum(axis=1, dtype=float)
    tops = np.minimum(totals * height + 0.5, height).astype(int).clip(totals > 0)
    solid = _towards(colours[: shares.shape[1]], background, dimmed[:, None] * _DIMMED_WEIGHT)
    weight = np.where(dimmed, _DIMMED_PEAK_WEIGHT, _PEAK_WEIGHT)
    faint = _towards(colours[shares.argmax(axis=1)], background, weight)
    # From the bottom, a column holds its solid layers, its pale ones, the room to its peak, and paper.
    pale, paper = _towards(solid, background, _ABOVE_LOWEST_WEIGHT), np.full(width, background)
    solid_tops = tops.clip(0, np.maximum(low + 1, 0))
    ends = np.column_stack([solid_tops, tops, peak.clip(0, height), [height] * width])
    lengths = np.diff(np.maximum.accumulate(ends, axis=1), prepend=0)
    inks = np.column_stack([solid, pale, faint, paper]).astype(np.uint32)
    out[::-1] = np.repeat(inks.ravel(), lengths.ravel()).reshape(width, height).T
    _hatch(out, hatched, hatch_px, background)


@compiled(stand_in=_stack)
def stack(
    shares: Floats,
    colours: Pixels,
    lows: Floats,
    peaks: Floats,
    columns: Ints,
    dimmed: Bools,
    hatched: Bools,
    hatch_px: int,
    background: int,
    out: Pixels,
) -> None:
    """Paints `shares[column, layer]` of the height as stacked areas.

    What lies above the column's lowest level is paler, and the room up to its peak paler still.
    """
    height = out.shape[0]
    out.fill(background)
    for x in range(len(columns)):
        column, fade = columns[x], _DIMMED_WEIGHT if dimmed[x] else 0
        total, y, thickest = 0.0, 0, 0
        low = int(lows[column] * height + 0.5)
        for layer in range(shares.shape[1]):
            if shares[column, layer] <= 0:
                continue
            total += shares[column, layer]
            thickest = layer if shares[column, layer] > shares[column, thickest] else thickest
            solid = _towards(colours[layer], background, fade)
            pale = _towards(solid, background, _ABOVE_LOWEST_WEIGHT)
            while y < min(max(int(total * height + 0.5), 1), height):
                out[height - 1 - y, x] = solid if y <= low else pale
                y += 1
        faint = _towards(colours[thickest], background, _DIMMED_PEAK_WEIGHT if fade else _PEAK_WEIGHT)
        for above in range(y, min(int(peaks[column] * height + 0.5), height)):
            out[height - 1 - above, x] = faint
    for y in range(height):
        for x in range(hatch_px - 1 - y % hatch_px, len(columns), hatch_px):
            if hatched[x]:
                out[y, x] = _towards(out[y, x], background, _HATCH_WEIGHT)


def _strip(
    running: Floats, edges: Floats, span: tuple[int, int], colours: Pixels, columns: Ints, dimmed: Bools,
    background: int, outside: int, out: Pixels,
) -> None:  # fmt: skip
    full, low, y = len(out) * 256, np.zeros(len(columns), int), np.arange(len(out))[::-1, None] * 256
    out.fill(background)
    for share, colour in zip((np.diff(running) / np.diff(edges))[:, columns], colours, strict=False):
        high = np.minimum(low + np.maximum((share * full + 0.5).astype(int), 128) * (share > 1e-6), full)
        weight = (np.minimum(high, y + 256) - np.maximum(low, y)).clip(0).astype(np.uint32)
        ink = _towards(colour, background, dimmed * np.uint32(_DIMMED_WEIGHT))
        out[:], low = _towards(out, ink, weight), high
    out[:, (edges[columns + 1] <= span[0]) | (edges[columns] >= span[1])] = outside


@compiled(stand_in=_strip)
def strip(
    running: Floats,
    edges: Floats,
    span: tuple[int, int],
    colours: Pixels,
    columns: Ints,
    dimmed: Bools,
    background: int,
    outside: int,
    out: Pixels,
) -> None:
    """Stacks layers in a thin row by their share of each column, from `running[layer, edge]` totals of time.

    Columns beyond `span` get the colour `outside`.
    """
    height, width = out.shape
    # Heights are in 256ths of a pixel.
    lows, highs, inks = np.zeros(width, np.int32), np.zeros(width, np.int32), np.empty(width, np.uint32)
    out.fill(background)
    for layer in range(len(running)):
        if running[layer, -1] == running[layer, 0]:
            continue
        ink, dim = colours[layer], _towards(colours[layer], background, _DIMMED_WEIGHT)
        for x in range(width):
            at, low = np.uint64(columns[x]), highs[x]
            after = at + np.uint64(1)
            share = (running[layer, after] - running[layer, at]) / (edges[after] - edges[at])
            # Anything above zero gets half a pixel, so that short work stays visible.
            thickness = max(int(share * (height * 256) + 0.5), 128) if share > 1e-6 else 0
            lows[x], highs[x], inks[x] = low, min(low + thickness, height * 256), dim if dimmed[x] else ink
        for y in range(height):
            line, bottom, top = out[height - 1 - y], np.int32(y * 256), np.int32(y * 256 + 256)
            for x in range(width):  # It has no branch, so that many pixels are done at once.
                part = np.int32(min(highs[x], top) - max(lows[x], bottom))
                line[x] = _towards(line[x], inks[x], max(part, np.int32(0)))
    for x in range(width):
        if edges[columns[x] + 1] <= span[0] or edges[columns[x]] >= span[1]:
            out[:, x] = outside


def _band(lows: Floats, highs: Floats, columns: Ints, ink: int, thickness: int, out: Pixels) -> None:
    height, y = len(out), np.arange(len(out))[::-1, None]
    low, high = (each[columns].astype(float) for each in (lows, highs))
    bottom, top = (np.minimum(np.floor(share * height), height - 1) for share in (low, high))
    inside = (high > 0) & (low >= 0) & (y >= bottom) & (y <= top)
    is_edge = ((y < bottom + thickness) | (y > top - thickness))[inside]
    out[inside] = _towards(out[inside], ink, np.where(is_edge, _EDGE_WEIGHT, BAND_WEIGHT))


@compiled(stand_in=_band)
def band(lows: Floats, highs: Floats, columns: Ints, ink: int, thickness: int, out: Pixels) -> None:
    """Tints what lies between two shares of the height, and draws its edges. NaN leaves a column alone."""
    height = out.shape[0]
    for x in range(len(columns)):
        low, high = lows[columns[x]], highs[columns[x]]
        if not high > 0 or not low >= 0:
            continue
        bottom, top = min(int(low * height), height - 1), min(int(high * height), height - 1)
        for y in range(bottom, top + 1):
            is_edge = y < bottom + thickness or y > top - thickness
            out[height - 1 - y, x] = _towards(
                out[height - 1 - y, x], ink, _EDGE_WEIGHT if is_edge else BAND_WEIGHT
            )


def _bars(
    positions: Ints, coverage: Floats, columns: Ints, codes: Ints, colours: Pixels, background: int,
    least_px: int, out: Pixels,
) -> list[tuple[int, int, int, int]]:  # fmt: skip
    positions, covered, width = positions[:, columns], coverage[:, columns], len(columns)
    begins = np.ones(positions.shape, np.bool_)
    begins[:, 1:] = positions[:, 1:] != positions[:, :-1]
    firsts = np.flatnonzero(begins)
    widths, found = np.diff(firsts, append=positions.size), positions.ravel()[firsts]
    inks = np.full(len(found), background, np.uint32)
    inks[found >= 0] = colours[codes[found[found >= 0]]]
    weight = (covered * 256).clip(_FAINTEST_WEIGHT, 256).astype(np.uint32).ravel()
    ends = firsts + widths
    weight[ends[(widths >= _PARTED_PX) & (ends % width > 0)] - 1] = _PARTING_WEIGHT
    out[:] = _towards(background, np.repeat(inks, widths), weight).reshape(out.shape)
    wide = np.column_stack([widths, *np.divmod(firsts, width), found])[(found >= 0) & (widths >= least_px)]
    return list(map(tuple, wide.tolist()))


@compiled(stand_in=_bars)
def bars(
    positions: Ints,
    coverage: Floats,
    columns: Ints,
    codes: Ints,
    colours: Pixels,
    background: int,
    least_px: int,
    out: Pixels,
) -> list[tuple[int, int, int, int]]:
    """Paints a line of pixels for each row of `positions[row, column]`, in `colours[codes[position]]`.

    Gives the bars that are `least_px` wide or more, as (width, row, first pixel, position).
    """
    wide, width = [(0, 0, 0, 0)][:0], len(columns)  # Numba needs to see the type of an empty list.
    for row in range(len(positions)):
        first = 0
        for x in range(width):
            position, covered = positions[row, columns[x]], coverage[row, columns[x]]
            if position < 0:
                out[row, x], first = background, x + 1
                continue
            ink = colours[codes[position]]
            out[row, x] = (
                ink if covered >= 1 else _towards(background, ink, max(int(covered * 256), _FAINTEST_WEIGHT))
            )
            if x + 1 == width or positions[row, columns[x + 1]] != position:
                if x + 1 - first >= _PARTED_PX and x + 1 < width:  # A pale edge parts bars that touch.
                    out[row, x] = _towards(background, ink, _PARTING_WEIGHT)
                if x + 1 - first >= least_px:
                    wide.append((x + 1 - first, row, first, np.int64(position)))  # type: ignore[arg-type]
                first = x + 1
    return wide
