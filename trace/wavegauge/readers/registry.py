"""The formats, in the order in which they may claim a folder's files.

A reader is a module with `find(sources: Sequence[Source]) -> Iterable[Run]`. It is given the files that
no earlier reader has claimed. Where one run comes in several forms, the earlier reader's form is read.
"""

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

_READERS = (
    "thread_trace",
    "sqtt",
    "rgp",
    "plain_tables",
    "rocprof_compute",
    "rocpd",
    "rocprofv3_json",
    "rocprofv3_csv",
    "rocprof_v1",
    "rocprofv2",
    "kineto",
    "rpd",
    "nsys_sqlite",
    "rocprof_compute_db",
    "l2_table",
    "packet_log",
)


def readers() -> Iterator[ModuleType]:
    return (import_module(f"wavegauge.readers.{name}") for name in _READERS)
