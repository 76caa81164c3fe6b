"""What periodic samples add to the mean: the spread between CUs, and how busy memory and matrix cores are."""

from collections.abc import Iterator

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays import Floats, Ints
from wavegauge.index.sample_track import SampleTrack
from wavegauge.text.wording import counted
from wavegauge_viewer.drawing import raster
from wavegauge_viewer.drawing.lanes.base import GUTTER_PX, Frame, Hit, Lane, dispatches_under
from wavegauge_viewer.drawing.qt import colour, draw_pixels, draw_small
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.theme import MEASURE, Pixels

_THROUGHPUTS = {
    "memory_percent": ("Memory", "of the peak throughput of device memory"),
    "matrix_percent": ("Matrix cores", "of cycles with the matrix cores at work"),
}
_BAND = ("emptiest_cu_waves", "fullest_cu_waves")


def _means(frame: Frame, track: SampleTrack, name: str) -> Floats:
    windows = frame.shared(track, lambda: track.windows(frame.edges))
    return frame.shared((track, name), lambda: track.means(name, windows))


def has_band(track: SampleTrack | None) -> bool:
    return track is not None and all(name in track.integrals for name in _BAND)


def paint_band(frame: Frame, track: SampleTrack, full: float, pixels: Pixels) -> None:
    """Marks the range from the emptiest CU to the fullest."""
    lows, highs = (_means(frame, track, name) / full for name in _BAND)
    raster.band(lows, highs, frame.columns, frame.theme.text, max(1, round(frame.scale)), pixels)


def band_peak(frame: Frame, track: SampleTrack) -> float:
    return float(np.nan_to_num(_means(frame, track, _BAND[1])).max())


def describe_samples(track: SampleTrack, edges: Ints, unit: str) -> list[str]:
    """Writes what the samples between two edges add to their mean, for a tooltip."""
    window = track.windows(edges)
    low, high, active = (track.means(name, window)[0] for name in (*_BAND, "active_percent"))
    lines = [counted(window.counts()[0], "sample")]
    lines += [f"emptiest {unit} {low:.1f}, fullest {high:.1f}"] if np.isfinite(low + high) else []
    return lines + ([f"{unit}s active {active:.0f}%"] if np.isfinite(active) else [])


def throughput_lanes(document: Document, run: int, device: int) -> Iterator[Lane]:
    if track := document.devices[device].sampled:
        yield from (
            ThroughputLane(track, run, device, name) for name in _THROUGHPUTS if name in track.integrals
        )


class ThroughputLane(Lane):
    note = "sampled"

    def __init__(self, track: SampleTrack, run: int, device: int, name: str) -> None:
        title, self._meaning = _THROUGHPUTS[name]
        super().__init__(run, device, "throughput", title, name)
        self._track, self._device, self._name = track, device, name

    def natural_height_px(self, state: ViewState) -> int:
        return 44

    def wanted_height_px(self, state: ViewState) -> int:
        return 54

    def grown_height_px(self, state: ViewState, room_px: int) -> int:
        return min(room_px, 90)

    @staticmethod
    def _area(box: QRect) -> QRectF:
        return QRectF(box).adjusted(0, 6 if box.height() > 30 else 2, 0, -1)

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        area, values = self._area(box), _means(frame, self._track, self._name)
        # Idle hardware reads a little over 0, which would draw as a line.
        shares = np.where(values >= 0.5, values / 100, 0)[:, None]
        colours, plain = np.array([MEASURE], np.uint32), np.zeros(len(frame.columns), np.bool_)
        pixels = frame.stacked_areas(area, self._device, shares, colours, plain)
        pixels[:, np.isnan(values)[frame.columns]] = frame.theme.surface
        draw_pixels(painter, area, pixels)

    def paint_fixed(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        super().paint_fixed(painter, frame, box)
        painter.fillRect(box, colour(frame.theme.background))
        area = self._area(box)
        for y, label in ((area.top(), "100%"), (area.bottom() - 1, "0")) if box.height() >= 40 else ():
            painter.fillRect(QRectF(GUTTER_PX - 4, y, 4, 1), colour(frame.theme.muted))
            draw_small(
                painter, GUTTER_PX - 7, min(y + 1, area.bottom() - 5), label, frame.theme.muted, align=1
            )

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        edges = frame.edges_at(x_px)
        window = self._track.windows(edges)
        value = self._track.means(self._name, window)[0]
        if np.isnan(value):
            return Hit(("Not sampled", frame.when(*edges)))
        column = np.searchsorted(frame.edges, edges[0])
        rows = [int(each[column]) for each in dispatches_under(frame, self._device) if each[column] >= 0]
        lines = (f"{value:.0f}% {self._meaning}", frame.when(*edges), counted(window.counts()[0], "sample"))
        return Hit(lines, Selection("dispatches", self.run, rows[-1]) if rows else None)
