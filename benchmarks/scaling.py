"""Time and memory of every reader, `explain` and `gaps`, on an input and on one ten times its size.

Each figure comes from a fresh process that has first done the same on a tiny input: its CPU time, and its
peak resident memory above what it then held. `explain` and `gaps` start from a loaded trace. Needs Linux.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scaling_inputs.cases import CASES, SHAPES, Case

LIMIT = 12
REPEATS = 2
_LEAST_BYTES = 1 << 20
"""Resident memory is too coarse below this, so a smaller peak counts as this much."""
_CHILD = Path(__file__).with_name("scaling_child.py")


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    peak_bytes: int


@dataclass(frozen=True)
class Row:
    name: str
    small: Cost
    large: Cost

    @property
    def ratios(self) -> tuple[float, float]:
        small_bytes, large_bytes = (max(cost.peak_bytes, _LEAST_BYTES) for cost in (self.small, self.large))
        return self.large.cpu_s / self.small.cpu_s, large_bytes / small_bytes


def ratios(folder: Path, cases: Sequence[Case] = CASES) -> dict[str, tuple[float, float]]:
    """By what factors time and memory grow. Inputs are written below `folder`, and removed again."""
    return {row.name: row.ratios for case in cases for row in measure(case, folder)}


def measure(case: Case, folder: Path, repeats: int = REPEATS) -> Iterator[Row]:
    """A row for each of the case's actions, with the least figures of `repeats` processes."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        warm_up, small, large = (Path(scratch, name) for name in ("warm-up", "small", "large"))
        rows = {}
        for path, size in ((warm_up, case.warm_up_size), (small, case.size), (large, 10 * case.size)):
            path.mkdir()
            rows[path] = case.write(path, size)
        for action in case.actions:
            # By turns, so that a busy spell of the machine falls on both sizes.
            costs = [_in_child(action, warm_up, path, rows[path]) for path in (small, large) * repeats]
            yield Row(f"{action}: {case.name}", _least(costs[::2]), _least(costs[1::2]))


def _in_child(action: str, warm_up: Path, folder: Path, rows: dict[str, int]) -> Cost:
    command = [sys.executable, _CHILD, action, warm_up, folder]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    if not rows.items() <= found["rows"].items():
        raise RuntimeError(f"{folder} should load to {rows}, not {found['rows']}")
    return Cost(found["cpu_s"], found["peak_bytes"])


def _least(costs: Sequence[Cost]) -> Cost:
    return Cost(min(cost.cpu_s for cost in costs), min(cost.peak_bytes for cost in costs))


def _line(case: Case, row: Row) -> str:
    time_ratio, memory_ratio = row.ratios
    return (
        f"{row.name:40} {case.size:>9,} {case.unit:10}"
        f"{row.small.cpu_s:9.3f}{row.large.cpu_s:9.3f}{time_ratio:9.1f}"
        f"{row.small.peak_bytes / 1e6:9.1f}{row.large.peak_bytes / 1e6:9.1f}{memory_ratio:9.1f}"
        + ("  missed" if max(row.ratios) > LIMIT else "")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the inputs whose name has one of these")
    parser.add_argument("--shapes", action="store_true", help="inputs with ever more names, queues or files")
    parser.add_argument("--repeats", type=int, default=REPEATS, help="take the least of so many processes")
    args = parser.parse_args()
    titles = ("s at N", "at 10 N", "ratio", "MB at N", "at 10 N", "ratio")
    print(f"{'N':>50}{'':11}" + "".join(f"{title:>9}" for title in titles))
    for case in SHAPES if args.shapes else CASES:
        if not args.words or any(word in case.name for word in args.words):
            for row in measure(case, Path(tempfile.gettempdir()), args.repeats):
                print(_line(case, row), flush=True)


if __name__ == "__main__":
    main()
