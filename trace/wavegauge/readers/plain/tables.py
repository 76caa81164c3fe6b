"""The project's own format: a folder of tables, each as CSV or Parquet."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wavegauge.arrays import MISSING, Columns, Table
from wavegauge.errors import WavegaugeError
from wavegauge.model import Trace
from wavegauge.model.gpus import MAX_DEVICE_FIGURE
from wavegauge.model.plain_format import FORMAT_VERSION, TRACE_FIELDS, SavedDescription
from wavegauge.model.rows import select_rows
from wavegauge.readers.common.formats import PLAIN_TABLES, with_format_fields
from wavegauge.readers.files.parquet_table import ParquetTable, is_parquet, open_parquet
from wavegauge.readers.files.source import UTF16_MARKS, Context, Run, Source
from wavegauge.readers.files.text_table import RuinedTimesError, TextTable, find_header
from wavegauge.readers.plain.columns import keep_usable, model_of, models, number_names, read_columns
from wavegauge.readers.plain.links import link
from wavegauge.text.times import TimeUnit
from wavegauge.text.wording import listed

QUICK_BYTES = 100 << 20
_MAIN = ("waves", "dispatches", "samples")
"""The other tables are not told apart by their columns, so they count only under their own names."""
_UNITS: tuple[TimeUnit, ...] = ("ns", "cycles")
_ROW_FAULTS = ("unreadable_cell", "malformed_row", "incomplete_row")
_DEVICE_COUNTS = ("cus", "xcds", "shader_engines", "simds_per_cu", "slots_per_cu", "wave_size", "l2_channels")


def find(sources: Sequence[Source]) -> Iterator[Run]:
    folders: dict[Path, list[tuple[str, Source]]] = defaultdict(list)
    misfits: dict[Path, list[Source]] = defaultdict(list)
    for source in sources:
        if kind := _kind(source):
            folders[source.path.parent].append((kind, source))
        elif source.head.startswith(UTF16_MARKS) or not source.head:
            continue  # Loading names its real fault.
        elif _stem(source) in _MAIN and Path(source.name).suffix.lower() in (".csv", ".tsv", ".parquet"):
            misfits[source.path.parent].append(source)
    for folder, found in folders.items():
        groups = _by_prefix(found)
        for group in groups:
            # Parquet is the exact form, where a table is there twice.
            chosen = dict(sorted(group, key=lambda item: is_parquet(item[1])))
            main = [chosen[kind] for kind in (*_MAIN, "description") if kind in chosen]
            if main:
                claimed = dict.fromkeys([*main, *(source for _, source in group)])
                read = partial(_read, chosen, group, misfits[folder])
                yield Run(PLAIN_TABLES, tuple(claimed), read, opens_as=folder if len(groups) == 1 else None)


def _stem(source: Source) -> str:
    return source.name.lower().rsplit(".", 1)[0]


def _by_prefix(found: list[tuple[str, Source]]) -> list[list[tuple[str, Source]]]:
    """Groups files as one run, unless a table has several names, as in a_waves.csv and b_waves.csv."""
    if len({(kind, _stem(source)) for kind, source in found}) == len({kind for kind, _ in found}):
        return [found]
    groups = defaultdict(list)
    for kind, source in found:
        groups[_stem(source).replace("trace" if kind == "description" else kind, "")].append((kind, source))
    return list(groups.values())


def _kind(source: Source) -> str | None:
    if b'"wavegauge_format_version"' in source.head and source.head.lstrip(b"\xef\xbb\xbf \r\n")[:1] == b"{":
        return "description"
    named = [_stem(source)] if _stem(source) in (*models(), "diagnostics") else []
    try:
        return next((kind for kind in (*named, *_MAIN) if _unit_of(source, kind)), None)
    except WavegaugeError:
        return named[0] if named else None  # Reading it then says how it is damaged.


def _required(kind: str, unit: TimeUnit) -> list[str]:
    if kind == "diagnostics":
        return ["code", "message"]
    model = model_of(kind)
    names = sorted(model.declared("required"), key=model.declared("time").__contains__)
    return [model.stored_name(name, unit) for name in names]


def _unit_of(source: Source, kind: str) -> TimeUnit | None:
    has_columns = _column_test(source)
    return next((unit for unit in _UNITS if has_columns(_required(kind, unit))), None)


def _column_test(source: Source) -> Callable[[Collection[str]], object]:
    if not is_parquet(source):
        return partial(find_header, source)
    with open_parquet(source, Context()) as table:
        return set(table.names).issuperset


def missing_columns(source: Source) -> str | None:
    """Says which columns a file lacks, if it is named or headed like a plain table but is not one."""
    for kind in [_stem(source)] if _stem(source) in _MAIN else ("dispatches", "waves"):
        needed = _required(kind, "ns")
        lacking = [key for key in needed if not _column_test(source)([key])]
        if lacking and (_stem(source) == kind or len(lacking) == 1):
            return (
                f"{source.name} lacks {listed(lacking)}. A table of {kind} needs a header with the columns "
                f"{listed(needed)}."
            )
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


def _read(
    chosen: dict[str, Source], group: list[tuple[str, Source]], misfits: list[Source], context: Context
) -> Trace:
    for kind, source in group:
        if source is not chosen[kind]:
            context.note("table_twice", f"{source.path.name} was ignored for {chosen[kind].path.name}.")
    for source in misfits:
        context.note("table_unreadable", f"{missing_columns(source)} It was left out.")
    sources = dict(chosen)
    saved = _description(sources.pop("description"), context) if "description" in sources else None
    if "diagnostics" in sources:
        _read_diagnostics(sources.pop("diagnostics"), context)
    trace = Trace()
    if saved:
        trace = replace(trace, **{name: getattr(saved, name) for name in TRACE_FIELDS})
        for kind in sorted((saved.rows or {}).keys() - sources.keys()):
            context.note("table_missing", f"the table {kind} was saved but is not here.")
    if context.timeline_first and "dispatches" in sources and _is_slow_to_read(sources.get("waves")):
        context.note("waves_pending", "The waves are not read yet.")
        sources = {kind: source for kind, source in sources.items() if not _needs_waves(kind)}
    tables, units = _read_tables(sources, context)
    if len(units) > 1:
        raise WavegaugeError("some of the tables are in ns and others in cycles: use one unit for all")
    if "dispatches" in tables and "start_ticks" not in tables["dispatches"]:
        trace = replace(trace, has_times=False)
        tables = {kind: tables[kind] for kind in tables if kind == "dispatches" or not _is_timed(kind)}
    devices = link(tables, trace.devices, context, home_made=not saved or saved.rows is None)
    built: dict[str, Any] = {kind: _build(kind, columns) for kind, columns in tables.items()}
    trace = replace(trace, time_unit=next(iter(units), trace.time_unit), devices=devices, **built)
    for kind in tables:
        for name in model_of(kind).declared("filled").keys() & model_of(kind).declared("refers_to"):
            rows = getattr(getattr(trace, kind), name)
            trace = select_rows(trace, kind, rows != MISSING) if (rows == MISSING).any() else trace
    return trace


def _is_slow_to_read(waves: Source | None) -> bool:
    return waves is not None and waves.path.stat().st_size > QUICK_BYTES


def _needs_waves(kind: str) -> bool:
    return kind == "waves" or "waves" in model_of(kind).declared("refers_to").values()


def _is_timed(kind: str) -> bool:
    return bool(model_of(kind).declared("time"))


def _read_tables(sources: dict[str, Source], context: Context) -> tuple[dict[str, Columns], set[TimeUnit]]:
    """Reads the tables and their time units. A damaged one is left out, unless that leaves nothing."""
    tables, units, errors = {}, {}, []
    for kind, source in sources.items():
        try:
            units[kind] = _unit_of(source, kind) or "ns"
            tables[kind] = _read_table(source, kind, units[kind], context)
        except WavegaugeError as error:
            if not is_parquet(source) and not isinstance(error, RuinedTimesError):
                raise
            errors.append(error)
            reason = str(error).replace(str(source.path), source.name).rstrip(".")
            context.note("table_unreadable", f"{reason}. It was left out.")
    if errors and not tables:
        raise errors[0]
    number_names(tables, context)
    for kind in tables:
        keep_usable(tables, kind, sources[kind].name, context)
    if not any(len(next(iter(columns.values()))) for columns in tables.values()):
        faults = [note for note in context.diagnostics if note.code in _ROW_FAULTS]
        if faults:
            raise WavegaugeError(f"no row could be read: {faults[0].message} {faults[0].remedy}")
        context.note("no_records", "the tables have no rows, so there is nothing to show.", bool(tables))
    return tables, {units[kind] for kind in tables if _is_timed(kind)}


def _read_table(source: Source, kind: str, unit: TimeUnit, context: Context) -> Columns:
    with _open(source, _required(kind, unit), context) as table:
        try:
            columns = read_columns(table, kind, unit)
        except RuinedTimesError as error:
            if kind != "dispatches":
                raise
            context.note("ruined_times", f"{error}. There is no timeline.")
            return read_columns(table, kind, unit, with_times=False)
        context.note(
            "fractional_times",
            f"times in {source.name} have fractions, which were rounded to whole {unit}.",
            isinstance(table, TextTable) and table.has_fractional_times,
        )
    return columns


def _description(source: Source, context: Context) -> SavedDescription:
    text = source.read(context).decode("utf-8-sig", errors="replace")
    version = re.search(r'"wavegauge_format_version"\s*:\s*(\d{1,9})', text)
    if version and int(version[1]) > FORMAT_VERSION:
        raise WavegaugeError(f"{source.path} is in format version {version[1]}: upgrade wavegauge to open it")
    try:
        saved = msgspec.json.decode(text, type=SavedDescription)
    except (msgspec.DecodeError, RecursionError) as error:
        raise WavegaugeError(f"{source.path} is damaged: {error}") from error
    if saved.clock_hz is not None and not 1 <= saved.clock_hz <= 1e12:
        raise WavegaugeError(f"{source.path}: clock_hz is {saved.clock_hz:g}; it must be from 1 to 1e12")
    for device in saved.devices:
        for name in _DEVICE_COUNTS:
            if (count := getattr(device, name)) is not None and not 1 <= count <= MAX_DEVICE_FIGURE:
                raise WavegaugeError(
                    f"{source.path}: {name} is {count}; it must be from 1 to {MAX_DEVICE_FIGURE}"
                )
    return saved if saved.wavegauge_format_version > 1 else _from_version_1(saved)


def _from_version_1(saved: SavedDescription) -> SavedDescription:
    """Fills in the fields that version 1 kept in names and sentences."""
    messages = " ".join(note.message for note in saved.diagnostics)
    told = re.search(r"one of the gfx(\d{1,2}) generation", messages)
    generation = int(told[1]) if told else None
    devices = []
    for device in saved.devices:
        rank = re.fullmatch(r"rank (\d{1,9})", device.process)
        devices.append(replace(device, rank=int(rank[1]) if rank else None, generation=generation))
    capture = with_format_fields(saved.capture, saved.source_format)
    return replace(saved, devices=tuple(devices), capture=capture)


def _read_diagnostics(source: Source, context: Context) -> None:
    with _open(source, _required("diagnostics", "ns"), context) as table:
        codes, messages = table.labels("code"), table.labels("message")
        remedies = table.labels("remedy").tolist() if table.has("remedy") else [""] * len(table)
        counts = table.ints("count").tolist() if table.has("count") else [1] * len(table)
    for row, (remedy, count) in enumerate(zip(remedies, counts, strict=True)):
        context.note(codes[row], messages[row], 1 if count < 0 else count, remedy)


def _build(kind: str, columns: Columns) -> Table:
    if "flags" in columns:
        columns["flags"] = np.maximum(columns["flags"], 0)
    return model_of(kind).build(**columns)
