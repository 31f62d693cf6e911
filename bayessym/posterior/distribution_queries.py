"""The queries for a whole distribution: a table of masses, or a density with the name of its family."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sympy import Add, Expr, S, Symbol

from bayessym.algebra.events import Dirac
from bayessym.algebra.guards import without_idle_guards
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import contains, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Improper, Mixture, Point
from bayessym.errors import InputError, OutOfReach
from bayessym.exact.family_recognition import joint_name, name_of
from bayessym.exact.range_splitting import regrouped
from bayessym.model.variables import Matrix, Variable, Vector, combinations, is_discrete
from bayessym.posterior.constants import NumericConstant, as_constant
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_tables import masses
from bayessym.posterior.marginal import Marginal, whole_density
from bayessym.posterior.query_records import Answered, Law, flat


def distribution_of(inference: Inference, args: Sequence[object], only_discrete: bool) -> Answered:
    """Return a table if the values are finitely many and have no named distribution, and else a `Law`."""
    whole = args[0] if len(args) == 1 and isinstance(args[0], Vector | Matrix) else None
    xs: Sequence[Expr] = whole.variables if isinstance(whole, Matrix) else flat(list(args))
    if isinstance(whole, Vector) and not whole.dist.discrete:
        xs = [x for x in xs if isinstance(x, Variable)]  # the last share of a Dirichlet is fixed by the others
    prepared = [inference.prepared(x) for x in xs]
    if only_discrete and (wrong := [x for x, p in zip(xs, prepared, strict=True) if not is_discrete(p)]):
        raise InputError(f"{as_text(wrong[0])} is continuous, so it has no table; ask for posterior(…) or pdf(…, at)")
    names = [x.name if isinstance(x, Symbol) else f"x{j + 1}" if len(xs) > 1 else "x" for j, x in enumerate(xs)]
    partly = [law for law in (Marginal(inference, x) for x in prepared if not is_discrete(x)) if law.has_atoms]
    if partly and len(xs) == 1:
        return _mixed_law(partly[0], names[0])
    finite = all(combinations(x) < float("inf") and symbols(x) == unknowns(x) for x in prepared)
    if not only_discrete and len(xs) == 1 and not (finite and getattr(prepared[0], "values", True)):
        with inference.working():
            (q,), density = inference.marginal(xs, names)
            inference.provenance.family = name = name_of(density, q)
        finite = finite and name is None
    return _nested(masses(inference, xs, names)) if finite else _law(inference, xs, names, whole)


def _nested(table: Mapping[tuple[Expr, ...], Expr]) -> Answered:
    """Turn a table by tuples of values into one table inside another."""
    if () in table:
        return table[()]
    rows: dict[Expr, dict[tuple[Expr, ...], Expr]] = {}
    for values, mass in table.items():
        rows.setdefault(values[0], {})[values[1:]] = mass
    return {value: _nested(row) for value, row in rows.items()}


def _law(inference: Inference, xs: Sequence[Expr], names: Sequence[str], whole: Vector | Matrix | None) -> Law:
    kept, density = whole_density(inference, xs, names)
    name = (
        name_of(density, kept[0])
        if len(kept) == 1 and not whole
        else joint_name(density, kept, getattr(whole, "dist", None))
    )
    if len(kept) == 1 and isinstance(kept[0], Variable) and _keeps_prior(inference, kept[0]):
        name = inference.model.dist(kept[0])
    if name is not None and hasattr(name, "support"):
        name = name.map(
            lambda value: as_constant(inference.numerics, value) if contains(value, NumericConstant) else value
        )
        density = name.density(kept[0])
    elif len(kept) == 1:
        density = regrouped(without_idle_guards(density), kept[0])
    return Law(kept, simplified(density), name)


def _mixed_law(law: Marginal, name: str) -> Law:
    """A density with a Dirac spike for each atom, named as a mixture if its continuous part has a name."""
    if law.listed is None:
        raise OutOfReach("this distribution has too many point masses to write down; ask for cdf(…, at)")
    (q,), density = law.inference.marginal([law.x], [name])
    atoms = {at: simplified(mass) for at in law.in_order(law.listed) if (mass := law.mass_at(at)) is not S.Zero}
    parts: list[Distribution | None] = [*map(Point, atoms), *([] if law.is_discrete else [name_of(density, q)])]
    weights = [*atoms.values(), simplified(1 - Add(*atoms.values()))][: len(parts)]
    named = None if None in parts else parts[0] if len(parts) == 1 else Mixture(weights, parts)
    return Law([q], Add(simplified(density), *(mass * Dirac(q - at) for at, mass in atoms.items())), named)


def _keeps_prior(inference: Inference, x: Variable) -> bool:
    """Whether a variable's distribution is the named one that it was declared with."""
    if x.parents or x in inference.model.informed_set:
        return False
    return type(x.dist) in FAMILIES.values() and not isinstance(x.dist, Improper)
