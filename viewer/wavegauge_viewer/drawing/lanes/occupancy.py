"""Waves per CU over the whole device, stacked by kernel, under their ceiling."""

from functools import cached_property

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.analysis.ledger.timeline import BANDS
from wavegauge.arrays import MISSING, Floats, Ints
from wavegauge.text.wording import VISIBLE_SHARE, spaced
from wavegauge_viewer.drawing.lanes.base import (
    GUTTER_PX,
    Frame,
    Hit,
    Lane,
    dispatches_under,
    paint_unknown_stretches,
)
from wavegauge_viewer.drawing.lanes.counters import describe, paint_overlay
from wavegauge_viewer.drawing.lanes.sampled import band_peak, describe_samples, has_band, paint_band
from wavegauge_viewer.drawing.lanes.scales import (
    ceilings_of,
    drawn_ceilings,
    fitted_scale,
    full_scale,
    scale_label,
)
from wavegauge_viewer.drawing.qt import colour, draw_pixels, draw_small
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.theme import MINOR_TINTS, Pixels

_TOP_PX = 7
# From the bottom. What was out of reach lies on top, above the ceiling's line.
_CAUSES = ("uneven_workgroup", "launch_rate", "tail", "other_kernels", "unexplained", "grid", "ceiling")


class OccupancyLane(Lane):
    def __init__(self, document: Document, run: int, device: int) -> None:
        super().__init__(run, device, "occupancy", "Occupancy")
        self._document, self._device, self._index = document, device, document.devices[device]
        self._parts = self._index.parts
        gpu = document.trace.devices[device]
        has_no_cus = self._parts[0].units.cu[0] == MISSING and not gpu.cus
        only_totals = self._only_totals = (
            has_no_cus and not document.trace.samples.flags.any() and not self._index.sampled
        )
        self._what = "waves on the GPU" if only_totals else f"waves per {gpu.unit}"
        self._full = full_scale(document, device, self._parts[0], one_unit=False)
        if only_totals and gpu.slots_per_cu:
            self._full = float(self._parts[0].extremes(np.array(document.trace.span_ticks))[1, 0]) or 1
        self.note, self.unit, self.has_band = self._what, gpu.unit, has_band(self._index.sampled)

    @cached_property
    def basis(self) -> str:
        bases = [part.basis for part in self._parts] + (
            ["modelled"] if len(self._index.modelled.starts) else []
        )
        return " + ".join(dict.fromkeys(bases)) + (", at most" if self._index.at_most else "")

    @cached_property
    def _heights_px(self) -> tuple[int, int]:
        """Wanted and most. The more the lane knows, the more room it gets."""
        unknown, busy = ((row.ends - row.starts).sum() for row in (self._index.unknown, self._index.busy))
        return (
            (56, 72)
            if unknown > 0.8 * busy
            else (110, 180)
            if self._parts[0].basis == "modelled"
            else (140, 200)
        )

    def natural_height_px(self, state: ViewState) -> int:
        return 56

    def wanted_height_px(self, state: ViewState) -> int:
        return self._heights_px[0]

    def grown_height_px(self, state: ViewState, room_px: int) -> int:
        return min(room_px, self._heights_px[1])

    def _layers(self, frame: Frame, edges: Ints) -> Floats:
        """Gives mean waves per CU as [column, colour]."""
        colouring = frame.runs.colouring(frame.state.colour_by)
        layers = np.zeros((len(colouring.names), len(edges) - 1), np.float32)
        for part in self._parts:
            for layer, values in zip(colouring.of_groups[self.run], part.per_group(edges).T, strict=True):
                layers[layer] += values
        return layers.T

    def _causes(self, frame: Frame, edges: Ints, used: Floats) -> Floats | None:
        analysis = self._document.analysis
        if not frame.state.show_causes or analysis is None:
            return None
        return analysis.timelines[self._device].means(edges, used)[[BANDS.index(name) for name in _CAUSES]].T

    def prepare(self, frame: Frame) -> None:
        self._layers_in_view(frame)
        frame.dimmed(self._device)
        self._in_view(frame)
        if self._has_overlay(frame):
            self._document.counter_track(self._device, frame.state.counter_overlay)

    def _in_view(self, frame: Frame) -> Floats:
        return frame.shared((self, "extremes"), lambda: self._extremes(frame.edges))

    def _layers_in_view(self, frame: Frame) -> Floats:
        return frame.shared((self, "layers"), lambda: self._layers(frame, frame.edges))

    def scale(self, frame: Frame) -> tuple[float, float]:
        # Causes account for every slot, so they need them all.
        if frame.state.full_range or frame.state.show_causes or self._only_totals:
            return self._full, self._full
        peak = float(self._in_view(frame)[1].max())
        if self.has_band and self._index.sampled:
            peak = max(peak, band_peak(frame, self._index.sampled))
        return fitted_scale(frame, self._device, peak, self._full), self._full

    def _tinted(self, frame: Frame, layers: Floats) -> Floats:
        """Parts the last layer, of minor kernels, by the tint of the dispatch in each column."""
        tints = frame.runs.colouring(frame.state.colour_by).tints[self.run]
        under = [tints[rows] for rows in dispatches_under(frame, self._device)]
        tint = np.max([np.zeros(len(layers), np.int8), *under], axis=0)
        return np.hstack([layers[:, :-1], layers[:, -1:] * (tint[:, None] == np.arange(len(MINOR_TINTS)))])

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        area, edges, theme, top = self._area(box), frame.edges, frame.theme, frame.tops[self.key]
        layers = self._tinted(frame, self._layers_in_view(frame))
        colours = frame.runs.colouring(frame.state.colour_by).colours
        causes = self._causes(frame, edges, layers.sum(axis=1))
        extremes = self._in_view(frame) / top if causes is None and not self.has_band else None
        if causes is not None:
            layers = np.hstack([layers, causes])
            colours = np.append(colours, np.array([theme.shares[name] for name in _CAUSES], np.uint32))
        hatched = (self._index.modelled.under(edges) >= 0)[frame.columns]
        pixels = frame.stacked_areas(area, self._device, layers / top, colours, hatched, extremes)
        if self.has_band and self._index.sampled:
            paint_band(frame, self._index.sampled, top, pixels)
        self._mark_ceiling(frame, pixels)
        draw_pixels(painter, area, pixels)
        paint_unknown_stretches(painter, frame, area, self._index.unknown, "no figure")
        if self._has_overlay(frame):
            paint_overlay(painter, frame, area, self._device)

    def _has_overlay(self, frame: Frame) -> bool:
        return bool(frame.state.counter_overlay) and self._document.has_counter(frame.state.counter_overlay)

    def _extremes(self, edges: Ints) -> Floats:
        return np.asarray(np.max([part.extremes(edges) for part in self._parts], axis=0))

    def _mark_ceiling(self, frame: Frame, pixels: Pixels) -> None:
        height, thickness = len(pixels), max(1, round(frame.scale))
        dash = np.arange(pixels.shape[1]) // max(1, round(5 * frame.scale)) % 2 == 0
        for ceiling in drawn_ceilings(frame, self._device):
            x = np.flatnonzero((ceiling > 0) & dash)
            above = np.rint(ceiling[x] / frame.tops[self.key] * height).astype(int)
            y = np.clip(height - above, 0, max(height - thickness, 0))
            for offset in range(min(thickness, height)):
                pixels[y + offset, x] = frame.theme.text

    def _area(self, box: QRect) -> QRectF:
        return QRectF(box).adjusted(0, _TOP_PX if box.height() > 30 else 2, 0, -1)

    def paint_fixed(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        super().paint_fixed(painter, frame, box)
        painter.fillRect(box, colour(frame.theme.background))
        area, theme, top = self._area(box), frame.theme, frame.tops[self.key]
        if box.height() < 50:
            return
        ink = theme.warning if "modelled" in self.basis else theme.muted
        draw_small(painter, 21, box.top() + 38, self.basis, ink, max_px=GUTTER_PX - 26)
        for share in (1, 0.5, 0) if box.height() > 90 else (1, 0):
            y = area.bottom() - share * area.height()
            painter.fillRect(QRectF(GUTTER_PX - 4, y - (not share), 4, 1), colour(theme.muted))
            label = scale_label(top, self._full) if share == 1 else f"{share * top:g}"
            draw_small(painter, GUTTER_PX - 7, min(y, area.bottom() - 5), label, theme.muted, align=1)

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        edges = frame.edges_at(x_px)
        layers, names = self._layers(frame, edges)[0], frame.runs.colouring(frame.state.colour_by).names
        rows = self._index.dispatches.rows[:8]
        running = [int(row.items[at]) for row in rows if (at := row.under(edges)[0]) >= 0]
        selection = Selection("dispatches", self.run, running[-1]) if running else None
        if self._index.unknown.under(edges)[0] >= 0 and not layers.any():
            return Hit(("No figure: the GPU or this dispatch's launch is not known",), selection)
        low, peak = self._extremes(edges)[:, 0]
        lines = [f"{layers.sum():.2f} {self._what} ({self.basis})", frame.when(*edges)]
        lines += [f"lowest {low:.2f}, peak {peak:.2f}"] if low != peak else []
        lines += describe_samples(self._index.sampled, edges, self.unit) if self._index.sampled else []
        lines += [f"{names[i]}: {layers[i]:.2f}" for i in np.argsort(-layers)[:5] if layers[i] > 0]
        lines += [
            f"ceiling {waves}"
            for waves in ceilings_of(self._document, np.array(running[-1:], int))
            if waves > 0
        ]
        if (causes := self._causes(frame, edges, np.array([layers.sum()]))) is not None:
            empty = zip(_CAUSES, causes[0], strict=True)
            lines += [f"empty, {spaced(name)}: {n:.2f}" for name, n in empty if n >= VISIBLE_SHARE]
        if self._has_overlay(frame):
            lines += describe(self._document.counter_track(self._device, frame.state.counter_overlay), edges)
        return Hit(tuple(lines), selection)
