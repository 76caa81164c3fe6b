"""A Parquet file behind the accessors of `TextTable`, read a column at a time to bound memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wavegauge.arrays import MISSING, Floats, Ints, Labels
from wavegauge.errors import WavegaugeError
from wavegauge.readers.files.source import Context, Source
from wavegauge.readers.files.text_table import column_key

MAX_ROWS = 500_000_000
_ALWAYS_ALLOWED_ROWS = 20_000_000
_MAX_ROWS_A_BYTE = 100
_BATCH_ROWS = 1 << 19
_OPTIONS = {"page_checksum_verification": True, "pre_buffer": False}


def is_parquet(source: Source) -> bool:
    return source.head.startswith(b"PAR1")


@contextmanager
def open_parquet(source: Source, context: Context) -> Iterator["ParquetTable"]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with source.unpacked(context) as path:
        try:
            with (
                pa.OSFile(os.fsencode(path)) as raw,
                pq.ParquetFile(raw, **_OPTIONS) as file,
            ):
                yield ParquetTable(raw, file, source, context)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise WavegaugeError(f"{source.path} is not a readable Parquet table: {error}") from error


class ParquetTable:
    def __init__(self, raw: Any, file: Any, source: Source, context: Context) -> None:
        self._raw, self._file, self._source, self._context = raw, file, source, context
        self._cells_read = 0
        self.names = {column_key(name): name for name in file.schema_arrow.names}
        most_rows = min(MAX_ROWS, max(_ALWAYS_ALLOWED_ROWS, source.path.stat().st_size * _MAX_ROWS_A_BYTE))
        if len(self) > most_rows:
            raise WavegaugeError(
                f"{source.path} claims {len(self):,} rows; the limit for a file of its size is {most_rows:,}"
            )

    def __len__(self) -> int:
        return int(self._file.metadata.num_rows)

    def has(self, key: str) -> bool:
        return key in self.names

    def labels(self, key: str) -> Labels:
        import pyarrow as pa

        codes = [np.zeros(0, np.int32)]
        names: list[str] = []
        for cells in self._batches(key):
            encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
            texts = [*encoded.dictionary.cast(pa.string()).fill_null("").to_pylist()]
            indices = encoded.indices.cast(pa.int32()).fill_null(len(texts))
            codes.append(indices.to_numpy() + len(names))
            names += [*texts, ""] if encoded.null_count else texts
        return Labels.coded(np.concatenate(codes), names)

    def floats(self, key: str) -> Floats:
        parts = [cells.cast("float64").to_numpy(zero_copy_only=False) for cells in self._batches(key)]
        return np.concatenate([np.zeros(0), *parts])

    def ints(self, key: str, least: DTypeLike = np.int8) -> Ints:
        """Reads integers in the narrowest type from `least` up, so that a wide file costs little memory."""
        return self._integers(key, np.dtype(least), MISSING)

    def times(self, key: str, *, missing: int) -> Ints:
        return self._integers(key, np.dtype(np.int64), missing)

    def _integers(self, key: str, dtype: np.dtype[Any], null: int) -> Ints:
        values, filled = np.empty(len(self), dtype), 0
        for cells in self._batches(key):
            part = self._whole_numbers(key, cells)
            part = (part.fill_null(null) if part.null_count else part).to_numpy()
            if values.dtype != np.int64 and len(part):
                needed = np.min_scalar_type(min(int(part.min()), -int(part.max()) - 1, -1))
                if needed.itemsize > values.itemsize:
                    wider = np.empty(len(self), needed)
                    wider[:filled] = values[:filled]
                    values = wider
            if filled + len(part) > len(values):
                break
            values[filled : filled + len(part)] = part
            filled += len(part)
        if filled != len(values):
            raise WavegaugeError(f"{self._source.path} is damaged: {key} does not have {len(values):,} rows")
        return values

    def _whole_numbers(self, key: str, cells: Any) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            cells = cells.cast(pa.timestamp("ns") if pa.types.is_timestamp(cells.type) else pa.duration("ns"))
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_finite(cells), cells, None)
            exact_below = 2 ** (24 if cells.type == pa.float32() else 53)
            self._context.note(
                "times_rounded",
                f"{key} in {self._source.name} is stored as floats too large to be exact, so short "
                "durations and gaps may be wrong.",
                int((pc.max(pc.abs(cells)).as_py() or 0) > exact_below),
            )
            cells = pc.round(cells)
        return cells if pa.types.is_signed_integer(cells.type) else cells.cast(pa.int64())

    def _batches(self, key: str) -> Iterator[Any]:
        """Yields a column in batches, through a reader of its own, so that threads can take a column each."""
        import pyarrow.parquet as pq

        file = pq.ParquetFile(self._raw, metadata=self._file.metadata, **_OPTIONS)
        for batch in file.iter_batches(_BATCH_ROWS, columns=[self.names[key]], use_threads=False):
            self._cells_read += len(batch)
            self._context.progress(f"Reading {self._source.name}, cell {self._cells_read:,}")
            yield batch.column(0)
