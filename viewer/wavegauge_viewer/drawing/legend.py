"""The key to the colours that a view shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.analysis.gaps import CAUSES
from wavegauge.text.wording import spaced
from wavegauge_viewer.drawing.lane_set import LaneSet
from wavegauge_viewer.drawing.lanes.heat import HeatLane
from wavegauge_viewer.drawing.lanes.occupancy import OccupancyLane
from wavegauge_viewer.drawing.lanes.records import call_tints, event_colour
from wavegauge_viewer.drawing.qt import CAPTION_PX, colour, draw_caption, text_width_px
from wavegauge_viewer.drawing.raster import BAND_WEIGHT
from wavegauge_viewer.view.code_words import instruction_colours
from wavegauge_viewer.view.host_ranges import ROLES, host_ranges
from wavegauge_viewer.view.state import LaneKind, ViewState
from wavegauge_viewer.view.theme import (
    ACTIVITIES,
    GAP_CAUSES,
    INSTRUCTION_KINDS,
    MINOR_TINTS,
    STATE_COLOURS,
    THEMES,
    UNKNOWN,
    mix,
)

_LINE_PX = 17
_MAX_LABEL_PX = 290


@dataclass(frozen=True)
class _Entry:
    label: str
    swatch: int | None = None
    """A heading has none."""
    dashed: bool = False
    is_minor: bool = False
    """Its swatch shows all the tints of minor kernels."""


class Legend:
    def __init__(self, lane_set: LaneSet, state: ViewState, width_px: int, most_lines: int = 99) -> None:
        """Places the entries, leaving out the least of the named kernels to keep within `most_lines`."""
        self._theme = THEMES[state.theme]
        sections = _sections(lane_set, state)
        left_out = 0
        if sections and _has_spare_names(sections[0]):  # No name is left out unless that saves a line.
            fewest = [*sections[0][:2], _Entry("+9 more"), sections[0][-1]]
            most_lines = max(most_lines, self._place([fewest, *sections[1:]], width_px))
        while (lines := self._place(sections, width_px)) > most_lines and _has_spare_names(sections[0]):
            left_out += 1
            sections[0][-2 - (left_out > 1) : -1] = [_Entry(f"+{left_out} more")]
        self.height_px = lines * _LINE_PX + 7 if self._placed else 0

    def _place(self, sections: list[list[_Entry]], width_px: int) -> int:
        self._placed: list[tuple[float, int, _Entry]] = []
        x, line = 8.0, 0
        for section in sections:
            # A section starts a new line unless all of it fits on this one.
            if x > 8 and x + sum(map(_width_px, section)) > width_px:
                x, line = 8, line + 1
            for entry in section:
                if x > 8 and x + _width_px(entry) > width_px:
                    x, line = 24, line + 1
                self._placed.append((x, line, entry))
                x += _width_px(entry)
            x += 14
        return line + 1

    def paint(self, painter: QPainter, box: QRect) -> None:
        painter.fillRect(box, colour(self._theme.surface))
        for x, line, entry in self._placed:
            y = box.top() + 4 + line * _LINE_PX + _LINE_PX // 2
            if entry.swatch is None:
                draw_caption(painter, x, y, entry.label, self._theme.muted, bold=True)
                continue
            marks = [(0, 0, 4, 1), (7, 0, 4, 1)] if entry.dashed else [(0, -5, 10, 10)]
            for left, top, width_px, height_px in marks:
                painter.fillRect(QRectF(round(x) + left, y + top, width_px, height_px), colour(entry.swatch))
            for quarter, tint in enumerate(MINOR_TINTS if entry.is_minor else ()):
                painter.fillRect(round(x) + quarter % 2 * 5, y - 5 + quarter // 2 * 5, 5, 5, colour(tint))
            draw_caption(
                painter, x + 14, y, entry.label, self._theme.text, max_px=_MAX_LABEL_PX, keeps_end=True
            )


def _has_spare_names(section: list[_Entry]) -> bool:
    return section[0].label == "Dispatches" and len(section) > 4


def _width_px(entry: _Entry) -> float:
    is_heading = entry.swatch is None
    return min(text_width_px(entry.label, CAPTION_PX, is_heading), _MAX_LABEL_PX) + (8 if is_heading else 26)


def _sections(lane_set: LaneSet, state: ViewState) -> list[list[_Entry]]:
    """Lists the entries for what lies in the state's range."""
    runs, theme = lane_set.runs, THEMES[state.theme]
    kinds, colouring = {lane.kind for lane in lane_set.lanes(state)}, runs.colouring(state.colour_by)
    present = [runs.present(run, state) for run in range(len(runs.documents))]
    colours = {int(colouring.of_groups[run][i]) for run, each in enumerate(present) for i in each.groups}
    causes = [CAUSES[i] for i in sorted({i for each in present for i in each.causes})]
    shares = {i for each in present for i in each.shares}
    sections = []
    if kinds & {"queues", "occupancy"} or state.open_units:
        minor = len(colouring.names) - 1 if any(tints.any() for tints in colouring.tints) else None
        named = (
            _Entry(colouring.names[i], int(colouring.colours[i]), is_minor=i == minor)
            for i in sorted(colours)
        )
        sections.append([_Entry("Dispatches"), *named])
    if "ranks" in kinds:
        sections.append(
            [_Entry("Ranks"), *starmap(_Entry, ACTIVITIES.items()), _Entry("idle", theme.background)]
        )
    if "stacks" in kinds:
        roles = sorted(
            {role for d in runs.documents for role in host_ranges(d.trace).roles_shown(state.all_frames)}
        )
        sections.append([_Entry("Stacks"), *(_Entry(ROLES[role], int(theme.stack(role))) for role in roles)])
    if "idle" in kinds:
        sections.append([_Entry("Idle"), *(_Entry(spaced(name), GAP_CAUSES[name]) for name in causes)])
    sections.append([_Entry("Calls and copies"), *_call_entries(lane_set, kinds, causes, theme.neutral)])
    if "events" in kinds:
        used = {event_colour(name) for each in runs.documents for name in each.trace.events.kind.names}
        words = {rgb: "other" if rgb == UNKNOWN else spaced(name) for name, rgb in GAP_CAUSES.items()}
        sections.append(
            [_Entry("Events"), *(_Entry(word, rgb) for rgb, word in words.items() if rgb in used)]
        )
    if "steps" in kinds and any(each.unusual_steps for each in runs.documents):
        sections.append([_Entry("Steps"), _Entry("unusual", theme.muted)])
    if state.squeeze_idle:
        sections.append([_Entry("Ruler"), _Entry("squeezed", theme.warning, dashed=True)])
    if "occupancy" in kinds:
        entries = [_Entry("Occupancy")]
        if any(each.has_ceiling for each in present):
            entries.append(_Entry("ceiling", theme.text, dashed=True))
        empty = (name for i, name in enumerate(theme.shares) if i and i in shares)
        entries += [_Entry(f"empty: {spaced(name)}", theme.shares[name]) for name in empty]
        banded = [lane for lane in lane_set.lanes(state) if isinstance(lane, OccupancyLane) and lane.has_band]
        if banded:
            tint = int(mix(theme.background, theme.text, BAND_WEIGHT / 256))
            entries.append(_Entry(f"emptiest {banded[0].unit} to fullest", tint))
        elif not shares:
            pale = int(mix(colouring.colours[0], theme.background, 0.66))
            entries.append(_Entry("peak within a pixel", pale))
        sections.append(entries)
    return [section for section in (*sections, *_state_sections(lane_set, state)) if len(section) > 1]


def _call_entries(lane_set: LaneSet, kinds: set[LaneKind], causes: list[str], neutral: int) -> list[_Entry]:
    """Lists the colours of host calls and copies, but for those that the idle lane's entries explain."""
    traces = [document.trace for document in lane_set.runs.documents]
    used = {int(rgb) for each in traces if "host" in kinds for rgb in call_tints(each.host_calls.name)}
    used |= {GAP_CAUSES["copy"]} if "copies" in kinds else set()
    named = causes if "idle" in kinds else []
    entries = [
        _Entry(spaced(name), rgb) for name, rgb in GAP_CAUSES.items() if rgb in used and name not in named
    ]
    return entries + ([_Entry("other calls", neutral)] if 0 in used else [])


def _state_sections(lane_set: LaneSet, state: ViewState) -> Iterator[list[_Entry]]:
    theme, lanes = THEMES[state.theme], lane_set.lanes(state)
    heat_maps = (lane for lane in lanes if isinstance(lane, HeatLane) and state.waves_by_state)
    is_open = any(state.open_units.intersection(lane.traced_keys) for lane in heat_maps)
    if is_open or any(lane.kind == "states" for lane in lanes):
        entries = [_Entry(each.name.lower(), rgb) for each, rgb in STATE_COLOURS.items()]
        entries += [_Entry("not traced", theme.neutral)] if is_open else []
        entries += [_Entry("chosen code", theme.text)] if state.marked_code else []
        yield [_Entry("States"), *entries]
    if is_open:
        used = {
            int(rgb) for each in lane_set.runs.documents for rgb in np.unique(instruction_colours(each.trace))
        }
        yield [
            _Entry("Instructions, zoomed in"),
            *(_Entry(*kind) for kind in INSTRUCTION_KINDS.values() if kind[1] in used),
        ]
