"""What is known about each GPU and target."""

from wavegauge.model import Device


def complete(device: Device) -> Device:
    """Fills in what the trace's own description leaves out."""
    return device
