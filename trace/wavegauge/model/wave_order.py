"""The order of the waves table: by device, shader engine and CU, and then by start."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from wavegauge.arrays import Ints
from wavegauge.arrays.columns import is_constant
from wavegauge.arrays.compiled import compiled, is_worth_it
from wavegauge.arrays.threads import in_parallel
from wavegauge.errors import WavegaugeError
from wavegauge.model import Waves

MAX_UNITS_PER_DEVICE = 4096
_CHUNK_ROWS = 1 << 18
_DENSE_KEYS = 1 << 16
_UNIT = ("device", "se", "cu")


def unit_bounds(waves: Waves) -> Ints:
    """The row at which each CU's waves begin in a table that is in order, and last the table's length."""

    def keys(rows: Ints) -> Ints:
        return _sparse_keys(waves.device[rows], waves.se[rows], waves.cu[rows])

    # Only the stretches whose ends differ can hold a boundary, so most rows are never read.
    marks = np.append(np.arange(0, len(waves), 256), len(waves) - 1)[: 2 * len(waves)]
    firsts = marks[:-1][np.diff(keys(marks)) != 0]
    rows = np.minimum(firsts[:, None] + np.arange(257), len(waves) - 1)
    return np.concatenate([[0][: len(waves)], rows[:, 1:][np.diff(keys(rows)) != 0], [len(waves)]]).astype(
        np.int64
    )


def sort_waves(waves: Waves) -> Waves:
    """A large table gives up its arrays and is sorted a column at a time, so that memory stays bounded."""
    if not len(waves):
        return waves
    key_of, count = _numbering(waves)
    keys, counts = np.empty(len(waves), np.min_scalar_type(count)), np.zeros(count, np.int64)
    is_large = is_worth_it(len(waves))
    in_parallel(lambda rows: np.copyto(keys[rows], key_of(rows), "unsafe"), _chunks(waves), worth_it=is_large)
    _count.for_rows(len(keys))(keys, counts)
    is_grouped = not _is_unsorted(keys)
    bounds = np.append(0, np.cumsum(counts))
    spans = [slice(first, last) for first, last in pairwise(bounds.tolist()) if last > first]
    if not is_grouped or any(_is_unsorted(waves.start_ticks[rows]) for rows in spans):
        columns = _own_columns(waves)
        if not is_grouped:
            _group(columns, keys, bounds)
        in_parallel(lambda rows: _sort_by_start(columns, rows), spans, worth_it=is_large)
        waves = waves.with_columns(**columns)
    most_units = int(np.bincount(waves.device[[rows.start for rows in spans]]).max())
    if most_units > MAX_UNITS_PER_DEVICE:
        raise WavegaugeError(f"waves name {most_units} CUs on one GPU; the limit is {MAX_UNITS_PER_DEVICE}")
    return waves


def _chunks(waves: Waves) -> Iterator[slice]:
    return (slice(first, first + _CHUNK_ROWS) for first in range(0, len(waves), _CHUNK_ROWS))


def _sparse_keys(device: Ints, se: Ints, cu: Ints) -> Ints:
    return device.astype(np.int64) << 32 | (se.astype(np.int64) + 1) << 16 | cu


def _numbering(waves: Waves) -> tuple[Callable[[slice], Any], int]:
    """Small numbers that rise with (device, se, cu), for any rows; and how many there may be."""
    columns = [values[:1] if is_constant(values) else values for values in (waves.device, waves.se, waves.cu)]
    if columns[1].min() < -1 or columns[2].min() < 0:
        raise WavegaugeError("a wave has a negative CU or shader engine number")
    devices, engines, cus = (int(values.max()) + 2 for values in columns)
    if devices * engines * cus <= _DENSE_KEYS:

        def dense(rows: slice) -> Any:
            device, se, cu = (values[rows].astype(np.uint16) for values in (waves.device, waves.se, waves.cu))
            return (device * engines + se + 1) * cus + cu

        return dense, devices * engines * cus

    def sparse(rows: slice) -> Ints:
        return _sparse_keys(waves.device[rows], waves.se[rows], waves.cu[rows])

    seen = np.zeros(0, np.int64)
    for rows in _chunks(waves):
        seen = np.union1d(seen, sparse(rows))
        if len(seen) > devices * MAX_UNITS_PER_DEVICE:
            raise WavegaugeError(
                f"waves name over {len(seen)} CUs; the limit is {MAX_UNITS_PER_DEVICE} a GPU"
            )
    return lambda rows: np.searchsorted(seen, sparse(rows)).astype(np.min_scalar_type(len(seen))), len(seen)


def _own_columns(waves: Waves) -> dict[str, Any]:
    """The columns that vary, as arrays that may be written to."""
    varying = {name: values for name, values in waves.columns().items() if not is_constant(values)}
    for name, values in varying.items():
        shared = any(np.may_share_memory(values, other) for key, other in varying.items() if key != name)
        if not is_worth_it(len(values)) or shared or not values.flags.writeable:
            varying[name] = values.copy()
    return varying


def _count_in_numpy(keys: Any, counts: Ints) -> None:
    counts += np.bincount(keys, minlength=len(counts))


@compiled(stand_in=_count_in_numpy)
def _count(keys: Any, counts: Ints) -> None:
    for key in keys:
        counts[key] += 1


@compiled()
def _deal(values: Any, keys: Any, free: Any, out: Any) -> None:
    for row in range(len(keys)):
        out[free[keys[row]]] = values[row]
        free[keys[row]] += np.uint64(1)


def _group(columns: dict[str, Any], keys: Any, bounds: Ints) -> None:
    """Brings the rows of each key together, in their order."""
    if not is_worth_it(len(keys)):
        order = np.argsort(keys, kind="stable")
        columns.update({name: values[order] for name, values in columns.items()})
        return
    middle = len(keys) // 2
    halves, early = (slice(middle), slice(middle, None)), np.zeros(len(bounds) - 1, np.int64)
    _count.machine_code(keys[halves[0]], early)
    firsts = (bounds[:-1], bounds[:-1] + early)
    spare: dict[np.dtype[Any], Any] = {}
    for name, values in columns.items():
        # Fresh memory is slow to touch, so a column moves into the array that the last one left.
        out = spare[values.dtype] if values.dtype in spare else np.empty_like(values)
        tasks = [
            (values[h], keys[h], first.astype(np.uint64), out)
            for h, first in zip(halves, firsts, strict=True)
        ]
        in_parallel(lambda task: _deal(*task), tasks)
        columns[name], spare[values.dtype] = out, values


def _is_unsorted(starts: Ints) -> bool:
    return bool((starts[1:] < starts[:-1]).any())


def _sort_by_start(columns: dict[str, Any], rows: slice) -> None:
    if "start_ticks" in columns and _is_unsorted(columns["start_ticks"][rows]):
        order = np.argsort(columns["start_ticks"][rows], kind="stable")
        for name, values in columns.items():
            if name not in _UNIT:
                values[rows] = values[rows].take(order)
