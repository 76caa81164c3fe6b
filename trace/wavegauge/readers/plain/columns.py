"""Reads the columns of one plain table, as people and their libraries write them."""

import re
from collections.abc import Iterator
from dataclasses import Field, fields
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from wavegauge.arrays import MISSING, Columns, Ints, Labels, pick, take
from wavegauge.arrays.compiled import expect, is_worth_it
from wavegauge.arrays.threads import in_parallel
from wavegauge.model import Trace, tables_of
from wavegauge.model.records import Records
from wavegauge.readers.files.parquet_table import ParquetTable
from wavegauge.readers.files.source import Context
from wavegauge.readers.files.text_table import TextTable
from wavegauge.text.times import TimeUnit

_NO_TIME = np.iinfo(np.int64).min
_PLACES = ("se", "cu", "simd", "slot", "workgroup")
_IDS = ("dispatch", "device", "queue", "stream", "process", "thread", *_PLACES)
_SIZES = ("workgroups", "workgroup_size", "vgprs", "agprs", "sgprs", "lds_bytes", "wave_size", *_PLACES)
_ONE_NUMBER = re.compile(r"\D*(\d{1,18})\D*")


@cache
def models() -> dict[str, type[Records]]:
    return {kind: type(table) for kind, table in tables_of(Trace()).items()}


def model_of(kind: str) -> type[Records]:
    return models()[kind]


def read_columns(
    table: TextTable | ParquetTable, kind: str, unit: TimeUnit, *, with_times: bool = True
) -> Columns:
    """Reads a table under the model's names. Ids that are text stay `Labels` until `number_names`."""
    model = model_of(kind)

    def read(spec: Field[Any]) -> Any:
        key, dtype = model.stored_name(spec.name, unit), spec.metadata["dtype"]
        if dtype is None:
            return table.labels(key)
        if dtype.kind == "f":
            return table.floats(key)
        if spec.name in model.declared("time"):
            return table.times(key, missing=_NO_TIME)
        return _integers(table, key, dtype)

    stored = (spec for spec in fields(model) if table.has(model.stored_name(spec.name, unit)))
    specs = [spec for spec in stored if with_times or not spec.name.endswith("_ticks")]
    if kind == "waves":
        expect(len(table))
    values = in_parallel(read, specs, worth_it=isinstance(table, ParquetTable) and is_worth_it(len(table)))
    columns: Columns = {spec.name: each for spec, each in zip(specs, values, strict=True)}
    if table.has("dispatch_row"):
        columns["dispatch_row"] = table.ints("dispatch_row")
    if kind == "dispatches" and table.has("gpu"):
        gpus = table.labels("gpu")
        if not all(re.fullmatch(r"((gpu|cuda|hip)\W*)?\d*", name, re.I) for name in gpus.names):
            columns["gpu"] = gpus
        elif any(gpus.names):
            columns.setdefault("device", gpus)  # It says which GPU, and not what kind.
    return columns


def _integers(table: TextTable | ParquetTable, key: str, dtype: np.dtype[Any]) -> Ints | Labels:
    """Only ids may be names."""
    if isinstance(table, TextTable):
        return table.labels(key) if key in _IDS and table.is_text(key) else table.ints(key)
    try:
        return table.ints(key, dtype)
    except pa.ArrowInvalid:
        if key not in _IDS:
            raise
        return table.labels(key)


def number_names(tables: dict[str, Columns], context: Context) -> None:
    """Turns ids such as cuda:0 or main into numbers, in the same way in every table."""
    for key in _IDS:
        places = [
            (columns, name)
            for kind, columns in tables.items()
            if (name := "id" if (kind, key) == ("dispatches", "dispatch") else key) in columns
        ]
        values = [columns[name] for columns, name in places]
        names = sorted({name for each in values if isinstance(each, Labels) for name in each.names} - {""})
        numbers = _own_numbers(names)
        if numbers is None:
            taken = (int(each.max(initial=MISSING)) for each in values if not isinstance(each, Labels))
            numbers = _new_numbers(key, names, max(taken, default=MISSING), context)
        for (columns, name), each in zip(places, values, strict=True):
            if isinstance(each, Labels):
                columns[name] = np.array([numbers.get(text, MISSING) for text in each.names], int)[each.codes]


def _own_numbers(names: list[str]) -> dict[str, int] | None:
    """Returns the number in each name, if those tell the names apart."""
    numbers = {name: int(match[1]) for name in names if (match := _ONE_NUMBER.fullmatch(name))}
    spelled_out = [number for name, number in numbers.items() if not name.isdecimal()]
    return numbers if len(numbers) == len(names) and len(set(spelled_out)) == len(spelled_out) else None


def _new_numbers(key: str, names: list[str], highest: int, context: Context) -> dict[str, int]:
    kept = {name: int(name) for name in names if name.isdecimal() and len(name) < 19}
    first = max([highest, *kept.values()]) + 1
    given = {name: number for number, name in enumerate((n for n in names if n not in kept), first)}
    examples = ", ".join(f"{name[:40]!r} is {given[name]}" for name in list(given)[:8])
    context.note(
        "names_numbered",
        f"the column {key} holds names, which are shown as numbers: {examples}"
        + (", and so on." if len(given) > 8 else "."),
    )
    return kept | given


def keep_usable(tables: dict[str, Columns], kind: str, file_name: str, context: Context) -> None:
    """Drops the rows of one table that lack a required value, and makes impossible sizes unknown."""
    columns, model = tables[kind], model_of(kind)
    for name in _SIZES:
        if name in columns and columns[name].min(initial=0) < MISSING:
            context.note(
                "negative_value",
                f"{name} in {file_name} is sometimes negative; such cells count as missing.",
                int((columns[name] < MISSING).sum()),
            )
            columns[name] = np.maximum(columns[name], MISSING)
    for spec in fields(model):
        if spec.name in _SIZES and spec.name in columns:
            most = np.iinfo(spec.metadata["dtype"]).max
            if columns[spec.name].max(initial=0) > most:
                too_large = columns[spec.name] > most
                row = int(too_large.argmax())
                message = (
                    f"{spec.name} in {file_name} is {columns[spec.name][row]} in row {row + 1} below "
                    "the header, "
                    f"past the limit of {most}; such cells count as missing."
                )
                context.note("unreadable_cell", message, int(too_large.sum()))
                columns[spec.name] = np.where(too_large, MISSING, columns[spec.name])
    lacking = np.zeros(len(next(iter(columns.values()))), np.bool_)
    for name in columns.keys() & model.declared("time"):
        if columns[name].min(initial=0) == _NO_TIME:
            lacking |= columns[name] == _NO_TIME
    for name in columns.keys() & model.declared("filled").keys() - model.declared("refers_to").keys():
        if not 0 <= columns[name].min(initial=0) <= columns[name].max(initial=0) < np.inf:
            lacking |= ~np.isfinite(columns[name]) | (columns[name] < 0)
    if lacking.any():
        context.note(
            "incomplete_row",
            f"rows of {file_name} that lack a required value were left out (the first is row "
            f"{int(lacking.argmax()) + 1} below the header).",
            int(lacking.sum()),
        )
        keep = ~lacking
        for name, values in columns.items():
            columns[name] = values.take(keep) if isinstance(values, Labels) else take(values, keep)
        new_rows = np.where(keep, np.cumsum(keep) - 1, MISSING)
        for other, name, target in row_references(tables):
            if target == kind:
                other[name] = pick(new_rows, in_range(other[name], len(keep)))


def row_references(tables: dict[str, Columns]) -> Iterator[tuple[Columns, str, str]]:
    """Yields (table, column, the table that it refers to), where a file holds row numbers and not ids."""
    for kind, columns in tables.items():
        for name, target in model_of(kind).declared("refers_to").items():
            key = "dispatch_row" if target == "dispatches" else name
            if key in columns and target != "devices":
                yield columns, key, target


def in_range(rows: Ints, count: int) -> Ints:
    """Turns row numbers outside a table of `count` rows into MISSING."""
    return np.where((rows >= 0) & (rows < count), rows, MISSING)
