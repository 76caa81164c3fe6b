"""What hardware counters add to a finding."""

import math
from functools import cached_property

import numpy as np

from wavegauge.analysis.counters import Flag, measured_occupancy, stall_evidence
from wavegauge.analysis.findings.case import Case
from wavegauge.analysis.ledger.accounts import COUNTERS, Ledger
from wavegauge.analysis.wording import listed, number, sentences
from wavegauge.columns import Floats

_RESOURCES = {
    "vgprs": "VGPRs",
    "sgprs": "SGPRs",
    "lds": "LDS",
    "barriers": "barriers",
    "wave_slots": "wave slots",
    "workgroup_slots": "workgroup slots",
    "scratch": "scratch",
}
_NOTABLE_PERCENT = 1
_UNUSABLE = Flag.IMPOSSIBLE_ZERO | Flag.OVER_100_PERCENT


class CounterEvidence:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._stalls = stall_evidence(ledger.trace) if len(ledger.trace.counters) else {}

    @cached_property
    def busy_waves_per_cu(self) -> Floats:
        """Where the counters' mean is diluted by the profiler's own cycles, the mean without them; else NaN."""
        counted = self._ledger.basis == COUNTERS
        if not counted.any():
            return np.full(len(counted), np.nan)
        found = measured_occupancy(self._ledger.trace)
        return np.where(
            counted & (found.flags & Flag.PROFILER_OVERHEAD != 0), found.busy_waves_per_cu, np.nan
        )

    def about(self, case: Case) -> str:
        busy = self.busy_waves_per_cu[case.row]
        return sentences(
            not math.isnan(busy)
            and f"The counted cycles include the profiler's own; while waves ran, the mean was {number(busy)}.",
            self._stall_sentences(case),
        )

    def _stall_sentences(self, case: Case) -> str:
        rates = {
            resource: float(found.values[case.row])
            for resource, found in self._stalls.items()
            if math.isfinite(found.values[case.row]) and not found.flags[case.row] & _UNUSABLE
        }
        if not rates:
            return ""
        notable = sorted((r for r in rates if rates[r] >= _NOTABLE_PERCENT), key=lambda r: -rates[r])[:3]
        if not notable:
            return f"No stall counter that was collected reaches {_NOTABLE_PERCENT}%."
        shown = listed([f"{_RESOURCES[resource]} {rates[resource]:.0f}%" for resource in notable])
        text = f"Stall counters show launches waiting for {shown} of the time"
        if case.ceiling is None:
            return f"{text}; the largest stall need not be the limiter."
        if case.ceiling == case.slots:
            return f"{text}. As every slot can be filled, that marks full {case.unit}s, not a lower ceiling."
        if notable[0] == case.limiter:
            return f"{text}, which agrees with the limiter."
        return (
            f"{text}. The largest stall need not be the limiter: {_RESOURCES[case.limiter]} set the ceiling."
        )
