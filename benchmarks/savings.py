"""Prints predicted against measured savings: the figures of docs/checked.md.

    python benchmarks/savings.py record FOLDER   # on an NVIDIA GPU, with PyTorch and CuPy
    python benchmarks/savings.py table FOLDER    # that folder, or one with an expected.json

A measured saving is the traced step before the fix less the one after it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).with_name("fault_programs.py")
FAULTS = {
    "nan_checks": "host_sync",
    "spectra": "data_loading",
    "moving_average": "launch_bound",
    "fetch_results": "pageable_copy",
    "empty_cache": "allocation",
    "odd_width": "unaligned_gemm",
    "fp32_convolutions": "no_matrix_cores",
    "volumes": "layout_conversion",
    "spelt_out_gelu": "unfused_memory_bound",
    "narrow_blend": "small_grid",
    "table_probes": "low_ceiling",
    "late_stragglers": "tail",
    "healthy_encoder": None,
}


def record(folder):
    """Only the faulty versions get samples, since the fixed ones are there for their times."""
    program = [sys.executable, PROGRAMS, folder]
    subprocess.run([*program, "after", *filter(FAULTS.get, FAULTS)], check=False)
    for name in FAULTS:
        with tempfile.TemporaryDirectory() as scratch:
            recorder = [sys.executable, "-m", "wavegauge_cli", "record", "-o", f"{scratch}/capture", "--"]
            subprocess.run([*recorder, *program, "before", name], check=False)
            for samples in Path(scratch).glob("capture/pm_samples*"):
                shutil.copy(samples, folder / name / "before")


def timed_cases(folder):
    if (listing := folder / "expected.json").exists():
        return json.loads(listing.read_text())
    return {
        name: {"fault": fault} | {p.stem: json.loads(p.read_text()) for p in (folder / name).glob("*.json")}
        for name, fault in FAULTS.items()
    }


def table(folder):
    import wavegauge

    def savings_ms(path):
        found = wavegauge.explain(wavegauge.load(path))["findings"]
        return [(each["fault"], (each["saving_per_step_ns"] or 0) / 1e6) for each in found]

    print(
        "| Program | First finding | Predicted | Measured | Ratio | Measured untraced | Left after the fix |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, case in timed_cases(folder).items():
        fault, predicted = savings_ms(folder / name / "before")[0]
        first = f"`{fault}`" if fault else "nothing to gain"
        cells = [
            f"`{name}`",
            first + ("" if fault == case["fault"] else " (not the planted one)"),
            f"{predicted:.2f}",
        ]
        if "after" in case:
            measured, untraced = (
                case["before"][key] - case["after"][key] for key in ("traced_step_ms", "untraced_step_ms")
            )
            left = sum(ms for each, ms in savings_ms(folder / name / "after") if each == case["fault"])
            cells += [f"{measured:.2f}", f"{predicted / measured:.2f}", f"{untraced:.2f}", f"{left:.2f}"]
        print("| " + " | ".join((cells + ["–"] * 4)[:7]) + " |")


if __name__ == "__main__":
    {"record": record, "table": table}[sys.argv[1]](Path(sys.argv[2]).resolve())
