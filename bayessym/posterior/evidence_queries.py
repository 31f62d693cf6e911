"""The queries that keep every constant of the joint density: the evidence p(D), and log p(θ, D) at a point."""

from __future__ import annotations

from collections.abc import Mapping

from sympy import Expr, Mul, S

from bayessym.algebra.events import All, AtMost, Equal, conjuncts
from bayessym.algebra.guards import by_cases
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import columns, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.errors import InputError, Refusal
from bayessym.model.variables import Matrix, Variable, Vector
from bayessym.posterior.conditions import guards_of, possible_if, without_conditions
from bayessym.posterior.entropy import log_of
from bayessym.posterior.inference import Inference
from bayessym.posterior.query_arguments import require_known
from bayessym.posterior.query_records import flat
from bayessym.posterior.ranges import range_provisos


def require_proper(inference: Inference) -> None:
    improper = [x.name for x in inference.model.informed if not x.dist.proper]
    if improper:
        raise Refusal(
            f"there is no evidence under the improper prior of {improper[0]}, which is only known up to a constant",
            "improper",
        )


def evidence(inference: Inference) -> Expr:
    if inference.setting.approximation:
        return inference.setting.approximation.evidence(inference)
    require_proper(inference)
    try:
        value = inference.evidence.value
    except Refusal as refusal:
        if refusal.cause != "impossible":
            raise
        raise Refusal(f"the evidence is zero: {refusal.message}", "impossible") from None
    inference.note_conditions(value)
    inference.note(inference.converges_if)
    with assuming(inference.model.facts, afresh=True):  # where the observations are impossible, it is zero
        return by_cases(decided(without_conditions(value))) if symbols(value) else value


def _values_at(inference: Inference, point: Mapping[object, object]) -> tuple[dict[Variable, Expr], list[Expr]]:
    """Return a value for each variable, and the equations for the elements of vectors that follow from the others."""
    values, checks = {}, list[Expr]()
    for x, value in point.items():
        if not isinstance(x, Variable | Vector):
            raise InputError("log_joint takes the values of variables that are defined with ~, such as log_joint(mu=8)")
        if isinstance(x, Vector):
            if not isinstance(value, Expr) or not columns(value) or len(elements(value)) != x.length:
                raise InputError(f"{x.name} needs a list of {x.length} values")
        elif not isinstance(value, Expr) or columns(value):
            raise InputError(f"{x.name} needs a single value")
        for one, at in zip(flat(x), flat(value), strict=True):
            if isinstance(one, Variable):
                values[one] = inference.model.convert(require_known(at, "a value in log_joint"))
            else:
                checks.append(Equal(one, at))
    return values, checks


def joint_density(inference: Inference, point: Mapping[object, object]) -> tuple[Expr, dict[Variable, Expr]]:
    """Return the joint density with every constant, and a value for each of its unknowns."""
    values, checks = _values_at(inference, point)
    factors = inference.model.factors(*values)
    held = [x for factor in factors for x in factor.unknowns if isinstance(x, Variable)]
    if mixed := [x.sources[0] for x in held if x.sources]:
        raise Refusal(f"{mixed[0].name} has point masses, so the unknowns have no joint density", "undefined")
    hidden = [x for x in held if x.hidden]
    if missing := sorted({x.name for x in held if x not in values and not x.hidden}):
        raise InputError(
            f"log_joint needs a value for every unknown; add {', '.join(f'{name}=…' for name in missing[:6])}"
        )
    if any(isinstance(x.part_of, Matrix) for x in hidden):
        raise InputError("log_joint does not take a covariance matrix as an unknown")
    bearing = [*inference.model.ancestors(values), *(batch.target for batch in inference.model.likelihoods)]
    inference.validate(bearing)
    inference.note(range_provisos(inference, bearing))
    bounds = [All(AtMost(x.lower, at), AtMost(at, x.upper), x.dist.allows(at)) for x, at in values.items() if x.is_real]
    if (inside := decided(substitute(All(*checks, *bounds), values))) is S.Zero:
        raise Refusal("this point is outside the support, so the log of its density is minus infinity", "impossible")
    inference.note([part for part in conjuncts(inside) if symbols(part) and not unknowns(part)])
    joint = Mul(*(factor.expr for factor in factors))
    return inference.integrator.resolve(DefiniteIntegral(joint, *dict.fromkeys(hidden))), values


def log_joint(inference: Inference, point: Mapping[object, object]) -> Expr:
    joint, values = joint_density(inference, point)
    value = decided(inference.integrator.resolve(substitute(joint, values)))
    if value is S.Zero:
        raise Refusal("this point is outside the support, so the log of its density is minus infinity", "impossible")
    inference.note([*guards_of(value), *possible_if(value)])
    return log_of(value)
