"""Logs of densities, and entropy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from flint import arb
from sympy import Add, Expr, S, log

from bayessym.algebra.balls import ZERO, precision, widened
from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import FALSE, All, AtMost, Equal, Event, If, Needs, Not, absolute
from bayessym.algebra.intermittent_terms import has_gaps
from bayessym.algebra.rewrite import TooLarge, collect, degree, merged, powers, product, separate
from bayessym.algebra.rows import RowProduct, total
from bayessym.algebra.signs import decided, magnitude, nonnegative, positive
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.family_recognition import name_of
from bayessym.exact.range_splitting import pieces
from bayessym.exact.side_conditions import Declined
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit
from bayessym.posterior.atoms import atom_table, working_bits
from bayessym.posterior.convergence import convergence_provisos
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_tables import masses
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.moments import no_moment

FEW_ATOMS = 12  # so many values get a probability each. It bears on speed and on the form of the answer
FIRST_DIGITS = 6  # of a table that shows whether the values are few
TAIL_DIGITS = 3  # the bound on the tail's entropy is about so much larger than the tail's mass


def log_of(expr: Expr) -> Expr:
    """Return the log of a positive product as a sum, so that the product itself is never formed."""
    terms, doubtful = [], []
    for base, exponent in merged(powers(expr)).items():
        if base is S.Exp1 or base is S.Zero or isinstance(base, Event):  # where 0^n is positive, it is 1
            terms.append(exponent if base is S.Exp1 else S.Zero)
        elif isinstance(base, RowProduct) and base.body.is_positive and base.rows.entries is not None:
            terms.append(exponent * total(log_of(base.body), base.rows))
        elif isinstance(base, DefiniteIntegral) or nonnegative(base):
            terms.append(exponent * log(base))
        else:
            doubtful.append((base, exponent))
    return Add(*terms, log(product(doubtful)))


def entropy(inference: Inference, x: Expr) -> Expr:
    what = f"the entropy of {as_text(x)}"
    inference.provenance.moment = what
    law = Marginal(inference, x)
    if law.is_tabled:
        return _of_table(list(masses(inference, [law.x], ["x"]).values()))
    if not law.has_atoms:
        return _of_formula(inference, *law.density(), what)
    held = unknowns(law.x)
    if law.has_atoms_only_by_symbols and len(held) == degree(law.x, held) == 1:
        (y,) = held  # H(c y + d) = H(y) + log |c|, and the one atom is where a symbol makes c zero
        inference.note_conditions(Needs(Not(law.at_an_atom)))
        return entropy(inference, y) + log(absolute(law.x.diff(y)))
    if law.has_atoms_only_by_symbols:
        inference.note_conditions(Needs(Not(law.at_an_atom)))
        return _of_formula(inference, *law.density(), what)
    if not law.is_discrete:
        law.require_shown(law.chance(law.at_an_atom), law.chance(Not(law.at_an_atom)))
        raise Refusal(f"{what} is undefined: its distribution is partly discrete and partly continuous", "undefined")
    if law.listed is not None and len(law.listed) <= FEW_ATOMS:
        return _of_table([law.mass_at(value) for value in law.in_order(law.listed)])
    if (count := _equivalent_count(law.x)) is not None:
        q, formula = Marginal(inference, count).density()
        if not has_gaps(formula, q) and not any(
            q in symbols(integral) for integral in parts(formula, DefiniteIntegral)
        ):
            return _of_formula(inference, q, formula, what)
    values = atom_table(law, FIRST_DIGITS).values
    if len(values) <= FEW_ATOMS and law.chance(All(*(Not(Equal(law.plain, value)) for value in values))) is S.Zero:
        return _of_table([law.mass_at(value) for value in values])
    return Implicit(partial(_of_atoms, law))


def _equivalent_count(x: Expr) -> Expr | None:
    """Return a sum or difference of counts that says as much as x does: a one-to-one map keeps the entropy."""
    held = unknowns(x)
    if degree(x, held) != 1:
        return None
    terms = collect(x, held)
    scale = terms[in_order(held)[0]]
    count = Add(*(terms.get(k, S.Zero) / scale * k for k in held))
    is_plain = all(terms.get(k) in (scale, -scale) for k in held) and count.is_integer
    return count if is_plain and zero_event(scale) is FALSE else None


def _of_table(chances: Sequence[Expr]) -> Expr:
    """-Σ p log p. Where p is a ratio of integrals, -log p is log(1 + others/p), which keeps its digits near 1."""
    chances = [p for p in chances if p is not S.Zero]
    if len(chances) <= FEW_ATOMS and any(contains(p, DefiniteIntegral) for p in chances):
        return Add(*(p * log(1 + Add(*chances[:j], *chances[j + 1 :]) / p) for j, p in enumerate(chances)))
    return -Add(*(If(zero_event(p), S.Zero, p * log(p)) if symbols(p) else p * log(p) for p in chances))


def _of_atoms(law: Marginal, numerics: Numerics, digits: float) -> arb:
    """Add -p log p over a table, and bound what the mass ε outside it can add.

    That is at most h(ε) + ε H(X | outside), by the grouping rule, and a count k of mean size m has an entropy of at
    most log(2e(1 + m)), where m ≤ E|k|/ε (Cover and Thomas, Elements of Information Theory, ch. 2 and 12).
    """
    counts = in_order({k for case in law.atom_cases for k in unknowns(case.value)})
    with law.inference.working():
        try:
            sizes = [numerics.ball(law.inference.average(magnitude(k)), 2) for k in counts if k.values is None]
        except Divergent:
            raise OutOfReach("the tail of this distribution is too heavy for its entropy to be bounded") from None
    table = atom_table(law, digits + TAIL_DIGITS)
    with precision(working_bits(digits)):
        listed = -sum((p * p.log() if p > 0 else _largest_term(p) for p in table.masses), ZERO)
        if table.rest.is_zero():
            return listed
        choices = len(law.atom_cases) * math.prod(len(k.values) for k in counts if k.values is not None)
        outside = sum((1 + (2 + 2 * size.abs_upper() / table.rest).log() for size in sizes), arb(choices).log())
        return widened(listed, table.rest * (outside + 2 - table.rest.log()))


def _largest_term(p: arb) -> arb:
    """A ball for p log p, where p is small and cannot be told from zero."""
    return widened(ZERO, p.abs_upper() * p.abs_upper().log())


def _of_formula(inference: Inference, q: Unknown, density: Expr, what: str) -> Expr:
    if name := name_of(density, q):
        density = name.density(q)
    found = [(S.One, density)]
    with suppress(Declined, TooLarge):
        if any(q in symbols(integral) for integral in parts(density, DefiniteIntegral)):
            raise Declined
        found = [(p.guard * AtMost(p.lower, q) * AtMost(q, p.upper), p.value) for p in pieces(density, q)]
    integrands, level = [], S.Zero
    for inside, value in found:
        constant, kernel = separate(value, {q})
        if len(found) == 1 and positive(constant):  # the density integrates to 1, so its constant comes out whole
            level = _log_of_constant(1 / constant)
        else:
            kernel = value
        integrands += [decided(inside) * value * term for term in Add.make_args(log_of(kernel))]
    if q.count is not None and q in symbols(Add(*integrands)):  # too many logs to write out, so sum them in numbers
        return level - DefiniteIntegral(Add(*integrands), q)
    try:
        value = level - Add(
            *(simplified(inference.integrator.resolve(DefiniteIntegral(integrand, q))) for integrand in integrands)
        )
        inference.note(convergence_provisos(value))
    except Divergent as error:
        inference.check_finite()
        raise no_moment(what, error.unless) from None
    return value


def _log_of_constant(value: Expr) -> Expr:
    """Write the log of a root as half a log, as in log(2 pi v)/2."""
    value = simplified(value)
    if any(exponent.is_Rational and exponent.q == 2 for _, exponent in powers(value)):
        return log(simplified(value**2)) / 2
    return log_of(value) if any(base is S.Exp1 or symbols(n) for base, n in powers(value)) else log(value)
