"""How long waves lived, and how evenly they loaded the CUs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtWidgets import QHBoxLayout

from wavegauge.arrays import Floats, Ints
from wavegauge.index.range_stats import lifetime_histogram, load_per_unit
from wavegauge.model.gpus import unit_name
from wavegauge.text.times import NS_PER_UNIT
from wavegauge_viewer.panels.base import Panel, fill
from wavegauge_viewer.panels.plots import add_bars, load, new_plot, restyle
from wavegauge_viewer.session.session import Scope, Session
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.theme import MEASURE

_UNIT_LABELS = 8


@dataclass(frozen=True)
class Distributions:
    bin_edges: Floats
    counts: Ints
    lifetime_label: str
    loads: Floats
    unit_names: list[str]
    load_label: str


class DistributionsPanel(Panel[Distributions]):
    title, key, wanted_height_px = "Waves", "5", 230

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plots: list[Any] = []
        self.content: Distributions | None = None
        self._layout = QHBoxLayout(self)
        fill(self._layout, spacing_px=1)

    def applies_to(self, document: Document) -> bool:
        return len(document.trace.waves) > 0

    def inputs(self, scope: Scope) -> Hashable:
        return scope.selection, scope.span_ticks

    def compute(self, scope: Scope) -> Distributions:
        load()
        trace = scope.document.trace
        rows, span = (scope.rows, None) if scope.selection else (None, scope.span_ticks)
        edges, counts = lifetime_histogram(trace, rows, span)
        units = NS_PER_UNIT if trace.time_unit == "ns" else {}
        unit, size = next((item for item in units.items() if edges[-1] >= 2 * item[1]), (trace.time_unit, 1))
        firsts, loads = load_per_unit(trace, rows, span)
        names = [
            unit_name(trace.devices[device], se, cu)
            for device, se, cu in zip(firsts.device, firsts.se.tolist(), firsts.cu.tolist(), strict=True)
        ]
        basis = trace.basis("measured")
        least, most = (f"{loads[at]:.1f} on {names[at]}" for at in (loads.argmin(), loads.argmax()))
        spread = f"Load per {trace.devices[0].unit}: from {least} to {most}"
        what = "the selected kernel" if scope.selection and scope.selection.kind == "kernel" else scope.label
        lifetimes = f"Lifetime ({unit}) of {counts.sum():,} waves of {what}, {basis}"
        return Distributions(edges / size, counts, lifetimes, loads, names, spread)

    def present(self, content: Distributions) -> None:
        self.content, theme = content, self.session.theme
        while len(self.plots) < 2:
            self.plots.append(new_plot())
            self._layout.addWidget(self.plots[-1])
        lifetimes, loads = self.plots
        restyle(lifetimes, theme, content.lifetime_label, "waves")
        edges = content.bin_edges
        add_bars(lifetimes, MEASURE, x0=edges[:-1], x1=edges[1:], height=content.counts)
        restyle(loads, theme, content.load_label, "mean waves")
        add_bars(loads, MEASURE, x=np.arange(len(content.loads)), width=0.8, height=content.loads)
        named = list(enumerate(content.unit_names))
        loads.getAxis("bottom").setTicks([named[:: -(-len(named) // _UNIT_LABELS)]])
