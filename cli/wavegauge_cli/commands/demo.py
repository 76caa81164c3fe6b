import argparse
import os
import sys
from itertools import chain, count
from pathlib import Path

import wavegauge_viewer
from wavegauge.analysis.results import results_of
from wavegauge.export.outputs import STANDARD_OUTPUT, require_empty
from wavegauge_cli.printing import print_table
from wavegauge_viewer.startup.examples import DEFAULT, copy_captures, examples, find_example
from wavegauge_viewer.startup.options import require_qt
from wavegauge_viewer.startup.system_libraries import has_display

_PICTURE = Path("wavegauge-demo.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", default=DEFAULT, metavar="NAME", help=f"default: {DEFAULT}")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--list", action="store_true", help="name the examples")
    group.add_argument("--copy", type=Path, metavar="DIR", help="write the real captures into a new folder")
    group.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help=f"draw a picture; with no display, {_PICTURE}"
    )


def run(args: argparse.Namespace) -> int:
    if args.list:
        rows = [
            (each.name, "H100 capture" if each.folders else "simulated", each.description)
            for each in examples()
        ]
        print_table(("Name", "Kind", "Shows"), rows)
        return 0
    if args.copy:
        require_empty(args.copy)
        copy_captures(args.copy)
        print(f"Wrote {args.copy}", file=sys.stderr)
        return 0
    example = find_example(args.name)
    if has_display() and not args.output:
        require_qt(window=True)
        from wavegauge_viewer.window.app import run_window

        return run_window(lambda opening: opening.open_example(example))
    names = chain([_PICTURE], (_PICTURE.with_stem(f"{_PICTURE.stem}-{number}") for number in count(2)))
    output = args.output or next(name for name in names if not os.path.lexists(name))
    traces = example.traces()
    wavegauge_viewer.shot(traces, output, causes=True)
    results = results_of(traces[0])
    for finding in [] if args.output else results.findings[:1]:  # The window would show it.
        print(f"The first finding: {finding.title} ({results.study.gain(finding)}). {finding.advice}")
    if output != STANDARD_OUTPUT:
        print(
            f"{'Wrote' if args.output else 'There is no display, so the demo was drawn in'} "
            f"{output.resolve()}"
        )
    return 0
