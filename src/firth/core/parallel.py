"""Threads for kernels that release the interpreter lock."""

import math
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import Context, ContextVar
from functools import cache
from typing import Any, TypeVar

from firth.core import errors, limits, progress

Job = TypeVar("Job")
Result = TypeVar("Result")

usual_threads: int | None = None  # for a process that has been given only a share of the cores
_quota = cache(limits.cpu_quota)


def thread_count(threads: int | None) -> int:
    if threads := threads or usual_threads:
        return threads
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _quota()))


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep small matrix products on one thread. On a busy machine, BLAS's wait for each other."""
    return _pools().limit(limits=1, user_api="blas")


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int | None
) -> Generator[Result, None, None]:
    """Yield `work(job)` for each job, in order.

    The caller's thread only waits, even when `threads` is 1, so it sees Ctrl-C at once. When it
    stops listening, each worker ends with its current job. Workers are daemons, unlike those of
    a `ThreadPoolExecutor`, so a long job cannot hold up the exit.
    """
    if len(jobs) == 1 and threading.current_thread() is not threading.main_thread():
        progress.stop_if_cancelled()
        yield work(jobs[0])  # no signal comes here, and a server's small jobs are many
        return
    waiting = enumerate(jobs)
    turn, stop = threading.Lock(), threading.Event()
    finished: queue.SimpleQueue[tuple[int, Any, BaseException | None]] = queue.SimpleQueue()

    def worker() -> None:
        while not stop.is_set():
            with turn:
                item = next(waiting, None)
            if item is None:
                return
            try:
                progress.stop_if_cancelled()
                finished.put((item[0], work(item[1]), None))
            except BaseException as error:
                finished.put((item[0], None, error))

    ready: dict[int, Result] = {}
    try:
        for started in range(min(thread_count(threads), len(jobs))):
            try:
                threading.Thread(target=_inherited().run, args=[worker], daemon=True).start()
            except RuntimeError:  # no room for another stack; those that did start will do
                if started:
                    break
                raise MemoryError from None
        for index in range(len(jobs)):
            while index not in ready:
                try:
                    # An endless wait would miss a signal that went to another thread.
                    done, result, error = finished.get(timeout=0.1)
                except queue.Empty:
                    continue
                if error:
                    raise error
                ready[done] = result
            yield ready.pop(index)
    finally:
        stop.set()


def _inherited() -> Context:
    """A worker's warnings go where its caller's do, and it is cancelled with its caller."""
    context = Context()
    shared: list[ContextVar[Any]] = [errors.records, progress.cancellations]
    for variable in shared:
        context.run(variable.set, variable.get())
    return context


def ahead(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None
) -> Iterator[Result]:
    """Work as `in_threads` does, on a stream of short jobs, holding only a few at a time."""
    if (count := thread_count(threads)) == 1:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(count) as pool:
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > count:
                yield running.popleft().result()
        yield from (future.result() for future in running)
