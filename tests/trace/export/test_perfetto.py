"""Every slice, counter value and flow of an export against the trace, worked out row by row."""

import gzip
import json
import re
import tracemalloc
from collections import Counter, defaultdict
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

import wavegauge
from perfetto_files import parsed, processed, query
from support import data
from wavegauge.export.perfetto import lanes, occupancy, to_perfetto, writer
from wavegauge.model import (
    Capture,
    Copies,
    Device,
    Dispatches,
    Events,
    HostCalls,
    Markers,
    SampleFlag,
    Samples,
    Trace,
    WaveFlag,
    Waves,
)
from wavegauge.model.tidy import tidy
from wavegauge_cli.main import trace2perfetto

EPOCH = 1_798_194_805_365_103_808
RESOURCES = ["workgroups", "workgroup_size", "vgprs", "agprs", "sgprs", "lds_bytes", "scratch_bytes"]


def rows(table):
    columns = {name: values.tolist() for name, values in table.columns().items()}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def span(row):
    return row["start_ticks"], row["end_ticks"] - row["start_ticks"]


def steps(waves):
    changes = Counter(wave["start_ticks"] for wave in waves)
    changes.subtract(wave["end_ticks"] for wave in waves)
    times = sorted(time for time, change in changes.items() if change)
    return list(zip(times, accumulate(changes[time] for time in times), strict=True))


def gpu_track(trace, number):
    device = trace.devices[number]
    details = ", ".join(text for text in (device.name or device.target, device.process) if text)
    return f"/GPU {device.id}" + (f" ({details})" if details else "")


def unit_track(trace, wave):
    unit = trace.devices[wave["device"]].unit
    engine = f"SE {wave['se']}" if wave["se"] >= 0 else f"{unit}s"
    own = f"SA 1 WGP {wave['cu'] - 128}" if unit == "WGP" and wave["cu"] >= 128 else f"{unit} {wave['cu']}"
    return f"{gpu_track(trace, wave['device'])}/{engine}/{own} waves"


def assert_same(export, trace):
    dispatches, calls, waves = rows(trace.dispatches), rows(trace.host_calls), rows(trace.waves)
    for category, table in (("host", calls), ("marker", rows(trace.markers)), ("copy", rows(trace.copies))):
        found = Counter((s.name, s.ts, s.dur) for s in export.of(category))
        assert found == Counter((row["name"], *span(row)) for row in table), category
    found = Counter((s.args["kind"], s.ts, s.dur) for s in export.of("event"))
    assert found == Counter((row["kind"], *span(row)) for row in rows(trace.events))

    assert Counter(
        (s.track, s.name, s.ts, s.dur, *(s.args.get(key, -1) for key in ["dispatch", *RESOURCES]))
        for s in export.of("dispatch")
    ) == Counter(
        (
            gpu_track(trace, row["device"])
            + (f"/Queue {row['queue']}" if row["queue"] >= 0 else "/Dispatches"),
            row["kernel"],
            *span(row),
            *(row[key] for key in ["id", *RESOURCES]),
        )
        for row in dispatches
    )

    owners = [*dispatches, {"kernel": "wave", "id": -1}]
    assert Counter(
        (s.track, s.name, s.ts, s.dur, *(s.args.get(key, -1) for key in ("dispatch", "workgroup", "slot")))
        for s in export.of("wave")
    ) == Counter(
        (
            unit_track(trace, row) + (f"/SIMD {row['simd']}" if row["simd"] >= 0 else "/Slots"),
            owners[row["dispatch"]]["kernel"],
            *span(row),
            owners[row["dispatch"]]["id"],
            row["workgroup"],
            row["slot"],
        )
        for row in waves
    )

    by_track = defaultdict(list)
    for row in waves:
        by_track[unit_track(trace, row)].append(row)
        by_track[gpu_track(trace, row["device"]) + "/total"].append(row)
    total = re.compile(r"(Resident waves|Waves on \d+ SEs?) \(measured\)")
    counters = {total.sub("total", track): values for track, values in export.counters.items()}
    for track, mine in by_track.items():
        found = counters[track]
        changes = [now for before, now in pairwise([(0, 0), *found]) if now[1] != before[1]]
        assert changes == steps(mine), track

    gaps = Counter()
    for number in range(len(trace.devices)):
        reach = None
        for row in (row for row in dispatches if row["device"] == number):
            if reach is not None and row["start_ticks"] > reach:
                gaps[gpu_track(trace, number) + "/Idle", reach, row["start_ticks"] - reach] += 1
            reach = max(row["end_ticks"], reach or 0)
    assert Counter((s.track, s.ts, s.dur) for s in export.of("gap")) == gaps

    assert Counter((a.name, a.ts, a.dur, b.ts, b.dur) for a, b in export.flows) == Counter(
        (calls[row["launch"]]["name"], *span(calls[row["launch"]]), *span(row))
        for row in dispatches + rows(trace.copies)
        if row["launch"] >= 0 and calls[row["launch"]]["start_ticks"] <= row["start_ticks"]
    )


def awkward_trace(seed, count, origin=0):
    """Crowded into few ticks, so that ties, partial overlaps and zero lengths abound."""
    random = np.random.default_rng(seed)

    def spans():
        starts = origin + random.integers(0, count, count)
        return {"start_ticks": starts, "end_ticks": starts + random.choice([0, 1, 2, 3, 9, count], count)}

    def some(*choices):
        return random.choice(choices, count).tolist()

    return tidy(
        Trace(
            name="awkward",
            devices=(Device(id=2, name="A", process="rank 0"), Device(id=2, name="A", process="rank 1")),
            host_calls=HostCalls.build(**spans(), name=some("launch", "sync"), thread=some(7, 8)),
            markers=Markers.build(**spans(), name=some("step", "层 <b>\n'"), thread=some(-1, 7)),
            dispatches=Dispatches.build(
                **spans(),
                id=np.arange(count) + 5,
                kernel=some("gemm", "copy"),
                device=some(0, 1),
                queue=some(-1, 2, 10),
                vgprs=some(-1, 0, 300),
                scratch_bytes=some(-1, 2**40),
                launch=some(-1, 0, 0, count // 2, count - 1),
            ),
            copies=Copies.build(**spans(), name="HtoD", device=some(-1, 0), launch=some(-1, 0)),
            events=Events.build(**spans(), kind=some("lost", "barrier"), device=some(-1, 1)),
            waves=Waves.build(
                **spans(),
                device=some(0, 1),
                se=some(0, 10),
                cu=some(2, 10),
                simd=some(0, 3),
                slot=some(-1, 0, 1),
                dispatch=some(-1, 0, count - 1),
            ),
        )
    )


def one_cu(starts, ends, **columns):
    return tidy(Trace(waves=Waves.build(start_ticks=starts, end_ticks=ends, **columns)))


def descriptors(path):
    packets = protos.Trace.FromString(path.read_bytes()).packet
    return [packet.track_descriptor for packet in packets if packet.HasField("track_descriptor")]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pftrace"


@pytest.mark.parametrize(
    "case",
    [
        "h100/two_queues",
        "h100/planted_gaps",
        "waves/ui_output/mi350x_moe_reduce",
        "waves/sqtt/gfx1201_sync",
        "dispatch/rocprofv3-csv/llamacpp_prefill_graph",
        "dispatch/rocprof-compute/ipblocks_SPI_MI300A_A1",
    ],
)
def test_real_captures_in_the_trace_processor(case, out):
    assert trace2perfetto([str(data(case)), "-o", str(out)]) == 0
    export = processed(out)
    assert export.of("dispatch") or export.of("wave")
    assert_same(export, wavegauge.load(data(case)))


def test_awkward_slices_in_the_trace_processor(out, monkeypatch):
    monkeypatch.setattr(writer, "_CHUNK_ROWS", 37)
    trace = awkward_trace(1, 400, EPOCH)
    written = to_perfetto(trace, out)
    export = processed(out)
    assert_same(export, trace)
    assert len(export.flows) > 200
    assert written["slices"] == Counter(item.category for item in export.slices)
    assert written["counter_samples"] == sum(map(len, export.counters.values()))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 25))
def test_awkward_slices_parse_back(tmp_path, seed, count):
    trace = awkward_trace(seed, count)
    to_perfetto(trace, tmp_path / "out")
    assert_same(parsed(tmp_path / "out"), trace)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(0, 7), st.integers(1, 12))
def test_a_range_clips_slices_and_keeps_counters_true(tmp_path, seed, offset, length):
    trace = awkward_trace(seed, 16, 100)
    start = trace.span_ticks[0] + offset
    end = start + length
    to_perfetto(trace, tmp_path / "whole")
    to_perfetto(trace, tmp_path / "part", time_range=f"{offset}:{offset + length}")
    whole, part = parsed(tmp_path / "whole"), parsed(tmp_path / "part")

    def inside(item):
        return any(start <= tick < end for tick in range(item.ts, item.ts + max(item.dur, 1)))

    def uncut(item):
        return item.args.get("uncut_start_ns", item.ts), item.args.get("uncut_duration_ns", item.dur)

    def value_at(values, tick):
        return ([0] + [value for time, value in values if time <= tick])[-1]

    assert Counter((s.track, s.name, s.ts, s.ts + s.dur, *uncut(s)) for s in part.slices) == Counter(
        (s.track, s.name, max(s.ts, start), min(s.ts + s.dur, end), s.ts, s.dur)
        for s in filter(inside, whole.slices)
    )
    assert Counter((uncut(a), uncut(b)) for a, b in part.flows) == Counter(
        (uncut(a), uncut(b)) for a, b in whole.flows if inside(a) and inside(b)
    )
    for track, values in whole.counters.items():
        found = part.counters.get(track, [])
        assert all(start <= time <= end for time, _ in found)
        assert all(value_at(found, tick) == value_at(values, tick) for tick in range(start, end)), track


@pytest.mark.parametrize("compiled_past", [0, 10**6])
def test_calls_nest_as_a_stack_however_deep(out, monkeypatch, compiled_past):
    monkeypatch.setattr(lanes, "_WORTH_COMPILING_ROWS", compiled_past)
    calls = HostCalls.build(
        start_ticks=[10, 10, 20, 25], end_ticks=[30, 20, 30, 40], name=["hip", "hsa_a", "hsa_b", "across"]
    )
    markers = Markers.build(start_ticks=np.arange(600), end_ticks=2000 - np.arange(600), name="deep")
    trace = tidy(Trace(host_calls=calls, markers=markers))
    to_perfetto(trace, out)
    export = processed(out)
    assert_same(export, trace)
    assert {s.name: s.depth for s in export.of("host")} == {"hip": 0, "hsa_a": 1, "hsa_b": 1, "across": 0}


def test_units_are_in_numeric_order(out):
    to_perfetto(one_cu([0] * 4, [5] * 4, se=[10, 2, 2, 2], cu=[0, 10, 2, 1]), out)
    (found,) = query(
        out,
        "select name from track where name glob 'SE *' or name glob 'CU *'"
        " order by extract_arg(source_arg_set_id, 'sibling_order_rank')",
    )
    names = ["SE 2", "CU 1 waves", "CU 2 waves", "CU 10 waves", "SE 10", "CU 0 waves"]
    assert [row["name"] for row in found] == names
    parents = {track.parent_uuid for track in descriptors(out)}
    assert {t.child_ordering for t in descriptors(out) if t.uuid in parents} == {
        protos.TrackDescriptor.EXPLICIT
    }


def test_a_kernel_before_its_launch_is_counted(out):
    calls = HostCalls.build(start_ticks=[10], end_ticks=[20], name="launch", correlation=[77])
    dispatches = Dispatches.build(start_ticks=[8, 10], end_ticks=[9, 30], kernel="k", launch=0)
    notes = to_perfetto(tidy(Trace(host_calls=calls, dispatches=dispatches)), out)["diagnostics"]
    assert ("flow_before_launch", 1) in [(note["code"], note["count"]) for note in notes]
    assert [s.args["correlation"] for s in parsed(out).of("dispatch")] == [77, 77]


def test_samples(out):
    samples = Samples.build(
        time_ticks=[1, 2, 3, 4, 5],
        waves=[2.5, 100, 7, 3, 0],
        se=[1, -1, -1, 1, -1],
        cu=[4, -1, -1, 4, -1],
        flags=[0, 0, SampleFlag.UNKNOWN_CU, 0, 0],
    )
    to_perfetto(tidy(Trace(samples=samples)), out)
    assert processed(out).counters == {
        "/GPU 0/SE 1 (sampled)/CU 4 waves": [(1, 2.5), (4, 3)],
        "/GPU 0/Resident waves (sampled)": [(2, 100), (5, 0)],
        "/GPU 0/Waves on the CU that was sampled": [(3, 7)],
    }


def test_the_file_says_what_kind_of_trace_it_is(out):
    trace = replace(
        one_cu([-5, 0], [3, 9], se=0, flags=[WaveFlag.START_UNKNOWN, 0]),
        name="run\udcff",
        time_unit="cycles",
        simulated=True,
        devices=(Device(shader_engines=4, traced_engines=(0,)),),
        capture=Capture(command="./app --token hunter2"),
    )
    notes = to_perfetto(trace, out)["diagnostics"]
    assert [note["code"] for note in notes] == ["times_in_cycles", "times_shifted"]
    root = descriptors(out)[0]
    assert root.name == "Modelled: 1 ns = 1 cycle: run?"
    assert "5 cycles were added" in root.description
    export = processed(out)
    assert [(s.ts, s.dur, s.args) for s in export.of("wave")] == [
        (0, 8, {"flags": "start_unknown"}),
        (5, 9, {}),
    ]
    assert "/GPU 0/Waves on 1 SE (modelled)" in export.counters
    assert b"hunter2" not in out.read_bytes()


@pytest.mark.parametrize(
    ("options", "slices", "notes"),
    [
        ({}, 0, ["waves_left_out"]),
        ({"waves": True}, 3, []),
        ({"waves": False}, 0, []),
        ({"time_range": ":15"}, 2, []),
    ],
)
def test_the_default_limit_counts_waves_in_the_range(out, monkeypatch, options, slices, notes):
    monkeypatch.setattr(occupancy, "MAX_DEFAULT_WAVES", 2)
    written = to_perfetto(one_cu([0, 10, 20], [5, 15, 25]), out, **options)
    assert [note["code"] for note in written["diagnostics"]] == notes
    assert len(parsed(out).of("wave")) == slices
    assert parsed(out).counters["/GPU 0/CUs/CU 0 waves"][:3] == [(0, 1), (5, 0), (10, 1)]


@pytest.mark.parametrize("time_range", [None, "13:150"])
def test_counters_of_a_huge_trace_are_exact_means(out, monkeypatch, time_range):
    monkeypatch.setattr(occupancy, "MAX_EXACT_COUNTER_WAVES", 10)
    monkeypatch.setattr(occupancy, "MEAN_STEPS", 9)
    trace = awkward_trace(2, 200, EPOCH)
    assert "counters_averaged" in str(to_perfetto(trace, out, time_range=time_range))
    counters = parsed(out).counters
    for track, waves in [
        ("/Resident waves (measured)", [w for w in rows(trace.waves) if w["device"] == 0]),
        (
            "/SE 10/CU 2 waves",
            [w for w in rows(trace.waves) if (w["device"], w["se"], w["cu"]) == (0, 10, 2)],
        ),
    ]:
        values = counters[gpu_track(trace, 0) + track]
        assert len(values) == 10
        for (start, mean), (end, _) in pairwise(values):
            area = sum(max(min(w["end_ticks"], end) - max(w["start_ticks"], start), 0) for w in waves)
            assert mean == pytest.approx(Fraction(area, end - start), abs=1e-12)


def test_memory_does_not_follow_the_number_of_waves(out, monkeypatch):
    monkeypatch.setattr(occupancy, "MAX_EXACT_COUNTER_WAVES", 10)
    monkeypatch.setattr("wavegauge.model.wave_order._CHUNK_ROWS", 10_000)
    starts = np.tile(np.arange(5_000), 80)
    trace = one_cu(starts, starts + 9, cu=np.repeat(np.arange(80), 5_000))
    tracemalloc.start()
    to_perfetto(trace, out, waves=True)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < out.stat().st_size / 3


@pytest.mark.parametrize("apart_ticks", [0, 2**28, 2**31, 2**55])
@pytest.mark.parametrize("batch_waves", [30, 1000])
def test_waves_far_apart_in_time_keep_their_cus_and_counts(out, monkeypatch, apart_ticks, batch_waves):
    monkeypatch.setattr(occupancy, "_BATCH_WAVES", batch_waves)
    random = np.random.default_rng(0)
    starts = random.integers(0, 20, 900) + random.integers(0, 2, 900) * apart_ticks
    ends = starts + random.integers(1, 9, 900)
    trace = one_cu(starts, ends, cu=random.integers(0, 300, 900), simd=random.integers(-1, 2, 900))
    to_perfetto(trace, out)
    assert_same(parsed(out), trace)


def test_an_earlier_export_is_replaced_without_a_search_of_its_folder(out, monkeypatch):
    to_perfetto(one_cu([0], [5]), out)
    monkeypatch.setattr("wavegauge.export.outputs.is_part_of_a_capture", lambda _: True)
    to_perfetto(one_cu([0], [7]), out)
    assert [wave.dur for wave in parsed(out).of("wave")] == [7]
    out.write_bytes(b"another program's trace")
    with pytest.raises(wavegauge.WavegaugeError, match="part of a capture"):
        to_perfetto(one_cu([0], [7]), out)


def test_command_flags(tmp_path, capsys):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/waves.csv").write_text("cu,start_ns,end_ns\n0,1000,3000\n1,5000,9000\n")

    def run(name, *flags):
        assert trace2perfetto([str(tmp_path / "run"), "-o", str(tmp_path / name), "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["slices"].get("wave"), (tmp_path / name).read_bytes()

    count, plain = run("a")
    assert count == 2
    assert gzip.decompress(run("b", "--gzip")[1]) == gzip.decompress(run("c.gz")[1]) == plain
    assert len(processed(tmp_path / "c.gz").of("wave")) == 2
    assert run("run/again.gz") == run("run/again.gz")
    assert run("d", "--no-waves")[0] is None
    assert run("e", "--range", "3us:")[0] == 1


@pytest.mark.parametrize(
    ("output", "flags", "message"),
    [
        ("waves.csv", [], "part of the capture"),
        (".", [], "is a folder"),
        ("out", ["--range", "9s:"], "starts after the trace"),
        ("waves.csv/out", [], "cannot write"),
    ],
)
def test_refusals_change_nothing(tmp_path, capsys, output, flags, message):
    table, text = tmp_path / "waves.csv", "cu,start_ns,end_ns\n0,1,3\n"
    table.write_text(text)
    assert trace2perfetto([str(table), "-o", str(tmp_path / output), *flags]) == 2
    assert trace2perfetto([str(tmp_path), "-o", str(tmp_path / output), *flags]) == 2
    assert capsys.readouterr().err.count(message) == 2
    assert (list(tmp_path.iterdir()), table.read_text()) == ([table], text)


def test_a_trace_without_times_is_refused(out):
    trace = tidy(Trace(has_times=False, dispatches=Dispatches.build(kernel=["k"])))
    with pytest.raises(wavegauge.WavegaugeError, match="no timeline"):
        to_perfetto(trace, out)
    assert not out.exists()
