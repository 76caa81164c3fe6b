import importlib.util
import os
import subprocess
import sys

import numba
import pytest

from wavegauge.arrays.machine_code_cache import keep_on_disk

WATCH = """
import sys, types
class Watched(types.ModuleType):
    def __setattr__(self, name, value):
        assert name not in ("stdout", "stderr"), name
        super().__setattr__(name, value)
import numpy as np
from wavegauge.arrays.intervals import _pack_compiled
sys.__class__ = Watched
_pack_compiled(np.arange(2), np.arange(2))
sys.__class__ = types.ModuleType
"""


def test_loading_compiled_loops_leaves_the_standard_streams_alone():
    """They load on a thread of their own, so a swap there would send another thread's output astray."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_DISABLE")}
    subprocess.run([sys.executable, "-c", WATCH], check=True, env=clean)


@pytest.fixture
def usual_cache_folders(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("NUMBA_CACHE_DIR", raising=False)
        numba.config.reload_config()
        yield
    numba.config.reload_config()


def doubler(folder):
    """Imports a compiled function afresh, as a new process would."""
    file = folder / "doubling.py"
    if not file.exists():
        file.write_text("def double(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("doubling", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    keep_on_disk(dispatcher := numba.njit(module.double))
    return dispatcher


def test_damaged_machine_code_is_compiled_again(tmp_path, monkeypatch, usual_cache_folders):
    monkeypatch.setitem(sys.modules, "doubling", sys)  # Numba looks for the module of what it loads.

    def result_and_hits():
        double = doubler(tmp_path)
        return double(21), sum(double.stats.cache_hits.values())

    assert [result_and_hits(), result_and_hits()] == [(42, 0), (42, 1)]
    (file,) = tmp_path.rglob("*.nbc")
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 1
    file.write_bytes(content)
    assert [result_and_hits(), result_and_hits()] == [(42, 0), (42, 1)]


def test_with_no_writable_folder_it_is_compiled_in_memory(tmp_path, monkeypatch, usual_cache_folders):
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()  # Not even root can make a folder below a file.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert (doubler(tmp_path)(21), list(tmp_path.rglob("*.nbc"))) == (42, [])


LOOPS = """
from wavegauge.arrays.compiled import compiled
@compiled(stand_in=lambda values: "stand-in")
def form(values):
    return "machine code"
"""


def printed(folder, script):
    """Runs a script in a new process, with a loop that says which of its forms ran."""
    if not (file := folder / "loops.py").exists():
        file.write_text(LOOPS)
    start = f"import sys, time, numpy as np; sys.path.append({str(folder)!r}); from loops import form\n"
    own = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.check_output([sys.executable, "-c", start + script], text=True, env=own).splitlines()


def test_a_stand_in_needs_no_numba(tmp_path):
    assert printed(tmp_path, "print(form(np.zeros(99)), 'numba' in sys.modules)") == ["stand-in False"]


def test_the_background_loads_each_type_that_was_seen(tmp_path):
    script = """
from wavegauge.arrays import compiled
compiled.load_in_background()
inputs = [np.zeros((3, 3)), np.zeros((3, 3)).T, np.zeros(9)[::2], np.broadcast_to(1, 5)]
print({form(each) for each in inputs})
while compiled.is_loading():
    time.sleep(0.02)
code = form.machine_code
print({form(each) for each in inputs}, len(code.signatures))
"""
    assert printed(tmp_path, script) == ["{'stand-in'}", "{'machine code'} 4"]
