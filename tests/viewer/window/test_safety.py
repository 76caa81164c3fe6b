"""The window overwrites and drops nothing unasked, and starts whatever its settings hold."""

import json
import threading
from queue import Queue

import pytest
import shiboken6
from PySide6.QtCore import QObject, QSettings
from PySide6.QtWidgets import QFileDialog, QMessageBox

from wavegauge_viewer.session.jobs import WRITING, Jobs
from wavegauge_viewer.session.settings import Settings
from wavegauge_viewer.view.state import LANE_KINDS

YES, NO = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No


@pytest.mark.parametrize("answer", [YES, NO])
def test_an_added_suffix_replaces_a_file_only_when_allowed(small, tmp_path, monkeypatch, answer):
    (notes := tmp_path / "notes.json").write_text("mine")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "notes"), ""))
    monkeypatch.setattr(QMessageBox, "question", lambda *_: answer)
    saving = small.window.saving
    saving.ask(saving.save_view, ".json", "Views (*.json)")
    small.settle()
    assert (notes.read_text() == "mine") == (answer == NO)


def test_quitting_during_an_export_asks(small, monkeypatch):
    finish, answers = threading.Event(), [NO, YES]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: answers.pop(0))
    small.session.jobs.start(f"{WRITING}run.pftrace", lambda _: finish.wait(), print)
    assert [small.window.close(), small.window.close()] == [False, True]
    finish.set()


def test_lane_keys_with_every_lane_hidden_say_so(small):
    small.session.change(hidden_kinds=frozenset(LANE_KINDS))
    for key in ("J", "H", "P", "]", "Alt+Up"):
        small.window.banner.label.clear()
        small.press(key)
        assert "Every lane is hidden" in small.window.banner.label.text(), key


def test_impossible_settings_are_ignored(new_window, small_path, tmp_path):
    store = QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)
    store.setValue("layout/panels_px", "9" * 30)
    store.setValue("recent", json.dumps(["/" + "x" * 5000, "a\0b", str(small_path)]))
    store.sync()
    driver = new_window()
    assert Settings(store).recent == [small_path]
    assert len(driver.open(small_path).session.document.trace.dispatches) == 3


def test_a_job_that_outlives_its_window_ends_quietly(qapp, monkeypatch):
    faults, may_end, threads, owner = [], threading.Event(), Queue(), QObject()
    monkeypatch.setattr(threading, "excepthook", faults.append)
    Jobs(owner).start(
        "slow", lambda _: (threads.put(threading.current_thread()), may_end.wait()), faults.append
    )
    shiboken6.delete(owner)
    may_end.set()
    threads.get().join()
    qapp.processEvents()
    assert faults == []
