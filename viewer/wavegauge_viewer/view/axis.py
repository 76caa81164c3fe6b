"""Between time and horizontal position, with long idle stretches squeezed on request."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from wavegauge.arrays import Bools, Floats, Ints
from wavegauge.text.times import NS_PER_UNIT, TimeUnit, format_exact, format_ticks
from wavegauge_viewer.view.state import Range, ShownUnit

MIN_SPAN_TICKS = 4.0
_FAR_TICKS = 2.0**60
_STEPS_TO_AN_ORIGIN = 10


@dataclass(frozen=True, eq=False)
class Warp:
    """A rising, piecewise-linear map from ticks to places along the axis. With no knots, the identity."""

    ticks: Floats
    places: Floats

    @classmethod
    def identity(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0))

    @classmethod
    def squeezing(cls, busy_starts: Ints, busy_ends: Ints, whole: Range) -> Self:
        """Shrinks each long stretch in which nothing is busy to about the length of a busy one."""
        if not len(busy_starts):
            return cls.identity()
        busy = busy_ends - busy_starts
        width = max(float(np.median(busy)) / 4, float(busy.sum()) / (8 * len(busy)), 1.0)
        starts, ends = np.append(whole[0], busy_ends), np.append(busy_starts, whole[1])
        long = ends - starts > 3 * width
        ticks = np.stack([starts[long], ends[long]], axis=1).ravel()
        lengths = np.diff(ticks, prepend=ticks[:1])
        lengths[1::2] = width
        return cls(ticks, np.cumsum(lengths))

    def is_squeezed(self, ticks: Floats) -> Bools:
        return np.asarray(np.searchsorted(self.ticks, ticks) % 2 == 1)

    def place(self, ticks: ArrayLike) -> Floats:
        return _through(np.asarray(ticks, np.float64), self.ticks, self.places)

    def tick(self, places: ArrayLike) -> Floats:
        return _through(np.asarray(places, np.float64), self.places, self.ticks)


def _through(values: Floats, knots: Floats, images: Floats) -> Floats:
    if not len(knots):
        return values
    return np.asarray(np.interp(values, knots, images) + (values - np.clip(values, knots[0], knots[-1])))


@dataclass(frozen=True, eq=False)
class TimeAxis:
    range_ticks: Range
    left_px: int
    width_px: int
    warp: Warp

    @cached_property
    def _places(self) -> tuple[float, float]:
        first, last = self.warp.place(self.range_ticks).tolist()
        return first, max(last - first, 1e-9)

    @property
    def right_px(self) -> int:
        return self.left_px + self.width_px

    @property
    def ticks_per_px(self) -> float:
        """Outside the squeezed stretches."""
        return self._places[1] / self.width_px

    def x(self, ticks: ArrayLike) -> Floats:
        first, length = self._places
        return self.left_px + (self.warp.place(ticks) - first) * (self.width_px / length)

    def tick(self, x_px: ArrayLike) -> Floats:
        first, length = self._places
        places = first + (np.asarray(x_px, np.float64) - self.left_px) * (length / self.width_px)
        return np.clip(self.warp.tick(places), -_FAR_TICKS, _FAR_TICKS)

    def moved(self, whole: Range, *, about_px: float, zoom: float = 1, pan_px: float = 0) -> Range:
        """Gives the range after zooming in by a factor about a point, which stays put, and then panning."""
        first, length = self._places
        low, high = self.warp.place(whole).tolist()
        share = (about_px - self.left_px) / self.width_px
        now_ticks = self.range_ticks[1] - self.range_ticks[0]
        new_length = min(length / min(zoom, max(now_ticks / MIN_SPAN_TICKS, 1)), high - low)
        start = first + share * (length - new_length) + pan_px / self.width_px * new_length
        start = min(max(start, low), high - new_length)
        start_ticks, end_ticks = self.warp.tick([start, start + new_length]).tolist()
        return start_ticks, end_ticks


@dataclass(frozen=True)
class DisplayClock:
    """Writes ticks in the unit that the user chose."""

    tick_unit: TimeUnit
    clock_hz: float | None
    wanted: ShownUnit = "auto"

    @property
    def in_cycles(self) -> bool:
        return self.tick_unit == "cycles" or (self.wanted == "cycles" and self.clock_hz is not None)

    @property
    def _cycles_per_tick(self) -> float:
        return self.clock_hz / 1e9 if self.clock_hz and self.tick_unit == "ns" else 1.0

    def rough(self, ticks: float) -> str:
        return format_ticks(ticks, self.tick_unit) if self._is_automatic else self.exact(round(ticks))

    def exact(self, ticks: int) -> str:
        if self._is_automatic:
            return format_exact(int(ticks), self.tick_unit)
        if self.in_cycles:
            return f"≈{round(ticks * self._cycles_per_tick):,} cycles"
        return f"{(Decimal(int(ticks)) / NS_PER_UNIT[self.wanted]).normalize():,f} {self.wanted}"

    @property
    def _is_automatic(self) -> bool:
        return self.tick_unit == "cycles" or not (self.wanted in NS_PER_UNIT or self.in_cycles)

    def origin(self, axis: TimeAxis) -> tuple[float, str]:
        """Chooses a round time for a ruler to count from, with its label. It is 0 until labels grow long."""
        start, end = axis.range_ticks
        unit, size_ticks = self._ruler_unit(abs(start))
        step = 10.0 ** math.ceil(math.log10((end - start) / size_ticks))
        steps = math.floor(start / size_ticks / step)
        if steps < _STEPS_TO_AN_ORIGIN:
            return 0, ""
        return steps * step * size_ticks, f"{steps * step:,.{_decimals(step)}f} {unit}"

    def marks(self, axis: TimeAxis, spacing_px: int) -> list[tuple[float, str]]:
        """Chooses round times for a ruler, each with its label, which counts from `origin`."""
        origin_ticks, _ = self.origin(axis)
        unit, size_ticks = self._ruler_unit(max(abs(ticks - origin_ticks) for ticks in axis.range_ticks))
        places = np.arange(axis.left_px, axis.right_px, spacing_px / 4)
        finest = 1 if self.in_cycles else 1 / size_ticks
        step = _round_step(max(axis.ticks_per_px * spacing_px / size_ticks, finest))
        values = np.unique(np.ceil((axis.tick(places) - origin_ticks) / size_ticks / step - 1e-9)) * step
        if not (squeezed := axis.warp.is_squeezed(values * size_ticks + origin_ticks)).all():
            values = values[~squeezed]
        form = f"{'+' if origin_ticks else ''},.{_decimals(step)}f"
        return [(each * size_ticks + origin_ticks, f"{each + 0:{form}} {unit}") for each in values.tolist()]

    def _ruler_unit(self, largest_ticks: float) -> tuple[str, float]:
        if self.in_cycles:
            return "cycles", 1 / self._cycles_per_tick
        if self.wanted in NS_PER_UNIT:
            return self.wanted, NS_PER_UNIT[self.wanted]
        return next((item for item in NS_PER_UNIT.items() if largest_ticks >= 2 * item[1]), ("ns", 1))


def _decimals(step: float) -> int:
    return max(0, -math.floor(math.log10(step) + 1e-9))


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
