"""Naming a distribution: the family's general formula, against which its parameters are read."""

from __future__ import annotations

from sympy import Expr, Pow, S

from bayessym.algebra.events import is_numeric
from bayessym.algebra.rewrite import merged, powers
from bayessym.algebra.symbols import Unknown, symbols
from bayessym.distributions.base import Distribution
from bayessym.distributions.continuous import Beta, Gamma, InverseGamma, Lomax, Pareto, StudentT
from bayessym.distributions.discrete import BetaBinomial, NegativeBinomial
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Density, Family, Form, Frac, Minus, Plus, Raised, Times, numbered, plain, times
from bayessym.working.formulas import apart, in_letters, split_support
from bayessym.working.legibility import fits, is_rounded
from bayessym.working.sheet import Sheet

# The families whose parameters do not stand plainly in their formula, which is therefore quoted.
QUOTED = (Beta, Gamma, InverseGamma, Lomax, Pareto, BetaBinomial, NegativeBinomial)


def naming(sheet: Sheet, dist: Distribution, x: Unknown, named: Chain, is_normalised: bool) -> st.Step:
    """The step that says that a density, or else a kernel, is that of `dist`. A family's formula is quoted once."""
    general = in_letters(dist) if type(dist) in QUOTED else None
    if general is None or not sheet.is_new(("formula", type(dist))):
        return (st.Recognised if is_normalised else st.Kernel)(dist, named)
    family, formula = Family(general, [x]), split_support(general.pdf(x))[0]
    if is_normalised:
        return st.RecognisedByFormula(family, formula, named)
    return st.KernelByFormula(family, apart(formula, [x])[1], named)


def student_parameters(sheet: Sheet, notation: Density, kernel: Expr, dist: Distribution) -> dict[str, Form]:
    """Work out the degrees of freedom and the scale of a Student t. Return their letters, or nothing for another law.

    (c + w (x - m)²)^(-k) is proportional to (1 + (x - m)²/(ν s²))^(-(ν + 1)/2), for ν = 2k - 1 and s² = c/(w ν).
    """
    (x,) = notation.at
    factors = merged(powers(apart(kernel, [x])[1]))
    if not isinstance(dist, StudentT) or len(factors) != 1:
        return {}
    ((base, exponent),) = factors.items()
    level, rest = base.as_independent(x, as_Add=True)
    weight, square = rest.as_independent(x, as_Add=False)
    if not isinstance(square, Pow) or square.exp != 2 or square.base.diff(x) not in (1, -1) or not fits(base):
        return {}
    df, df_is = sheet.define(Minus(Times([S(2), -exponent]), S.One), *numbered("nu"), positive=True)
    if symbols(df.value):
        df_is.eq((-2 * exponent - 1).expand())
    above, below = weight.as_numer_denom()
    scale_formula = Raised(Frac(times(below, level), times(above, df)), S.Half)
    scale, scale_is = sheet.define(scale_formula, *numbered("s"), positive=True)
    if is_numeric(plain(scale)) and is_rounded(scale_is.lines[-1:]):  # a root of a fraction says no more
        scale_is.lines[scale_is.working : -1] = []
    standard = Raised(Plus([S.One, Frac(square, df * scale**2)]), Minus(None, Frac(df + 1, S(2))))
    sheet.add(st.StudentForm(Chain(notation, [x]).prop(standard), [df_is, scale_is]))
    return {"df": df, "scale": scale}
