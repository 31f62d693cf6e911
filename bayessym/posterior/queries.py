"""The queries. Each returns symbols that stand for its results, so that arithmetic on them can be shown and checked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar

from sympy import Add, Expr, Mul, S, log, oo

from bayessym.algebra.events import All, AtMost, Dirac, Equal, Event, If, Less, Not, Pick, conjuncts
from bayessym.algebra.guards import by_cases, without_idle_guards
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import substitute, transform
from bayessym.algebra.signs import assuming, decided, logs_by_primes
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral, power
from bayessym.algebra.symbols import (
    Column,
    Deferred,
    Held,
    Label,
    Quantity,
    Unknown,
    columns,
    contains,
    in_order,
    size,
    symbols,
    unknowns,
)
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, vector_of
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Improper, Mixture, Point
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.exact.family_recognition import joint_name, name_of
from bayessym.exact.range_splitting import regrouped
from bayessym.model.convert import Nested, event_of
from bayessym.model.variables import Matrix, Plate, Variable, Vector, combinations, is_discrete
from bayessym.posterior import joint_modes, quantiles
from bayessym.posterior.conditions import guards_of, nonzero_provisos, possible_if, without_conditions
from bayessym.posterior.constants import NumericConstant, as_constant
from bayessym.posterior.domains import require_real
from bayessym.posterior.entropy import log_of
from bayessym.posterior.inference import Inference, Provenance
from bayessym.posterior.joint_tables import masses
from bayessym.posterior.marginal import Marginal, whole_density
from bayessym.posterior.marginal_mode import mode
from bayessym.posterior.moments import expectation
from bayessym.posterior.point_density import density_at
from bayessym.posterior.ranges import range_provisos
from bayessym.posterior.shortest_intervals import hdi

USUAL_MASS = S(19) / 20


@dataclass(eq=False)
class QueryRecord:
    """One query on single values, and all that went into its result."""

    name: str
    args: Sequence[Any]
    inference: Inference
    provenance: Provenance
    inner: list[QueryRecord]
    result: Any = None
    written: Sequence[Any] = ()  # the arguments, with the symbols of other queries still in them
    written_condition: Expr | None = None  # the same of the condition, where it holds other queries
    held: Sequence[Expr] = ()  # the variables after the bar, where they are not in the inference's own condition
    definition: Expr | None = None  # the result in terms of other queries
    options: Mapping[str, Any] = field(default_factory=dict)
    released: frozenset[Expr] = frozenset()  # the symbols of inner results whose variables have taken their place

    @property
    def with_inner(self) -> list[QueryRecord]:
        return list(dict.fromkeys([self, *(work for one in self.inner for work in one.with_inner)]))

    @property
    def conditions(self) -> list[Expr]:
        """What must hold of the symbols for the result to stand."""
        own = [
            part for event in (*self.provenance.conditions, *self.inference.model.facts) for part in conjuncts(event)
        ]
        inner = [event for work in self.inner for event in work.conditions if self.released.isdisjoint(symbols(event))]
        return [event for event in (*own, *inner) if self.provenance.bound.isdisjoint(symbols(event))]


class Asked(Quantity):
    """Stands for the result of a query, or for one `part` of it."""

    work: QueryRecord
    value: Expr
    part: Any = None


@dataclass(eq=False)
class Law:
    """A whole distribution: its density in terms of `variables`, and its name if it has one."""

    variables: Sequence[Unknown]
    density: Expr
    name: Distribution | None
    work: Any = None


def works_in(expr: Expr) -> list[QueryRecord]:
    return [x.work for x in in_order(symbols(expr)) if isinstance(x, Asked)]


def resolved(expr: Expr) -> Expr:
    return substitute(expr, {x: x.value for x in symbols(expr) if isinstance(x, Asked)})


def _released(expr: Expr) -> Expr:
    """Put the results in. One that is a function of a held variable becomes random."""
    return substitute(
        expr, {x: substitute(x.value, {s: s.of for s in _held_in(x)}) for x in symbols(expr) if isinstance(x, Asked)}
    )


def _held_in(expr: Expr) -> frozenset[Held]:
    results = (x.value for x in symbols(expr) if isinstance(x, Asked))
    return frozenset(s for result in results for s in symbols(result) if isinstance(s, Held))


def takes_labels(x: Expr) -> bool:
    if isinstance(x, If | Pick):
        return any(map(takes_labels, x.args[1:] if isinstance(x, If) else x.args[2::2]))
    return isinstance(x, Label) or isinstance(x, Quantity) and not x.is_real


def _number(x: Expr, query: str) -> Expr:
    if takes_labels(x):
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
    if (
        x == y and isinstance(x, Event) and contains(both, DefiniteIntegral)
    ):  # P(A) - P(A)² would cancel where A is nearly certain
        return both * expectation(inference, Not(x), what)
    return both - expectation(inference, x, what) * expectation(inference, y, what)


def _var(inference: Inference, x: Expr, word: str = "variance") -> Expr:
    return simplified(_cov(inference, x, x, f"the {word} of {as_text(x)}"))


def _corr(inference: Inference, x: Expr, y: Expr) -> Expr:
    spread = _var(inference, x) * _var(inference, y)
    if spread is S.Zero:
        raise Refusal("the correlation is undefined, since one of the two has no variance", "undefined")
    inference.provenance.conditions.update(dict.fromkeys(nonzero_provisos(spread)))
    return simplified(_cov(inference, x, y)) / power(spread, S.Half)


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
    return [_quantile(inference, x, level) for level in ((1 - mass) / 2, (1 + mass) / 2)]


def _quantile(inference: Inference, x: Expr, p: Expr) -> Expr:
    p = inference.model.convert(_fixed(p, "p"))
    try:
        return quantiles.quantile(inference, x, p)
    except OutOfReach:
        if not inference.setting.defers or Marginal(inference, x).has_atoms:
            raise
    later = _deferred(*ends(x))
    later.level, later.cdf = p, lambda at: ask(inference, "cdf", [x, at])
    return later


def _deferred(lower: Expr, upper: Expr) -> Deferred:
    later = Deferred("result", real=True)
    later.lower, later.upper = lower, upper
    return later


def require_proper(inference: Inference) -> None:
    improper = [x.name for x in inference.model.informed if not x.dist.proper]
    if improper:
        raise Refusal(
            f"there is no evidence under the improper prior of {improper[0]}, which is only known up to a constant",
            "improper",
        )


def _evidence(inference: Inference) -> Expr:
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
    if (inside := decided(substitute(All(*checks, *bounds), values))) is S.Zero:
        raise Refusal("this point is outside the support, so the log of its density is minus infinity", "impossible")
    inference.note([part for part in conjuncts(inside) if symbols(part) and not unknowns(part)])
    joint = Mul(*(factor.expr for factor in factors))
    return inference.integrator.resolve(DefiniteIntegral(joint, *dict.fromkeys(hidden))), values


def _log_joint(inference: Inference, point: dict[Any, Any]) -> Expr:
    joint, values = joint_density(inference, point)
    value = decided(inference.integrator.resolve(substitute(joint, values)))
    if value is S.Zero:
        raise Refusal("this point is outside the support, so the log of its density is minus infinity", "impossible")
    inference.note([*guards_of(value), *possible_if(value)])
    return log_of(value)


def _law(inference: Inference, args: Sequence[Any], only_discrete: bool) -> Any:
    whole = args[0] if len(args) == 1 and isinstance(args[0], Vector | Matrix) else None
    xs = whole.variables if isinstance(whole, Matrix) else [x for arg in args for x in flat(arg)]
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
            inference.provenance.notes["name"] = name = name_of(density, q)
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


def _keeps_prior(inference: Inference, x: Unknown) -> bool:
    """Whether a variable's distribution is the named one that it was declared with."""
    if not isinstance(x, Variable) or x.parents or x in inference.model.informed_set:
        return False
    return type(x.dist) in FAMILIES.values() and not isinstance(x.dist, Improper)


def flat(arg: Any) -> list[Expr]:
    if isinstance(arg, list):
        return [x for row in arg for x in flat(row)]
    return elements(arg) if columns(arg) else [arg]


class Reads(Enum):
    """What a query takes for its arguments."""

    VALUES = auto()  # expressions, of which a vector gives a list of results
    VECTORS = auto()  # expressions and whole vectors
    EVENTS = auto()
    DISTRIBUTIONS = auto()
    POINT = auto()  # a value for each variable
    QUESTION = auto()  # first a function that asks it of a posterior


@dataclass(frozen=True)
class Query:
    """`function(inference, *args)` returns an expression, a list, a table or a `Law`.

    An expression in the results of other queries is this one's definition, which a derivation shows.
    """

    function: Callable[..., Any]
    signature: str
    optional: int = 0  # how many arguments may be left out
    reads: Reads = Reads.VALUES
    needs_posterior: bool = True
    averages: bool = False  # over a variable after the bar, which it takes as `held`
    as_declared: bool = False  # it is about the model as it was written, so nothing is pooled or approximated
    needs_text: bool = False  # it reads its question again, before any simplifying by the variables' ranges
    spread: Callable[[Inference, Sequence[Any]], Any] | None = None  # answers in its place, unless it returns None


QUERIES: dict[str, Query] = {
    "P": Query(Inference.chance, "event", reads=Reads.EVENTS),
    "mean": Query(_mean, "x"),
    "E": Query(_mean, "x"),
    "var": Query(_var, "x"),
    "sd": Query(lambda inference, x: power(_var(inference, x, "standard deviation"), S.Half), "x"),
    "cov": Query(_cov, "x, y"),
    "corr": Query(_corr, "x, y"),
    "pdf": Query(_pdf, "x, at"),
    "cdf": Query(
        lambda inference, x, at: inference.chance(AtMost(_number(x, "a cdf"), _fixed(at, "the point of a cdf"))),
        "x, at",
    ),
    "quantile": Query(_quantile, "x, p"),
    "median": Query(partial(_quantile, p=S.Half), "x"),
    "interval": Query(_interval, "x, probability", 1),
    "hdi": Query(partial(_interval, shortest=True), "x, probability", 1),
    "mode": Query(mode, "x"),
    "map": Query(joint_modes.posterior_mode, "x", as_declared=True),
    "mle": Query(joint_modes.maximum_likelihood, "x", needs_posterior=False, as_declared=True),
    "evidence": Query(_evidence, ""),
    "log_joint": Query(_log_joint, "point", reads=Reads.POINT, needs_posterior=False, as_declared=True),
    "pmf": Query(lambda inference, *args: _law(inference, args, True), "x, …", reads=Reads.VECTORS),
    "posterior": Query(lambda inference, *args: _law(inference, args, False), "x, …", reads=Reads.VECTORS),
}
Function = TypeVar("Function", bound=Callable[..., Any])


def query(signature: str, **traits: Any) -> Callable[[Function], Function]:
    """Add a function to the queries, under its own name. `traits` are the other fields of `Query`."""

    def register(function: Function) -> Function:
        QUERIES[function.__name__] = Query(function, signature, **traits)
        return function

    return register


def ask(inference: Inference, name: str, args: Sequence[Any], given: Expr | None = None, **options: Any) -> Any:
    """Run a query. A vector among its arguments gives a list of results. `options` go to the query's own function."""
    own = QUERIES[name]
    wanted = len(own.signature.split(", ")) if own.signature else 0
    if not (len(args) >= 1 if "…" in own.signature else wanted - own.optional <= len(args) <= wanted):
        raise InputError(f"write {name}({own.signature})" + (", and join events with `and`" if name == "P" else ""))
    if own.reads in (Reads.VALUES, Reads.VECTORS, Reads.EVENTS) and not all(map(_is_value, args)):
        raise InputError(f"{name} takes variables and expressions of them, not a table or a distribution")
    inner = [] if given is None else works_in(given)
    written = given if inner else None
    given = None if given is None else _released(given)
    _require_almost_surely(inference, inner)
    if inference.setting.approximation and own.reads is not Reads.QUESTION:
        inference, (args, given, options) = _approximated(inference, name, args, given, options)
    return _ask(inference if given is None else inference.given(given), name, args, written, options)


def _is_value(arg: Any) -> bool:
    return isinstance(arg, Expr) or isinstance(arg, list) and all(isinstance(row, Expr) for row in arg)


def _approximated(
    inference: Inference, name: str, args: Sequence[Any], given: Expr | None, options: dict[str, Any]
) -> tuple[Inference, Any]:
    """Return the model that approximates this one for a query, and the query's arguments in its variables."""
    assert inference.setting.approximation is not None
    own = QUERIES[name]
    if own.reads is Reads.DISTRIBUTIONS or name == "evidence" and given is None:
        return inference, (args, given, options)
    if name == "evidence" or not own.needs_posterior or own.as_declared and name != "map":
        raise InputError(f"normal_approx stands in for the posterior, and this {name}(…) asks about more than that")
    args = [_released(arg) if isinstance(arg, Expr) else arg for arg in args]
    values = [*(x for arg in args for x in flat(arg)), *(one.value for one in options.get("held", ()))]
    view = inference.setting.approximation.view(inference, values if given is None else [*values, *flat(given)])
    return view, view.setting.restated([args, given, options])


def _ask(inference: Inference, name: str, args: Sequence[Any], written: Expr | None, options: dict[str, Any]) -> Any:
    """`written` is the inference's condition in terms of queries, if it holds any."""
    own, inner = QUERIES[name], [] if written is None else works_in(written)
    if own.spread and (results := own.spread(inference, args)) is not None:
        return results
    if own.reads is Reads.EVENTS:
        args = [All(*map(event_of, flat(arg))) for arg in args]
    elif own.reads is Reads.VALUES and (len(args) == 1 or "…" not in own.signature):
        for j, arg in enumerate(args):
            if isinstance(arg, list) or columns(arg):
                items = arg if isinstance(arg, list) else elements(arg)
                options = {"together": flat(arg), **options} if name == "map" else options
                results = [_ask(inference, name, [*args[:j], item, *args[j + 1 :]], written, options) for item in items]
                return Nested(results) if any(columns(result) for result in results) else vector_of(results)
    formulas = [arg for arg in args if isinstance(arg, Expr)]
    in_args = [work for arg in formulas for work in works_in(arg)]
    work = QueryRecord(
        "mean" if name == "E" else name, args, inference, Provenance(), [*inner, *in_args], None, args, written
    )
    work.held, work.options = [one.value for one in options.get("held", ())], options
    if own.reads is not Reads.QUESTION:
        work.args = [_released(arg) if isinstance(arg, Expr) else arg for arg in args]
        work.released = frozenset().union(*map(_held_by, work.inner))
        _require_almost_surely(inference, in_args)
    values = [x for arg in work.args if _is_value(arg) for x in flat(arg)]
    work.inference = inference if own.as_declared else inference.about([*values, *work.held])
    if inference.setting.only_states:
        work.result = Law((), S.One, None) if name in ("pmf", "posterior") else _unworked(work)
        return _stand_ins(work, work.result, ())
    try:
        _run(work, own, [] if own.reads is Reads.QUESTION else values)
    except OutOfReach as refusal:
        work.result = _instead(work, values, refusal)
    return _stand_ins(work, work.result, ())


def _held_by(work: QueryRecord) -> frozenset[Held]:
    return frozenset(s for event in work.conditions for s in symbols(event) if isinstance(s, Held))


def _run(work: QueryRecord, own: Query, values: Sequence[Expr]) -> None:
    inference = work.inference
    is_likelihood = own.as_declared and not own.needs_posterior
    with inference.working(work.provenance), inference.without_posterior() if is_likelihood else nullcontext():
        if own.needs_posterior or own.reads is Reads.VALUES:
            require_real(inference, values)
        work.result = own.function(inference, *work.args, **work.options)
        if isinstance(work.result, Expr) and works_in(work.result):
            work.definition, work.inner = work.result, [*work.inner, *works_in(work.result)]
            work.result = shortest(resolved(work.definition))
        if own.needs_posterior and work.name != "evidence":
            inference.note_posterior()
        inference.note(conjuncts(inference.at_its_limit))
        if isinstance(work.result, Expr):
            inference.note_conditions(work.result)
            work.result = without_conditions(work.result)


def shortest(value: Expr) -> Expr:
    """Sums of logs, as entropies are, often shrink once those of rationals are taken apart."""
    return (
        min(simplified(value), simplified(logs_by_primes(value)), key=size)
        if contains(value, log)
        else simplified(value)
    )


def _instead(work: QueryRecord, values: Sequence[Expr], refusal: OutOfReach) -> Any:
    """Return what stands for a result while numbers are yet to come. If none are, raise the first cause."""
    setting = work.inference.setting
    if setting.unchosen:
        factors = (factor.expr for factor in work.inference.stated.factors(*values))
        setting.require_chosen(frozenset().union(*map(symbols, (*values, *factors))))
    if not setting.defers or work.name in ("pmf", "posterior"):
        raise refusal
    return _unworked(work)


def _unworked(work: QueryRecord) -> Any:
    is_interval = work.name in ("interval", "hdi")
    return [_deferred(*range_of(work)) for _ in range(2)] if is_interval else _deferred(*range_of(work))


def range_of(work: QueryRecord) -> tuple[Expr, Expr]:
    """Return numbers between which a query's result lies, whatever the values of the symbols."""
    if work.name in ("P", "cdf", "corr"):
        return S.NegativeOne if work.name == "corr" else S.Zero, S.One
    if work.name in ("var", "sd", "pdf", "evidence", "kl", "information", "bayes_factor"):
        return S.Zero, oo
    if work.name not in ("mean", "median", "quantile", "interval", "hdi", "mode", "map"):
        return -oo, oo
    return ends(with_ranges((work.written or work.args)[0]))


def with_ranges(formula: Expr) -> Expr:
    """Put in each query's place a symbol that has only its range."""
    return substitute(formula, {x: _deferred(*range_of(x.work)) for x in symbols(formula) if isinstance(x, Asked)})


def _require_almost_surely(inference: Inference, inner: Sequence[QueryRecord]) -> None:
    """A formula in a held variable may stand for a random value only if its provisos are sure to be met."""
    for event in dict.fromkeys(event for work in inner for event in work.conditions):
        if any(isinstance(s, Held) for s in symbols(event)):
            random = substitute(event, {s: s.of for s in symbols(event) if isinstance(s, Held)})
            view = inference.about([random])
            with view.working():
                if not view.vanishes(decided(view.chance(Not(random)))):
                    raise OutOfReach(
                        f"an inner query has a formula only where {as_text(event, 200)}, which need not hold"
                    )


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


def _stand_ins(work: QueryRecord, result: Any, part: tuple[Any, ...]) -> Any:
    if isinstance(result, Law):
        result.work = work
        return result
    if isinstance(result, dict):
        return {key: _stand_ins(work, value, (*part, key)) for key, value in result.items()}
    if isinstance(result, list):
        return Column.of([_stand_ins(work, value, (j,)) for j, value in enumerate(result)])
    return stand_in(work, result, part)


def stand_in(work: QueryRecord, result: Expr, part: tuple[Any, ...] = ()) -> Asked:
    asked = Asked(work.name) if takes_labels(result) else Asked(work.name, real=True)
    asked.work, asked.value, asked.part = work, result, part
    return asked


def complemented(expr: Expr) -> Expr:
    """Turn 1 - P(A) into P(not A), which loses no digits."""

    def change(node: Expr) -> Expr | None:
        constant, rest = node.as_coeff_Add() if node.is_Add else (S.Zero, node)
        for term in Add.make_args(rest) if constant != 0 else ():
            weight, asked = term.as_coeff_Mul()
            is_chance = isinstance(asked, Asked) and asked.work.name in ("P", "cdf") and not asked.work.held
            if is_chance and weight == -constant:
                own = asked.work
                event = own.written[0] if own.name == "P" else AtMost(*own.written)
                return rest - term + constant * _ask(own.inference, "P", [Not(event)], own.written_condition, {})
        return None

    return transform(expr, change)
