"""Kineto's events as columns, a batch at a time, so that no Python object outlives its batch."""

import decimal
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count, repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from wavegauge.arrays import MISSING, Columns, Ints, Labels
from wavegauge.model.program_tables import INPUT_COLUMNS
from wavegauge.readers.common.launch_records import note_untimed
from wavegauge.readers.files.json_columns import NO_NUMBER, ColumnScanner
from wavegauge.readers.files.json_records import RecordStream
from wavegauge.readers.files.source import Context, Source, storable
from wavegauge.readers.files.sqlite_rows import integers
from wavegauge.readers.pytorch.kineto_fields import (
    COLUMNS,
    EVENT_KINDS,
    SCANNED_KEYS,
    TEXTS,
    Args,
    Cell,
    KinetoEvent,
)
from wavegauge.text.shapes import arguments

# The capitalised categories are those of PyTorch before 1.13.
_CATEGORIES = {
    "kernels": ("kernel", "Kernel"),
    "calls": ("cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "xpu_driver", "privateuse1_runtime"),
    "copies": ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"),
    "markers": ("cpu_op", "user_annotation", "Operator"),
    "frames": ("python_function",),
    "flows": ("fwdbwd", "forward_backward"),
    "syncs": ("cuda_sync",),
    "overheads": ("overhead",),
    "messages": (),
}
_GROUPS = {category: group for group, categories in _CATEGORIES.items() for category in categories}
MESSAGE_KEYS = (
    *("collective", "in_elements", "out_elements", "element_type"),
    *("group", "group_size", "group_ranks", "in_split", "out_split"),
)
_ARGUMENTS = {
    "kernels": ("device", "stream", "correlation", "registers", "shared", "grid", "block"),
    "calls": ("correlation", "shared", "grid", "block", "kernel"),
    "copies": ("device", "stream", "correlation", "bytes"),
    "markers": ("external_id", "sequence", "forward_thread", "call_stack", *INPUT_COLUMNS),
    "flows": ("id",),
    "syncs": ("device", "stream", "wait_on_stream"),
    "messages": ("correlation", *MESSAGE_KEYS),
}
_NO_AXES = (MISSING,) * 3
_MAX_NS = NO_NUMBER
WORTH_COMPILING_BYTES = 40 << 20
_WITH_MESSAGES = ("kernels", "markers")
_EXACT_FLOAT_US = 2**43
"""Below this, a float tells every nanosecond apart."""
_ARITHMETIC = decimal.Context(prec=30, Emax=30, traps=[])
_TAGGED = re.compile(r"(.{0,200}\d\D{0,20}?)[ _:/-]+(\d{1,18})")
"""Tools that merge ranks into one file put the rank before each process id, as in "[TP01] 401"."""
_FLOATS = msgspec.json.Decoder(list[float])


def read_events(source: Source, context: Context) -> tuple[dict[str, Columns], dict[str, Any]]:
    """Returns the columns of each group of events, and the document's other keys."""
    groups = {name: _Group(name) for name in _CATEGORIES}
    shortcut = _Shortcut(groups, source.path.stat().st_size)
    stream = RecordStream(source, context, "traceEvents", KinetoEvent, shortcut.offer)
    for batch in filter(None, stream):
        shortcut.flush()
        by_category = defaultdict(list)
        for event in batch:
            by_category[event.cat].append(event)
        for category, events in by_category.items():
            if name := _GROUPS.get(category):
                events = events if name == "flows" else [event for event in events if event.ph == "X"]
                groups[name].add(category, _Decoded(events))
                if name in _WITH_MESSAGES and (told := [e for e in events if e.args.collective]):
                    groups["messages"].add(category, _Decoded(told))
    shortcut.flush()
    return {name: group.joined(context) for name, group in groups.items()}, stream.surroundings()


class _Decoded:
    """Some events, as objects."""

    def __init__(self, events: list[KinetoEvent]) -> None:
        self._events, self.count = events, len(events)

    @cached_property
    def _arguments(self) -> list[Args]:
        return [event.args for event in self._events]

    def _cells(self, key: str) -> list[Any]:
        return list(map(attrgetter(key), self._events if key in EVENT_KINDS else self._arguments))

    def nanoseconds(self, key: str) -> Ints:
        if key == "ts":
            return _nanoseconds(self._cells(key))
        lengths = np.array(self._cells(key), np.float64).clip(-_MAX_NS, _MAX_NS) * 1000
        return np.rint(np.where(np.abs(lengths) < _MAX_NS, lengths, _MAX_NS)).astype(np.int64)

    def numbers(self, key: str) -> Ints:
        return _ids(self._cells(key))

    def coded(self, key: str, codes: dict[Any, int]) -> Ints:
        cells = self._cells(key)
        if key in TEXTS and cells:
            cells = b"\0".join(cells).split(b"\0")
        return np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))


class _Scanned:
    """Some events, as rows of a `ColumnScanner`."""

    def __init__(self, rows: Ints, texts: list[bytes], values: list[Any]) -> None:
        self._rows, self._texts, self._values, self.count = rows, texts, values, len(rows)

    def numbers(self, key: str) -> Ints:
        return self._rows[:, COLUMNS[key]].copy()

    nanoseconds = numbers

    def coded(self, key: str, codes: dict[Any, int]) -> Ints:
        column, first = self.numbers(key), np.full(len(self._texts), self.count)
        np.minimum.at(first, column, np.arange(self.count))
        used = np.flatnonzero(first < self.count)
        used = used[np.argsort(first[used])]
        cells = self._texts if key in TEXTS else [MISSING if key in ("pid", "tid") else "", *self._values[1:]]
        new = np.zeros(len(cells), np.int32)
        new[used] = [codes[cells[each]] for each in used.tolist()]
        return new[column]


def expect_text(size_bytes: int) -> None:
    """Says that this process will read so much, in files that may each be small."""
    _Shortcut.offered_bytes = max(_Shortcut.offered_bytes, size_bytes)


class _Shortcut:
    """Scans batches with compiled code, once this process has had enough text to repay loading that."""

    offered_bytes = 0

    def __init__(self, groups: dict[str, "_Group"], file_bytes: int) -> None:
        self._groups, self._file_bytes = groups, file_bytes
        self._scanner: ColumnScanner | None = None

    def offer(self, text: bytes) -> bool:
        _Shortcut.offered_bytes += len(text)
        if max(_Shortcut.offered_bytes, self._file_bytes) < WORTH_COMPILING_BYTES:
            return False
        if self._scanner is None:
            self._scanner = ColumnScanner(SCANNED_KEYS)
        is_taken = self._scanner.scan(text)
        if not is_taken or self._scanner.is_crowded:
            self.flush()
        return is_taken

    def flush(self) -> None:
        if self._scanner is None:
            return
        rows, texts, values = self._scanner.taken()
        categories, is_range = (
            rows[:, COLUMNS["cat"]],
            np.array([each == "X" for each in values])[rows[:, COLUMNS["ph"]]],
        )
        for code in np.flatnonzero(np.bincount(categories)).tolist():
            if name := _GROUPS.get(values[code]):
                own = rows.take(np.flatnonzero((categories == code) & (is_range | (name == "flows"))), axis=0)
                self._groups[name].add(values[code], _Scanned(own, texts, values))
                if name in _WITH_MESSAGES and len(told := own[own[:, COLUMNS["collective"]] > 0]):
                    self._groups["messages"].add(values[code], _Scanned(told, texts, values))


class _Group:
    """Gathers the columns of one group of events. Texts are kept as codes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._codes: dict[str, dict[Any, int]] = defaultdict(lambda: defaultdict(count().__next__))
        self._parts: list[Columns] = []
        self.add("", _Decoded([]))

    def add(self, category: str, events: _Decoded | _Scanned) -> None:
        starts, is_flow, codes = events.nanoseconds("ts"), self._name == "flows", self._codes
        lengths = np.zeros_like(starts) if is_flow else events.nanoseconds("dur")
        timed = (np.abs(lengths) < _MAX_NS) & (starts > -_MAX_NS) & (starts < _MAX_NS)
        columns = {
            "timed": timed,
            "start": starts,
            "end": starts + np.where(timed, lengths, 0),
            "category": np.full(events.count, codes["category"][category], np.int32),
            "name": events.coded("ph" if is_flow else "name", codes["name"]),
            **{key: events.coded(key, codes[key]) for key in ("pid", "tid")},
        }
        for key in _ARGUMENTS.get(self._name, ()):
            columns[key] = events.coded(key, codes[key]) if key in TEXTS else events.numbers(key)
        self._parts.append(columns)

    def joined(self, context: Context) -> Columns:
        parts = self._parts
        timed = np.concatenate([part.pop("timed") for part in parts])
        if self._name not in ("flows", "messages"):
            note_untimed(timed, context)
        columns: Columns = {
            key: np.concatenate([part.pop(key) for part in parts])[timed] for key in list(parts[0])
        }
        for key, seen in self._codes.items():
            codes, cells = columns[key], list(seen)
            if key in ("pid", "tid"):
                columns[key] = _ids(cells)[codes]
                if key == "pid":
                    tagged = [_TAGGED.fullmatch(str(cell)) for cell in cells]
                    columns["tag"] = Labels.coded(codes, (found[1] if found else "" for found in tagged))
            elif key in ("grid", "block"):
                columns[key] = _axes([arguments(cell) for cell in cells])[codes]
            else:
                columns[key] = Labels.coded(codes, map(_text, cells) if key in TEXTS else cells)
        return columns


def _text(cell: bytes) -> str:
    """A JSON string's content, and any other value on one line."""
    text = cell.decode(errors="replace")
    if text.startswith('"'):
        return storable(json.loads(text))
    return msgspec.json.format(text, indent=0) if text not in ("", "null") else ""


def _nanoseconds(microseconds: list[msgspec.Raw]) -> Ints:
    text = b"[%b]" % b",".join(microseconds)
    with suppress(msgspec.ValidationError):
        values = np.array(_FLOATS.decode(text), np.float64)
        # Microseconds since 1970 fit a float, but not with three decimals.
        if np.abs(values).max(initial=0) < (_EXACT_FLOAT_US if b"." in text else _MAX_NS // 1000):
            whole = np.floor(values)
            exact: Ints = whole.astype(np.int64) * 1000 + np.rint((values - whole) * 1000).astype(np.int64)
            return exact
    return _decimal_nanoseconds(b"\0".join(microseconds).replace(b'"', b"").decode("latin-1").split("\0"))


def _decimal_nanoseconds(microseconds: list[str]) -> Ints:
    try:
        numbers = map(_ARITHMETIC.create_decimal, microseconds)
        exact = map(_ARITHMETIC.multiply, numbers, repeat(decimal.Decimal(1000)))
        return np.fromiter(map(decimal.Decimal.__round__, exact), np.int64, len(microseconds))
    except (ValueError, OverflowError):
        if len(microseconds) == 1:
            return np.array([_MAX_NS])
        return np.concatenate([_decimal_nanoseconds([value]) for value in microseconds])


def _ids(cells: Sequence[Any]) -> Ints:
    values, unreadable = integers(cells)
    return integers([_id(cell) for cell in cells])[0] if unreadable else values


def _id(cell: Cell) -> int | None:
    """Reads ids like "stream 7", "thread 25738 (python)", "0x55aa10" and "[TP01] 401". Names get a hash."""
    if cell is None or cell == "":
        return None
    text = tagged[2] if (tagged := _TAGGED.fullmatch(str(cell))) else str(cell)
    if found := re.search(r"0[xX][0-9a-fA-F]+|-?\d{1,30}", text):
        number = int(found[0], 16 if "x" in found[0].lower() else 10)
        return number if abs(number) < 2**63 else number % 2**63
    return zlib.crc32(text.encode(errors="replace"))


def _axes(cells: Sequence[Any]) -> Ints:
    """Returns one row of x, y and z for each cell."""
    flat = [size for cell in cells for size in (cell if len(cell) == 3 else _NO_AXES)]
    return integers([None if type(size) in (list, dict) else size for size in flat])[0].reshape(-1, 3)
