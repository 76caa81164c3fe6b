"""One run, or a comparison of two, as a page that can be attached to a bug.

`outline` says what the page holds, as the blocks of `page`; `writing` turns those into files.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from wavegauge.model import Trace
from wavegauge_viewer.drawing.qt import application
from wavegauge_viewer.reporting.writing import check_request, write_report
from wavegauge_viewer.view.document import document_of
from wavegauge_viewer.view.view_file import read_view, restore_view


def report(
    trace: Trace | Sequence[Trace],
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    notes: str | Sequence[str] = (),
    view: str | os.PathLike[str] | None = None,
    keep_private: bool = False,
) -> None:
    """Writes a report on one trace, or on what changed from a first to a second.

    `path` ends in .html, or in .md for Markdown with a folder of images beside it. `notes` are paragraphs
    of plain text. `view` is a saved view, which is shown with its bookmarks. `keep_private` keeps absolute
    paths, and adds lines of source snapshots, the profiled command line and the profiler's warnings.
    """
    traces = [trace] if isinstance(trace, Trace) else list(trace)
    paragraphs = [notes] if isinstance(notes, str) else list(notes)
    check_request(len(traces), Path(path), paragraphs)
    saved = None if view is None else read_view(view)
    application(headless=True)
    documents = [document_of(each) for each in traces]
    state = None if saved is None else restore_view(saved, documents[0])
    write_report(documents, Path(path), state=state, title=title, notes=paragraphs, keep_private=keep_private)
