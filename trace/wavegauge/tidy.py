"""Puts a freshly made trace into the order and state that the model promises."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from wavegauge import gpus
from wavegauge.columns import MISSING, Bools, Ints, Labels, Table, is_constant, take
from wavegauge.errors import WavegaugeError
from wavegauge.model import Device, Diagnostic, Trace, Waves, tables_of

MAX_UNITS_PER_DEVICE = 4096
MAX_SPAN_TICKS = 2**56
_SPAN_TABLES = ("host_calls", "dispatches", "waves", "copies", "markers", "events")
_CHUNK_ROWS = 1 << 22


def tidy(trace: Trace) -> Trace:
    """Drops impossible rows, sorts every table, and fills in what the GPU tables know.

    A large waves table is sorted in place, to bound memory: the caller gives up its arrays.
    """
    if trace.has_times:
        for name in _SPAN_TABLES:
            trace = _drop_reversed(trace, name)
        for name in _SPAN_TABLES:
            if name != "waves":
                trace = _sort_spans(trace, name)
        for name in ("samples", "counter_series"):
            trace = select_rows(trace, name, np.argsort(getattr(trace, name).time_ticks, kind="stable"))
    used, codes = np.unique(trace.dispatches.kernel.codes, return_inverse=True)
    if len(used) < len(trace.dispatches.kernel.names):
        kernel = Labels(codes.astype(np.int32), tuple(trace.dispatches.kernel.names[code] for code in used))
        trace = replace(trace, dispatches=trace.dispatches.with_columns(kernel=kernel))
    needs_device = any(len(table) for table in (trace.dispatches, trace.waves, trace.samples))
    devices = trace.devices or ((Device(),) if needs_device else ())
    trace = replace(
        trace,
        devices=tuple(gpus.complete(device) for device in devices),
        waves=_sort_waves(trace.waves),
        diagnostics=merge_diagnostics(trace.diagnostics),
    )
    first_ticks, last_ticks = trace.span_ticks
    if last_ticks - first_ticks > MAX_SPAN_TICKS:
        raise WavegaugeError(
            f"times run from {first_ticks} to {last_ticks}, more than two years apart: "
            "they are not on one clock"
        )
    return trace


def select_rows(trace: Trace, name: str, rows: Ints | Bools) -> Trace:
    """Keeps these rows of one table, in this order, and mends every column that refers to it."""
    tables = tables_of(trace)
    changed: dict[str, Any] = {name: tables[name].take(rows)}
    referrers = list(referring_columns(trace, name))
    if referrers:
        # One spare entry at the end, so that MISSING maps to itself.
        new_row = np.full(len(tables[name]) + 1, MISSING, np.int32)
        new_row[:-1][rows] = np.arange(len(changed[name]))
        for other, column in referrers:
            old_row = getattr(tables[other], column)
            table = tables[other].with_columns(
                **{column: new_row[old_row[0]] if is_constant(old_row) else new_row[old_row]}
            )
            # A counter value means nothing without its dispatch.
            changed[other] = table.take(getattr(table, column) != MISSING) if other == "counters" else table
    return replace(trace, **changed)


def referring_columns(trace: Trace, name: str) -> Iterator[tuple[str, str]]:
    """(table, column) for each non-empty column that holds rows of `name`."""
    for other, table in tables_of(trace).items():
        for spec in fields(table):
            if spec.metadata["refers_to"] == name and len(table):
                yield other, spec.name


def merge_diagnostics(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Adds up those that say the same thing."""
    merged: dict[tuple[str, str], Diagnostic] = {}
    for item in diagnostics:
        earlier = merged.get((item.code, item.message))
        merged[item.code, item.message] = replace(item, count=item.count + (earlier.count if earlier else 0))
    return tuple(merged.values())


def unit_bounds(waves: Waves) -> Ints:
    """The row at which each CU's waves begin in a tidy table, and last the table's length."""
    bounds = [np.zeros(min(1, len(waves)), np.int64)]
    for first in range(0, len(waves) - 1, _CHUNK_ROWS):
        keys = _unit_keys(waves.take(slice(first, first + _CHUNK_ROWS + 1)))
        bounds.append(np.flatnonzero(keys[1:] != keys[:-1]) + first + 1)
    return np.concatenate([*bounds, [len(waves)]])


def _drop_reversed(trace: Trace, name: str) -> Trace:
    table = getattr(trace, name)
    reversed_rows = table.end_ticks < table.start_ticks
    if not reversed_rows.any():
        return trace
    row = int(reversed_rows.argmax())
    note = Diagnostic(
        "end_before_start",
        f"{name.replace('_', ' ')} that end before they start were left out, so their time may look idle "
        f"(the first has start {table.start_ticks[row]} and end {table.end_ticks[row]}).",
        "Check whether the file was cut short or edited.",
        int(reversed_rows.sum()),
    )
    return replace(select_rows(trace, name, ~reversed_rows), diagnostics=(*trace.diagnostics, note))


def _sort_spans(trace: Trace, name: str) -> Trace:
    table = getattr(trace, name)
    if (table.start_ticks[1:] > table.start_ticks[:-1]).all():
        return trace
    return select_rows(trace, name, np.lexsort((-table.end_ticks, table.start_ticks)))


def _unit_keys(waves: Waves) -> Ints:
    device, se, cu = (values.astype(np.int64) + 1 for values in (waves.device, waves.se, waves.cu))
    return device << 32 | se << 16 | cu


def _sort_waves(waves: Waves) -> Waves:
    chunks = [slice(first, first + _CHUNK_ROWS) for first in range(0, len(waves), _CHUNK_ROWS)]
    if not chunks:
        return waves
    if min(int(waves.cu.min()), int(waves.se.min()) + 1) < 0:
        raise WavegaugeError("a wave has a negative CU or shader engine number")
    seen, in_order = [], True
    for rows in chunks:
        part = waves.take(slice(rows.start, rows.stop + 1))
        keys = _unit_keys(part)
        step = np.diff(keys)
        in_order &= not ((step < 0) | ((step == 0) & (np.diff(part.start_ticks) < 0))).any()
        seen.append(np.unique(keys[np.append(True, step != 0)]))
    units = np.unique(np.concatenate(seen))
    most_units = int(np.bincount(units >> 32).max())
    if most_units > MAX_UNITS_PER_DEVICE:
        raise WavegaugeError(f"waves name {most_units} CUs on one GPU; the limit is {MAX_UNITS_PER_DEVICE}")
    if in_order:
        return waves
    unit = np.empty(len(waves), np.min_scalar_type(len(units)))
    for rows in chunks:
        unit[rows] = np.searchsorted(units, _unit_keys(waves.take(rows)))
    order = np.argsort(unit, kind="stable")
    counts = sum(np.bincount(unit[rows], minlength=len(units)) for rows in chunks)
    for first, last in pairwise(np.append(0, np.cumsum(counts))):
        mine = order[first:last]
        mine[:] = mine[np.argsort(waves.start_ticks[mine], kind="stable")]
    return _reordered(waves, order) if len(chunks) > 1 else waves.take(order)


def _reordered(waves: Waves, order: Ints) -> Waves:
    table: Table = waves
    columns, done = table.columns(), {}
    for name, values in columns.items():
        shared = any(np.may_share_memory(values, other) for key, other in columns.items() if key != name)
        if values.flags.writeable and not shared:
            values[:] = values[order]
            done[name] = values
        else:
            done[name] = take(values, order)
    return Waves(**done)
