"""Private. The desktop window: input, menus and files. What it draws comes from the lanes."""

import os

# PySide builds each class at its first use, and crashes if two threads do so at once. The window's workers
# use Qt too, so all classes are built when Qt is imported. This must be set before that.
os.environ["PYSIDE6_OPTION_LAZY"] = "0"
