"""Results go to standard output, and warnings to standard error. A trace's text is never markup."""

import argparse
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, TextIO

import msgspec

from wavegauge.arrays.result_table import ResultTable
from wavegauge.export.spreadsheet import write_csv
from wavegauge.model import Diagnostic
from wavegauge.model.diagnostics import merged

BOLD, DIM, GREEN, YELLOW = "1", "2", "32", "33"
_FIGURE = re.compile(r"(\d) ([mun]?s|[KMG]iB|[GT]B/s|[GT]FLOP/s)\b")
"""It is not parted from its unit at the end of a line."""
_LABEL_COLUMNS = 10
_NARROWEST_COLUMN = 12
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def add_format_arguments(parser: argparse.ArgumentParser, *, csv: bool = False) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help="print JSON")
    if csv:
        group.add_argument("--csv", action="store_true", help="print the table as CSV")


def print_json(data: object) -> None:
    """NaN and infinity become null. The text is ASCII, so it is valid in any console's encoding."""
    text = msgspec.json.format(msgspec.json.encode(data), indent=2).decode()
    print(text if text.isascii() else _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text))


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_csv(sys.stdout, header, rows)


def print_result_csv(table: ResultTable) -> None:
    flat = table.flat()
    print_csv(list(flat.columns), flat.tuples())


def print_text(text: str = "", *, first_prefix: str = "", prefix: str = "", style: str = "") -> None:
    """A paragraph, wrapped to the terminal. Commands and other long words stay whole."""
    print(_styled("\n".join(_wrapped(text, first_prefix or prefix, prefix)), style))


def print_heading(title: str, remark: str, label: str) -> None:
    """A title in bold, with a remark at the right edge of its last line or of the next."""
    lines = _wrapped(title, label, " " * len(label))
    room = _text_columns() - len(lines[-1])
    ending = _styled(
        f"{remark:>{room}}" if room >= len(remark) + 2 else f"\n{remark:>{_text_columns()}}", GREEN
    )
    print(_styled("\n".join(lines), BOLD) + (ending if remark else ""))


def print_labelled(label: str, text: str) -> None:
    """An indented paragraph beside its label."""
    margin = " " * _LABEL_COLUMNS
    print(
        _styled(f"   {label}".ljust(_LABEL_COLUMNS), DIM) + "\n".join(_wrapped(text, margin, margin)).lstrip()
    )


def _wrapped(text: str, first_prefix: str, prefix: str) -> list[str]:
    lines = textwrap.wrap(
        _FIGURE.sub("\\1\0\\2", _printable(text)),
        _text_columns(),
        initial_indent=first_prefix,
        subsequent_indent=prefix,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def _styled(text: str, style: str, stream: TextIO | None = None) -> str:
    in_colour = (
        (stream or sys.stdout).isatty()
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    )
    return f"\x1b[{style}m{text}\x1b[0m" if style and in_colour else text


def _text_columns() -> int:
    return min(_columns(), 120)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, right: Iterable[int] = ()) -> None:
    """Aligned columns; `right` lists those that hold numbers. An empty header prints no heading."""
    table = [[_printable(cell).split("\n") for cell in row] for row in (header, *rows) if row]
    widths = [max(len(line) for cell in column for line in cell) for column in zip(*table, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > _columns() and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    numeric = set(right)
    for number, row in enumerate(table):
        cells = [
            [part for line in cell for part in ([line] if len(line) <= width else textwrap.wrap(line, width))]
            for cell, width in zip(row, widths, strict=True)
        ]
        for line in zip_longest(*cells, fillvalue=""):
            padded = (f"{text:{'>' if i in numeric else '<'}{widths[i]}}" for i, text in enumerate(line))
            print(_styled("  ".join(padded).rstrip(), BOLD if header and not number else ""))
        if header and not number:
            print("  ".join("-" * width for width in widths))


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for item in merged(diagnostics):
        count = f" ({item.count:,} times)" if item.count > 1 else ""
        kind = "note" if item.entry.severity == "note" else f"warning: {item.code}"
        label = _styled(f"{kind}{count}:", DIM if item.entry.severity == "note" else YELLOW, sys.stderr)
        print(label, _printable(f"{item.message} {item.remedy}".rstrip()), file=sys.stderr)


def warn_of_records(records: Iterable[dict[str, Any]]) -> None:
    warn(Diagnostic(each["code"], each["message"], each["count"], each["remedy"]) for each in records)


def _columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else 200


def _printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)
