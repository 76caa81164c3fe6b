"""Describes the GPU of a thread trace, which itself gives no more than the generation."""

from collections.abc import Sequence
from dataclasses import replace

from wavegauge.model import Device
from wavegauge.readers.engines.records import Engine
from wavegauge.readers.engines.surroundings import Surroundings, parse_code_object_name
from wavegauge.readers.source import Context

_SIMDS = 4
_FIRST_RDNA = 10


def describe(
    generation: int | None, agent: int, engines: Sequence[Engine], around: Surroundings, context: Context
) -> Device:
    """`generation` is 9 to 12, or None where the capture does not say."""
    names = filter(None, (parse_code_object_name(source.name) for source in around.code_objects))
    targets = {target for _, target in names if target and generation in (None, _generation(target))}
    device = Device(target=targets.pop() if len(targets) == 1 else "")
    if device.target:
        generation = _generation(device.target)
    elif generation is None:
        generation = _FIRST_RDNA if any(e.records.cu.max(initial=0) >= 128 for e in engines) else 9
    rdna = generation >= _FIRST_RDNA
    device = replace(device, id=agent, unit="WGP" if rdna else "CU", simds_per_cu=_SIMDS)
    if not rdna:
        device = replace(device, wave_size=64)
    if not device.target:
        context.note(
            "gpu_unknown",
            f"A thread trace does not name its GPU; this one is of the gfx{generation} generation.",
            "Keep rocprofv3's *_agent_info.csv or *_code_object_id_*.out files beside the trace.",
        )
        device = replace(device, slots_per_cu=_SIMDS * _slots_per_simd(generation, engines, context))
    return device


def _generation(target: str) -> int | None:
    digits = target[3:-2]
    return int(digits) if digits.isdigit() else None


def _slots_per_simd(generation: int, engines: Sequence[Engine], context: Context) -> int:
    """Within gfx9 and gfx10 the older GPUs have more slots, which only a wave in one of them proves."""
    usual, older = {9: (8, 10), 10: (16, 20)}.get(generation, (16, 16))
    if any(engine.records.slot.max(initial=0) >= usual for engine in engines):
        return older
    if usual != older:
        kinds = ("MI200 and later", "Vega and MI100") if generation == 9 else ("RDNA 2", "RDNA 1")
        context.note(
            "wave_slots_assumed",
            f"{usual} wave slots per SIMD are assumed, as on {kinds[0]}. {kinds[1]} GPUs have {older}, "
            "which would make every share of slots a fifth smaller.",
        )
    return usual
