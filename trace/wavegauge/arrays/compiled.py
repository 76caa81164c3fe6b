"""Numba for the loops that are sequential by nature, imported only when one is needed.

Loading Numba takes half a second, and compiling a loop about as long again. So a loop that a picture needs
has a stand-in, which gives the same result with NumPy alone, and no first picture waits for the compiler.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from queue import Queue
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

# To colour its messages, Numba would swap sys.stdout while it compiles, under every other thread's feet.
# It reads this when it is imported, by whomever.
os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")

MANY_ROWS = 1 << 23
_FRAME_FIRST_S = 0.5
"""Loading slows every other thread, so it waits for the first frame and the one with the analysis."""

_waiting_helpers: list[Callable[..., Any]] = []
_in_numba = threading.RLock()
_wanted: Queue[Callable[[], None]] = Queue()
_loads_in_background = threading.Event()


class Loop(Generic[P, R]):
    """A function that runs as machine code, which is kept on disk."""

    def __init__(self, function: Callable[P, R], bounds_check: bool, stand_in: Callable[P, R] | None) -> None:
        self.function, self.stand_in, self._bounds_check = function, stand_in, bounds_check
        self._loaded: dict[tuple[object, ...], bool] = {}
        """By the types of the arguments: False while the code for them is on its way."""
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        form = self.stand_in if self.stand_in and not self._is_loaded(args) else self.machine_code
        result: R = form(*args, **kwargs)
        return result

    def for_rows(self, rows: int) -> Callable[P, R]:
        """Gives the machine code where there is so much work that waiting for it pays."""
        return self.machine_code if is_worth_it(rows) else self

    @cached_property
    def machine_code(self) -> Any:
        """Numba's dispatcher. Calling it waits for the compiler, if need be."""
        with _in_numba:
            import numba
            from numba.extending import register_jitable

            from wavegauge.arrays.machine_code_cache import keep_on_disk

            while _waiting_helpers:
                register_jitable(boundscheck=True)(_waiting_helpers.pop())
            dispatcher = numba.njit(nogil=True, boundscheck=self._bounds_check)(self.function)
            keep_on_disk(dispatcher)
        return dispatcher

    def _is_loaded(self, args: tuple[Any, ...]) -> bool:
        if not _loads_in_background.is_set():
            return False
        types = tuple(map(_type_of, args))

        def load() -> None:
            code = self.machine_code
            with _in_numba:
                code.compile(tuple(map(code.typeof_pyval, args)))
            self._loaded[types] = True

        if types not in self._loaded:
            self._loaded[types] = False
            _wanted.put(load)
        return self._loaded[types]


def is_worth_it(rows: int) -> bool:
    """Whether a pass over so many rows saves more as machine code than Numba takes to load."""
    return rows >= MANY_ROWS


def expect(rows: int) -> None:
    """Loads Numba on a thread, if a table that is still being read will need it."""

    def load() -> None:
        with _in_numba:
            _nothing()

    if is_worth_it(rows):
        threading.Thread(target=load).start()


def compiled(
    *, bounds_check: bool = False, stand_in: Callable[..., Any] | None = None
) -> Callable[[Callable[P, R]], Loop[P, R]]:
    """Makes a `Loop`. Parsers turn `bounds_check` on.

    Without a stand-in, the first call compiles it. A stand-in runs until `load_in_background` has done that.
    """
    return lambda function: Loop(function, bounds_check, stand_in)


@compiled()
def _nothing() -> None:
    pass


def compiled_helper(function: Callable[P, R]) -> Callable[P, R]:
    """Lets compiled functions of the same module call this one, with bounds checks on."""
    _waiting_helpers.append(function)
    return function


def _type_of(value: object) -> object:
    """Tells apart what Numba does, without importing it."""
    if not isinstance(value, np.ndarray):
        return type(value)
    flags = value.flags
    return value.dtype, value.ndim, flags.c_contiguous or (flags.f_contiguous and "F"), flags.writeable


@cache
def load_in_background() -> None:
    """From now on, a thread loads every loop whose stand-in runs. This is for a program of many frames."""
    _loads_in_background.set()
    threading.Thread(target=_keep_loading, daemon=True).start()
    atexit.register(_in_numba.acquire)  # For good: a thread inside LLVM can crash a Python that is ending.


def is_loading() -> bool:
    return bool(_wanted.unfinished_tasks)


def _keep_loading() -> None:
    while True:
        load = _wanted.get()
        time.sleep(0 if _wanted.qsize() else _FRAME_FIRST_S)
        load()
        del load  # It holds its arguments, which may be those of a trace that is closed later.
        _wanted.task_done()
