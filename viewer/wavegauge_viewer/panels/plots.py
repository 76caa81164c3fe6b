"""Small pyqtgraph plots in the window's theme. pyqtgraph is imported only when the first is shown."""

from importlib import import_module
from typing import Any

from wavegauge_viewer.drawing.qt import SMALL_PX, colour, font
from wavegauge_viewer.view.theme import Theme


def load() -> None:
    """Imports pyqtgraph. A worker calls it, so that the UI thread is not held up."""
    import_module("pyqtgraph")


def new_plot() -> Any:
    import pyqtgraph

    plot = pyqtgraph.PlotWidget(enableMenu=False)
    plot.setMouseEnabled(x=False, y=False)
    plot.hideButtons()
    for side in ("bottom", "left"):  # Only now: later it would fix a prefix for the range that is shown then.
        plot.getAxis(side).enableAutoSIPrefix(False)
    return plot


def restyle(plot: Any, theme: Theme, across: str, up: str) -> None:
    """Empties, colours and labels a plot. Labels must be our own words: pyqtgraph reads them as HTML."""
    plot.clear()
    plot.setBackground(colour(theme.background))
    for side, label in (("bottom", across), ("left", up)):
        axis = plot.getAxis(side)
        axis.setPen(colour(theme.line))
        axis.setTextPen(colour(theme.muted))
        axis.setStyle(tickFont=font(SMALL_PX))
        axis.setLabel(label)


def add_bars(plot: Any, rgb: int, **geometry: Any) -> None:
    import pyqtgraph

    plot.addItem(pyqtgraph.BarGraphItem(brush=colour(rgb), pen=pyqtgraph.mkPen(None), **geometry))
