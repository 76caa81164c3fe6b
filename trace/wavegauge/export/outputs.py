"""Outputs appear whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavegauge.errors import WavegaugeError
from wavegauge.readers.files.source import Source
from wavegauge.readers.loading import is_part_of_a_capture

STANDARD_OUTPUT = Path("-")
_SCRATCH_PREFIX = ".wavegauge-"
_NEVER_A_CAPTURE = (".png", ".svg", ".pdf", ".html", ".htm", ".md")


@contextmanager
def whole_output(target: Path, signature: bytes = b"") -> Iterator[Path]:
    """Yields a path at which to make a file or folder, which then takes the place of `target`.

    A file replaces a file, unless that is read-only or part of a capture. A folder takes the place of
    nothing, or fills an empty one. A file for "-" goes to standard output. A file that begins with
    `signature` is an earlier output of this kind, which spares the search of its folder for a capture.
    """
    if target == STANDARD_OUTPUT:
        with tempfile.TemporaryDirectory(prefix="wavegauge-") as folder:
            yield (draft := Path(folder, "output"))
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
        return
    try:
        real = Path(os.path.realpath(target))
        _check_replaceable(target, real, signature)
        real.parent.mkdir(parents=True, exist_ok=True)
        # This is removed at exit too, should the thread that writes be cut off.
        with tempfile.TemporaryDirectory(
            prefix=_SCRATCH_PREFIX, dir=real if real.is_dir() else real.parent, ignore_cleanup_errors=True
        ) as scratch:
            draft = Path(scratch, real.name or "output")
            yield draft
            _put_in_place(draft, real, target)
    except OSError as error:
        raise WavegaugeError(f"cannot write {target}: {error.strerror or error}") from error


def _check_replaceable(target: Path, real: Path, signature: bytes) -> None:
    if not real.exists() or real.is_dir():
        return
    if not real.is_file():
        fault = "it is not a plain file or folder"
    elif target.is_symlink():  # It might lead to an input.
        fault = f"it is a link to {real}. Name that file, or another."
    elif not os.access(real, os.W_OK) or not real.stat().st_mode & 0o222:
        fault = "it is read-only"
    elif real.suffix.lower() in _NEVER_A_CAPTURE or (signature and Source(real).head.startswith(signature)):
        return
    elif is_part_of_a_capture(real):
        fault = "it is part of a capture. Choose another name."
    else:
        return
    raise WavegaugeError(f"cannot write {target}: {fault}")


def _is_empty(folder: Path) -> bool:
    """What a killed wavegauge left behind does not count."""
    return all(entry.name.startswith(_SCRATCH_PREFIX) for entry in folder.iterdir())


def _put_in_place(draft: Path, real: Path, target: Path) -> None:
    if not real.is_dir():
        if real.is_file() and draft.is_file():
            shutil.copymode(real, draft)
        draft.replace(real)
    elif not draft.is_dir():
        raise WavegaugeError(f"cannot write {target}: it is a folder")
    elif not _is_empty(real):
        raise WavegaugeError(f"cannot write {target}: the folder is not empty")
    else:
        # The folder itself stays: it may be a mount point, or the shell's working folder.
        for entry in sorted(draft.iterdir()):
            entry.replace(real / entry.name)


def require_empty(folder: Path) -> None:
    if folder == STANDARD_OUTPUT:
        raise WavegaugeError(
            "this writes a folder, which cannot go to standard output: give -o a folder's name"
        )
    if folder.exists() and not (folder.is_dir() and _is_empty(folder)):
        raise WavegaugeError(f"{folder} already exists and is not an empty folder: choose another")
