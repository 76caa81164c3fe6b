"""The event loop. It knows records and steps of time, and nothing of traces.

Workgroups are dealt to the dies in turn, and within a die to its engines in turn. An engine places one
workgroup at a time on the next of its units that has room for all of it. A wave's end is known as soon
as it starts, so the events are: a dispatch becomes ready, an engine becomes free, resources come back.
"""

from heapq import heappop, heappush
from typing import Any, TypeAlias

import numpy as np

from wavegauge.compiled import compiled, compiled_helper
from wavegauge_sampler.simulator.machine import MAX_SIMDS

Record: TypeAlias = Any
Array: TypeAlias = Any
Heap: TypeAlias = list[tuple[int, int]]

STEPS_PER_TICK = 256
WHOLE_UNIT = 1 << 24
"""A limit of N workgroups on a unit is a resource of which each takes an Nth."""
NONE = -1
NEVER = 1 << 62
# An event is (time, 4 * index + kind).
_WAVE_END, _WORKGROUP_END, _ENGINE_FREE, _READY = range(4)


def _record(names: str, *arrays: tuple[str, type, int]) -> np.dtype[Any]:
    return np.dtype([*((name, np.int64) for name in names.split()), *arrays], align=True)


GPU = _record("simds dies refill lookahead frees_whole_workgroups oldest_first counts_stalls")
UNIT = _record(
    "engine lds barriers share workgroups next_simd too_full_for busy_since next_turn",
    *((name, np.int32, MAX_SIMDS) for name in ("slots", "vgprs", "sgprs")),
    ("taken_slots", np.int64, MAX_SIMDS),
)
"""What is free on it. `next_turn` is the distance from this place in its die's deal to the engine's next."""
ENGINE = _record(
    "die first_unit units die_first_engine die_engines die_first_unit die_units "
    "next_unit next_active is_due is_held workgroups busy_since stalled stalled_since",
    ("short", np.int64, 5),
)
LAUNCH = _record(
    "queue next_in_queue barrier queue_gap first_die first_wave workgroups waves waves_per_simd "
    "vgprs sgprs lds barriers share cost wave_cost fill_cost fill_wave_cost fill_workgroups "
    "placed start end unit_busy engine_busy stalled",
    ("waits_for", np.int64, 2),
    ("delay", np.int64, 2),
    ("short", np.float64, 5),
)
"""`short` is time stalled × the SIMDs short of slots, VGPRs, SGPRs, and the units short of LDS, barriers."""
QUEUE = _record("next is_launching end")
WAVE = np.dtype([("start", "i8"), ("launch", "i4"), ("unit", "i2"), ("simd", "i1"), ("slot", "i1")])


@compiled()
def dispatch_all(
    gpus: Array, engines: Array, units: Array, queues: Array, launches: Array, lifetimes: Array, waves: Array
) -> None:
    """Fills in `waves`, and each launch's start, end and tallies. Lifetimes are in ticks."""
    gpu = gpus[0]
    heap = [(0, 0)][:0]  # Numba needs to see the type of an empty list.
    active = [0][:0]
    turns = np.zeros((len(queues), len(engines)), np.int64)
    _schedule_ready(heap, queues, launches, 0)
    while heap:
        now, code = heappop(heap)
        index, kind = code >> 2, code & 3
        if kind == _READY:
            active.append(index)
            _activate(heap, gpu, engines, launches[index], turns[launches[index].queue], now)
            continue
        if kind == _ENGINE_FREE:
            engines[index].is_due = False
        else:
            index = _release(gpu, engines, units, launches, waves, index, kind, now)
            if engines[index].is_due:
                continue
        number, unit = _choose(gpu, engines, units, launches, turns, active, index, now)
        if unit == NONE:
            continue
        engine, launch = engines[index], launches[number]
        turn = turns[launch.queue, index]
        turns[launch.queue, index] += units[engine.die_first_unit + turn % engine.die_units].next_turn
        cost = _place(heap, gpu, engine, units[unit], unit, launch, number, turn, lifetimes, waves, now)
        _wake(heap, engine, index, now + cost)
        _wake_held(heap, engines, engine.die_first_engine, engine.die_engines, now)
        if launch.placed == launch.workgroups:
            active.remove(number)
            queue = queues[launch.queue]
            queue.next, queue.is_launching, queue.end = (
                launch.next_in_queue,
                False,
                max(queue.end, launch.end),
            )
            _schedule_ready(heap, queues, launches, now)
            _wake_held(heap, engines, 0, len(engines), now)


@compiled_helper
def _schedule_ready(heap: Heap, queues: Array, launches: Array, now: int) -> None:
    """Finds the time of each queue's next launch, once the ends of all that it waits for are known."""
    for queue in queues:
        if queue.is_launching or queue.next == NONE:
            continue
        launch = launches[queue.next]
        ready = max(now, queue.end + launch.queue_gap) if launch.barrier and queue.end != NONE else now
        for wait in range(2):
            if launch.waits_for[wait] == NONE:
                ready = max(ready, launch.delay[wait])
            else:
                other = launches[launch.waits_for[wait]]
                ready = max(
                    ready, other.end + launch.delay[wait] if other.placed == other.workgroups else NEVER
                )
        if ready != NEVER:
            queue.is_launching = True
            heappush(heap, (ready, 4 * queue.next + _READY))


@compiled_helper
def _activate(heap: Heap, gpu: Record, engines: Array, launch: Record, turns: Array, now: int) -> None:
    for index in range(len(engines)):
        engine = engines[index]
        turns[index] = index - engine.die_first_engine
        if _workgroup(gpu, engine, launch, turns[index]) < launch.workgroups:
            _wake(heap, engine, index, now)


@compiled_helper
def _wake(heap: Heap, engine: Record, index: int, time: int) -> None:
    if not engine.is_due:
        engine.is_due = True
        heappush(heap, (time, 4 * index + _ENGINE_FREE))


@compiled_helper
def _wake_held(heap: Heap, engines: Array, first: int, count: int, now: int) -> None:
    for index in range(first, first + count):
        if engines[index].is_held:
            engines[index].is_held = False
            _wake(heap, engines[index], index, now)


@compiled_helper
def _workgroup(gpu: Record, engine: Record, launch: Record, turn: int) -> Any:
    die = engine.die - launch.first_die
    return turn * gpu.dies + (die + gpu.dies if die < 0 else die)


@compiled_helper
def _choose(
    gpu: Record,
    engines: Array,
    units: Array,
    launches: Array,
    turns: Array,
    active: list[int],
    index: int,
    now: int,
) -> tuple[int, int]:
    """The launch whose next workgroup this engine places now, and the unit; `NONE` if there is none."""
    engine = engines[index]
    for offset in range(len(active)):
        position = offset if gpu.oldest_first else (engine.next_active + offset) % len(active)
        number = active[position]
        launch = launches[number]
        turn = slowest = turns[launch.queue, index]
        if _workgroup(gpu, engine, launch, turn) >= launch.workgroups:
            continue
        for other in range(engine.die_first_engine, engine.die_first_engine + engine.die_engines):
            slowest = min(slowest, turns[launch.queue, other])
        if turn - slowest >= gpu.lookahead * engine.die_engines:
            engine.is_held = True
        else:
            unit = _find_room(gpu, engine, units, launch, number)
            if unit != NONE:
                _end_stall(engine, launches, now)
                engine.next_active = position + 1
                return number, unit
            if gpu.counts_stalls and engine.stalled == NONE:
                _begin_stall(gpu, engine, units, launch, number, now)
        if gpu.oldest_first:
            break
    return NONE, NONE


@compiled_helper
def _find_room(gpu: Record, engine: Record, units: Array, launch: Record, number: int) -> int:
    place: int = engine.next_unit
    for _ in range(engine.units):
        index: int = engine.first_unit + place
        unit = units[index]
        place = place + 1 if place + 1 < engine.units else 0
        if unit.too_full_for == number:
            continue
        if unit.lds >= launch.lds and unit.barriers >= launch.barriers and unit.share >= launch.share:
            room = 0
            for simd in range(gpu.simds):
                room += _room(unit, launch, simd)
            if room >= launch.waves:
                engine.next_unit = place
                return index
        unit.too_full_for = number
    return NONE


@compiled_helper
def _room(unit: Record, launch: Record, simd: int) -> int:
    room: int = unit.slots[simd]
    if room * launch.vgprs > unit.vgprs[simd]:
        room = unit.vgprs[simd] // launch.vgprs
    if room * launch.sgprs > unit.sgprs[simd]:
        room = unit.sgprs[simd] // launch.sgprs
    return room


@compiled_helper
def _place(
    heap: Heap,
    gpu: Record,
    engine: Record,
    unit: Record,
    unit_index: int,
    launch: Record,
    number: int,
    turn: int,
    lifetimes: Array,
    waves: Array,
    now: int,
) -> int:
    """Starts a workgroup's waves one after another, and returns how long that keeps the engine."""
    workgroup = _workgroup(gpu, engine, launch, turn)
    filling = workgroup < launch.fill_workgroups
    wave_cost = launch.fill_wave_cost if filling else launch.wave_cost
    first = launch.first_wave + workgroup * launch.waves
    last, last_end = first, NONE
    for index in range(first, first + launch.waves):
        wave = waves[index]
        wave.start, wave.launch, wave.unit = now + (index - first) * wave_cost, number, unit_index
        _take_slot(gpu, unit, launch, wave)
        end = wave.start + lifetimes[index] * STEPS_PER_TICK
        if end > last_end:
            last, last_end = index, end
    if not gpu.frees_whole_workgroups:
        for index in range(first, first + launch.waves):
            if index != last:
                end = waves[index].start + lifetimes[index] * STEPS_PER_TICK
                heappush(heap, (end + gpu.refill, 4 * index + _WAVE_END))
    ending = first if gpu.frees_whole_workgroups else last
    heappush(heap, (last_end + gpu.refill, 4 * ending + _WORKGROUP_END))

    if not unit.workgroups:
        unit.busy_since = now
    if not engine.workgroups:
        engine.busy_since = now
    _count_workgroup(engine, unit, launch, 1)
    launch.placed += 1
    launch.start, launch.end = min(launch.start, now), max(launch.end, last_end)
    cost: int = launch.fill_cost if filling else launch.cost
    return cost


@compiled_helper
def _count_workgroup(engine: Record, unit: Record, launch: Record, change: int) -> None:
    unit.lds -= change * launch.lds
    unit.barriers -= change * launch.barriers
    unit.share -= change * launch.share
    unit.workgroups += change
    engine.workgroups += change


@compiled_helper
def _take_slot(gpu: Record, unit: Record, launch: Record, wave: Record) -> None:
    simd = unit.next_simd
    while not (unit.slots[simd] and unit.vgprs[simd] >= launch.vgprs and unit.sgprs[simd] >= launch.sgprs):
        simd = simd + 1 if simd + 1 < gpu.simds else 0
    unit.next_simd = simd + 1 if simd + 1 < gpu.simds else 0
    slot = 0
    while unit.taken_slots[simd] >> slot & 1:
        slot += 1
    wave.simd, wave.slot = simd, slot
    _count_wave(unit, launch, wave, 1)


@compiled_helper
def _count_wave(unit: Record, launch: Record, wave: Record, change: int) -> None:
    unit.taken_slots[wave.simd] ^= 1 << wave.slot
    unit.slots[wave.simd] -= change
    unit.vgprs[wave.simd] -= change * launch.vgprs
    unit.sgprs[wave.simd] -= change * launch.sgprs


@compiled_helper
def _release(
    gpu: Record, engines: Array, units: Array, launches: Array, waves: Array, index: int, kind: int, now: int
) -> Any:
    """Takes back what a wave or a workgroup held, and returns its engine."""
    unit, launch = units[waves[index].unit], launches[waves[index].launch]
    for wave in range(index, index + (launch.waves if gpu.frees_whole_workgroups else 1)):
        _count_wave(unit, launch, waves[wave], -1)
    unit.too_full_for = NONE
    if kind == _WORKGROUP_END:
        engine = engines[unit.engine]
        _count_workgroup(engine, unit, launch, -1)
        if not unit.workgroups:
            launch.unit_busy += now - gpu.refill - unit.busy_since
        if not engine.workgroups:
            launch.engine_busy += now - gpu.refill - engine.busy_since
    return unit.engine


@compiled_helper
def _begin_stall(gpu: Record, engine: Record, units: Array, launch: Record, number: int, now: int) -> None:
    slots = vgprs = sgprs = lds = barriers = 0
    for index in range(engine.first_unit, engine.first_unit + engine.units):
        unit = units[index]
        lds += unit.lds < launch.lds
        barriers += unit.barriers < launch.barriers
        # A SIMD is short if it cannot take its even share of the workgroup's waves.
        each = launch.waves_per_simd
        for simd in range(gpu.simds):
            slots += unit.slots[simd] < each
            vgprs += unit.vgprs[simd] < each * launch.vgprs
            sgprs += unit.sgprs[simd] < each * launch.sgprs
    engine.stalled, engine.stalled_since = number, now
    for resource, count in enumerate((slots, vgprs, sgprs, lds, barriers)):
        engine.short[resource] = count


@compiled_helper
def _end_stall(engine: Record, launches: Array, now: int) -> None:
    if engine.stalled != NONE:
        launch, length = launches[engine.stalled], now - engine.stalled_since
        launch.stalled += length
        for resource in range(len(engine.short)):
            launch.short[resource] += float(length) * engine.short[resource]
        engine.stalled = NONE
