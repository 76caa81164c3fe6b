"""A view as a finished picture: title, ruler, lanes, legend and charts, with no display."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from PySide6.QtCore import QBuffer, QMarginsF, QRect, QSize, QSizeF
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

from wavegauge.errors import WavegaugeError
from wavegauge_viewer.drawing.charts import Chart
from wavegauge_viewer.drawing.lane_set import LaneLayout, LaneSet
from wavegauge_viewer.drawing.legend import Legend
from wavegauge_viewer.drawing.overlays import RULER_PX, paint_overlays, paint_ruler
from wavegauge_viewer.drawing.qt import colour, draw_text
from wavegauge_viewer.view.state import ViewState
from wavegauge_viewer.view.theme import THEMES
from wavegauge_viewer.view.words import contents, dotted

MAX_PIXELS = 120_000_000
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TITLE_PX = 46
_LEAST_WIDTH_PX = 640


@dataclass(frozen=True, eq=False)
class Picture:
    lane_set: LaneSet
    state: ViewState
    width_px: int = 1600
    height_px: int | None = None
    """None takes what the lanes need. If they need more than is given, the whole picture is shrunk."""
    scale: float = 1
    title: str | None = None
    """An empty title leaves out the heading."""
    charts: Sequence[Chart] = ()

    def encode(self, file_type: str) -> bytes:
        buffer = QBuffer()
        buffer.open(QBuffer.OpenModeFlag.WriteOnly)
        size = QSize(self.width_px, self.height_px or self._needed_px(self._room_px(None)))
        if size.width() * size.height() * self.scale**2 > MAX_PIXELS:
            raise WavegaugeError(f"the picture would have more than {MAX_PIXELS:,} pixels: make it smaller")
        if file_type == "png":
            image = QImage(size * self.scale, QImage.Format.Format_RGB32)
            self._paint_on(image, size, self.scale, self.scale)
            image.save(buffer, "PNG", 60)  # type: ignore[call-overload]
        elif file_type == "svg":
            svg = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
            svg.setOutputDevice(buffer)
            svg.setSize(size * self.scale)
            svg.setResolution(96)
            svg.setViewBox(QRect(0, 0, size.width(), size.height()))
            svg.setTitle(self._heading)
            svg.setDescription("Drawn by wavegauge")
            self._paint_on(svg, size, 1, max(self.scale, 2))
        else:
            pdf = QPdfWriter(buffer)
            pdf.setResolution(96)
            exactly = QPageSize.SizeMatchPolicy.ExactMatch
            pdf.setPageSize(QPageSize(QSizeF(size) * 0.75, QPageSize.Unit.Point, "", exactly))
            pdf.setPageMargins(QMarginsF())
            pdf.setTitle(self._heading)
            pdf.setCreator("wavegauge")
            self._paint_on(pdf, size, 1, max(self.scale, 2))
        content = bytes(buffer.data().data())
        if file_type == "svg":  # Its reader may not have the font.
            content = _NOT_IN_XML.sub("\ufffd", content.decode(errors="replace")).encode()
            return content.replace(b'font-family="Roboto"', b'font-family="Roboto, Arial, sans-serif"')
        return content

    def _paint_on(self, device: QPaintDevice, size: QSize, scale: float, detail: float) -> None:
        shrink = min(1, size.width() / _LEAST_WIDTH_PX, size.height() / max(self._needed_px(0), 1))
        fitted = replace(self, width_px=round(size.width() / shrink)) if shrink < 1 else self
        painter = QPainter(device)
        try:
            painter.setRenderHint(QPainter.RenderHint.LosslessImageRendering)
            painter.scale(scale * shrink, scale * shrink)
            # Shrunk rows are averaged instead of dropped.
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, scale * shrink < 1)
            fitted._paint(painter, round(size.height() / shrink), detail * shrink)
        finally:
            painter.end()

    @cached_property
    def _legend(self) -> Legend:
        return Legend(self.lane_set, self.state, self.width_px)

    @property
    def _top_px(self) -> int:
        timed = self.lane_set.runs.has_timeline and self.lane_set.lanes(self.state)
        return (_TITLE_PX if self._heading else 0) + (RULER_PX if timed else 0)

    @property
    def _trim_px(self) -> int:
        return self._top_px + self._legend.height_px + sum(chart.height_px + 1 for chart in self.charts)

    def _layout(self, room_px: int, detail: float) -> LaneLayout:
        area = QRect(0, self._top_px, self.width_px, 1)
        layout = LaneLayout(self.lane_set, self.state, area, detail, room_px=max(room_px, 1))
        return replace(layout, area=area.adjusted(0, 0, 0, layout.content_px - 1))

    def _room_px(self, height_px: int | None) -> int:
        """Gives the lanes' room. Opened CUs come on top of a free height, and out of a given one."""
        if height_px is not None:
            return height_px - self._trim_px
        lanes = self.lane_set.lanes(self.state)
        usual_px = self.width_px * 9 // 16 * len(self.lane_set.runs.documents) - self._top_px
        wanted_px = sum(lane.wanted_height_px(self.state) + 1 for lane in lanes)
        return max(usual_px, wanted_px) + sum(lane.extra_height_px(self.state) for lane in lanes)

    def _needed_px(self, room_px: int) -> int:
        return self._trim_px + self._layout(room_px, 1).content_px

    def _paint(self, painter: QPainter, height_px: int, detail: float) -> None:
        theme = THEMES[self.state.theme]
        layout = self._layout(self._room_px(self.height_px and height_px), detail)
        painter.fillRect(0, 0, self.width_px + 1, height_px + 1, colour(theme.surface))
        title_px = _TITLE_PX if self._heading else 0
        if title_px:
            painter.fillRect(0, 0, self.width_px + 1, title_px - 1, colour(theme.background))
            painter.fillRect(0, title_px - 1, self.width_px + 1, 1, colour(theme.line))
            room_px = self.width_px - 16
            draw_text(painter, 8, 15, self._heading, theme.text, size_px=16, bold=True, max_px=room_px)
            draw_text(painter, 8, 34, self._subtitle(layout), theme.muted, max_px=room_px)
        layout.paint(painter)
        if self._top_px > title_px:
            ruler = QRect(0, title_px, self.width_px, RULER_PX)
            paint_ruler(painter, layout.frames[0], ruler)
            paint_overlays(painter, layout, ruler)
        top = self._top_px + layout.content_px
        self._legend.paint(painter, QRect(0, top, self.width_px, self._legend.height_px))
        top += self._legend.height_px
        for chart in self.charts:
            painter.fillRect(0, top, self.width_px, 1, colour(theme.line))
            chart.paint(painter, QRect(0, top + 1, self.width_px, chart.height_px), theme)
            top += chart.height_px + 1

    @property
    def _heading(self) -> str:
        names = (document.trace.name or "Trace" for document in self.lane_set.runs.documents)
        return " and ".join(names) if self.title is None else self.title

    def _subtitle(self, layout: LaneLayout) -> str:
        (first, *others), frame = self.lane_set.runs.documents, layout.frames[0]
        parts = ["aligned on the start of one dispatch"] if others else contents(first.trace)
        if self.state.range_ticks:
            parts.append(" to ".join(frame.clock.exact(round(ticks)) for ticks in self.state.range_ticks))
        if self.state.kernel_filter:
            parts.append(f"highlighting “{self.state.kernel_filter}”")
        return dotted(*parts)
