import base64
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PySide6.QtGui import QImage

from ledger_traces import launches
from stepped_runs import write_ranks
from support import data
from wavegauge.analysis.explain import explain
from wavegauge.errors import WavegaugeError
from wavegauge.model import Capture, Device, Diagnostic, Markers, Waves
from wavegauge.readers.loading import load
from wavegauge_viewer import report
from wavegauge_viewer.reporting import writing
from wavegauge_viewer.reporting.images import palette_png
from wavegauge_viewer.reporting.markup import render
from wavegauge_viewer.reporting.outline import outline
from wavegauge_viewer.reporting.page import Name, Page, Prose, Quote, Section, TableBlock
from wavegauge_viewer.reporting.privacy import public_text
from wavegauge_viewer.view.document import document_of
from wavegauge_viewer.view.state import Bookmark, ViewState
from wavegauge_viewer.view.theme import GAP_CAUSES, REPORT_SHARES, THEMES, css

pytestmark = pytest.mark.usefixtures("qapp")

SIGNS = "<script>alert(1)</script> | **b** [a](b) `c` &amp; {{ 7 }} \\"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    @property
    def text(self):
        return "".join(each if isinstance(each, str) else each.text for each in self.children)

    def all(self, tag=None):
        inner = [each for each in self.children if isinstance(each, Element)]
        return [found for each in inner for found in (each, *each.all()) if tag in (None, found.tag)]

    def texts(self, tag):
        return [each.text for each in self.all(tag)]

    def rows(self):
        return [row.texts("td") for row in self.all("tr") if row.all("td")]

    def section(self, title):
        return next(each for each in self.all("section") if each.texts("h2") == [title])


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(element := Element(tag, dict(attributes)))
        if tag not in ("img", "meta", "br"):
            self.open.append(element)

    handle_startendtag = handle_starttag

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, text):
        self.open[-1].children.append(text)


def parsed(text, suffix=".html"):
    parser = Parser()
    parser.feed(MARKDOWN.render(text) if suffix == ".md" else text)
    (root,) = parser.open
    return root


@pytest.fixture
def page(tmp_path):
    def write(traces, suffix=".html", **options):
        path = tmp_path / f"report{suffix}"
        report(traces, path, **options)
        assert path.stat().st_size < 2_000_000
        return parsed(path.read_text("utf-8"), suffix)

    return write


def pixels_of(png):
    image = QImage.fromData(png).convertToFormat(QImage.Format.Format_RGB32)
    return np.frombuffer(image.constBits(), np.uint32).reshape(image.height(), -1).copy()


def pictures(element):
    return [pixels_of(base64.b64decode(each.attributes["src"].split(",")[1])) for each in element.all("img")]


def lanes_of_figures(*traces):
    figures = outline([document_of(trace) for trace in traces], None, None, (), keep_private=False).figures()
    return [(each.picture.state, each.picture.lane_set.lanes(each.picture.state)) for each in figures]


def two_kernels(kernel="k", **fields):
    """Each fills a quarter of the slots, and the GPU is idle for 600 of the 1,000 ns."""
    first = {"kernel": kernel, "end_ticks": 300, "workgroups": 4}
    return launches(first, {"kernel": "z", "start_ticks": 900, "end_ticks": 1000, "workgroups": 4}, **fields)


def test_figures_are_those_worked_out_by_hand(page):
    root = page(two_kernels(), title="Slow since Tuesday")
    assert root.texts("h1") == root.texts("title") == ["Slow since Tuesday"]
    assert root.texts("h2") == [
        "Findings",
        "Timeline",
        "Kernels",
        "Gaps",
        "Diagnostics",
        "Basis of the figures",
    ]
    assert root.all("header")[0].rows()[0][-3:] == ["2", "400 ns", "60%"]
    kernels = root.section("Kernels")
    assert kernels.rows()[0] == ["k", "1", "300 ns", "modelled", "8 of 32", "32", "used 25%, grid 75%"]
    assert [part.attributes["style"] for part in kernels.all("tbody")[0].all("i")][:2] == [
        f"background-color:{css(REPORT_SHARES['used'])};width:25.00%",
        f"background-color:{css(REPORT_SHARES['grid'])};width:75.00%",
    ]
    assert root.section("Gaps").rows()[1][:3] == ["300 ns", "600 ns", "unknown"]
    assert root.section("Gaps").rows()[1][3].startswith("Before z. The trace has no host calls")
    assert root.section("Basis of the figures").rows()[0][:2] == ["modelled", "100%"]


@pytest.mark.parametrize(
    "case",
    [
        "dispatch/kineto/amd_mi300x_qwen",
        "dispatch/nsys-sqlite/h100_2gpu_trimmed",
        "dispatch/rocprof-v1/counters_without_times",
        "dispatch/rocprofv3-json/flydsl_no_dispatch_records",
        "waves/ui_output/mi300x_frequency_zero",
        "samples/aqlprofile_pm4.log",
        "samples/l2_channels_pasted.txt",
    ],
)
def test_each_kind_of_capture_gives_a_page_that_needs_nothing_else(page, case):
    trace = load(data(case))
    root, explained = page(trace), explain(trace)
    titles = [card.all("span")[1].text for card in root.all("article")]
    assert titles == [finding["title"].replace("`", "") for finding in explained["findings"]]
    for card in root.all("article"):
        assert len(card.all("img")) == trace.has_times
        assert trace.has_times or card.all("i")
    assert {note["code"] for note in explained["diagnostics"]} <= set(root.texts("code"))
    assert not {each.tag for each in root.all()} & {"script", "link", "iframe", "object"}
    addresses = [
        each.attributes[key] for each in root.all() for key in {"src", "href"} & each.attributes.keys()
    ]
    assert all(address.startswith(("data:image/png;", "#")) for address in addresses)
    assert not re.search(r'@import|url\((?!"data:)', root.texts("style")[0])
    assert str(data("")) not in root.text


def test_a_finding_shows_its_own_place_and_lanes():
    trace = load(data("h100/planted_gaps"))
    found = explain(trace)["findings"]
    assert {finding["kind"] for finding in found} >= {"idle", "occupancy"}
    for finding, (state, lanes) in zip(found, lanes_of_figures(trace), strict=False):
        start, kinds = finding["start_ns"] - trace.span_ticks[0], {lane.kind for lane in lanes}
        left, right = state.range_ticks
        assert left <= start < start + finding["duration_ns"] <= right <= left + 2 * finding["duration_ns"]
        if finding["kind"] == "idle":
            assert {"queues", "idle"} <= kinds <= {"stacks", "host", "queues", "copies", "events", "idle"}
        else:
            assert kinds == {"queues", "occupancy"} and state.show_causes


def test_a_finding_shows_only_its_own_gpu():
    trace = load(data("dispatch/nsys-sqlite/h100_2gpu_trimmed"))
    found = explain(trace)["findings"]
    shown = [{lane.device for lane in lanes} - {None} for _, lanes in lanes_of_figures(trace)]
    assert [[trace.devices[d].id for d in devices] for devices in shown[: len(found)]] == [
        [finding["device"]] for finding in found
    ]
    assert shown[len(found)] == {0, 1}


def test_pictures_have_the_colour_of_their_cause(page):
    tail = pictures(page(load(data("h100/tail"))).all("article")[0])[0]
    assert (tail == THEMES["light"].shares["tail"]).mean() > 0.03
    gap = pictures(page(two_kernels()).all("article")[0])[0]
    assert (gap == GAP_CAUSES["unknown"]).mean() > 0.03


def test_the_palette_keeps_a_picture_true():
    figure = outline([document_of(load(data("h100/vcopy")))], None, None, (), keep_private=False).figures()[
        -1
    ]
    exact = replace(figure.picture, scale=2).encode("png")
    small = palette_png(figure.picture, 0)
    errors = abs(pixels_of(exact).view(np.uint8).astype(int) - pixels_of(small).view(np.uint8))
    assert len(small) < len(exact) and errors.max() <= 32 and errors.mean() < 0.5


def test_a_comparison_draws_both_runs(cli, tmp_path):
    a, b, path = data("h100/multiply_count_32"), data("h100/multiply_count_1024"), tmp_path / "r.html"
    assert cli("report", a, b, "-o", path, "--note", "Only COUNT differs.").status == 0
    root = parsed(path.read_text("utf-8"))
    (card,) = root.section("What changed").all("article")
    assert "takes 131 us instead of 5.66 us" in card.texts("h3")[0]
    assert [caption[:6] for caption in card.texts("figcaption")] == ["Run A:", "Run B:"]
    assert [row[:4] for row in root.section("Kernels").rows()[:2]] == [
        ["multiply", "A", "1", "5.66 us"],
        ["", "B", "1", "131 us"],
    ]
    assert root.texts("blockquote") == ["Only COUNT differs."]


def test_alike_dispatches_share_a_picture_on_the_pair_that_changed():
    a, b = (
        launches({}, {"start_ticks": start, "end_ticks": start + length, "workgroups": workgroups})
        for start, length, workgroups in ((200, 100, 16), (5000, 200, 4))
    )
    state, lanes = next(shown for shown in lanes_of_figures(a, b) if shown[0].show_causes)
    assert {lane.run for lane in lanes} == {0, 1}
    assert 150 < state.range_ticks[0] <= 200 and 400 <= state.range_ticks[1] < 450


@pytest.mark.parametrize("other", [{"time_unit": "cycles"}, {"has_times": False}])
def test_runs_with_no_common_axis_are_drawn_apart(page, other):
    root = page([two_kernels(), two_kernels("other", **other)], view='{"wavegauge_view_version": 1}')
    assert root.section("Timeline").texts("figcaption")[0] == "Run A: The whole capture, 1.00 us."
    assert "runs only in B" in root.section("What changed").text


def test_runs_of_one_name_are_told_apart_by_their_folders(cli, tmp_path):
    paths = [shutil.copytree(data("h100/small_grid"), tmp_path / name / "out") for name in ("old", "new")]
    assert cli("report", *paths, "-o", tmp_path / "r.md").status == 0
    assert (tmp_path / "r.md").read_text("utf-8").startswith("# old/out → new/out\n")


def test_counters_bring_their_charts_and_flags(page):
    counters = page(load(data("dispatch/rocprof-compute/L2_mi200_2022"))).section("Counters")
    assert len(counters.all("img")) == 3
    rows = {row[0]: row for row in counters.rows()}
    assert rows["Workgroup Size"][1:5] == ["256"] * 4
    mark = rows["Scheduler-Pipe Stall Rate"][-1].split()[0]
    assert f"({mark}) cross pass" in counters.text
    assert "SQ_WAVES" in [row[0] for row in counters.all("details")[0].rows()]


def test_overrides_reach_the_report(cli, tmp_path):
    (tmp_path / "dispatches.csv").write_text(
        "dispatch,kernel,start_ns,end_ns,workgroups,workgroup_size\n0,gemm,0,100,100000,256\n"
    )
    flags = ("--gpu", "mi300x", "--registers", "gemm=256")
    assert cli("report", tmp_path / "dispatches.csv", "-o", tmp_path / "r.html", *flags).status == 0
    assert parsed((tmp_path / "r.html").read_text("utf-8")).section("Kernels").rows()[0][5] == "8 (vgprs)"


def test_a_saved_view_brings_its_bookmarks(page, tmp_path):
    marks = [{"range_ticks": [300, 900], "note": f"why?\n{SIGNS}"}, {"range_ticks": [5000, 6000]}]
    saved = {"wavegauge_view_version": 1, "state": {"theme": "dark", "bookmarks": marks}}
    (tmp_path / "view.json").write_text(json.dumps(saved))
    view = page(two_kernels(), view=tmp_path / "view.json").section("Chosen view")
    assert view.texts("h3")[0] == "Bookmark 1: 600 ns, starting at 300 ns"
    assert view.texts("blockquote") == [f"why?{SIGNS}"]
    assert "outside this capture" in view.text
    assert [picture[0, 0] for picture in pictures(view)] == [THEMES["light"].surface] * 2


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_users_text_stays_text(page, suffix):
    def made(text):
        device = Device(name=text, target="gfx942", cus=2)
        return replace(
            two_kernels(text, device=device, diagnostics=(Diagnostic("c", text, remedy=text),)), name=text
        )

    plain, marked = (page(made(text), suffix, title=text, notes=[text]) for text in ("harmless", SIGNS))
    assert {each.tag for each in marked.all()} == {each.tag for each in plain.all()}
    assert marked.texts("h1") == [SIGNS] == [text.strip() for text in marked.texts("blockquote")]
    assert ["c", "1", SIGNS, SIGNS] in marked.rows()
    assert marked.rows()[0][0] == SIGNS


@pytest.mark.parametrize("suffix", [".html", ".md"])
@given(text=st.text("`*_[]()<>!|&;#~-+=.:\\\"'1a \n", min_size=1, max_size=12).filter(str.strip))
def test_any_text_reads_back_as_it_was_written(suffix, text):
    blocks = [text, Prose(text), TableBlock(["a", "b"], [[text, Name(text)]]), Quote(text)]
    root = parsed(render(Page(text, [], [Section("S", blocks)]), suffix, {}).decode(), suffix)
    one_line = " ".join(text.split())
    assert root.texts("h1") == [one_line] and root.rows() == [[one_line, one_line]]
    assert one_line in root.texts("p")
    assert "".join(root.texts("blockquote")[0].split()) == "".join(text.split())
    assert not {each.tag for each in root.all()} & {"em", "strong", "s", "img", "li", "hr", "pre", "h3"}


def test_private_text_is_left_out_unless_asked_for(tmp_path):
    def written(user, **options):
        home = f"/home/{user}/work"
        trace = two_kernels(
            f"{home}/k.py:12",
            capture=Capture(command=f"TOKEN={user} ./app", log_warnings=(f"on {user}-node",)),
            diagnostics=(Diagnostic("cut", f"{home}/t.csv is cut."),),
            markers=Markers.build(start_ticks=[0], end_ticks=[900], name=[f"{home}/train.py(3): step"]),
            name=f"{user}-node_41.1700.pt.trace.json",
        )
        report(trace, tmp_path / "r.html", view='{"wavegauge_view_version": 1}', **options)
        return (tmp_path / "r.html").read_text("utf-8")

    # Equal bytes show that the pictures give nothing away either.
    assert written("alice") == written("bob")
    kept = written("alice", keep_private=True)
    assert all(text in kept for text in ("TOKEN=alice", "on alice-node", "/home/alice/work/t.csv"))


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("in /home/al ice/x/train.py(3): f", "in …/train.py(3): f"),
        ("lambda at /src/a.cpp:3 in '/opt/b/c.h'", "lambda at …/a.cpp:3 in '…/c.h'"),
        (r"C:\Users\al\k.cu and \\server\share\k.cu", "…/k.cu and …/k.cu"),
        ("file:///home/al/a.out#offset=4", "…/a.out#offset=4"),
        ("memory://123#offset=4, ~/work/a", "memory://123#offset=4, …/a"),
        ("gpu-7.corp_41.1700.pt.trace.json.gz", "…41.1700.pt.trace.json.gz"),
        ("3 / 0x1700 in GB/s and/or torch/nn/a.py -- ./app",) * 2,
    ],
)
def test_absolute_paths_keep_only_their_last_part(text, public):
    assert public_text(text) == public


def test_kernels_that_differ_only_in_their_folders_stay_distinct(page):
    root = page(launches({"kernel": "/a/k"}, {"kernel": "/b/k", "start_ticks": 100, "end_ticks": 200}))
    assert [row[1] for row in root.section("Kernels").rows()[:2]] == ["1", "1"]


def test_rows_and_names_are_bounded_and_the_rest_is_counted(page):
    rows = (
        {"kernel": f"k{n}_" + "&" * 20_000, "start_ticks": 200 * n, "end_ticks": 200 * n + 9}
        for n in range(60)
    )
    notes = tuple(Diagnostic(f"code{n}", "<" * 100_000, remedy="&" * 100_000) for n in range(100))
    text = page(launches(*rows, diagnostics=notes)).text
    assert all(count in text for count in ("15 of 60 kernels", "6 of 59 gaps", "20 of 100 diagnostics"))


def test_the_timeline_says_which_gpus_it_leaves_out(page):
    one = launches(*({"start_ticks": 10 * n} for n in range(6)))
    devices = tuple(replace(one.devices[0], id=n) for n in range(6))
    six = replace(
        one, devices=devices, dispatches=replace(one.dispatches, device=np.arange(6, dtype=np.int16))
    )
    assert "4 of 6 GPUs" in page(six).section("Timeline").text
    timeline, rows = ({lane.device for lane in lanes} - {None} for _, lanes in lanes_of_figures(six)[-2:])
    assert (timeline, rows) == ({0, 1, 2, 3}, {0, 1, 2, 3, 4, 5})


def test_noisy_pictures_shrink_until_the_page_fits(tmp_path):
    random, count = np.random.default_rng(1), 200_000
    starts = random.integers(0, 1_000_000, count)
    ends = starts + random.integers(1, 12_000, count)
    noise = Waves.build(start_ticks=starts, end_ticks=ends, cu=np.arange(count) % 304, dispatch=0)
    trace = launches({"end_ticks": 1_012_000}, device=Device(target="gfx942", cus=304), waves=noise)
    state = ViewState(bookmarks=tuple(Bookmark((n * 1e3, 1e6)) for n in range(3)))
    steps, path = [], tmp_path / "r.html"
    writing.write_report([document_of(trace)], path, state=state, on_progress=steps.append)
    assert "Making the pictures smaller" in steps and path.stat().st_size < 2_000_000
    assert len(parsed(path.read_text("utf-8")).section("Chosen view").all("img")) == 4


def test_a_picture_that_cannot_fit_is_said_to_be_left_out(page, monkeypatch):
    whole = len(page(two_kernels()).all("img"))
    monkeypatch.setattr(writing, "MAX_BYTES", 20_000)
    root = page(two_kernels())
    assert 0 < root.text.count("A picture is left out") == whole - len(root.all("img"))


def test_markdown_links_its_images_and_drops_stale_ones(tmp_path):
    folder = tmp_path / "my (1st) report_images"
    folder.mkdir()
    for name in ("figure-77.png", "mine.png"):
        (folder / name).write_bytes(b"old")
    report(two_kernels(), tmp_path / "my (1st) report.md")
    root = parsed((tmp_path / "my (1st) report.md").read_text("utf-8"), ".md")
    linked = {tmp_path / unquote(image.attributes["src"]) for image in root.all("img")}
    assert linked and set(folder.iterdir()) == linked | {folder / "mine.png"}
    assert all(QImage(str(path)).width() == 1800 for path in linked)
    assert ["k", "1", "300 ns", "modelled", "8 of 32", "32", "used 25%, grid 75%"] in root.rows()


def test_the_bytes_do_not_depend_on_process_folder_or_thread(tmp_path):
    copy = shutil.copytree(data("h100/planted_gaps"), tmp_path / "elsewhere" / "planted_gaps")
    command = [sys.executable, "-m", "wavegauge_cli", "report", copy, "-o", tmp_path / "a.html"]
    subprocess.run(command, check=True, capture_output=True)
    with ThreadPoolExecutor(1) as pool:
        documents = [document_of(load(data("h100/planted_gaps")))]
        pool.submit(writing.write_report, documents, tmp_path / "b.html").result()
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "r.pdf"], "must end in .html or .md"),
        (["-o", "r.html", "--view", "absent.json"], "saved view"),
        (["-o", "r.html", "--note", "x" * 30_000], "20,000 characters"),
        (["absent", "-o", "r.md"], "does not exist"),
        (["in.html", "-o", "in.html"], "is an input"),
    ],
)
def test_bad_usage_gives_one_message_and_writes_nothing(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    result = cli("report", data("h100/small_grid"), *words)
    assert (result.status, result.err.count("\n")) == (2, 1) and message in result.err
    assert not list(tmp_path.iterdir())


def test_three_runs_are_refused(tmp_path):
    with pytest.raises(WavegaugeError, match="one run or two"):
        report([two_kernels()] * 3, tmp_path / "r.html")


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_the_breakdown_keeps_its_places_but_not_their_folders(page, tmp_path, suffix):
    root = page(load(write_ranks(tmp_path / "job", 3)), suffix)
    rows = {row[0]: row[1] for row in root.rows()}
    # Three ranks run two steps, each with one kernel of 300 us that starts 10 us after the last one's end.
    assert rows["aten::relu"] == rows["Layer_relu"] == "1.86 ms"
    assert "Rank 2 came last" in root.text
    assert "forward train.py:20" in rows
    assert "_call_impl" not in root.text
    assert "alice" not in root.text
