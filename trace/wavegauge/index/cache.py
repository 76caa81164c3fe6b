"""Keeps a very large trace and its indexes on disk, so that it opens again without being read.

An entry is one file: the arrays, which are mapped and not read, and after them a pickle of the rest. Its
name is a digest of the input files' identities and of this package's code, so a stale one is never found.
"""

import hashlib
import io
import mmap
import os
import pickle
import shutil
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from platformdirs import user_cache_path

from wavegauge.arrays.columns import is_constant
from wavegauge.index.trace_index import TraceIndex

MIN_WAVES = 15_000_000
MAX_BYTES = 12 << 30
_BYTES_PER_WAVE = 64
_ALIGNMENT = 64
_WRITE_BYTES = 1 << 24
_CHECK_BYTES = 1 << 20
_ALWAYS_CHECKED_BYTES = 1 << 30
"""Reading all of a larger entry would undo its use, so that is done only if it has been written to."""
_SEAL_NS = 123_456_700
_ABANDONED_S = 3600


def entry_for(path: Path, inputs: Sequence[Path]) -> Path:
    """The entry for what was opened at `path`, which depends on the files `inputs`."""
    code = (Path(str(files(package))) for package in ("wavegauge", "wavegauge_resources"))
    own = sorted(each for root in code for kind in ("*.py", "*.toml") for each in root.rglob(kind))
    identity = [os.path.realpath(path), *map(_identity, (*inputs, *own))]
    return user_cache_path("wavegauge") / f"{hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]}.index"


def _identity(path: Path) -> tuple[object, ...]:
    try:
        found = path.stat()
    except OSError:
        return (path.name,)
    return (
        path.name,
        os.path.realpath(path),
        found.st_size,
        found.st_mtime_ns,
        found.st_ctime_ns,
        found.st_ino,
    )


def fetch(entry: Path) -> TraceIndex | None:
    """None where the entry is absent or damaged."""
    try:
        with entry.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            is_sealed = os.fstat(file.fileno()).st_mtime_ns % 10**9 == _SEAL_NS
            is_trusted = is_sealed and len(content) > _ALWAYS_CHECKED_BYTES
            if not is_trusted and _checksum(file, len(content) - 4) != content[-4:]:
                raise pickle.UnpicklingError("damaged")
        found = _Reader(content).load()
    except Exception:  # Whatever is wrong with a cache, the files can still be read.
        with suppress(OSError):
            entry.unlink()
        return None
    with suppress(OSError):
        _seal(entry)
    return found if isinstance(found, TraceIndex) else None


def _checksum(file: BinaryIO, size_bytes: int) -> bytes:
    file.seek(0)
    value = 0
    for first in range(0, size_bytes, _CHECK_BYTES):
        value = zlib.crc32(file.read(min(_CHECK_BYTES, size_bytes - first)), value)
    return value.to_bytes(4)


def _seal(entry: Path) -> None:
    """Marks an entry as used now, with a fraction of a second that any later write would change."""
    sealed_ns = int(time.time()) * 10**9 + _SEAL_NS
    os.utime(entry, ns=(sealed_ns, sealed_ns))


def store(entry: Path, index: TraceIndex, on_progress: Callable[[str], None]) -> None:
    """Does nothing for a small trace, or where there is no room. The entry appears whole or not at all."""
    waves, draft = len(index.trace.waves), entry.with_suffix(f".{os.getpid()}.part")
    if waves < MIN_WAVES or entry.exists():
        return
    with suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _make_room(entry.parent, waves * _BYTES_PER_WAVE):
            return
        try:
            with draft.open("w+b") as file:
                rest = io.BytesIO()
                _Writer(rest, file, index, on_progress).dump(index)
                file.write(
                    rest.getvalue() + hashlib.sha256(rest.getvalue()).digest() + rest.tell().to_bytes(8)
                )
                file.write(_checksum(file, file.tell()))
                file.flush()
                os.fsync(file.fileno())
            _seal(draft)
            draft.replace(entry)
            _make_room(entry.parent, 0)
        finally:
            draft.unlink(missing_ok=True)


def _make_room(folder: Path, needed_bytes: int) -> bool:
    """Removes the entries that were used longest ago. The cache takes at most half of the free disk."""
    for draft in folder.glob("*.part"):
        if time.time() - draft.stat().st_mtime > _ABANDONED_S:
            draft.unlink()
    entries = sorted([*folder.glob("*.index"), *folder.glob("*.part")], key=lambda path: path.stat().st_mtime)
    used_bytes = sum(path.stat().st_size for path in entries)
    limit_bytes = min(MAX_BYTES, (shutil.disk_usage(folder).free + used_bytes) // 2)
    while entries and needed_bytes <= limit_bytes < used_bytes + needed_bytes:
        used_bytes -= entries[0].stat().st_size
        entries.pop(0).unlink()
    return needed_bytes <= limit_bytes


class _Writer(pickle.Pickler):
    def __init__(
        self, rest: BinaryIO, arrays: BinaryIO, index: TraceIndex, on_progress: Callable[[str], None]
    ) -> None:
        super().__init__(rest)
        self._arrays, self._on_progress = arrays, on_progress
        self._read_in_order = {id(values) for values in index.trace.waves.columns().values()}

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return None
        stored = np.ascontiguousarray(value[:1] if value.ndim == 1 and is_constant(value) else value).reshape(
            -1
        )
        self._arrays.write(bytes(-self._arrays.tell() % _ALIGNMENT))
        offset, content = self._arrays.tell(), stored.view(np.uint8)
        for first in range(0, len(content), _WRITE_BYTES):
            self._on_progress(f"Keeping the index for next time, MiB: {(offset + first) >> 20:,}")
            self._arrays.write(content[first : first + _WRITE_BYTES].data)
        return value.dtype.str, value.shape, len(stored), offset, id(value) in self._read_in_order


class _Reader(pickle.Unpickler):
    def __init__(self, content: mmap.mmap) -> None:
        rest = content[max(len(content) - 44 - int.from_bytes(content[-12:-4]), 0) : -44]
        if hashlib.sha256(rest).digest() != content[-44:-12]:
            raise pickle.UnpicklingError("damaged")
        super().__init__(io.BytesIO(rest))
        self._content = content

    def persistent_load(self, pid: Any) -> Any:
        dtype, shape, count, offset, is_read_in_order = pid
        stored = np.frombuffer(self._content, dtype, count, offset)
        if not is_read_in_order and stored.nbytes > _WRITE_BYTES and hasattr(mmap, "MADV_RANDOM"):
            # A frame touches a page here and there, and reading ahead would fetch most of the file for it.
            self._content.madvise(mmap.MADV_RANDOM, offset - offset % mmap.PAGESIZE, stored.nbytes)
        return stored.reshape(shape) if count == np.prod(shape) else np.broadcast_to(stored[0], shape)

    def find_class(self, module: str, name: str) -> Any:
        """Only the model's plain records and NumPy's scalars, so that loading can run no other code."""
        is_scalar = module.startswith("numpy") and name in ("scalar", "dtype")
        found = super().find_class(module, name) if is_scalar or module.startswith("wavegauge.") else None
        if not (is_scalar or is_dataclass(found)):
            raise pickle.UnpicklingError(f"{module}.{name} does not belong in an index")
        return found
