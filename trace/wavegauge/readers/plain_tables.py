"""The project's own format: a folder of tables, each as CSV or Parquet."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wavegauge.columns import MISSING, Labels, Table, take
from wavegauge.errors import WavegaugeError
from wavegauge.model import TimeUnit, Trace, tables_of
from wavegauge.plain_format import FORMAT_VERSION, Description, stored_name
from wavegauge.readers.parquet_table import NO_TIME, ParquetTable, is_parquet, open_parquet
from wavegauge.readers.plain_links import Columns, link
from wavegauge.readers.source import Context, Run, Source
from wavegauge.readers.text_table import RuinedTimesError, TextTable, find_header

_MODELS = {name: type(table) for name, table in tables_of(Trace()).items()}
_REQUIRED = {
    "dispatches": ("dispatch", "kernel", "start_{}", "end_{}"),
    "waves": ("cu", "start_{}", "end_{}"),
    "samples": ("time_{}", "waves"),
    # The rest are not told apart by their columns, so they count only under their own names.
    "host_calls": ("name", "start_{}", "end_{}"),
    "copies": ("start_{}", "end_{}"),
    "markers": ("name", "start_{}", "end_{}"),
    "events": ("start_{}", "end_{}"),
    "counters": ("name", "value"),
    "counter_series": ("time_{}", "name", "value"),
    "saved_metrics": ("name", "value"),
    "diagnostics": ("code", "message"),
}
_MAIN = ("waves", "dispatches", "samples")
_UNITS: tuple[TimeUnit, ...] = ("ns", "cycles")
_TIMES = ("start_ticks", "end_ticks", "time_ticks")


def find(sources: Sequence[Source]) -> Iterator[Run]:
    folders: dict[Path, list[tuple[str, Source]]] = defaultdict(list)
    for source in sources:
        if kind := _kind(source):
            folders[source.path.parent].append((kind, source))
    for folder, found in folders.items():
        groups = _by_prefix(found)
        for group in groups:
            # Parquet is the exact form, where a table is there twice.
            chosen = dict(sorted(group, key=lambda item: is_parquet(item[1])))
            main = [chosen[kind] for kind in (*_MAIN, "description") if kind in chosen]
            if main:
                claimed = dict.fromkeys([*main, *(source for _, source in group)])
                opens_as = folder if len(groups) == 1 else None
                yield Run("plain-tables", tuple(claimed), partial(_read, chosen, group), opens_as=opens_as)


def _stem(source: Source) -> str:
    return source.name.lower().rsplit(".", 1)[0]


def _by_prefix(found: list[tuple[str, Source]]) -> list[list[tuple[str, Source]]]:
    """One run, unless a table comes under several names, as in a_waves.csv and b_waves.csv."""
    if len({(kind, _stem(source)) for kind, source in found}) == len({kind for kind, _ in found}):
        return [found]
    groups = defaultdict(list)
    for kind, source in found:
        groups[_stem(source).replace("trace" if kind == "description" else kind, "")].append((kind, source))
    return list(groups.values())


def _kind(source: Source) -> str | None:
    if b'"wavegauge_format_version"' in source.head and source.head.lstrip(b"\xef\xbb\xbf \r\n")[:1] == b"{":
        return "description"
    named = [_stem(source)] if _stem(source) in _REQUIRED else []
    try:
        return next((kind for kind in (*named, *_MAIN) if _unit_of(source, kind)), None)
    except WavegaugeError:
        return named[0] if named else None  # Reading it then says how it is damaged.


def _required(kind: str, unit: TimeUnit) -> list[str]:
    return [key.format(unit) for key in _REQUIRED[kind]]


def _unit_of(source: Source, kind: str) -> TimeUnit | None:
    if is_parquet(source):
        with open_parquet(source, Context()) as table:
            return next((unit for unit in _UNITS if all(map(table.has, _required(kind, unit)))), None)
    return next((unit for unit in _UNITS if find_header(source, _required(kind, unit))), None)


def missing_columns(source: Source) -> str | None:
    """For a file that is named like a plain table but is not one, the columns that it needs."""
    if _stem(source) in _MAIN and _kind(source) is None:
        needed = _required(_stem(source), "ns")
        return f"{source.name} needs a header with the columns {', '.join(needed)}"
    return None


@contextmanager
def _open(source: Source, required: Collection[str], context: Context) -> Iterator[TextTable | ParquetTable]:
    if is_parquet(source):
        with open_parquet(source, context) as table:
            yield table
    else:
        header = find_header(source, required)
        assert header is not None
        yield TextTable(source, header, context)


def _read(chosen: dict[str, Source], group: list[tuple[str, Source]], context: Context) -> Trace:
    for kind, source in group:
        if source is not chosen[kind]:
            context.note("table_twice", f"{source.path.name} was ignored for {chosen[kind].path.name}.")
    sources = dict(chosen)
    saved = _description(sources.pop("description"), context) if "description" in sources else None
    if "diagnostics" in sources:
        _read_diagnostics(sources.pop("diagnostics"), context)
    timed = {kind: source for kind, source in sources.items() if "{}" in "".join(_REQUIRED[kind])}
    units = {_unit_of(source, kind) for kind, source in timed.items()}
    if len(units) > 1:
        raise WavegaugeError("some of the tables are in ns and others in cycles: use one unit for all")
    unit = next(iter(units), None) or (saved.time_unit if saved else "ns")
    trace = Trace(time_unit=unit)
    if saved:
        shared = ("has_times", "clock_hz", "simulated", "devices", "capture", "diagnostics")
        trace = replace(trace, **{name: getattr(saved, name) for name in shared})
        for kind in (saved.rows or {}).keys() - sources.keys():
            context.note(
                "table_missing", f"the table {kind} was saved but is not here.", "Copy the whole folder."
            )
    tables = {}
    for kind, source in sources.items():
        with _open(source, _required(kind, unit), context) as table:
            try:
                tables[kind] = _complete_rows(_columns(table, kind, unit), kind, source, context)
            except RuinedTimesError as error:
                raise WavegaugeError(f"{error}. Use the file as it was first written.") from error
    devices = link(tables, saved.devices if saved else None, context)
    built: dict[str, Any] = {kind: _build(kind, columns) for kind, columns in tables.items()}
    return replace(trace, devices=devices, **built)


def _description(source: Source, context: Context) -> Description:
    text = source.read(context).decode("utf-8-sig", errors="replace")
    version = re.search(r'"wavegauge_format_version"\s*:\s*(\d{1,9})', text)
    if version and int(version[1]) > FORMAT_VERSION:
        raise WavegaugeError(f"{source.path} is in format version {version[1]}: upgrade wavegauge to open it")
    try:
        return msgspec.json.decode(text, type=Description)
    except (msgspec.DecodeError, RecursionError) as error:
        raise WavegaugeError(f"{source.path} is damaged: {error}") from error


def _read_diagnostics(source: Source, context: Context) -> None:
    with _open(source, _REQUIRED["diagnostics"], context) as table:
        codes, messages = table.labels("code"), table.labels("message")
        remedies = table.labels("remedy").tolist() if table.has("remedy") else [""] * len(table)
        counts = table.ints("count").tolist() if table.has("count") else [1] * len(table)
    for row, (remedy, count) in enumerate(zip(remedies, counts, strict=True)):
        context.note(codes[row], messages[row], remedy, 1 if count < 0 else count)


def _columns(table: TextTable | ParquetTable, kind: str, unit: TimeUnit) -> Columns:
    columns: Columns = {}
    for spec in fields(_MODELS[kind]):
        key, dtype = stored_name(kind, spec.name, unit), spec.metadata["dtype"]
        if not table.has(key):
            continue
        if dtype is None:
            columns[spec.name] = table.labels(key)
        elif dtype.kind == "f":
            columns[spec.name] = table.floats(key)
        elif spec.name in _TIMES:
            times = table.times(key)
            columns[spec.name] = (
                np.where(times == MISSING, NO_TIME, times) if isinstance(table, TextTable) else times
            )
        else:
            columns[spec.name] = table.ints(key)
    if table.has("dispatch_row"):
        columns["dispatch_row"] = table.ints("dispatch_row")
    if kind == "dispatches" and table.has("gpu"):
        columns["gpu"] = table.labels("gpu")
    return columns


def _complete_rows(columns: Columns, kind: str, source: Source, context: Context) -> Columns:
    lacking = [columns[name] == NO_TIME for name in _TIMES if name in columns]
    if kind == "waves":
        lacking.append(columns["cu"] == MISSING)
    if kind == "samples":
        lacking.append(~np.isfinite(columns["waves"]) | (columns["waves"] < 0))
    if not any(rows.any() for rows in lacking):
        return columns
    keep = ~np.logical_or.reduce(lacking)
    context.note(
        "incomplete_row",
        f"rows of {source.name} that lack a required value were left out (the first is row "
        f"{int(keep.argmin()) + 1} below the header).",
        f"Fill in {', '.join(_required(kind, 'ns'))} in every row.",
        int((~keep).sum()),
    )
    return {
        name: Labels(values.codes[keep], values.names) if isinstance(values, Labels) else take(values, keep)
        for name, values in columns.items()
    }


def _build(kind: str, columns: Columns) -> Table:
    if "flags" in columns:
        columns["flags"] = np.maximum(columns["flags"], 0)
    return _MODELS[kind].build(**columns)
