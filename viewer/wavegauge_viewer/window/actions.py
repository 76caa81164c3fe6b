"""Every action, in one table: its menu, its words, its keys and what it does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from wavegauge_viewer.panels import plots
from wavegauge_viewer.panels.tabs import PANELS
from wavegauge_viewer.startup.examples import PER_WAVE, find_example
from wavegauge_viewer.view.state import LANE_KINDS, LaneKind, ShownUnit, ViewState

if TYPE_CHECKING:
    from wavegauge_viewer.window.main_window import MainWindow

Handler: TypeAlias = Callable[["MainWindow"], object]
_ZOOM_STEP = 1.4
_PAN_STEP = 0.12


@dataclass(frozen=True)
class Action:
    name: str
    text: str
    keys: str
    """Alternatives are parted by blanks."""
    run: Handler
    is_checked: Callable[[ViewState], bool] | None = None
    needs_trace: bool = True


def _toggle(field: str, text: str, keys: str) -> Action:
    def run(window: "MainWindow") -> None:
        window.session.change_when_ready(**{field: not getattr(window.session.state, field)})

    return Action(field, text, keys, run, lambda state: getattr(state, field))


def _choice(field: str, value: Any, text: str, keys: str) -> Action:
    def run(window: "MainWindow") -> None:
        window.session.change_when_ready(**{field: value})

    return Action(
        f"{field}_{value}",
        text,
        keys,
        run,
        lambda s: getattr(s, field) == value,
        needs_trace=field != "theme",
    )


def _shown(kind: LaneKind, text: str, keys: str) -> Action:
    def run(window: "MainWindow") -> None:
        window.session.change(hidden_kinds=window.session.state.hidden_kinds ^ {kind})

    return Action(f"show_{kind}", text, keys, run, lambda state: kind not in state.hidden_kinds)


def _panel(title: str, keys: str) -> Action:
    return Action(f"panel_{title}", title, keys, lambda w: w.tabs.focus(title))


def _saver(name: str, text: str, keys: str, suffix: str, kinds: str) -> Action:
    return Action(name, text, keys, lambda w: w.saving.ask(getattr(w.saving, name), suffix, kinds))


# A tuple is a submenu, and None a separator.
Entry: TypeAlias = Action | tuple[str, list[Action]] | None
MENUS: dict[str, list[Entry]] = {
    "&File": [
        Action("open_file", "&Open file…", "Ctrl+O", lambda w: w.opening.ask_for_file(), needs_trace=False),
        Action(
            "open_folder",
            "Open &folder…",
            "Ctrl+Shift+O",
            lambda w: w.opening.ask_for_folder(),
            needs_trace=False,
        ),
        Action("add_file", "Compare with file…", "Ctrl+D", lambda w: w.opening.ask_for_file(add=True)),
        Action(
            "add_folder", "Compare with folder…", "Ctrl+Shift+D", lambda w: w.opening.ask_for_folder(add=True)
        ),
        Action("reload", "&Reload", "F5", lambda w: w.opening.reload()),
        Action(
            "per_wave_example",
            "Open the per-wave example",
            "",
            lambda w: w.opening.open_example(find_example(PER_WAVE)),
            needs_trace=False,
        ),
        Action("close", "&Close, and show examples and recent files", "Ctrl+W", lambda w: w.opening.close()),
        None,
        Action("open_view", "Open view…", "Ctrl+Shift+V", lambda w: w.opening.ask_for_view()),
        _saver("save_view", "Save &view…", "Ctrl+S", ".view.json", "Views (*.json)"),
        Action("copy_command", "Copy as co&mmand", "Ctrl+Shift+C", lambda w: w.saving.copy_command()),
        None,
        _saver("save_picture", "Save &picture…", "Ctrl+P", ".png", "Pictures (*.png *.svg *.pdf)"),
        Action("copy_picture", "Copy picture", "Ctrl+Shift+P", lambda w: w.saving.copy_picture()),
        _saver("save_report", "Save repor&t…", "Ctrl+R", ".html", "Reports (*.html *.md)"),
        _saver("save_perfetto", "&Export to Perfetto…", "Ctrl+E", ".pftrace", "Perfetto (*.pftrace *.gz)"),
        None,
        Action("quit", "&Quit", "Ctrl+Q", lambda w: w.close(), needs_trace=False),
    ],
    "&Go": [
        Action("zoom_in", "Zoom in", "W + =", lambda w: w.navigation.zoom(_ZOOM_STEP)),
        Action("zoom_out", "Zoom out", "S -", lambda w: w.navigation.zoom(1 / _ZOOM_STEP)),
        Action("pan_left", "Pan left", "A", lambda w: w.navigation.pan(-_PAN_STEP)),
        Action("pan_right", "Pan right", "D", lambda w: w.navigation.pan(_PAN_STEP)),
        Action("fit", "&Fit", "F", lambda w: w.session.move(None)),
        Action("zoom_to_selection", "&Zoom to selection", "Z", lambda w: w.navigation.zoom_to_selection()),
        Action("go_to_range", "Go to &range…", "Ctrl+G", lambda w: w.navigation.ask_for_range()),
        Action("back", "&Back", "Alt+Left", lambda w: w.session.step_history(back=True)),
        Action("forward", "Forward", "Alt+Right", lambda w: w.session.step_history(back=False)),
        None,
        Action("next_dispatch", "&Next dispatch", "N", lambda w: w.navigation.step_dispatch(1)),
        Action(
            "previous_dispatch", "&Previous dispatch", "Shift+N", lambda w: w.navigation.step_dispatch(-1)
        ),
        Action("next_gap", "Next &gap", "G", lambda w: w.navigation.step_gap(1)),
        Action("previous_gap", "Previous gap", "Shift+G", lambda w: w.navigation.step_gap(-1)),
        Action("next_step", "Next &step", "T", lambda w: w.navigation.step_program_step(1)),
        Action("previous_step", "Previous step", "Shift+T", lambda w: w.navigation.step_program_step(-1)),
        Action("largest_gap", "Largest gap", "I", lambda w: w.navigation.go_to_largest_gap()),
        Action("longest_wave", "&Longest wave", "L", lambda w: w.navigation.go_to_longest_wave()),
        Action("leading_line", "Most stalled source line", "Shift+L", lambda w: w.tabs.show_code(line=True)),
        Action(
            "leading_instruction",
            "Most stalled instruction",
            "Shift+I",
            lambda w: w.tabs.show_code(line=False),
        ),
        Action("emptiest", "&Emptiest stretch", "E", lambda w: w.navigation.go_to_emptiest_stretch()),
    ],
    "&Select": [
        Action("search", "&Find", "Ctrl+F /", lambda w: w.focus_search()),
        Action("select_kernel", "Highlight this &kernel", "K", lambda w: w.navigation.select_kernel()),
        Action("measure", "&Measure the selection or view", "M", lambda w: w.navigation.measure_selection()),
        Action("bookmark", "Add &bookmark…", "B", lambda w: w.navigation.add_bookmark()),
        Action("clear", "&Clear, or cancel", "Esc", lambda w: w.clear(), needs_trace=False),
    ],
    "&View": [
        _toggle("show_causes", "Empty slots by &cause", "C"),
        _toggle("full_range", "Full &range", "U"),
        _toggle("waves_by_state", "Waves by &state (in opened CUs)", "Shift+V"),
        _toggle("squeeze_idle", "S&queeze idle", "X"),
        _toggle("show_arrows", "Launch &arrows", "R"),
        _toggle("all_frames", "All Python &frames", "Y"),
        (
            "C&olour by",
            [
                _choice("colour_by", "auto", "Kernel, or queue if there is one kernel", "Alt+0"),
                _choice("colour_by", "kernel", "Kernel", "Alt+1"),
                _choice("colour_by", "queue", "Queue", "Alt+2"),
                _choice("colour_by", "limiter", "Limiter", "Alt+3"),
                _choice("colour_by", "lifetime", "Wave lifetime (in opened CUs)", "Alt+4"),
            ],
        ),
        (
            "&Heat map",
            [
                _choice("statistic", "mean", "Mean in each pixel", "Alt+5"),
                _choice("statistic", "peak", "Peak: shows spikes", "Alt+6"),
                _choice("statistic", "lowest", "Lowest: shows gaps", "Alt+7"),
            ],
        ),
        (
            "Time &unit",
            [_choice("time_unit", unit, unit, f"Ctrl+{key}") for key, unit in enumerate(get_args(ShownUnit))],
        ),
        ("&Theme", [_choice("theme", "light", "Light", "Alt+8"), _choice("theme", "dark", "Dark", "Alt+9")]),
    ],
    "&Lanes": [
        Action("lane_down", "Step to the next lane", "J", lambda w: w.lanes.step(1)),
        Action("lane_up", "Step to the previous lane", "Shift+J", lambda w: w.lanes.step(-1)),
        Action("fold", "&Fold or unfold", "H", lambda w: w.lanes.toggle(w.lanes.current.lane.key)),
        Action("pin", "&Pin or unpin", "P", lambda w: w.lanes.pin()),
        Action("move_up", "Move up", "Alt+Up", lambda w: w.lanes.move_by(-1)),
        Action("move_down", "Move down", "Alt+Down", lambda w: w.lanes.move_by(1)),
        Action("taller", "Taller", "]", lambda w: w.lanes.grow(1.4)),
        Action("shorter", "Shorter", "[", lambda w: w.lanes.grow(1 / 1.4)),
        None,
        Action("open_unit", "&Open a CU's waves…", "O", lambda w: w.lanes.ask_for_unit()),
        Action("traced_units", "&Traced CUs", "V", lambda w: w.lanes.toggle_traced_units()),
        ("&Show", [_shown(kind, title, key) for kind, (title, key) in LANE_KINDS.items()]),
        Action("no_counters", "Remove counters", "Shift+C", lambda w: w.lanes.remove_counters()),
        Action("reset_lanes", "&Reset lanes", "Ctrl+L", lambda w: w.lanes.reset()),
    ],
    "&Panels": [
        Action("focus_timeline", "&Timeline", "0", lambda w: w.canvas.setFocus()),
        *(_panel(kind.title, kind.key) for kind in PANELS),
        None,
        Action("toggle_tabs", "Show or hide these", "F9", lambda w: w.tabs.setVisible(w.tabs.isHidden())),
        Action(
            "toggle_details",
            "Show or hide details",
            "F8",
            lambda w: w.details.setVisible(w.details.isHidden()),
        ),
    ],
    "&Tools": [
        Action(
            "calculator",
            "Occupancy &calculator…",
            "Ctrl+K",
            lambda w: w.session.jobs.start(
                "calculator", lambda _: plots.load(), lambda _: w.show_calculator()
            ),
            needs_trace=False,
        ),
        Action("what_if", "&What if…", "Ctrl+I", lambda w: w.show_what_if()),
        Action("name_gpu", "Name the &GPU…", "Ctrl+U", lambda w: w.opening.ask_for_gpu()),
        Action("align", "&Align runs on this dispatch", "Ctrl+T", lambda w: w.opening.align_on_selection()),
    ],
    "&Help": [Action("keys", "&Mouse and keys", "F1 ?", lambda w: w.show_keys(), needs_trace=False)],
}
TOOLBAR = ("back", "forward", "fit", None, "show_causes", "full_range", "squeeze_idle", "show_arrows")
TOOLBAR_MENUS = ("C&olour by", "&Heat map", "Time &unit")
CONTEXT_MENU = (
    "zoom_to_selection",
    "select_kernel",
    "measure",
    "bookmark",
    "calculator",
    "what_if",
    None,
    "fold",
    "pin",
    "reset_lanes",
)
MOUSE = (
    ("Wheel", "Zoom about the pointer; over the lane names, or with Shift, scroll"),
    ("Drag", "Pan"),
    ("Shift+drag, or drag in the ruler", "Measure a range; it snaps to edges"),
    ("Click", "Select; on the name of a lane, rank or engine, fold or open it; on a CU's, open its waves"),
    ("Double-click", "Zoom to it; in the heat map, open that CU's waves"),
    ("Drag a lane's name, or its lower edge", "Move it, or resize it"),
    ("In a table: Enter, Shift+Enter, Ctrl+C", "Go to the row, sort by the column, copy"),
)


def actions_in(entries: list[Entry]) -> Iterator[Action]:
    for entry in entries:
        yield from [entry] if isinstance(entry, Action) else entry[1] if entry else ()


NEED_TIMES = {action.name for action in actions_in(MENUS["&Go"])} | {
    "measure",
    "bookmark",
    "save_perfetto",
    "what_if",
}
