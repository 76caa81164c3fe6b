"""A replay of measured dispatches, with or without changes, beside the measurement."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavegauge.analysis.dispatch_ceilings import ceilings
from wavegauge.arrays import MISSING, Bools, Ints
from wavegauge.errors import WavegaugeError
from wavegauge.hardware.ceiling import LIMITERS
from wavegauge.model import Dispatches, Trace, known
from wavegauge.model.ranges import parse_ticks
from wavegauge.text.kernel_names import matching_kernels
from wavegauge.text.times import format_ticks, time_keys
from wavegauge.text.wording import counted
from wavegauge_sampler.simulator import tracing
from wavegauge_sampler.simulator.figures import Figures, comparable_waves, curve_error, figures_of
from wavegauge_sampler.simulator.machine import traced_machine, whole_machine
from wavegauge_sampler.simulator.measured import ReplayInputs, measure, whole_waves
from wavegauge_sampler.simulator.replay import RESOURCES, Changes, Replay, replay
from wavegauge_sampler.simulator.settings import checked, known_keys

CHANGEABLE = Changes.__struct_fields__
_OVERRUN = 1.1
_SAME_LIFETIME = (
    "Every wave is assumed to live as long as it did in the measurement. Real waves slow one another down, "
    "so a gain from more resident waves is an upper bound: a kernel that is bound by memory or arithmetic "
    "may gain nothing. Spills and other changes to the code are not modelled."
)
_MEASURED_LIFETIME = (
    "Every wave lives as long as it did in the measurement; when and where it runs is simulated."
)


@dataclass(frozen=True, eq=False)
class WhatIfColumn:
    """One column of the comparison."""

    figures: Figures
    ceiling_waves: Ints
    limiter: Ints


@dataclass(frozen=True, eq=False)
class WhatIf:
    trace: Trace
    """The simulated run, with the changes if there are any."""
    changes: dict[str, int | str]
    assumptions: tuple[str, ...]
    dispatches: Dispatches
    """The measured rows."""
    sides: dict[str, WhatIfColumn]
    """measured, replayed and, if there are changes, changed."""
    chosen: Bools
    curve_error: float | None
    """Of the unchanged replay: how far the model itself is off for this trace."""

    @property
    def figures(self) -> list[dict[str, Any]]:
        table = self.dispatches
        columns = {name: self._json_rows(side) for name, side in self.sides.items()}
        return [
            {"dispatch": known(table.id[row]), "kernel": table.kernel[row], "changed": None}
            | {name: rows[row] for name, rows in columns.items()}
            for row in range(len(table))
        ]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Totals over the changed dispatches, as text. Waves count where the measurement has them."""
        unit = self.trace.devices[0].unit
        labels = ["Duration", "Waves", f"Mean waves per {unit}", "Ceiling", "Limiter"]
        if self.sides["measured"].figures.waves.all():
            labels[0] = "First wave to last"
        if len(self.dispatches) > 1:
            durations = f"Durations of {counted(int(self.chosen.sum()), 'dispatch')}"
            labels = ["First start to last end", durations, *labels[1:]]
        cells = [self._cells(side)[-len(labels) :] for side in self.sides.values()]
        return ["", *map(str.capitalize, self.sides)], [list(row) for row in zip(labels, *cells, strict=True)]

    def _cells(self, side: WhatIfColumn) -> list[str]:
        figures, mine, unit = side.figures, self.chosen, self.trace.time_unit
        recorded = mine & (self.sides["measured"].figures.waves > 0)
        traced = (recorded if recorded.any() else mine) & (figures.waves > 0)
        area = max(1, figures.span_ticks[traced].sum()) * figures.units
        limits = sorted(set(side.ceiling_waves[mine].tolist()) - {MISSING})
        limiters = [LIMITERS[code] for code in np.unique(side.limiter[mine]) if code != MISSING]
        return [
            format_ticks(figures.whole_span_ticks, unit),
            format_ticks(figures.span_ticks[mine].sum(), unit),
            f"{figures.waves[traced].sum():,}" if traced.any() else "not recorded",
            f"{figures.wave_ticks[traced].sum() / area:.1f}" if traced.any() else "not recorded",
            " to ".join(map(str, dict.fromkeys(limits[:1] + limits[-1:]))) or "unknown",
            ", ".join(limiters) or "unknown",
        ]

    def _json_rows(self, side: WhatIfColumn) -> list[dict[str, Any]]:
        figures = side.figures
        measures = (figures.span_ticks, figures.waves, figures.mean_waves_per_cu)
        columns = (*measures, side.ceiling_waves, side.limiter)
        return [
            time_keys(self.trace.time_unit, span=span)
            | {
                "waves": waves or None,
                "mean_waves_per_cu": mean if waves else None,
                "ceiling_waves_per_cu": known(ceiling),
                "limiter": None if limiter == MISSING else LIMITERS[limiter],
            }
            for span, waves, mean, ceiling, limiter in zip(*(c.tolist() for c in columns), strict=True)
        ]


def what_if(trace: Trace, row: int, changes: Mapping[str, object]) -> WhatIf:
    """Replays one dispatch alone. `changes` has keys of `CHANGEABLE`, and numbers or their text."""
    return _compare(trace, np.array([row]), changes, None, ())


def current_values(trace: Trace, row: int) -> dict[str, int | str | None]:
    """Returns what `what_if` starts from; None where the trace does not say."""
    table, device = trace.dispatches, trace.devices[trace.dispatches.device[row]]
    table = table.with_columns(vgprs=ceilings(trace).vgprs)
    numbers = {key: known(getattr(table, key)[row]) for key in CHANGEABLE if key != "gpu"}
    return {**numbers, "gpu": device.name or device.target or None}


def replay_like(
    trace: Trace, changes: Mapping[str, object], *, dispatch: int | None = None, kernel: str | None = None
) -> WhatIf:
    """Replays the first GPU's dispatches, or the one with that id. `kernel` limits the changes to it."""
    table = trace.dispatches
    rows = np.arange(len(table)) if dispatch is None else np.flatnonzero(table.id == dispatch)[:1]
    if not len(rows):
        raise WavegaugeError(
            f"the trace has no dispatch{'es' if dispatch is None else f' {dispatch}'} to replay"
        )
    mine = rows[table.device[rows] == table.device[rows[0]]]
    note = f"Only the first GPU is replayed, which leaves out {counted(len(rows) - len(mine), 'dispatch')}."
    return _compare(trace, mine, changes, kernel, (note,) if len(mine) < len(rows) else ())


def _compare(
    trace: Trace, rows: Ints, settings: Mapping[str, object], kernel: str | None, notes: tuple[str, ...]
) -> WhatIf:
    settings = known_keys(settings, (*CHANGEABLE, "sample_period"))
    period = settings.pop("sample_period", None)
    changes = checked(settings, Changes)
    if not trace.has_times:
        raise WavegaugeError(
            "the trace has no times, so wave lifetimes are unknown: write a scenario instead"
        )
    waves, index = whole_waves(trace, rows), int(trace.dispatches.device[rows[0]])
    if len(waves):
        machine = traced_machine(trace, index)
    else:
        machine = whole_machine(trace.devices[index], trace.time_unit, trace.clock_hz)
    measured = measure(trace, rows, waves, machine)
    chosen = _chosen(measured.dispatches, kernel)
    waves = comparable_waves(trace, waves)
    result = replay(measured, machine, Changes(), chosen)
    as_measured = figures_of(trace, measured.rows, waves, machine.shown_units)
    sides = {"measured": _side(trace, measured.rows, as_measured), "replayed": _replayed_side(result)}
    error = curve_error(waves, result.trace.waves) if as_measured.waves.all() else None
    if changes.given():
        result = replay(measured, machine, changes, chosen)
        sides["changed"] = _replayed_side(result)
    assumptions = (
        *((_SAME_LIFETIME,) if changes.given() else (_MEASURED_LIFETIME,) if len(waves) else ()),
        *_change_notes(changes, measured, sized=bool(machine.device.cus)),
        *measured.assumptions,
        *_overrun_notes(as_measured, sides["replayed"].figures),
        *result.machine.assumptions,
        *(("The idle time between dispatches is kept as measured.",) if len(measured.rows) > 1 else ()),
        *notes,
    )
    simulated = result.trace
    if len(rows) == 1 and len(waves):
        simulated = _with_margins(simulated, measured.dispatches, as_measured)
    if period is not None:
        simulated = tracing.sampled(simulated, result.machine, parse_ticks(str(period), simulated))
    label = ", ".join(f"{key}={value}" for key, value in changes.given().items()) or "replayed"
    simulated = replace(tracing.finished(simulated, assumptions), name=f"{trace.name} ({label})")
    return WhatIf(simulated, changes.given(), assumptions, measured.dispatches, sides, chosen, error)


def _with_margins(simulated: Trace, measured: Dispatches, of_waves: Figures) -> Trace:
    """Keeps the time that one dispatch took before its first wave and after its last, as its bar does."""
    before = np.maximum(of_waves.start_ticks - measured.start_ticks, 0)
    after = np.maximum(measured.end_ticks - of_waves.end_ticks, 0)
    starts, ends = tracing.dispatch_extents(simulated.dispatches, simulated.waves)
    table = simulated.dispatches.with_columns(start_ticks=starts - before, end_ticks=ends + after)
    return replace(simulated, dispatches=table)


def _chosen(table: Dispatches, kernel: str | None) -> Bools:
    if kernel is None:
        return np.ones(len(table), np.bool_)
    present = np.unique(table.kernel.codes)
    matches = matching_kernels(tuple(table.kernel.names[code] for code in present), kernel)
    return np.isin(table.kernel.codes, present[matches])


def _side(trace: Trace, rows: Ints, figures: Figures) -> WhatIfColumn:
    found = ceilings(trace)
    waves, limiter = (np.where(found.known, v, MISSING)[rows] for v in (found.waves_per_cu, found.limiter))
    return WhatIfColumn(figures, waves, limiter)


def _replayed_side(result: Replay) -> WhatIfColumn:
    trace = result.trace
    rows = np.arange(len(trace.dispatches))
    side = _side(trace, rows, figures_of(trace, rows, trace.waves, result.machine.shown_units))
    return replace(side, ceiling_waves=result.ceiling_waves)


def _overrun_notes(measured: Figures, replayed: Figures) -> list[str]:
    """Warns of launches that the model finds too slow, which a fitted lifetime cannot make up for."""
    late = (measured.waves == 0) & (replayed.span_ticks > _OVERRUN * measured.span_ticks)
    if not late.any():
        return []
    return [
        f"The replay of {counted(int(late.sum()), 'dispatch')} is over {_OVERRUN - 1:.0%} too long even so, "
        "because of the model's launch rate or of overlapping kernels. Do not trust a change to those."
    ]


def _change_notes(changes: Changes, measured: ReplayInputs, *, sized: bool) -> list[str]:
    notes = []
    if changes.workgroup_size:
        same = "" if changes.workgroups else " The number of work-items stays the same."
        notes.append(f"LDS is per workgroup and does not follow the workgroup size.{same}")
    if changes.workgroups:
        notes.append("The grid counts workgroups; the measured lifetimes are spread over the new one.")
    if changes.gpu:
        notes.append("On the other GPU, waves keep their lifetimes and kernels their register counts.")
    if (changes.gpu or changes.workgroups) and not sized:
        notes.append(
            "The traced GPU's size is not known, so the traced engines count as all of it (see --gpu)."
        )
    if changes.given().keys() & RESOURCES and measured.most_workgroups.any():
        notes.append("With the changes, resources that were not recorded set no limit.")
    return notes
