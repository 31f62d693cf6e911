"""Judge bayessym on many of the random models of tests/differential, and print each model that shows a fault.

The exit status is 1 if there is a wrong answer, a false cause or a crash.
"""

import argparse
import contextlib
import multiprocessing
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import common  # noqa: F401  (keeps BLAS to one thread)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from differential.cases import QUESTIONS, generate  # noqa: E402
from differential.judge import FAULTS, Finding, Report, TooSlow, Verdict, judge  # noqa: E402

import bayessym as bs  # noqa: E402

CAPS_FOR_A_MODEL = 4 * QUESTIONS + 2  # each question is asked twice and judged twice
REMINDER_SECONDS = 0.2  # an interruption can be swallowed, as in a finaliser


@contextlib.contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise TooSlow(f"over {seconds} s")

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, REMINDER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _send_report(pipe: Connection, seed: int, cap: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, CAPS_FOR_A_MODEL * cap)  # ends the process, even inside compiled code
    pipe.send(judge(generate(seed), lambda: cpu_limit(cap)))


def report_on(seed: int, cap: float) -> Report:
    """Judge a seed in a process of its own, so that no model can affect another."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_send_report, args=(sender, seed, cap))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        verdict = Verdict.SLOW if process.exitcode == -signal.SIGPROF else Verdict.CRASH
        case, remark = generate(seed), f"the model's process ended with status {process.exitcode}"
        findings = [Finding(kind, question.text, verdict, remark) for kind, question in case.questions]
        return Report(seed, case.model.text, findings)
    finally:
        process.join()
        receiver.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many seeds")
    parser.add_argument("--cap", type=float, default=5, help="CPU seconds for one question")
    parser.add_argument("--show", type=int, metavar="SEED", help="print this one model, whatever its verdicts")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each model that is not all right here")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count) if options.show is None else [options.show]
    bs.loads("x ~ HalfNormal(1)\ny ~ Cauchy(x, 1)\ndata y = 1").ask("median(x)")  # load everything before forking
    counts: Counter[Verdict] = Counter()
    for seed in seeds:
        report = report_on(seed, options.cap)
        counts.update(finding.verdict for finding in report.findings)
        if report.faults or options.show is not None:
            print(report, flush=True)
        if options.save and any(finding.verdict is not Verdict.RIGHT for finding in report.findings):
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{seed}.bayes").write_text(str(report), encoding="utf-8")
    tally = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict)
    print(f"{len(seeds)} models, {counts.total()} verdicts: {tally}")
    return int(any(counts[verdict] for verdict in FAULTS))


if __name__ == "__main__":
    raise SystemExit(main())
