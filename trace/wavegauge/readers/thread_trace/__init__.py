"""The folders that rocprofv3 and rocprofv2 decode a thread trace into, which hold occupancy.json."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from wavegauge.model import Trace
from wavegauge.readers.engines.assembly import assemble
from wavegauge.readers.engines.device import describe
from wavegauge.readers.engines.surroundings import CaptureName, Surroundings, by_folder
from wavegauge.readers.source import Context, Run, Source
from wavegauge.readers.thread_trace import side_files
from wavegauge.readers.thread_trace.occupancy import is_occupancy, read_engines

_BY_PRODUCT = re.compile(
    r"(se\d+_(sm\d+_sl\d+_wv\d+|perfcounter|info)|filenames|realtime|code|snapshots|wstates\d*"
    r"|graph_options|(shaderdata|other_simd)\w*)\.json|source_\d+_.*",
    re.I,
)


def find(sources: Sequence[Source]) -> Iterator[Run]:
    named = {source for source in sources if _BY_PRODUCT.fullmatch(source.name)}
    mains = [source for source in sources if source not in named and is_occupancy(source)]
    folders = by_folder(sources) if mains else {}
    by_path = {source.path.resolve(): source for source in sources if source not in named} if mains else {}
    for main in mains:
        folder = main.path.parent
        others = [source for source in folders[folder] if source in named]
        around = Surroundings.of_decoded(folder)
        raw = [by_path[s.path] for s in around.streams if s.path in by_path]
        alone = sum(other.path.parent == folder for other in mains) == 1
        read = partial(_read, main, {source.name.lower(): source for source in others}, around)
        yield Run("thread-trace", (main, *others, *raw), read, opens_as=folder if alone else None)


def _read(main: Source, others: dict[str, Source], around: Surroundings, context: Context) -> Trace:
    engines = read_engines(main, context)
    listing = side_files.read_listing(others, context)
    clocks, reference_hz = side_files.read_clocks(others, context)
    engines = [
        replace(
            engine,
            clock=clocks.get(engine.se, engine.clock),
            series=side_files.read_series(others, engine.se, listing.counter_names, context),
        )
        for engine in engines
    ]
    name = CaptureName.of_folder(main.path.parent)
    device = describe(listing.generation, name.agent, engines, around, context)
    return assemble(engines, device, reference_hz, name.dispatch, context)
