"""How many waves a second the simulator runs, from a scenario to a finished trace.

Usage: python benchmarks/simulator_speed.py
"""

import time

from wavegauge_sampler import simulate


def waves_per_second(waves=4_000_000, gpu="MI300X", workgroup_size=256):
    """By process CPU time, for vcopy stretched to about so many waves. Compiling is left out."""
    changes = {"gpu": gpu, "workgroup_size": workgroup_size, "repeat": 1, "lifetime": "1.3us"}
    each = len(simulate("vcopy", changes=changes | {"workgroups": 1}).waves)
    started = time.process_time()
    trace = simulate("vcopy", changes=changes | {"workgroups": waves // each})
    return len(trace.waves) / (time.process_time() - started)


if __name__ == "__main__":
    for gpu, size in (("MI300X", 256), ("MI300X", 64), ("RX 7900 XTX", 256), ("H100", 256)):
        print(
            f"{gpu}, workgroups of {size}: {waves_per_second(gpu=gpu, workgroup_size=size) / 1e6:.1f} million"
        )
