"""How many waves the top of an occupancy lane, or of a heat map's colour bar, stands for."""

import numpy as np

from wavegauge.arrays import MISSING, Ints, pick
from wavegauge.index.occupancy import Occupancy
from wavegauge_viewer.drawing.lanes.base import Frame, dispatches_under, runs_of
from wavegauge_viewer.view.document import Document

_TOPS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64)
"""Few and round, so that a scale seldom changes while the view moves."""
_SAMPLING_NOISE = 1.02
_LEAST_DASH_PX = 8


def full_scale(document: Document, device: int, occupancy: Occupancy, *, one_unit: bool) -> float:
    """Gives a unit's wave slots, or where those are unknown the most waves that it ever held."""
    if slots := document.trace.devices[device].slots_per_cu:
        return float(slots)
    whole = np.array(document.trace.span_ticks) + np.array([0, 1])
    most = occupancy.per_unit(whole, "peak").max() if one_unit else occupancy.extremes(whole)[1, 0]
    return max(float(np.ceil(most)), 1.0)


def fitted_scale(frame: Frame, device: int, peak: float, full: float, *, reach: float = np.inf) -> float:
    """Gives the least round scale that holds what is drawn, and the ceilings over it up to `reach`."""
    ceiling = max((each.max() for each in drawn_ceilings(frame, device)), default=0)
    needed = max(peak / _SAMPLING_NOISE, min(ceiling, reach))
    return min([full, *(top for top in _TOPS if top >= needed > 0)])


def ceilings_of(document: Document, rows: Ints) -> Ints:
    if not len(document.trace.dispatches):
        return np.full(rows.shape, MISSING)
    if document.analysis:
        return pick(document.analysis.ledger.ceiling_waves_per_cu, rows)
    return np.where(document.ceilings.known[rows], pick(document.ceilings.waves_per_cu, rows), MISSING)


def drawn_ceilings(frame: Frame, device: int) -> list[Ints]:
    """Gives, for each row of dispatches, the ceiling at each pixel. Bars too thin for a dash get none."""

    def of_row(rows: Ints) -> Ints:
        ceiling = ceilings_of(frame.document, rows)[frame.columns]
        firsts, lasts = runs_of(ceiling)
        is_wide = np.repeat(lasts - firsts >= _LEAST_DASH_PX * frame.scale, lasts - firsts)
        return np.where(is_wide, ceiling, MISSING)

    return frame.shared(("ceilings", device), lambda: list(map(of_row, dispatches_under(frame, device))))


def scale_label(top: float, full: float) -> str:
    return f"{top:g} of {full:g}" if top < full else f"{top:g}"
