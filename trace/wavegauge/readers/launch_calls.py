"""Finds the runtime call behind a kernel or a copy in AMD's traces."""

import numpy as np

from wavegauge.columns import MISSING, Ints
from wavegauge.model import HostCalls
from wavegauge.readers.passes import find_rows


def launching_calls(calls: HostCalls, correlation: Ints) -> Ints:
    """The row of the outermost HIP or HSA call round the call with each id, or MISSING.

    A record names the innermost traced call: an HSA call inside hipLaunchKernel, when both are traced.
    """
    if not len(calls) or not len(correlation):
        return np.full(len(correlation), MISSING)
    rows = find_rows([calls.correlation], [correlation])
    return np.where((rows == MISSING) | (correlation <= 0), MISSING, outermost_calls(calls)[rows])


def outermost_calls(calls: HostCalls) -> Ints:
    """For each HIP or HSA call, the outermost such call of its thread that encloses it; else its own row."""
    outermost = np.arange(len(calls))
    rows = np.flatnonzero(calls.api.where(lambda api: api in ("hip", "hsa")))
    rows = rows[np.lexsort((-calls.end_ticks[rows], calls.start_ticks[rows], calls.thread[rows]))]
    for mine in np.split(rows, np.flatnonzero(np.diff(calls.thread[rows])) + 1):
        ends = calls.end_ticks[mine]
        is_outer = np.append(True, ends[1:] > np.maximum.accumulate(ends)[:-1])[: len(mine)]
        outermost[mine] = mine[is_outer][np.cumsum(is_outer) - 1]
    return outermost
