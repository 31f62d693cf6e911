"""What the parts of a derivation share: the page, the notation, and what has already been said."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sympy import Expr, Mul

from bayessym.algebra import balls
from bayessym.algebra.events import Dirac, Equal, Event, is_numeric
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown, contains, in_order, size, symbols
from bayessym.algebra.tidy import tidy
from bayessym.distributions.base import Distribution
from bayessym.distributions.multivariate import Dirichlet
from bayessym.errors import BayessymError, Refusal
from bayessym.exact.side_conditions import Declined
from bayessym.exact.steps import Step
from bayessym.model.factors import Factor
from bayessym.numeric.evaluate import outermost
from bayessym.posterior.conditions import without_conditions
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import whole_density
from bayessym.writing import operators
from bayessym.writing.brackets import bracketed, elided
from bayessym.writing.forms import Form, Named, Rounded
from bayessym.writing.page import APPROX, EQUALS, Chain, Math, Page
from bayessym.writing.results import is_short
from bayessym.writing.width import BREAK, unbroken

DATA = "\\mathcal{D}"
SHOWN_DIGITS = 10  # of a number on the way to an answer


def whole(factors: Iterable[Factor]) -> Expr:
    return without_conditions(Mul(*(factor.expr for factor in factors)))


def others_of(step: Step) -> list[Unknown]:
    """The unknowns that a step holds fixed."""
    return in_order({x for factor in step.inputs for x in factor.unknowns}.difference(step.over))


@dataclass
class Story:
    page: Page
    inference: Inference
    digits: int
    hypotheses: dict[Inference, tuple[Unknown, dict[Expr, Expr]]] = field(default_factory=dict)  # with their posteriors
    laws: dict[tuple[Inference, Expr], Distribution | None] = field(default_factory=dict)
    told: dict[Any, Any] = field(default_factory=dict)  # what has been shown, and where
    numbered: int = 0

    @property
    def t(self) -> Any:
        return self.page.t

    def once(self, key: Any) -> bool:
        """Whether this is the first time."""
        return key not in self.told and self.told.setdefault(key, True)

    def next_index(self, kind: str) -> str:
        self.told["count", kind] = self.told.get(("count", kind), 0) + 1
        return str(self.told["count", kind])

    def number(self, chain: Chain) -> Chain:
        if chain.number is None and len(chain.lines) > 1:
            chain.number = self.numbered = self.numbered + 1
        return chain

    def attempt(self, tell: Callable[[], Any]) -> Any:
        """Tell something, or else leave the page as it was. A side result may be refused although the answer is not."""
        page = self.page
        before, told, laws = page.snapshot(), dict(self.told), dict(self.laws)
        numbered = self.numbered
        try:
            return tell()
        except (BayessymError, Declined, TooLarge):
            page.restore(before)
            self.told, self.laws, self.numbered = told, laws, numbered
            return None

    # Notation.

    @contextmanager
    def integrals_by_name(self) -> Iterator[None]:
        """Write each integral that has been given a letter as that letter."""
        names = {key[1]: name.tex for key, name in self.told.items() if isinstance(key, tuple) and key[0] == "area"}
        self.t.aliases.update(names)
        try:
            yield
        finally:
            for area in names:
                del self.t.aliases[area]

    def variables(self, xs: Iterable[Any]) -> str:
        """List variables. The elements of a vector go by its name, when there are many."""
        xs = list(xs)
        shown: dict[str, None] = {}
        for x in xs:
            owner: Any = getattr(x, "part_of", None)
            listed = sum(getattr(y, "part_of", None) is owner for y in xs) if owner is not None else 0
            simplex = listed > 1 and isinstance(owner.dist, Dirichlet) and listed == owner.length - 1
            together = owner is not None and (x.hidden or listed > 3 or simplex)
            shown[self.t.names.tex(owner.name) if together else self.t.solid(x)] = None
        return ", ".join(tex or "\\dots" for tex in elided(list(shown), 5))

    def conditions(self, inference: Inference, *more: str) -> list[str]:
        found = [tex for tex in more if tex]
        while inference.parent is not None:
            found.append(operators.condition(self.t, inference.condition))
            inference = inference.parent
        return found + [DATA] * bool(inference.model.observations)

    def applied(self, sign: str, subject: str, given: Sequence[str], brackets: str = "()") -> str:
        bar = f" {BREAK}\\mid " + f",{BREAK}\\, ".join(given) if given else ""
        return sign + bracketed(subject + bar, *brackets)

    def density(self, xs: Sequence[Any], given: Sequence[str], value: Expr | Callable[[], Expr] | None = None) -> Named:
        """P for a probability, and p for a density."""
        sign = (
            "P"
            if all(getattr(x, "discrete", None) or getattr(getattr(x, "dist", None), "discrete", False) for x in xs)
            else "p"
        )
        return Named(self.applied(sign, self.variables(xs), given), value)

    def posterior(self, inference: Inference, xs: Sequence[Unknown]) -> Named:
        return self.density(
            xs, self.conditions(inference), lambda: whole_density(inference, xs, [x.name for x in xs])[1]
        )

    def observed(self, inference: Inference, given: Sequence[str] = (), value: Any = None) -> Named:
        """The probability or density of what was seen."""
        model = inference.model
        dists = [batch.target.dist for batch in model.likelihoods] + [x.dist for x in model.known]
        counted = all(dist.discrete for dist in dists) and all(isinstance(event, Event) for event in model.events)
        return Named(
            self.applied("P" if counted else "p", ", ".join(self.conditions(inference)), [g for g in given if g]), value
        )

    def mean_of(self, g: Expr, given: Sequence[str], value: Any = None) -> Named:
        """The average of an indicator is a probability, and that of a Dirac factor a density."""
        if isinstance(g, Event):
            return Named(self.applied("P", operators.condition(self.t, g), given), value)
        if isinstance(g, Dirac):
            at, x = g.args[0].as_independent(*(s for s in symbols(g) if isinstance(s, Unknown)), as_Add=True)
            return Named(self.applied("p", f"{self.t(x)} = {self.t(-at)}", given), value)
        return Named(self.applied("\\mathrm{E}", self.t(g), given, "[]"), value)

    def case(self, x: Unknown, value: Expr) -> str:
        """A hypothesis: its label alone, or x = value."""
        return self.t.solid(value) if not value.is_Rational else unbroken(operators.condition(self.t, Equal(x, value)))

    def names(self, xs: Iterable[Any]) -> list[Math]:
        return [Math(tex) for tex in self.variables(in_order(xs)).split(", ")]

    # Values.

    def value(self, expr: Expr, digits: int = SHOWN_DIGITS, decimal: bool = False) -> Form | None:
        """A value as it is shown on the way: exactly if that is short, and else rounded."""
        expr = tidy(without_conditions(expr))
        if not is_numeric(expr):
            return expr if self.page.fits(expr) else None
        if (
            not outermost(expr)
            and is_short(expr)
            and size(expr) <= 8
            and (not decimal or expr.is_Rational and 10**4 % expr.q == 0)
        ):
            return expr
        try:
            for more in (4, 30):
                ball = self.inference.numerics.ball(expr, digits + more)
                if ball.rel_accuracy_bits() > 3.33 * digits + 7:
                    return Rounded(balls.decimal(ball, digits), expr)
        except Refusal:
            pass
        return None

    def end(self, chain: Chain, expr: Expr, reason: str | None = None, decimal: bool = False) -> Chain:
        """Close a chain with its value. With `decimal`, even a short value is also rounded."""
        form = self.value(expr, decimal=decimal) if is_numeric(expr) or not contains(expr, Area) else None
        if isinstance(form, Rounded):
            exact = tidy(without_conditions(expr))
            if not outermost(exact) and is_short(exact) and size(exact) <= 30 and chain.eq(exact, reason):
                reason = None
            chain.add(APPROX, Rounded(form.text), "why_quadrature" if contains(expr, Area) else reason)
        elif form is not None:
            chain.add(EQUALS, form, reason)
        return chain
