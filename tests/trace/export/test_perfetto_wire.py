"""The bulk encoder against the protobuf library's parser."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from wavegauge.export.perfetto import wire

EDGES = [sign * (2**bits + step) for bits in range(0, 63, 7) for step in (-1, 0) for sign in (1, -1)]
INT64 = st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1)


def events(layout, rows):
    data = wire.encode(wire.message(1, wire.message(11, layout)), rows)
    return [packet.track_event for packet in Trace.FromString(data.tobytes()).packet]


def test_varints_of_every_width():
    for bits in range(1, 64):
        values = [0, 2**bits - 1, 2 ** (bits - 1), (2**bits - 1) // 3]
        assert [e.counter_value for e in events(wire.integer(30, np.array(values)), 4)] == values


def test_varints_that_share_their_upper_bits():
    for bits in range(4, 63):
        for first in (2**bits - 2, 2**bits + 5):
            values = [first, first + 1, first + 3]
            assert [e.counter_value for e in events(wire.integer(30, np.array(values)), 3)] == values


@given(st.lists(st.tuples(INT64, st.none() | INT64, st.lists(st.floats(allow_nan=False))), min_size=1))
def test_required_optional_and_repeated_fields(rows):
    required, optional, lists = zip(*rows, strict=True)
    present = np.array([value is not None for value in optional])
    given_values = np.array([value for value in optional if value is not None], np.int64)
    doubles = np.array([value for values in lists for value in values], np.float64)
    layout = wire.repeated(present, wire.message(4, wire.integer(4, given_values)))
    layout += wire.integer(30, np.array(required, np.int64))
    layout += wire.repeated(np.array([len(values) for values in lists]), wire.fixed64(46, doubles))
    found = [
        (
            e.counter_value,
            next((a.int_value for a in e.debug_annotations), None),
            e.extra_double_counter_values,
        )
        for e in events(layout, len(rows))
    ]
    assert found == rows
