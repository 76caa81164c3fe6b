"""Reasons not to take a value as fact."""

from enum import IntFlag


class Flag(IntFlag):
    IMPOSSIBLE_ZERO = 1
    OVER_100_PERCENT = 2
    CROSS_PASS = 4
    UNKNOWN_PASS = 8
    WAVE_COUNT_MISMATCH = 16
    MISSING_CHANNELS = 32
    PROFILER_OVERHEAD = 64
    SAVED = 128


FLAG_TEXT = {
    "impossible_zero": "A counter read 0 where no running kernel can, so those dispatches have no value.",
    "over_100_percent": "It exceeds what is possible. It is shown as computed, not clamped.",
    "cross_pass": "It combines counters from separate runs of the program, which may have differed.",
    "unknown_pass": "The capture does not say whether its counters come from one run.",
    "wave_count_mismatch": "The counted waves are far from the number that the launch asked for.",
    "missing_channels": "It adds up only the channels that were recorded, which are not all.",
    "profiler_overhead": "It rests on more active cycles than the kernel's duration can hold: the rest are "
    "the profiler's, so rates per active cycle read too low.",
    "saved": "Another tool computed it and saved no counters, so it can be neither checked nor normalised.",
}


def flag_names(bits: int) -> tuple[str, ...]:
    return tuple(str(flag.name).lower() for flag in Flag if int(bits) & flag)
