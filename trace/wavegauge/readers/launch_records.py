"""What the tracers of the HIP and CUDA runtimes have in common: launch calls and launch sizes."""

import re
from collections.abc import Sequence

import numpy as np

from wavegauge.columns import MISSING, Bools, Ints, Labels
from wavegauge.host_calls import outermost
from wavegauge.model import HostCalls
from wavegauge.readers.passes import find_rows

_APIS = {"hip": "hip", "hsa": "hsa", "cuda": "cuda", "cu[A-Z]": "cuda_driver"}


def api_of(names: Labels) -> Labels:
    apis = (
        next((api for start, api in _APIS.items() if re.match(f"_*{start}", name)), "")
        for name in names.names
    )
    return Labels.coded(names.codes, apis)


def launching_calls(calls: HostCalls, correlation: Ints, process: Ints | None = None) -> Ints:
    """The outermost call that has each correlation id, which counts within a process; or MISSING."""
    if process is None:
        rows = find_rows([calls.correlation], [correlation])
    else:
        rows = find_rows([calls.process, calls.correlation], [process, correlation])
    return np.where(correlation > 0, pick(outermost(calls), rows), MISSING)


def pick(values: Ints, rows: Ints) -> Ints:
    """`values[rows]`, with MISSING where the row is."""
    return np.append(values, MISSING)[rows]


def counts_work_items(calls: HostCalls, launch: Ints) -> Bools:
    """HIP's extended module launches give their grid in work-items, and all others in workgroups."""
    extended = calls.name.where(re.compile("hip(Ext|Hcc)ModuleLaunchKernel").match)
    return np.append(extended, False)[launch]


def launch_sizes(grid: Sequence[Ints], block: Sequence[Ints], in_work_items: Bools | bool) -> dict[str, Ints]:
    """The columns `workgroups` and `workgroup_size`, from three axes of each."""
    groups = [np.where(in_work_items, -(-g // np.maximum(b, 1)), g) for g, b in zip(grid, block, strict=True)]
    return {"workgroups": _volume(groups, 2**62), "workgroup_size": _volume(block, 2**30)}


def _volume(axes: Sequence[Ints], limit: int) -> Ints:
    plausible = (np.min(axes, axis=0) > 0) & (np.prod(axes, axis=0, dtype=np.float64) < limit)
    return np.where(plausible, np.prod(axes, axis=0), MISSING)


def device_rows(device_ids: Ints, wanted_ids: Ints) -> Ints:
    """The position of each wanted id among `device_ids`, or MISSING."""
    return find_rows([device_ids], [wanted_ids])
