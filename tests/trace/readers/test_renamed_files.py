"""What renaming keeps, as docs/reference/formats.md promises it."""

import random
import shutil

import pytest

import wavegauge
from sqtt_streams import GENERATIONS, Stream, codes, rows
from support import cases, data


def renamed_copy(original, folder, *, suffixes):
    """Copies every file under a meaningless name, in shuffled order. Folders keep their places."""
    files = [original] if original.is_file() else sorted(f for f in original.rglob("*") if f.is_file())
    random.Random(suffixes).shuffle(files)
    for number, file in enumerate(files):
        place = folder if original.is_file() else folder / file.parent.relative_to(original)
        place.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, place / f"f{number:03}{file.suffix if suffixes else ''}")
    return folder


def times(trace):
    waves = rows(trace.waves, "start_ticks", "end_ticks", "cu", "simd", "slot")
    return trace.time_unit, sorted(waves), sorted(rows(trace.dispatches, "start_ticks", "end_ticks"))


@pytest.mark.parametrize("suffixes", [True, False], ids=["suffixes", "bare"])
@cases("dispatch", "waves")
def test_a_renamed_capture_has_the_same_waves_and_times(case, suffixes, tmp_path):
    original = data(case["family"]) / case["open"]
    trace = wavegauge.load(renamed_copy(original, tmp_path, suffixes=suffixes))
    found = wavegauge.info(trace)
    assert {key: found[key] for key in case["expected"]} == case["expected"]
    before = wavegauge.load(original)
    assert times(trace) == times(before)
    assert len(trace.counters) == len(before.counters)


def write_stream(path, generation, se, first_ticks):
    """One wave, on the CU whose number is the engine's."""
    stream = Stream(generation).clock(0, first_ticks).launch(40).start(100, se, 0, 0).end(900, se, 0, 0)
    content = bytearray(stream.clock(1000, first_ticks + 100).bytes())
    if generation == 9:
        content[3] = se << 2
    path.write_bytes(content)


@pytest.mark.parametrize("generation", GENERATIONS)
def test_engines_are_numbered_by_their_headers_or_else_by_their_names(generation, tmp_path):
    for name, se in (("a", 5), ("b", 2)):
        write_stream(tmp_path / name, generation, se, 10**9 + se)
    trace = wavegauge.load(tmp_path)
    assert sorted(rows(trace.waves, "cu", "se")) == (
        [(2, 2), (5, 5)] if generation == 9 else [(2, 1), (5, 0)]
    )
    assert codes(trace)["stream_names_unknown"] == 1


@pytest.mark.parametrize("generation", [9, 12])
def test_streams_that_start_far_apart_are_different_captures(generation, tmp_path):
    for name, se, ticks in (("a", 0, 10**9), ("b", 0, 2 * 10**9), ("c", 1, 2 * 10**9), ("d", 1, 10**9)):
        write_stream(tmp_path / name, generation, se, ticks)
    # A tick is 10 ns, and the wave starts a tenth of the way through 100 ticks.
    for name, start_ns in (("a", 10**10 + 100), ("c", 2 * 10**10 + 100)):
        assert rows(wavegauge.load(tmp_path / name).waves, "se", "start_ticks") == [
            (0, start_ns),
            (1, start_ns),
        ]


def test_two_streams_of_one_gfx9_engine_are_never_one_capture(tmp_path):
    write_stream(tmp_path / "a", 9, 3, 10**9)
    write_stream(tmp_path / "b", 9, 3, 10**9 + 500)
    assert rows(wavegauge.load(tmp_path / "b").waves, "se", "start_ticks") == [(3, 10**10 + 5100)]


def test_a_renamed_decoded_folder_keeps_its_clock_and_says_that_counters_are_missing(tmp_path):
    (tmp_path / "a").write_text('{"0":[[100,0,0,0,1,1],[900,0,0,0,0,1]],"dispatches":{"1":"k"}}')
    (tmp_path / "b").write_text('{"SE0":[[0,5000],[1000,5100]],"metadata":{"frequency":100000000}}')
    (tmp_path / "c").write_text('{"counter_names":["SQ_WAVES"],"gfxip":9}')
    trace = wavegauge.load(tmp_path)
    assert rows(trace.waves, "start_ticks", "end_ticks") == [(50_100, 50_900)]
    assert "side_files_renamed" in codes(trace)
