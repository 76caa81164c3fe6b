"""Gaps, counters and modelled occupancy in the export, and the queries that the docs give."""

import gzip
import json
import re
from collections import Counter
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import mean

import pytest

import wavegauge
from perfetto_files import parsed, processed, query
from support import data
from wavegauge.analysis.explain import gaps
from wavegauge.export.perfetto import counters, idle, to_perfetto
from wavegauge.model import Counters, CounterSeries, Dispatches, Trace, gpus
from wavegauge.model.tidy import tidy

PAGE = Path(__file__).parents[3] / "docs/reference/outputs.md"


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """What each query of the page gives for the planted gaps, by its heading."""
    path = tmp_path_factory.mktemp("perfetto") / "planted.pftrace"
    to_perfetto(wavegauge.load(data("h100/planted_gaps")), path)
    found = dict(re.findall(r"^### (.+?)\n.*?```sql\n(.+?)```", PAGE.read_text(), re.S | re.M))
    assert len(found) == PAGE.read_text().count("```sql") == 5
    return dict(zip(found, query(path, *found.values()), strict=True))


@pytest.fixture(scope="module")
def recorded():
    """(kernels, calls, gaps) straight from the profiler's JSON, in ns."""
    (file,) = data("h100/planted_gaps").glob("*.json.gz")
    events = json.loads(gzip.decompress(file.read_bytes()), parse_float=Decimal)["traceEvents"]
    spans = [
        {**e, "start": int(e["ts"] * 1000), "end": int((e["ts"] + e["dur"]) * 1000)}
        for e in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"])
    ]
    kernels = [e for e in spans if e["cat"] == "kernel"]
    reaches = [max(e["end"] for e in kernels[: row + 1]) for row in range(len(kernels) - 1)]
    holes = [(reach, e) for reach, e in zip(reaches, kernels[1:], strict=True) if e["start"] > reach]
    return kernels, [e for e in spans if e["cat"] in ("cuda_runtime", "cuda_driver")], holes


def test_query_of_idle_time_by_cause(answers, recorded):
    totals = {row["cause"]: row["idle_ns"] for row in answers["Idle time by cause"]}
    assert sum(totals.values()) == sum(kernel["start"] - start for start, kernel in recorded[2])
    reported = gaps(wavegauge.load(data("h100/planted_gaps")))["totals_ns"]
    assert totals == {cause: total for cause, total in reported.items() if total}


def test_query_of_the_longest_gaps(answers, recorded):
    rows = answers["The longest gaps"]
    lengths = sorted((kernel["start"] - start for start, kernel in recorded[2]), reverse=True)
    assert [row["dur"] for row in rows] == lengths
    planted = json.loads(data("h100/planted_gaps/causes.json").read_text())
    found = {str(row["next_workgroups"]): row for row in rows}
    assert sum(found[key]["cause"] == cause for key, cause in planted.items()) >= 39
    assert all("Synchronize" in found[key]["evidence"] for key in planted if planted[key] == "host_sync")


def test_query_of_kernels_waited_for(answers, recorded):
    expected = Counter()
    for start, kernel in recorded[2]:
        expected[kernel["name"]] += kernel["start"] - start
    assert {row["kernel"]: row["idle_ns"] for row in answers["Which kernels the GPU waits for"]} == expected


def test_query_of_host_activity(answers, recorded):
    expected = Counter()
    for call in recorded[1]:
        for start, kernel in recorded[2]:
            expected[call["name"]] += max(min(call["end"], kernel["start"]) - max(call["start"], start), 0)
    rows = answers["What the host was doing while a GPU was idle"]
    assert {row["call"]: row["idle_ns"] for row in rows} == +expected


def test_query_of_launch_delays(answers, recorded):
    launches = {call["args"]["correlation"]: call["start"] for call in recorded[1]}
    delays = sorted(kernel["start"] - launches[kernel["args"]["correlation"]] for kernel in recorded[0])
    assert [row["delay_ns"] for row in answers["Time from launch to start"]] == delays


def test_only_the_longest_gaps_carry_evidence(tmp_path, monkeypatch):
    monkeypatch.setattr(idle, "MAX_GAPS_WITH_EVIDENCE", 1)
    trace = tidy(
        Trace(dispatches=Dispatches.build(start_ticks=[0, 20, 90], end_ticks=[10, 30, 99], id=[4, 5, 6]))
    )
    assert "evidence_left_out" in str(to_perfetto(trace, tmp_path / "out"))
    found = parsed(tmp_path / "out").of("gap")
    assert [(s.args["previous_dispatch"], s.args["next_dispatch"], "evidence" in s.args) for s in found] == [
        (4, 5, False),
        (5, 6, True),
    ]


def test_a_dispatch_without_waves_gets_its_ceiling_and_modelled_occupancy(tmp_path):
    # Two full rounds of an MI300X: 128 registers allow 4 waves on each of 4 SIMDs.
    dispatches = Dispatches.build(
        start_ticks=[100],
        end_ticks=[900],
        workgroups=304 * 8,
        workgroup_size=256,
        vgprs=128,
        kernel="_Z4gemmPf",
    )
    to_perfetto(tidy(Trace(devices=(gpus.find_gpu("mi300x"),), dispatches=dispatches)), tmp_path / "out")
    export = parsed(tmp_path / "out")
    (args,) = (s.args for s in export.of("dispatch"))
    assert (args["ceiling_waves_per_cu"], args["limiter"], args["demangled"]) == (16, "vgprs", "gemm(float*)")
    ((track, values),) = export.counters.items()
    assert track.endswith("/Waves per CU (modelled)")
    assert sum((end - start) * waves for (start, waves), (end, _) in pairwise(values)) == 800 * 16
    assert values[-1] == (900, 0)


def test_counters_are_arguments_and_tracks(tmp_path, monkeypatch):
    trace = tidy(
        Trace(
            dispatches=Dispatches.build(start_ticks=[0, 10, 30, 50], end_ticks=[10, 20, 40, 60], kernel="k"),
            counters=Counters.build(dispatch=[0, 1, 3], name="MY_COUNT", value=[5, 0.5, 7], pass_name="a"),
            counter_series=CounterSeries.build(
                time_ticks=[10, 14, 18, 22, 58], name="BUSY", value=[1, 2, 3, 4, 5], se=1, cu=2
            ),
        )
    )
    to_perfetto(trace, tmp_path / "out")
    export = processed(tmp_path / "out")
    assert [s.args.get("counters.MY_COUNT") for s in export.of("dispatch")] == [5, 0.5, None, 7]
    assert {track.rsplit("/", 1)[1]: values for track, values in export.counters.items()} == {
        "Kernel Time": [(0, 10), (10, 10), (20, 0), (50, 10), (60, 0)],
        "MY_COUNT": [(0, 5), (10, 0.5), (20, 0), (50, 7), (60, 0)],
        "BUSY SE 1 CU 2": [(6, 1), (10, 2), (14, 3), (18, 4), (22, 0), (54, 5), (58, 0)],
    }
    monkeypatch.setattr(counters, "MAX_VALUES_ON_TRACKS", 2)
    assert "counter_tracks_left_out" in str(to_perfetto(trace, tmp_path / "out"))
    export = parsed(tmp_path / "out")
    assert (len(export.counters), export.of("dispatch")[0].args["counters.MY_COUNT"]) == (1, 5)


def test_metrics_and_channels_equal_rocprof_computes_own(tmp_path, monkeypatch):
    reference = json.loads(data("hardware/reference_metrics.json").read_text())["workloads"]["vcopy/MI200"]
    trace = wavegauge.load(data("dispatch/rocprof-compute/vcopy_MI200_full"))
    to_perfetto(trace, tmp_path / "out")
    export = processed(tmp_path / "out")

    def values(name):
        """Whatever flags follow the name."""
        found = [
            v for s in export.of("dispatch") for k, v in s.args.items() if re.sub(r" \(.*\)", "", k) == name
        ]
        assert len(found) == 3
        return found

    for name, figures in reference["spi_utilization_6.1"].items():
        assert mean(values(f"metrics.{name}")) == pytest.approx(figures["avg"], rel=1e-6)
    lowest = [min(values(f"l2_channels: Hit Rate.{channel}")) for channel in range(32)]
    assert lowest == pytest.approx(reference["l2_per_channel"]["18.2 L2 Cache Hit Rate (pct)"]["Min"])
    flagged = "/Flagged: cross_pass"
    assert any(
        flagged in track and track.endswith("/Workgroup Manager Utilization") for track in export.counters
    )
    monkeypatch.setattr(counters, "MAX_DISPATCHES_WITH_CHANNELS", 1)
    assert "channels_left_out" in str(to_perfetto(trace, tmp_path / "out"))
    (longest,) = (s for s in parsed(tmp_path / "out").of("dispatch") if "l2_channels" in str(s.args))
    assert longest.dur == max(s.dur for s in export.of("dispatch"))
