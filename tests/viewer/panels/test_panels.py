import csv
import json

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QTextDocument
from PySide6.QtTest import QTest

from small_traces import MARKUP
from support import data
from wavegauge_viewer.view.state import Selection
from window_driver import LEFT, cells


def click_cell(panel, row, column=0):
    QTest.mouseClick(
        panel.view.viewport(), LEFT, pos=panel.view.visualRect(panel.model.index(row, column)).center()
    )


def test_a_table_sorts_filters_copies_and_exports(small, tmp_path):
    panel = small.panel("Dispatches")
    header, column = (
        panel.view.horizontalHeader(),
        [c.title for c in panel.model.listing.columns].index("Workgroups"),
    )
    place = header.rect().topLeft()
    place.setX(header.sectionViewportPosition(column) + 20)
    place.setY(8)
    QTest.mouseClick(header.viewport(), LEFT, pos=place)
    small.settle()
    assert cells(panel, "Id") == ["11", "10", "12"]
    QTest.keyClicks(panel.filter, "GEM")
    small.settle()
    assert cells(panel, "Id") == ["10", "12"]
    small.press("Ctrl+C")
    assert [line.split("\t")[:3] for line in QGuiApplication.clipboard().text().splitlines()] == [
        ["Id", "Kernel", "Start (ns)"],
        ["10", "gemm", "1000"],
        ["12", "gemm", "9000"],
    ]
    panel.filter.clear()
    small.settle()
    panel.export(tmp_path / "table.csv")
    small.settle()
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert [(row["Id"], row["Waves per CU"]) for row in rows] == [
        ("11", "0.25"),
        ("10", "6.5"),
        ("12", "6.5"),
    ]


def test_selecting_a_kernel_dims_the_others(small):
    def colours():
        image = small.canvas.grab().toImage()
        return [image.pixel(small.point(kind, ticks, down)) for kind, down in spots for ticks in (1900, 3900)]

    spots = (("queues", 0.5), ("cus", 0.65))
    before = colours()
    click_cell(small.panel("Kernels"), 0)
    small.settle()
    assert "2.00 us, 67% of kernel time" in small.details
    assert [now == then for now, then in zip(colours(), before, strict=True)] == [True, False, True, False]


def test_a_table_follows_the_timeline_and_leads_it(small):
    panel = small.panel("Gaps")
    assert cells(panel, "Duration") == ["5.00 us", "1.00 us"]
    small.click(small.point("idle", 2500))
    assert panel.view.currentIndex().row() == 1
    panel.view.setFocus()
    small.press("Up", "Return")
    assert small.session.range_ticks == pytest.approx((3250, 9750))


def test_a_finding_goes_to_its_place(small):
    panel = small.panel("Findings")
    row = next(i for i, entry in enumerate(panel.entries) if entry.finding and entry.finding.cause == "grid")
    QTest.mouseClick(
        panel.list.viewport(), LEFT, pos=panel.list.visualItemRect(panel.list.item(row)).center()
    )
    small.settle()
    assert small.state.selection.kind == "dispatches"
    assert small.state.show_causes
    assert small.session.range_ticks[1] - small.session.range_ticks[0] < 1500


def test_lifetimes_and_load_per_cu(small):
    small.click(small.point("queues", 1500))
    content = small.panel("Waves").content
    assert content.counts.sum() == content.counts[np.searchsorted(content.bin_edges, 1, "right") - 1] == 26
    assert dict(zip(content.unit_names, content.loads, strict=True)) == {
        "SE 0 CU 0": 8,
        "SE 0 CU 1": 8,
        "SE 1 CU 0": 8,
        "SE 1 CU 1": 2,
    }


def test_calculator_starts_from_the_selection(small):
    small.click(small.point("queues", 1500))
    dialog = small.window.show_calculator()
    # 512 registers a SIMD hold 4 waves of 128, and 5 of 96.
    assert "16 of 32 waves per CU" in dialog.text.toPlainText()
    dialog.fields["vgprs"].setValue(96)
    assert "20 of 32 waves per CU" in dialog.text.toPlainText()
    dialog.close()


def test_what_if_shows_the_simulation_under_the_measurement(new_window, qtbot):
    driver = new_window().open(data("h100/registers"))
    driver.press("N")
    dialog = driver.window.show_what_if()
    dialog.fields["vgprs"].setText("nonsense")
    QTest.mouseClick(dialog.button, LEFT)
    qtbot.waitUntil(lambda: dialog.jobs.is_idle, timeout=120_000)
    assert "vgprs" in dialog.text.toPlainText()
    dialog.fields["vgprs"].setText("128")
    QTest.mouseClick(dialog.button, LEFT)
    qtbot.waitUntil(lambda: dialog.jobs.is_idle, timeout=120_000)
    driver.settle()
    assert "assumed to live as long" in dialog.text.toPlainText()
    documents = driver.session.runs.documents
    # The driver's own figures for 152 and 128 registers.
    assert [document.ceilings.waves_per_cu[0] for document in documents] == [12, 16]
    assert documents[1].trace.simulated
    assert driver.session.runs.range_of(Selection("dispatches", 1, 0))[0] == 0
    dialog.close()


def test_a_what_if_that_changes_nothing_is_drawn_as_long_and_is_not_covered(new_window, qtbot):
    driver = new_window().open(data("states/mi350x_flash_attn"))
    dialog = driver.window.show_what_if()
    dialog.fields["vgprs"].setText("128")
    QTest.mouseClick(dialog.button, LEFT)
    qtbot.waitUntil(lambda: len(driver.session.runs.documents) == 2, timeout=120_000)
    driver.settle()
    start, end = driver.session.runs.range_of(Selection("dispatches", 1, 0))
    assert end - start == pytest.approx(90_481, rel=0.005)
    assert dialog.geometry().top() >= driver.canvas.mapToGlobal(driver.canvas.rect().bottomLeft()).y()
    dialog.close()


def test_the_axis_of_waves_per_cu_follows_a_measured_range(new_window):
    driver = new_window().open(data("states/mi350x_flash_attn"))
    driver.press("Esc")
    panel, start = driver.panel("Waves"), driver.session.range_ticks[0]
    driver.session.change(measured_ticks=(start + 20_000, start + 50_000))
    driver.settle()
    axis = panel.plots[1].getAxis("left")
    assert 7 < axis.range[1] * axis.scale * axis.autoSIPrefixScale < 10


def test_counters_follow_the_selection_and_become_lanes(new_window):
    driver = new_window().open(data("dispatch/rocprof-compute/ipblocks_SPI_MI300A_A1"))
    reference = json.loads(data("hardware/reference_metrics.json").read_text())["workloads"]
    name = "Shader Engine Utilization"
    expected = reference["ipblocks_SPI/MI300A_A1"]["spi_utilization_6.1"][name]
    driver.press("Shift+C")
    panel = driver.panel("Counters")
    row = cells(panel, "Name").index(name)
    assert cells(panel, "Mean")[row] == f"{expected['avg']:.4g}"
    click_cell(panel, row)
    QTest.keyClick(panel.view, Qt.Key.Key_Return)
    driver.settle()
    assert driver.placed("counters").lane.title == name
    means = []
    for _ in range(3):
        driver.press("N")
        means.append(cells(panel, "Mean")[row])
        middle = sum(driver.session.runs.range_of(driver.state.selection)) / 2
        assert float(driver.hover(driver.point("counters", middle))[0].split()[-2]) == pytest.approx(
            float(means[-1]), rel=1e-3
        )
    assert (min(means), max(means)) == (f"{expected['min']:.4g}", f"{expected['max']:.4g}")


def test_a_pasted_l2_table_and_a_packet_log_open_on_their_panels(new_window):
    driver = new_window().open(data("samples/l2_channels_pasted.txt"))
    surface = driver.window.tabs.currentWidget().chart.surface
    assert surface.chart.tip(surface.rect(), 205, 75)[0].startswith("Channel 0, Hit Rate: 3.8048")
    driver.open(data("samples/aqlprofile_pm4.log"))
    names = cells(driver.window.tabs.currentWidget(), "Name")
    assert [sum(name.startswith(kind) for name in names) for kind in ("PM4", "AQL")] == [26, 2]


def test_markup_in_names_stays_text_in_tooltips(small):
    model = small.panel("Dispatches").model
    tip = QTextDocument()
    tip.setHtml(model.data(model.index(1, 1), Qt.ItemDataRole.ToolTipRole))
    assert tip.toPlainText() == MARKUP


def test_a_table_that_gains_focus_selects_nothing(small):
    small.press("M")
    panel = small.panel("Kernels")
    small.canvas.setFocus()
    panel.view.setFocus(Qt.FocusReason.ActiveWindowFocusReason)
    small.settle()
    assert (small.state.selection, small.state.measured_ticks) == (None, (0, 10_000))
