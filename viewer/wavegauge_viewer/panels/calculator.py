"""The occupancy calculator, with curves over registers, LDS and workgroup size."""

from dataclasses import replace
from html import escape

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFormLayout,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QSpinBox,
    QWidget,
)

from wavegauge.errors import WavegaugeError
from wavegauge.hardware.calculator import calculate, curves
from wavegauge.hardware.ceiling import Kernel
from wavegauge.model import gpus
from wavegauge.model.gpus import Target
from wavegauge.text.wording import spaced
from wavegauge_viewer.drawing.qt import colour, configured
from wavegauge_viewer.panels.base import text_view
from wavegauge_viewer.panels.plots import new_plot, restyle
from wavegauge_viewer.view.theme import MEASURE, Theme

_FIELDS = {
    "workgroup_size": ("&Workgroup size", 1, 2048, 64),
    "vgprs": ("&VGPRs", 1, 1024, 8),
    "agprs": ("&AGPRs", 0, 512, 8),
    "sgprs": ("&SGPRs", 0, 128, 8),
    "lds_bytes": ("&LDS bytes", 0, 1 << 20, 1024),
}
_USUAL = Kernel(256, 64, 0, 0, 0, 64, False)
_OWN = "This trace's GPU"


class Calculator(QDialog):
    def __init__(self, parent: QWidget, theme: Theme, target: Target | None, kernel: Kernel | None) -> None:
        super().__init__(parent)
        configured(self, windowTitle="Occupancy calculator")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._theme, self._own = theme, target
        lacking = [name for name in ("workgroup_size", "vgprs") if kernel and getattr(kernel, name) <= 0]
        kernel = replace(kernel, **{name: getattr(_USUAL, name) for name in lacking}) if kernel else _USUAL
        self.gpu, self.text = QComboBox(), text_view()
        self.gpu.addItems([*([_OWN] if target else []), *gpus.products(), *gpus.targets()])
        self.gpu.setCurrentText(_OWN if target else "MI300X")
        self.wave64, self.cu_mode = QCheckBox("wave64"), QCheckBox("CU mode")
        self.wave64.setChecked(bool(target) and kernel.wave_size == 64)
        self.cu_mode.setChecked(bool(kernel.cu_mode))
        self.fields: dict[str, QSpinBox] = {}
        form = QFormLayout()
        if guessed := [*(["GPU"] if kernel is not _USUAL and not target else []), *map(spaced, lacking)]:
            form.addRow(QLabel(f"Not recorded for this dispatch, so only\nan example: {', '.join(guessed)}."))
        form.addRow("&GPU", self.gpu)
        for name, (label, least, most, step) in _FIELDS.items():
            field = self.fields[name] = QSpinBox(minimum=least, maximum=most, singleStep=step)
            field.setValue(int(getattr(kernel, name)))
            field.valueChanged.connect(self._update)
            form.addRow(label, field)
        form.addRow(self.wave64, self.cu_mode)
        self._plots, row = [new_plot() for _ in range(3)], QHBoxLayout()
        for plot in self._plots:
            row.addWidget(plot)
        layout = QGridLayout(self)
        layout.addLayout(form, 0, 0)
        layout.addWidget(self.text, 0, 1)
        layout.addLayout(row, 1, 0, 1, 2)
        layout.setColumnStretch(1, 1)
        for signal in (self.gpu.currentTextChanged, self.wave64.toggled, self.cu_mode.toggled):
            signal.connect(self._update)
        self.resize(980, 560)
        self._update()

    def _update(self, *_: object) -> None:
        name = self.gpu.currentText()
        target = self._own if name == _OWN else gpus.limits_of(gpus.find_gpu(name))
        assert target is not None
        is_rdna = target.unit == "WGP"
        for box in (self.wave64, self.cu_mode):
            box.setEnabled(is_rdna)
        self.fields["agprs"].setEnabled(target.max_agprs > 0)
        self.fields["sgprs"].setEnabled(target.sgpr_file > 0)
        kernel = Kernel(
            **{key: field.value() * field.isEnabled() for key, field in self.fields.items()},
            wave_size=64 if is_rdna and self.wave64.isChecked() else target.wave_size,
            cu_mode=is_rdna and self.cu_mode.isChecked(),
        )
        try:
            found = calculate(target, kernel)
        except WavegaugeError as error:
            self.text.setPlainText(str(error))
            for plot in self._plots:
                plot.clear()
            return
        unit, waves = found["unit"], found["waves_per_cu"]
        heading = f"{waves} of {found['slots_per_cu']} waves per {unit} on {target.name}"
        heading += f", limited by {spaced(found['limiter'])}"
        limits = "".join(
            f"<tr><td style='white-space:pre'><b>{spaced(each['resource'])}</b>  </td>"
            f"<td>{escape(each['arithmetic'])}</td></tr>"
            for each in found["limits"]
        )
        after = (*(step["text"] for step in found["next_steps"]), *found["notes"])
        advice = "".join(f"<p>{escape(text)}</p>" for text in after)
        self.text.setHtml(f"<h3>{escape(heading)}</h3><table>{limits}</table>{advice}")
        for plot, curve in zip(self._plots, curves(target, kernel), strict=True):
            restyle(plot, self._theme, curve.label, f"waves per {unit}")
            pen, brush = {"color": colour(MEASURE), "width": 2}, colour(MEASURE, 50)
            plot.plot(curve.values, curve.waves_per_cu, stepMode="left", pen=pen, fillLevel=0, brush=brush)
            plot.plot(
                [curve.current], [waves], symbol="o", symbolBrush=colour(self._theme.text), symbolPen=None
            )
            plot.setYRange(0, found["slots_per_cu"])
