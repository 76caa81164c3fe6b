import argparse
import re
import sys
from functools import partial
from pathlib import Path

import wavegauge_viewer
from wavegauge_cli.arguments import add_override_arguments, add_step_and_rank, overrides_from
from wavegauge_cli.printing import warn
from wavegauge_viewer.session.loading import open_document
from wavegauge_viewer.startup.options import CHOICES, LANES, file_type_of, require_qt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="several lie one above the other")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="a .png, .svg or .pdf, or - for a PNG on standard output",
    )
    what = parser.add_argument_group("what to show")
    what.add_argument(
        "--view", metavar="FILE", help="start from a view saved in the window, or from its JSON"
    )
    what.add_argument("--range", metavar="START:END", help="such as 10us:2ms, from the trace's first record")
    what.add_argument("--dispatch", type=int, metavar="ID", help="frame this dispatch, and align runs on it")
    what.add_argument(
        "--kernel",
        metavar="TEXT",
        help="frame and highlight the kernel of this name, or else all that contain it",
    )
    what.add_argument("--find", metavar="TEXT", help="highlight operators, frames, modules or steps too")
    what.add_argument(
        "--all-frames", action="store_true", help="show Python's and the framework's frames too"
    )
    add_step_and_rank(what)
    what.add_argument(
        "--traced",
        action="store_true",
        help="frame a thread trace's dispatch and open a CU with states, or else fail",
    )
    what.add_argument("--whole", action="store_true", help="all of the trace, and not where the window opens")
    what.add_argument(
        "--keep-private", action="store_true", help="with --lanes code, draw the text of source snapshots"
    )
    what.add_argument("--lanes", type=_names, metavar="A,B", help=f"only these of: {', '.join(LANES)}")
    what.add_argument("--cu", action="append", default=[], metavar="[SE.]CU", help="open a CU into its waves")
    what.add_argument(
        "--counter", action="append", default=[], metavar="NAME", help="add a counter or metric lane"
    )
    what.add_argument("--overlay", metavar="NAME", help="lay a counter or metric over the occupancy lane")
    what.add_argument("--metrics", type=Path, metavar="FILE", help="metrics of your own")
    what.add_argument("--causes", action="store_true", help="colour the occupancy lane's empty area by cause")
    what.add_argument("--squeeze-idle", action="store_true", help="shrink long idle stretches")
    look = parser.add_argument_group("how it looks")
    look.add_argument("--colour-by", "--color-by", choices=CHOICES["colour_by"])
    look.add_argument("--statistic", choices=CHOICES["statistic"], help="what a heat map pixel shows (mean)")
    look.add_argument("--full-range", action="store_true", help="scale occupancy to all wave slots")
    look.add_argument("--time-unit", choices=CHOICES["time_unit"])
    look.add_argument("--theme", choices=CHOICES["theme"], help="default: light")
    look.add_argument("--title", help="default: the trace's name")
    look.add_argument(
        "--size",
        type=_size,
        default=(1600, None),
        metavar="W[xH]",
        help="default: 1600 wide, as high as needed",
    )
    look.add_argument("--scale", type=float, default=1.0, help="2 gives twice the pixels each way")
    add_override_arguments(parser)


def run(args: argparse.Namespace) -> None:
    file_type_of(args.output)
    corrections = overrides_from(args)
    require_qt(window=False)
    import_qt = partial(getattr, wavegauge_viewer, "shot")
    documents = [
        open_document(path, corrections, args.metrics, while_indexing=import_qt) for path in args.paths
    ]
    for document in documents:
        warn(document.diagnostics)
    wavegauge_viewer.shot(
        documents,
        args.output,
        view=args.view,
        time_range=args.range,
        dispatch=args.dispatch,
        kernel=args.kernel,
        find=args.find,
        all_frames=args.all_frames,
        step=args.step,
        rank=args.rank,
        traced=args.traced,
        whole=args.whole,
        full_range=args.full_range,
        keep_private=args.keep_private,
        lanes=args.lanes,
        cus=args.cu,
        counters=args.counter,
        overlay=args.overlay,
        colour_by=args.colour_by,
        statistic=args.statistic,
        time_unit=args.time_unit,
        causes=args.causes,
        squeeze_idle=args.squeeze_idle,
        theme=args.theme,
        title=args.title,
        size=args.size,
        scale=args.scale,
    )
    print(f"Wrote {args.output}", file=sys.stderr)
    for document in documents:
        document.keep_for_next_time(lambda _: None)


def _names(text: str) -> list[str]:
    return re.findall(r"[^,;\s]+", text)


def _size(text: str) -> tuple[int, int | None]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×,]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"write it like 1600x900 or 1600, not {text!r}")
    return int(match[1]), int(match[2]) if match[2] else None
