"""How long Perfetto's trace processor takes to load a folder's waves, as the leanest slices possible."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from large_inputs import ORIGIN_NS
from perfetto.trace_builder.proto_builder import TraceProtoBuilder

_TRACKS = 32 * 10 * 4 * 8


def load_seconds(folder: Path, perfetto_sql: Path) -> float:
    """By the tool's own timer, which leaves out its start. One track a slot; no counters, no arguments."""
    path, waves = folder.with_suffix(".pftrace"), pq.ParquetFile(folder / "waves.parquet")
    with path.open("wb") as file:
        file.write(_tracks())
        for batch in waves.iter_batches():
            part = {name: batch[name].to_numpy() for name in batch.schema.names}
            track = ((part["se"] * 10 + part["cu"]) * 4 + part["simd"]) * 8 + part["slot"] + 1
            file.write(
                np.hstack(
                    [_events(part[f"{edge}_ns"], track, kind) for edge, kind in (("start", 1), ("end", 2))]
                ).data
            )
    done = subprocess.run(
        [perfetto_sql, "--time", path, "select count(*) as n from slice where dur > 0"],
        capture_output=True,
        text=True,
        check=True,
    )
    path.unlink()
    assert json.loads(done.stdout) == [{"n": waves.metadata.num_rows}], done.stdout
    return float(re.search(r"load_seconds=([\d.]+)", done.stderr)[1])


def _tracks() -> bytes:
    builder = TraceProtoBuilder()
    first = builder.add_packet()
    first.trusted_packet_sequence_id, first.sequence_flags = 1, 1
    first.interned_data.event_names.add(iid=1, name="wave")
    for uuid in range(1, _TRACKS + 1):
        track = builder.add_packet().track_descriptor
        track.uuid, track.name = uuid, f"slot {uuid}"
    return builder.serialize()


def _events(times_ns: np.ndarray, tracks: np.ndarray, kind: int) -> np.ndarray:
    """A packet for each row: timestamp, sequence, and a track event's type, track and, at a start, name."""
    name = [0x50, 1] * (kind == 1)
    parts = (
        [0x0A, 16 + len(name), 0x40],
        _varint(times_ns - ORIGIN_NS, 5),
        [0x50, 1, 0x5A, 6 + len(name), 0x48, kind, 0x58],
        _varint(tracks, 3),
        name,
    )
    return np.hstack([np.broadcast_to(np.array(p, np.uint8), (len(tracks), np.shape(p)[-1])) for p in parts])


def _varint(values: np.ndarray, size: int) -> np.ndarray:
    return values[:, None] >> 7 * np.arange(size) & 127 | 128 * (np.arange(size) < size - 1)
