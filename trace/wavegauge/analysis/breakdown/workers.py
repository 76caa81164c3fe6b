"""Runs the same work for many inputs, on this machine's cores or on a Dask cluster."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from typing import TypeAlias, TypeVar

from wavegauge.errors import WavegaugeError

A = TypeVar("A")
R = TypeVar("R")
Outcomes: TypeAlias = Generator[tuple[int, R | WavegaugeError], None, None]
"""Each input's position, with its result or what went wrong, as they finish."""

CONNECT_S = 10
FIRST_WORKER_S = 300


def count(jobs: int | None) -> int:
    """Gives `jobs`, or else one for each core that this process may use."""
    return jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def locally(work: Callable[[A], R], inputs: Sequence[A], jobs: int | None) -> Outcomes[R]:
    processes = min(count(jobs), len(inputs))
    if processes <= 1:
        yield from ((position, _attempt(work, each)) for position, each in enumerate(inputs))
        return
    pool = ProcessPoolExecutor(processes)
    try:
        positions = {pool.submit(_attempt, work, each): position for position, each in enumerate(inputs)}
        for future in as_completed(positions):
            yield positions.pop(future), future.result()
    except BrokenExecutor:
        raise WavegaugeError(
            "a worker process was killed, perhaps for lack of memory. Try fewer --jobs."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(work: Callable[[A], R], inputs: Sequence[A], scheduler: str) -> Outcomes[R]:
    """Dask gives the work of a worker that dies to another."""
    try:
        import distributed
    except ImportError:
        raise WavegaugeError("--scheduler needs Dask: pip install 'wavegauge[cluster]'") from None
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WavegaugeError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_S)
        except TimeoutError:
            raise WavegaugeError(
                f"no worker joined the scheduler at {scheduler} in {FIRST_WORKER_S} s"
            ) from None
        positions = {client.submit(_attempt, work, each, pure=False): n for n, each in enumerate(inputs)}
        for future in distributed.as_completed(list(positions), loop=client.loop):
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = WavegaugeError("every worker that read it died, perhaps for lack of memory")
            except (ImportError, OSError, distributed.CancelledError) as error:
                raise WavegaugeError(
                    f"the cluster at {scheduler} failed: {error!r}. "
                    "Each worker needs this version of wavegauge."
                ) from None
            future.release()
            yield positions.pop(future), outcome


def _attempt(work: Callable[[A], R], each: A) -> R | WavegaugeError:
    try:
        return work(each)
    except WavegaugeError as error:
        return WavegaugeError(str(error))  # A subclass may not survive pickling.
