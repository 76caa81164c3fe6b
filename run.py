#!/usr/bin/env python3
"""Sets wavegauge up in .venv, if it is not yet, and then does one thing.

  python3 run.py demo [OPTION...]   open the example, or with no display draw it
  python3 run.py test [OPTION...]   run the tests; options go to pytest
  python3 run.py setup              only set up, with the development tools

Afterwards the commands are in .venv/bin (on Windows, .venv\\Scripts).
"""

# An old Python must be able to parse this file, to be told that it is too old.
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PACKAGE_FOLDERS = ("cli", "resources", "sampler", "trace", "viewer")
STAMP = VENV / "wavegauge-setup.txt"


def main(words: "list[str]") -> int:
    command, options = (words[0], words[1:]) if words else ("demo", [])
    if command not in ("demo", "test", "setup"):
        asked = command in ("-h", "--help")
        print(__doc__, end="", file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"wavegauge needs Python 3.11 or newer, and {sys.executable} is {sys.version.split()[0]}")
    # Loaded apart from its package, which is not installed yet.
    sys.path.append(str(ROOT / "viewer/wavegauge_viewer/startup"))
    system = importlib.import_module("system_libraries")
    install_project(system, "" if command == "demo" else "[dev]")
    # Some tests open a real window on a virtual display.
    install_packages(system, system.missing(window=system.has_display() or command != "demo"))
    problem = system.advice(window=system.has_display() and command != "test")
    if problem:
        sys.exit(f"Set-up is not finished: {problem}\nThen run this again.")
    if command == "demo":
        return subprocess.call([PYTHON, "-m", "wavegauge_cli", "demo", *options])
    if command == "test":
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "2", *options], cwd=ROOT)
    say(f"Ready. The commands are in {PYTHON.parent}")
    return 0


def install_project(system: ModuleType, extras: str) -> None:
    # An editable install holds the checkout's path, so a moved checkout is installed again.
    state = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and STAMP.exists() and STAMP.read_text() in (state + extras, state + "[dev]"):
        return
    if not succeeds([PYTHON, "-c", f"import pip, sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"]):
        make_environment(system)
    say(f"Installing wavegauge and its libraries into {VENV}. The first time takes a minute or two.")
    STAMP.unlink(missing_ok=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", f".{extras}"], cwd=ROOT, stdout=sys.stderr):
        sys.exit("pip could not install wavegauge; its reason is above.")
    # As pip does for a wheel. Where Python may not keep bytecode, each start would take a second longer.
    succeeds([PYTHON, "-m", "compileall", "-q", *(ROOT / name for name in PACKAGE_FOLDERS)])
    STAMP.write_text(state + extras)


def make_environment(system: ModuleType) -> None:
    if VENV.exists() and any(VENV.iterdir()) and not (VENV / "pyvenv.cfg").exists():
        sys.exit(f"{VENV} is not a virtual environment. Move it away and run this again.")
    if importlib.util.find_spec("ensurepip") is None and shutil.which("apt-get"):
        # Debian and Ubuntu ship this part of Python separately.
        packages = [f"python3.{sys.version_info.minor}-venv"]
        if not install_packages(system, packages):
            command = system.as_typed(system.install_commands(packages))
            sys.exit(
                f"This Python cannot make a virtual environment. Run:\n  {command}\nThen run this again."
            )
    if subprocess.call([sys.executable, "-m", "venv", "--clear", VENV], stdout=sys.stderr):
        sys.exit(f"Python could not make {VENV}; its reason is above.")


def install_packages(system: ModuleType, names: "list[str]") -> bool:
    """Installs as root, or through a sudo that asks for no password. Says whether that worked."""
    commands = system.install_commands(names) if names else []
    if not commands:
        return False
    prefix = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if prefix and not succeeds([*prefix, "true"]):
        return False
    say(f"Installing system packages: {system.as_typed(commands)}")
    prefix += ["env", "DEBIAN_FRONTEND=noninteractive"]
    # One unreachable repository fails the update of the lists, but need not fail the install.
    statuses = [subprocess.call([*prefix, *command], stdout=sys.stderr) for command in commands]
    return statuses[-1] == 0


def succeeds(command: "list[str | Path]") -> bool:
    try:
        return subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
