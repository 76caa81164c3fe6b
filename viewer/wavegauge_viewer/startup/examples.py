"""The bundled examples: real captures of the project's own, and the simulator's gallery."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from wavegauge.errors import WavegaugeError
from wavegauge.export.outputs import whole_output
from wavegauge.model import Trace
from wavegauge.readers.loading import load
from wavegauge_resources import FOLDER

DEFAULT = "gpt2_train"
PER_WAVE = "matmul_reduce"
_SIMULATED = "simulated_"
_FOLDER = FOLDER / "examples"


@dataclass(frozen=True)
class Example:
    name: str
    description: str
    folders: tuple[str, ...] = ()
    """A simulated example has none."""

    def traces(self) -> list[Trace]:
        if self.folders:
            return [load(_FOLDER / name) for name in self.folders]
        from wavegauge_sampler.simulator.gallery import run_scenario

        return [replace(run_scenario(self.name.removeprefix(_SIMULATED)), name=self.name)]


_CAPTURES = (
    Example(DEFAULT, "Two training steps of GPT-2, with sampled occupancy", (DEFAULT,)),
    Example(PER_WAVE, "A tiled matrix product and a reduction, warp by warp", (PER_WAVE,)),
    Example("two_queues", "Two kernels on two streams share the SMs", ("two_queues",)),
    Example(
        "host_sync",
        "A model that reads a value back after each layer, and its fix",
        ("host_sync_before", "host_sync_after"),
    ),
    Example(
        "multiply_count",
        "One kernel at two loop counts, compared",
        ("multiply_count_32", "multiply_count_1024"),
    ),
    Example("planted_gaps", "A PyTorch profile with five kinds of idle gap", ("planted_gaps",)),
    Example(
        "sampled_tail",
        "A PyTorch program with hardware samples, and a kernel with a long tail",
        ("sampled_tail",),
    ),
)


def examples() -> tuple[Example, ...]:
    from wavegauge_sampler.simulator.gallery import scenarios

    taken = {each.name for each in _CAPTURES}
    simulated = (Example(_SIMULATED + e.name if e.name in taken else e.name, e.title) for e in scenarios())
    return (*_CAPTURES, *simulated)


def find_example(name: str) -> Example:
    found = next((each for each in _CAPTURES if each.name == name), None)
    found = found or next((each for each in examples() if each.name == name.lower().replace("-", "_")), None)
    if found is None:
        raise WavegaugeError(
            f"there is no example {name!r}: choose from {', '.join(e.name for e in examples())}"
        )
    return found


def copy_captures(folder: Path) -> None:
    with whole_output(folder) as draft:
        shutil.copytree(_FOLDER, draft, copy_function=shutil.copyfile)
