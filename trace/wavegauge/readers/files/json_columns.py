"""Scans plain JSON records straight into integers, since a Python object for each costs most of a load.

It is only a shortcut: text that holds anything out of the ordinary is refused, and left to the full decoder.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from wavegauge.arrays import MISSING, Ints
from wavegauge.arrays.compiled import compiled

NO_NUMBER = 2**62
"""Stands for an absent value of the kind THOUSANDTHS."""
_KEY_PLACES, _TEXT_PLACES = 1 << 9, 1 << 17
_MOST_TEXTS = _TEXT_PLACES // 2
_ROOMY_ROWS = 1 << 15
"""There is always room for this many more. A longer list may be refused."""
_HASH_START, _HASH_FACTOR = 0x4BF29CE484222325, 0x100000001B3
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _POINT, _SPACE, _ZERO, _NINE = b'"\\,:-. 09'
_OPEN, _CLOSE, _TAB, _RETURN = b"{}\t\r"


class Kind(IntEnum):
    """What a key holds. The last three give a position in `texts`, which is 0 where the key is absent."""

    OBJECT = 0
    INTEGER = 1
    THOUSANDTHS = 2
    """A number with up to three decimals, times 1,000."""
    STRING = 3
    SCALAR = 4
    ANY = 5


class ColumnScanner:
    """Gathers a row for each record and a column for each of `keys`: (depth, name), from depth 1."""

    def __init__(self, keys: Mapping[tuple[int, str], Kind]) -> None:
        self._kinds = np.array(list(keys.values()), np.int64)
        absent = {Kind.INTEGER: MISSING, Kind.THOUSANDTHS: NO_NUMBER}
        self._absent = np.array([absent.get(kind, 0) for kind in keys.values()], np.int64)
        self._keys = np.full((_KEY_PLACES, 2), MISSING, np.int64)
        for column, (depth, name) in enumerate(keys):
            code = depth
            for byte in name.encode():
                code = (code ^ byte) * _HASH_FACTOR % 2**64
            place = (code >> 20) % _KEY_PLACES
            while self._keys[place, 1] != MISSING:
                place = (place + 1) % _KEY_PLACES
            self._keys[place] = code - 2**64 * (code >> 63), column
        self._known = np.zeros((_TEXT_PLACES, 2), np.int64)
        self._spans = np.empty((_MOST_TEXTS, 2), np.int64)
        self._rows, self._count = np.empty((2 * _ROOMY_ROWS, len(keys)), np.int64), 0
        self.texts = [b""]
        """Each distinct value as it was written. Values are told apart by a hash of 64 bits."""
        self.values: list[Any] = [None]
        """The same, decoded."""

    @property
    def is_crowded(self) -> bool:
        """Whether it is time to call `taken`."""
        return self._count > _ROOMY_ROWS or len(self.texts) > _MOST_TEXTS // 2

    def scan(self, text: bytes) -> bool:
        """Takes all records of a list, or none. After none, call `taken` before the next."""
        data = b"".join((memoryview(text)[1:-1], b"\0"))
        rows = self._rows[self._count :]
        tables = (self._keys, self._kinds, self._absent, self._known, self._spans)
        count, texts = _scan(np.frombuffer(data, np.uint8), rows, *tables, len(self.texts))
        if count == MISSING:
            return False
        new = [data[start:end] for start, end in self._spans[len(self.texts) : texts].tolist()]
        try:
            self.values += [msgspec.json.decode(each) for each in new]
        except ValueError:
            return False
        self.texts += new
        self._count += count
        return True

    def taken(self) -> tuple[Ints, list[bytes], list[Any]]:
        """Gives the rows so far, which hold until the next scan, with their `texts` and `values`."""
        found = (self._rows[: self._count], self.texts, self.values)
        self._count, self.texts, self.values = 0, [b""], [None]
        self._known.fill(0)
        return found


@compiled(bounds_check=True)
def _scan(  # noqa: C901 (Calls that pass arrays would halve its speed.)
    data: NDArray[np.uint8],
    rows: Ints,
    keys: Ints,
    kinds: Ints,
    absent: Ints,
    known: Ints,
    spans: Ints,
    texts: int,
) -> tuple[int, int]:
    """Returns the numbers of rows and texts, or MISSING. `data` ends in a zero, which stops every loop."""
    # An unsigned index spares Numba its test for a negative one.
    refused, at, row, depth, after_value, after_comma = (MISSING, 0), 0, -1, 0, False, False
    while at < len(data) - 1:
        byte = data[np.uint64(at)]
        at += 1
        if byte == _SPACE or (byte >= _TAB and byte <= _RETURN):
            continue
        if byte == _COMMA and after_value:
            after_value, after_comma = False, True
            continue
        if byte == _CLOSE and depth and not after_comma:
            depth, after_value = depth - 1, True
            continue
        if after_value or byte != (_QUOTE if depth else _OPEN):
            return refused
        after_comma = False
        if not depth:
            row, depth = row + 1, 1
            if row == len(rows):
                return refused
            for column in range(len(absent)):
                rows[row, column] = absent[column]
            continue

        code = depth
        byte = data[np.uint64(at)]
        while byte != _QUOTE and byte >= _SPACE and byte != _BACKSLASH:
            code = (code ^ byte) * _HASH_FACTOR
            at += 1
            byte = data[np.uint64(at)]
        if byte != _QUOTE or data[at + 1] != _COLON:
            return refused
        at += 2
        while data[np.uint64(at)] == _SPACE:
            at += 1
        place = (code >> 20) & (_KEY_PLACES - 1)
        while keys[place, 1] != MISSING and keys[place, 0] != code:
            place = (place + 1) & (_KEY_PLACES - 1)
        column = keys[place, 1]
        kind = MISSING if column == MISSING else kinds[column]
        byte, start = data[np.uint64(at)], at

        if kind == Kind.OBJECT:
            if byte != _OPEN:
                return refused
            at, depth = at + 1, depth + 1
            continue
        after_value = True
        if kind == Kind.INTEGER or kind == Kind.THOUSANDTHS:
            sign, number = 1, 0
            if byte == _MINUS:
                sign, start, at = -1, at + 1, at + 1
            byte = data[np.uint64(at)]
            while byte >= _ZERO and byte <= _NINE:
                number = number * 10 + (byte - _ZERO)
                at += 1
                byte = data[np.uint64(at)]
            if not 0 < at - start <= 18 or (kind == Kind.THOUSANDTHS and number >= NO_NUMBER // 1000):
                return refused
            if kind == Kind.THOUSANDTHS:
                at += byte == _POINT
                for _ in range(3):
                    number *= 10
                    if data[np.uint64(at)] >= _ZERO and data[np.uint64(at)] <= _NINE:
                        number += data[np.uint64(at)] - _ZERO
                        at += 1
            rows[row, column] = sign * number
            continue

        if byte != _QUOTE and (kind == Kind.STRING or (kind == Kind.SCALAR and byte > _NINE)):
            return refused
        level = 0  # Setting the bit of a space turns square brackets into braces.
        while True:
            byte = data[np.uint64(at)]
            if byte == _QUOTE:
                at += 1
                byte = data[np.uint64(at)]
                while byte != _QUOTE:
                    if byte == _BACKSLASH:
                        at += 1
                        byte = data[np.uint64(at)]
                    if byte < _SPACE:
                        return refused
                    at += 1
                    byte = data[np.uint64(at)]
            elif byte | _SPACE == _OPEN:
                level += 1
            elif not level and (byte == _COMMA or byte | _SPACE == _CLOSE or byte <= _SPACE):
                break
            elif byte | _SPACE == _CLOSE:
                level -= 1
            elif not byte:
                return refused
            at += 1
        if at == start:
            return refused
        if column == MISSING:
            continue
        code = _HASH_START
        for position in range(start, at):
            code = (code ^ data[np.uint64(position)]) * _HASH_FACTOR
        place = (code ^ (code >> 32)) & (_TEXT_PLACES - 1)
        while known[place, 1] and known[place, 0] != code:
            place = (place + 1) & (_TEXT_PLACES - 1)
        if not known[place, 1]:
            if texts == len(spans):
                return refused
            known[place, 0], known[place, 1], spans[texts, 0], spans[texts, 1] = code, texts, start, at
            texts += 1
        rows[row, column] = known[place, 1]
    return (row + 1, texts) if after_value and not depth else refused
