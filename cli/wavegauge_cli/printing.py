"""Results go to standard output, and warnings to standard error. A trace's text is never markup."""

import argparse
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import msgspec

from wavegauge.export.spreadsheet import write_csv
from wavegauge.model import Diagnostic

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def add_format_arguments(parser: argparse.ArgumentParser, *, csv: bool = False) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help="print JSON")
    if csv:
        group.add_argument("--csv", action="store_true", help="print the table as CSV")


def print_json(data: object) -> None:
    """NaN and infinity become null."""
    print(msgspec.json.format(msgspec.json.encode(data), indent=2).decode())


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_csv(sys.stdout, header, rows)


def print_text(text: str = "", *, first_prefix: str = "", prefix: str = "") -> None:
    """A paragraph, wrapped to the terminal. Commands and other long words stay whole."""
    lines = textwrap.wrap(
        _printable(text),
        min(_columns(), 120),
        initial_indent=first_prefix or prefix,
        subsequent_indent=prefix,
        break_long_words=False,
        break_on_hyphens=False,
    )
    print("\n".join(lines))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, right: Iterable[int] = ()) -> None:
    """Aligned columns; `right` lists those that hold numbers. An empty header prints no heading."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(_printable(cell)) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD if header else None, show_header=bool(header), show_edge=False)
    table.pad_edge = False
    numeric = set(right)
    for position, title in enumerate(header or [""] * len(cells[0] if cells else ())):
        table.add_column(Text(title), justify="right" if position in numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    Console(width=_columns(), highlight=False).print(table)


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for item in diagnostics:
        count = f" ({item.count:,} times)" if item.count > 1 else ""
        print(
            _printable(f"warning: {item.code}{count}: {item.message} {item.remedy}".rstrip()), file=sys.stderr
        )


def _columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200


def _printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)
