"""The Bayes factor p(D | A) / p(D | B), as posterior odds over prior odds (Kass and Raftery 1995)."""

from __future__ import annotations

from sympy import Expr

from bayessym.algebra.events import TRUE, Not, Some
from bayessym.algebra.symbols import unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Infinite, Refusal
from bayessym.posterior.conditions import guards_of, possible_if
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import Reads, ask, query
from bayessym.posterior.query_records import Asked


@query("A, B", optional=1, reads=Reads.EVENTS, as_declared=True)
def bayes_factor(inference: Inference, first: Expr, second: Expr | None = None) -> Expr:
    """How much better the observations are explained by one hypothesis than by another, or than by its opposite."""
    hypotheses = [first, Not(first) if second is None else second]
    before = _prior_chances(inference.prior, hypotheses)
    for hypothesis, chance in zip(hypotheses, before, strict=True):
        if inference.vanishes(chance.value):
            raise Refusal(
                f"there is no Bayes factor: {as_text(hypothesis)} has prior probability zero. "
                "To give one value some weight, put a Point in a Mixture",
                "undefined",
            )
    after = [ask(inference, "P", [hypothesis]) for hypothesis in hypotheses]
    if inference.vanishes(after[1].value):
        raise Infinite(f"the Bayes factor is infinite: the observations rule out {as_text(hypotheses[1])}")
    divisors = (chance.value for chance in (*before, after[1]))
    inference.note([event for value in divisors for event in (*guards_of(value), *possible_if(value))])
    return after[0] / after[1] * before[1] / before[0]


def _prior_chances(prior: Inference, hypotheses: list[Expr]) -> list[Asked]:
    """Only the odds are needed, which an improper prior has if it gives both hypotheses a finite mass."""
    held = prior.model.ancestors({x for hypothesis in hypotheses for x in unknowns(hypothesis)})
    improper = [x.name for x in held if not x.dist.proper]
    either = Some(*hypotheses) if improper and hypotheses[1] != Not(hypotheses[0]) else TRUE
    try:
        chances = [ask(prior, "P", [hypothesis], None if either is TRUE else either) for hypothesis in hypotheses]
        if improper:
            chances[0].work.inference.check_finite()
    except Refusal as refusal:
        if refusal.cause != "improper" or not improper:
            raise
        raise Refusal(
            f"there is no Bayes factor: the improper prior of {improper[0]} gives a hypothesis infinite prior mass",
            "improper",
        ) from None
    return chances
