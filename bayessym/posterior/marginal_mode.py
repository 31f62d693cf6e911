"""The mode of one expression's own distribution. An atom is higher than any density."""

from __future__ import annotations

from sympy import Expr

from bayessym.algebra.balls import precision
from bayessym.algebra.rewrite import degree, separate, substitute
from bayessym.algebra.symbols import unknowns
from bayessym.errors import OutOfReach
from bayessym.posterior.atoms import MOST_CELLS, atom_table, working_bits
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_tables import masses
from bayessym.posterior.line_maxima import argmax, highest, single
from bayessym.posterior.marginal import Marginal

# These bear on speed alone.
FEW_CELLS = 200  # of the table of one count, past which its formula is searched instead
FEW_RIVALS = 3  # so many values are compared one by one
TABLE_DIGITS = (3, 8, 20)


def mode(inference: Inference, x: Expr) -> Expr:
    law = Marginal(inference, x)
    inference.check()
    if not law.has_atoms:
        return _highest_point(law)
    if not law.is_discrete:
        law.require_shown(law.chance(law.at_an_atom))
    if law.is_tabled:
        heights = [(value, p) for (value,), p in masses(inference, [law.x], ["x"]).items()]
        return single(inference.numerics, highest(inference.numerics, heights))
    if law.listed is not None and len(law.listed) <= FEW_RIVALS:
        return _heaviest(law, law.in_order(law.listed))
    held = unknowns(law.x)
    is_one_count = len(held) == 1 and degree(law.x, held) == 1 and all(k.discrete for k in held)
    try:
        return _heaviest(law, _rivals(law, FEW_CELLS if is_one_count else MOST_CELLS))
    except OutOfReach:
        if not is_one_count:
            raise
    (count,) = held
    return substitute(law.x, {count: _highest_point(Marginal(inference, count))})


def _highest_point(law: Marginal) -> Expr:
    q, density = law.density()
    return argmax(law.inference, separate(density, {q})[1], q)


def _heaviest(law: Marginal, values: list[Expr]) -> Expr:
    numerics = law.inference.numerics
    if len(values) == 1:
        return values[0]
    return single(numerics, highest(numerics, [(value, law.mass_at(value)) for value in values]))


def _rivals(law: Marginal, most_cells: int) -> list[Expr]:
    """Return every value that might be the heaviest, even if it had all the mass that a table leaves out."""
    found = None
    for digits in TABLE_DIGITS:
        table = atom_table(law, digits, most_cells)
        with precision(working_bits(digits)):
            best = max((mass.lower() for mass in table.masses), default=table.rest)
            if table.rest < best:
                found = [v for v, mass in zip(table.values, table.masses, strict=True) if not mass + table.rest < best]
                if len(found) <= FEW_RIVALS:
                    break
    if found is None:
        raise OutOfReach("no value of this distribution has a probability that can be told from zero")
    return found
