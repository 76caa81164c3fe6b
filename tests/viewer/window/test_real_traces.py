"""The window on real captures."""

import json
import random

from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtWidgets import QApplication

from support import cases, data
from window_driver import cells

STEPS = [
    "next_dispatch",
    "zoom_to_selection",
    "select_kernel",
    "show_causes",
    "show_arrows",
    "next_gap",
    "squeeze_idle",
    "fit",
    "statistic_peak",
    "colour_by_limiter",
    "longest_wave",
    "colour_by_lifetime",
    "emptiest",
    "time_unit_cycles",
    "largest_gap",
    "lane_down",
    "fold",
    "measure",
]


@cases("dispatch", "waves")
def test_every_capture_survives_a_restless_user(new_window, case):
    """pytest-qt fails the test on any exception in a slot or a paint event."""
    driver, rng = new_window((1100, 700)).open(data(case["family"]) / case["open"]), random.Random(1)
    window, faults = driver.window, []
    window.session.jobs.failed.connect(faults.append)
    for name in STEPS:
        window.menus.actions[name].trigger()
        driver.qtbot.waitUntil(lambda: window.session.jobs.is_idle, timeout=120_000)
        for placed in driver.canvas.lane_layout.placed:
            box = placed.box
            driver.hover(QPoint(rng.randrange(box.right()), rng.randint(box.top(), box.bottom())))
        driver.canvas.repaint()
        assert "fault" not in window.banner.label.text(), name
    for title, panel in window.tabs.panels.items():
        if window.tabs.isTabVisible(window.tabs.indexOf(panel)):
            driver.panel(title).grab()
    assert faults == []


def test_all_304_cus_fit_on_a_small_laptop(new_window):
    driver = new_window((1366, 715)).open(data("dispatch/kineto/amd_mi300x_qwen"))
    # With the flame chart open, the heat map scrolls.
    driver.session.change(hidden_kinds=driver.state.hidden_kinds | {"steps", "stacks"}, fold_models=False)
    driver.settle()
    box, x = driver.placed("cus").box, driver.point("cus", 5000).x()
    lines = (driver.hover(QPoint(x, y)) for y in range(box.top(), box.bottom() + 1))
    assert len({line.split(":")[0] for tip in lines for line in tip if line.startswith("SE")}) == 304
    assert box.bottom() <= driver.canvas.lane_layout.area.bottom()
    assert (driver.window.width(), driver.window.height()) == (1366, 715)


def test_the_longest_wave_is_the_one_in_the_file(new_window):
    folder, starts, lives = data("waves/ui_output/mi350x_moe_reduce"), {}, []
    for se, records in json.loads((folder / "occupancy.json").read_text()).items():
        for time, cu, simd, slot, is_start, _ in records if se.isdigit() else ():
            place = f"SE {se} CU {cu}, SIMD {simd}, slot {slot}"
            if is_start:
                starts[place] = time
            else:
                lives.append((time - starts[place], place))
    cycles, place = max(lives)
    driver = new_window().open(folder)
    driver.press("L")
    assert place in driver.details
    assert f"{cycles:,}" in driver.details
    ((_, box),) = driver.canvas.lane_layout.boxes_of(driver.state.selection)
    assert driver.canvas.lane_layout.area.contains(box.center().toPoint())


def test_two_runs_lie_one_above_the_other(new_window):
    driver = new_window().open(data("h100/multiply_count_32"), data("h100/multiply_count_1024"))
    assert "launch" in driver.window.tabs.currentWidget().text.toPlainText()
    tips = [
        driver.hover(QPoint(160, each.box.center().y()))
        for each in driver.canvas.lane_layout.placed
        if each.lane.kind == "queues"
    ]
    assert ["Duration: 5.664 us" in tips[0], "Duration: 130.944 us" in tips[1]] == [True, True]
    driver.click(
        QPoint(
            400, [p for p in driver.canvas.lane_layout.placed if p.lane.kind == "queues"][1].box.center().y()
        )
    )
    assert cells(driver.panel("Kernels"), "Waves per SM") == ["51.8"]


def test_an_idle_lane_without_gaps_says_so(new_window):
    driver = new_window().open(data("waves/ui_output/mi350x_moe_reduce"))
    assert driver.hover(driver.placed("idle").box.center())[0].startswith("No gaps")


def test_the_colour_bar_stays_in_sight_while_the_heat_map_scrolls(new_window):
    driver = new_window().open(data("waves/ui_output/mi350x_moe_reduce"))

    def colour_bar():
        lane = driver.placed("cus")
        return driver.canvas.grab().toImage().copy(lane.box.right() - 150, lane.visible.top(), 150, 16)

    before = colour_bar()
    driver.press("L")
    assert driver.placed("cus").box.top() < 0
    assert colour_bar() == before


def test_repainting_only_what_a_click_changed_leaves_nothing_behind(new_window):
    driver, rng = new_window().open(data("dispatch/kineto/amd_mi300x_qwen")), random.Random(2)
    window, canvas, selections = driver.window, driver.canvas, set()

    def on_screen():
        QApplication.processEvents()
        shown = window.screen().grabWindow(window.winId()).toImage()
        return shown.copy(QRect(canvas.mapTo(window, QPoint()), canvas.size()))

    for step in range(40):
        box = rng.choice(canvas.lane_layout.placed).box
        point = QPoint(rng.randint(box.left(), box.right()), box.center().y())
        if step % 8:
            driver.hover(point)
            driver.click(point)
        else:
            driver.drag(point, point - QPoint(rng.randint(5, 90), 0), Qt.KeyboardModifier.ShiftModifier)
        selections.add(driver.state.selection)
        partly = on_screen()
        canvas.repaint()
        assert partly == on_screen(), step
    assert len(selections) > 10
