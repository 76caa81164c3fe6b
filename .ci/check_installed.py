"""Uses an installed wavegauge as a user would. Run it with that install's Python, in a scratch folder,
on a virtual display.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from importlib.metadata import files
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtGui import QImage

CHECKOUT = Path(__file__).resolve().parents[1]
SHARED = CHECKOUT.parent / "shared"
COMMANDS = Path(sys.executable).parent
NO_DISPLAY = {
    name: value
    for name, value in os.environ.items()
    if name not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
}


def main() -> None:
    check_files()
    said = run(COMMANDS / "wavegauge", "demo", stderr=subprocess.STDOUT)
    (picture,) = Path().glob("*.png")
    assert picture.name in said, said
    check_picture(picture)
    for case, expected in cases().items():
        print(case, flush=True)
        path = SHARED / "data" / case
        found = json.loads(run(COMMANDS / "wavegauge", "info", path, "--json"))
        assert {key: found[key] for key in expected} == expected, found
        run(COMMANDS / "wavegauge", "shot", path, "-o", f"{path.name}.png")
        check_picture(Path(f"{path.name}.png"))
        check_export(path, expected)
        check_window(path)
    assert len({file.read_bytes() for file in Path().glob("*.png") if file != picture}) == len(cases())


def cases() -> dict[str, dict[str, Any]]:
    manifests = {
        f"{family}/{case['open']}": case["expected"]
        for family in ("waves", "dispatch")
        for case in json.loads((SHARED / "data" / family / "manifest.json").read_text())
    }
    chosen = (
        "waves/ui_output/mi350x_moe_reduce",
        "dispatch/rocprofv3-csv/llamacpp_prefill_graph",
        "dispatch/rocprof-compute/ipblocks_SPI_MI300A_A1",
    )
    waves = json.loads((SHARED / "data/h100/expected.json").read_text())["two_queues"]["waves"]
    return {case: manifests[case] for case in chosen} | {"h100/two_queues": {"waves": waves, "dispatches": 2}}


def run(*command: str | Path, **options: Any) -> str:
    return str(subprocess.check_output(command, env=NO_DISPLAY, text=True, timeout=600, **options))


def check_files() -> None:
    """Every tracked file of the packages is installed, data files included."""
    folders = ("cli", "viewer", "sampler", "trace", "resources")
    tracked = {
        name.split("/", 1)[1] for name in run("git", "-C", CHECKOUT, "ls-files", *folders).splitlines()
    }
    absent = tracked - {file.as_posix() for file in files("wavegauge") or ()}
    assert tracked and not absent, absent


def check_picture(path: Path) -> None:
    """It is large, and more than text and axes: some of it is in colour."""
    image = QImage(str(path)).convertToFormat(QImage.Format.Format_RGBA8888)
    assert image.width() >= 800 and image.height() >= 200, f"{path} is {image.size()}"
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(-1, 4)[:, :3]
    coloured = (np.ptp(pixels, axis=1) > 40).mean()
    assert coloured > 0.01, f"only {coloured:.2%} of {path} is in colour"


def check_export(path: Path, expected: dict[str, Any]) -> None:
    run(COMMANDS / "trace2perfetto", path, "-o", "out.pftrace")
    query = "select category, dur from slice"
    slices = json.loads(run("node", SHARED / "tools/perfetto-sql", "out.pftrace", query))
    counts = Counter(row["category"] for row in slices)
    found = {
        "waves": counts["wave"],
        "dispatches": counts["dispatch"],
        "gaps": counts["gap"],
        "sum_duration_ns": sum(row["dur"] for row in slices if row["category"] == "dispatch"),
    }
    shared_keys = found.keys() & expected.keys()
    assert shared_keys and all(found[key] == expected[key] for key in shared_keys), found


def check_window(path: Path) -> None:
    """The window takes the trace's name as its title once the trace is loaded."""
    environment = NO_DISPLAY | {"DISPLAY": os.environ["DISPLAY"]}
    with subprocess.Popen([COMMANDS / "wavegauge", path], env=environment) as window:
        try:
            search = ["xdotool", "search", "--sync", "--onlyvisible", "--name", path.name]
            subprocess.run(search, check=True, timeout=120, stdout=subprocess.DEVNULL)
            assert window.poll() is None
        finally:
            window.terminate()


if __name__ == "__main__":
    main()
