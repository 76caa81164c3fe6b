"""Prints the accuracy tables behind docs/checked.md. The real captures come from ../shared/data."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scaling_inputs.sampling import instants, periodic

import wavegauge
from wavegauge.analysis.ledger.accounts import SAMPLED, ledger
from wavegauge.analysis.ledger.segments import SHARES
from wavegauge.model import DeviceSamples
from wavegauge_sampler.simulator.gallery import run_scenario

SCENARIOS = ("tail", "launch_rate", "uneven_workgroup", "limiter_vgprs", "limiter_lds")
PROBED = ("full", "registers", "small_grid", "tail", "stragglers", "launch_rate", "uneven_workgroup")
_SAMPLES_A_KERNEL = 30
_COARSER = 5


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def against_reference(name, trace, expected):
    found, model = ledger(trace), ledger(replace(trace, device_samples=DeviceSamples.build()))
    rows = np.array(list(map(int, expected["long_dispatches"])))
    truth = np.array(list(expected["long_dispatches"].values()))
    ours = np.stack([found.mean_waves_per_cu, found.memory_percent, found.matrix_percent], 1)[rows]
    within = (abs(ours - truth) <= np.maximum(0.1 * truth, [0.5, 4, 4])).all(axis=1) & (
        found.basis[rows] == SAMPLED
    )
    modelled = np.average(model.mean_waves_per_cu, weights=model.weights)
    return (
        name,
        f"{within.sum()} of {len(rows)}",
        f"{found.parts_by_basis()['sampled']:.1%}",
        f"{modelled / expected['mean_waves_per_cu_while_kernels_run'] - 1:+.0%}",
        f"{np.median(abs(model.mean_waves_per_cu[rows] / truth[:, 0] - 1)):.0%}",
    )


def coarser(name, trace):
    """Merges neighbouring samples, and holds what is then pooled against the figures from all samples."""
    samples, fine = trace.device_samples, ledger(trace)
    count = len(samples) // _COARSER * _COARSER
    merged = DeviceSamples.build(
        start_ticks=samples.start_ticks[:count:_COARSER],
        end_ticks=samples.end_ticks[_COARSER - 1 : count : _COARSER],
        waves_per_cu=samples.waves_per_cu[:count].reshape(-1, _COARSER).mean(axis=1),
    )
    coarse = ledger(replace(trace, device_samples=merged))
    rows = (coarse.sampled.pooled_launches > 0) & (fine.basis == SAMPLED)
    error = abs(coarse.mean_waves_per_cu - fine.mean_waves_per_cu)[rows]
    relative = error / np.maximum(fine.mean_waves_per_cu[rows], 1e-9)
    return (
        name,
        rows.sum(),
        f"{np.median(relative):.0%}",
        f"{(error <= coarse.sampled.waves_uncertainty[rows]).mean():.0%}",
    )


def against_waves(name, trace):
    """The longest dispatch's largest loss, from its waves and from samples of them."""
    truth = ledger(trace)
    row = truth.duration_ticks.argmax()
    loss, period = 1 + truth.shares[row, 1:].argmax(), int(truth.duration_ticks[row] / _SAMPLES_A_KERNEL)
    cells = [name, f"{SHARES[loss]} {truth.shares[row, loss]:.0%}"]
    for sample in (periodic, instants):
        found = ledger(sample(trace, period))
        largest = 1 + found.shares[row, 1:].argmax()
        error = found.mean_waves_per_cu[row] - truth.mean_waves_per_cu[row]
        cells += [
            f"{SHARES[largest]} {found.shares[row, largest]:.0%}",
            f"{error:+.2f} (±{found.sampled.waves_uncertainty[row]:.2f})",
        ]
    return cells


def main():
    data = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared/data"
    expected = json.loads((data / "pytorch_h100/models/expected.json").read_text())
    traces = {name: wavegauge.load(data / "pytorch_h100/models" / name) for name in expected}
    print_table(
        (
            "Program",
            "Long dispatches within tolerance",
            "Kernel time sampled",
            "Model, whole run",
            "Model, median long dispatch",
        ),
        (against_reference(name, trace, expected[name]) for name, trace in traces.items()),
    )
    print_table(
        ("Program", "Pooled dispatches", "Median error", "Within the stated uncertainty"),
        (coarser(name, trace) for name, trace in traces.items()),
    )
    runs = {f"simulated {name}": run_scenario(name) for name in SCENARIOS}
    runs |= {f"H100 {name}": wavegauge.load(data / "h100" / name) for name in PROBED}
    print_table(
        ("Run", "From waves", "From periodic samples", "Error in waves", "From instants", "Error in waves"),
        (against_waves(name, trace) for name, trace in runs.items()),
    )


if __name__ == "__main__":
    main()
