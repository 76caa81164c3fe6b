import json
import os
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

import wavegauge.arrays.compiled  # noqa: F401 (it sets Numba up, and some tests import Numba themselves)
import wavegauge_viewer.window  # noqa: F401 (it sets PySide up, which pytest-qt is about to import)
from support import manifest_entry
from wavegauge_cli.main import main

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# Parallel workers inherit a width, which the commands would wrap their text to.
os.environ.pop("COLUMNS", None)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs `wavegauge` in this process."""

    def run(*words):
        status = main([str(word) for word in words])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def case(request):
    """The manifest entry of a case that `support.cases` names."""
    return manifest_entry(request.param)


def pytest_terminal_summary(terminalreporter):
    """Says how many tests were skipped for each reason."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.section("left out of this run", yellow=True)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:5} skipped: {reason}")
