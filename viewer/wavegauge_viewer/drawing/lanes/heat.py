"""Resident waves by CU and time. Any CU with wave records opens into its single waves."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from msgspec.structs import replace as changed
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays import MISSING, Floats, Ints
from wavegauge.index.occupancy import Occupancy
from wavegauge.index.spans import Spans
from wavegauge.index.traced_waves import traced_waves
from wavegauge.model.gpus import unit_name
from wavegauge_viewer.drawing import raster
from wavegauge_viewer.drawing.lanes import heat_captions, heat_gutter
from wavegauge_viewer.drawing.lanes.base import (
    Frame,
    Hit,
    Lane,
    paint_unknown,
    paint_unknown_stretches,
    runs_of,
)
from wavegauge_viewer.drawing.lanes.heat_layout import OPEN_UNIT_PX, EngineRows, HeatLayout
from wavegauge_viewer.drawing.lanes.scales import fitted_scale, full_scale, scale_label
from wavegauge_viewer.drawing.lanes.wave_states import TracedUnit
from wavegauge_viewer.drawing.lanes.waves import UnitWaves
from wavegauge_viewer.drawing.qt import draw_pixels
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.theme import mix

_HEADER_PX = 22
_FOOTER_PX = 17
_NAME_PX = 10


class HeatLane(Lane):
    def __init__(self, document: Document, run: int, device: int, occupancy: Occupancy) -> None:
        self._gpu, self._index = document.trace.devices[device], document.devices[device]
        super().__init__(run, device, "cus", f"Waves per {self._gpu.unit}")
        self._trace, self._device, self.occupancy, units = document.trace, device, occupancy, occupancy.units
        self._full = full_scale(document, device, occupancy, one_unit=True)
        places = zip(units.se.tolist(), units.cu.tolist(), strict=True)
        self.names = [unit_name(self._gpu, se, cu) for se, cu in places]
        slices = zip(*runs_of(units.se), strict=True)
        self._engines = [EngineRows(int(units.se[a]), int(a), int(b), False) for a, b in slices]
        bounds, rows = self._index.wave_bounds, self._index.wave_units.tolist()
        self._wave_rows = {row: (int(bounds[i]), int(bounds[i + 1])) for i, row in enumerate(rows)}
        self._unit_of_key = {self.unit_key(unit): unit for unit in self._wave_rows}
        self._traced = traced_waves(document.trace) if len(document.trace.wave_states) else None
        with_states = self._traced.is_traced if self._traced else np.zeros(0, np.bool_)
        self._traced_units = [unit for unit, (a, b) in self._wave_rows.items() if with_states[a:b].any()]
        self._footer = heat_captions.untraced(self._gpu, occupancy)
        self._caption = heat_captions.caption(document.trace, self._index)
        self._missing = self._index.unknown if occupancy.is_model else self._index.unrecorded
        self._lost = heat_captions.lost_stretches(document.trace, device)
        self._waves = lru_cache(maxsize=64)(self._make_waves)
        self._layouts = lru_cache(maxsize=16)(self._make_layout)

    def is_folded(self, state: ViewState) -> bool:
        is_assumed = self.occupancy.is_model and state.fold_models
        return (self.starts_folded or is_assumed) != (self.key in state.toggled)

    def unit_key(self, unit: int) -> str:
        return f"{self.key}{self.names[unit]}"

    @property
    def openable_keys(self) -> list[str]:
        return list(self._unit_of_key)

    @property
    def traced_keys(self) -> list[str]:
        """Those of the units that have wave states."""
        return [self.unit_key(unit) for unit in self._traced_units]

    def _make_waves(self, unit: int) -> UnitWaves:
        if self._traced and unit in self._traced_units:
            return TracedUnit(self._traced, *self._wave_rows[unit])
        return UnitWaves(self._trace.waves, *self._wave_rows[unit])

    def key_of_wave(self, row: int) -> str | None:
        return next((self.unit_key(unit) for unit, (a, b) in self._wave_rows.items() if a <= row < b), None)

    def _engine_key(self, engine: EngineRows) -> str:
        return f"{self.key}SE {engine.se}"

    def _make_layout(self, toggled: frozenset[str], open_keys: frozenset[str], height_px: int) -> HeatLayout:
        engines = tuple(replace(each, folded=self._engine_key(each) in toggled) for each in self._engines)
        units = (self._unit_of_key[key] for key in open_keys if key in self._unit_of_key)
        shown = [u for u in units if any(e.first <= u < e.last and not e.folded for e in engines)]
        return HeatLayout(engines, {unit: self._waves(unit).height_px for unit in sorted(shown)}, height_px)

    @property
    def _trim_px(self) -> int:
        return _HEADER_PX + (_FOOTER_PX if self._footer else 0)

    def _layout(self, state: ViewState, height_px: int) -> HeatLayout:
        rows_px = height_px - self._trim_px - self.extra_height_px(state)
        return self._layouts(state.toggled, state.open_units, rows_px)

    def natural_height_px(self, state: ViewState) -> int:
        return self._trim_px + self._layouts(state.toggled, state.open_units, 0).least_px

    def wanted_height_px(self, state: ViewState) -> int:
        return self._trim_px + self._layouts(state.toggled, state.open_units, 0).unpaired_px

    def grown_height_px(self, state: ViewState, room_px: int) -> int:
        return self._trim_px + self._layouts(state.toggled, state.open_units, room_px - self._trim_px).used_px

    def extra_height_px(self, state: ViewState) -> int:
        opened = self._layouts(state.toggled, state.open_units, 0).opened
        return sum(height_px + 4 + OPEN_UNIT_PX - 1 for height_px in opened.values())

    def _in_view(self, frame: Frame) -> Floats:
        return frame.shared(self, lambda: self.occupancy.per_unit(frame.edges, frame.state.statistic))

    def scale(self, frame: Frame) -> tuple[float, float]:
        if frame.state.full_range or self.is_folded(frame.state):
            return self._full, self._full
        # Far below its ceiling a map would have only dim colours. The occupancy lane shows that distance.
        peak = float(self._in_view(frame).max())
        return fitted_scale(frame, self._device, peak, self._full, reach=2 * peak), self._full

    def _with_engines(self, values: Floats, layout: HeatLayout) -> tuple[Floats, Ints]:
        """Adds folded engines to waves as [column, series], and gives the series of each of the rows."""
        series = self.occupancy.series_of_unit
        folded = [engine for engine in layout.engines if engine.folded]
        of_engines = values.shape[1] - 1 + np.cumsum([engine.folded for engine in layout.engines])
        if folded:
            means = [values[:, series[engine.first : engine.last]].mean(axis=1) for engine in folded]
            values = np.column_stack([values, *means])
        return values, np.append(series, of_engines)

    def prepare(self, frame: Frame) -> None:
        if not self.is_folded(frame.state):
            self._in_view(frame)
        opened = self._layout(frame.state, 0).opened
        # Traced units are ready before they are opened, but only the first frame need see to that.
        for unit in {*opened, *(() if frame.is_live else self._traced_units)}:
            self._waves(unit).prepare(frame)

    def paint(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        if self.is_folded(frame.state):
            return
        layout, top = self._layout(frame.state, box.height()), box.top() + _HEADER_PX
        painter.setClipRect(painter.clipBoundingRect().adjusted(0, _HEADER_PX, 0, 0))
        self._paint_rows(painter, frame, QRectF(box.left(), top, box.width(), len(layout.lines)), layout)
        for unit, area in self._opened(box, layout):
            if area.intersects(painter.clipBoundingRect()):
                self._waves(unit).paint(painter, frame, area)

    def _paint_rows(self, painter: QPainter, frame: Frame, area: QRectF, layout: HeatLayout) -> None:
        shown, theme = area.intersected(painter.clipBoundingRect()), frame.theme
        if shown.height() < 1:
            return
        values, series = self._with_engines(self._in_view(frame), layout)
        middles = (np.arange(round(shown.height() * frame.scale)) + 0.5) / frame.scale
        places = middles + shown.top() - area.top()
        lines = layout.lines[np.minimum(places.astype(int), len(layout.lines) - 1)]
        faded = mix(theme.heat, theme.background, 0.8)
        colours = np.concatenate([theme.heat, faded, np.array([theme.line], np.uint32)])
        pixels = np.empty((len(lines), len(frame.columns)), np.uint32)
        hatch_px = frame.hatch_px if self.occupancy.is_model or self._trace.simulated else 0
        lines = np.where(lines < 0, lines, series[np.stack([lines, layout.partners[lines]])])
        dimmed = frame.dimmed(self._device)
        raster.shade(values, frame.tops[self.key], frame.columns, lines, colours, dimmed, hatch_px, pixels)
        draw_pixels(painter, QRectF(area.left(), shown.top(), area.width(), shown.height()), pixels)
        why = "launch not recorded" if self.occupancy.is_model else "not recorded"
        paint_unknown_stretches(painter, frame, shown, self._missing, why)
        for number, engine in enumerate(layout.engines if self._lost else ()):
            first, last = layout.band_of(number)
            band = QRectF(area.left(), area.top() + first, area.width(), last - first)
            for se in {engine.se, MISSING} & self._lost.keys():
                paint_unknown_stretches(painter, frame, band, self._lost[se], "records lost")

    def _opened(self, box: QRect, layout: HeatLayout) -> Iterator[tuple[int, QRectF]]:
        for unit, height_px in layout.opened.items():
            top = box.top() + _HEADER_PX + layout.bands[unit][1] + 2
            yield unit, QRectF(box.left(), top, box.width(), height_px)

    def paint_fixed(self, painter: QPainter, frame: Frame, box: QRect) -> None:
        super().paint_fixed(painter, frame, box)
        # The header stays in sight while the rows scroll, since it holds their colour bar and basis.
        header_top = max(box.top(), painter.clipBoundingRect().top())
        header = QRectF(box.left(), header_top, box.width(), min(_HEADER_PX, box.height()))
        layout, top, theme = self._layout(frame.state, box.height()), box.top() + _HEADER_PX, frame.theme
        is_paired = layout.units_a_row > 1 and not self.is_folded(frame.state)
        paired = f"Two {self._gpu.unit}s a row.  " if is_paired else ""
        text = (
            paired
            + self._caption
            + heat_captions.states_note(frame, [self.names[u] for u in self._traced_units])
        )
        if self.is_folded(frame.state):
            heat_captions.paint_header(painter, frame, header, self.occupancy, "", text)
            return
        scale = scale_label(frame.tops[self.key], self._full)
        heat_captions.paint_header(painter, frame, header, self.occupancy, scale, text)
        if self._footer:
            area = QRectF(box.left(), top + len(layout.lines) + 1, box.width(), _FOOTER_PX - 1)
            paint_unknown(painter, frame, area, self._footer)
        if layout.engines[0].se != MISSING:
            heat_gutter.paint_engines(painter, theme, top, layout, self._gpu)
        openable = self._wave_rows if frame.is_live else ()
        heat_gutter.paint_units(painter, theme, top, layout, self.names, openable, self._traced_units)
        for unit, area in self._opened(box, layout):
            self._waves(unit).paint_gutter(painter, frame, area)

    def hit(self, frame: Frame, box: QRect, x_px: float, y_px: float) -> Hit | None:
        layout, line = self._layout(frame.state, box.height()), int(y_px) - box.top() - _HEADER_PX
        if line < 0 or self.is_folded(frame.state):
            return Hit((self._caption,)) if x_px >= box.left() else None
        for unit, area in self._opened(box, layout):
            if area.top() <= y_px < area.bottom():
                return self._waves(unit).hit(frame, area, x_px, y_px) if x_px >= box.left() else Hit()
        if line >= len(layout.lines) or layout.lines[line] < 0:
            return Hit((self._footer,) if self._footer and line >= len(layout.lines) else ())
        row = int(layout.lines[line])
        if x_px < box.left() and layout.row_px < _NAME_PX:  # A traced unit's name is higher than its row.
            near = layout.lines[max(line - _NAME_PX, 0) : line + 1].tolist()
            row = next((each for each in reversed(near) if each in self._traced_units), row)
        is_unit, engines = row < layout.unit_count, layout.engines
        engine = next(e for e in engines if row < e.last) if is_unit else engines[row - layout.unit_count]
        opens = self.unit_key(row) if row in self._wave_rows else ""
        if x_px < box.left():
            on_engine = engine.se != MISSING and (x_px < heat_gutter.ENGINE_NAMES_END_PX or not is_unit)
            if on_engine:
                return Hit((f"SE {engine.se}: click to fold or unfold",), folds=self._engine_key(engine))
            return Hit(
                (self.names[row] + (f": click for {self._inside(row)}" if opens else ""),), opens=opens
            )
        return self._cell_hit(frame, layout, frame.edges_at(x_px), row, engine, opens)

    def _inside(self, unit: int) -> str:
        return "its waves, with their states and instructions" if unit in self._traced_units else "its waves"

    def _cell_hit(
        self, frame: Frame, layout: HeatLayout, edges: Ints, row: int, engine: EngineRows, opens: str
    ) -> Hit:
        values, series = self._with_engines(self.occupancy.per_unit(edges, frame.state.statistic), layout)
        statistic = "mean" if self.occupancy.is_model else frame.state.statistic
        of, lines = f" of {self._gpu.slots_per_cu}" if self._gpu.slots_per_cu else "", []
        for each in dict.fromkeys([row, int(layout.partners[row])]):
            name = self.names[each] if each < layout.unit_count else f"SE {engine.se}, mean {self._gpu.unit}"
            waves = values[0, series[each]]
            is_unknown = self._missing.under(edges)[0] >= 0 and not waves
            count = f"{waves:.2f}".removesuffix(".00")
            lines.append(f"{name}: not recorded" if is_unknown else f"{name}: {count}{of} waves")
        lines += [f"{statistic}, {self.occupancy.basis}", frame.when(*edges)]
        running = _first_under(self._index.dispatches, edges)
        selection = None if running == MISSING else Selection("dispatches", self.run, running)
        return Hit(
            (*lines, f"Double-click for {self._inside(row)}") if opens else tuple(lines), selection, opens
        )

    def showing(self, state: ViewState, selection: Selection) -> ViewState:
        if (selection.kind, selection.run) != ("instructions", self.run):
            return state
        wave = int(self._trace.instructions.wave[selection.row])
        if (key := self.key_of_wave(wave)) is None:
            return state
        state, engine = self.unfolded(state), f"{self.key}SE {self._trace.waves.se[wave]}"
        return changed(state, open_units=state.open_units | {key}, toggled=state.toggled - {engine})

    def locate(self, frame: Frame, box: QRect, selection: Selection) -> QRectF | None:
        if (
            selection.kind not in ("waves", "instructions")
            or selection.run != self.run
            or self.is_folded(frame.state)
        ):
            return None
        for unit, area in self._opened(box, self._layout(frame.state, box.height())):
            if found := self._waves(unit).locate(frame, area, selection):
                return found
        return None

    def band_px(self, state: ViewState, height_px: int, key: str) -> tuple[int, int] | None:
        """Finds where a unit and its opened waves lie, from the lane's top."""
        layout, unit = self._layout(state, height_px), self._unit_of_key.get(key)
        if unit not in layout.bands or unit is None:
            return None
        first, last = layout.bands[unit]
        return first + _HEADER_PX, last + _HEADER_PX + layout.opened.get(unit, 0) + 4


def _first_under(spans: Spans, edges: Ints) -> int:
    found = (int(row.items_under(edges)[0]) for row in reversed(spans.rows[:8]))
    return next((item for item in found if item != MISSING), MISSING)
