"""Run the identities of tests/random_models.py on many seeds, and count the outcomes."""

import argparse
import importlib.util
import signal
from collections import Counter
from pathlib import Path

from common import table, timed

import bayessym as bs

spec = importlib.util.spec_from_file_location("generator", Path(__file__).parents[1] / "tests" / "random_models.py")
generator = importlib.util.module_from_spec(spec)
spec.loader.exec_module(generator)


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def outcome(seed, seconds):
    model = generator.generate(seed)
    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        generator.verify(model)
    except TooSlow:
        return model.dimensions, "unfinished"
    except (bs.Refusal, generator.Disagreement) as fault:
        word = "refused" if isinstance(fault, bs.Refusal) else "wrong"
        if getattr(fault, "cause", None) == "impossible":
            word = "impossible data"
        print(f"- seed {seed}, {word}: {fault}", flush=True)
        return model.dimensions, word
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return model.dimensions, "right"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=40, help="CPU time for all the identities of one model")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    seconds, counts = timed(lambda: Counter(outcome(seed, options.seconds) for seed in seeds))
    words = ["right", "impossible data", "refused", "wrong", "unfinished"]
    print()
    table(["unknowns", *words], ([n, *(counts[n, word] for word in words)] for n in (1, 2)))
    print(f"{options.count} models in {seconds:.0f} s of CPU time.")
    return int(any(word == "wrong" for _, word in counts))


if __name__ == "__main__":
    raise SystemExit(main())
