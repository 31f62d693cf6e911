"""The working of a Jeffreys prior."""

from __future__ import annotations

from sympy import Add, sqrt

from bayessym.algebra.symbols import symbols
from bayessym.posterior.problem import FoundPrior
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Family, Filled, Given, Subject, applied, density, plus, times
from bayessym.working.query_routes import work_query
from bayessym.working.sheet import Law, Sheet


def jeffreys(sheet: Sheet, found: FoundPrior) -> bool:
    """The information in one draw of each observed variable, and the prior that its root gives."""
    theta, forms = found.variable, [sheet.show(work_query(sheet, asked)).form for _, asked in found.terms]
    total = plus([times(count, form) for (count, _), form in zip(found.terms, forms, strict=True)])
    held = {
        s: theta if s.name == theta.name else s.of
        for s in symbols(Add(*(a.value for _, a in found.terms)))
        if hasattr(s, "of")
    }
    root = applied(sqrt, Filled(total, held))
    given = Given(held=tuple(theta.parents))
    chain = Chain(density([theta], given), [theta]).prop(root)
    sheet.add(st.JeffreysPrior(chain.prop(theta.dist.formula(theta)) if hasattr(theta.dist, "expr") else chain))
    if not hasattr(theta.dist, "expr"):
        sheet.add(
            st.Kernel(theta.dist, named := Chain(Subject(density([theta], given))).sim(Family(theta.dist, [theta])))
        )
        sheet.known.laws[(theta,), given] = Law((theta,), given, theta.dist, source=named)
    return True
