"""What is being looked at, as plain data. The window, pictures and reports all draw one of these."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

ColourBy: TypeAlias = Literal["auto", "kernel", "queue", "limiter", "lifetime"]
Statistic: TypeAlias = Literal["mean", "peak", "lowest"]
ShownUnit: TypeAlias = Literal["auto", "ms", "us", "ns", "cycles"]
ThemeName: TypeAlias = Literal["light", "dark"]
LaneKind: TypeAlias = Literal[
    "headings",
    "ranks",
    "steps",
    "stacks",
    "markers",
    "host",
    "queues",
    "copies",
    "events",
    "idle",
    "occupancy",
    "throughput",
    "counters",
    "cus",
    "states",
]
LANE_KINDS: dict[LaneKind, tuple[str, str]] = {
    "ranks": ("One row for each rank", "Shift+F11"),
    "steps": ("Steps", "Shift+F12"),
    "stacks": ("Stacks", "Ctrl+Shift+F1"),
    "markers": ("Markers", "Shift+F1"),
    "host": ("Host calls", "Shift+F2"),
    "queues": ("Queues", "Shift+F3"),
    "copies": ("Copies", "Shift+F4"),
    "events": ("Events", "Shift+F5"),
    "idle": ("Idle", "Shift+F6"),
    "occupancy": ("Occupancy", "Shift+F7"),
    "throughput": ("Memory and matrix cores", ""),
    "states": ("Wave states", "Ctrl+Shift+F2"),
    "counters": ("Counters", "Shift+F8"),
    "cus": ("Waves per CU", "Shift+F9"),
}
"""The kinds that can be hidden, each with its title in the menu and its key, which may be empty."""
SelectionKind: TypeAlias = Literal[
    "dispatches",
    "gaps",
    "waves",
    "host_calls",
    "copies",
    "markers",
    "events",
    "frames",
    "steps",
    "kernel",
    "instructions",
]
Ticks: TypeAlias = Annotated[float, Meta(ge=-1e18, le=1e18)]
Range: TypeAlias = tuple[Ticks, Ticks]
"""From the first record of the first run."""


class Selection(Struct, frozen=True):
    kind: SelectionKind
    run: int
    row: int
    """In the table that `kind` names; for a kernel, its code."""


class Anchor(Struct, frozen=True):
    """A dispatch, named so that it can be found in another run."""

    kernel: str
    occurrence: Annotated[int, Meta(ge=0)] = 0


class MarkedCode(Struct, frozen=True):
    """Rows of a run's code, whose executions the timeline marks."""

    run: int
    rows: tuple[int, ...]


class Bookmark(Struct, frozen=True):
    range_ticks: Range
    note: str = ""


class ViewState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    range_ticks: Range | None = None
    """None is the whole trace."""
    theme: ThemeName = "light"
    time_unit: ShownUnit = "auto"
    squeeze_idle: bool = False
    colour_by: ColourBy = "auto"
    statistic: Statistic = "mean"
    full_range: bool = False
    """Occupancy is scaled to all wave slots, and not to the ceilings in view."""
    fold_models: bool = True
    """Modelled heat maps start out folded."""
    show_causes: bool = False
    show_arrows: bool = False
    all_frames: bool = False
    """Stacks also show the frames of Python and of the framework."""
    waves_by_state: bool = True
    """Whether opened CUs colour their waves by state, where they have states."""
    kernel_filter: str = ""
    finds_in_program: bool = False
    """The filter also matches operators, frames, modules, steps and markers, and what they launched."""
    hidden_kinds: frozenset[LaneKind] = frozenset()
    lane_order: tuple[str, ...] = ()
    toggled: frozenset[str] = frozenset()
    """Keys of the lanes and engines that are folded, or unfolded where they start out folded."""
    pinned: frozenset[str] = frozenset()
    heights_px: tuple[tuple[str, Annotated[int, Meta(ge=1, le=8192)]], ...] = ()
    open_units: frozenset[str] = frozenset()
    counter_lanes: tuple[str, ...] = ()
    counter_overlay: str = ""
    align_on: Anchor | None = None
    selection: Selection | None = None
    marked_code: MarkedCode | None = None
    measured_ticks: Range | None = None
    bookmarks: tuple[Bookmark, ...] = ()
