"""The loops that turn the states and instructions of single waves into pixels."""

import numpy as np

from wavegauge.arrays import Floats, Ints
from wavegauge.arrays.compiled import compiled
from wavegauge_viewer.view.theme import Pixels

_PARTED_PX = 4


def _stack_rows(
    shares: Floats, first: int, colours: Pixels, columns: Ints, top: int, bottom: int, out: Pixels
) -> None:
    layers = len(colours) - 1
    own = shares[columns, first : first + len(out) * layers].reshape(len(columns), len(out), layers).T
    totals = own.cumsum(axis=0)
    reach = (totals.astype(float) * (bottom - top) + 0.5).astype(np.int32)
    reach[(totals[-1] > 0) & (reach[-1] == 0) & (np.arange(layers)[:, None, None] >= own.argmax(axis=0))] = 1
    out.fill(colours[layers])
    levels = np.arange(bottom - top, dtype=np.int32)[::-1, None]
    for layer in reversed(range(layers)):
        np.copyto(
            out[:, top:bottom], colours[layer], where=np.ascontiguousarray(reach[layer])[:, None] > levels
        )


@compiled(stand_in=_stack_rows)
def stack_rows(
    shares: Floats, first: int, colours: Pixels, columns: Ints, top: int, bottom: int, out: Pixels
) -> None:
    """Paints `out[row, line, x]`, stacking each row's layers of `shares[column]` from `bottom` up to `top`.

    The rows' layers lie side by side, from series `first` on. `colours` ends with the background.
    """
    layers, height = len(colours) - 1, bottom - top
    reach = np.empty((layers, len(columns)), np.int32)
    for row in range(len(out)):
        for x in range(len(columns)):
            total = np.float32(0)
            for layer in range(layers):
                total += shares[columns[x], first + row * layers + layer]
                reach[layer, x] = np.int32(total * height + 0.5)
            if total > 0 and not reach[layers - 1, x]:  # A short wave stays visible.
                for layer in range(np.argmax(shares[columns[x], first + row * layers :][:layers]), layers):
                    reach[layer, x] = 1
        for y in range(out.shape[1]):
            line, level = out[row, y], np.int32(bottom - 1 - y)
            line.fill(colours[layers])
            for layer in range(layers - 1 if top <= y < bottom else -1, -1, -1):
                ink, up_to = colours[layer], reach[layer]
                for x in range(len(line)):
                    line[x] = ink if up_to[x] > level else line[x]


def bars(records: Ints, inks: Pixels, background: int) -> Pixels:
    """Gives `inks[row, x]` where `records[row, x]` is one, parting those that are wide enough."""
    changes = records[:, 1:] != records[:, :-1]
    is_blank, parts = records < 0, changes[:, _PARTED_PX - 1 :].copy()
    for back in range(1, _PARTED_PX):
        parts &= ~changes[:, _PARTED_PX - 1 - back : -back]
    is_blank[:, _PARTED_PX - 1 : -1] |= parts
    return np.where(is_blank, np.uint32(background), inks)
