"""How probabilities, densities, means and queries are written. `t` is the typesetter, for their parts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sympy import Expr, S

from bayessym.algebra.events import Dirac, Equal, Event, If, Pick, conjuncts
from bayessym.algebra.symbols import Column, Held, Unknown, columns, contains, in_order, parts, size, symbols, unknowns
from bayessym.distributions.base import Range
from bayessym.distributions.multivariate import Dirichlet
from bayessym.model.joint import Data
from bayessym.model.variables import Matrix, Plate, Variable, Vector, is_discrete
from bayessym.tree import forms
from bayessym.tree.forms import Form, Given, Portion, Seen, StandIn
from bayessym.writing import operators
from bayessym.writing.brackets import PRODUCT, Printable, Raw, bracketed, elided
from bayessym.writing.densities import value_tex
from bayessym.writing.width import BREAK, unbroken, width

if TYPE_CHECKING:
    from bayessym.writing.typeset import Typesetter

DATA = "\\mathcal{D}"
MARK = "^{\\mathcal{N}}"  # of a value under the normal approximation
OPERATORS = {"var": "Var", "sd": "sd", "cov": "Cov", "corr": "Corr", "median": "median", "mode": "mode"}
OPERATORS |= {"map": "MAP", "entropy": "H"}
LEVELLED = {"quantile": "Q", "interval": "\\mathrm{CI}", "hdi": "\\mathrm{HDI}"}
WIDEST_SUBSCRIPT = 32.0  # points
LONGEST_EVENT = 12  # nodes
MOST_NAMED = 5  # variables or observations of one list that are all printed
USUAL_MASS = S(19) / 20


def variables(t: Typesetter, xs: Iterable[Form]) -> str:
    """List variables. The elements of a vector go by its name, when there are many."""
    xs = list(xs)
    owners = [x.part_of if isinstance(x, Variable) else None for x in xs]
    shown: dict[str, None] = {}
    for x, owner in zip(xs, owners, strict=True):
        if owner is not None and _goes_by_name(owner, sum(other is owner for other in owners)):
            shown[t.names.tex(owner.name)] = None
        else:
            shown[t.names.tex(x.name) if isinstance(x, Vector) else t.solid(x)] = None
    return ", ".join(tex or "\\dots" for tex in elided(list(shown), MOST_NAMED))


def _goes_by_name(owner: Vector | Matrix, listed: int) -> bool:
    """Whether so many elements are as good as the whole. The last share of a Dirichlet vector is no variable."""
    if isinstance(owner, Matrix):
        return True
    return listed == owner.length > 2 or isinstance(owner.dist, Dirichlet) and listed == owner.length - 1 > 1


def observations(t: Typesetter, seen: Sequence[Seen]) -> list[str]:
    """All the data are D, one part of them has its own label, and an event is spelled out."""
    seen = [t.same_as.get(one, one) for one in seen]
    is_all = t.has_data_symbol and set(t.seen) <= set(seen)
    shown = [_observation(t, one) for one in seen if not (is_all and one in t.seen)]
    return [tex or "\\dots" for tex in elided(shown, MOST_NAMED)] + [DATA] * is_all


def _observation(t: Typesetter, seen: Seen) -> str:
    if isinstance(seen, Portion):
        return variables(t, seen.members)
    if isinstance(seen, Equal) and isinstance(seen.args[1], Held):
        return t.solid(seen.args[1])
    seen = t.as_events.get(seen, seen)
    if isinstance(seen, Data):
        samples = [one for one in t.seen if isinstance(one, Data) and one not in t.as_events]
        t.labelled[seen] = f"{DATA}_{{{samples.index(seen) + 1}}}"
        return t.labelled[seen]
    with t.spelling_out(()):
        return operators.condition(t, seen)


def bar(t: Typesetter, given: Given) -> str:
    with t.behind_a_bar(given.held):
        shown = [*([variables(t, in_order(given.held))] if given.held else []), *observations(t, given.seen)]
    return f" {BREAK}\\mid " + f",{BREAK}\\, ".join(shown) if shown else ""


def _has_mass(seen: Seen) -> bool:
    """Whether an observation has a probability, and not a density."""
    if isinstance(seen, Data):
        target = seen.target[0] if isinstance(seen.target, list) else seen.target
        values = seen.draws.values
        if target.dist.discrete or not isinstance(values, Column) or isinstance(values, Plate):
            return target.dist.discrete
        return all(isinstance(entry, Range) for entry in values.stored)
    equations = (event for event in conjuncts(seen) if isinstance(event, Equal))
    return all(x.dist.discrete if isinstance(x, Vector) else is_discrete(x) for event in equations for x in event.args)


def _mean(t: Typesetter, form: forms.Mean) -> str:
    g, given = form.of, bar(t, form.given)
    if isinstance(g, Event) or g in (0, 1) and not form.given.held:
        value = g.args[1] if isinstance(g, Equal) else None
        if isinstance(value, StandIn) and value.subject == g.args[0] and not value.is_named:
            return t.chance + bracketed(t(value) + given)
        return t.chance + bracketed(operators.condition(t, g) + given)
    if not isinstance(g, Dirac):
        return "\\mathrm{E}" + bracketed(t(g) + given, "[", "]")
    gap = g.args[0]
    if at := [q for q in symbols(gap) if isinstance(q, StandIn) and q.subject is not None and q.subject - q == gap]:
        return _density(t, at[:1], given)
    rest, x = gap.as_independent(
        *(x for x in unknowns(gap) if isinstance(x, Variable) and x not in form.given.held), as_Add=True
    )
    return t.density + bracketed(f"{t(x)} = {t(-rest)}" + given)


def _density(t: Typesetter, at: Sequence[Unknown], given: str) -> str:
    """Where the argument is a letter of its own, the notation says whose density it is."""
    sign, (x, *others) = t.chance if all(x.discrete for x in at) else t.density, at
    if others or not isinstance(x, StandIn) or not x.is_named or x.subject is None:
        return sign + bracketed(variables(t, at) + given)
    with t.spelling_out(()):
        subject, below = t.solid(x.subject), t.small(x.subject)
    if x.discrete:
        return sign + bracketed(f"{subject} = {t(x)}{given}")
    return (f"{sign}_{{{below}}}" if width(below) < WIDEST_SUBSCRIPT else sign) + bracketed(t(x) + given)


def _query(t: Typesetter, form: forms.Query) -> str:
    name, args, given = form.name, form.args, bar(t, form.given)
    if name == "log_joint":
        point = [f"{t.names.tex(x.name)} = {value_tex(t, at)}" for x, at in args]
        return f"\\log {t.density}" + bracketed(",\\ ".join([*point, *observations(t, form.given.seen)]))
    if name == "pdf":
        return (t.chance if is_discrete(args[0]) else t.density) + bracketed(f"{t(args[0])} = {t(args[1])}" + given)
    if name in LEVELLED:
        t.used[name] = None
        level = t.level(args[1] if len(args) > 1 else USUAL_MASS)
        end = f"_{{{t.word(('lower', 'upper')[form.part[0]])}}}" if form.part else ""
        return f"{LEVELLED[name]}_{{{level}}}" + bracketed(t(args[0]) + given, "[", "]") + end
    if name == "normal_approx":
        return _marked(t, t(args[0]))
    if f"sign_{name}" in t.words:
        return _from_the_catalogue(t, name, args, given)
    subject = ", ".join(_subject(t, x) for x in args)
    if name == "mle":
        is_own = set(form.given.seen) == set(t.seen)
        t.used.update({"mle_over": None} if form.over else {})
        below = f"_{{{variables(t, form.over)}}}" if form.over else ""
        return "\\mathrm{MLE}" + below + bracketed(subject + ("" if is_own else given), "[", "]")
    return f"\\mathrm{{{OPERATORS[name]}}}" + bracketed(subject + given, "[", "]")


def _subject(t: Typesetter, x: Printable) -> str:
    return t.names.tex(x.name) if isinstance(x, Vector) else t(x)


def _from_the_catalogue(t: Typesetter, name: str, args: Sequence[Printable], given: str) -> str:
    """A query's sign has #1 for its first argument, and so on, and #0 for its condition."""
    t.used[name] = None
    if name == "limit":  # its sign reaches over a product, and no farther
        args = [Raw(t(args[0], PRODUCT)), *args[1:]]
    shown = [given, *(operators.condition(t, x) if isinstance(x, Event) else _subject(t, x) for x in args)]
    key = f"sign_{name}_{len(args)}" if f"sign_{name}_{len(args)}" in t.words else f"sign_{name}"
    return re.sub(r"#(\d)", lambda match: shown[int(match[1])], t.words[key])


def _marked(t: Typesetter, tex: str) -> str:
    """Put the mark of the normal approximation on the operator of some notation."""
    t.used["normal_approx"] = None
    return re.sub(r"^[^([]*?(?=\\[Bb]ig|[([])", lambda sign: sign[0].removesuffix(MARK) + MARK, tex, count=1)


def approximated_in(t: Typesetter, form: Form | list[Form]) -> list[Unknown]:
    """The variables in some notation that belong to a normal approximation."""
    exprs = (one for one in forms.forms_in(form) if isinstance(one, Expr)) if t.approximated else ()
    return [x for expr in exprs for x in unknowns(forms.plain(expr)) if x in t.approximated]


def notation(t: Typesetter, form: forms.Mean | forms.Observed | forms.Density | forms.Subject | forms.Query) -> str:
    """What is said of a normal approximation is given the data that it rests on, and bears its mark."""
    if isinstance(form, forms.Subject) or not (xs := approximated_in(t, form)):
        return _unmarked(t, form)
    if isinstance(form, forms.Query) and not all(isinstance(arg, Expr) for arg in form.args):  # they are notation too
        return _unmarked(t, form)
    given = Given(t.approximated[xs[0]], form.given.held).seeing(*form.given.seen)
    return _marked(t, _unmarked(t, replace(form, given=given)))


def _unmarked(t: Typesetter, form: forms.Mean | forms.Observed | forms.Density | forms.Subject | forms.Query) -> str:
    match form:
        case forms.Mean():
            return _mean(t, form)
        case forms.Observed(seen, given):
            sign = t.chance if all(map(_has_mass, seen)) else t.density
            return sign + bracketed(f",{BREAK}\\, ".join(observations(t, seen)) + bar(t, given))
        case forms.Density(_, at, given):
            return _density(t, at, bar(t, given))
        case forms.Subject(density):
            subject = variables(t, density.subjects)
            subject = f"({subject})" if ", " in subject and len(density.subjects) > 1 else subject
            data = [seen for x in approximated_in(t, density) for seen in t.approximated[x]]
            return unbroken(subject) + bar(t, Given((), density.given.held).seeing(*data, *density.given.seen))
    return _query(t, form)


def is_listed(seen: Expr) -> bool:
    """Whether an event is short enough to stand behind every bar."""
    is_plain = all(type(node) is not If for node in parts(seen, If | Pick)) and not contains(seen, Pick)
    return not columns(seen) and is_plain and len(symbols(seen)) <= 3 and size(seen) <= LONGEST_EVENT
