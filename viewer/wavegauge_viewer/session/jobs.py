"""Slow work, off the UI thread."""

import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from wavegauge.errors import WavegaugeError

T = TypeVar("T")
Progress = Callable[[str], None]
_REPORT_EVERY_S = 0.05
WRITING = "write "
"""With a path after it, the key of a job that writes a file."""


class _CancelledError(BaseException):
    """Not an Exception, so that no reader mistakes it for damage in a file."""


class Jobs(QObject):
    """A new job replaces the one with its key, which stops at its next report of progress."""

    progressed = Signal(str)
    """The step of the latest job that reports any; empty when none is running."""
    failed = Signal(object)
    _deliver = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._current: dict[str, threading.Event] = {}
        self._steps: dict[str, str] = {}
        self._deliver.connect(self._call, Qt.ConnectionType.QueuedConnection)

    @property
    def is_idle(self) -> bool:
        return not self._current

    def is_running(self, key: str) -> bool:
        return key in self._current

    @property
    def unfinished_files(self) -> list[str]:
        return [key.removeprefix(WRITING) for key in self._current if key.startswith(WRITING)]

    def start(self, key: str, work: Callable[[Progress], T], done: Callable[[T], Any]) -> None:
        """Runs `work` on a thread of its own, and then `done` on the UI thread."""
        self.cancel(key)
        cancelled = self._current[key] = threading.Event()
        threading.Thread(target=self._run, args=(key, cancelled, work, done), daemon=True).start()

    def cancel(self, key: str | None = None) -> None:
        """Cancels a job, or without a key every job that shows progress."""
        for each in [key] if key else list(self._steps):
            if each in self._current:
                self._current[each].set()
                self._end(each)

    def cancel_all(self) -> None:
        for key in list(self._current):
            self.cancel(key)

    def _run(
        self, key: str, cancelled: threading.Event, work: Callable[[Progress], T], done: Callable[[T], Any]
    ) -> None:
        last_report_s = 0.0

        def send(call: Callable[[], object]) -> None:
            try:
                if not cancelled.is_set():
                    self._deliver.emit(lambda: cancelled.is_set() or call())
            except RuntimeError:  # Qt has deleted the window, so nobody waits for this job.
                cancelled.set()

        def progress(step: str) -> None:
            nonlocal last_report_s
            if cancelled.is_set():
                raise _CancelledError
            if time.monotonic() - last_report_s > _REPORT_EVERY_S or not step[-1:].isdigit():
                last_report_s = time.monotonic()
                send(partial(self._show, key, step))

        try:
            send(partial(self._finish, key, done, work(progress)))
        except _CancelledError:
            pass
        except Exception as error:
            if not isinstance(error, WavegaugeError):
                traceback.print_exc()
            send(partial(self._finish, key, self.failed.emit, error))

    def _call(self, call: Callable[[], object]) -> None:
        call()

    def _show(self, key: str, step: str) -> None:
        self._steps[key] = step
        self.progressed.emit(step)

    def _finish(self, key: str, done: Callable[[Any], Any], result: object) -> None:
        self._end(key)
        done(result)

    def _end(self, key: str) -> None:
        del self._current[key]
        if self._steps.pop(key, None) is not None:
            self.progressed.emit(next(reversed(self._steps.values()), ""))
