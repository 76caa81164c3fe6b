"""What a heat map says about itself: its basis, its colour bar, and what was not traced."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays import intervals
from wavegauge.hardware.capture_commands import measuring_advice
from wavegauge.index.occupancy import Occupancy
from wavegauge.index.spans import SpanRow
from wavegauge.index.trace_index import DeviceIndex
from wavegauge.model import Device, Trace
from wavegauge.text.wording import listed
from wavegauge_viewer.drawing.lanes.base import Frame
from wavegauge_viewer.drawing.qt import colour, draw_caption, draw_pixels, draw_small

_BAR_PX = 130
_NAMED_UNITS = 2


def caption(trace: Trace, index: DeviceIndex) -> str:
    """Says where a heat map's figures come from."""
    if trace.simulated:
        return "Modelled by the simulator"
    if index.recorded and index.recorded.basis == "sampled":
        return "Sampled: each sample is held until the next"
    if index.recorded:
        aligned = not trace.noted("engines_not_aligned")
        return "Measured" + ("" if aligned else "; each shader engine is on its own clock")
    bound = "an upper bound, " if index.at_most else ""
    return f"No wave records: {bound}modelled from grid, resources and duration. {measuring_advice(trace)}"


def states_note(frame: Frame, names: Sequence[str]) -> str:
    """Says which units have wave states."""
    if not names:
        return ""
    which = listed(names) if len(names) <= _NAMED_UNITS else f"the {len(names)} named in blue"
    return f".  States and instructions: {which}" + (" (V opens or closes)" if frame.is_live else "")


def untraced(device: Device, occupancy: Occupancy) -> str:
    """Says which shader engines have no row, and why."""
    traced = device.traced_engines
    if traced is None or occupancy.is_model:
        return ""
    parts = []
    if empty := sorted(set(traced) - set(occupancy.units.se.tolist())):
        parts.append(f"SE {_ranges(empty)}: traced, but ran no wave")
    if device.shader_engines is None:
        parts.append("Any other shader engines were not traced: unknown, not idle")
    elif rest := sorted(set(range(device.shader_engines)) - set(traced)):
        parts.append(f"SE {_ranges(rest)}: not traced, so unknown, not idle")
    return ".  ".join(parts)


def _ranges(numbers: list[int]) -> str:
    firsts, lasts = intervals.union(np.array(numbers), np.array(numbers) + 1)
    return ", ".join(f"{a}" if b - a == 1 else f"{a}–{b - 1}" for a, b in zip(firsts, lasts, strict=True))


def lost_stretches(trace: Trace, device: int) -> dict[int, SpanRow]:
    """Finds when records are missing, by shader engine."""
    events = trace.events
    lost = events.take(events.of_kind("lost") & (np.maximum(events.device, 0) == device))
    found = {}
    for se in np.unique(lost.se).tolist():
        mine = lost.take(lost.se == se)
        starts, ends = intervals.union(mine.start_ticks, np.maximum(mine.end_ticks, mine.start_ticks + 1))
        found[se] = SpanRow(starts, ends, np.arange(len(starts)))
    return found


def paint_header(
    painter: QPainter, frame: Frame, box: QRectF, occupancy: Occupancy, scale: str, text: str
) -> None:
    """Paints the caption, and a colour bar unless `scale`, the label of its top, is empty."""
    theme, middle = frame.theme, box.center().y()
    painter.fillRect(box, colour(theme.surface))
    statistic = "mean" if occupancy.is_model else frame.state.statistic
    left = box.right() - 6
    if scale:
        left = paint_colour_bar(painter, frame, left, middle, f"{statistic} waves", scale)
    if frame.state.colour_by == "lifetime" and frame.state.open_units:
        longest = frame.clock.rough(frame.runs.longest_life_ticks)
        left = paint_colour_bar(painter, frame, left - 20, middle, "wave lifetime", longest)
    ink = theme.muted if occupancy.basis in ("measured", "sampled") else theme.warning
    draw_caption(painter, box.left() + 6, middle, text, ink, max_px=max(left - box.left() - 24, 0))


def paint_colour_bar(
    painter: QPainter, frame: Frame, right: float, middle: float, title: str, top: str
) -> float:
    """Paints a colour bar that ends at `right`, and gives its left end."""
    theme = frame.theme
    right -= draw_small(painter, right, middle, top, theme.text, align=1) + 5
    bar = QRectF(round(right) - _BAR_PX, round(middle) - 5, _BAR_PX, 10)
    painter.fillRect(bar.adjusted(-1, -1, 1, 1), colour(theme.line))
    draw_pixels(painter, bar, np.append(theme.heat[[0] * 10], theme.heat[1:])[None, :])
    left = bar.left() - 5 - draw_small(painter, bar.left() - 5, middle, "0", theme.text, align=1)
    return left - 10 - draw_small(painter, left - 10, middle, title, theme.muted, align=1)
