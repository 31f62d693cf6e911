"""The atoms of an expression in numbers, where they may be infinitely many.

The counts that the expression holds are run through a growing box, and their joint masses are added up by value.
The mass of all atoms is known beforehand, so what the box has not yet met is a difference, and a true bound.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from flint import arb, fmpq
from sympy import Expr, S, Symbol, oo

from bayessym.algebra.balls import ZERO, precision, whole_limbs
from bayessym.algebra.cases import Case
from bayessym.algebra.equal_values import ranked
from bayessym.algebra.events import is_numeric
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.numbers import Entry, key, to_sympy
from bayessym.algebra.rewrite import powers, product, substitute
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, in_order, symbols, unknowns
from bayessym.errors import OutOfReach
from bayessym.model.variables import domain
from bayessym.posterior.marginal import Marginal

MOST_CELLS = 1_000_000  # combinations of values in the box. Past it the question is refused

# These say how the box grows, so they bear on speed alone.
FIRST_WIDTH = 12
GROWTH = 1.5
LOST_WIDTH = 200  # a box this wide that has met next to no mass is moved to the median
NEXT_TO_NOTHING = 1e-3
ORDER_DIGITS = 20  # of a first look at the values, to sort them


@dataclass(frozen=True)
class AtomTable:
    """Values in rising order, a lower bound on the mass of each, and a bound on all the mass that is not counted."""

    values: list[Expr]
    masses: list[arb]
    rest: arb


def atom_table(law: Marginal, digits: float, most_cells: int = MOST_CELLS) -> AtomTable:
    """Return a table that leaves out at most 10^-digits of the mass."""
    law.inference.check()
    found: dict[Hashable, tuple[Expr, arb]] = {}
    rest = ZERO
    with precision(working_bits(digits)):
        for case in law.atom_cases:
            box = _Box(law, case, digits + 2)
            rest += box.fill(arb(10) ** -digits / len(law.atom_cases), most_cells)
            for name, (value, mass) in box.masses.items():
                found[name] = to_sympy(value), mass + found.get(name, (value, ZERO))[1]
        return _sorted(law, list(found.values()), rest)


def working_bits(digits: float) -> int:
    return whole_limbs(4 * digits + 64)


def _sorted(law: Marginal, atoms: list[tuple[Expr, arb]], rest: arb) -> AtomTable:
    """Values such as log 4 and 2 log 2 are one atom, so those that are not rational are compared in numbers."""
    if all(value.is_Rational for value, _ in atoms):
        atoms.sort(key=lambda atom: fmpq(atom[0].p, atom[0].q))
        return AtomTable([value for value, _ in atoms], [mass for _, mass in atoms], rest)
    masses = dict(atoms)
    groups = ranked(masses, lambda value: law.inference.numerics.ball(value, ORDER_DIGITS))
    totals = [sum((masses[value] for value in group), ZERO) for group in groups]
    return AtomTable([group[0] for group in groups], totals, rest)


class _Box:
    """The masses of one case, over a range of each count in its value."""

    def __init__(self, law: Marginal, case: Case, digits: float) -> None:
        self.law, self.value, self.digits = law, case.value, digits
        self.counts = in_order(unknowns(case.value))
        formula, total = law.chance(case.event, frozenset(self.counts)), law.chance(case.event)
        if not is_numeric(DefiniteIntegral(formula, *self.counts) * total) or symbols(case.value) != unknowns(
            case.value
        ):
            raise OutOfReach("this has no closed form while symbols remain; give them numbers")
        self.total = law.inference.numerics.ball(total, digits)
        groups: dict[tuple[int, ...], list[tuple[Expr, Expr]]] = {}
        for pair in powers(formula):
            held = unknowns(pair[0]) | unknowns(pair[1])
            groups.setdefault(tuple(j for j, x in enumerate(self.counts) if x in held), []).append(pair)
        # Each factor comes with the places of its counts, and its values so far. Those with fewer counts go first.
        self.factors = [(at, product(groups[at]), dict[tuple[int, ...], arb]()) for at in sorted(groups, key=len)]
        self.listed = [None if x.values is None else domain(x) for x in self.counts]
        self.masses: dict[Hashable, tuple[Entry, arb]] = {}

    def fill(self, tolerance: arb, most_cells: int) -> arb:
        """Grow the box until it misses less than a tolerance, and return a bound on what it misses."""
        old, box = [range(0)] * len(self.counts), [self._around(x, 0) for x in self.counts]
        margins, counted, moved = [dict[int, arb]() for _ in self.counts], ZERO, False
        while math.prod(map(len, box)) <= most_cells:
            counted += self._add(list(_new_cells(old, box)), margins)
            rest = (self.total.mid() - counted.mid()).max(ZERO)
            old, box = box, self._grown(box, margins, tolerance)
            if rest < tolerance or box == old:
                return ZERO if box == old else (self.total - counted).abs_upper()
            is_lost = counted < NEXT_TO_NOTHING * self.total and LOST_WIDTH < max(map(len, box)) <= most_cells
            if is_lost and not moved:
                old, box = [range(0)] * len(box), [self._around(x, self._median(x)) for x in self.counts]
                margins, counted, moved, self.masses = [{} for _ in box], ZERO, True, {}
        raise OutOfReach(f"this distribution has more than {most_cells:,} combinations of values that matter")

    def _median(self, x: Unknown) -> int:
        return 0 if x.values is not None else int(Marginal(self.law.inference, x).first_multiple(S.Half))

    @staticmethod
    def _limits(x: Unknown) -> tuple[float, float]:
        """The first and the last of a count's values, or of their positions if they are listed."""
        if x.values is not None:
            return 0, len(x.values) - 1
        return -math.inf if x.lower is -oo else int(x.lower), math.inf if x.upper is oo else int(x.upper)

    def _around(self, x: Unknown, centre: int) -> range:
        first, last = self._limits(x)
        centre = int(min(max(centre, first), last))
        width = FIRST_WIDTH if x.values is None else last
        return range(int(max(centre - width, first)), int(min(centre + width, last)) + 1)

    def _grown(self, box: list[range], margins: list[dict[int, arb]], tolerance: arb) -> list[range]:
        """Push out each wall that still has mass on it, or every wall if none has."""

        def pushed(every: bool) -> list[range]:
            grown = []
            for x, span, margin in zip(self.counts, box, margins, strict=True):
                (first, last), more = self._limits(x), math.ceil((GROWTH - 1) * len(span))
                walls = (sum((margin.get(n, ZERO) for n in wall), ZERO) for wall in (span[:3], span[-3:]))
                down, up = (more * (every or not mass * len(span) < tolerance) for mass in walls)
                grown.append(range(int(max(span.start - down, first)), int(min(span.stop - 1 + up, last)) + 1))
            return grown

        return some if (some := pushed(False)) != box else pushed(True)

    def _add(self, cells: list[tuple[int, ...]], margins: list[dict[int, arb]]) -> arb:
        live = [(cell, mass) for cell in cells if not (mass := self._mass(cell)).is_zero()]
        rows = [
            [fmpq(n) if own is None else own[n] for n, own in zip(cell, self.listed, strict=True)] for cell, _ in live
        ]
        for (cell, mass), value in zip(live, tabulate(self.value, self.counts, rows), strict=True):
            self.masses[key(value)] = value, mass + self.masses.get(key(value), (value, ZERO))[1]
            for margin, n in zip(margins, cell, strict=True):
                margin[n] = margin.get(n, ZERO) + mass
        return sum((mass for _, mass in live), ZERO)

    def _mass(self, cell: tuple[int, ...]) -> arb:
        """Multiply the factors, each of which is computed once for each value of the counts that it holds."""
        values = []
        for places, factor, known in self.factors:
            at = tuple(cell[j] for j in places)
            if at not in known:
                known[at] = self._factor_at(factor, dict(zip(places, at, strict=True)))
            if known[at].is_zero():
                return ZERO
            values.append(known[at])
        if not (mass := math.prod(values, start=arb(1))).is_finite():
            raise OutOfReach("a probability in this distribution's table could not be evaluated")
        return mass

    def _factor_at(self, factor: Expr, at: dict[int, int]) -> arb:
        listed = {self.counts[j]: to_sympy(own[n]) for j, n in at.items() if (own := self.listed[j])}
        whole: dict[Symbol, arb] = {self.counts[j]: arb(n) for j, n in at.items() if self.listed[j] is None}
        return self.law.inference.numerics.ball(substitute(factor, listed), self.digits, whole)


def _new_cells(old: Sequence[range], box: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """Yield the cells of a box that lie outside an older one inside it."""
    if not box:
        yield ()
    for j, span in enumerate(box):
        yield from itertools.product(*old[:j], [n for n in span if n not in old[j]], *box[j + 1 :])
