"""Savings that can be worked out by hand. Times are in us."""

import numpy as np
import pytest

from kineto_jobs import KinetoFile, write_job
from ledger_traces import launches
from wavegauge import explain, load
from wavegauge.analysis.findings.replay import Replay, WhatIf
from wavegauge.analysis.gaps.table import host_activity
from wavegauge_viewer.startup.examples import find_example

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132}
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, {}>()"


@pytest.fixture
def file():
    return KinetoFile(deviceProperties=[H100])


@pytest.fixture
def loaded(file, tmp_path):
    return lambda: load(file.write(tmp_path / "trace.json"))


@pytest.fixture
def found(loaded):
    return lambda: {each["fault"]: each for each in reversed(explain(loaded())["findings"])}


def queued(file, *kernels):
    """Launches (name, length) pairs far ahead of the GPU. Each may add an operator and its shapes."""
    start = 1000
    for number, (name, length, *operator) in enumerate(kernels):
        if operator:
            file.operator(operator[0], 10 * number, 10 * number + 9, dims=operator[1], dtype=operator[2])
        file.kernel(name, 10 * number + 1, start, start := start + length)


def saving_us(trace, **change):
    everything = np.ones(len(trace.dispatches), bool)
    return Replay(host_activity(trace), everything).saving_ticks(WhatIf(**change)) / 1000


def test_shorter_queued_kernels_save_their_time(file, loaded):
    queued(file, ("a", 500), ("b", 500))
    assert saving_us(loaded(), kernel_cuts_ticks=np.array([100e3, 200e3])) == 300


def test_a_kernel_that_the_host_cannot_feed_faster_saves_nothing(file, loaded):
    file.kernel("a", 0, 5, 105)
    file.kernel("b", 1000, 1005, 1105)
    assert saving_us(loaded(), kernel_cuts_ticks=np.array([90e3, 0])) == 0


def test_overlapped_work_saves_nothing(file, loaded):
    file.kernel("long", 0, 10, 1010)
    file.kernel("beside", 3, 20, 520, stream=8)
    assert saving_us(loaded(), kernel_cuts_ticks=np.array([0, 400e3])) == 0
    assert saving_us(loaded(), kernel_cuts_ticks=np.array([900e3, 0])) == 490


@pytest.mark.parametrize("seed", range(5))
def test_a_saving_never_passes_what_was_cut(file, loaded, seed):
    rng, ends = np.random.default_rng(seed), [0, 0]
    for launched in np.cumsum(rng.integers(3, 80, 40)).tolist():
        stream = int(rng.integers(2))
        start = max(launched + 5, ends[stream] + 1)
        ends[stream] = start + int(rng.integers(2, 150))
        file.kernel("k", launched, start, ends[stream], stream=stream + 7)
    trace = loaded()
    cuts = (trace.dispatches.end_ticks - trace.dispatches.start_ticks) * rng.random(40)
    assert saving_us(trace, kernel_cuts_ticks=cuts * 0) == 0
    assert (
        saving_us(trace, kernel_cuts_ticks=cuts / 2)
        <= saving_us(trace, kernel_cuts_ticks=cuts)
        <= cuts.sum() / 1000
    )


def test_a_read_back_in_a_loop_costs_the_pause_after_it(file, found):
    for at in range(0, 3000, 300):
        file.kernel("layer", at, at + 5, at + 205)
        file.frame("train.py(7): log", at + 9, at + 211)
        file.add("cuda_runtime", "cudaStreamSynchronize", at + 10, at + 210, correlation=1000 + at)
    # Of each pause of 100 us, the 5 from a launch to its kernel stay.
    finding = found()["host_sync"]
    assert (finding["saving_ns"], finding["where"]["frame"]) == (9 * 95_000, "train.py(7): log")


def test_a_loader_is_charged_its_time_in_each_step(file, found):
    for number, at in enumerate(range(0, 30_000, 10_000)):
        file.label(f"ProfilerStep#{number}", at, at + 10_000)
        file.label("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", at, at + 7000)
        file.kernel("work", at + 7000, at + 7005, at + 9990)
        file.add("cuda_runtime", "cudaDeviceSynchronize", at + 7010, at + 9995, correlation=1000 + at)
    finding = found()["data_loading"]
    assert (finding["saving_ns"], finding["saving_per_step_ns"]) == (21_000_000, 7_000_000)


def test_short_kernels_behind_slow_launches_are_launch_bound(file, found):
    for at in range(0, 5000, 50):
        file.kernel("tiny", at, at + 2, at + 12)
    assert found()["launch_bound"]["saving_ns"] == pytest.approx(99 * 40_000, rel=0.1)


def test_a_pageable_copy_is_priced_at_the_pinned_rate(file, found):
    file.kernel("first", 0, 5, 10)
    file.correlation += 1
    file.add("cuda_runtime", "cudaMemcpyAsync", 20, 10_010, correlation=file.correlation)
    file.ran("Memcpy HtoD (Pageable -> Device)", 25, 10_025, category="gpu_memcpy", bytes=100_000_000)
    file.kernel("second", 10_030, 10_035, 10_100)
    assert found()["pageable_copy"]["saving_ns"] == pytest.approx(10e6 - 100e6 / 50, rel=0.01)


@pytest.mark.parametrize(
    ("kernel", "side", "dtype", "length", "fault"),
    [
        ("nvjet_tst_256x128", 8192, "c10::BFloat16", 1600, None),
        ("mystery", 8191, "c10::BFloat16", 6000, "unaligned_gemm"),
        ("nvjet_tst_256x128", 8191, "c10::BFloat16", 1600, None),
        ("a_gemm", 8192, "float", 22_000, "no_matrix_cores"),
        ("Cijk_Ailk_Bljk_SB_MT128x128x16", 8192, "float", 22_000, "no_matrix_cores"),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32", 8192, "float", 3200, None),
    ],
)
def test_a_product_is_judged_by_its_shapes_and_its_speed(file, found, kernel, side, dtype, length, fault):
    queued(file, (kernel, length, "aten::mm", [[8192, 8192], [8192, side]], dtype))
    assert set(found()) - {None} == {fault} - {None}


def test_transposes_are_saved_whole_on_either_vendor(file, found):
    queued(file, ("nchwToNhwcKernel", 300), ("fprop", 1000), ("batched_transpose_32x32_half", 200))
    assert found()["layout_conversion"]["saving_ns"] == 500_000


def test_a_softmax_between_batched_products_is_unfused_attention(file, found):
    queued(file, ("gemm_qk", 400), ("softmax_warp_forward", 1000), ("gemm_pv", 400))
    assert found()["unfused_memory_bound"]["saving_ns"] == 1_400_000


@pytest.mark.parametrize(("names", "fault"), [("abc", "unfused_memory_bound"), ("ab", None), ("aaaa", None)])
def test_three_different_elementwise_kernels_could_be_one(file, found, names, fault):
    queued(file, *((ELEMENTWISE.format(name), 500) for name in names))
    assert set(found()) - {None} == {fault} - {None}


def test_the_late_rank_is_named_with_what_it_was_doing(tmp_path):
    late = next(
        each for each in explain(load(write_job(tmp_path)))["findings"] if each["fault"] == "straggler"
    )
    assert (late["where"]["rank"], late["saving_per_step_ns"]) == (1, 3_500_000)
    assert "log_loss" in late["where_text"]


def test_a_kernel_at_a_tie_names_both_limiters():
    trace = launches({"end_ticks": 100_000, "vgprs": 256, "agprs": 256, "lds_bytes": 65536})
    assert "64 KiB of LDS and 512" in explain(trace)["findings"][0]["title"]


def test_a_focus_leaves_out_other_kernels_savings(file, loaded):
    queued(file, ("nchwToNhwcKernel", 300), ("fprop", 1000), ("nhwcToNchwKernel", 200))
    assert explain(loaded(), kernel="nhwcToNchw")["findings"][0]["saving_ns"] == 200_000


def test_text_keeps_to_the_width_and_its_details_to_a_flag(file, tmp_path, cli, monkeypatch):
    queued(file, ("nchwToNhwcKernel", 300), ("fprop", 1000))
    path = file.write(tmp_path / "trace.json")
    monkeypatch.setenv("COLUMNS", "70")
    plain = cli("explain", path).out
    assert "\x1b" not in plain and "Method" not in plain
    assert max(map(len, plain.partition("Kernel ")[0].splitlines())) <= 70
    assert "Method" in cli("explain", path, "--details").out


def test_the_compiled_replay_saves_what_the_plain_one_does(monkeypatch):
    (plain,), (compiled,) = (find_example("gpt2_train").traces() for _ in range(2))
    expected = explain(plain)["findings"]
    monkeypatch.setattr("wavegauge.analysis.findings.replay._WORTH_COMPILING_EVENTS", 0)
    assert len(expected) > 2
    assert explain(compiled)["findings"] == expected
