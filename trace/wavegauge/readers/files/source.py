"""One input file, compressed or not, and what readers share while they read."""

import gzip
import io
import re
import sqlite3
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from wavegauge.errors import WavegaugeError
from wavegauge.model import Diagnostic, Trace

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_UNPACKED_BYTES = 16 << 30
MAX_PACKING_RATIO = 500
"""Real captures pack at most about 60 to 1, and a run of one byte about 1,000 to 1."""
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_FREE_BYTES = 64 << 20
_HEAD_BYTES = 1 << 14
_CHUNK_BYTES = 1 << 20
_MAX_CHECKED_DATABASE_BYTES = 256 << 20
"""Checking every page of a larger one would take longer than reading the few tables that are needed."""
_GZIP = b"\x1f\x8b"
# A parallel zstd begins its file with a frame that is to be skipped.
_PACKED = re.compile(_GZIP + rb"|\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_UNPACKING_FAULTS = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError)


def check_unpacked_size(path: Path, unpacked_bytes: int, packed_bytes: int) -> None:
    """Refuses a file that grows past the limits."""
    if unpacked_bytes > min(MAX_UNPACKED_BYTES, max(_FREE_BYTES, packed_bytes * MAX_PACKING_RATIO)):
        raise WavegaugeError(
            f"{path} unpacks to more than the limit ({MAX_PACKING_RATIO} times its size, and at most "
            f"{MAX_UNPACKED_BYTES >> 30} GiB). If it is real, unpack it."
        )


def storable(text: str) -> str:
    """Replaces the bytes of a file's name that are not text, which no output format takes."""
    return text.encode(errors="replace").decode()


class Context:
    """Collects diagnostics and passes on progress. The callback cancels by raising."""

    def __init__(self, on_progress: Callable[[str], None] | None = None) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.opened: set[Path] = set()
        """The files that were read, and not only looked at."""
        self.timeline_first = False
        """Lets a reader leave out detail that is slow to read. It notes that, for `Trace.is_pending`."""
        self._on_progress = on_progress

    def note(self, code: str, message: str, count: int = 1, remedy: str = "") -> None:
        """Records a diagnostic of the catalogue, unless `count` is 0. Name files by name, never by path."""
        if count:
            self.diagnostics.append(Diagnostic(code, storable(message), int(count), remedy))

    def progress(self, step: str) -> None:
        if self._on_progress:
            self._on_progress(step)


class Source:
    """A file that is only ever read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = re.sub(r"(?i)\.(gz|zstd?)$", "", path.name)
        """The file's name without any .gz or .zst."""
        self.is_cut = False
        """Whether `chunks` has met the end of a damaged compressed file."""

    def __repr__(self) -> str:
        return f"Source({self.path})"

    @cached_property
    def is_packed(self) -> bool:
        with self.path.open("rb") as file:
            return bool(_PACKED.match(file.read(4)))

    def _unpacking(self, packed: io.BufferedReader) -> io.BufferedIOBase:
        if not self.is_packed:
            return packed
        return gzip.GzipFile(fileobj=packed) if packed.peek(2)[:2] == _GZIP else zstd.ZstdFile(packed)

    @cached_property
    def head(self) -> bytes:
        """The first 16 KiB, unpacked: enough to recognise most formats."""
        return self.peek(_HEAD_BYTES)

    def peek(self, size_bytes: int) -> bytes:
        """Returns the first bytes, unpacked; fewer where the file is short, damaged or unreadable."""
        found = bytearray()
        try:
            with self.path.open("rb") as packed:
                file = self._unpacking(packed)
                while len(found) < size_bytes and (chunk := file.read1(size_bytes - len(found))):
                    found += chunk
        except (OSError, *_UNPACKING_FAULTS):
            pass  # A neighbour that can't be read is no candidate; `chunks` reports damage in full.
        return bytes(found)

    def chunks(self, context: Context) -> Iterator[bytes]:
        """Yields the unpacked content. Damaged compression gives what precedes it, and a note."""
        context.opened.add(self.path)
        done_bytes = 0
        if self.path.stat().st_size > MAX_UNPACKED_BYTES:
            raise WavegaugeError(f"{self.path} is larger than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        with self.path.open("rb") as packed:
            file = self._unpacking(packed)
            try:
                while chunk := file.read1(_CHUNK_BYTES):
                    done_bytes += len(chunk)
                    # By what has been read so far, so that a large file is refused as early as a small one.
                    check_unpacked_size(self.path, done_bytes, packed.tell())
                    context.progress(f"Reading {self.name}: {done_bytes >> 20:,} MiB")
                    yield chunk
            except _UNPACKING_FAULTS:
                self.is_cut = True
                context.note(
                    "damaged_gzip",
                    f"{self.path.name} is cut short or damaged after {done_bytes:,} unpacked bytes; "
                    "whatever followed is missing.",
                )

    def read(self, context: Context) -> bytearray:
        content = bytearray()
        for chunk in self.chunks(context):
            content += chunk
        return content

    @property
    def is_sqlite(self) -> bool:
        return self.head.startswith(b"SQLite format 3\0")

    @cached_property
    def sqlite_tables(self) -> frozenset[str]:
        """Names of its tables and views; empty for any other kind of file."""
        if not self.is_sqlite:
            return frozenset()
        names = set()
        # A cut file may still have the first part of its list.
        with suppress(WavegaugeError), self.sqlite(Context(), check=False) as database:
            for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"):
                names.add(name)
        return frozenset(name for name in names if isinstance(name, str))

    @contextmanager
    def sqlite(self, context: Context, *, check: bool = True) -> Iterator[sqlite3.Connection]:
        """Opens a connection that needs no write permission and leaves no file behind."""
        with ExitStack() as stack:
            path = stack.enter_context(self.unpacked(context))
            promised_bytes = int.from_bytes(self.head[16:18]) * int.from_bytes(self.head[28:32])
            if is_short := path.stat().st_size < promised_bytes:
                context.note(
                    "damaged_database",
                    f"{self.name} has {path.stat().st_size:,} of its {promised_bytes:,} bytes, so records "
                    "are missing and their time may look idle.",
                )
            try:
                uri = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
                database = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
                database.text_factory = lambda data: data.decode(errors="replace")
                database.execute("PRAGMA trusted_schema = OFF")
                if check and not is_short and not _is_sound(database, path.stat().st_size):
                    context.note(
                        "damaged_database",
                        f"{self.name} has damaged pages or tables, so records may be missing.",
                    )
                # Lets SQLite read the pages that a cut file still has.
                database.execute("PRAGMA writable_schema = ON")
                yield database
            except sqlite3.DatabaseError as error:
                raise WavegaugeError(f"{self.path} is a damaged or unfamiliar database: {error}") from error

    @contextmanager
    def unpacked(self, context: Context) -> Iterator[Path]:
        """Returns a path to the unpacked content, for libraries that need to seek."""
        context.opened.add(self.path)
        if not self.is_packed:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="wavegauge-") as folder:
            path = Path(folder, "unpacked")
            with path.open("wb") as file:
                file.writelines(self.chunks(context))
            yield path


def _is_sound(database: sqlite3.Connection, size_bytes: int) -> bool:
    """Looks for the damage that no query would report, such as a table whose definition is lost."""
    try:
        database.execute("SELECT count(*) FROM sqlite_master").fetchone()
        if size_bytes > _MAX_CHECKED_DATABASE_BYTES:
            return True
        database.execute("PRAGMA ignore_check_constraints = ON")
        return bool(database.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
    except sqlite3.DatabaseError as error:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_CORRUPT


@dataclass(frozen=True)
class Run:
    """One process's capture, as a reader found it and before it is read."""

    format: str
    sources: tuple[Source, ...]
    """The files that it claims, its main file first. Opening that one alone must find this run again."""
    read: Callable[[Context], Trace] = field(repr=False)
    """Need not sort, nor fill in the trace's format, name or diagnostics."""
    stem: Path | None = None
    """Runs with one stem, such as out/results, are one run in several forms: the earliest reader wins."""
    opens_as: Path | None = None
    """The folder to offer for opening this run, where its main file is not the natural choice."""

    @property
    def path(self) -> Path:
        return self.opens_as or self.sources[0].path
