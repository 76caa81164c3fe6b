"""Simulates one dispatch with other resources, and shows the result beside the measurement."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QDialog, QFormLayout, QHBoxLayout, QLineEdit, QPushButton, QWidget

from wavegauge.errors import WavegaugeError
from wavegauge.model import Trace
from wavegauge.text.wording import spaced
from wavegauge_sampler.simulator.what_if import WhatIf, current_values, what_if
from wavegauge_viewer.drawing.qt import configured
from wavegauge_viewer.panels.base import text_view
from wavegauge_viewer.session.jobs import Jobs, Progress
from wavegauge_viewer.view.document import Document

_LABELS = {"vgprs": "VGPRs", "agprs": "AGPRs", "sgprs": "SGPRs", "lds_bytes": "LDS bytes", "gpu": "GPU"}
_NVIDIA_LABELS = {"vgprs": "Registers", "agprs": "", "sgprs": "", "lds_bytes": "Shared memory bytes"}


class WhatIfDialog(QDialog):
    simulated = Signal(object)
    """With the simulated trace, to be put under the measured one."""

    def __init__(self, parent: QWidget, document: Document, row: int) -> None:
        super().__init__(parent)
        configured(self, windowTitle=f"What if: {document.short_name(row)}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._trace, self._row, self.jobs = document.trace, row, Jobs(self)
        values = current_values(document.trace, row)
        self._now = {key: "" if value is None else str(value) for key, value in values.items()}
        self.fields = {key: QLineEdit(text) for key, text in self._now.items()}
        self.text, self.button = text_view(), QPushButton("&Simulate", default=True)
        self.text.setPlainText(
            "Change a value and simulate. The result appears here, and under the measured run."
        )
        form = QFormLayout()
        is_nvidia = document.trace.devices[document.trace.dispatches.device[row]].vendor == "NVIDIA"
        labels = _LABELS | _NVIDIA_LABELS if is_nvidia else _LABELS
        for key, field in self.fields.items():
            if label := labels.get(key, spaced(key).capitalize()):
                form.addRow(label, field)
                field.setCursorPosition(0)
        form.addRow(self.button)
        layout = QHBoxLayout(self)
        layout.addLayout(form)
        layout.addWidget(self.text, 1)
        self.button.clicked.connect(self._simulate)
        self.finished.connect(self.jobs.cancel_all)
        self.resize(860, 260)
        # In a corner, clear of the lanes where its result is drawn.
        self.move(parent.geometry().bottomRight() - self.rect().bottomRight() - QPoint(8, 30))

    def _simulate(self) -> None:
        typed = {key: field.text().strip() for key, field in self.fields.items()}
        changes: dict[str, int | str] = {
            key: text for key, text in typed.items() if text not in ("", self._now[key])
        }

        def work(_: Progress) -> WhatIf | WavegaugeError:
            try:
                return what_if(self._trace, self._row, changes)
            except WavegaugeError as error:
                return error

        self.text.setPlainText("Simulating…")
        self.jobs.start("what if", work, self._present)

    def _present(self, result: WhatIf | WavegaugeError) -> None:
        if isinstance(result, WavegaugeError):
            self.text.setPlainText(str(result))
            return
        header, rows = result.table()
        table = _html_row("th", header) + "".join(_html_row("td", row) for row in rows)
        notes = "".join(f"<p>{escape(text)}</p>" for text in result.assumptions)
        self.text.setHtml(f"<table cellspacing=0 cellpadding=4>{table}</table>{notes}")
        changed = ", ".join(f"{key}={value}" for key, value in result.changes.items())
        trace: Trace = replace(result.trace, name=f"what if {changed}" if changed else "replayed")
        self.simulated.emit(trace)


def _html_row(tag: str, texts: Sequence[str]) -> str:
    cells = (
        f"<{tag} align={'right' if i else 'left'}>{escape(text)}</{tag}>" for i, text in enumerate(texts)
    )
    return f"<tr>{''.join(cells)}</tr>"
