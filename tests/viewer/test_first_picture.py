"""What a capture opens on: its range, its scales, its ruler and its colours."""

from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QRect

import wavegauge
import wavegauge_viewer
from small_traces import two_kernels
from support import data
from wavegauge.model import Device, Dispatches, Events, HostCalls, Trace, Waves
from wavegauge.model.tidy import tidy
from wavegauge_viewer.drawing.first_view import first_view
from wavegauge_viewer.drawing.lane_set import LaneLayout, LaneSet
from wavegauge_viewer.drawing.legend import Legend
from wavegauge_viewer.startup.examples import find_example
from wavegauge_viewer.view import theme
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.axis import DisplayClock, TimeAxis, Warp
from wavegauge_viewer.view.document import document_of
from wavegauge_viewer.view.state import ViewState
from wavegauge_viewer.view.view_file import read_view, restore_view

pytestmark = pytest.mark.usefixtures("qapp")


def lanes_of(*traces):
    return LaneSet(AlignedRuns([document_of(trace) for trace in traces]))


def laid_out(lane_set, state):
    return LaneLayout(lane_set, state, QRect(0, 0, 1200, 700), 1)


def program(starts, length_ns, kernels="k"):
    """Kernels within a host call that lasts from 0 to 1 ms."""
    dispatches = Dispatches.build(start_ticks=starts, end_ticks=np.add(starts, length_ns), kernel=kernels)
    calls = HostCalls.build(start_ticks=[0], end_ticks=[10**6], name="main")
    return tidy(Trace(devices=(Device(),), dispatches=dispatches, host_calls=calls))


def opened(trace):
    return first_view(lanes_of(trace), ViewState())


def test_it_opens_on_the_stretch_in_which_kernels_run():
    stretch = np.arange(900_000, 910_000, 100)
    assert opened(program(stretch, 100)).range_ticks == (899_800, 910_200)
    assert opened(program([5, *stretch], 100)).range_ticks == (899_800, 910_200)
    assert opened(program(np.arange(0, 10**6, 1000), 10)) == ViewState()


def test_kernels_far_apart_are_squeezed_together_and_none_is_left_out():
    state = opened(program([1000, 400_000, 900_000], 100))
    assert (state.squeeze_idle, state.range_ticks) == (True, None)


def test_a_counter_run_opens_with_lanes_of_what_it_measured():
    state = opened(wavegauge.load(data("dispatch/rocprof-compute/vcopy_MI200_full")))
    assert state.counter_lanes[:2] == ("L2-Fabric Read BW", "L2-Fabric Write BW")
    assert "MFMA Utilization" not in state.counter_lanes  # A copy has none.


def test_a_modelled_heat_map_starts_folded_unless_a_released_view_showed_it():
    measured = two_kernels()
    modelled = tidy(Trace(devices=measured.devices, dispatches=measured.dispatches.with_columns(launch=-1)))
    released = restore_view(read_view('{"wavegauge_view_version": 1}'), document_of(modelled))

    def is_folded(trace, state):
        return next(lane for lane in lanes_of(trace).lanes(state) if lane.kind == "cus").is_folded(state)

    assert is_folded(modelled, ViewState())
    assert not is_folded(measured, ViewState())
    assert not is_folded(modelled, released)
    assert released.full_range


def resident(*counts):
    """One CU of 32 slots, with this many waves in each microsecond."""
    starts = np.repeat(np.arange(len(counts)) * 1000, counts)
    waves = Waves.build(start_ticks=starts, end_ticks=starts + 1000, cu=0, se=0)
    return tidy(Trace(devices=(Device(slots_per_cu=32, cus=1),), waves=waves))


def test_scales_fit_what_is_in_view_and_runs_share_them():
    def tops(*traces, **state):
        return list(laid_out(lanes_of(*traces), ViewState(**state)).tops.values())

    assert tops(resident(4, 15), range_ticks=(0, 900)) == [4, 4]
    assert tops(resident(4, 15)) == [16, 16]
    assert tops(resident(4, 15), full_range=True) == [32, 32]
    assert tops(resident(4, 4), resident(7, 7)) == [8] * 4


def test_a_scale_holds_the_ceiling():
    lane_set = lanes_of(wavegauge.load(data("states/mi300x_ck_bmm")))
    assert set(laid_out(lane_set, first_view(lane_set, ViewState())).tops.values()) == {4}
    # A small grid uses few slots, but could have had all 64.
    occupancy, heat_map = laid_out(
        lanes_of(wavegauge.load(data("h100/small_grid"))), ViewState()
    ).tops.values()
    assert occupancy == 64
    assert heat_map <= 16


@pytest.mark.parametrize(
    ("clock", "shown", "origin", "first_mark"),
    [
        (DisplayClock("ns", None), (2_035_815_000, 2_035_905_000), "2.0358 s", (2_035_820_000, "+20 us")),
        (DisplayClock("ns", None), (15_000, 105_000), "", (20_000, "20 us")),
        (
            DisplayClock("cycles", None),
            (7_000_150, 7_001_050),
            "7,000,000 cycles",
            (7_000_200, "+200 cycles"),
        ),
    ],
)
def test_the_ruler_counts_from_a_stated_origin(clock, shown, origin, first_mark):
    axis = TimeAxis(shown, 0, 1000, Warp.identity())
    ticks, label = clock.marks(axis, 105)[0]
    assert (clock.origin(axis)[1], (round(ticks), label)) == (origin, first_mark)


def test_the_legend_names_the_colours_of_events(tmp_path):
    kinds = ["barrier", "lost", "submit", "my own kind"]
    events = Events.build(start_ticks=[0, 10, 20, 30], end_ticks=[1, 11, 21, 31], kind=kinds)
    wavegauge_viewer.shot(replace(program([0], 10**6), events=events), tmp_path / "a.svg", whole=True)
    texts = [each.text for each in ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}text")]
    assert "Events, barrier, missing data, other" in ", ".join(texts)


def test_the_legend_leaves_out_no_kernel_in_vain():
    lane_set, state = lanes_of(*find_example("gpt2_train").traces()), ViewState(show_causes=True)
    one_line = Legend(lane_set, state, 1400, most_lines=1)
    assert one_line.height_px < Legend(lane_set, state, 1400).height_px
    labels = [entry.label for _, _, entry in one_line._placed]
    assert 2 < labels.index("other kernels") - 1 < 11


def test_neighbouring_kernels_differ_in_colour_however_many_there_are():
    names = [f"kernel_{number}" for number in range(60)] * 5
    runs = lanes_of(program(np.arange(300) * 100, 90, names)).runs
    colours = runs.colouring("kernel").of_dispatches[0][:-1]
    assert (colours[1:] != colours[:-1]).all()
    assert (colours[:60] == colours[60:120]).all()


# How linear RGB looks without red or without green cones, after Machado, Oliveira and Fernandes (2009).
COLOUR_BLINDNESS = {
    "protanopia": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deuteranopia": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.01182, 0.04294, 0.968881],
    ],
}


def oklab(rgb, blindness=None):
    srgb = np.array([rgb >> 16 & 255, rgb >> 8 & 255, rgb & 255]) / 255
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    linear = (COLOUR_BLINDNESS[blindness] @ linear).clip(0, 1) if blindness else linear
    cones = [[0.41222, 0.53633, 0.05145], [0.2119, 0.6807, 0.1074], [0.0883, 0.28172, 0.62998]]
    axes = [[0.21045, 0.79362, -0.00407], [1.978, -2.42859, 0.45059], [0.0259, 0.78277, -0.80868]]
    return axes @ np.cbrt(cones @ linear)


@pytest.mark.parametrize("name", theme.THEMES)
def test_no_colour_means_two_things(name):
    own = theme.THEMES[name]
    colours = [
        *theme.CATEGORIES,
        *theme.MINOR_TINTS,
        *theme.GAP_CAUSES.values(),
        *theme.STATE_COLOURS.values(),
        *(rgb for _, rgb in theme.INSTRUCTION_KINDS.values()),
        theme.ACTIVITIES["exposed communication"],
        theme.MEASURE,
        *own.shares.values(),
        *own.stack_roles,
        own.neutral,
        own.background,
    ]
    # About 0.02 is just noticeable.
    close = [
        (f"{a:x}", f"{b:x}")
        for a, b in combinations(colours, 2)
        if np.linalg.norm(oklab(a) - oklab(b)) < 0.05
    ]
    close += [
        f"{a:x}"
        for a in colours
        if a not in (theme.USED, own.background)
        and min(np.linalg.norm(oklab(a) - oklab(int(b))) for b in own.heat[1::8]) < 0.04
    ]
    assert close == []


@pytest.mark.parametrize("blindness", COLOUR_BLINDNESS)
@pytest.mark.parametrize(
    ("colours", "least"),
    [
        (theme.STATE_COLOURS.values(), 0.1),
        (theme.CATEGORIES, 0.05),
        (theme.GAP_CAUSES.values(), 0.05),
        (theme.ACTIVITIES.values(), 0.05),
        ([rgb for _, rgb in theme.INSTRUCTION_KINDS.values()], 0.05),
        *((each.shares.values(), 0.04) for each in theme.THEMES.values()),
    ],
    ids=["states", "kernels", "gaps", "ranks", "instructions", *(f"{name} slots" for name in theme.THEMES)],
)
def test_the_colours_of_one_lane_differ_for_the_red_green_blind(colours, least, blindness):
    seen = {f"{rgb:x}": oklab(rgb, blindness) for rgb in colours}
    assert [(a, b) for a, b in combinations(seen, 2) if np.linalg.norm(seen[a] - seen[b]) < least] == []
