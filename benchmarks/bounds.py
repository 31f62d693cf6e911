"""Check the bounds of seeded single integrals against both engines at twice the digits.

The exit status is 1 if a value lies outside a bound.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import common  # noqa: F401  (keeps BLAS to one thread)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from random_integrals import generate, judge  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.count):
        verdict = judge(seed)
        counts.update([verdict.kind, *(f"{engine} outside" for engine in verdict.outside)])
        if verdict.outside or verdict.kind in ("estimate", "refused"):
            print(seed, verdict, generate(seed), flush=True)
    print(dict(counts))
    return any(name.endswith("outside") for name in counts)


if __name__ == "__main__":
    sys.exit(main())
