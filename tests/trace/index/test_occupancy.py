"""The index of a whole trace against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from small_traces import ORIGIN_NS
from wavegauge.index.range_stats import emptiest
from wavegauge.index.trace_index import TraceIndex
from wavegauge.model import Device, Dispatches, Trace, Waves, wave_order
from wavegauge.model.tidy import tidy

TICKS = st.integers(0, 40)
WAVES = st.lists(
    st.tuples(
        TICKS, TICKS, st.integers(0, 1), st.integers(0, 2), st.sampled_from([0, 3, 130]), st.integers(-1, 2)
    ),
    min_size=1,
    max_size=40,
)


@given(
    WAVES, st.lists(TICKS, min_size=2, max_size=12, unique=True).map(sorted), st.sampled_from([3, 1 << 16])
)
def test_waves_by_unit_and_kernel(rows, edges, chunk_rows):
    a, b, device, se, cu, dispatch = np.array(rows).T
    starts, ends = np.minimum(a, b), np.maximum(a, b)
    waves = Waves.build(
        start_ticks=starts + ORIGIN_NS,
        end_ticks=ends + ORIGIN_NS,
        device=device,
        se=se,
        cu=cu,
        dispatch=dispatch,
    )
    dispatches = Dispatches.build(
        start_ticks=ORIGIN_NS + np.arange(3), end_ticks=ORIGIN_NS + 40, kernel=["a", "b", "c"]
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_CHUNK_ROWS", "_DENSE_KEYS"):
            patch.setattr(wave_order, name, chunk_rows)
        patch.setattr("wavegauge.arrays.compiled.MANY_ROWS", chunk_rows)
        patch.setattr("wavegauge.index.events._BUCKET_EVENTS", chunk_rows)
        index = TraceIndex.of(tidy(Trace(devices=(Device(0), Device(1)), waves=waves, dispatches=dispatches)))
    lefts, rights = np.array(edges[:-1])[:, None], np.array(edges[1:])[:, None]
    shares = np.maximum(np.minimum(ends, rights) - np.maximum(starts, lefts), 0) / (rights - lefts)
    for number in np.unique(device):
        found, here = index.devices[number].recorded, device == number
        units = sorted(set(zip(se[here], cu[here], strict=True)))
        assert list(zip(found.units.se, found.units.cu, strict=True)) == units
        expected = [shares[:, here & (se == s) & (cu == c)].sum(axis=1) for s, c in units]
        np.testing.assert_allclose(found.per_unit(np.array(edges) + ORIGIN_NS).T, expected, rtol=1e-6)
        by_group = found.per_group(np.array(edges) + ORIGIN_NS)
        for row in range(-1, 3):
            mean = shares[:, here & (dispatch == row)].sum(axis=1) / len(units)
            np.testing.assert_allclose(by_group[:, index.groups.of_dispatch[row]], mean, rtol=1e-6)


def test_a_small_modelled_grid_is_dealt_to_the_xcds_in_turn():
    dispatch = Dispatches.build(
        start_ticks=[0], end_ticks=[100], kernel="k", workgroups=10, workgroup_size=256, vgprs=32
    )
    found = (
        TraceIndex.of(tidy(Trace(devices=(Device(name="MI300X"),), dispatches=dispatch))).devices[0].derived
    )
    waves = found.per_unit(np.array([0, 100]))[0][found.series_of_unit]
    assert len(waves) == 304
    assert np.bincount(found.units.se // 4, waves).tolist() == [8, 8, 4, 4, 4, 4, 4, 4]


def test_the_emptiest_stretch_is_the_long_dip_and_not_the_gap():
    starts, ends = np.array([(0, 1000), (0, 300), (700, 1000), (5000, 5500), (5000, 5500)]).T
    trace = Trace(
        waves=Waves.build(start_ticks=starts, end_ticks=ends, dispatch=[0, 0, 0, 1, 1]),
        dispatches=Dispatches.build(start_ticks=[0, 5000], end_ticks=[1000, 5500], kernel="k"),
    )
    assert emptiest(TraceIndex.of(tidy(trace)).devices[0]) == pytest.approx((300, 700), abs=3)
