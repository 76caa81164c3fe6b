import argparse
from pathlib import Path
from typing import Any

from wavegauge.analysis.summary import how_to_get_waves, info
from wavegauge.model import Device, Trace
from wavegauge.readers.loading import load
from wavegauge.times import format_ticks
from wavegauge_cli.printing import add_format_arguments, print_json, print_table, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a capture, or a folder above it")
    add_format_arguments(parser)


def run(args: argparse.Namespace) -> None:
    trace = load(args.path)
    figures = info(trace)
    if args.json:
        print_json(figures)
        return
    rows = [("Format", trace.format), *(("GPU", _describe(device)) for device in trace.devices)]
    rows += [
        ("Dispatches", f"{figures['dispatches']:,}, of {figures['distinct_kernels']:,} distinct kernels")
    ]
    rows += [("Time", _time(trace, figures)), ("Waves", _waves(trace, figures))]
    for key in ("samples", "host_calls", "copies", "markers", "counters"):
        rows.append((key.replace("_", " ").capitalize(), f"{figures[key]:,}" if figures[key] else "none"))
    print_table([], rows)
    warn(trace.diagnostics)


def _describe(device: Device) -> str:
    parts = [
        device.process,
        device.name or "model not recorded",
        device.target,
        f"{device.cus} {device.unit}s" if device.cus else "",
        f"{device.slots_per_cu} wave slots per {device.unit}" if device.slots_per_cu else "",
    ]
    return f"{device.id}: " + ", ".join(filter(None, parts))


def _time(trace: Trace, figures: dict[str, Any]) -> str:
    unit = trace.time_unit
    if not trace.has_times or not figures["dispatches"]:
        return "no dispatch times"
    span = format_ticks(figures[f"last_end_{unit}"] - figures[f"first_start_{unit}"], unit)
    text = f"{span} from first to last kernel, busy {format_ticks(figures[f'busy_{unit}'], unit)}"
    if figures["gaps"]:
        text += (
            f"; {figures['gaps']:,} gaps, the largest {format_ticks(figures[f'largest_gap_{unit}'], unit)}"
        )
    return text + (" (no clock rate was recorded)" if unit == "cycles" else "")


def _waves(trace: Trace, figures: dict[str, Any]) -> str:
    if figures["waves"] is None:
        return f"no wave records. To get them: {how_to_get_waves(next(iter(trace.devices), Device()))}"
    return (
        f"{figures['waves']:,} on {figures['compute_units_seen']:,} compute units, "
        f"at most {figures['peak_waves_on_one_cu']} on one at a time"
    )
