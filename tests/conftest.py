import json
import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from wavegauge_cli.main import main

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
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
