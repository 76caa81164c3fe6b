"""The decisions of run.py, with the programs that it starts recorded and not run. CI runs it for real."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from wavegauge_viewer.startup import system_libraries

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the pretended machine is a Debian one")


@pytest.fixture
def script(tmp_path, monkeypatch):
    """A copy in an empty checkout, on a machine with apt-get, as root, lacking `script.absent`."""
    shutil.copy(Path(__file__).parents[1] / "run.py", tmp_path)
    (tmp_path / "pyproject.toml").write_text("one")
    spec = importlib.util.spec_from_file_location("run", tmp_path / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.calls, module.failing, module.absent = [], [], []

    def call(command, **_):
        line = " ".join(map(str, command))
        if command[0] == module.PYTHON and not module.PYTHON.exists():
            raise FileNotFoundError(line)
        if any(text in line for text in module.failing):
            return 1
        module.calls.append(line)
        if "-m venv" in line:
            module.PYTHON.parent.mkdir(parents=True, exist_ok=True)
            module.PYTHON.touch()
            (module.VENV / "pyvenv.cfg").touch()
        if "apt-get install" in line:
            module.absent.clear()
        return 0

    monkeypatch.setattr("subprocess.call", call)
    monkeypatch.setattr("shutil.which", lambda name: name == "apt-get")
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "system_libraries", system_libraries)
    monkeypatch.setattr(system_libraries, "missing", lambda window: list(module.absent))
    return module


def modules_run(script, *words):
    script.calls.clear()
    assert script.main(list(words)) == 0
    return [line.split(" -m ")[1].split()[0] for line in script.calls if " -m " in line]


def test_it_installs_once_and_again_only_when_something_changed(script):
    assert modules_run(script, "demo") == ["venv", "pip", "compileall", "wavegauge_cli"]
    assert modules_run(script, "demo") == ["wavegauge_cli"]
    assert modules_run(script, "test", "-k", "gaps") == ["pip", "compileall", "pytest"]
    assert script.calls[-3].endswith(".[dev]") and script.calls[-1].endswith("-k gaps")
    assert modules_run(script) == ["wavegauge_cli"]
    (script.ROOT / "pyproject.toml").write_text("two")
    assert modules_run(script, "setup") == ["pip", "compileall"]
    script.PYTHON.unlink()
    assert modules_run(script, "setup") == ["venv", "pip", "compileall"]


def test_a_failed_install_is_tried_again_and_failed_tests_fail(script):
    script.failing = ["pip install"]
    with pytest.raises(SystemExit, match="pip could not"):
        script.main(["test"])
    script.failing = ["-m pytest"]
    assert script.main(["test"]) == 1
    assert "pip install" in script.calls[-2]


@pytest.mark.parametrize(("user", "prefix"), [(0, "env"), (1000, "sudo -n env")])
def test_system_libraries_are_installed_where_it_may(script, monkeypatch, user, prefix):
    monkeypatch.setattr("os.geteuid", lambda: user)
    script.absent, script.failing = ["libEGL.so.1"], ["apt-get update"]
    assert modules_run(script, "demo")[-1] == "wavegauge_cli"
    assert script.calls[-2].startswith(prefix) and script.calls[-2].endswith(" libegl1")


def test_otherwise_the_command_is_printed(script, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    script.absent, script.failing = ["libEGL.so.1"], ["sudo"]
    with pytest.raises(SystemExit, match="sudo apt-get install -y --no-install-recommends libegl1"):
        script.main(["demo"])
    shutil.rmtree(script.VENV)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SystemExit, match=rf"sudo apt-get install .* python3\.{sys.version_info.minor}-venv"):
        script.main(["demo"])


def test_a_folder_that_is_not_an_environment_is_left_alone(script):
    script.VENV.mkdir()
    (script.VENV / "notes.txt").touch()
    with pytest.raises(SystemExit, match="not a virtual environment"):
        script.main(["setup"])
    assert script.calls == []
