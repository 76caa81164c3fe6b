"""Colours, as 0xFFRRGGBB. Each has one meaning in a view, which a test checks by their distances.

Kernels are greens, teals and purples, idle time is warm, blue is an amount, and what lies behind the
measurements (empty slots and the host's stacks) is close to the background. Those that share a lane also
differ under red-green colour blindness.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wavegauge.model.code_tables import WaveState

Pixels: TypeAlias = NDArray[np.uint32]

CATEGORIES = (
    *(0xFF12B7B0, 0xFF845CE1, 0xFF70E6A8, 0xFFC899F2, 0xFF168859),
    *(0xFF52DFFA, 0xFFCE5CDC, 0xFF007083, 0xFF7532A8, 0xFF26B558),
)
"""The kernels, queues or limiters that a legend names."""
MINOR_TINTS = (0xFF648E80, 0xFFACA5CC, 0xFF8FBCAE, 0xFF786C90)
"""All the others. There are several, so that neighbours differ."""
MEASURE = 0xFF4C90AE
"""A counter, a throughput or a count."""
USED = 0xFF2987E9
"""Slots or time that went to work."""
GAP_CAUSES = {
    "host_late": 0xFFE1413C,
    "host_sync": 0xFFF69A26,
    "copy": 0xFFF0D43E,
    "allocation": 0xFFF480B0,
    "queue_wait": 0xFFC82973,
    "barrier": 0xFFA36715,
    "dispatch_overhead": 0xFFF3B79A,
    "profiler": 0xFFA39515,
    "missing_data": 0xFF96232B,
    "unknown": 0xFF91888D,
    "driver": 0xFFD98577,
}
"""A copy, an allocation or a wait on the host has the colour of the gaps that it makes."""
UNKNOWN = GAP_CAUSES["unknown"]
ACTIVITIES = {"compute": USED, "exposed communication": 0xFFEE7002, "exposed copies": GAP_CAUSES["copy"]}
"""What a rank's time goes to, besides idling."""
STATE_COLOURS = {
    WaveState.EXEC: 0xFF7EB800,
    WaveState.STALL: 0xFFF2295C,
    WaveState.WAIT: 0xFFE5CC6F,
    WaveState.IDLE: 0xFFA0A2A1,
}
INSTRUCTION_KINDS = {
    "vmem_wait": ("memory wait", 0xFFC8900F),
    "lds_scalar_wait": ("LDS or scalar wait", 0xFFF5EF95),
    "barrier": ("barrier", 0xFF9A2774),
    "matrix": ("matrix", 0xFF4351E4),
    "vmem_issue": ("memory", 0xFFF995EB),
    "lds_issue": ("LDS", 0xFF8A8AF0),
    "valu": ("vector ALU", 0xFF00C1E3),
    "nop": ("s_nop", 0xFFB1BD3E),
    "rest": ("scalar and other", 0xFF9D7D55),
}
"""The kinds that stalls are split into, each with its name in a legend."""
_EMPTY = ("ceiling", "grid", "uneven_workgroup", "launch_rate", "tail", "other_kernels", "unexplained")


@dataclass(frozen=True)
class Theme:
    background: int
    """Of the lanes, and of a CU with no waves."""
    surface: int
    line: int
    text: int
    muted: int
    accent: int
    warning: int
    neutral: int
    empty: tuple[int, ...]
    """For each reason why slots stay empty."""
    stack_roles: tuple[int, ...]
    """For each of `host_ranges.ROLES`."""
    heat_stops: tuple[int, ...]

    def stack(self, roles: ArrayLike, shade: ArrayLike = 0) -> Pixels:
        """Gives the colours of a flame chart. `shade` tells names apart."""
        return mix(np.array(self.stack_roles, np.uint32)[np.asarray(roles)], self.background, shade)

    @cached_property
    def shares(self) -> dict[str, int]:
        """The colours of the ledger, in its order."""
        return {"used": USED, **dict(zip(_EMPTY, self.empty, strict=True))}

    @cached_property
    def heat(self) -> Pixels:
        """256 colours. Entry 0 is for no waves, and entry 1 already stands out from it."""
        stops = np.array(self.heat_stops, np.uint32)
        place = np.linspace(0, len(stops) - 1, 255)
        below = np.minimum(place.astype(int), len(stops) - 2)
        return np.append(np.uint32(self.background), mix(stops[below], stops[below + 1], place - below))


THEMES = {
    "dark": Theme(
        background=0xFF14171C,
        surface=0xFF1D2128,
        line=0xFF323843,
        text=0xFFE4E7EC,
        muted=0xFF9AA3B0,
        accent=0xFF5AA9F5,
        warning=0xFFF0B24A,
        neutral=0xFF5D636F,
        empty=(0xFF44261C, 0xFF572B4D, 0xFF84435F, 0xFF556230, 0xFF864E02, 0xFF403B11, 0xFF544F47),
        stack_roles=(0xFF2B556D, 0xFF4E4172, 0xFF2F353D, 0xFF245844, 0xFF8D5B6A, 0xFF78714D),
        heat_stops=(0xFF1F2F69, 0xFF1E55B2, 0xFF2987E9, 0xFF8EC2FC),
    ),
    "light": Theme(
        background=0xFFFFFFFF,
        surface=0xFFF3F5F8,
        line=0xFFD5DAE1,
        text=0xFF1B2028,
        muted=0xFF5A6472,
        accent=0xFF1667C4,
        warning=0xFF9A5B00,
        neutral=0xFFBBBCC7,
        empty=(0xFFFFE2D2, 0xFFF6C1EC, 0xFFFCA9BC, 0xFFC3E6A6, 0xFFFFD288, 0xFFC8C193, 0xFFDCCFCC),
        stack_roles=(0xFFA6DED9, 0xFFC7BCEF, 0xFFFDDEFF, 0xFFC4EFDA, 0xFFD0A5AF, 0xFFA8AF7B),
        heat_stops=(0xFFD3EAFF, 0xFF80C1FD, 0xFF2B8BEB, 0xFF124AA6),
    ),
}


REPORT_SHARES = THEMES["light"].shares


def mix(first: ArrayLike, second: ArrayLike, share: ArrayLike) -> Pixels:
    """Moves `first` that share of the way to `second`."""
    a, b = np.asarray(first, np.uint32), np.asarray(second, np.uint32)
    weight = (np.asarray(share) * 256).astype(np.uint32)
    rest = np.uint32(256) - weight
    red_blue = ((a & 0xFF00FF) * rest + (b & 0xFF00FF) * weight) >> 8 & 0xFF00FF
    green = ((a & 0xFF00) * rest + (b & 0xFF00) * weight) >> 8 & 0xFF00
    return np.asarray(red_blue | green | np.uint32(0xFF000000), np.uint32)


def ink_on(colour: int) -> int:
    """Chooses black or white, whichever reads better on this colour."""
    light = 0.299 * (colour >> 16 & 255) + 0.587 * (colour >> 8 & 255) + 0.114 * (colour & 255)
    return 0xFF10141A if light > 135 else 0xFFFFFFFF


def css(colour: int) -> str:
    return f"#{colour & 0xFFFFFF:06x}"
