"""Turns the ids by which plain tables refer to each other into the model's row numbers."""

from typing import Any, TypeAlias

import numpy as np

from wavegauge import intervals
from wavegauge.columns import MISSING, Ints, Labels
from wavegauge.errors import WavegaugeError
from wavegauge.model import Device, Dispatches, DispatchFlag
from wavegauge.readers.source import Context

Columns: TypeAlias = dict[str, Any]

MAX_DEVICES = 4096
_ON_A_DEVICE = ("dispatches", "waves", "samples", "counter_series")
_CHUNK_ROWS = 1 << 22


def link(
    tables: dict[str, Columns], saved: tuple[Device, ...] | None, context: Context
) -> tuple[Device, ...]:
    """Rewrites the referring columns in place, and returns the devices."""
    gpus = tables.get("dispatches", {}).pop("gpu", None)
    devices = _devices(tables, gpus) if saved is None else saved
    for kind, columns in tables.items():
        lowest = 0 if kind in _ON_A_DEVICE else MISSING
        numbers = columns.get("device", np.array([lowest]))
        if numbers.min(initial=lowest) < lowest or numbers.max(initial=MISSING) >= max(len(devices), 1):
            raise WavegaugeError(f"{kind} has a device that is not among the {len(devices)} in trace.json")
    dispatches = Dispatches.build(**tables.get("dispatches", {}))
    if "waves" in tables and saved is None:
        dispatches = Dispatches.concat([dispatches, _implied(tables["waves"], dispatches, context)])
        tables["dispatches"] = dispatches.columns()
    for kind, columns in tables.items():
        if "dispatch" in columns or "dispatch_row" in columns:
            _link_dispatches(kind, columns, dispatches, context)
        elif kind == "waves" and saved is None:
            columns["dispatch"] = _by_time(columns, dispatches, context)
        if "launch" in columns:
            calls = len(tables.get("host_calls", {}).get("start_ticks", ()))
            columns["launch"] = _in_range(columns["launch"], calls)
    return devices


def _in_range(rows: Ints, count: int) -> Ints:
    return np.where((rows >= 0) & (rows < count), rows, MISSING)


def _devices(tables: dict[str, Columns], gpus: Labels | None) -> tuple[Device, ...]:
    dispatches = tables.get("dispatches", {})
    if gpus is not None and "device" not in dispatches:
        named = Labels.coded(gpus.codes, (name.lower() or gpus.names[0].lower() for name in gpus.names))
        if len(named.names) > 1 and "" not in named.names:
            dispatches["device"] = named.codes
    numbered = [columns for columns in tables.values() if "device" in columns]
    ids = np.unique(np.concatenate([np.zeros(0, np.int64), *(np.unique(c["device"]) for c in numbered)]))
    ids = ids[ids != MISSING] if (ids != MISSING).any() else np.zeros(1, np.int64)
    if len(ids) > MAX_DEVICES:
        raise WavegaugeError(f"the tables name {len(ids):,} devices; the limit is {MAX_DEVICES:,}")
    for columns in numbered:
        columns["device"] = np.searchsorted(ids, columns["device"]).astype(np.int16)
    names = [""] * len(ids)
    if gpus is not None:
        rows = np.flatnonzero(gpus.where(bool))
        devices, firsts = np.unique(
            dispatches.get("device", np.zeros(len(gpus), int))[rows], return_index=True
        )
        for device, row in zip(devices, rows[firsts], strict=True):
            names[device] = gpus[row]
    return tuple(Device(int(number), name) for number, name in zip(ids, names, strict=True))


def _rows_of(ids: Ints, devices: Ints | None, dispatches: Dispatches) -> Ints:
    """The dispatch row with each id, on the same device where ids repeat."""
    known, ranks = np.unique(dispatches.id, return_inverse=True)
    if not len(known):
        return np.full(len(ids), MISSING, np.int32)
    by_device = devices is not None and len(known) < len(dispatches)
    keys, firsts = np.unique(ranks * MAX_DEVICES + dispatches.device * by_device, return_index=True)
    rows = np.empty(len(ids), np.int32)
    for first in range(0, len(ids), _CHUNK_ROWS):
        part = slice(first, first + _CHUNK_ROWS)
        place = devices[part] if by_device and devices is not None else np.zeros(len(ids[part]), np.int8)
        # Neighbours mostly share a dispatch, so each run is looked up once.
        heads = np.flatnonzero(np.append(True, (np.diff(ids[part]) != 0) | (np.diff(place) != 0)))
        wanted = ids[part][heads]
        rank = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        key = rank * MAX_DEVICES + place[heads]
        position = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        found = (known[rank] == wanted) & (keys[position] == key) & (wanted != MISSING)
        rows[part] = np.repeat(np.where(found, firsts[position], MISSING), np.diff(heads, append=len(place)))
    return rows


def _link_dispatches(kind: str, columns: Columns, dispatches: Dispatches, context: Context) -> None:
    if "dispatch_row" in columns:
        rows = _in_range(columns.pop("dispatch_row"), len(dispatches))
    else:
        rows = _rows_of(columns["dispatch"], columns.get("device"), dispatches)
        keys = [dispatches.id, dispatches.device] if "device" in columns else [dispatches.id]
        if len(np.unique(dispatches.id)) < len(dispatches):
            context.note(
                "dispatch_id_twice",
                f"dispatch ids repeat, so {kind} with such an id were given to its first dispatch.",
                "Give every dispatch of a device its own id.",
                len(dispatches) - np.unique(keys, axis=1).shape[1],
            )
    if "dispatch" in columns:
        context.note(
            "unknown_dispatch",
            f"{kind} name a dispatch that is not in the dispatches table, so they belong to no kernel.",
            "Add those dispatches.",
            int(((rows == MISSING) & (columns["dispatch"] != MISSING)).sum()),
        )
    columns["dispatch"] = rows
    if kind in _ON_A_DEVICE and "device" not in columns and dispatches.device.any():
        columns["device"] = np.append(dispatches.device, np.int16(0))[rows]


def _implied(waves: Columns, dispatches: Dispatches, context: Context) -> Dispatches:
    """Dispatches that only the waves tell of: one for each unlisted id, or for each busy stretch."""
    starts, ends = waves["start_ticks"], waves["end_ticks"]
    devices = waves.get("device", np.broadcast_to(np.int16(0), len(starts)))
    parts = []
    if "dispatch" in waves:
        unlisted = _rows_of(waves["dispatch"], waves.get("device"), dispatches) == MISSING
        rows = np.flatnonzero(unlisted & (waves["dispatch"] != MISSING) & (ends >= starts))
        for device in np.unique(devices[rows]):
            mine = rows[devices[rows] == device]
            mine = mine[np.argsort(waves["dispatch"][mine], kind="stable")]
            ids, firsts = np.unique(waves["dispatch"][mine], return_index=True)
            first, last = np.minimum.reduceat(starts[mine], firsts), np.maximum.reduceat(ends[mine], firsts)
            parts.append(Dispatches.build(id=ids, device=device, start_ticks=first, end_ticks=last))
    elif not len(dispatches):
        for device in np.unique(devices):
            mine = (devices == device) & (ends >= starts)
            first, last = intervals.union(starts[mine], ends[mine])
            ids = np.arange(len(first)) + sum(map(len, parts))
            parts.append(Dispatches.build(id=ids, device=device, start_ticks=first, end_ticks=last))
    implied = Dispatches.concat(parts)
    context.note(
        "dispatch_from_waves",
        "dispatches that no table lists were inferred from the waves, so they have no name and no ceiling.",
        "Add them to a dispatches table, with gpu, workgroup_size, vgprs and lds_bytes.",
        len(implied),
    )
    return implied.with_columns(kernel="(unknown kernel)", flags=int(DispatchFlag.FROM_WAVES))


def _by_time(waves: Columns, dispatches: Dispatches, context: Context) -> Ints:
    """For waves that name no dispatch: the only one that was running when each began."""
    starts = waves["start_ticks"]
    devices = waves.get("device", np.broadcast_to(np.int16(0), len(starts)))
    rows = np.full(len(starts), MISSING, np.int32)
    for device in np.unique(dispatches.device):
        mine, here = np.flatnonzero(dispatches.device == device), devices == device
        running, row_sum = 0, 0
        for times, sign in ((dispatches.start_ticks[mine], 1), (dispatches.end_ticks[mine], -1)):
            order = np.argsort(times)
            passed = np.searchsorted(times[order], starts[here], "right")
            running += sign * passed
            row_sum += sign * np.append(0, np.cumsum(mine[order]))[passed]
        rows[here] = np.where(running == 1, row_sum, MISSING)
    context.note(
        "wave_without_dispatch",
        "waves that began while no dispatch, or several, were running belong to no kernel.",
        "Add a dispatch column to the waves table.",
        int((rows == MISSING).sum()),
    )
    return rows
