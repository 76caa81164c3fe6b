"""The files around a thread trace, and what their names tell."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wavegauge.readers.source import Source

_CODE_OBJECT = re.compile(r"(?:.*?(gfx[0-9a-f]{3,4}))?.*code_object_id_(\d{1,18})(\.\w+)?", re.I)
_V3_STREAM = re.compile(r"(.*?)_?(\d{1,18})_shader_engine_(\d{1,9})_(\d{1,18})(\.\w+)?", re.I)
_V2_STREAM = re.compile(r"((?:.*[\W_])?)(?:se|shader_engine)_?(\d{1,9})(\.\w+)?", re.I)
_V3_FOLDER = re.compile(r"agent_(\d{1,18})_dispatch_(\d{1,18})", re.I)


@dataclass(frozen=True)
class CaptureName:
    """Which capture a stream or a decoded folder belongs to. Numbers that the name lacks are 0."""

    agent: int = 0
    dispatch: int = 0
    prefix: str = ""

    @classmethod
    def of_folder(cls, folder: Path) -> "CaptureName":
        name = folder.resolve().name
        if match := _V3_FOLDER.search(name):
            return cls(int(match[1]), int(match[2]))
        return cls(prefix=name.removesuffix("_ui"))

    def covers(self, stream: "CaptureName") -> bool:
        """Whether a folder of this name was decoded from a stream of that name."""
        if self.dispatch:
            return (self.agent, self.dispatch) == (stream.agent, stream.dispatch)
        return self == stream


def parse_stream_name(name: str) -> tuple[CaptureName, int | None]:
    """The capture, and the shader engine if the name gives one."""
    if match := _V3_STREAM.fullmatch(name):
        return CaptureName(int(match[2]), int(match[4]), match[1]), int(match[3])
    if match := _V2_STREAM.fullmatch(name):
        return CaptureName(prefix=match[1][:-1]), int(match[2])
    return CaptureName(prefix=name), None


def parse_code_object_name(name: str) -> tuple[int, str] | None:
    """(id, target) for a file that rocprofv3 saved a code object in."""
    match = _CODE_OBJECT.fullmatch(name)
    return (int(match[2]), (match[1] or "").lower()) if match else None


def by_folder(sources: Iterable[Source]) -> dict[Path, list[Source]]:
    folders = defaultdict(list)
    for source in sources:
        folders[source.path.parent].append(source)
    return folders


@dataclass(frozen=True)
class Surroundings:
    streams: tuple[Source, ...]
    code_objects: tuple[Source, ...]
    agent_tables: tuple[Source, ...]

    @property
    def process(self) -> str:
        """As kernel traces label it. By default rocprofv3 begins a file's name with the process id."""
        prefix = parse_stream_name(self.streams[0].name)[0].prefix if self.streams else ""
        return f"process {prefix}" if prefix.isdecimal() else ""

    @classmethod
    def of_streams(cls, streams: tuple[Source, ...]) -> "Surroundings":
        folder = streams[0].path.parent.resolve()
        return cls._nearest(streams, [folder, folder.parent], parse_stream_name(streams[0].name)[0].prefix)

    @classmethod
    def of_decoded(cls, folder: Path) -> "Surroundings":
        """The streams lie in the decoded folder, beside it, or beside it in a folder named after the host."""
        name, folder = CaptureName.of_folder(folder), folder.resolve()
        hosts = [p for p in _listing(folder.parent) if name.dispatch and not _V3_FOLDER.search(p.name)]
        for place in (folder, folder.parent, *hosts):
            streams = tuple(
                source
                for source in _files(place)
                if source.name.lower().endswith(".att") and name.covers(parse_stream_name(source.name)[0])
            )
            if streams:
                prefix = parse_stream_name(streams[0].name)[0].prefix
                return cls._nearest(streams, [place, folder, folder.parent], prefix)
        return cls._nearest((), [folder, folder.parent], "")

    @classmethod
    def _nearest(cls, streams: tuple[Source, ...], places: list[Path], prefix: str) -> "Surroundings":
        listings = [_files(place) for place in places]
        objects = ([s for s in files if parse_code_object_name(s.name)] for files in listings)
        tables = ([s for s in files if s.name.lower().endswith("agent_info.csv")] for files in listings)
        return cls(streams, _of_process(objects, prefix), _of_process(tables, prefix))


def _of_process(candidates: Iterable[list[Source]], prefix: str) -> tuple[Source, ...]:
    """The first folder's that has any. Processes that share a folder differ in their files' prefix."""
    files: list[Source] = next(filter(None, candidates), [])
    return tuple([source for source in files if source.name.startswith(f"{prefix}_")] or files)


def _files(folder: Path) -> list[Source]:
    return [Source(path) for path in _listing(folder) if ".json" not in path.suffixes and path.is_file()]


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
