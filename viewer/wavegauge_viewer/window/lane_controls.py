"""Folding, resizing, moving and pinning lanes, and opening CUs, by mouse or by key."""

from PySide6.QtWidgets import QInputDialog

from wavegauge.errors import WavegaugeError
from wavegauge.hardware.capture_commands import capture_command
from wavegauge_viewer.drawing.first_view import traced_keys
from wavegauge_viewer.drawing.lane_set import Placed
from wavegauge_viewer.drawing.lanes.base import FOLDED_PX, Lane
from wavegauge_viewer.drawing.lanes.heat import HeatLane
from wavegauge_viewer.view.state import ViewState
from wavegauge_viewer.window.canvas import CURRENT_MARK_PX, Canvas

_MAX_HEIGHT_PX = 4000


class LaneControls:
    def __init__(self, canvas: Canvas) -> None:
        self._canvas, self._session = canvas, canvas.session

    @property
    def _placed(self) -> list[Placed]:
        return [each for each in self._canvas.lane_layout.placed if each.lane.kind != "headings"]

    @property
    def current(self) -> Placed:
        """The lane that keys act on: the one last clicked or stepped to, or else the last."""
        placed = self._placed
        if not placed:
            raise WavegaugeError("Every lane is hidden. Lanes > Reset lanes (Ctrl+L) shows them again.")
        return next((each for each in placed if each.lane.key == self._canvas.current_lane), placed[-1])

    def make_current(self, lane: Lane | None) -> None:
        self._canvas.current_lane = lane.key if lane else None
        self._canvas.update(0, 0, CURRENT_MARK_PX, self._canvas.height())

    def step(self, step: int) -> None:
        placed, current = self._placed, self.current
        position = placed.index(current) + step if self._canvas.current_lane else 0
        self.make_current(placed[position % len(placed)].lane)
        self._canvas.reveal(self.current.lane.key)

    def toggle(self, key: str) -> None:
        toggled, rank = self._session.state.toggled ^ {key}, self._rank(key)
        if rank is None or not rank.is_folded(self._session.state):
            self._session.change(toggled=toggled)
        else:  # Its lanes have yet to be indexed.
            self._session.change_when_ready(lambda: self._canvas.reveal_rank(rank), toggled=toggled)

    def _rank(self, key: str) -> Lane | None:
        return next((p.lane for p in self._placed if p.lane.key == key and p.lane.kind == "ranks"), None)

    def pin(self) -> None:
        self._session.change(pinned=self._session.state.pinned ^ {self.current.lane.key})

    def resize(self, lane: Lane, height_px: int) -> None:
        heights = dict(self._session.state.heights_px)
        heights[lane.key] = min(max(height_px, FOLDED_PX), _MAX_HEIGHT_PX)
        self._session.change(heights_px=tuple(heights.items()))

    def grow(self, factor: float) -> None:
        lane, box = self.current.lane, self.current.box
        self.resize(lane, round((box.height() - lane.extra_height_px(self._session.state)) * factor))

    def move_to(self, lane: Lane, position: int) -> None:
        """Moves a lane to just above the one that is now at `position`."""
        keys = [each.lane.key for each in self._canvas.lane_layout.placed]
        above, below = ([k for k in part if k != lane.key] for part in (keys[:position], keys[position:]))
        self._session.change(lane_order=(*above, lane.key, *below))

    def move_by(self, step: int) -> None:
        position = self._canvas.lane_layout.placed.index(self.current)
        self.move_to(self.current.lane, max(position + step + (step > 0), 0))

    def reset(self) -> None:
        fields = ("lane_order", "heights_px", "toggled", "pinned", "open_units", "hidden_kinds")
        self._session.change(**{name: getattr(ViewState(), name) for name in fields})

    def remove_counters(self) -> None:
        self._session.change(counter_lanes=(), counter_overlay="")

    def toggle_unit(self, key: str) -> None:
        wanted = self._session.state.open_units ^ {key}
        self._session.change_when_ready(lambda: self._canvas.reveal(key), open_units=wanted)

    def toggle_traced_units(self) -> None:
        """Opens every CU that has wave states or, if all are open, closes them."""
        session = self._session
        keys = traced_keys(session.lane_set) if session.lane_set else []
        if not keys:
            command = capture_command(session.document.trace, "waves")
            session.told.emit(f"This trace has no wave states. AMD's thread trace records them: {command}")
        elif session.state.open_units >= set(keys):
            session.change(open_units=session.state.open_units - set(keys))
        else:
            session.change(open_units=session.state.open_units | set(keys))
            self._canvas.reveal(keys[0])

    def open_unit_of_wave(self, run: int, row: int) -> None:
        state = self._session.state
        for lane in self._heat_lanes():
            if lane.run == run and (key := lane.key_of_wave(row)):
                toggled = state.toggled ^ {lane.key} if lane.is_folded(state) else state.toggled
                self._session.change(open_units=state.open_units | {key}, toggled=toggled)

    def ask_for_unit(self) -> None:
        lanes = [lane for lane in self._heat_lanes() if lane.openable_keys]
        if not lanes:
            self._session.told.emit("This trace has no wave records, so there are no single waves to show.")
            return
        lane = next((lane for lane in lanes if lane is self.current.lane), lanes[0])
        keys = {key.removeprefix(lane.key): key for key in lane.openable_keys}
        name, accepted = QInputDialog.getItem(
            self._canvas, "Single waves", "Open or close:", list(keys), 0, False
        )
        if accepted:
            self.toggle_unit(keys[name])

    def _heat_lanes(self) -> list[HeatLane]:
        return [each.lane for each in self._canvas.lane_layout.placed if isinstance(each.lane, HeatLane)]
