"""A distribution's name and formulas, with the user's parameters standing where the letters stood."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Dummy, Expr, S, oo

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import Event, If, Needs, Not
from bayessym.algebra.rewrite import powers, product, put, transform
from bayessym.algebra.special import Either
from bayessym.algebra.symbols import Column, Label, Unknown, symbols
from bayessym.distributions import built, continuous, discrete
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.multivariate import Multivariate
from bayessym.writing import operators
from bayessym.writing.brackets import bracketed, elided
from bayessym.writing.forms import Filled, Form, Frac, Integral, Minus, Named, plus, raised, times
from bayessym.writing.typeset import Typesetter
from bayessym.writing.width import BREAK, unbroken


def smooth(expr: Expr) -> Expr:
    """Leave out the factors that only say where a formula holds."""
    kept = product((base, exponent) for base, exponent in powers(expr) if not isinstance(base, Event | Needs))
    return transform(kept, lambda node: node.args[0] if isinstance(node, Either) else None)


def filled(dist: Distribution, formula: Callable[..., Expr | None], *at: Form) -> Form | None:
    """Apply one of a family's formulas to letters, and show the real parameters in their places."""
    if not all(isinstance(value, Expr) for value in dist.given.values()):
        return None
    values: dict[Any, Form] = {}

    def letter(value: Form, kind: type = Dummy) -> Expr:
        values[slot := kind("slot", positive=True)] = value
        return slot

    general = formula(
        dist.map(lambda value: value if value.is_infinite else letter(value)), *(letter(value, Unknown) for value in at)
    )
    if general is None:
        return None
    general = transform(general, lambda node: S.One if isinstance(node, Needs) else None)
    return Filled(general, values)


def density_form(dist: Distribution, at: Form) -> Form:
    """The density or mass at a point of the support."""
    if dist.mixed and isinstance(at, Expr):  # the density counts only where there is no mass
        mass, density = dist.mass_and_density(at)
        is_atom = Not(zero_event(mass))
        return If(is_atom, put(mass, {is_atom: S.One}) if is_atom.args else mass, density)
    if isinstance(dist, built.Mixture):
        parts = [(w, one) for w, one in zip(dist.p, dist.dists, strict=True) if w is not S.Zero]
        whole = plus(
            [times(w, *_allowed(one, dist, at), density_form(one, at)) for w, one in parts if not _never(one, at)]
        )
        return whole if dist.total is S.One else Frac(whole, dist.total)
    if isinstance(dist, built.Truncated):
        return Frac(density_form(dist.dist, at), probability_form(dist.dist, Range(dist.lower, dist.upper))[-1])
    if isinstance(dist, discrete.Categorical) and isinstance(at, Expr):
        weight = dist.pdf(at) * dist.total if symbols(at) else dist.table.get(at, S.Zero)
        return weight if dist.total is S.One else Frac(weight, dist.total)
    if isinstance(dist, built.Improper | built.Determined | built.Point | built.WholePart):
        return dist.pdf(at)
    if isinstance(dist, discrete.Bernoulli) and at in (0, 1):
        return dist.p if at == 1 else Minus(S.One, dist.p)
    return filled(dist, lambda general, x: general.pdf(x), at) or dist.pdf(at)


def _never(dist: Distribution, at: Form) -> bool:
    return isinstance(at, Expr) and dist.allows(at) is S.Zero


def _allowed(part: Distribution, whole: Distribution, at: Form) -> list[Expr]:
    """A component's own support is shown where it is narrower than the mixture's."""
    same = part.support == whole.support or not isinstance(at, Expr)
    return [] if same else [part.allows(at)]


def probability_form(dist: Distribution, region: Range, name: str = "u") -> list[Form]:
    """The probability of a range: first as the integral or sum that it is, and then in closed form."""
    closed, x = dist.probability(region), dist.unknown(name)
    if dist.values is not None or isinstance(dist, built.Mixture):
        return [closed]
    lower, upper = region.whole() if dist.discrete else (region.lower, region.upper)
    low, high = dist.support
    inside = all(dist.allows(end) is not S.Zero for end in (lower, upper) if not end.is_infinite)
    if not inside or closed is S.Zero:
        return [closed]
    lower, upper = low if lower is -oo else lower, high if upper is oo else upper
    if dist.discrete and (upper - lower).is_Integer and upper - lower < 8:
        return [plus([density_form(dist, lower + j) for j in range(upper - lower + 1)])]
    closed = transform(closed, lambda node: node.args[0] if isinstance(node, Either) else None)
    return [Integral(density_form(dist, x), [x], {x: (lower, upper)}), closed]


def joint_form(dist: Multivariate, at: list[Expr]) -> Form:
    return smooth(dist.joint(at))


def value_tex(t: Typesetter, value: Any) -> str:
    """A number, a list, a table or a matrix."""
    if isinstance(value, Distribution):
        return law_tex(t, value)
    if isinstance(value, Range):
        return range_tex(t, value)
    if isinstance(value, Column) and hasattr(value, "stored"):
        value = [None if i is None else value.entry(i) for i in elided(range(value.length))]
    if isinstance(value, dict):
        pairs = [
            "\\dots" if k is None else f"{t.solid(k)}{{:}}\\ {value_tex(t, value[k])}" for k in elided(list(value))
        ]
        return "\\{" + f",{BREAK}\\ ".join(pairs) + "\\}"
    if not isinstance(value, list):
        return "\\dots" if value is None else t(value)
    if all(isinstance(row, list | Column) for row in value):
        rows = [
            row if isinstance(row, list) else [row.entry(i) for i in range(row.length)]
            for row in value[:7] + value[7:][-1:]
        ]
        lines = [
            "\\vdots" if row is None else " & ".join("\\cdots" if v is None else t.solid(v) for v in elided(row, 5))
            for row in elided(rows, 6)
        ]
        return (
            "\\begin{pmatrix} "
            + (" \\\\[4pt] " if "frac" in "".join(lines) else " \\\\ ").join(lines)
            + " \\end{pmatrix}"
        )
    return bracketed(f",{BREAK}\\ ".join(value_tex(t, item) for item in elided(value)))


def range_tex(t: Typesetter, region: Range) -> str:
    if region.upper is oo:
        return f"{{{'>' if region.open_lower else chr(92) + 'ge'}}}\\,{t.solid(region.lower)}"
    if region.lower is -oo:
        return f"{{{'<' if region.open_upper else chr(92) + 'le'}}}\\,{t.solid(region.upper)}"
    return f"[{t.solid(region.lower)}, {t.solid(region.upper)}]"


def variance_form(dist: Distribution) -> Form:
    ((keyword, value),) = ((k, v) for k, v in dist.given.items() if k != "mean")
    return value if keyword == "var" else Frac(S.One, value) if keyword == "precision" else raised(value, S(2))


def law_tex(t: Typesetter, dist: Distribution) -> str:
    """A distribution by its name. Parameters on whose order books disagree are named."""
    name = type(dist).__name__
    if isinstance(dist, continuous.Normal) or name == "MvNormal":
        t.used["normal"] = None
        spread = t(variance_form(dist)) if isinstance(dist, continuous.Normal) else value_tex(t, dist.cov)
        mean = t(dist.mean) if isinstance(dist.mean, Expr) else value_tex(t, dist.mean)
        return "\\mathcal{N}" + bracketed(f"{mean},{BREAK}\\ {spread}")
    if isinstance(dist, built.Choice):
        return operators.cases(
            t, [(Named(unbroken(law_tex(t, one))), event) for event, one in zip(dist.p, dist.dists, strict=True)]
        )
    if isinstance(dist, built.Mixture):
        weights = [w if dist.total is S.One else Frac(w, dist.total) for w in dist.p]
        return t(plus([times(w, Named(law_tex(t, one))) for w, one in zip(weights, dist.dists, strict=True)]))
    if isinstance(dist, built.Truncated):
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
    return f"\\mathrm{{{name}}}" + (
        inner if len(shown) == 1 and isinstance(next(iter(dist.given.values())), list) else bracketed(inner)
    )
