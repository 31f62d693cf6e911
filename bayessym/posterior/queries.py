"""The queries. Each returns symbols that stand for its results, so that arithmetic on them can be shown and checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sympy import Add, Expr, Mul, S

from bayessym.algebra.events import All, AtMost, Dirac, Equal, Event, Less, Not, conjuncts
from bayessym.algebra.guards import by_cases, without_idle_guards
from bayessym.algebra.rewrite import put, transform
from bayessym.algebra.signs import assuming, settle
from bayessym.algebra.special import Area, power
from bayessym.algebra.symbols import Column, Label, Quantity, Unknown, columns, contains, in_order, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.tidy import tidy
from bayessym.algebra.vectors import elements, vector_of
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution
from bayessym.distributions.built import Improper, Mixture, Point
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.exact.naming import joint_name, name_of
from bayessym.exact.pieces import regrouped
from bayessym.model.convert import Nested, event_of
from bayessym.model.variables import Matrix, Plate, Variable, Vector, combinations, is_discrete
from bayessym.posterior import joint_modes, quantiles
from bayessym.posterior.conditions import guards_of, nonzero_provisos, possible_if, without_conditions
from bayessym.posterior.domains import require_real
from bayessym.posterior.entropy import entropy, log_of
from bayessym.posterior.height import density_at
from bayessym.posterior.inference import Inference, Ledger
from bayessym.posterior.marginal import Marginal, whole_density
from bayessym.posterior.mode import mode
from bayessym.posterior.moments import expectation
from bayessym.posterior.ranges import range_provisos
from bayessym.posterior.shortest import hdi
from bayessym.posterior.tables import masses

USUAL_MASS = S(19) / 20
AS_DECLARED = ("map", "mle", "log_joint")  # these are about the variables as they were declared, so none are pooled


@dataclass(eq=False)
class Work:
    """One query on single values, and all that went into its result."""

    name: str
    args: Sequence[Any]
    inference: Inference
    ledger: Ledger
    inner: list[Work]
    result: Any = None

    @property
    def conditions(self) -> list[Expr]:
        """What must hold of the symbols for the result to stand."""
        own = [part for event in (*self.ledger.conditions, *self.inference.model.facts) for part in conjuncts(event)]
        return [*own, *(event for work in self.inner for event in work.conditions)]


class Asked(Quantity):
    """Stands for the result of a query, or for one `part` of it."""

    work: Work
    value: Expr
    part: Any = None


@dataclass(eq=False)
class Law:
    """A whole distribution: its density in terms of `variables`, and its name if it has one."""

    variables: Sequence[Unknown]
    density: Expr
    name: Distribution | None
    work: Any = None


def works_in(expr: Expr) -> list[Work]:
    return [x.work for x in in_order(symbols(expr)) if isinstance(x, Asked)]


def resolved(expr: Expr) -> Expr:
    return put(expr, {x: x.value for x in symbols(expr) if isinstance(x, Asked)})


def _number(x: Expr, query: str) -> Expr:
    if contains(x, Label) and not x.is_real or isinstance(x, Unknown) and not x.is_real:
        raise InputError(f"{query} needs numbers, and {as_text(x)} takes labels; ask for pmf(…) or mode(…)")
    return x


def _fixed(value: Expr, what: str) -> Expr:
    if unknowns(value):
        raise InputError(f"{what} must be a known number, not a random variable")
    return value


def _mean(inference: Inference, x: Expr) -> Expr:
    return expectation(inference, _number(x, "a mean"), f"the mean of {as_text(x)}")


def _cov(inference: Inference, x: Expr, y: Expr, what: str = "") -> Expr:
    what = what or f"the covariance of {as_text(x)} and {as_text(y)}"
    x, y = (inference.prepared(_number(one, "a moment")) for one in (x, y))
    x, y = (one.as_independent(*unknowns(one), as_Add=True)[1] if unknowns(one) else S.Zero for one in (x, y))
    both = expectation(inference, x * y, what)
    if x == y and isinstance(x, Event) and contains(both, Area):  # P(A) - P(A)² would cancel where A is nearly certain
        return both * expectation(inference, Not(x), what)
    return both - expectation(inference, x, what) * expectation(inference, y, what)


def _var(inference: Inference, x: Expr, word: str = "variance") -> Expr:
    return tidy(_cov(inference, x, x, f"the {word} of {as_text(x)}"))


def _corr(inference: Inference, x: Expr, y: Expr) -> Expr:
    spread = _var(inference, x) * _var(inference, y)
    if spread is S.Zero:
        raise Refusal("the correlation is undefined, since one of the two has no variance", "undefined")
    inference.ledger.conditions.update(dict.fromkeys(nonzero_provisos(spread)))
    return tidy(_cov(inference, x, y)) / power(spread, S.Half)


def _pdf(inference: Inference, x: Expr, at: Expr) -> Expr:
    return density_at(Marginal(inference, x), inference.model.convert(_fixed(at, "the point of a density")))


def _interval(inference: Inference, x: Expr, mass: Expr = USUAL_MASS, shortest: bool = False) -> list[Expr]:
    mass = inference.model.convert(_fixed(mass, "an interval's probability"))
    if quantiles.is_outside(inference, mass, Less):
        raise InputError(
            f"an interval's probability lies between 0 and 1, such as 0.95 or 95%, and not {as_text(mass)}"
        )
    if symbols(mass):
        quantiles.note_level(inference, mass)
    if shortest:
        return hdi(inference, _number(x, "an interval"), mass)
    return [quantiles.quantile(inference, x, level) for level in ((1 - mass) / 2, (1 + mass) / 2)]


def _evidence(inference: Inference) -> Expr:
    improper = [x.name for x in inference.model.informed if not x.dist.proper]
    if improper:
        raise Refusal(
            f"there is no evidence under the improper prior of {improper[0]}, which is only known up to a constant",
            "improper",
        )
    try:
        value = inference.evidence.value
    except Refusal as refusal:
        if refusal.cause != "impossible":
            raise
        raise Refusal(f"the evidence is zero: {refusal.message}", "impossible") from None
    inference.note_conditions(value)
    inference.note(inference.converges_if)
    with assuming(inference.model.facts, afresh=True):  # where the observations are impossible, it is zero
        return by_cases(settle(without_conditions(value))) if symbols(value) else value


def joint_density(inference: Inference, point: dict[Any, Any]) -> tuple[Expr, dict[Unknown, Expr]]:
    """Return the joint density with every constant, and a value for each of its unknowns."""
    values: dict[Any, Expr] = {}
    checks = []
    for x, value in point.items():
        if not isinstance(x, Variable | Vector):
            raise InputError("log_joint takes the values of variables that are defined with ~, such as log_joint(mu=8)")
        pairs = [(x, value)]
        if isinstance(x, Vector):
            if not isinstance(value, Expr) or not columns(value) or len(elements(value)) != x.length:
                raise InputError(f"{x.name} needs a list of {x.length} values")
            pairs = list(zip(elements(x), elements(value), strict=True))
        elif not isinstance(value, Expr) or columns(value):
            raise InputError(f"{x.name} needs a single value")
        values |= {
            one: inference.model.convert(_fixed(at, "a value in log_joint"))
            for one, at in pairs
            if isinstance(one, Variable)
        }
        checks += [Equal(one, at) for one, at in pairs if not isinstance(one, Variable)]
    factors = inference.model.factors(*values)
    if mixed := [x.sources[0] for factor in factors for x in factor.unknowns if getattr(x, "sources", ())]:
        raise Refusal(f"{mixed[0].name} has point masses, so the unknowns have no joint density", "undefined")
    hidden = [x for factor in factors for x in factor.unknowns if getattr(x, "hidden", False)]
    if missing := sorted(
        {x.name for factor in factors for x in factor.unknowns if x not in values and x not in hidden}
    ):
        raise InputError(
            f"log_joint needs a value for every unknown; add {', '.join(f'{name}=…' for name in missing[:6])}"
        )
    if any(isinstance(x.part_of, Matrix) for x in hidden):
        raise InputError("log_joint does not take a covariance matrix as an unknown")
    bearing = [*inference.model.ancestors(values), *(batch.target for batch in inference.model.likelihoods)]
    inference.validate(bearing)
    inference.note(range_provisos(inference, bearing))
    bounds = [All(AtMost(x.lower, at), AtMost(at, x.upper), x.dist.allows(at)) for x, at in values.items() if x.is_real]
    if (inside := settle(put(All(*checks, *bounds), values))) is S.Zero:
        raise Refusal("this point is outside the support, so the log of its density is minus infinity", "impossible")
    inference.note([part for part in conjuncts(inside) if symbols(part) and not unknowns(part)])
    joint = Mul(*(factor.expr for factor in factors))
    return inference.eliminator.resolve(Area(joint, *dict.fromkeys(hidden))), values


def _log_joint(inference: Inference, point: dict[Any, Any]) -> Expr:
    joint, values = joint_density(inference, point)
    value = settle(inference.eliminator.resolve(put(joint, values)))
    if value is S.Zero:
        raise Refusal("this point is outside the support, so the log of its density is minus infinity", "impossible")
    inference.note([*guards_of(value), *possible_if(value)])
    return log_of(value)


def _law(inference: Inference, args: Sequence[Any], only_discrete: bool) -> Any:
    whole = args[0] if len(args) == 1 and isinstance(args[0], Vector | Matrix) else None
    xs = whole.variables if isinstance(whole, Matrix) else [x for arg in args for x in _flat(arg)]
    if isinstance(whole, Vector) and not whole.dist.discrete:
        xs = [x for x in xs if isinstance(x, Variable)]  # the last share of a Dirichlet is fixed by the others
    prepared = [inference.prepared(x) for x in xs]
    if only_discrete and (wrong := [x for x, p in zip(xs, prepared, strict=True) if not is_discrete(p)]):
        raise InputError(f"{as_text(wrong[0])} is continuous, so it has no table; ask for posterior(…) or pdf(…, at)")
    names = [x.name if x.is_Symbol else f"x{j + 1}" if len(xs) > 1 else "x" for j, x in enumerate(xs)]
    partly = [law for law in (Marginal(inference, x) for x in prepared if not is_discrete(x)) if law.has_atoms]
    if partly and len(xs) == 1:
        return _mixed_law(partly[0], names[0])
    finite = all(combinations(x) < float("inf") and symbols(x) == unknowns(x) for x in prepared)
    if not only_discrete and len(xs) == 1 and not (finite and getattr(prepared[0], "values", True)):
        with inference.working():
            (q,), density = inference.marginal(xs, names)
            inference.ledger.notes["name"] = name = name_of(density, q)
        finite = finite and name is None
    if finite:
        table: dict[Any, Any] = {}
        for values, p in masses(inference, xs, names).items():
            row = table
            for value in values[:-1]:
                row = row.setdefault(value, {})
            row[values[-1]] = p
        return table
    kept, density = whole_density(inference, xs, names)
    name = (
        name_of(density, kept[0])
        if len(kept) == 1 and not whole
        else joint_name(density, kept, getattr(whole, "dist", None))
    )
    if len(kept) == 1 and _keeps_prior(inference, kept[0]):
        name = inference.model.dist(kept[0])
    if name is not None and hasattr(name, "support"):
        density = name.density(kept[0])
    elif len(kept) == 1:
        density = regrouped(without_idle_guards(density), kept[0])
    return Law(kept, tidy(density), name)


def _mixed_law(law: Marginal, name: str) -> Law:
    """A density with a Dirac spike for each atom, named as a mixture if its continuous part has a name."""
    if law.listed is None:
        raise OutOfReach("this distribution has too many point masses to write down; ask for cdf(…, at)")
    (q,), density = law.inference.marginal([law.x], [name])
    atoms = {at: tidy(mass) for at in law.in_order(law.listed) if (mass := law.mass_at(at)) is not S.Zero}
    parts: list[Distribution | None] = [*map(Point, atoms), *([] if law.is_discrete else [name_of(density, q)])]
    weights = [*atoms.values(), tidy(1 - Add(*atoms.values()))][: len(parts)]
    named = None if None in parts else parts[0] if len(parts) == 1 else Mixture(weights, parts)
    return Law([q], Add(tidy(density), *(mass * Dirac(q - at) for at, mass in atoms.items())), named)


def _keeps_prior(inference: Inference, x: Unknown) -> bool:
    """Whether a variable's distribution is the named one that it was declared with."""
    if not isinstance(x, Variable) or x.parents or x in inference.model.informed_set:
        return False
    return type(x.dist) in FAMILIES.values() and not isinstance(x.dist, Improper)


def _flat(arg: Any) -> list[Expr]:
    if isinstance(arg, list):
        return [x for row in arg for x in _flat(row)]
    return elements(arg) if columns(arg) else [arg]


# name: (the function, its arguments, how many of those may be left out)
QUERIES: dict[str, tuple[Callable[..., Any], str, int]] = {
    "P": (Inference.chance, "event", 0),
    "mean": (_mean, "x", 0),
    "E": (_mean, "x", 0),
    "var": (_var, "x", 0),
    "sd": (lambda inference, x: power(_var(inference, x, "standard deviation"), S.Half), "x", 0),
    "cov": (_cov, "x, y", 0),
    "corr": (_corr, "x, y", 0),
    "entropy": (entropy, "x", 0),
    "pdf": (_pdf, "x, at", 0),
    "cdf": (
        lambda inference, x, at: inference.chance(AtMost(_number(x, "a cdf"), _fixed(at, "the point of a cdf"))),
        "x, at",
        0,
    ),
    "quantile": (
        lambda inference, x, p: quantiles.quantile(inference, x, inference.model.convert(_fixed(p, "p"))),
        "x, p",
        0,
    ),
    "median": (lambda inference, x: quantiles.quantile(inference, x, S.Half), "x", 0),
    "interval": (_interval, "x, probability", 1),
    "hdi": (partial(_interval, shortest=True), "x, probability", 1),
    "mode": (mode, "x", 0),
    "map": (joint_modes.posterior_mode, "x", 0),
    "mle": (joint_modes.maximum_likelihood, "x", 0),
    "evidence": (_evidence, "", 0),
    "log_joint": (_log_joint, "point", 0),
    "pmf": (lambda inference, *args: _law(inference, args, True), "x, …", 0),
    "posterior": (lambda inference, *args: _law(inference, args, False), "x, …", 0),
}


def ask(
    inference: Inference, name: str, args: Sequence[Any], given: Expr | None = None, **options: Sequence[Expr]
) -> Any:
    """Run a query. A vector among its arguments gives a list of results. `options` go to the query's own function."""
    if given is None:
        return _ask(inference, name, args, [], options)
    return _ask(inference.given(resolved(given)), name, args, works_in(given), options)


def _ask(
    inference: Inference, name: str, args: Sequence[Any], inner: list[Work], options: dict[str, Sequence[Expr]]
) -> Any:
    """`inner` are the queries whose results stand in this one."""
    function, signature, optional = QUERIES[name]
    wanted = len(signature.split(", ")) if signature else 0
    if not (len(args) >= 1 if "…" in signature else wanted - optional <= len(args) <= wanted):
        raise InputError(f"write {name}({signature})" + (", and join events with `and`" if name == "P" else ""))
    if name != "log_joint":
        if not all(
            isinstance(arg, Expr) or isinstance(arg, list) and all(isinstance(row, Expr) for row in arg) for arg in args
        ):
            raise InputError(f"{name} takes variables and expressions of them, not a table or a distribution")
        inner = [*inner, *(work for arg in args if isinstance(arg, Expr) for work in works_in(arg))]
        args = [resolved(arg) if isinstance(arg, Expr) else arg for arg in args]
    if name == "P":
        args = [All(*(event_of(event) for event in _flat(args[0])))]
    elif "…" not in signature and name != "log_joint":
        for j, arg in enumerate(args):
            if isinstance(arg, list) or columns(arg):
                items = arg if isinstance(arg, list) else elements(arg)
                options = {"together": _flat(arg), **options} if name == "map" else options
                results = [_ask(inference, name, [*args[:j], item, *args[j + 1 :]], inner, options) for item in items]
                return Nested(results) if any(columns(result) for result in results) else vector_of(results)
    if name not in AS_DECLARED:
        inference = inference.about([x for arg in args for x in _flat(arg)])
    with inference.working() as ledger:
        work = Work("mean" if name == "E" else name, args, inference, ledger, inner)
        if name != "log_joint":
            require_real(inference, [x for arg in args for x in _flat(arg)])
        work.result = function(inference, *args, **options)
        if name not in ("evidence", "mle", "log_joint"):
            inference.note_posterior()
        elif name != "evidence":
            inference.note_possible()
        inference.note(conjuncts(inference.at_its_limit))
        if isinstance(work.result, Expr):
            inference.note_conditions(work.result)
            work.result = without_conditions(work.result)
    return _stand_ins(work, work.result, ())


def variables_of(listed: Any) -> list[Expr]:
    """Return the variables in an `over`, which is a variable, a vector, or a list of those."""
    if isinstance(listed, list | tuple):
        return [y for item in listed for y in variables_of(item)]
    if isinstance(listed, Vector) and not isinstance(listed, Plate):  # its last element may follow from the others
        return list(elements(listed))
    if isinstance(listed, Column):
        return variables_of(list(elements(listed)))
    if not isinstance(listed, Variable):
        raise InputError("over takes variables that are defined with ~, as in mle(tau^2, over=[mu, tau])")
    return [listed]


def _stand_ins(work: Work, result: Any, part: tuple[Any, ...]) -> Any:
    if isinstance(result, Law):
        result.work = work
        return result
    if isinstance(result, dict):
        return {key: _stand_ins(work, value, (*part, key)) for key, value in result.items()}
    if isinstance(result, list):
        return Column.of([_stand_ins(work, value, (j,)) for j, value in enumerate(result)])
    asked = Asked(work.name) if isinstance(result, Label) else Asked(work.name, real=True)
    asked.work, asked.value, asked.part = work, result, part
    return asked


def complemented(expr: Expr) -> Expr:
    """Turn 1 - P(A) into P(not A), which loses no digits."""

    def change(node: Expr) -> Expr | None:
        constant, rest = node.as_coeff_Add() if node.is_Add else (S.Zero, node)
        for term in Add.make_args(rest) if constant != 0 else ():
            weight, asked = term.as_coeff_Mul()
            if isinstance(asked, Asked) and asked.work.name in ("P", "cdf") and weight == -constant:
                event = asked.work.args[0] if asked.work.name == "P" else AtMost(*asked.work.args)
                return rest - term + constant * _ask(asked.work.inference, "P", [Not(event)], asked.work.inner, {})
        return None

    return transform(expr, change)
