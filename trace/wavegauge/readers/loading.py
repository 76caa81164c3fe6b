"""From a path to a trace: find the runs there, by content, and read the one that is meant."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from wavegauge.errors import SeveralRunsError, WavegaugeError
from wavegauge.model import Trace
from wavegauge.readers.registry import readers
from wavegauge.readers.source import Context, Run, Source
from wavegauge.tidy import tidy


def load(path: str | os.PathLike[str], *, on_progress: Callable[[str], None] | None = None) -> Trace:
    """Reads a capture from a file, or from a folder above it.

    `on_progress` is told each step, and may cancel by raising.
    """
    path = Path(path)
    if not path.exists():
        raise WavegaugeError(f"{path} does not exist")
    files = path.rglob("*") if path.is_dir() else path.parent.iterdir()
    runs = _find_runs([Source(file) for file in sorted(files) if file.is_file()])
    if path.is_file():
        runs = [run for run in runs if any(source.path == path for source in run.sources)]
    if not runs:
        raise WavegaugeError(f"{path} holds no trace that wavegauge can read")
    if len(runs) > 1:
        raise SeveralRunsError(path, [(run.path, run.format) for run in runs])
    context = Context(on_progress)
    trace = runs[0].read(context)
    diagnostics = (*trace.diagnostics, *context.diagnostics)
    return tidy(replace(trace, format=runs[0].format, name=path.resolve().name, diagnostics=diagnostics))


def _find_runs(sources: list[Source]) -> list[Run]:
    runs: dict[object, Run] = {}
    for reader in readers():
        for run in reader.find(sources):
            runs.setdefault(run.stem or id(run), run)
            claimed = set(run.sources)
            sources = [source for source in sources if source not in claimed]
    return list(runs.values())
