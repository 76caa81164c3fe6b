"""Runs the window until it is closed."""

import gc
import signal
import sys
from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon

from wavegauge_resources import FOLDER
from wavegauge_viewer.drawing.qt import application
from wavegauge_viewer.session.settings import Settings
from wavegauge_viewer.window.main_window import MainWindow
from wavegauge_viewer.window.opening import Opening

_SWITCH_INTERVAL_S = 0.0002
_OBJECTS_BETWEEN_COLLECTIONS = 2000


def make_window() -> MainWindow:
    application(headless=False).setWindowIcon(QIcon(str(FOLDER / "icon.svg")))
    # Every call into Qt gives up the interpreter, and a busy worker would keep it for 5 ms each time.
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    # A window lives long, so closed traces must be collected. Searching the modules too would hold it up.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    return MainWindow(Settings())


def run_window(start: Callable[[Opening], None]) -> int:
    """Runs the window until it is closed. `start` says what to open."""
    window = make_window()
    sys.excepthook = lambda _kind, error, _trace: window.report(error)
    # Python's handlers would wait for Qt's loop to run some Python, so a timer sees that it does.
    for number in (signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else [])):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda own, _: application(headless=False).exit(128 + own))
    timer = QTimer(window, interval=250)
    timer.timeout.connect(lambda: None)
    timer.start()
    start(window.opening)
    window.show()
    status = application(headless=False).exec()
    window.session.jobs.cancel_all()  # A signal ends the loop without closing the window.
    return status
