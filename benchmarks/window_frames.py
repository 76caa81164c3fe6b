"""Opens a trace in the real window, drives it, and prints what it measured as JSON.

Usage: window_frames.py PATH|demo [--first-frame | --from-disk | --traced | --open].
`--from-disk` zooms while a cached trace is still being fetched. `--traced` opens every CU that has wave
states, and `--open` four that have none. `run.py` starts one process of this for each trace.
"""

import json
import resource
import sys
import time
from pathlib import Path

import wavegauge_viewer.window  # noqa: F401 (it sets PySide up, so it comes first)

# isort: split
import numpy as np
from PySide6.QtCore import QEventLoop, QPoint, Qt, QTimer
from PySide6.QtGui import QImage, QPainter
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from wavegauge.arrays.compiled import is_loading
from wavegauge_viewer.startup.examples import DEFAULT, find_example
from wavegauge_viewer.window.app import make_window

SIZE_PX = (1920, 1080)
_LEVELS = 60
_NARROWEST_TICKS = 20


def wait_until(is_done) -> float:
    """Runs the event loop, and gives the longest that it was held up, in seconds."""
    loop, timer, beats = QEventLoop(), QTimer(interval=2), [time.perf_counter()]

    def beat():
        beats.append(time.perf_counter())
        if is_done():
            loop.quit()

    timer.timeout.connect(beat)
    timer.start()
    loop.exec()
    return float(np.diff(beats).max())


def timed_ms(step, clock=time.perf_counter) -> float:
    start = clock()
    step()
    QApplication.processEvents()
    return (clock() - start) * 1000


def ranges(window) -> list[tuple[float, float]]:
    """Zooms from the whole trace to a few ticks and back, panning at every level. Gives (start, width)."""
    session, table = window.session, window.session.document.trace.dispatches
    first, last = session.runs.whole
    middle = float(table.start_ticks[len(table) // 2] - session.document.origin_ticks) + 1000
    widths = np.geomspace(last - first, _NARROWEST_TICKS, _LEVELS)
    return [
        (min(max(middle - w * share, first), last - w), w)
        for w in [*widths, *widths[::-1]]
        for share in (0.4, 0.6)
    ]


def frames_ms(window, clock=time.perf_counter) -> list[float]:
    def show(start, width):
        window.session.move((start, start + width), gesture=True, glide=False)
        window.canvas.redraw()
        window.repaint()

    return [timed_ms(lambda s=start, w=width: show(s, w), clock) for start, width in ranges(window)]


def pointer_ms(window) -> tuple[list[float], list[float]]:
    """Hovers and clicks over every lane, at two zoom levels. Each includes the repaint that it causes."""
    canvas, rng, hovers, clicks = window.canvas, np.random.default_rng(3), [], []
    first, last = window.session.runs.whole
    for shown in (None, ((first + last) / 2, (first + last) / 2 + min(2e5, (last - first) / 2))):
        window.session.move(shown, glide=False)
        for placed in canvas.lane_layout.placed[:12] * 8:
            box = placed.box.intersected(placed.visible)
            if box.height() < 2:
                continue
            point = QPoint(
                int(rng.integers(box.left(), box.right())), int(rng.integers(box.top(), box.bottom()))
            )
            wait_until(lambda: window.session.jobs.is_idle and window.details.is_settled)
            hovers.append(
                timed_ms(lambda p=point: QTest.mouseMove(window.windowHandle(), canvas.mapTo(window, p)))
            )
            clicks.append(
                timed_ms(lambda p=point: QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=p))
            )
    return hovers, clicks


def bare_image_ms() -> float:
    image = QImage(*SIZE_PX, QImage.Format.Format_RGB32)
    image.fill(0xFF336699)

    class Bare(QWidget):
        def paintEvent(self, event):
            with QPainter(self) as painter:
                painter.drawImage(0, 0, image)

    widget = Bare()
    widget.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
    widget.setGeometry(0, 0, *SIZE_PX)
    widget.show()
    QTest.qWaitForWindowExposed(widget)
    return float(np.median([timed_ms(widget.repaint) for _ in range(100)]))


def main() -> None:
    window = make_window()
    window.setGeometry(0, 0, *SIZE_PX)
    window.session.jobs.failed.connect(lambda error: sys.exit(str(error)))
    if sys.argv[1] == "demo":
        window.opening.open_example(find_example(DEFAULT))
    else:
        window.opening.open_paths([Path(sys.argv[1])])
    window.show()
    session = window.session
    blocked_s = wait_until(lambda: session.lane_set is not None and window.canvas.is_drawn)
    found = {"first_frame_at_s": time.time()}
    blocked_s = max(
        blocked_s, wait_until(lambda: not session.document.trace.is_pending and window.canvas.is_drawn)
    )
    found["whole_at_s"] = time.time()
    if "--from-disk" in sys.argv:
        for start, width in ranges(window)[::8]:
            session.move((start, start + width), glide=False)
            blocked_s = max(blocked_s, wait_until(lambda: window.canvas.is_drawn))
        found["blocked_ms"] = 1000 * max(blocked_s, wait_until(lambda: session.jobs.is_idle))
    elif "--first-frame" not in sys.argv:
        blocked_s = max(
            blocked_s, wait_until(lambda: window.session.document.analysis and window.session.jobs.is_idle)
        )
        if "--traced" in sys.argv:
            window.lanes.toggle_traced_units()
        if "--open" in sys.argv:
            heat_map = next(each.lane for each in window.canvas.lane_layout.placed if each.lane.kind == "cus")
            for key in heat_map.openable_keys[:4]:
                QTimer.singleShot(0, lambda key=key: window.lanes.toggle_unit(key))
                blocked_s = max(blocked_s, wait_until(lambda key=key: key in session.state.open_units))
            window.canvas.scroll_bar.setValue(
                next(p.box.top() for p in window.canvas.lane_layout.placed if p.lane is heat_map)
                + window.canvas.scroll_bar.value()
                - 24
            )
        QTest.qWait(300)
        # The drawing loops are compiled on a thread, the first time that each is needed.
        blocked_s = max(blocked_s, wait_until(lambda: not is_loading()))
        found["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        frames, (hovers, clicks) = frames_ms(window), pointer_ms(window)
        if "--traced" in sys.argv:
            found["frame_cpu_ms"] = np.median(frames_ms(window, time.thread_time))
        for title in ("Kernels", "Dispatches", "Gaps", "Waves"):
            QTimer.singleShot(0, lambda title=title: window.tabs.focus(title))
            until = time.monotonic() + 0.5
            blocked_s = max(
                blocked_s, wait_until(lambda t=until: time.monotonic() > t and window.session.jobs.is_idle)
            )
        window.hide()
        for name, values in (("frame", frames), ("hover", hovers), ("click", clicks)):
            found |= {f"{name}_median_ms": np.median(values), f"{name}_95_ms": np.percentile(values, 95)}
        found |= {"blocked_ms": max(blocked_s * 1000, *frames), "bare_ms": bare_image_ms()}
    window.session.jobs.cancel_all()
    print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
