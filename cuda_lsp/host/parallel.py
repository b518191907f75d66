"""Python work on all cores, for the commands. A fork takes the work as it is, so only results are pickled."""

import signal
import sys
from collections.abc import Callable, Iterator
lazy import multiprocessing
lazy from concurrent.futures import ProcessPoolExecutor

import psutil

_work: list[Callable[[int], object]] = []


def forked[R](work: Callable[[int], R], count: int, jobs: int) -> Iterator[R]:
    """`work` of each number below `count`, in order. Call it with no event loop running."""
    # A lock that another thread holds would stay locked in the fork.
    if min(count, jobs) < 2 or sys.platform != "linux" or psutil.Process().num_threads() > 1:
        yield from map(work, range(count))
        return
    _work[:] = [work]
    sys.stdout.flush()
    context, on_interrupt = multiprocessing.get_context("fork"), (signal.SIGINT, signal.SIG_DFL)
    pool = ProcessPoolExecutor(min(count, jobs), context, signal.signal, on_interrupt)
    try:
        yield from pool.map(_run, range(count), buffersize=8 * jobs)  # type: ignore[misc]
    finally:
        pool.shutdown(cancel_futures=True)


def _run(number: int) -> object:
    return _work[0](number)
