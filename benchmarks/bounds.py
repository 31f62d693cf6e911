"""Check the bounds of seeded single integrals against both engines at twice the digits, or with `--double`, those
of double integrals against the estimate.

The exit status is 1 if a value lies outside a bound.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import common  # noqa: F401  (keeps BLAS to one thread)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from random_integrals import generate, generate_double, judge, judge_double  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    parser.add_argument("--double", action="store_true", help="double integrals, with a demand for proof")
    options = parser.parse_args()
    model, check = (generate_double, judge_double) if options.double else (generate, judge)
    counts: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.count):
        verdict = check(seed)
        counts.update([verdict.kind, *(f"{engine} outside" for engine in verdict.outside)])
        if verdict.outside or verdict.kind in ("estimate", "refused"):
            print(seed, verdict, model(seed), flush=True)
    print(dict(counts))
    return any(name.endswith("outside") for name in counts)


if __name__ == "__main__":
    sys.exit(main())
