"""Looks up many rising keys at once, by walking on from the last one."""

import numpy as np

from wavegauge.arrays.columns import Ints
from wavegauge.arrays.compiled import compiled

_STRIDE = 32


def _count_in_numpy(values: Ints, keys: Ints) -> Ints:
    return np.searchsorted(values, keys, "right")


@compiled(stand_in=_count_in_numpy)
def count_up_to(values: Ints, keys: Ints) -> Ints:
    """For each key, how many values are at most that. Both are sorted."""
    counts, at = np.empty(len(keys), np.int64), 0
    for row in range(len(keys)):
        while at + _STRIDE < len(values) and values[at + _STRIDE] <= keys[row]:
            at += _STRIDE
        while at < len(values) and values[at] <= keys[row]:
            at += 1
        counts[row] = at
    return counts
