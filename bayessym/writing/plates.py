"""One step for a whole plate: the rule that removed each element, applied to the i-th with its numbers as letters."""

from __future__ import annotations

from typing import Any

from sympy import Expr

from bayessym.algebra.rewrite import TooLarge, put
from bayessym.algebra.signs import assuming, positive
from bayessym.algebra.spans import ends
from bayessym.algebra.symbols import Column, Quantity, in_order, parts, unknowns
from bayessym.distributions.base import Range, leaves
from bayessym.exact.side_conditions import Declined
from bayessym.exact.single import by_kernels
from bayessym.exact.steps import Step
from bayessym.model.factors import Factor
from bayessym.model.variables import Plate, Variable
from bayessym.posterior.inference import Inference
from bayessym.writing.story import Story


def _letter(story: Story, of: Expr, tex: str, whole: bool = False) -> Quantity:
    lower, upper = ends(of)
    sign = {"positive": True} if positive(of) else {"nonnegative": True} if lower >= 0 else {}
    letter = Quantity("letter", **{"integer" if whole else "real": True}, **sign)
    letter.lower, letter.upper = lower, upper
    story.t.aliases[letter] = tex
    return letter


def general_step(story: Story, inference: Inference, step: Step) -> Step | None:
    """Return None unless each element has just its prior, and one draw of one vector that depends on it."""
    plate, model, t = step.over[0].part_of, inference.model, story.t
    batches = [batch for batch in model.likelihoods if plate in model.dist(batch.target).symbols]
    if len(batches) != 1 or not isinstance(batches[0].target, Plate) or len(step.inputs) != 2:
        return None
    drawn, values = batches[0].target, batches[0].draws.values
    if (
        not isinstance(values, Column)
        or not values.numeric
        or any(isinstance(term.at, Range) for term in batches[0].terms)
    ):
        return None
    prior, dist = model.dist(plate), model.dist(drawn)
    held = [c for c in in_order(prior.symbols | dist.symbols) if isinstance(c, Column) and c is not plate]
    if not all(column.numeric for column in held):
        return None
    # What the user has named keeps its name, and is not multiplied out.
    named = {
        node for expr in (*leaves(prior), *leaves(dist)) for node in parts(expr) if node.args and node in t.aliases
    }
    letters: dict[Any, Expr] = {
        node: _letter(story, node, t.aliases[node])
        for node in named
        if unknowns(node) and not any(isinstance(x, Column) for x in node.free_symbols)
    }
    letters |= {
        c: _letter(story, c, t.solid(c), all(v.q == 1 for v in c.stored) and dist.discrete and c in dist.given.values())
        for c in held
    }
    prior = prior.map(lambda expr: put(expr, letters))
    x = prior.unknown(f"{plate.name}[{t.index}]", Variable)
    x.dist = x.written = prior
    x.parents, letters[plate] = step.over[0].parents, x
    dist, at = (
        dist.map(lambda expr: put(expr, letters)),
        _letter(story, values, t.names.tex(drawn.name, t.index), dist.discrete),
    )
    try:
        with assuming([dist.allows(at)]):
            general = by_kernels(x, [Factor(prior.density(x), "prior", x, prior), Factor(dist.pdf(at), "likelihood")])
    except (Declined, TooLarge):
        return None
    story.told["others", general], story.told["where", general] = step, dist.allows(at)
    return general
