import wavegauge
from decoded_folders import save_folder, traced_wave
from small_traces import two_kernels
from wavegauge.index import cache
from wavegauge.readers.plain import tables
from wavegauge.readers.thread_trace.decoded import details


def test_the_timeline_opens_before_many_instructions_are_read(new_window, tmp_path, monkeypatch):
    monkeypatch.setattr(details, "QUICK_BYTES", 0)
    driver, seen = new_window(), []

    def on_opened():
        trace = driver.session.document.trace
        seen.append((len(trace.waves), len(trace.instructions)))
        if len(seen) == 1:
            driver.session.change(range_ticks=(100, 300))

    driver.session.opened.connect(on_opened)
    driver.open(save_folder(tmp_path / "ui", [traced_wave(1000)]))
    assert seen == [(1, 0), (1, 5)] and driver.state.range_ticks == (100, 300)
    assert not driver.session.document.trace.noted("instructions_pending")


def test_kernels_are_shown_before_many_waves_are_read(new_window, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "QUICK_BYTES", 0)
    wavegauge.convert(two_kernels(), tmp_path / "run")
    driver, seen = new_window(), []

    def on_opened():
        trace, lanes = driver.session.document.trace, driver.session.lane_set.lanes(driver.state)
        seen.append(
            (len(trace.dispatches), len(trace.waves), any(lane.kind == "occupancy" for lane in lanes))
        )

    driver.session.opened.connect(on_opened)
    driver.open(tmp_path / "run")
    # No modelled occupancy stands in for the waves that are on their way.
    assert seen == [(3, 0, False), (3, 53, True)]
    assert not driver.session.document.trace.is_pending


def test_a_cached_trace_is_drawn_alike_though_a_worker_fetches_its_frames(new_window, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_WAVES", 1)
    wavegauge.convert(two_kernels(), tmp_path / "run")
    pictures = {}
    for _ in range(2):
        driver = new_window().open(tmp_path / "run")
        driver.press("W")
        driver.qtbot.waitUntil(lambda driver=driver: driver.canvas.is_drawn)
        pictures[driver.session.runs.is_on_disk] = driver.canvas.grab().toImage()
        driver.window.close()
    assert pictures[True] == pictures[False]
