"""What is worth knowing and is nothing to change: that there is nothing to gain, or what the trace lacks."""

from collections.abc import Iterator

import numpy as np

from wavegauge.analysis.bound.from_usage import NEAR_PEAK_PERCENT
from wavegauge.analysis.bound.limits import LIMITS
from wavegauge.analysis.bound.verdicts import dispatch_verdicts
from wavegauge.analysis.findings.dispatch_view import DispatchView, FindingText
from wavegauge.analysis.findings.finding import Finding
from wavegauge.analysis.findings.stalls import CounterEvidence
from wavegauge.analysis.findings.study import NOTABLE_SAVING, Study
from wavegauge.analysis.findings.unknowns import unexplained, unknown_slots
from wavegauge.analysis.findings.wasted_work import mean_throughput, throughput_text
from wavegauge.arrays import Floats, sums_by
from wavegauge.hardware.capture_commands import throughput_advice
from wavegauge.model import Trace
from wavegauge.text.wording import capitalised, percent, sentences

_NOTABLE_BLIND = 0.1
_DECODE = (
    "Open the ui_output folder that rocprofv3 decodes, with its wave files: they have the states and stalls."
)
_SEE_CODE = "See which instructions stall with `wavegauge hotspots`, or in the window's Code panel."
_LACKING_FILES = ("code_unreadable", "instructions_unnamed", "wave_file_damaged", "wave_file_missing")


def notes(study: Study, *, found_changes: bool) -> Iterator[Finding]:
    ledger = study.ledger
    ticks = ledger.own_ticks * study.chosen
    blind = ticks * ~ledger.knows_used
    if (from_peak := ledger.slots_from_peak & study.chosen).any():
        weights = ledger.weights * from_peak
        yield _note(study, weights, "unexplained", unknown_slots(DispatchView(ledger, int(weights.argmax()))))
        return
    found = []
    if not found_changes:
        found.append(_nothing_to_gain(study, _of_leading_kernel(study, ticks)))
    if blind.sum() >= _NOTABLE_BLIND * ticks.sum():
        weights = _of_leading_kernel(study, blind)
        view = DispatchView(ledger, int(weights.argmax()))
        told = unexplained(view)
        note = _note(
            study, weights, "unexplained", FindingText(told.title, capitalised(told.evidence), told.advice)
        )
        # Without the GPU's name most rules cannot speak, so their silence means little.
        found.insert(len(found) if view.target else 0, note)
    yield from found


def _of_leading_kernel(study: Study, ticks: Floats) -> Floats:
    found: Floats = ticks * (study.ledger.kernel_row == sums_by(study.ledger.kernel_row, ticks).argmax())
    return found


def _nothing_to_gain(study: Study, weights: Floats) -> Finding:
    ledger, rows = study.ledger, weights > 0
    view, verdicts = DispatchView(ledger, int(weights.argmax())), dispatch_verdicts(study.trace)
    memory, matrix = mean_throughput(study, rows)
    counters = CounterEvidence(ledger)
    means = np.fmax(ledger.mean_waves_per_cu, counters.undiluted_waves_per_cu)
    mean = float(np.average(means[rows], weights=weights[rows]))
    bound, busy = verdicts.name(view.row), min(1, study.busy_ticks / study.gpus / study.judged_ticks)
    is_near_peak = bool(np.fmax(memory, matrix) >= NEAR_PEAK_PERCENT)
    why = sentences(
        study.has_timeline and busy < 1 and f"The GPU is busy {percent(busy)} of the time.",
        f"This kernel has {percent(weights.sum() / study.busy_ticks)} of the kernel time"
        + (f", at {view.of_slots(mean)} ({view.basis})." if np.isfinite(mean + view.slots) else "."),
        throughput_text(study, rows) if is_near_peak or not bound else verdicts.evidence(view.row),
        is_near_peak and "That is near the peak, so more waves would not help.",
    )
    title = "Nothing in this trace points to a change worth making"
    if is_near_peak:
        title = "There is little to gain in this run"
        advice = "Only less work helps: " + (
            "a narrower type, or a smaller problem."
            if matrix > memory
            else "move fewer bytes, with a narrower type or by fusing kernels."
        )
    elif bound:
        title, advice = f"{view.name} is bound by {LIMITS[bound].noun}", LIMITS[bound].remark
    elif study.is_thread_trace:
        title = f"This capture does not say what the waves of {view.name} wait for"
        advice = _how_to_see_waits(study.trace)
    elif np.isnan(memory):
        advice = f"How near the peaks its kernels run is unknown. {throughput_advice(study.trace)}"
    else:
        advice = "Look at what the waves do: cache hits, the access pattern and the instruction mix."
    evidence = sentences(
        f"No change that wavegauge knows would save {percent(NOTABLE_SAVING)} of the time.",
        counters.about(view),
    )
    return _note(study, weights, "used", FindingText(title, why, advice), evidence)


def _how_to_see_waits(trace: Trace) -> str:
    """A decoded folder that is already open needs its missing files, or else a look at its code."""
    lacking = (each.text for code in _LACKING_FILES for each in trace.diagnostics if each.code == code)
    return next(lacking, _SEE_CODE if len(trace.wave_states) else _DECODE)


def _note(study: Study, weights: Floats, cause: str, told: FindingText, evidence: str = "") -> Finding:
    example = study.dispatch_example(weights)
    return Finding(
        kind="note",
        cause=cause,
        fault=None,
        title=told.title,
        site=study.kernel_site(weights),
        why=told.evidence,
        advice=told.advice,
        evidence=evidence,
        basis=DispatchView(study.ledger, example.dispatch).basis,
        example=example,
    )
