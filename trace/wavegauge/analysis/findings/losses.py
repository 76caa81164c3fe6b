"""For each reason why slots were empty: what shows it in one dispatch, and what to try."""

from collections.abc import Callable, Mapping

from wavegauge.analysis.findings.case import Account, Case
from wavegauge.analysis.ledger.pieces import Share
from wavegauge.analysis.occupancy import arithmetic, next_steps, resource_text, unit_name
from wavegauge.analysis.wording import capitalised, counted, number, percent, sentences

_STRAGGLER_RATIO = 3
_SHORT_KERNEL_NS = 10_000
_NOT_A_PROMISE = "More waves help only a kernel that waits on latency"


def ceiling_sentence(case: Case) -> str:
    """Such as "152 registers allow 12 of 64 waves per SM"."""
    assert case.target is not None and case.bound is not None
    verb = "allows" if case.limiter == "lds" else "allow"
    bound = ("" if case.ceiling else "at most ") + case.of_slots(case.bound)
    return capitalised(f"{resource_text(case.target, case.kernel, case.limiter)} {verb} {bound}")


def next_step(case: Case) -> str:
    assert case.target is not None
    # Without the register count, a step might run straight into a limit that cannot be seen.
    steps = next_steps(case.target, case.kernel) if case.kernel.vgprs > 0 else []
    return steps[0].text if steps else ""


def _ceiling(case: Case) -> Account:
    assert case.target is not None and case.bound is not None
    verb = "holds" if case.limiter == "lds" else "hold"
    bound = ("" if case.ceiling else "at most ") + case.of_slots(case.bound)
    title = f"{resource_text(case.target, case.kernel, case.limiter)} {verb} {case.name} to {bound}"
    evidence = sentences(
        f"{arithmetic(case.target, case.kernel, case.limiter)}.",
        unit_name(case.target, case.kernel) != case.unit and "That is for each of a WGP's two CUs.",
        case.traced and f"The wave records peak at {case.waves.peak} on one {case.unit}.",
    )
    risk = {
        "vgprs": ", and fewer registers can mean spills",
        "lds": ", and smaller tiles mean less reuse",
    }.get(case.limiter, "")
    far_below = case.shares[Share.LAUNCH_RATE] > case.shares[Share.USED] / 2
    advice = sentences(
        next_step(case),
        far_below and "But it falls well short of today's ceiling already, so start with its launch rate.",
        f"{_NOT_A_PROMISE}{risk}: time the change.",
    )
    return Account(capitalised(title), evidence, advice)


def _grid(case: Case) -> Account:
    asked = float(case.ledger.room.asked[case.row])
    cus = case.device.cus
    if case.workgroups and case.waves_per_workgroup and cus:
        waves = case.workgroups * case.waves_per_workgroup
        evidence = sentences(
            f"the grid is {counted(case.workgroups, 'workgroup')} of "
            f"{counted(case.waves_per_workgroup, 'wave')}, {waves:,} for {cus * case.slots:,.0f} slots.",
            case.workgroups < cus
            and f"At least {cus - case.workgroups} of the {cus} {case.unit}s get nothing.",
        )
    else:
        evidence = (
            f"the {counted(case.cus, case.unit)} seen ran {counted(case.waves.waves, 'wave')} in all, "
            f"which fit at once in their {case.cus * case.slots:,.0f} slots."
        )
    held_down = case.bound is not None and case.bound < case.slots
    if case.bound is not None and held_down and asked > 0.75 * case.bound:
        return Account(
            f"{case.name} runs a single round of workgroups, near its ceiling of {case.of_slots(case.bound)}",
            sentences(evidence, f"{ceiling_sentence(case)}, so a larger grid would mostly queue."),
            "Tiled and persistent kernels are often sized like this on purpose. More waves would take both a "
            f"larger grid and smaller workgroup resources. {_NOT_A_PROMISE}.",
        )
    brief = case.trace.time_unit == "ns" and 0 < case.duration_ticks < _SHORT_KERNEL_NS
    advice = (
        f"It lasts only {case.time(case.duration_ticks)}, so a wider launch can save little: fuse it with its "
        "neighbours or batch its calls."
        if brief
        else "Split the work into more workgroups, batch several calls into one, or run independent kernels "
        "beside it on another stream."
    )
    return Account(
        f"{case.name} launches too few waves to fill the GPU",
        sentences(evidence, held_down and f"Whatever the grid, {_lowered(ceiling_sentence(case))}."),
        advice,
    )


def _uneven_workgroup(case: Case) -> Account:
    life = case.mean_life_ticks
    wait = life * case.shares[Share.UNEVEN_WORKGROUP] / max(case.shares[Share.USED], 1e-12)
    return Account(
        f"Waves of {case.name} end long before the rest of their workgroup",
        f"a wave runs for {case.time(life)} on average, and its slot then stays empty for {case.time(wait)} "
        f"while the workgroup goes on. The longest wave runs for {case.time(case.waves.longest_life_ticks)}.",
        "Share the work evenly among a workgroup's waves, or use smaller workgroups, whose room is freed sooner.",
    )


def ramp_sentence(case: Case) -> str:
    """How the time to fill the device compares with the life of a wave; empty if there was no clear ramp."""
    fill = case.fill_ticks
    if fill is None:
        return ""
    if not _ends_before_full(case):
        return f"The first ramp alone takes {case.time(fill)}, {percent(fill / max(fill, case.duration_ticks))} of it."
    return (
        f"The first wave ends with only {number(case.waves.ramp_waves / case.cus)} per {case.unit} started; "
        f"at that pace, filling up takes {case.time(fill)}."
    )


def _ends_before_full(case: Case) -> bool:
    return case.fill_ticks is not None and case.fill_ticks > 1.1 * (
        case.waves.ramp_end_ticks - case.waves.first_start_ticks
    )


def _launch_rate(case: Case) -> Account:
    life = case.mean_life_ticks
    wait = life * case.shares[Share.LAUNCH_RATE] / max(case.shares[Share.USED], 1e-12)
    outrun = case.fill_ticks is not None and case.fill_ticks > life
    return Account(
        f"Waves of {case.name} end faster than new ones are launched"
        if outrun
        else f"Free slots wait for waves of {case.name} to be launched",
        sentences(
            f"a wave runs for {case.time(life)} on average, and a slot stands free for {case.time(wait)} per "
            "wave although workgroups are waiting.",
            ramp_sentence(case),
            _clock_caveat(case),
        ),
        "Give each wave more to do (several elements per work-item, or a grid-stride loop), so that fewer "
        "launches do the same work. Fewer registers or less LDS would not help with this.",
    )


def _tail(case: Case) -> Account:
    full, left = divmod(*case.rounds) if case.rounds else (0, 0)
    at_once = case.rounds[1] if case.rounds else 0
    partial = full > 0 and 0 < left < (0.75 if case.traced else 1) * at_once
    shape = (
        f"{counted(full * at_once + left, 'workgroup')} make {counted(full, 'full round')} of {at_once:,}"
        + (f" and a last one of {left:,}." if left else ".")
        if full
        else ""
    )
    resize = f"Size the grid to a multiple of {at_once:,} workgroups, or make them smaller and more numerous."
    last_round = (
        f"The last round of {case.name} leaves {'most' if 2 * left < at_once else 'part'} of its room empty"
    )
    if not case.traced:
        caveat = "The model takes rounds to last equally long, though an emptier one is often quicker."
        return Account(last_round, sentences(shape, caveat), resize)
    life, longest = case.mean_life_ticks, case.waves.longest_life_ticks
    evidence = sentences(
        f"the last workgroup starts with {case.time(case.end_ticks - case.waves.last_start_ticks)} of "
        f"{case.time(case.duration_ticks)} still to go.",
        shape,
        f"Waves run for {case.time(life)} on average, the longest for {case.time(longest)}.",
        _clock_caveat(case),
    )
    if longest > _STRAGGLER_RATIO * life and longest > (case.end_ticks - case.waves.last_start_ticks) / 2:
        advice = "Split the long workgroups, start them first, or hand out work from a queue."
        return Account(f"A few long workgroups of {case.name} keep the GPU waiting", evidence, advice)
    if partial:
        return Account(last_round, evidence, resize)
    advice = "More and shorter workgroups drain sooner; an independent kernel on another stream can fill in."
    return Account(f"The GPU drains slowly at the end of {case.name}", evidence, advice)


def _other_kernels(case: Case) -> Account:
    return Account(
        f"{case.name} shares the GPU with other kernels",
        f"other dispatches take {percent(case.shares[Share.OTHER_KERNELS])} of the slot time.",
        "Those slots do other work, so this is a loss only if this kernel is the urgent one.",
    )


def _clock_caveat(case: Case) -> str:
    unaligned = any(note.code == "engines_not_aligned" for note in case.trace.diagnostics)
    return "The engines' clocks are not aligned, which can inflate this." if unaligned else ""


def _lowered(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


LOSSES: Mapping[Share, Callable[[Case], Account]] = {
    Share.CEILING: _ceiling,
    Share.GRID: _grid,
    Share.UNEVEN_WORKGROUP: _uneven_workgroup,
    Share.LAUNCH_RATE: _launch_rate,
    Share.TAIL: _tail,
    Share.OTHER_KERNELS: _other_kernels,
}
"""Evidence starts in lower case, to follow "In dispatch 7, "."""
