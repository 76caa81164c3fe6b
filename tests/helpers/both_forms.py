"""Runs every compiled loop beside its stand-in, and requires the very same result."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from wavegauge.arrays.compiled import Loop


@contextmanager
def both_forms():
    """Yields the names of the loops that have been compared."""
    compared = set()

    def call(loop, *args):
        if loop.stand_in is None:
            return loop.machine_code(*args)
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in args]
        result = loop.machine_code(*args)
        assert loop.stand_in(*copies) == result
        for ours, theirs in zip(args, copies, strict=True):
            np.testing.assert_array_equal(ours, theirs, loop.__name__)
        compared.add(loop.__name__)
        return result

    with patch.object(Loop, "__call__", call):
        yield compared
