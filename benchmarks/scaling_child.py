"""One measurement for scaling.py, in a process of its own: ACTION WARM_UP_FOLDER FOLDER. Needs Linux."""

import ctypes
import gc
import json
import re
import sys
import time
from functools import partial
from pathlib import Path

import pyarrow as pa

import wavegauge
from wavegauge.model import tables_of


def _prepared(action, folder):
    if action == "load":
        return partial(wavegauge.load, folder)
    return partial(getattr(wavegauge, action), wavegauge.load(folder))


def _status_bytes(key):
    return int(re.search(rf"{key}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024


def _reset_peak():
    """Freed memory goes back to the system first, or the run would use it again unseen."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def measure(action, warm_up, folder):
    _prepared(action, warm_up)()
    run = _prepared(action, folder)
    _reset_peak()
    before_bytes, started_s = _status_bytes("VmRSS"), time.process_time()
    result = run()
    cpu_s, peak_bytes = time.process_time() - started_s, _status_bytes("VmHWM") - before_bytes
    trace = result if action == "load" else run.args[0]
    rows = {name: len(table) for name, table in tables_of(trace).items()}
    rows["packets"] = trace.capture.packet_log.count("size(")
    return {"cpu_s": cpu_s, "peak_bytes": peak_bytes, "rows": rows}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
