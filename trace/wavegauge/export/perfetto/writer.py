"""Writes tracks, slices and counters as the packets of a Perfetto trace."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, NewType

import numpy as np
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

from wavegauge.arrays import MISSING, Floats, Ints, Labels, spread
from wavegauge.export.perfetto import lanes, wire
from wavegauge.export.perfetto.slices import Argument, Readings, Slices, Window, taken

_CHUNK_ROWS = 1 << 14
_SEQUENCE = 1
_Packet, _Event, _Annotation = protos.TracePacket, protos.TrackEvent, protos.DebugAnnotation
_Descriptor = protos.TrackDescriptor
_COUNTER_FIELDS = _Event.COUNTER_VALUE_FIELD_NUMBER, _Event.DOUBLE_COUNTER_VALUE_FIELD_NUMBER
_ARGUMENT_FIELDS = _Annotation.INT_VALUE_FIELD_NUMBER, _Annotation.DOUBLE_VALUE_FIELD_NUMBER


Track = NewType("Track", int)
"""A track's uuid."""


class Writer:
    """Children of a track are shown in the order in which they are made."""

    def __init__(self, file: IO[bytes], window: Window, shift_ticks: int = 0) -> None:
        self.window = window
        self.slice_counts: dict[str, int] = defaultdict(int)
        self.counter_samples = 0
        self._file = file
        self._shift_ticks = shift_ticks
        self._tracks = 0
        self._interned: dict[str, dict[str, int]] = defaultdict(dict)
        self._write_packet(sequence_flags=_Packet.SEQ_INCREMENTAL_STATE_CLEARED)

    def track(
        self,
        parent: Track | None,
        name: str,
        description: str = "",
        *,
        unit: str | None = None,
        scale: str = "",
    ) -> Track:
        """A group, or with any `unit` a counter. Sibling counters of one `scale` share their y axis."""
        self._tracks += 1
        trace = protos.Trace()
        track = trace.packet.add().track_descriptor
        track.uuid = track.sibling_order_rank = self._tracks
        track.name, track.child_ordering = _valid(name), _Descriptor.EXPLICIT
        if parent is not None:
            track.parent_uuid = parent
        if description:
            track.description = _valid(description)
        if unit is not None:
            track.counter.SetInParent()
        if unit:
            track.counter.unit_name = unit
        if scale:
            track.counter.y_axis_share_key = scale
        self._file.write(trace.SerializeToString())
        return Track(self._tracks)

    def lanes(self, parents: Ints, names: Labels, bounds: Ints, starts: Ints, ends: Ints) -> Ints:
        """Gives each slice's uuid. The slices between two `bounds` have one parent and one name, and get as
        many tracks of that name as they need.
        """
        lane, counts = lanes.side_by_side(starts, ends, bounds)
        first = self._tracks + 1
        self._tracks += int(counts.sum())
        group, lane_in_group = spread(counts)
        uuids = first + np.arange(len(group))
        for code, name in enumerate(names.names):
            rows = np.flatnonzero(names.codes[group] == code)
            track = wire.integer(_Descriptor.UUID_FIELD_NUMBER, uuids[rows])
            track += wire.integer(_Descriptor.PARENT_UUID_FIELD_NUMBER, parents[group[rows]])
            track += wire.message(_Descriptor.NAME_FIELD_NUMBER, [_valid(name).encode()])
            track += wire.integer(_Descriptor.SIBLING_ORDER_RANK_FIELD_NUMBER, (uuids - lane_in_group)[rows])
            packet = wire.message(_Packet.TRACK_DESCRIPTOR_FIELD_NUMBER, track)
            self._write_rows(wire.message(protos.Trace.PACKET_FIELD_NUMBER, packet), slice(0, len(rows)))
        return lane + first

    def row(self, parent: Track, name: str, slices: Slices) -> None:
        """One row of the UI, in which slices that overlap are stacked."""
        slices = self.window.cut(slices)
        self._stacked(parent, name, slices)

    def call_stack(self, parent: Track, name: str, slices: Slices) -> None:
        """Like `row`, but a slice inside another becomes its child."""
        slices = self.window.cut(slices)
        if not len(slices):
            return
        slices = slices.take(np.lexsort((-slices.ends, slices.starts)))
        fits = lanes.nesting(slices.starts, slices.ends)
        nested, rest = slices.take(fits), slices.take(~fits)
        uuid = self.track(parent, name)
        counts, end_times = lanes.closing_order(nested.starts, nested.ends)
        bounds = np.append(0, np.cumsum(counts))
        for rows in _chunks(len(nested)):
            ends = self._end(uuid, end_times[bounds[rows.start] : bounds[rows.stop]])
            self._write_rows(self._begin(uuid, nested.take(rows)) + wire.repeated(counts[rows], ends), rows)
        self._stacked(parent, name, rest)

    def slices(self, slices: Slices, uuids: Ints) -> None:
        """Slices that are already cut to the window, each on its track from `lanes`."""
        for rows in _chunks(len(slices)):
            part = slices.take(rows)
            self._write_rows(self._begin(uuids[rows], part) + self._end(uuids[rows], part.ends), rows)

    def counter(self, track: Track, times: Ints, values: Ints | Floats) -> None:
        """Each value holds until the next time."""
        self.counters(track, *self.window.cut_steps(times, values))

    def counters(self, uuids: Ints | int, times: Ints, values: Ints | Floats) -> None:
        """Values that are already cut to the window, each on its track."""
        self.counter_samples += len(times)
        for rows in _chunks(len(times)):
            value = _number(_COUNTER_FIELDS, values[rows])
            self._write_rows(self._event(_Event.TYPE_COUNTER, taken(uuids, rows), times[rows], value), rows)

    def _stacked(self, parent: Track, name: str, slices: Slices) -> None:
        if len(slices):
            group = np.array([parent]), Labels.of([name]), np.array([0, len(slices)])
            self.slices(slices, self.lanes(*group, slices.starts, slices.ends))

    def _begin(self, uuids: Ints | int, slices: Slices) -> wire.Layout:
        self.slice_counts[slices.category] += len(slices)
        category = self._iid("event_categories", slices.category)
        body = wire.integer(_Event.CATEGORY_IIDS_FIELD_NUMBER, category)
        body += wire.integer(_Event.NAME_IID_FIELD_NUMBER, self._iids("event_names", slices.names))
        for name, column in slices.arguments.items():
            body += self._argument(name, column)
        # A flow's id is its number plus one, since 0 means none.
        if slices.flows_out is not None:
            ids = wire.fixed64(_Event.FLOW_IDS_FIELD_NUMBER, slices.flows_out.flattened() + 1)
            body += wire.repeated(slices.flows_out.counts, ids)
        if slices.flow_in is not None:
            present = slices.flow_in != MISSING
            ids = wire.fixed64(_Event.TERMINATING_FLOW_IDS_FIELD_NUMBER, slices.flow_in[present] + 1)
            body += wire.repeated(present, ids)
        return self._event(_Event.TYPE_SLICE_BEGIN, uuids, slices.starts, body)

    def _end(self, uuids: Ints | int, times: Ints) -> wire.Layout:
        return self._event(_Event.TYPE_SLICE_END, uuids, times, [])

    def _event(self, kind: int, uuids: Ints | int, times: Ints, body: wire.Layout) -> wire.Layout:
        event = wire.integer(_Event.TYPE_FIELD_NUMBER, kind)
        event += wire.integer(_Event.TRACK_UUID_FIELD_NUMBER, uuids)
        packet = wire.integer(_Packet.TIMESTAMP_FIELD_NUMBER, times + self._shift_ticks)
        packet += wire.integer(_Packet.TRUSTED_PACKET_SEQUENCE_ID_FIELD_NUMBER, _SEQUENCE)
        packet += wire.message(_Packet.TRACK_EVENT_FIELD_NUMBER, event + body)
        return wire.message(protos.Trace.PACKET_FIELD_NUMBER, packet)

    def _argument(self, name: str, column: Argument) -> wire.Layout:
        if isinstance(column, Readings):
            return self._readings(name, column)
        if isinstance(column, Labels):
            present = column.codes != (column.names.index("") if "" in column.names else MISSING)
            iids = self._iids("debug_annotation_string_values", taken(column, present))
            value = wire.integer(_Annotation.STRING_VALUE_IID_FIELD_NUMBER, iids)
        else:
            present = column != MISSING
            value = _number(_ARGUMENT_FIELDS, column if present.all() else column[present])
        return wire.repeated(present, self._annotation(name, value))

    def _readings(self, name: str, readings: Readings) -> wire.Layout:
        positions, counts = readings.positions.flattened(), readings.positions.counts
        names = self._iids("debug_annotation_names", taken(readings.names, positions))
        entry = wire.integer(_Annotation.NAME_IID_FIELD_NUMBER, names)
        entry += _number(_ARGUMENT_FIELDS, readings.values[positions])
        entries = wire.repeated(
            counts[counts > 0], wire.message(_Annotation.DICT_ENTRIES_FIELD_NUMBER, entry)
        )
        return wire.repeated(counts > 0, self._annotation(name, entries))

    def _annotation(self, name: str, value: wire.Layout) -> wire.Layout:
        key = wire.integer(_Annotation.NAME_IID_FIELD_NUMBER, self._iid("debug_annotation_names", name))
        return wire.message(_Event.DEBUG_ANNOTATIONS_FIELD_NUMBER, key + value)

    def _iids(self, table: str, texts: Labels) -> Ints | int:
        """Only texts that are used enter the file, so a range holds nothing of the rest."""
        if len(texts) and texts.codes.min() == texts.codes.max():
            return self._iid(table, texts[0])
        used = np.flatnonzero(np.bincount(texts.codes))
        iids = np.zeros(len(texts.names), np.int64)
        iids[used] = [self._iid(table, texts.names[code]) for code in used.tolist()]
        return iids[texts.codes]

    def _iid(self, table: str, text: str) -> int:
        known = self._interned[table]
        if text not in known:
            known[text] = len(known) + 1
            entry: dict[str, object] = {"iid": known[text]}
            if table == "debug_annotation_string_values":
                entry["str"] = _valid(text).encode()
            else:
                entry["name"] = _valid(text) or "(unnamed)"
            self._write_packet(interned_data={table: [entry]})
        return known[text]

    def _write_packet(self, **fields: object) -> None:
        trace = protos.Trace()
        trace.packet.add(trusted_packet_sequence_id=_SEQUENCE, **fields)
        self._file.write(trace.SerializeToString())

    def _write_rows(self, layout: wire.Layout, rows: slice) -> None:
        self._file.write(wire.encode(layout, rows.stop - rows.start).data)


def _number(fields: tuple[int, int], values: Any) -> wire.Layout:
    """`fields` are the one for an integer and the one for a double."""
    return wire.fixed64(fields[1], values) if values.dtype.kind == "f" else wire.integer(fields[0], values)


def _chunks(rows: int) -> Iterator[slice]:
    return (slice(first, min(first + _CHUNK_ROWS, rows)) for first in range(0, rows, _CHUNK_ROWS))


def _valid(text: str) -> str:
    """File names may hold bytes that are not UTF-8, which protobuf refuses."""
    return text.encode(errors="replace").decode()
