from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from both_forms import both_forms
from wavegauge.arrays import intervals
from wavegauge.index import levels_in_numpy
from wavegauge.index.events import SortedEvents
from wavegauge.index.levels import Levels
from wavegauge.index.spans import Spans

LAST = 60
SPANS = st.lists(st.tuples(st.integers(0, LAST), st.integers(0, LAST), st.integers(0, 5)), max_size=60)
EDGES = st.lists(st.integers(-4, LAST + 4), min_size=2, max_size=30, unique=True).map(sorted)
SERIES, WEIGHT = np.array([0, 1, 2, 0, 1, 2]), np.array([1, 1, 1, 3, 2, 7])


def columns(spans):
    rows = np.array(sorted((min(a, b), max(a, b), kind) for a, b, kind in spans), np.int64).reshape(-1, 3)
    return rows[:, 0].copy(), rows[:, 1].copy(), rows[:, 2].copy()


def level_at(tick, starts, ends, kinds):
    open_now = (starts <= tick) & (tick < ends)
    return np.bincount(SERIES[kinds[open_now]], WEIGHT[kinds[open_now]], minlength=3)


# The largest scale leaves no room to pack codes below times, and makes the moments wrap around.
@settings(max_examples=250)
@given(SPANS, EDGES, st.integers(1, 9), st.sampled_from([1, 1000, 2**55]), st.sampled_from([0, 2**60 + 1]))
def test_levels_equal_brute_force(spans, edges, stride, scale, origin):
    with both_forms(), patch.multiple(levels_in_numpy, _CHUNK_EVENTS=16, _CHUNK_PIXELS=7):
        check_levels(spans, edges, stride, scale, origin)


def check_levels(spans, edges, stride, scale, origin):
    starts, ends, kinds = columns(spans)
    scale = min(scale, 2**55 if len(spans) < 2 else 2**48)
    parts = [
        (starts[rows] * scale + origin, ends[rows] * scale + origin, kinds[rows]) for rows in np.s_[:7, 7:]
    ]
    timeline = SortedEvents.build(parts, 6 if scale < 2**40 else 40_000, (origin, origin + LAST * scale))
    levels = Levels.build(timeline, SERIES, WEIGHT, 3, stride)
    total = Levels.build(timeline, SERIES * 0, WEIGHT, 1, stride)
    pixels = [
        np.array([level_at(tick, starts, ends, kinds) for tick in range(a, b)])
        for a, b in zip(edges, edges[1:], strict=False)  # noqa: RUF007
    ]
    scaled = np.array(edges) * scale
    sums = [p.sum(axis=1) for p in pixels]
    np.testing.assert_array_equal(np.hstack(total.extremes(scaled)), [(s.min(), s.max()) for s in sums])
    running = [p.mean(axis=0).cumsum() / 2 for p in pixels]
    np.testing.assert_allclose(levels.means(scaled, 0.5, running=True), running, rtol=1e-6)
    np.testing.assert_allclose(levels.means(scaled), [p.mean(axis=0) for p in pixels], rtol=1e-6)
    np.testing.assert_array_equal(levels.extremes(scaled)[1], [p.max(axis=0) for p in pixels])
    np.testing.assert_array_equal(levels.extremes(scaled)[0], [p.min(axis=0) for p in pixels])


@given(SPANS, EDGES)
def test_span_rows_hide_nothing_and_invent_nothing(spans, edges):
    starts, ends, _ = columns(spans)
    rows = Spans.packed(starts, ends, np.arange(len(starts))).rows
    assert sorted(item for row in rows for item in row.items) == list(range(len(starts)))
    for row in rows:
        owner = {
            tick: i for i, (a, b) in enumerate(zip(row.starts, row.ends, strict=True)) for tick in range(a, b)
        }
        assert len(owner) == (row.ends - row.starts).sum()
        under, coverage = row.under(np.array(edges)), row.coverage(np.array(edges))
        for pixel in range(len(edges) - 1):
            present = [owner[tick] for tick in range(edges[pixel], edges[pixel + 1]) if tick in owner]
            assert under[pixel] in (present or [-1])
            assert coverage[pixel] == len(present) / (edges[pixel + 1] - edges[pixel])


@given(SPANS)
def test_interval_helpers_equal_brute_force(spans):
    starts, ends, _ = columns(spans)
    depth = [int(((starts <= tick) & (tick < ends)).sum()) for tick in range(LAST + 1)]
    assert intervals.peak(starts, ends) == max(depth)
    times, levels = intervals.steps(starts, ends)
    assert [([0, *levels[times <= tick]])[-1] for tick in range(LAST + 1)] == depth
    firsts, lasts = intervals.union(starts, ends)
    assert [bool(((firsts <= tick) & (tick < lasts)).any()) for tick in range(LAST + 1)] == [
        d > 0 for d in depth
    ]
    assert (firsts[1:] > lasts[:-1]).all()


@pytest.mark.parametrize("span_bits", [0, 3, 12, 25, 31, 47, 57])
@pytest.mark.parametrize("crowded_share", [0, 0.6])
def test_many_events_are_sorted_with_their_codes(span_bits, crowded_share, monkeypatch):
    monkeypatch.setattr("wavegauge.arrays.compiled.MANY_ROWS", 1)
    monkeypatch.setattr("wavegauge.index.events._BUCKET_EVENTS", 64)
    rng, origin = np.random.default_rng(span_bits), 2**60 + 1
    starts, ends = np.sort(rng.integers(0, 2**span_bits, (2, 3000)), axis=0)
    starts[rng.random(3000) < crowded_share] >>= span_bits // 2 + 1
    kinds = rng.integers(0, 16, 3000)
    found = SortedEvents.build([(starts + origin, ends + origin, kinds)], 16, (origin, origin + 2**span_bits))
    expected = sorted([*zip(starts, 2 * kinds + 1, strict=True), *zip(ends, 2 * kinds, strict=True)])
    assert found.ticks.tolist() == [ticks for ticks, _ in expected]
    assert sorted(zip(found.ticks, found.codes, strict=True)) == expected
