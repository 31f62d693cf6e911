"""Turning a kernel that has no name into a density."""

from __future__ import annotations

from sympy import Expr, S, exp

from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, in_order, size, unknowns
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Truncated
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import UNNAMED, Density, Frac, Given, defined, density, numbered, plain, times
from bayessym.working.formulas import as_typed, density_of, probability_form, split_support, stated_range
from bayessym.working.integrals import integral_form, integrate
from bayessym.working.legibility import fitting
from bayessym.working.sheet import Law, Sheet

SHORT_KERNEL = 70  # nodes; a longer kernel goes by its name in later integrals


def normalised(sheet: Sheet, x: Unknown, given: Given, dist: Distribution) -> Law:
    """The density of a prior that is truncated, or that is given by a formula."""
    key = ((x, x), given)
    if key not in sheet.known.laws:
        is_truncated = isinstance(dist, Truncated)
        kernel = split_support(density_of(dist.dist, x))[0] if is_truncated else dist.formula(x)
        support = dist.allows(x)
        chain = Chain(UNNAMED)
        if is_truncated and dist.dist.cdf(x) is not None:
            chain.eq(mass := probability_form(as_typed(dist.dist), Range(dist.lower, dist.upper)))
            value = sheet.worked_out(mass)
        else:
            value = integrate(sheet, chain, kernel * support, [x], None)
        if not is_truncated and sheet.worked_out(value) is S.One:
            chain.left = chain.lines.pop(0).form
            sheet.add(st.AlreadyNormalised(x, sheet.end(chain, S.One)))
            return sheet.known.laws.setdefault(key, Law((x,), given, kernel=kernel, support=support))
        value = sheet.worked_out(value)
        chain.left = constant = defined(value, "C", "K", arguments=in_order(unknowns(value)), positive=True)
        formula = Chain(density([x], given), where=stated_range(support, [x])).eq(
            fitting(times(1 / constant, kernel) if contains(kernel, exp) else Frac(kernel, constant))
        )
        sheet.add(st.PriorConstant(x, formula, sheet.end(chain, constant.value)))
        sheet.known.laws[key] = Law((x,), given, None, None, kernel, constant, support, None, formula)
    return sheet.known.laws[key]


def by_normalising(sheet: Sheet, notation: Density, kernel: Expr, support: Expr, source: Chain) -> Law:
    """Call the kernel of a density f, and divide it by Z = ∫ f."""
    xs, given = notation.at, notation.given
    held = [x for x in given.held if x in plain(kernel).free_symbols]
    function = defined(kernel, "f", "g", "h", arguments=[*xs, *held], positive=True)
    source.eq(function)
    chain = Chain(UNNAMED)
    value = sheet.integrator.resolve(DefiniteIntegral(plain(kernel) * support, *xs))
    if contains(value, DefiniteIntegral) or size(kernel) > SHORT_KERNEL and len(xs) > 1 or any(x.count for x in xs):
        chain.eq(integral_form(function * support, xs))
    else:
        value = integrate(sheet, chain, kernel * support, xs, None)
    chain.left = constant = defined(sheet.worked_out(value), *numbered("Z"), arguments=held, positive=True)
    formula = Chain(notation, where=source.where, inline=True).eq(Frac(function, constant))
    sheet.add(st.Normalised(formula, sheet.end(chain, constant.value)))
    return Law(tuple(xs), given, None, None, kernel, constant, support, function, source)
