"""PySide crashes if two threads build one of its classes at once, so none may be left for a worker."""

import os
import subprocess
import sys

import pytest
from PySide6 import QtGui, QtWidgets

# Stops as the window's code is imported, and prints the classes that are yet to be built.
PROGRAM = """
import sys
from wavegauge_cli.commands import demo
from wavegauge_cli.main import main

class Watcher:
    def find_spec(self, name, *_):
        if name == "wavegauge_viewer.window.main_window":
            from PySide6 import QtCore, QtGui, QtWidgets
            print(sorted({n for m in (QtCore, QtGui, QtWidgets) for n in dir(m) if n not in vars(m)}))
            sys.exit(0)

demo.has_display = lambda: True
sys.meta_path.insert(0, Watcher())
main(sys.argv[1:])
"""


@pytest.mark.parametrize("command", ["view", "demo"])
def test_a_window_starts_with_all_of_qts_classes_built(command):
    environment = {name: value for name, value in os.environ.items() if name != "PYSIDE6_OPTION_LAZY"}
    done = subprocess.run([sys.executable, "-c", PROGRAM, command], env=environment, capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr


def test_so_do_the_windows_of_these_tests():
    assert "QRhiWidget" in vars(QtWidgets)
    assert "QRasterWindow" in vars(QtGui)
