"""Joint and conditional entropy, and mutual information (Cover and Thomas, Elements of Information Theory, 2 and 8)."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Add, Expr

from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import in_order, parts, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Infinite, OutOfReach, Refusal
from bayessym.model.variables import is_discrete
from bayessym.posterior import entropy as single
from bayessym.posterior.conditionals import AfterBar, Each, ask_for_each, at_each_value
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.queries import Reads, ask, query
from bayessym.posterior.query_records import flat, resolved


class _Determined(Infinite):
    """A value that has a density has point masses once other variables are known."""


@query("x, …", averages=True)
def entropy(inference: Inference, *args: Expr, held: Sequence[Each] = (), has_density: bool = False) -> Expr:
    """The entropy in nats. H(x, y) = H(x) + H(y | x), and H(y | x) is the mean of y's entropy at each x."""
    listed = [x for arg in args for x in flat(arg)]
    # A repeated value adds nothing if it is discrete, and else leaves no density.
    xs = sorted((x for j, x in enumerate(listed) if not is_discrete(x) or x not in listed[:j]), key=_age)
    if len(xs) > 1:
        return Add(*(_given(inference, [x], [*held, *map(Each, xs[:j])]) for j, x in enumerate(xs)))
    if held:
        return _at_each(inference, xs[0], held)
    if has_density and (law := Marginal(inference, xs[0])).has_atoms and not law.has_atoms_only_by_symbols:
        law.require_shown(law.chance(law.at_an_atom))
        raise _Determined(f"the entropy is minus infinity: the other variables can fix {as_text(xs[0])}")
    return single.entropy(inference, xs[0])


def _age(x: Expr) -> int:
    """Sorts parents before their children, in which order a model states its conditional distributions."""
    return max((y.dummy_index for y in in_order(unknowns(x))), default=0)


def _given(inference: Inference, xs: Sequence[Expr], held: Sequence[Each]) -> Expr:
    return ask_for_each(inference, "entropy", xs, AfterBar(each=held))


def _at_each(inference: Inference, x: Expr, held: Sequence[Each]) -> Expr:
    view = inference.about([x])
    with view.working():
        law = Marginal(view, x)
        if law.has_atoms and not law.is_discrete:
            raise OutOfReach(f"{as_text(x)} has both point masses and a density, so its entropies cannot be averaged")
    function = at_each_value(inference, "entropy", [x], AfterBar(each=held, nested=True), has_density=not law.has_atoms)
    return ask(inference, "mean", [function])


@query("x, y", reads=Reads.VECTORS, averages=True)
def information(inference: Inference, x: Expr, y: Expr, held: Sequence[Each] = ()) -> Expr:
    """The mutual information in nats: I(x; y) = H(y) - H(y | x), for y whichever of the two is the easier."""
    parent, child = sorted((list(dict.fromkeys(flat(one))) for one in (x, y)), key=lambda xs: max(map(_age, xs)))
    causes, found = [], []
    for known, other in ((parent, child), (child, parent)):
        try:
            found.append(_given(inference, other, held) - _given(inference, other, [*held, *map(Each, known)]))
            if not _inner_integrals(found[-1]):
                return found[-1]
        except _Determined:
            if len(other) == 1 and not held:
                raise Infinite("the information is infinite: one value can fix the other") from None
            causes.append("some of the continuous values fix others")
        except Refusal as refusal:
            if refusal.cause in ("improper", "impossible"):
                raise
            causes.append(refusal.message)
    if found:
        return min(found, key=_inner_integrals)
    raise OutOfReach(f"the information is found from entropies, which are out of reach here: {causes[0]}")


def _inner_integrals(formula: Expr) -> int:
    """Count the integrals that would have to be done anew at each node of another."""
    return sum(bool(unknowns(integral)) for integral in parts(resolved(formula), DefiniteIntegral))
