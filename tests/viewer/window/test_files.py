"""Opening, saving and remembering."""

import shlex
import threading

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QGuiApplication, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog, QToolButton

import wavegauge
from small_traces import two_kernels
from support import data
from wavegauge_viewer.window.actions import MENUS, actions_in
from window_driver import LEFT, NO_KEYS


def test_bad_input_shows_in_the_window_and_leaves_the_trace_open(small, tmp_path):
    (tmp_path / "notes.txt").write_text("<h1>not a trace</h1>")
    small.window.opening.open_paths([tmp_path / "notes.txt"])
    small.settle()
    assert small.window.banner.isVisible()
    assert "notes.txt is not a capture" in small.window.banner.label.text()
    assert small.window.windowTitle().startswith("small")


def test_loading_runs_off_the_ui_thread_and_can_be_cancelled(new_window, small_path, qtbot):
    driver, threads, release = new_window(), [], threading.Event()

    def slow(trace):
        threads.append(threading.current_thread())
        release.wait(60)
        return trace

    driver.window.opening.corrections = slow
    driver.window.opening.open_paths([small_path])
    qtbot.waitUntil(lambda: driver.window.busy.isVisible() and bool(threads), timeout=60_000)
    QTest.mouseClick(driver.window.busy.cancel, LEFT)
    release.set()
    threads[0].join(60)
    qtbot.wait(20)
    assert threads[0] is not threading.main_thread()
    assert driver.session.lane_set is None
    assert not driver.window.busy.isVisible()


def test_drop_reload_and_recent_files(new_window, small_path):
    driver, mime = new_window(), QMimeData()
    mime.setUrls([QUrl.fromLocalFile(str(small_path))])
    driver.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, mime, LEFT, NO_KEYS))
    driver.settle()
    assert len(driver.session.document.trace.dispatches) == 3
    small_path.rename(small_path.with_name("before"))
    wavegauge.convert(two_kernels(), small_path, time_range="0:5us")
    driver.press("F5")
    assert len(driver.session.document.trace.dispatches) == 2
    driver.press("Ctrl+W")
    assert "Recent\nsmall" in driver.window.start_page.text.toPlainText()


def test_an_example_opens_from_the_start_page_by_keyboard(new_window):
    driver = new_window()
    driver.press("Tab", "Tab", "Tab", "Return")
    assert driver.window.windowTitle().startswith("gpt2_train")
    assert "side of 50,257" in driver.panel("Findings").text.toPlainText()
    toolbar = driver.window.menus.toolbar
    (button,) = (each for each in toolbar.findChildren(QToolButton) if "per-wave" in each.text())
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    driver.settle()
    assert driver.window.windowTitle().startswith("matmul_reduce")
    assert not button.isVisible()


def test_a_folder_of_unrelated_runs_asks_which(new_window, monkeypatch):
    monkeypatch.setattr(
        QInputDialog, "getItem", lambda *args: (next(c for c in args[3] if "tail" in c), True)
    )
    assert new_window().open(data("h100")).session.document.trace.name == "tail"


def test_theme_layout_and_bookmarks_are_remembered(small, new_window, small_path, monkeypatch):
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("look <here>", True))
    small.press("N", "B")
    small.window.menus.actions["theme_light"].trigger()
    small.window.resize(700, 520)
    small.settle()
    small.window.close()
    again = new_window(size=None).open(small_path)
    assert [(mark.range_ticks, mark.note) for mark in again.state.bookmarks] == [
        ((1000, 2000), "look <here>")
    ]
    assert again.state.theme == "light"
    assert again.window.height() == 520


def test_the_copied_command_and_the_saved_view_draw_the_same_picture(
    small, cli, small_path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    small.press("N", "N", "Z", "C", "Ctrl+Shift+C")
    small.window.saving.save_view(tmp_path / "saved.json")
    small.settle()
    assert cli(*shlex.split(QGuiApplication.clipboard().text())[1:]).status == 0
    assert cli("shot", small_path, "--view", "saved.json", "-o", "saved.png").status == 0
    assert cli("shot", small_path, "-o", "plain.png").status == 0
    assert QImage("view.png") == QImage("saved.png") != QImage("plain.png")
    shown = small.state
    small.press("F", "Esc", "C")
    small.window.opening.open_view(tmp_path / "saved.json")
    small.settle()
    assert small.state == shown


@pytest.mark.parametrize(
    ("save", "name", "start"),
    [
        ("save_picture", "a.pdf", b"%PDF"),
        ("save_report", "a.html", b"<!doctype html"),
        ("save_perfetto", "a.pftrace", b"\n"),
    ],
)
def test_saving_from_the_window(small, tmp_path, save, name, start):
    getattr(small.window.saving, save)(tmp_path / name)
    small.settle()
    assert (tmp_path / name).read_bytes().lower().startswith(start.lower())


def test_naming_the_gpu_brings_the_modelled_lanes(new_window):
    driver = new_window().open(data("dispatch/rocprofv3-csv/llamacpp_prefill_graph"))
    assert "wavegauge record --preset samples" in driver.placed("cus").lane.lines[0]
    driver.window.opening.name_gpu("Strix Halo")
    driver.settle()
    assert driver.placed("cus").lane.occupancy.basis == "modelled"


def test_no_two_actions_share_a_key_or_a_name():
    actions = [action for entries in MENUS.values() for action in actions_in(entries)]
    keys = [key for action in actions for key in action.keys.split()]
    assert len(set(keys)) == len(keys)
    assert len({action.name for action in actions}) == len(actions)


def test_a_capture_that_was_cut_short_says_so(new_window, cli, tmp_path):
    (tmp_path / "cut.json.gz").write_bytes(data("h100/planted_gaps/kineto.json.gz").read_bytes()[:6000])
    driver = new_window().open(tmp_path / "cut.json.gz")
    assert driver.window.banner.isVisible()
    assert "cut short" in driver.window.banner.label.text()
    assert cli("shot", tmp_path / "cut.json.gz", "-o", tmp_path / "cut.svg").status == 0
    assert "INCOMPLETE" in (tmp_path / "cut.svg").read_text()
    assert not driver.open(data("h100/planted_gaps")).window.banner.isVisible()


def test_news_of_one_trace_does_not_stay_over_the_next(small, small_path):
    small.press("L")
    assert small.window.banner.isVisible()
    small.open(small_path)
    assert not small.window.banner.isVisible()
