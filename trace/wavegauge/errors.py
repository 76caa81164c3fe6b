"""The errors that a user can cause. Front ends show their text and no traceback."""

from collections.abc import Sequence
from pathlib import Path


class WavegaugeError(Exception):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""


class SeveralRunsError(WavegaugeError):
    """A folder holds unrelated runs; `choices` has a path that opens each, with its format."""

    def __init__(self, folder: Path, choices: Sequence[tuple[Path, str]]) -> None:
        self.folder, self.choices = folder, tuple(choices)
        lines = [f"  {path}  ({format_name})" for path, format_name in self.choices[:40]]
        if len(self.choices) > len(lines):
            lines.append(f"  and {len(self.choices) - len(lines)} more")
        super().__init__("\n".join([f"{folder} holds {len(choices)} separate runs. Open one:", *lines]))
