"""Distributions by their names, and the lists, tables and ranges that are their parameters."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from sympy import Expr, S, oo

from bayessym.algebra.events import If
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Column, Label, unknowns
from bayessym.distributions import composed, continuous, discrete
from bayessym.distributions.base import Distribution, Range
from bayessym.tree.forms import Defined, Form, Frac, plain, plus, raised, times
from bayessym.writing import operators
from bayessym.writing.brackets import SHOWN, Raw, bracketed, elided
from bayessym.writing.width import BREAK, unbroken

if TYPE_CHECKING:
    from bayessym.writing.typeset import Typesetter

MOST_COLUMNS, MOST_MATRIX_ROWS = 10, 40  # of a matrix that fits a page
MOST_LISTED = 30  # values of a list that are all printed
CONVENTIONS = {
    "Geometric": "geometric",
    "NegativeBinomial": "negative_binomial",
    "LogNormal": "lognormal",
    "Lomax": "lomax",
}


def value_tex(t: Typesetter, value: Any) -> str:
    """A number, a list, a table or a matrix."""
    if isinstance(value, Distribution):
        return law_tex(t, value)
    if isinstance(value, Range):
        return range_tex(t, value)
    if isinstance(value, Column) and hasattr(value, "stored"):
        value = [None if i is None else value.entry(i) for i in elided(range(value.length), t.most(MOST_LISTED))]
    if isinstance(value, dict):
        pairs = [
            "\\dots" if k is None else f"{t.solid(k)}{{:}}\\ {value_tex(t, value[k])}"
            for k in elided(list(value), t.most(SHOWN))
        ]
        return "\\{" + f",{BREAK}\\ ".join(pairs) + "\\}"
    if not isinstance(value, list):
        return "\\dots" if value is None else t(value)
    if all(isinstance(row, list | Column) for row in value):
        rows = [
            row if isinstance(row, list) else [row.entry(i) for i in range(row.length)]
            for row in value[: t.most(7)] + value[t.most(7) :][-1:]
        ]
        lines = [
            "\\vdots"
            if row is None
            else " & ".join("\\cdots" if v is None else t.solid(v) for v in elided(row, min(t.most(5), MOST_COLUMNS)))
            for row in elided(rows, min(t.most(6), MOST_MATRIX_ROWS))
        ]
        return (
            "\\begin{pmatrix} "
            + (" \\\\[4pt] " if "frac" in "".join(lines) else " \\\\ ").join(lines)
            + " \\end{pmatrix}"
        )
    return bracketed(f",{BREAK}\\ ".join(value_tex(t, item) for item in elided(value, t.most(MOST_LISTED))))


def range_tex(t: Typesetter, region: Range) -> str:
    if region.upper is oo:
        return f"{{{'>' if region.open_lower else chr(92) + 'ge'}}}\\,{t.solid(region.lower)}"
    if region.lower is -oo:
        return f"{{{'<' if region.open_upper else chr(92) + 'le'}}}\\,{t.solid(region.upper)}"
    return f"[{t.solid(region.lower)}, {t.solid(region.upper)}]"


def variance_form(dist: Distribution) -> Form:
    ((keyword, value),) = ((k, v) for k, v in dist.given.items() if k != "mean")
    return (
        value
        if keyword == "var"
        else Frac(S.One, value)
        if keyword == "precision"
        else raised(value, S(2))
        if value != 1
        else value
    )


def _branches(dist: Distribution) -> list[tuple[Distribution, Expr | None]]:
    event = next((v.args[0] for v in dist.given.values() if type(v) is If and unknowns(v.args[0])), None)
    if event is None:
        return [(dist, None)]
    then, otherwise = (dist.map(partial(substitute, values={event: truth})) for truth in (S.One, S.Zero))
    return [(then, event), *_branches(otherwise)]


def law_tex(t: Typesetter, dist: Distribution) -> str:
    """A distribution by its name. Parameters on whose order books disagree are named."""
    name = type(dist).__name__
    t.used.update({CONVENTIONS[name]: None} if name in CONVENTIONS else {})
    choices = [value for value in dist.given.values() if type(value) is If and unknowns(value.args[0])]
    if choices:  # a choice between parameters is one between distributions
        return operators.cases(t, [(Raw(unbroken(law_tex(t, one))), event) for one, event in _branches(dist)])
    if isinstance(dist, composed.Improper):
        ends = f"\\ {t.word('on')}\\ [{t.solid(dist.lower)}, {t.solid(dist.upper)}]" * (dist.support != (-oo, oo))
        return (
            "\\bigl\\{"
            + f"{t.word('mass' if dist.discrete else 'density')} \\propto {t(dist.expr)}{ends}"
            + "\\bigr\\}"
        )
    if isinstance(dist, composed.Shifted):
        return f"{t(dist.by)} + {law_tex(t, dist.dist)}"
    if isinstance(dist, composed.Point):
        t.used["point"] = None
        return f"\\delta_{{{t.small(dist.at)}}}"
    if isinstance(dist, discrete.Categorical) and not isinstance(dist.p, dict):
        return "\\mathrm{Categorical}" + value_tex(t, [Frac(w, dist.total) if dist.total != 1 else w for w in dist.p])
    if isinstance(dist, continuous.Normal) or name == "MvNormal":
        t.used["normal"] = None
        t.used.update({"covariance": None} if name == "MvNormal" else {})
        spread = t(variance_form(dist)) if isinstance(dist, continuous.Normal) else value_tex(t, dist.cov)
        mean = t(dist.mean) if isinstance(dist.mean, Expr) else operators.matrix(t, [[one] for one in dist.mean])
        return "\\mathcal{N}" + bracketed(f"{mean},{BREAK}\\ {spread}")
    if isinstance(dist, composed.Choice):
        events = [*dist.p[:-1], None]
        return operators.cases(t, [(Raw(unbroken(law_tex(t, d))), e) for e, d in zip(events, dist.dists, strict=True)])
    if isinstance(dist, composed.Mixture):
        is_whole = (
            dist.total is S.One or simplified(plain(dist.total)) == 1 or any(isinstance(w, Defined) for w in dist.p)
        )
        weights = [w if is_whole else Frac(w, dist.total) for w in dist.p]
        return t(plus([times(w, Raw(law_tex(t, one))) for w, one in zip(weights, dist.dists, strict=True)]))
    if isinstance(dist, composed.Truncated):
        opening, closing = "(" if dist.lower is -oo else "[", ")" if dist.upper is oo else "]"
        ends = f"{opening}{t.solid(dist.lower)}, {t.solid(dist.upper)}{closing}"
        return f"{law_tex(t, dist.dist)}\\ {BREAK}{t.word('truncated_before')}{ends}{t.word('truncated_after')}"
    named = dist.named_only or name in ("InverseGamma", "Exponential", "StudentT", "Lomax")
    shown = []
    for keyword, value in dist.given.items():
        label = f"{t.word(f'parameter_{keyword}')}\\ " if named and f"parameter_{keyword}" in t.words else ""
        shown.append(
            label + (t(value) if isinstance(value, Expr) and not isinstance(value, Label) else value_tex(t, value))
        )
    inner = f",{BREAK}\\ ".join(shown)
    return {"StudentT": "t", "ChiSquared": "\\chi^2"}.get(name, f"\\mathrm{{{name}}}") + (
        inner if len(shown) == 1 and isinstance(next(iter(dist.given.values())), list) else bracketed(inner)
    )
