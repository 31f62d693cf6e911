"""Spreading the outermost slices over an executor. The batches are the same with none, so the digits are too."""

from __future__ import annotations

import copy
import copyreg
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from flint import arb, ctx

from bayessym.algebra.balls import ZERO, pack, precision, released, unpack
from bayessym.numeric.frames import Frame, Run, Trail
from bayessym.numeric.plan import Level
from bayessym.numeric.slices import Slice

BATCHES = 8
WORTHWHILE = 2e7  # operations in one pass, below which sending the work costs more than it saves

copyreg.pickle(arb, lambda value: (unpack, (pack(value),)))


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """A pool whose workers leave Ctrl-C to this process, and are stopped with it."""
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield pool
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _batch(
    level: Level, outer: list[arb], trails: dict[Any, Trail], bits: int, parity: int | None, *job: Any
) -> tuple[list[arb], float]:
    frame, run = Frame(), Run()
    for value in outer:
        frame = Frame(frame, value)
    run.trails, run.parity = copy.deepcopy(trails), parity
    with precision(bits):
        return Slice.bare(level, frame, run).summed(*job), run.work


class Spread:
    def __init__(self, executor: Executor | None) -> None:
        self.executor = executor

    def __call__(
        self, owner: Slice, points: Sequence[tuple[arb, arb]], tolerances: Sequence[arb], reach: float
    ) -> list[arb]:
        run, middle = owner.run, len(points) // 2
        before = run.work
        totals = owner.summed(points[middle : middle + 1], tolerances, reach)  # it sets the pace for the rest
        long = (run.work - before) * len(points) > WORTHWHILE
        if not long or any(
            op[1] == "call" for level in owner.level.levels for stage in level.tape.stages for op in stage
        ):
            parts = [owner.summed(half, tolerances, reach) for half in (points[middle + 1 :], points[:middle][::-1])]
            return [sum(values, ZERO) for values in zip(totals, *parts, strict=True)]
        rest, size = [*points[:middle], *points[middle + 1 :]], -(-len(points) // BATCHES)
        shared = (owner.level, owner.frame.values, run.trails, ctx.prec, run.parity)
        jobs = [(*shared, rest[start : start + size], tolerances, reach) for start in range(0, len(rest), size)]
        if self.executor is None or any(level.wavy for level in owner.level.levels):
            results = [_batch(*job) for job in jobs]
        else:
            futures = [self.executor.submit(_batch, *job) for job in jobs]
            try:
                with released():
                    results = [future.result() for future in futures]
            finally:
                for future in futures:
                    future.cancel()
        run.work += sum(work for _, work in results)
        run.spend(0)
        return [sum(values, ZERO) for values in zip(totals, *(sums for sums, _ in results), strict=True)]
