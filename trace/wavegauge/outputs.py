"""Outputs appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavegauge.errors import WavegaugeError


@contextmanager
def whole_output(target: Path) -> Iterator[Path]:
    """Yields a path at which to make a file or folder, which then takes the place of `target`.

    A file replaces a file. A folder replaces only an empty folder.
    """
    try:
        real = target.resolve()
        if real.exists() and not (real.is_file() or real.is_dir()):
            raise WavegaugeError(f"cannot write {target}: it is not a plain file or folder")
        real.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".wavegauge-", dir=real.parent))
        try:
            draft = scratch / real.name
            yield draft
            if draft.is_dir() and real.is_dir():
                real.rmdir()
            draft.replace(real)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise WavegaugeError(f"cannot write {target}: {error.strerror or error}") from error
