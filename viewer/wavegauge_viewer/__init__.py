"""Draws traces. The names in `__all__` are public; every submodule is private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wavegauge_viewer.reporting.report import report
    from wavegauge_viewer.reporting.screenshot import shot

__all__ = ["report", "shot"]
_HOMES = {"report": "reporting.report", "shot": "reporting.screenshot"}


def __getattr__(name: str) -> Any:
    """Imports Qt only when it is wanted, and only once its system libraries are known to be there."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module(f"{__name__}.startup.options").require_qt(window=False)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
