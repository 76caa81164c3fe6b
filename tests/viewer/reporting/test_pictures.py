"""`shot`, and that what is drawn equals brute force."""

import csv
import gzip
import json
import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from PySide6.QtCore import QRect
from PySide6.QtGui import QImage, QPainter

import wavegauge
import wavegauge_viewer
from small_traces import MARKUP, ORIGIN_NS, two_kernels
from stepped_runs import write_ranks
from support import data
from wavegauge.model import Device, Dispatches, Events, Samples, Trace, Waves
from wavegauge.model.tidy import tidy
from wavegauge_viewer.drawing.lane_set import LaneLayout, LaneSet
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.document import document_of
from wavegauge_viewer.view.state import ViewState
from wavegauge_viewer.view.theme import THEMES

pytestmark = pytest.mark.usefixtures("qapp")
HEAT, BACKGROUND = THEMES["light"].heat, THEMES["light"].background


def drawn(trace, kind, width_px=100, **state):
    """The pixels of one lane, on an axis that wide."""
    image = QImage(160 + width_px, 700, QImage.Format.Format_RGB32)
    layout = LaneLayout(
        LaneSet(AlignedRuns([document_of(trace)])),
        ViewState(full_range=True, fold_models=False, **state),
        QRect(0, 0, image.width(), 700),
        1,
    )
    with QPainter(image) as painter:
        layout.paint(painter)
    box = next(each.box for each in layout.placed if each.lane.kind == kind)
    pixels = np.array(image.constBits()).view(np.uint32).reshape(700, -1)
    return pixels[box.top() : box.bottom() + 1, box.left() : box.right() + 1]


def texts(svg):
    return [element.text for element in ET.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def svg_texts(trace, tmp_path, **options):
    return texts(wavegauge_viewer.shot(trace, tmp_path / "picture.svg", **options))


def test_the_heat_map_equals_brute_force_on_a_real_capture():
    folder = data("h100/multiply_count_32")
    with gzip.open(folder / "waves.csv.gz", "rt") as file:
        rows = [(int(row["cu"]), int(row["start_ns"]), int(row["end_ns"])) for row in csv.DictReader(file)]
    first = min(start for _, start, _ in rows)
    resident = np.zeros((132, 5664))
    for cu, start, end in rows:
        resident[cu, start - first : end - first] += 1
    by_pixel = resident.reshape(132, 118, 48)
    for statistic, waves in (
        ("mean", by_pixel.mean(2)),
        ("peak", by_pixel.max(2)),
        ("lowest", by_pixel.min(2)),
    ):
        lines = drawn(wavegauge.load(folder), "cus", 118, statistic=statistic)[22:]
        steps = np.where(waves > 0, np.floor(waves / 64 * 254 + 1.5), 0).astype(int)
        np.testing.assert_array_equal(lines[:: len(lines) // 132], HEAT[steps])


def test_the_occupancy_lane_is_as_high_as_the_mean():
    lane = drawn(two_kernels(), "occupancy")[7:-1]
    coloured = (lane != BACKGROUND) & (lane != THEMES["light"].text)
    assert coloured[:, 15].sum() == round(6.5 / 32 * len(lane))
    assert coloured[:, 50].sum() == 0


def one_cu(starts, ends, **more):
    waves = Waves.build(start_ticks=starts, end_ticks=ends, dispatch=np.arange(len(starts)))
    dispatches = Dispatches.build(start_ticks=starts, end_ticks=ends, kernel="k")
    return tidy(Trace(devices=(Device(slots_per_cu=32),), waves=waves, dispatches=dispatches, **more))


def test_a_nanosecond_stays_visible_in_an_hour():
    hour = 3600 * 10**9
    spike = one_cu([0, hour // 2, hour - 1], [1, hour // 2 + 1, hour])
    for kind, line in (("queues", 10), ("occupancy", -2), ("cus", 30)):
        assert np.flatnonzero(drawn(spike, kind)[line] != BACKGROUND).tolist() == [0, 50, 99], kind
    gap = one_cu([0, hour // 2 + 1], [hour // 2, hour])
    assert np.flatnonzero((drawn(gap, "idle")[:-1] != BACKGROUND).any(axis=0)).tolist() == [50]
    assert np.flatnonzero(drawn(gap, "cus", statistic="lowest")[30] == BACKGROUND).tolist() == [50]


def test_lost_records_do_not_look_idle():
    lost = Events.build(start_ticks=[400], end_ticks=[600], kind="lost", device=0)
    rows = drawn(one_cu([0, 900], [100, 1000], events=lost), "cus")[22:]
    assert (rows[:, 40:60] != BACKGROUND).all()
    assert (rows[:, 10:40] == BACKGROUND).all()


def test_only_modelled_areas_are_hatched():
    measured = two_kernels()
    modelled = tidy(Trace(devices=measured.devices, dispatches=measured.dispatches.with_columns(launch=-1)))
    assert len(set(drawn(measured, "cus")[25, 10:20])) == 1
    assert len(set(drawn(modelled, "cus")[25, 0:10])) == 2


def test_samples_hold_until_the_next():
    samples = Samples.build(
        time_ticks=np.repeat([0, 500, 1000], 2) + ORIGIN_NS, cu=[0, 1] * 3, waves=[32, 0, 16, 32, 0, 0]
    )
    lines = drawn(tidy(Trace(devices=(Device(slots_per_cu=32),), samples=samples)), "cus")[22:]
    np.testing.assert_array_equal(lines[[0, -1]][:, [10, 60]], HEAT[[[255, 128], [0, 255]]])


def test_a_picture_has_title_units_legend_and_colour_bar_and_keeps_names_as_text(tmp_path):
    found = svg_texts(two_kernels(), tmp_path, title=MARKUP, full_range=True)
    assert {MARKUP, "gemm", "waves per CU", "measured", "mean waves", "32", "2 us", "host late"} <= set(found)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"time_range": "2us:4.5us"}, "2 us to 4.5 us"),
        ({"dispatch": 11}, "2.94 us to 4.06 us"),
        ({"kernel": "SOFT"}, "2.98 us to 4.02 us"),
    ],
)
def test_framing(tmp_path, options, shown):
    assert shown in svg_texts(two_kernels(), tmp_path, **options)[1]


def test_lanes_and_opened_cus(tmp_path):
    found = svg_texts(two_kernels(), tmp_path, lanes=["cus"], cus=["1.0"])
    assert {"Waves per CU", "SIMD 2", "slot 1"} <= set(found)
    assert not {"Occupancy", "Host", "Queue 0"} & set(found)


def test_size_scale_theme_and_repeatability(cli, small_path, tmp_path):
    for name in ("a.png", "b.png"):
        assert (
            cli(
                "shot",
                small_path,
                "-o",
                tmp_path / name,
                "--size",
                "500x200",
                "--scale",
                2,
                "--theme",
                "dark",
            ).status
            == 0
        )
    image = QImage(str(tmp_path / "a.png"))
    assert (image.width(), image.height(), image.pixel(990, 2)) == (1000, 400, THEMES["dark"].background)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    pdf = wavegauge_viewer.shot(two_kernels(), tmp_path / "a.pdf", size=(800, 400))
    assert [float(side) for side in re.search(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)", pdf).groups()] == [
        600,
        300,
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "a.jpg"], ".png, .svg or .pdf"),
        (["--dispatch", 3], "ids run from 10 to 12"),
        (["--kernel", "conv"], "no kernel's name contains"),
        (["--range", "1ms:2ms"], "starts after the trace"),
        (["--lanes", "wavs"], "unknown lanes"),
        (["--lanes", "l2"], "no counters"),
        (["--cu", "9"], "SE 0 CU 0 to SE 1 CU 1"),
        (["--size", "99999x10"], "from 100 to 16384"),
        (["--size", "16000x16000"], "make it smaller"),
        (["--scale", "nan"], "scale from"),
        (["--counter", "SQ_WAVES"], "SQ_WAVES"),
        (["--view", '{"wavegauge_view_version": 3}'], "upgrade wavegauge"),
        (["--view", '{"wavegauge_view_version": 1, "state": {"theme": 3}}'], "$.state.theme"),
    ],
)
def test_bad_options_get_one_message_and_no_file(cli, small_path, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    result = cli("shot", small_path, "-o", "a.png", *flags)
    assert (result.status, message in result.err, list(tmp_path.glob("a.*"))) == (2, True, []), result.err


# A view as version 1 writes it, which every later release must still draw.
VIEW_1 = {
    "wavegauge_view_version": 1,
    "anchor": {"kernel": "gemm", "occurrence": 1},
    "anchor_ticks": 500.0,
    "selected": {"kernel": "gemm", "occurrence": 1},
    "state": {
        "range_ticks": [400.0, 900.0],
        "theme": "dark",
        "time_unit": "ns",
        "statistic": "peak",
        "colour_by": "limiter",
        "show_causes": True,
        "hidden_kinds": ["host"],
        "toggled": ["0/0/cus/SE 0"],
        "pinned": ["0/0/occupancy/"],
        "heights_px": [["0/0/occupancy/", 120]],
        "lane_order": ["0/0/idle/Idle", "0/0/queues/Queue 0"],
        "open_units": ["0/0/cus/SE 1 CU 1"],
        "measured_ticks": [500.0, 750.0],
        "bookmarks": [{"range_ticks": [800.0, 850.0], "note": "here"}],
    },
}


def test_a_version_1_view_follows_its_dispatch_to_another_run(tmp_path):
    (tmp_path / "view.json").write_text(json.dumps(VIEW_1))
    found = svg_texts(two_kernels(), tmp_path, view=tmp_path / "view.json")
    assert "8,900 ns to 9,400 ns" in found[1]
    assert {"peak waves", "vgprs", "empty: grid", "SIMD 1", "250 ns", "here"} <= set(found)
    lanes = [text for text in found if text in ("Host", "Queue 0", "Idle", "Occupancy")]
    assert lanes[:3] == ["Occupancy", "Idle", "Queue 0"]
    assert "Host" not in lanes


@pytest.mark.parametrize(
    ("case", "command"),
    [
        ("rocprofv3-csv/llamacpp_prefill_graph", "To measure it: wavegauge record"),
        ("rocprof-compute/no_roof_MI300X_A1_full", "For single waves: rocprofv3"),
    ],
)
def test_a_trace_without_waves_says_how_to_measure_it(tmp_path, case, command):
    assert any(command in text for text in svg_texts(wavegauge.load(data("dispatch") / case), tmp_path))


def test_counters_in_a_picture(tmp_path):
    trace = wavegauge.load(data("dispatch/rocprof-compute/no_roof_MI300X_A1_full"))
    found = svg_texts(
        trace, tmp_path, lanes=["occupancy", "stalls", "l2"], counters=["sq_waves"], overlay="SPI_CSN_WAVE"
    )
    assert found.count("16,384") == 3
    assert {
        "Resource-allocation stalls",
        "Insufficient SIMD Waveslots",
        "L2 channels",
        "Hit Rate",
        "124",
    } <= set(found)
    assert any(text.startswith("SPI_CSN_WAVE: 0 to 16,384") for text in found)


def test_a_notebook_shows_a_trace_as_a_picture():
    assert QImage.fromData(two_kernels()._repr_png_()).width() == 1200


def test_demo_without_a_display_writes_a_picture_and_says_where(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("demo")
    assert str(tmp_path / "wavegauge-demo.png") in result.out
    assert QImage("wavegauge-demo.png").width() == 1600
    assert cli("demo", "--copy", "examples").status == 0
    assert cli("info", "examples/two_queues", "--json").json["waves"] == 21_120


def test_paired_rows_show_the_mean_of_both():
    waves = Waves.build(start_ticks=[0] * 32, end_ticks=100, cu=1)
    layout = LaneLayout(
        LaneSet(
            AlignedRuns([document_of(tidy(Trace(devices=(Device(cus=200, slots_per_cu=32),), waves=waves)))])
        ),
        ViewState(),
        QRect(0, 0, 260, 210),
        1,
    )
    image = QImage(260, 210, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        layout.paint(painter)
    box = layout.placed[-1].box
    assert box.height() == 22 + 100
    assert [image.pixel(200, box.top() + line) for line in (22, 23)] == [HEAT[128], BACKGROUND]


def test_shot_draws_ranks_stacks_and_what_find_matches(cli, tmp_path):
    job, path = write_ranks(tmp_path / "job", 4), tmp_path / "job.svg"

    def drawn(*options):
        assert cli("shot", job, "-o", path, *options).status == 0
        return path.read_text("utf-8")

    assert "rank 3" in (rows := drawn())
    assert "aten::addmm" not in rows
    assert "Stack, rank 1" in drawn("--dispatch", "0", "--lanes", "stacks")
    assert "_call_impl" not in (one := drawn("--rank", "3", "--find", "aten::addmm"))
    assert "aten::addmm" in one
    assert "_call_impl" in drawn("--rank", "3", "--all-frames")
    assert cli("shot", job, "-o", path, "--find", "aten::nothing").status == 2


def test_a_wait_that_made_no_gap_is_in_the_legend(tmp_path):
    found = svg_texts(wavegauge.load(data("dispatch/kineto/amd_mi300x_qwen")), tmp_path)
    assert {"Calls and copies", "host sync", "other calls"} <= set(found)
