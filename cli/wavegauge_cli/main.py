"""The entry points. Only the chosen command's module is imported, so that start-up stays quick."""

import argparse
import atexit
import contextvars
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NoReturn

COMMANDS = {
    "view": "open traces in the window (the default)",
    "demo": "open a bundled example",
    "info": "say what a capture holds and what is missing",
    "explain": "rank what costs the most, and account for every wave slot",
    "gaps": "give each idle gap a cause",
    "hotspots": "say what resident waves did, and at which instructions and lines",
    "breakdown": "split the time by step, operator, module, frame, collective or rank",
    "compare": "say what changed between two runs",
    "occupancy": "work out a kernel's occupancy ceiling",
    "counters": "summarise hardware counters",
    "packets": "decode a log of PM4 and AQL packets",
    "plan": "pack counters into the fewest passes",
    "simulate": "run the simulator on a scenario, or replay a trace",
    "record": "capture a program on an AMD or NVIDIA GPU",
    "convert": "save a capture as plain tables",
    "shot": "draw the timeline as PNG, SVG or PDF, with no display",
    "report": "write one self-contained HTML page",
}
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    return _guarded("wavegauge", partial(_choose, list(sys.argv[1:] if argv is None else argv)))


def _choose(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"]) or words == ["help"]:
        print(_overview())
        return 0
    if words[:1] == ["--version"]:
        from importlib.metadata import version

        print(f"wavegauge {version('wavegauge')}")
        return 0
    if words and words[0] not in COMMANDS and words[0].isalpha() and not os.path.lexists(words[0]):
        print(
            f"wavegauge: {words[0]} is neither a command nor a file (see wavegauge --help)", file=sys.stderr
        )
        return 2
    name = words.pop(0) if words and words[0] in COMMANDS else "view"
    return _run(name, f"wavegauge {name}", COMMANDS[name], words)


def trace2perfetto(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = "trace2perfetto"
    return _guarded(name, partial(_run, name, name, "write a capture as a Perfetto trace", words))


def _overview() -> str:
    lines = [
        "usage: wavegauge COMMAND [options]",
        "       wavegauge PATH...",
        "",
        "Shows how full a GPU was, compute unit by compute unit, and says why it was not fuller.",
        "",
        *(f"  {name:<10} {summary}" for name, summary in COMMANDS.items()),
        "",
        "Each command has its own --help. For Perfetto, use the trace2perfetto command.",
    ]
    return "\n".join(lines)


def _check_paths(args: argparse.Namespace) -> None:
    """Raises OSError for a loop of links or an overlong name, on which pathlib raises other things."""
    for value in vars(args).values():
        for path in value if isinstance(value, list) else [value]:
            if isinstance(path, Path):
                with suppress(FileNotFoundError, NotADirectoryError):
                    path.stat()


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this. Try a shorter capture."
    return (
        f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
    )


class _Terminated(KeyboardInterrupt):
    """A request to stop, raised so that unfinished outputs and temporary folders are removed."""


def _terminate(number: int, _frame: object) -> NoReturn:
    raise _Terminated(number)


def _guarded(prog: str, work: Callable[[], int]) -> int:
    """Turns every expected way of ending into an exit status, with no traceback."""
    if sys.stdout is None:
        print(f"{prog}: standard output is closed", file=sys.stderr)
        return 2
    stops = [signal.SIGTERM, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else [])]
    on_main_thread = threading.current_thread() is threading.main_thread()
    caught = [number for number in stops if on_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in caught:
            signal.signal(number, _terminate)
        try:
            status = work()
        except SystemExit as stop:
            status = int(stop.code or 0)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does.
        _discard_output()
        return 141
    except KeyboardInterrupt as stop:
        return 128 + int(stop.args[0]) if isinstance(stop, _Terminated) else 130
    except ImportError as error:
        # An extension module that is interrupted while it loads reports only that it failed.
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            return 130
        raise
    except (OSError, MemoryError) as error:
        print(f"{prog}: {_message(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return 2
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
    return status


def _discard_output() -> None:
    """Keeps Python from complaining at exit of what it could not write."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _stopped_at_once() -> Iterator[None]:
    """While modules load there is nothing to clean up, and an exception raised in NumPy's is lost."""
    is_ours = threading.current_thread() is threading.main_thread()
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if is_ours and callable(signal.getsignal(n))]
    handlers = {number: signal.signal(number, lambda own, _: os._exit(128 + own)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _run(name: str, prog: str, summary: str, words: list[str]) -> int:
    # Searching the modules' objects for garbage, as they load and at the end, slows every command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    with _stopped_at_once():
        from wavegauge.errors import WavegaugeError

        command = import_module(f"wavegauge_cli.commands.{name}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog=prog, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
    command.add_arguments(parser)
    args = parser.parse_args(words)
    _check_paths(args)
    if (
        str(getattr(args, "output", "")) == "-"
        and name in ("shot", "demo", "trace2perfetto")
        and sys.stdout.isatty()
    ):
        parser.error("-o - would write binary data to the terminal: redirect it, or name a file")
    context = contextvars.copy_context()
    if sys.stderr and sys.stderr.isatty():
        from wavegauge.readers.loading import default_progress
        from wavegauge_cli.progress import ProgressLine

        context.run(default_progress.set, ProgressLine())
    try:
        return int(context.run(command.run, args) or 0)
    except WavegaugeError as error:
        print(f"{prog}: {error}", file=sys.stderr)
        return 2
