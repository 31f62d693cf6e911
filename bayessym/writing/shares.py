"""The posterior of a Dirichlet vector, told at once although its entries were integrated one by one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sympy import S

from bayessym.algebra.events import All, Less
from bayessym.algebra.rewrite import separate
from bayessym.algebra.symbols import unknowns
from bayessym.distributions.multivariate import Dirichlet
from bayessym.exact.naming import joint_name
from bayessym.exact.steps import Step
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import whole_density
from bayessym.writing.densities import law_tex, smooth
from bayessym.writing.forms import Form, Minus, Named, Raised, meaning, times
from bayessym.writing.page import SIM
from bayessym.writing.story import Story, whole


def vector_of(x: Any) -> Any:
    """The Dirichlet vector that an unknown is an entry of, if any."""
    owner = getattr(x, "part_of", None)
    return owner if isinstance(getattr(owner, "dist", None), Dirichlet) else None


def is_share(x: Any) -> bool:
    """The last entry is no unknown of its own, but what the others leave."""
    return any(x in vector.entries for vector in map(vector_of, unknowns(x)) if vector is not None)


def _kernel(vector: Any, law: Any) -> Form:
    return times(*(Raised(x, Minus(alpha, S.One)) for x, alpha in zip(vector.entries, law.alphas, strict=True)))


def tell_shares(story: Story, inference: Inference, steps: Sequence[Step]) -> bool:
    """Return whether these steps, which all remove entries of one vector, leave it Dirichlet."""
    page, vector = story.page, vector_of(steps[0].over[0])
    free = vector.entries[:-1]
    held = {x for step in steps for factor in step.inputs for x in factor.unknowns}
    if not held <= set(free) or len(free) > 12 or any(unknowns(alpha) for alpha in vector.dist.alphas):
        return False
    density = whole_density(inference, free, [x.name for x in free])[1]
    if (law := joint_name(density, free, vector.dist)) is None:
        return False
    name, given = story.t.names.tex(vector.name), story.conditions(inference)
    inside = All(*(Less(S.Zero, x) for x in vector.entries))
    seen = whole(factor for factor in inference.model.factors() if factor.role != "prior" and factor.unknowns & held)
    prior = _kernel(vector, vector.dist)
    page.say("bayes", x=Named(name))
    chain = page.chain(Named(story.applied("p", name, given), density), free, inside)
    if unknowns(seen) <= set(free) and (inference.model.informed_set >= set(free)):
        chain.prop(times(story.observed(inference, [name], seen), Named(story.applied("p", name, []), meaning(prior))))
        chain.prop(times(separate(smooth(seen), set(free))[1], prior), "why_insert")
    chain.prop(_kernel(vector, law), "why_collect")
    story.number(chain)
    page.say("kernel_of", family=story.t.words["family_Dirichlet"])
    stated = page.chain(Named(f"{name} \\mid {', '.join(given)}" if given else name))
    stated.add(SIM, Named(law_tex(story.t, law)))
    story.told["law", inference, vector] = story.number(stated)
    return True
