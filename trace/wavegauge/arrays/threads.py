"""Spreads work over the cores. NumPy, Arrow and the compiled loops let go of the interpreter meanwhile."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
R = TypeVar("R")

_MOST_THREADS = 4


def in_parallel(work: Callable[[A], R], items: Iterable[A], *, worth_it: bool = True) -> list[R]:
    if not worth_it:
        return [work(item) for item in items]
    items = list(items)
    # A few long tasks all start at once, so that none is left to run alone at the end.
    threads = len(items) if len(items) <= _MOST_THREADS else min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        return list(pool.map(work, items))
