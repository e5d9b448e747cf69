"""Running shard jobs: in this process, on local cores, or on a Dask cluster."""

import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

import cv2
import numpy as np

from synthgen.common.errors import InputError, Keyword, require_extra
from synthgen.shards.manifest import Shard
from synthgen.shards.tars import ShardJob, write_shard

Results = Generator[Shard, None, None]
_MOST_WINDOWS_WORKERS = 61  # a process pool refuses more there


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(jobs: Sequence[ShardJob], workers: int | None, scheduler: str | None) -> Results:
    """Write the shards, yielding each as it is finished. Closing the iterator stops the workers."""
    if scheduler:
        return _on_cluster(jobs, scheduler)
    workers = min(workers or available_cores(), len(jobs))
    if sys.platform == "win32":
        workers = min(workers, _MOST_WINDOWS_WORKERS)
    return _on_cores(jobs, workers) if workers > 1 else (_single_threaded(job) for job in jobs)


def _single_threaded(job: ShardJob) -> Shard:
    # Once glibc has freed a block this large, it stops handing each image's buffers back to the system.
    np.empty(30 << 20, np.uint8)
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        return write_shard(job)
    finally:
        cv2.setNumThreads(threads)


def _on_cores(jobs: Sequence[ShardJob], workers: int) -> Results:
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, initializer=_follow_parent, initargs=(lifeline,))
    try:
        yield from _as_completed(pool, jobs, 2 * workers)
        pool.shutdown()
    except BrokenProcessPool:
        raise InputError("a worker was killed, perhaps for memory; the same command resumes") from None
    finally:
        held.close()
        pool.shutdown(cancel_futures=True)


def _follow_parent(lifeline: multiprocessing.connection.Connection) -> None:
    """Exit as soon as the parent lets go of the pipe, which it also does by being killed."""

    def watch() -> None:
        multiprocessing.connection.wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(jobs: Sequence[ShardJob], scheduler: str) -> Results:
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(Keyword("scheduler"), f" {scheduler}: {error}") from None
    with client:
        yield from _as_completed(client.get_executor(pure=False), jobs, 10_000)


def _as_completed(executor: Executor, jobs: Sequence[ShardJob], window: int) -> Results:
    waiting = iter(jobs)
    running = {executor.submit(_single_threaded, job) for job in itertools.islice(waiting, window)}
    while running:
        done, running = wait(running, return_when=FIRST_COMPLETED)
        running |= {executor.submit(_single_threaded, job) for job in itertools.islice(waiting, len(done))}
        for future in done:
            yield future.result()
