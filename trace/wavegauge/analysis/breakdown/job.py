"""Gathers the summaries of a job's ranks: from one trace, or from its files, each read by itself."""

import gc
import pickle
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wavegauge.analysis.breakdown import workers
from wavegauge.analysis.breakdown.arrivals import Activity
from wavegauge.analysis.breakdown.matching import Matching, match
from wavegauge.analysis.breakdown.summary import RankSummary, activity, diagnostics_of, summarise
from wavegauge.analysis.breakdown.totals import Grouping
from wavegauge.errors import WavegaugeError
from wavegauge.model import Diagnostic, Trace
from wavegauge.model.diagnostics import merged
from wavegauge.model.focus import Focus, focus_on
from wavegauge.readers.common.merge import Outline, are_one_job, can_be_read_apart
from wavegauge.readers.loading import FoundCapture, find_capture, read_capture
from wavegauge.readers.pytorch.kineto_events import expect_text


@dataclass(frozen=True, eq=False)
class Job:
    ranks: list[RankSummary]
    matching: Matching
    diagnostics: tuple[Diagnostic, ...]


class _Part(NamedTuple):
    """What one file gave."""

    ranks: list[RankSummary]
    activity: Activity
    outline: Outline
    diagnostics: tuple[Diagnostic, ...]
    no_match: str
    """Why the focus picks nothing in it. Empty if it does."""


def job_of_trace(trace: Trace, groupings: tuple[Grouping, ...], limits: dict[str, Any]) -> Job:
    ranks = summarise(focus_on(trace, **limits), groupings)
    return _job(ranks, lambda _: activity(trace), diagnostics_of(trace))


def job_of_path(
    path: Path,
    groupings: tuple[Grouping, ...],
    limits: dict[str, Any],
    scheduler: str | None = None,
    jobs: int | None = None,
    on_progress: Callable[[str], None] | None = None,
) -> Job:
    """Holds one rank's trace in each worker, wherever the folder has a file for each rank."""
    with find_capture(path.absolute() if scheduler else path, on_progress) as found:
        runs = [forms[0] for forms in found.forms]
        # A range counts from the first record of all ranks, which no rank knows alone.
        apart = (len(runs) == 1 or limits.get("time_range") is None) and can_be_read_apart(runs)
        if apart and (not found.archive if scheduler else len(runs) > 1):
            share_bytes = sum(run.sources[0].path.stat().st_size for run in runs) // workers.count(jobs)
            work, inputs = partial(_part, groupings, limits, share_bytes), found.each_run()
            outcomes = (
                workers.on_cluster(work, inputs, scheduler)
                if scheduler
                else workers.locally(work, inputs, jobs)
            )
            with closing(outcomes), tempfile.TemporaryDirectory(prefix="wavegauge-") as folder:
                if job := _gathered(found, outcomes, Path(folder)):
                    return job
        job = job_of_trace(read_capture(found), groupings, limits)
    message = "The cluster was not used, since this input has to be read as a whole."
    return (
        replace(job, diagnostics=(*job.diagnostics, Diagnostic("read_locally", message)))
        if scheduler
        else job
    )


def _part(
    groupings: tuple[Grouping, ...], limits: dict[str, Any], share_bytes: int, found: FoundCapture
) -> _Part:
    expect_text(share_bytes)
    gc.collect(1)  # The last rank's trace and its results refer to each other.
    trace, no_match = read_capture(found), ""
    try:
        focus = focus_on(trace, **limits)
    except WavegaugeError as error:
        focus, no_match = Focus.nothing(trace), str(error)
    return _Part(
        summarise(focus, groupings), activity(trace), Outline.of(trace), diagnostics_of(trace), no_match
    )


def _gathered(found: FoundCapture, outcomes: workers.Outcomes[_Part], folder: Path) -> Job | None:
    """None where the files are not plainly one rank each. Loading them together then settles it."""
    parts: dict[int, _Part] = {}
    failures: dict[int, WavegaugeError] = {}
    seen: set[int | None] = set()
    for position, outcome in outcomes:
        if isinstance(outcome, WavegaugeError):
            failures[position] = outcome
        elif outcome.outline.rank is not None and outcome.outline.rank in seen:
            return None
        else:
            # Only the ranks that came last need theirs, and which those are is not known until the end.
            (folder / str(position)).write_bytes(pickle.dumps(outcome.activity))
            parts[position] = outcome._replace(activity=Activity.build())
            seen.add(outcome.outline.rank)
        found.context.progress(f"Summarising ranks: {len(parts) + len(failures):,} of {len(found.forms):,}")
    if not parts:
        raise failures[min(failures)]
    order = sorted(parts, key=lambda position: (parts[position].outline.rank or 0, position))
    if len(parts) > 1 and not are_one_job([parts[position].outline for position in order]):
        return None
    if all(part.no_match for part in parts.values()):
        raise WavegaugeError(parts[order[0]].no_match)
    ranks = [(position, rank) for position in order for rank in parts[position].ranks]
    summaries = [
        replace(rank, label=rank.label or f"process {n}") if len(ranks) > 1 else rank
        for n, (_, rank) in enumerate(ranks)
    ]
    notes = [note for position in order for note in parts[position].diagnostics]
    told = found.notes_of_runs(notes, {position: str(error) for position, error in failures.items()})
    return _job(summaries, lambda n: pickle.loads((folder / str(ranks[n][0])).read_bytes()), told)


def _job(
    ranks: list[RankSummary], activity_of: Callable[[int], Activity], notes: tuple[Diagnostic, ...]
) -> Job:
    arrivals = [each.arrivals if each.has_times else each.arrivals.take(slice(0)) for each in ranks]
    matching = match(arrivals, [each.number for each in ranks], activity_of)
    return Job(ranks, matching, merged((*notes, *matching.diagnostics)))
