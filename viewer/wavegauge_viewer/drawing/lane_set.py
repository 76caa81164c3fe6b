"""Lays the lanes out, paints them, and finds what lies under a point."""

from collections.abc import Callable, Collection, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache

from msgspec.structs import replace
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from wavegauge.arrays.threads import in_parallel
from wavegauge.errors import WavegaugeError
from wavegauge_viewer.drawing.lanes.base import FOLDED_PX, GUTTER_PX, Frame, Hit, Lane
from wavegauge_viewer.drawing.lanes.catalogue import lanes_of
from wavegauge_viewer.drawing.lanes.counters import CounterLane
from wavegauge_viewer.drawing.lanes.ranks import RankLane
from wavegauge_viewer.drawing.qt import colour
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.state import LaneKind, Selection, ViewState

RIGHT_MARGIN_PX = 10
_BY_KNOWLEDGE: tuple[LaneKind, ...] = (
    "cus",
    "queues",
    "occupancy",
    "states",
    "counters",
    "throughput",
    "stacks",
)
_GROWTH: tuple[tuple[LaneKind, float | None], ...] = (
    *((kind, None) for kind in _BY_KNOWLEDGE),
    ("stacks", 0.5),
    ("cus", 1),
    ("occupancy", 1),
    ("throughput", 1),
    ("queues", 1),
    ("stacks", 1),
)
"""Who gets spare room in turn: up to its wanted height, or else this share of what is left."""


class LaneSet:
    """The lanes of some aligned runs. Making one indexes them, so the window does it on a worker."""

    def __init__(self, runs: AlignedRuns) -> None:
        self.runs = runs
        self._lanes = lanes_of(runs)
        self._keep: Callable[[Lane], bool] = lambda _: True
        self._counter_lanes = lru_cache(maxsize=64)(self._make_counter_lanes)
        self.fitted = lru_cache(maxsize=4)(self._fitted)

    def _fitted(self, state: ViewState, room_px: int) -> list[tuple[Lane, int]]:
        """Gives the lanes that are shown, each with its height."""
        lanes = self.lanes(state)
        return list(zip(lanes, self._heights_px(state, lanes, room_px), strict=True))

    def only(self, keep: Callable[[Lane], bool]) -> "LaneSet":
        """Gives some of the lanes, without indexing them again."""
        excerpt = copy(self)
        excerpt._keep, excerpt.fitted = keep, lru_cache(maxsize=4)(excerpt._fitted)
        return excerpt

    def lanes(self, state: ViewState) -> list[Lane]:
        """Gives the lanes that are shown, in order, the pinned ones first."""
        lanes = []
        for lane in self._opened(state):
            if lane.kind == "cus":
                extra = (each for name in state.counter_lanes for each in self._counter_lanes(name))
                lanes += [each for each in extra if (each.run, each.device) == (lane.run, lane.device)]
            lanes.append(lane)
        # Lanes that the saved order does not know keep their places.
        rank = {key: position for position, key in enumerate(state.lane_order)}
        ordered = iter(sorted((lane for lane in lanes if lane.key in rank), key=lambda lane: rank[lane.key]))
        lanes = [next(ordered) if lane.key in rank else lane for lane in lanes]
        shown = (lane for lane in lanes if lane.kind not in state.hidden_kinds and self._keep(lane))
        return sorted(shown, key=lambda lane: lane.key not in state.pinned)

    def _opened(self, state: ViewState) -> Iterator[Lane]:
        """Adds the lanes of the ranks that are open. With the rows of ranks hidden, all are."""
        has_rows = "ranks" not in state.hidden_kinds
        for lane in self._lanes:
            if not isinstance(lane, RankLane):
                yield from [lane] if has_rows or not lane.is_summary else []
            elif self._keep(row := lane if has_rows else lane.heading):
                yield row
                yield from () if has_rows and lane.is_folded(state) else lane.members

    def with_open(self, state: ViewState, run: int, devices: Collection[int]) -> ViewState:
        """Opens the rows of these GPUs."""
        for lane in self._lanes if "ranks" not in state.hidden_kinds else ():
            if lane.kind == "ranks" and lane.run == run and lane.device in devices:
                state = lane.unfolded(state)
        return state

    def showing(self, state: ViewState, selection: Selection) -> ViewState:
        """Opens whatever hides a selection: its rank, or the part of a stack that it is in."""
        state = self.with_open(
            state, selection.run, [self.runs.documents[selection.run].device_of(selection)]
        )
        for lane in self.lanes(state):
            state = lane.showing(state, selection)
        return state

    def prepare(self, state: ViewState) -> None:
        """Does the one-off work of a first frame, so that a worker can do it."""
        axis = self.runs.axis(state, 0, 2)
        frames = [Frame(self.runs, run, state, axis, 1) for run in range(len(self.runs.documents))]
        self.runs.colouring(state.colour_by)
        for document in self.runs.documents:
            document.present(None, False)
        for lane in self.lanes(state):
            lane.prepare(frames[lane.run])
        for frame in frames:
            if frame.highlighted is not None:
                _ = frame.highlighted.words, frame.highlighted.kernels
                for device in range(len(frame.document.devices)):
                    frame.highlighted.stretches(device)

    def require_counter(self, name: str) -> None:
        """Raises the error, with its near matches, of a name that no run has."""
        if not self._counter_lanes(name):
            self.runs.documents[0].counters.values(name)
            raise WavegaugeError(f"{name} has no value to draw: see `counters`")

    def _make_counter_lanes(self, name: str) -> list[Lane]:
        lanes: list[Lane] = []
        for run, document in enumerate(self.runs.documents):
            if document.has_counter(name):
                lanes += [CounterLane(document, run, device, name) for device in range(len(document.devices))]
        return lanes

    def _heights_px(self, state: ViewState, lanes: list[Lane], room_px: int) -> list[int]:
        """Shares out the room. Kernels and measurements get theirs before the host's stacks do."""
        fixed = dict(state.heights_px)
        heights = [lane.natural_height_px(state) for lane in lanes]
        free = []
        for position, lane in enumerate(lanes):
            if lane.kind == "ranks":
                continue
            if lane.is_folded(state):
                heights[position] = min(heights[position], FOLDED_PX + 4)
            elif lane.key in fixed:
                least_px = heights[position] if lane.kind == "cus" else FOLDED_PX
                heights[position] = max(fixed[lane.key], least_px)
            else:
                free.append(position)
        _grow_ranks(state, lanes, heights, room_px)
        opened_px = [0 if lane.is_folded(state) else lane.extra_height_px(state) for lane in lanes]
        for kind, share in _GROWTH:
            growing = [position for position in free if lanes[position].kind == kind]
            spare_px = int(max(room_px - sum(heights) - sum(opened_px) - len(lanes), 0) * (share or 1))
            # What one does not take is left for the next.
            wanted = sorted((lanes[position].wanted_height_px(state), position) for position in growing)
            weights = sum(wanted_px for wanted_px, _ in wanted)
            for wanted_px, position in wanted:
                lane, height_px = lanes[position], heights[position]
                offered_px, weights = height_px + spare_px * wanted_px // weights, weights - wanted_px
                offered_px = offered_px if share else min(offered_px, wanted_px)
                heights[position] = max(height_px, lane.grown_height_px(state, offered_px))
                spare_px -= heights[position] - height_px
        return [height_px + extra_px for height_px, extra_px in zip(heights, opened_px, strict=True)]


def _grow_ranks(state: ViewState, lanes: list[Lane], heights: list[int], room_px: int) -> None:
    """Makes the rows of ranks as high as lets them all fit. Beside an open rank they stay low."""
    rows = [position for position, lane in enumerate(lanes) if lane.kind == "ranks"]
    spare_px = room_px - sum(
        height + 1 for lane, height in zip(lanes, heights, strict=True) if lane.device is None
    )
    any_open = not all(lanes[position].is_folded(state) for position in rows)
    for position in rows:
        offered_px = min(spare_px // len(rows) - 1, FOLDED_PX if any_open else room_px)
        heights[position] = max(heights[position], lanes[position].grown_height_px(state, offered_px))


@dataclass(frozen=True, eq=False)
class Placed:
    lane: Lane
    box: QRect
    """Without the gutter."""
    visible: QRect
    """Across the whole width; empty when scrolled out of sight."""


@dataclass(eq=False)
class LaneLayout:
    """A lane set, laid out in an area for one view state."""

    lane_set: LaneSet
    state: ViewState
    area: QRect
    scale: float
    scroll_px: int = 0
    room_px: int | None = None
    """The height to fit the lanes to, if not the area's."""
    is_live: bool = False

    @cached_property
    def frames(self) -> list[Frame]:
        runs = self.lane_set.runs
        axis = runs.axis(self.state, GUTTER_PX, self.area.width() - GUTTER_PX - RIGHT_MARGIN_PX)
        return [
            Frame(runs, run, self.state, axis, self.scale, self.is_live) for run in range(len(runs.documents))
        ]

    @cached_property
    def placed(self) -> list[Placed]:
        area, anywhere = self.area, replace(self.state, range_ticks=None, selection=None, measured_ticks=None)
        placed, top, pinned_bottom = [], area.top(), area.top()
        for lane, height_px in self.lane_set.fitted(anywhere, self.room_px or area.height()):
            pinned = lane.key in self.state.pinned
            y = top if pinned else top - self.scroll_px
            box = QRect(GUTTER_PX, y, self.frames[0].axis.width_px, height_px)
            window = area if pinned else area.adjusted(0, pinned_bottom - area.top(), 0, 0)
            placed.append(Placed(lane, box, window.intersected(QRect(0, y, area.width(), height_px + 1))))
            top += height_px + 1
            pinned_bottom = top if pinned else pinned_bottom
        return placed

    def marked_as(self, state: ViewState) -> "LaneLayout":
        """Gives the same layout with another selection or measured range."""
        marked = copy(self)
        marked.state = replace(state, range_ticks=self.state.range_ticks)
        return marked

    @property
    def content_px(self) -> int:
        return sum(each.box.height() + 1 for each in self.placed)

    @cached_property
    def tops(self) -> dict[str, float]:
        """The scales of the lanes in sight. Those of one kind share the largest, so that they compare."""
        lanes = (each.lane for each in self.placed if not each.visible.isEmpty())
        scales = {lane: scale for lane in lanes if (scale := lane.scale(self.frames[lane.run]))}
        largest: dict[LaneKind, float] = {}
        for lane, (top, _) in scales.items():
            is_counted = not lane.is_folded(self.state)
            largest[lane.kind] = max(largest.get(lane.kind, 0), top * is_counted)
        return {lane.key: min(max(largest[lane.kind], top), full) for lane, (top, full) in scales.items()}

    def prepare(self) -> None:
        """Does what painting would wait for, so that a worker can do it."""
        for frame in self.frames:
            for index in frame.document.devices if frame.document.is_on_disk else ():
                for part in index.parts:
                    part.fetch(frame.edges)
        in_sight = [each.lane for each in self.placed if not each.visible.isEmpty()]
        in_parallel(lambda lane: lane.prepare(self.frames[lane.run]), in_sight)

    def paint(self, painter: QPainter, *, only_times: bool = False) -> None:
        """Paints the lanes. With `only_times`, what does not move with time is left as it was painted."""
        theme, area = self.frames[0].theme, self.area
        for frame in self.frames:
            frame.tops.update(self.tops)
        if not only_times:
            painter.fillRect(area, colour(theme.surface))
        painter.save()
        for each in self.placed:
            if each.visible.isEmpty():
                continue
            lane, frame, box = each.lane, self.frames[each.lane.run], each.box
            painter.setClipRect(each.visible)
            if not only_times:
                lane.paint_fixed(painter, frame, box)
                painter.fillRect(0, box.bottom() + 1, area.width(), 1, colour(theme.line))
            painter.setClipRect(each.visible.intersected(box))
            lane.paint(painter, frame, box)
        painter.restore()

    def lane_at(self, y_px: float) -> Placed | None:
        return next((p for p in self.placed if p.visible.top() <= y_px <= p.visible.bottom()), None)

    def hit(self, x_px: float, y_px: float) -> Hit | None:
        each = self.lane_at(y_px)
        if (
            each is None
            or x_px > each.box.right() + 1
            or (x_px < GUTTER_PX and each.lane.kind not in ("cus", "ranks"))
        ):
            return None
        return each.lane.hit(self.frames[each.lane.run], each.box, x_px, y_px)

    def boxes_of(self, selection: Selection) -> Iterator[tuple[Placed, QRectF]]:
        for each in self.placed:
            if found := each.lane.locate(self.frames[each.lane.run], each.box, selection):
                yield each, found
