"""Opens a capture as a document, from the cache where it can."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from wavegauge.arrays.compiled import expect
from wavegauge.index.cache import entry_for, fetch, store
from wavegauge.index.trace_index import TraceIndex
from wavegauge.model import Trace
from wavegauge.readers.loading import find_capture, read_capture
from wavegauge_viewer.view.document import Document


def open_document(
    path: Path,
    corrections: Callable[[Trace], Trace],
    metrics_file: Path | None = None,
    on_progress: Callable[[str], None] | None = None,
    *,
    timeline_first: bool = False,
    while_indexing: Callable[[], object] = lambda: None,
) -> Document:
    """Opens a capture, from the cache if it is there. If not, `keep_for_next_time` puts it there.

    `timeline_first` leaves out many waves or instruction records, for a second call to read.
    `while_indexing` may be called on this thread, while others build the index.
    """
    with find_capture(path, on_progress) as found:
        found.context.timeline_first = timeline_first
        entry = entry_for(path, found.inputs)
        kept = fetch(entry)
        expect(len(kept.trace.waves) if kept else 0)
        trace = kept.trace if kept else read_capture(found)
    on_progress = on_progress or (lambda _: None)
    corrected = corrections(trace)
    if kept and corrected is trace:
        index = kept
    else:
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(TraceIndex.of, corrected, on_progress)
            while_indexing()
            index = coming.result()
    on_progress("Finding the gaps")
    document = Document(index, metrics_file)
    document.is_on_disk = kept is not None
    if kept is None and corrected is trace and not trace.is_pending:
        document.keep_for_next_time = partial(store, entry, index)
    return document
