"""Protocol buffers in bulk: one message layout, filled in for many rows at once.

A layout is a list of pieces. Protobuf lets a varint be padded, so each column takes the width of its
largest value and most layouts have one size for all rows. Only repeated and optional fields vary.
"""

from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wavegauge.arrays import Bools, Floats, Ints

Bytes: TypeAlias = NDArray[np.uint8]

_VARINT, _FIXED64, _DELIMITED = 0, 1, 2
_MORE_BITS = 0x8080808080808080


@dataclass(frozen=True)
class _Words:
    """The low `size` bytes of one little-endian word a row."""

    words: NDArray[Any]
    size: int


@dataclass(frozen=True)
class _Ragged:
    """`size[row]` bytes a row, end to end."""

    data: Bytes
    size: Ints


Layout: TypeAlias = list[bytes | _Words | _Ragged]


def integer(field: int, values: Ints | int) -> Layout:
    return [_tag(field, _VARINT), *_varint(values)]


def fixed64(field: int, values: Ints | Floats) -> Layout:
    """A double for floats, and a fixed64 for integers."""
    dtype = "<f8" if values.dtype.kind == "f" else "<i8"
    return [_tag(field, _FIXED64), _Words(np.ascontiguousarray(values, dtype), 8)]


def message(field: int, body: Layout) -> Layout:
    return [_tag(field, _DELIMITED), *_varint(_size(body)), *body]


def repeated(counts: Ints | Bools, entries: Layout) -> Layout:
    """Gives each row its count of `entries`, a layout that has one row for each entry."""
    if counts.all() if counts.dtype == np.bool_ else (counts == 1).all():
        return entries
    bounds = np.append(0, np.cumsum(counts))
    total = int(bounds[-1])
    if not total:
        return []
    offsets = np.append(0, np.cumsum(np.broadcast_to(_size(entries), total)))
    return [_Ragged(encode(entries, total), np.diff(offsets[bounds]))]


def encode(layout: Layout, rows: int) -> Bytes:
    """The bytes of every row, end to end."""
    parts: list[_Ragged] = []
    for _, run in groupby(layout, key=lambda segment: isinstance(segment, _Ragged)):
        segments = list(run)
        parts += [segment for segment in segments if isinstance(segment, _Ragged)] or [_fill(segments, rows)]
    while len(parts) > 1:
        # Pairs, so that a byte is moved once for each halving and not once for each part.
        merged = [_interleave(*pair) for pair in zip(parts[::2], parts[1::2], strict=False)]
        parts = merged + parts[2 * len(merged) :]
    return parts[0].data


def _size(layout: Layout) -> Any:
    return sum([len(segment) if isinstance(segment, bytes) else segment.size for segment in layout])


def _fill(layout: Layout, rows: int) -> _Ragged:
    template, columns = bytearray(), []
    for segment in layout:
        if isinstance(segment, bytes):
            template += segment
        elif isinstance(segment, _Words):
            columns.append((len(template), segment))
            template += bytes(segment.size)
    data = np.frombuffer(template * rows, np.uint8)
    for offset, column in columns if rows else ():
        # A whole word is several times quicker to store. It takes along the bytes that follow the column.
        size, words = 1 << (column.size - 1).bit_length(), column.words
        if offset + size > len(template):
            size = column.size
        elif size > column.size:
            words = words | int.from_bytes(template[offset : offset + size], "little")
        cell = f"V{size}" if size.bit_count() > 1 else f"<u{size}"
        cells = np.ndarray(rows, cell, data, offset, (len(template),))
        cells[:] = np.ndarray(rows, cell, words, 0, (words.itemsize,))
    return _Ragged(data, np.broadcast_to(len(template), rows))


def _interleave(first: _Ragged, second: _Ragged) -> _Ragged:
    sizes = np.column_stack([first.size, second.size]).ravel()
    from_first = np.repeat(np.tile([True, False], len(first.size)), sizes)
    data = np.empty(len(from_first), np.uint8)
    data[from_first] = first.data
    data[~from_first] = second.data
    return _Ragged(data, first.size + second.size)


@cache
def _tag(field: int, wire_type: int) -> bytes:
    return _one_varint(field << 3 | wire_type)


def _one_varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _one_varint(value >> 7)


def _varint(values: Ints | int) -> Layout:
    if isinstance(values, int):
        return [_one_varint(values)]
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if low == high:
        return [_one_varint(low)]
    size = len(_one_varint(high if low >= 0 else low))
    if size <= 4:
        return [_spread(values.astype("<u4"), size, last=True)]
    if size <= 8 and low >> 28 == high >> 28:
        # Times of one trace mostly share their upper bits.
        return [_spread(values.astype("<u4") & (1 << 28) - 1, 4, last=False), _one_varint(low >> 28)]
    words = values.astype("<u8")
    if size <= 8:
        return [_spread(words, size, last=True)]
    return [_spread(words & (1 << 56) - 1, 8, last=False), _spread(words >> 56, size - 8, last=True)]


def _spread(words: NDArray[Any], size: int, *, last: bool) -> _Words:
    """Moves each group of seven bits into a byte of its own, by halves, and marks that more follow."""
    for half, upper_bits in ((4, 0x00FFFFFFF0000000), (2, 0x0FFFC0000FFFC000), (1, 0x3F803F803F803F80)):
        if size > half:
            moved = words & (upper_bits & (1 << 8 * words.itemsize) - 1)
            if half > 1:
                moved *= (1 << half) - 1
            words += moved
    if size > last:
        words |= _MORE_BITS & (1 << 8 * (size - last)) - 1
    return _Words(words, size)
