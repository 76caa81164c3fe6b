"""A view saved as a small JSON file, which can be drawn again, on another run too."""

import os
import re
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from wavegauge.errors import WavegaugeError
from wavegauge.text.times import TimeUnit
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Anchor, LaneKind, Range, Selection, Ticks, ViewState

VERSION = 2
_MAX_BYTES = 1 << 20


class SavedView(msgspec.Struct, frozen=True, omit_defaults=True):
    wavegauge_view_version: int
    state: ViewState = ViewState()
    tick_unit: TimeUnit = "ns"
    anchor: Anchor | None = None
    """The dispatch that the view was at. On another run, its times move with that dispatch."""
    anchor_ticks: Ticks = 0
    selected: Anchor | None = None
    selected_kernel: Anchor | None = None


def encode_view(state: ViewState, document: Document) -> str:
    """Writes a view as JSON. Rows mean nothing in another run, so a selection is kept only by name."""
    table, selection = document.trace.dispatches, state.selection
    rows = document.dispatch_rows(selection) if selection and selection.run == 0 else np.zeros(0, int)
    named = document.anchor_of(int(rows[0])) if len(rows) else None
    saved = SavedView(
        VERSION,
        replace(state, selection=None, marked_code=None),
        document.trace.time_unit,
        selected=named if selection and selection.kind == "dispatches" else None,
        selected_kernel=named if selection and selection.kind == "kernel" else None,
    )
    if len(table):
        left_ticks = document.origin_ticks + int(state.range_ticks[0] if state.range_ticks else 0)
        ended = int(np.searchsorted(np.maximum.accumulate(table.end_ticks), left_ticks, "right"))
        row = min(ended, len(table) - 1)
        anchor_ticks = float(table.start_ticks[row] - document.origin_ticks)
        saved = replace(saved, anchor=document.anchor_of(row), anchor_ticks=anchor_ticks)
    return msgspec.json.encode(saved, order="deterministic").decode()


def read_view(source: str | os.PathLike[str]) -> SavedView:
    """Reads a saved view from a file, or from the JSON itself."""
    try:
        if isinstance(source, str) and source.lstrip().startswith("{"):
            text, source = source, "the view"
        else:
            with Path(source).open(encoding="utf-8-sig") as file:
                text = file.read(_MAX_BYTES)
        version = re.search(r'"wavegauge_view_version"\s*:\s*(\d{1,9})', text)
        if version and int(version[1]) > VERSION:
            raise WavegaugeError(f"{source} is a view of version {version[1]}: upgrade wavegauge to open it")
        return msgspec.json.decode(text, type=SavedView)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise WavegaugeError(f"cannot use {source} as a saved view: {error}") from error


def restore_view(saved: SavedView, document: Document) -> ViewState:
    """Fits a saved view to a run, moving its times with the dispatch that it was at."""
    state, table = saved.state, document.trace.dispatches
    if saved.wavegauge_view_version < 2:
        state = _from_version_1(state, several_gpus=len(document.devices) > 1)
    if saved.tick_unit != document.trace.time_unit:
        state = replace(state, range_ticks=None, measured_ticks=None, bookmarks=())
    row = document.find(saved.anchor) if saved.anchor else None
    shift = 0.0 if row is None else float(table.start_ticks[row] - document.origin_ticks) - saved.anchor_ticks

    def moved(ticks: Range) -> Range:
        return min(ticks) + shift, max(ticks) + shift

    selection = None
    if saved.selected and (row := document.find(saved.selected)) is not None:
        selection = Selection("dispatches", 0, row)
    if saved.selected_kernel and (row := document.find(saved.selected_kernel)) is not None:
        selection = Selection("kernel", 0, int(table.kernel.codes[row]))
    shown = moved(state.range_ticks) if state.range_ticks else None
    length_ticks = document.trace.span_ticks[1] - document.origin_ticks
    return replace(
        state,
        range_ticks=shown if shown and shown[0] < min(shown[1], length_ticks) else None,
        measured_ticks=moved(state.measured_ticks) if state.measured_ticks else None,
        bookmarks=tuple(replace(mark, range_ticks=moved(mark.range_ticks)) for mark in state.bookmarks),
        selection=selection,
        marked_code=None,
    )


def _from_version_1(state: ViewState, *, several_gpus: bool) -> ViewState:
    """Keeps what such a view showed: every rank's lanes and heat map, full scales, and stacks for markers."""

    def now(key: str) -> list[str]:
        return list(dict.fromkeys([key, re.sub(r"/markers/Markers(, )?", "/stacks/", key)]))

    hidden: set[LaneKind] = {"stacks", "steps"} if "markers" in state.hidden_kinds else set()
    hidden |= {"ranks"} if several_gpus else set()
    return replace(
        state,
        full_range=True,
        fold_models=False,
        hidden_kinds=state.hidden_kinds | hidden,
        lane_order=tuple(new for key in state.lane_order for new in now(key)),
        pinned=frozenset(new for key in state.pinned for new in now(key)),
        heights_px=tuple((new, height_px) for key, height_px in state.heights_px for new in now(key)),
    )
