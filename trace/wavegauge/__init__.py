"""Read GPU traces, explain their occupancy and gaps, and export them.

The names in `__all__` are public. Every submodule is private and may change in any release.
"""

from wavegauge.analysis.summary import info
from wavegauge.errors import WavegaugeError
from wavegauge.model import Trace
from wavegauge.readers.loading import load

__all__ = ["Trace", "WavegaugeError", "info", "load"]
