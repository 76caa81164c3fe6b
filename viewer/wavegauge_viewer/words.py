"""Figures and names as the viewer writes them."""

import math

from wavegauge.analysis.wording import counted
from wavegauge.model import Device


def figure(value: float | None) -> str:
    """About four significant digits, and never an exponent for a count."""
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def gpu_name(device: Device) -> str:
    """Such as "MI300X (gfx942), 304 CUs"."""
    name = device.name or device.target or "GPU model not recorded"
    name += f" ({device.target})" if device.target and device.target not in name else ""
    return name + (f", {counted(device.cus, device.unit)}" if device.cus else "")
