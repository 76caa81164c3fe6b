"""Writes columns as CSV files and SQLite tables. A scalar stands for a constant column."""

import sqlite3
from contextlib import closing
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.csv


def _lists(columns):
    size = max(len(values) for values in columns.values() if not np.isscalar(values))
    return {
        name: repeat(v, size) if np.isscalar(v) else v.tolist() if hasattr(v, "tolist") else v
        for name, v in columns.items()
    }


def records(columns):
    return zip(*_lists(columns).values(), strict=True)


def write_csv(path, columns):
    pyarrow.csv.write_csv(pa.table({name: list(values) for name, values in _lists(columns).items()}), path)


def write_database(path, **tables):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        for name, columns in tables.items():
            quoted = ", ".join(f'"{column}"' for column in columns)
            database.execute(f"CREATE TABLE {name} ({quoted})")
            database.executemany(
                f"INSERT INTO {name} VALUES (?{', ?' * (len(columns) - 1)})", records(columns)
            )
