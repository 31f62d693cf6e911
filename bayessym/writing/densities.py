"""Distributions by their names, and the lists, tables and ranges that are their parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from sympy import Expr, S, oo

from bayessym.algebra.events import If
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Column, unknowns
from bayessym.distributions import composed, continuous, discrete
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.multivariate import MvNormal
from bayessym.model.variables import Plate
from bayessym.tree.forms import Defined, Family, Form, Frac, plain, plus, raised, times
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
# Families whose parameters are named on a page, besides those in which they must be typed by name.
NAMED_PARAMETERS = ("InverseGamma", "InverseGaussian", "Exponential", "StudentT", "Lomax")
SIGNS = {"StudentT": "t", "ChiSquared": "\\chi^2"}

Parameter: TypeAlias = Expr | Range | Distribution | Sequence["Parameter"] | Mapping[Expr, "Parameter"]


def value_tex(t: Typesetter, value: Parameter | Form | Sequence[Form]) -> str:
    """A number, a range, a distribution, a list, a table or a matrix."""
    if isinstance(value, Distribution):
        return law_tex(t, value)
    if isinstance(value, Range):
        return range_tex(t, value)
    if isinstance(value, Column) and not isinstance(value, Plate):
        shown = elided(range(value.length), t.most(MOST_LISTED))
        return _list_tex(t, [None if i is None else value.entry(i) for i in shown])
    if isinstance(value, Mapping):
        pairs = [
            "\\dots" if k is None else f"{t.solid(k)}{{:}}\\ {value_tex(t, value[k])}"
            for k in elided(list(value), t.most(SHOWN))
        ]
        return "\\{" + f",{BREAK}\\ ".join(pairs) + "\\}"
    return _list_tex(t, value) if isinstance(value, Sequence) else t(value)


def _list_tex(t: Typesetter, items: Sequence[Parameter | Form | None]) -> str:
    """None stands for what is left out."""
    rows = [row for row in items if isinstance(row, list | Column)]
    if len(rows) == len(items):
        return _matrix_tex(t, rows)
    shown = elided(items, t.most(MOST_LISTED))
    return bracketed(f",{BREAK}\\ ".join("\\dots" if item is None else value_tex(t, item) for item in shown))


def _matrix_tex(t: Typesetter, rows: Sequence[Sequence[Form] | Column]) -> str:
    def line(row: Sequence[Form] | Column) -> str:
        cells = [row.entry(i) for i in range(row.length)] if isinstance(row, Column) else row
        return " & ".join("\\cdots" if v is None else t.solid(v) for v in elided(cells, min(t.most(5), MOST_COLUMNS)))

    lines = ["\\vdots" if row is None else line(row) for row in elided(rows, min(t.most(6), MOST_MATRIX_ROWS))]
    gap = " \\\\[4pt] " if "frac" in "".join(lines) else " \\\\ "
    return f"\\begin{{pmatrix}} {gap.join(lines)} \\end{{pmatrix}}"


def range_tex(t: Typesetter, region: Range) -> str:
    if region.upper is oo:
        return f"{{{'>' if region.open_lower else chr(92) + 'ge'}}}\\,{t.solid(region.lower)}"
    if region.lower is -oo:
        return f"{{{'<' if region.open_upper else chr(92) + 'le'}}}\\,{t.solid(region.upper)}"
    return f"[{t.solid(region.lower)}, {t.solid(region.upper)}]"


def variance_form(dist: continuous.Normal) -> Form:
    """The variance, in terms of the parameter that was typed."""
    ((keyword, value),) = ((k, v) for k, v in dist.given.items() if k != "mean")
    assert isinstance(value, Expr)
    if keyword == "precision":
        return Frac(S.One, value)
    return value if keyword == "var" or value == 1 else raised(value, S(2))


def _branches(dist: Distribution) -> list[tuple[Distribution, Expr | None]]:
    event = next((v.args[0] for v in dist.given.values() if type(v) is If and unknowns(v.args[0])), None)
    if event is None:
        return [(dist, None)]
    then, otherwise = (dist.map(partial(substitute, values={event: truth})) for truth in (S.One, S.Zero))
    return [(then, event), *_branches(otherwise)]


def law_tex(t: Typesetter, dist: Distribution) -> str:
    """A distribution by its name. A random choice between parameters is set as one between distributions."""
    name = type(dist).__name__
    t.used.update({CONVENTIONS[name]: None} if name in CONVENTIONS else {})
    if any(type(value) is If and unknowns(value.args[0]) for value in dist.given.values()):
        return _by_cases(t, _branches(dist))
    if isinstance(dist, discrete.Categorical) and not isinstance(dist.p, dict):
        return "\\mathrm{Categorical}" + value_tex(t, [Frac(w, dist.total) if dist.total != 1 else w for w in dist.p])
    if isinstance(dist, continuous.Normal | MvNormal):
        return _normal(t, dist)
    return _composed(t, dist) or _by_name(t, dist)


def _by_cases(t: Typesetter, branches: Iterable[tuple[Distribution, Expr | None]]) -> str:
    return operators.cases(t, [(Raw(unbroken(law_tex(t, dist))), event) for dist, event in branches])


def _normal(t: Typesetter, dist: continuous.Normal | MvNormal) -> str:
    t.used["normal"] = None
    if isinstance(dist, MvNormal):
        t.used["covariance"] = None
    spread = value_tex(t, dist.cov) if isinstance(dist, MvNormal) else t(variance_form(dist))
    mean = t(dist.mean) if isinstance(dist.mean, Expr) else operators.matrix(t, [[one] for one in dist.mean])
    return "\\mathcal{N}" + bracketed(f"{mean},{BREAK}\\ {spread}")


def _composed(t: Typesetter, dist: Distribution) -> str | None:
    """A distribution that is built from a formula, a point or other distributions."""
    if isinstance(dist, composed.Improper):
        ends = f"\\ {t.word('on')}\\ [{t.solid(dist.lower)}, {t.solid(dist.upper)}]" * (dist.support != (-oo, oo))
        return f"\\bigl\\{{{t.word('mass' if dist.discrete else 'density')} \\propto {t(dist.expr)}{ends}\\bigr\\}}"
    if isinstance(dist, composed.Shifted):
        return f"{t(dist.by)} + {law_tex(t, dist.dist)}"
    if isinstance(dist, composed.Point):
        t.used["point"] = None
        return f"\\delta_{{{t.small(dist.at)}}}"
    if isinstance(dist, composed.Choice):
        return _by_cases(t, zip(dist.dists, [*dist.p[:-1], None], strict=True))
    if isinstance(dist, composed.Mixture):
        is_whole = (
            dist.total is S.One or simplified(plain(dist.total)) == 1 or any(isinstance(w, Defined) for w in dist.p)
        )
        weights = [w if is_whole else Frac(w, dist.total) for w in dist.p]
        return t(plus([times(w, Family(one, ())) for w, one in zip(weights, dist.dists, strict=True)]))
    if isinstance(dist, composed.Truncated):
        opening, closing = "(" if dist.lower is -oo else "[", ")" if dist.upper is oo else "]"
        ends = f"{opening}{t.solid(dist.lower)}, {t.solid(dist.upper)}{closing}"
        return f"{law_tex(t, dist.dist)}\\ {BREAK}{t.word('truncated_before')}{ends}{t.word('truncated_after')}"
    return None


def _by_name(t: Typesetter, dist: Distribution) -> str:
    """Parameters on whose order books disagree are named."""
    name, shown = type(dist).__name__, []
    is_named = dist.named_only or name in NAMED_PARAMETERS
    for keyword, value in dist.given.items():
        label = f"{t.word(f'parameter_{keyword}')}\\ " if is_named and f"parameter_{keyword}" in t.words else ""
        shown.append(label + (t(value) if isinstance(value, Expr) else value_tex(t, value)))
    inner = f",{BREAK}\\ ".join(shown)
    has_brackets = len(shown) == 1 and isinstance(next(iter(dist.given.values())), list)
    return SIGNS.get(name, f"\\mathrm{{{name}}}") + (inner if has_brackets else bracketed(inner))
