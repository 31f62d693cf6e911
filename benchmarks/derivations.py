"""Derive many of the random models of tests/differential, and print each one whose page has a fault.

A fault is a crash, a line that fails its check or cannot be checked, or a broken sentence. The exit status is then 1.
"""

import argparse
import multiprocessing
import signal
import sys
import time
import traceback
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path

import common  # noqa: F401  (keeps BLAS to one thread)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from differential.pages import faults_in, source_of  # noqa: E402

import bayessym as bs  # noqa: E402
from bayessym.tree.steps import NoWorking, QuestionHeading  # noqa: E402

FAULTS = ("crash", "fault", "slow page")


def _derive(pipe: Connection, seed: int, cap: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, cap)  # ends the process, even inside compiled code
    try:
        post = bs.loads(source_of(seed), digits=4)
        post.answers()
    except bs.BayessymError:
        pipe.send(("rejected", "", Counter()))
        return
    pipe.send(("slow page", "", Counter()))
    signal.setitimer(signal.ITIMER_PROF, 6 * cap)
    try:
        start, derivation = time.process_time(), post.derivation()
        derivation.latex()
        steps = derivation.worked.tree.steps
        counts = Counter(seconds=time.process_time() - start)
        counts.update(type(step).__name__ for step in steps if isinstance(step, NoWorking | QuestionHeading))
        faults = faults_in(derivation)
        pipe.send(("fault" if faults else "sound", "\n".join(faults), counts))
    except Exception:
        pipe.send(("crash", traceback.format_exc(limit=-4), Counter()))


def verdict_on(seed: int, cap: float) -> tuple[str, str, Counter[str]]:
    """Derive a seed in a process of its own. The last thing that it sent is the verdict."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_derive, args=(sender, seed, cap))
    process.start()
    sender.close()
    verdict: tuple[str, str, Counter[str]] = ("slow answers", "", Counter())
    try:
        while True:
            verdict = receiver.recv()
    except EOFError:
        process.join()
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many seeds")
    parser.add_argument("--cap", type=float, default=5, help="CPU seconds for the answers; the page has six times that")
    options = parser.parse_args()
    bs.loads("x ~ HalfNormal(1)\ny ~ Cauchy(x, 1)\ndata y = 1", digits=4).derivation().latex()  # load before forking
    verdicts: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.count):
        verdict, remark, counts = verdict_on(seed, options.cap)
        verdicts[verdict] += 1
        totals.update(counts)
        if verdict in FAULTS:
            print(f"seed {seed}: {verdict}\n{source_of(seed)}\n{remark}\n", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    print(f"{totals['NoWorking']} of {totals['QuestionHeading']} questions have an answer and no working")
    print(f"{totals['seconds']:.0f} CPU seconds of writing and checking")
    return int(any(verdicts[verdict] for verdict in FAULTS))


if __name__ == "__main__":
    raise SystemExit(main())
