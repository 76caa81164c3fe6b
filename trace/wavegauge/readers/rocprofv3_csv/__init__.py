"""rocprofv3's CSV output: a file for each kind of record, and a folder for each counter pass."""

from collections.abc import Iterable, Sequence

from wavegauge.readers.rocprofiler_sdk.runs import group_runs
from wavegauge.readers.rocprofv3_csv.files import find_processes
from wavegauge.readers.source import Run, Source


def find(sources: Sequence[Source]) -> Iterable[Run]:
    return group_runs("rocprofv3-csv", find_processes(sources))
