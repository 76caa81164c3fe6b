"""Gets traces into the window, off the UI thread."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QFileDialog, QInputDialog, QWidget

from wavegauge.analysis.overrides import override
from wavegauge.arrays.compiled import load_in_background
from wavegauge.errors import SeveralRunsError
from wavegauge.index.trace_index import TraceIndex
from wavegauge.model import Trace, gpus
from wavegauge_viewer.drawing.first_view import first_view
from wavegauge_viewer.drawing.lane_set import LaneSet
from wavegauge_viewer.session.jobs import Progress
from wavegauge_viewer.session.loading import open_document
from wavegauge_viewer.session.session import Session
from wavegauge_viewer.session.settings import Settings
from wavegauge_viewer.startup.examples import Example
from wavegauge_viewer.view.aligned_runs import AlignedRuns
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import Selection, ViewState
from wavegauge_viewer.view.view_file import SavedView, read_view, restore_view

_Read = Callable[[Progress], list[Document] | SeveralRunsError]
_FROM_A_FILE = "Described in a file…"
_RANGE_ELSEWHERE = "The view's range is not in this trace, so all of the trace is shown."


class Opening:
    def __init__(self, window: QWidget, session: Session, settings: Settings) -> None:
        self._window, self._session, self._settings = window, session, settings
        self.paths: list[Path] = []
        """Of the runs that came from files, in order."""
        self.corrections: Callable[[Trace], Trace] = lambda trace: trace
        self.flags: list[str] = []
        """The flags with which `shot` would make the same corrections."""
        self.metrics_file: Path | None = None
        self.source = ""
        """What is open, as a path or an example's name."""
        session.changed.connect(self._keep_bookmarks)

    def ask_for_file(self, *, add: bool = False) -> None:
        names, _ = QFileDialog.getOpenFileNames(self._window, "Open a capture", self._near)
        if names:
            self.open_paths([*(self.paths if add else []), *map(Path, names)])

    def ask_for_folder(self, *, add: bool = False) -> None:
        if name := QFileDialog.getExistingDirectory(self._window, "Open a capture's folder", self._near):
            self.open_paths([*(self.paths if add else []), Path(name)])

    @property
    def _near(self) -> str:
        return str(self.paths[0].parent) if self.paths else ""

    def open_paths(self, paths: Sequence[Path], view: SavedView | ViewState | None = None) -> None:
        paths = list(paths)
        if not set(paths) & set(self.paths) and self._session.lane_set:
            # Corrections were made for the trace that was open.
            self.corrections, self.flags = lambda trace: trace, []
        corrections = self.corrections

        def read(progress: Progress) -> list[Document] | SeveralRunsError:
            try:
                return [
                    open_document(path, corrections, self.metrics_file, progress, timeline_first=True)
                    for path in paths
                ]
            except SeveralRunsError as error:
                return error

        self._open(read, paths, str(paths[0].resolve()), view)

    def open_example(self, example: Example) -> None:
        self.corrections, self.flags = lambda trace: trace, []
        self._open(lambda progress: self._documents(example.traces(), progress), [], example.name, None)

    def reload(self) -> None:
        if self.paths:
            self.open_paths(self.paths, replace(self._session.state, selection=None, marked_code=None))
        else:
            self._session.told.emit("An example has no file to read again.")

    def close(self) -> None:
        self.paths, self.corrections, self.flags = [], lambda trace: trace, []
        self._session.open(None, ViewState(theme=self._session.state.theme))

    def ask_for_gpu(self) -> None:
        names, trace = [*gpus.products(), _FROM_A_FILE], self._session.document.trace
        likely = "H100" if any(device.vendor == "NVIDIA" for device in trace.devices) else "MI300X"
        gpu, accepted = QInputDialog.getItem(
            self._window, "Name the GPU", "This trace ran on:", names, names.index(likely), True
        )
        if accepted and gpu == _FROM_A_FILE:
            gpu, _ = QFileDialog.getOpenFileName(self._window, "GPU description", self._near, "TOML (*.toml)")
        if accepted and gpu:
            self.name_gpu(gpu)

    def name_gpu(self, gpu: str) -> None:
        gpus.find_gpu(gpu)
        earlier, traces = self.corrections, [document.trace for document in self._session.runs.documents]
        self.corrections = lambda trace: override(earlier(trace), gpu=gpu)
        self.flags = [*self.flags, "--gpu", gpu]
        named = (override(trace, gpu=gpu) for trace in traces)
        self._reopen(lambda progress: self._documents(named, progress), self._session.state)

    def show_beside(self, document: Document, row: int, trace: Trace) -> None:
        """Puts a simulated dispatch under the run that it was made from."""
        if self._session.lane_set is None or document not in self._session.runs.documents:
            return
        run = self._session.runs.documents.index(document)
        self.paths, selection = self.paths[run : run + 1], Selection("dispatches", 0, row)
        state = replace(
            self._session.state, selection=selection, marked_code=None, align_on=document.anchor_of(row)
        )
        state = replace(state, open_units=frozenset())  # They would push the result out of sight.
        self._reopen(lambda progress: [document, *self._documents([trace], progress)], state, frame=True)

    def align_on_selection(self) -> None:
        session, selection = self._session, self._session.state.selection
        if len(session.runs.documents) < 2 or not selection or selection.kind != "dispatches":
            session.told.emit("Open two runs, and select the dispatch to align them on.")
            return
        documents = list(session.runs.documents)
        state = replace(session.state, align_on=session.document.anchor_of(selection.row))
        self._reopen(lambda _: documents, state, frame=True)

    def ask_for_view(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self._window, "Open a view", self._near, "Views (*.json)")
        if name:
            self.open_view(Path(name))

    def open_view(self, path: Path) -> None:
        documents, marks = list(self._session.runs.documents), self._session.state.bookmarks
        saved = read_view(path)
        state = restore_view(saved, documents[0])
        news = _RANGE_ELSEWHERE if saved.state.range_ticks and not state.range_ticks else ""
        state = replace(state, bookmarks=tuple(dict.fromkeys(marks + state.bookmarks)))
        self._open(lambda _: documents, self.paths, self.source, state, news=news)

    def _documents(self, traces: Iterable[Trace], progress: Progress) -> list[Document]:
        return [Document(TraceIndex.of(trace, progress), self.metrics_file) for trace in traces]

    def _reopen(self, read: _Read, state: ViewState, *, frame: bool = False) -> None:
        self._open(read, self.paths, self.source, state, frame=frame)

    def _open(
        self,
        read: _Read,
        paths: list[Path],
        source: str,
        view: SavedView | ViewState | None,
        *,
        frame: bool = False,
        news: str = "",
    ) -> None:
        fresh = ViewState(theme=self._session.state.theme, bookmarks=self._settings.bookmarks(source))
        fresh = replace(fresh, show_causes=not paths)  # Examples are there to show what it can do.

        def work(progress: Progress) -> tuple[LaneSet, ViewState] | SeveralRunsError:
            progress("Opening")
            documents = read(progress)
            if isinstance(documents, SeveralRunsError):
                return documents
            state = restore_view(view, documents[0]) if isinstance(view, SavedView) else view or fresh
            state = replace(state, bookmarks=tuple(dict.fromkeys(fresh.bookmarks + state.bookmarks)))
            progress("Preparing to draw")
            lane_set = LaneSet(AlignedRuns(documents, state.align_on))
            if frame and state.selection:
                state = replace(state, range_ticks=lane_set.runs.framing_selection(state.selection))
            if view is None:
                state = first_view(lane_set, state)
            lane_set.prepare(state)
            if paths:
                self._settings.add_recent(paths)
            return lane_set, state

        def done(result: tuple[LaneSet, ViewState] | SeveralRunsError) -> None:
            if isinstance(result, SeveralRunsError):
                self._ask_which(result, paths)
                return
            self.paths, self.source = paths, source
            load_in_background()
            self._session.open(*result)
            if news:
                self._session.told.emit(news)
            if result[1].bookmarks != fresh.bookmarks:
                self._settings.keep_bookmarks(source, result[1].bookmarks)
            self._read_the_rest(is_fresh=view is None and self._session.state == result[1])

        self._session.jobs.start("open", work, done)

    def _read_the_rest(self, *, is_fresh: bool) -> None:
        """Adds what opening left out to show the timeline sooner. The view stays where the user has it."""
        session, paths, corrections = self._session, self.paths, self.corrections
        documents, state = list(session.runs.documents), session.state
        pending = [run for run, _ in enumerate(paths) if documents[run].trace.is_pending]

        def work(progress: Progress) -> LaneSet:
            for run in pending:
                documents[run] = open_document(paths[run], corrections, self.metrics_file, progress)
            lane_set = LaneSet(AlignedRuns(documents, state.align_on))
            lane_set.prepare(state)
            return lane_set

        def done(lane_set: LaneSet) -> None:
            is_untouched = is_fresh and session.state == state
            session.open(lane_set, first_view(lane_set, state) if is_untouched else session.state)

        if pending:
            session.jobs.start("open", work, done)

    def _ask_which(self, error: SeveralRunsError, paths: list[Path]) -> None:
        choices = {f"{path.relative_to(error.folder)}  ({kind})": path for path, kind in error.choices}
        prompt = "This folder holds separate runs. Open:"
        label, accepted = QInputDialog.getItem(self._window, "Choose a run", prompt, list(choices), 0, False)
        if accepted:
            self.open_paths([choices[label] if path == error.folder else path for path in paths])

    def _keep_bookmarks(self, before: ViewState) -> None:
        if before.bookmarks != self._session.state.bookmarks:
            self._settings.keep_bookmarks(self.source, self._session.state.bookmarks)
