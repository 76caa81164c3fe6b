"""CSV that a spreadsheet opens as data."""

import csv
import math
from collections.abc import Iterable, Sequence
from typing import TextIO


def write_csv(
    file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]], *, delimiter: str = ","
) -> None:
    """None and NaN become empty cells."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # Or a kernel name could run as a formula.
    return None if isinstance(value, float) and math.isnan(value) else value
