"""Turns the ids by which plain tables refer to each other into the model's row numbers."""

from dataclasses import fields

import numpy as np

from wavegauge.arrays import MISSING, Bools, Columns, Ints, Labels, find_rows, intervals, pick
from wavegauge.arrays.threads import in_parallel
from wavegauge.errors import WavegaugeError
from wavegauge.model import Device, Dispatches, DispatchFlag
from wavegauge.model.gpus import complete
from wavegauge.readers.files.source import Context
from wavegauge.readers.plain.columns import in_range, model_of, row_references

MAX_DEVICES = 4096
_CHUNK_ROWS = 1 << 19


def link(
    tables: dict[str, Columns], saved: tuple[Device, ...], context: Context, *, home_made: bool
) -> tuple[Device, ...]:
    """Rewrites the referring columns in place, and returns the devices. Only home-made tables get guesses."""
    gpus = tables.get("dispatches", {}).pop("gpu", None)
    if home_made and not saved:
        _devices_from_waves(tables)
    devices = _devices(tables, gpus, context) if home_made and not saved else saved
    for kind, columns in tables.items():
        lowest = 0 if _needs_device(kind) else MISSING
        numbers = columns.get("device", np.array([lowest]))
        if numbers.min(initial=lowest) < lowest or numbers.max(initial=MISSING) >= max(len(devices), 1):
            raise WavegaugeError(f"{kind} has a device that is not among the {len(devices)} in trace.json")
    dispatches = Dispatches.build(**tables.get("dispatches", {}))
    if "waves" in tables and home_made:
        dispatches = Dispatches.concat([dispatches, _implied(tables["waves"], dispatches, context)])
        tables["dispatches"] = dispatches.columns()
    for columns, name, target in row_references(tables):
        columns[name] = in_range(columns[name], len(next(iter(tables.get(target, {}).values()), ())))
    for kind, columns in tables.items():
        if "dispatch" in columns or "dispatch_row" in columns:
            _link_dispatches(kind, columns, dispatches, context)
        elif kind == "waves" and home_made:
            columns["dispatch"] = _by_time(columns, dispatches, context)
        elif "dispatch" in model_of(kind).declared("filled"):
            message = f"{kind} name no dispatch, so they were left out."
            context.note("unknown_dispatch", message, len(next(iter(columns.values()))))
        lacks_device = _needs_device(kind) and "device" not in columns
        if lacks_device and "dispatch" in columns and dispatches.device.any():
            columns["device"] = np.append(dispatches.device, np.int16(0))[columns["dispatch"]]
    return devices


def _needs_device(kind: str) -> bool:
    """Tells whether each of the table's records is on some device, as a wave is and a copy need not be."""
    return any(spec.name == "device" and spec.metadata["default"] == 0 for spec in fields(model_of(kind)))


def _devices_from_waves(tables: dict[str, Columns]) -> None:
    """Dispatches that name no device ran where their waves did."""
    dispatches, waves = tables.get("dispatches"), tables.get("waves", {})
    if dispatches and "device" not in dispatches and "device" in waves and "dispatch" in waves:
        devices = np.full(len(dispatches["id"]) + 1, MISSING)  # The spare one takes waves of no dispatch.
        listed = Dispatches.build(**dispatches)
        devices[_rows_of(waves["dispatch"], None, waves["start_ticks"], listed)] = waves["device"]
        dispatches["device"] = devices[:-1]


def _devices(tables: dict[str, Columns], gpus: Labels | None, context: Context) -> tuple[Device, ...]:
    dispatches = tables.get("dispatches", {})
    if gpus is not None and "device" not in dispatches:
        named = Labels.coded(gpus.codes, (name.lower() or gpus.names[0].lower() for name in gpus.names))
        if len(named.names) > 1 and "" not in named.names:
            dispatches["device"] = named.codes
    seen = [np.unique(columns["device"]) for columns in tables.values() if "device" in columns]
    ids = np.unique(np.concatenate([np.zeros(0, np.int64), *seen]))
    ids = ids[ids != MISSING] if (ids != MISSING).any() else np.zeros(1, np.int64)
    if len(ids) > MAX_DEVICES:
        raise WavegaugeError(f"the tables name {len(ids):,} devices; the limit is {MAX_DEVICES:,}")
    for kind, columns in tables.items():
        if "device" in columns:
            columns["device"] = _positions(kind, columns["device"], ids, context)
    names = [""] * len(ids)
    if gpus is not None:
        rows = np.flatnonzero(gpus.where(bool))
        devices = dispatches.get("device", np.zeros(len(gpus), int))[rows]
        products = Labels.coded(gpus.codes, (_product_of(name) for name in gpus.names)).codes[rows]
        if (clash := products != products[find_rows([devices], [devices])]).any():
            row = int(rows[clash.argmax()])
            raise WavegaugeError(
                f"the dispatches table gives device {ids[devices[clash.argmax()]]} a second GPU, "
                f"{gpus[row]}, in row "
                f"{row + 1} below the header. Give each GPU its own device number."
            )
        names = gpus.pick(pick(rows, find_rows([devices], [np.arange(len(ids))]))).tolist()
    return tuple(Device(int(number), name) for number, name in zip(ids, names, strict=True))


def _product_of(name: str) -> str:
    """The same for every spelling of one GPU."""
    device = complete(Device(name=name))
    return f"{device.target} {device.cus}" if device.target else name.lower()


def _positions(kind: str, numbers: Ints, ids: Ints, context: Context) -> Ints:
    positions = np.empty(len(numbers), np.int16)
    for part in _chunks(len(numbers)):
        positions[part] = np.searchsorted(ids, numbers[part])
    blank = numbers == MISSING
    positions[blank] = 0 if _needs_device(kind) else MISSING
    if _needs_device(kind) and len(ids) > 1:
        message = f"{kind} that name no device were put on device {ids[0]}."
        context.note("device_assumed", message, int(blank.sum()))
    return positions


def _chunks(rows: int) -> list[slice]:
    return [slice(first, first + _CHUNK_ROWS) for first in range(0, rows, _CHUNK_ROWS)]


def _rows_of(ids: Ints, devices: Ints | None, times: Ints | None, dispatches: Dispatches) -> Ints:
    """Finds the dispatch row with each id. Where ids repeat: the last begun by then on that device."""
    known, ranks = np.unique(dispatches.id, return_inverse=True)
    if not len(known):
        return np.full(len(ids), MISSING, np.int32)
    by_device = devices is not None and len(known) < len(dispatches)
    keys, firsts, groups = np.unique(
        ranks * MAX_DEVICES + dispatches.device * by_device, return_index=True, return_inverse=True
    )
    rows = np.empty(len(ids), np.int32)

    def look_up(part: slice) -> None:
        place = devices[part] if by_device and devices is not None else np.zeros(len(ids[part]), np.int8)
        # Neighbours mostly share a dispatch, so each run is looked up once.
        heads = np.flatnonzero(np.append(True, _changes(ids[part]) | _changes(place)))
        wanted = ids[part][heads]
        rank = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        key = rank * MAX_DEVICES + place[heads]
        position = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        found = (known[rank] == wanted) & (keys[position] == key) & (wanted != MISSING)
        rows[part] = (
            np.where(found, firsts[position], MISSING)
            .astype(np.int32)
            .repeat(np.diff(heads, append=len(place)))
        )

    in_parallel(look_up, _chunks(len(ids)), worth_it=len(ids) > _CHUNK_ROWS)
    if times is not None and len(keys) < len(dispatches):
        _move_to_last_begun(rows, times, groups, dispatches.start_ticks)
    return rows


def _changes(values: Ints) -> Bools:
    return np.asarray(values[1:] != values[:-1])


def _move_to_last_begun(rows: Ints, times: Ints, groups: Ints, starts: Ints) -> None:
    """Moves each row to the last dispatch of its group that has begun, or to the earliest if none has."""
    instants, order = np.unique(starts), np.lexsort((starts, groups))
    step = len(instants) + 1
    keys = (groups * step + np.searchsorted(instants, starts, "right"))[order]
    earliest = np.searchsorted(keys, groups * step)
    for part in _chunks(len(rows)):
        mine = rows[part]
        begun = np.searchsorted(
            keys, groups[mine] * step + np.searchsorted(instants, times[part], "right"), "right"
        )
        rows[part] = np.where(mine == MISSING, MISSING, order[np.maximum(begun - 1, earliest[mine])])


def _link_dispatches(kind: str, columns: Columns, dispatches: Dispatches, context: Context) -> None:
    if "dispatch_row" in columns:
        rows = columns.pop("dispatch_row")
    else:
        times = next((columns.get(name) for name in model_of(kind).declared("time")), None)
        rows = _rows_of(columns["dispatch"], columns.get("device"), times, dispatches)
        keys = [dispatches.id, dispatches.device] if "device" in columns else [dispatches.id]
        if len(np.unique(dispatches.id)) < len(dispatches):
            context.note(
                "dispatch_id_twice",
                f"dispatch ids repeat, so {kind} with such an id were given to the "
                + ("first that has it." if times is None else "last that had begun."),
                len(dispatches) - np.unique(keys, axis=1).shape[1],
            )
    if "dispatch" in columns:
        context.note(
            "unknown_dispatch",
            f"{kind} name a dispatch that is not in the dispatches table, so they belong to no kernel.",
            int((columns["dispatch"][rows == MISSING] != MISSING).sum()),
        )
    columns["dispatch"] = rows


def _implied(waves: Columns, dispatches: Dispatches, context: Context) -> Dispatches:
    """Dispatches that only the waves tell of: one for each unlisted id, or for each busy stretch."""
    starts, ends = waves["start_ticks"], waves["end_ticks"]
    devices = waves.get("device", np.broadcast_to(np.int16(0), len(starts)))
    parts = []
    if "dispatch" in waves:
        ids = waves["dispatch"]
        named = np.append(ids[:1], ids[1:][_changes(ids)])
        if np.isin(named, dispatches.id).all() and len(np.unique(dispatches.id)) == len(dispatches):
            return Dispatches.build()
        rows = np.flatnonzero(_rows_of(waves["dispatch"], waves.get("device"), None, dispatches) == MISSING)
        rows = rows[(waves["dispatch"][rows] != MISSING) & (ends[rows] >= starts[rows])]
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
        len(implied),
    )
    return implied.with_columns(kernel="(unknown kernel)", flags=int(DispatchFlag.FROM_WAVES))


def _by_time(waves: Columns, dispatches: Dispatches, context: Context) -> Ints:
    """Gives each wave the only dispatch that was running when it began."""
    starts, devices = waves["start_ticks"], waves.get("device")
    rows = np.full(len(starts), MISSING, np.int32)
    for device in np.unique(dispatches.device) if devices is not None else [None]:
        mine = np.flatnonzero(
            ((dispatches.device == device) | (device is None))
            & (dispatches.end_ticks >= dispatches.start_ticks)
        )
        edges = np.concatenate([dispatches.start_ticks[mine], dispatches.end_ticks[mine]])
        order = np.argsort(edges)
        # While just one runs, the sum of the rows that have begun and not ended is its row.
        running = np.cumsum(np.repeat([1, -1], len(mine))[order])
        row_sum = np.cumsum(np.concatenate([mine, -mine])[order])
        only, edges = np.append(MISSING, np.where(running == 1, row_sum, MISSING)), edges[order]
        for part in _chunks(len(starts)):
            here = slice(None) if devices is None else devices[part] == device
            rows[part][here] = only[np.searchsorted(edges, starts[part][here], "right")]
    context.note(
        "wave_without_dispatch",
        "waves that began while no dispatch, or several, were running belong to no kernel.",
        int((rows == MISSING).sum()),
    )
    return rows
