"""Spreading batches of nodes over an executor. The batches are the same with none, so the digits are too."""

from __future__ import annotations

import copyreg
import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from flint import arb, ctx

from bayessym.algebra.balls import pack, precision, released, unpack
from bayessym.numeric.nested.frames import Frame, Run, Sampled
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.nested.slices import Integrand, added

BATCHES = 8
MOST_WORKERS = 61  # what a process pool can have on Windows
WORTHWHILE = 2e7  # operations in one pass, below which sending the work costs more than it saves
Outcome = TypeVar("Outcome")

copyreg.pickle(arb, lambda value: (unpack, (pack(value),)))


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """A pool whose workers leave Ctrl-C to this process, and are stopped with it."""
    context = multiprocessing.get_context("spawn")
    count = min(count, MOST_WORKERS)
    pool = ProcessPoolExecutor(count, context, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield pool
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class _Batch:
    """One job: some nodes and weights of an outermost rule, each of which needs its inner integrals."""

    level: Level
    outer: list[arb]
    bits: int
    run: Run
    points: Sequence[tuple[arb, arb]]
    tolerances: Sequence[arb]
    reach: float

    @np.errstate(all="ignore")
    def __call__(self) -> tuple[list[arb], float, list[Sampled] | None]:
        """Return the sums, the work that they took, and the inner nodes if those are being recorded."""
        integrand = Integrand(self.level, Frame().extended(self.outer), self.run)
        with precision(self.bits):
            return integrand.summed(self.points, self.tolerances, self.reach), self.run.work, self.run.nodes


def _run_pickled(job: bytes) -> bytes:
    """An executor sees only bytes, so it needs no way of its own to copy, hash or send a ball."""
    with precision(64):
        task = pickle.loads(job)
    return pickle.dumps(task())


def mapped(executor: Executor | None, jobs: Sequence[Callable[[], Outcome]]) -> Iterator[Outcome]:
    """Yield the results of some jobs, in order. With no executor too they are pickled, which rounds radii up."""
    sent = map(pickle.dumps, jobs)
    if executor is None:
        yield from (pickle.loads(_run_pickled(job)) for job in sent)
        return
    futures = [executor.submit(_run_pickled, job) for job in sent]
    try:
        for future in futures:
            with precision(ctx.prec), released():
                result = future.result()
            yield pickle.loads(result)
    finally:
        for future in futures:
            future.cancel()


class Spread:
    """Sums the slices of one outermost pass."""

    def __init__(self, executor: Executor | None) -> None:
        self.executor = executor

    def __call__(
        self, owner: Integrand, points: Sequence[tuple[arb, arb]], tolerances: Sequence[arb], reach: float
    ) -> list[arb]:
        run, middle = owner.run, len(points) // 2
        before = run.work
        totals = owner.summed(points[middle : middle + 1], tolerances, reach)  # it sets the pace for the rest
        levels = owner.level.levels
        long = (run.work - before) * len(points) > WORTHWHILE
        if not long or any(level.calls_back for level in levels):
            halves = (points[middle + 1 :], points[:middle][::-1])
            return added(totals, *(owner.summed(half, tolerances, reach) for half in halves))
        rest, size = [*points[:middle], *points[middle + 1 :]], -(-len(points) // BATCHES)
        run.spend(0)
        fresh = Run()
        fresh.trails, fresh.parity, fresh.depth = run.trails, run.parity, run.depth
        fresh.nodes = None if run.nodes is None else []
        shared = (owner.level, owner.frame.values, ctx.prec, fresh)
        jobs = [_Batch(*shared, rest[j : j + size], tolerances, reach) for j in range(0, len(rest), size)]
        results = []
        for sums, work, nodes in mapped(self.executor, jobs):
            results.append((sums, nodes))
            run.work += work
        if run.nodes is not None:
            run.nodes += [one for _, nodes in results for one in nodes or ()]
        return added(totals, *(sums for sums, _ in results))
