"""The opening of a derivation: the variables and their distributions."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from sympy import Expr, Symbol, oo

from bayessym.algebra.events import All, AtMost, Equal, Event, If, Less, Pick
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.symbols import Column, Letter, Option, Probability, columns, contains, in_order, size, symbols
from bayessym.algebra.vectors import element, elements, length
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.composed import ITSELF, Improper, Jeffreys
from bayessym.distributions.continuous import Normal
from bayessym.distributions.discrete import Bernoulli, Binomial, Categorical
from bayessym.distributions.multivariate import Dirichlet
from bayessym.model.draws import Draws
from bayessym.model.variables import Declared, Matrix, Plate, Variable, Vector, domain, lineage
from bayessym.writing import notation, operators
from bayessym.writing.brackets import Raw
from bayessym.writing.densities import law_tex, value_tex
from bayessym.writing.names import clean, is_word
from bayessym.writing.page import PROPTO, SIM, Displays, Grid, Math, Page, Paragraph, Statements
from bayessym.writing.typeset import Typesetter
from bayessym.writing.width import BREAK, unbroken

if TYPE_CHECKING:
    from bayessym.posterior.problem import Declaration, Problem

MOST_ROWS, MOST_CELLS, MOST_TABLES = 30, 16, 8
LONGEST_WORD, MOST_VALUES = 10, 6  # of a finite variable that keeps its name
MOST_SIZE = 150  # of a definition that is printed
Row = tuple[str, str, str]


def give_letters(t: Typesetter, problem: Problem) -> list[tuple[str, str]]:
    """Give a letter to each name that is a word, unless it is a short one for a few cases. Return the pairs."""
    for name in _squared_names(problem):
        t.names.set_squared(name)
    wishes: dict[str, list[str]] = {}
    for d in problem.declarations:
        x = d.value[0] if isinstance(d.value, list) and d.value and not isinstance(d.value, Matrix) else d.value
        is_shown = isinstance(x, Matrix) or isinstance(x, Expr) and symbols(x)
        if is_word(d.name) and is_shown and not _keeps_its_word(d.name, x):
            wishes.setdefault(d.name, _wishes(d.name, x))
    pairs = []
    for name, own in wishes.items():  # left_rate and right_rate are λ₁ and λ₂
        alike = [other for other in wishes if wishes[other][0] == own[0] and len(own[0]) > 1]
        numbered = [f"{own[0]}{alike.index(name) + 1}"] if len(alike) > 1 else []
        pairs.append((t.names.rename(name, *numbered, *own), name.replace("_", " ")))
    return pairs


def _squared_names(problem: Problem) -> list[str]:
    """The names such as sigma2 that stand in a variance, where there is no sigma or sigma1 beside them."""
    dists = (d.value.written for d in problem.declarations if isinstance(d.value, Variable | Vector))
    variances = (dist.given.get("var") for dist in dists if isinstance(dist, Normal))
    squares = {x.name for variance in variances if isinstance(variance, Expr) for x in symbols(variance)}
    names = [d.name for d in problem.declarations]
    return [
        name
        for name in names
        if name in squares
        and re.fullmatch(r"\D+2", name)
        and {name[:-1], name[:-1] + "1"}.isdisjoint(names)
        and not is_word(name)
    ]


def _keeps_its_word(name: str, x: object) -> bool:
    """A short word stays for an event, a list of numbers, or a variable with a few values that is no count."""
    if len(name) > LONGEST_WORD or "_" in name:
        return False
    if isinstance(x, Variable):
        is_count = isinstance(x.dist, Binomial) and x.count != 2  # it stands in exponents
        return not is_count and (x.values is not None or 0 < (x.count or 0) <= MOST_VALUES)
    return isinstance(x, Event) or isinstance(x, Column) and x.numeric


def _wishes(name: str, x: object) -> list[str]:
    """Letters by custom: θ for a chance, λ for a rate, μ for a mean, and else an initial."""
    dist = x.dist if isinstance(x, Variable | Vector | Matrix) else None
    is_continuous = dist is not None and not dist.discrete
    is_in_unit = isinstance(x, Variable | Vector) and (x.lower, x.upper) == (0, 1)
    is_chance = is_continuous and (isinstance(dist, Dirichlet) or is_in_unit)
    words = name.lower().split("_")
    custom = ["theta", "phi", "rho"] * is_chance + ["lambda", "nu", "rho"] * (is_continuous and "rate" in words)
    custom += ["mu"] * (is_continuous and "mean" in words) + ["sigma"] * (is_continuous and "sd" in words)
    custom += ["L", "C"] * bool({"loss", "cost"} & set(words)) + ["U", "V"] * bool({"payoff", "utility"} & set(words))
    if match := re.fullmatch("([a-z])(new|next|rep|pred|obs|true)", name):  # ynew is y with new below
        custom.insert(0, f"{match[1]}_{match[2]}")
    initials = [word[0] for word in words if re.match("[abcghkmrstuvwxyz]|num|n$", word)]  # n is for a number of things
    return [*custom, *initials, *(letter.upper() for letter in initials if letter != "z"), *"xywstrk"]


def model_section(page: Page, problem: Problem, letters: Sequence[tuple[str, str]], apart: Sequence[Expr]) -> None:
    """The definitions that are set `apart` are left to the caller."""
    t = page.t
    for note in problem.notes:
        page.show(Paragraph([clean(note)]))
    page.heading(page.runs("model"))
    if letters:
        page.say(
            "write_letters",
            letters=[tuple(page.runs("letter_for", letter=Math(tex), name=name)) for tex, name in letters],
        )
    _symbols(page, problem)
    rows: list[Row] = []
    tables: list[Variable] = []
    every = [d for d in problem.declarations if not (isinstance(d.value, Expr) and d.value in apart)]
    for declaration in every if len(every) <= MOST_ROWS else [*every[:20], None, every[-1]]:
        rows += [("", "", "\\vdots")] if declaration is None else _rows(t, problem, declaration, tables)
    if rows:
        page.say("the_model", rows=Displays([Statements(rows)]))
    for x in tables[:MOST_TABLES]:
        _table(page, x)
    roots = [x for x in problem.variables if isinstance(x, Variable | Plate) and not lineage(x.written.symbols)]
    if 1 < len(roots) <= 6:
        page.say("independent", names=[Math(t.solid(x)) for x in roots])
    if simplices := [x for x in problem.variables if isinstance(x, Vector) and isinstance(x.dist, Dirichlet)]:
        page.say("sum_to_one", x=[Math(t.names.tex(x.name)) for x in simplices[:4]])
    if any(isinstance(x.written, Jeffreys) for x in problem.variables):
        page.say("jeffreys_prior")


def name_definitions(t: Typesetter, problem: Problem) -> None:
    """Let each expression that the model has named be printed as that name."""
    for d in problem.declarations:
        value = d.value
        if isinstance(value, Matrix):
            for (i, row), j in itertools.product(enumerate(value), range(len(value))):
                t.aliases.setdefault(elements(row)[j], t.names.tex(f"{d.name}[{i + 1},{j + 1}]"))
        elif isinstance(value, Vector) and _ends_in_a_formula(value):
            t.aliases[value.entry(value.length - 1)] = t.names.tex(f"{d.name}[{value.length}]")
        elif d.kind not in ("random", "symbol") and isinstance(value, Expr) and value.args and symbols(value):
            t.aliases.setdefault(value, t.names.tex(d.name, t.index if columns(value) else None))
            for i in range(count if (count := length(value) or 0) <= 100 else 0):
                if (entry := element(value, i)).args and symbols(entry):
                    t.aliases.setdefault(entry, t.names.tex(f"{d.name}[{i + 1}]"))


def _ends_in_a_formula(x: Vector) -> bool:
    """Whether the last element follows from the others, as that of shares that sum to 1 does."""
    if isinstance(x.dist, Dirichlet) and x.length > 1:
        return True
    return not isinstance(x, Plate) and bool(x.entry(x.length - 1).args)


RANGES = {"positive": "> 0", "probability": "\\in (0, 1)", "count": "\\in \\{0, 1, 2, \\dots\\}"}


def _kind(x: Symbol) -> str:
    probability = isinstance(x, Probability) or getattr(x, "upper", None) == 1
    return "count" if x.is_integer else "probability" if probability else "positive" if x.is_positive else "real"


def _symbols(page: Page, problem: Problem) -> None:
    made = [d.value for d in problem.declarations if d.kind == "symbol"]
    for x in (x for x in made if isinstance(x, Option)):
        page.say("symbols_listed", name=x, values=Math(page.t.listing(x.values, 12)))
    made = [x for x in made if not isinstance(x, Option)]
    if chosen := [x for decision in problem.decisions for x in decision.symbols if x in made]:
        ranges = [Math(f"{page.t(x)} {RANGES[_kind(x)]}") for x in chosen if _kind(x) in RANGES]
        page.say("symbols_chosen" + "_real" * (not ranges), names=chosen, ranges=ranges)
    made = [x for x in made if x not in chosen]
    for kind in ("real", "positive", "probability", "count"):
        if own := [x for x in made if _kind(x) == kind and not isinstance(x, Letter)]:
            page.say(f"symbols_{kind}" + "_one" * (len(own) == 1), names=own)
    if letters := [Math(f"{page.t(x)} = {page.t.inline(x.value)}") for x in made if isinstance(x, Letter)]:
        page.say("letters", values=letters)
    if problem.assumptions:
        page.say("assume", facts=[Math(operators.condition(page.t, event)) for event in problem.assumptions])


def _rows(t: Typesetter, problem: Problem, d: Declaration, tables: list[Variable]) -> list[Row]:
    value = d.value
    if d.is_chain or d.kind == "random" and isinstance(value, list) and not isinstance(value, Matrix):
        return _chain_rows(t, problem, d, tables)
    if d.kind == "random" and isinstance(value, Variable | Vector | Matrix):
        return _random(t, value, tables)
    if d.kind == "symbol" or isinstance(value, dict | Distribution | Draws):
        return []
    if isinstance(value, list):
        used = (getattr(c, "name", "") for x in problem.variables for c in x.written.symbols)
        return (
            [(t.names.tex(d.name), "=", value_tex(t, value))] if any(n.startswith(f"{d.name}[") for n in used) else []
        )
    if not isinstance(value, Expr):
        return [(t.names.tex(d.name), "=", value_tex(t, value))]
    if isinstance(value, Column):
        return [list_row(t, t.names.tex(d.name), value)]
    if not symbols(value):  # its number stands wherever it is used
        return []
    rows, name = unnamed_lists(t, columns(value)), t.names.tex(d.name, t.index if columns(value) else None)
    with t.spelling_out([value, *_named_later(problem, d)]):
        return [*rows, (name, "=", t(value) if size(value) <= MOST_SIZE else "\\dots")]


def _named_later(problem: Problem, d: Declaration) -> set[Expr]:
    """The expressions that get their first name below a declaration, and so cannot go by it there."""
    place = next((j for j, other in enumerate(problem.declarations) if other is d), len(problem.declarations))
    before, after = (
        {other.value for other in some if isinstance(other.value, Expr) and other.value.args}
        for some in (problem.declarations[:place], problem.declarations[place:])
    )
    return after - before


def _chain_rows(t: Typesetter, problem: Problem, d: Declaration, tables: list[Variable]) -> list[Row]:
    """The first elements of a chain, and the last."""
    start, rows = d.detail if isinstance(d.detail, int) else 0, []
    for j in range(len(d.value)) if len(d.value) <= 3 else (0, 1, None, len(d.value) - 1):
        own = None if j is None else type(d)(d.kind, f"{d.name}[{start + j + 1}]", d.value[j])
        rows += [("", "", "\\vdots")] if own is None else _rows(t, problem, own, tables)
    return rows


def list_row(t: Typesetter, name: str, column: Column) -> Row:
    count = f"\\quad {BREAK}({column.length}{t.word('values')})" if column.length > MOST_ROWS else ""
    return name, "=", value_tex(t, column) + count


def unnamed_lists(t: Typesetter, held: Sequence[Symbol]) -> list[Row]:
    """Give letters to the lists that were written in place."""
    rows = []
    for column in held:
        if isinstance(column, Column) and not column.name and column not in t.aliases:
            rows.append(list_row(t, t.letter_of(column), column))
    return rows


def name_lists(t: Typesetter, problem: Problem) -> None:
    for x in problem.variables:
        for name, value in x.written.given.items():
            if isinstance(value, Column) and not value.name and not _name_by_index(t, problem, value):
                t.letter_of(value, x.written.letter(name))


def _name_by_index(t: Typesetter, problem: Problem, column: Column) -> bool:
    """Set the elements of θ that a list g picks as θ with gᵢ below."""
    picked = [] if column.numeric else elements(column)
    members = [x for x in picked if isinstance(x, Variable)]
    plate = members[0].part_of if members else None
    if not isinstance(plate, Plate) or len(members) < len(picked) or any(x.part_of is not plate for x in members):
        return False
    for d in problem.declarations:
        if isinstance(d.value, Column) and d.value.numeric and elements(d.value) == [x.position + 1 for x in members]:
            t.aliases[column] = t.names.tex(plate.name, t.names.tex(d.name, t.index))
    return column in t.aliases


def parents_of(dist: Distribution) -> list[Variable | Vector]:
    """The random variables and vectors in a distribution, those that stand inside its lists included."""
    return in_order(_random_among(dist.symbols))


def _random_among(found: Iterable[Symbol]) -> set[Variable | Vector]:
    held: set[Variable | Vector] = set()
    for x in found:
        if isinstance(x, Variable | Vector):
            held.add(x)
        elif isinstance(x, Column) and not x.numeric:
            held |= _random_among(y for entry in x.stored if isinstance(entry, Expr) for y in symbols(entry))
    return held


def _is_tabled(x: Variable) -> bool:
    """Whether a finite variable's probabilities are best shown as a table."""
    dist, parents = x.written, parents_of(x.written)
    counts = [p.count for p in parents if isinstance(p, Variable) and p.count is not None]
    if not isinstance(dist, Categorical | Bernoulli) or len(counts) < len(parents) or "[" in x.name:
        return False
    rows = math.prod(counts)
    chooses = any(contains(leaf, If | Pick) for leaf in leaves(dist))
    if isinstance(dist, Categorical):
        return rows <= MOST_CELLS and len(domain(x)) <= 3 * MOST_CELLS and (chooses or len(domain(x)) > 3)
    return rows <= MOST_CELLS and chooses and (len(parents) > 1 or rows > 2)


def _random(t: Typesetter, x: Declared, tables: list[Variable]) -> list[Row]:
    dist = x.written
    rows = unnamed_lists(t, in_order(dist.symbols))
    name = t.solid(x) if isinstance(x, Variable | Plate) else t.names.tex(x.name)
    parents = (
        notation.variables(t, parents_of(dist))
        if not isinstance(x, Plate)
        else ", ".join(t.solid(y) for y in in_order(dist.symbols) if _random_among([y]))
    )
    each = f",{BREAK}\\quad {t.index} = 1, \\dots, {x.length}" if isinstance(x, Plate) else ""
    left = f"{name} \\mid {parents}" if parents else name
    if isinstance(dist, Improper) and isinstance(x, Expr):
        ends = All(*((AtMost if dist.discrete else Less)(*pair) for pair in ((dist.lower, x), (x, dist.upper))))
        where = f",{BREAK}\\quad {operators.condition(t, ends)}" if (dist.lower, dist.upper) != (-oo, oo) else ""
        formula = f"\\sqrt{{\\mathcal{{I}}({name})}}" if isinstance(dist, Jeffreys) else t(dist.formula(x))
        return [
            *rows,
            (f"{t.chance if dist.discrete else t.density}({left})", PROPTO, formula + where + each),
        ]
    if isinstance(x, Variable) and _is_tabled(x):
        tables.append(x)
        return rows
    if (
        isinstance(dist, Categorical)
        and isinstance(x, Variable)
        and len(dist.table) <= 3
        and not any(contains(w, If | Pick) for w in dist.weights)
    ):
        bar = f" \\mid {parents}" if parents else ""
        chances = [
            (f"{t.chance}({unbroken(operators.condition(t, Equal(x, value)))}{bar})", t(w / dist.total))
            for value, w in dist.table.items()
        ]
        return [
            *rows,
            (chances[0][0], "=", f",{BREAK}\\quad ".join([chances[0][1], *(" = ".join(pair) for pair in chances[1:])])),
        ]
    with t.filling({ITSELF: Raw(name)}):
        return [*rows, (left, SIM, law_tex(t, dist) + each)]


def _table(page: Page, x: Variable) -> None:
    t, dist, parents = page.t, x.written, [p for p in parents_of(x.written) if isinstance(p, Variable)]
    cases = [
        dict(zip(parents, map(to_sympy, values), strict=True)) for values in itertools.product(*map(domain, parents))
    ]
    heads = [", ".join(t.solid(value) for value in case.values()) for case in cases]
    listed = notation.variables(t, parents)
    if isinstance(dist, Bernoulli):
        page.say("table_bernoulli", x=x, parents=parents)
        chance = f"{t.chance}({t.solid(x)} = 1 \\mid {listed})"
        page.show(Grid([[listed, *heads], [chance, *(t.inline(substitute(dist.p, case)) for case in cases)]]))
        return
    assert isinstance(dist, Categorical)
    is_normalised = all(substitute(dist.total, case) == 1 for case in cases)
    page.say(
        ("table_probabilities" if is_normalised else "table_weights") + "_given" * bool(parents), x=x, parents=parents
    )
    body = [
        [
            ", ".join(f"{t.solid(p)} = {t.solid(v)}" for p, v in case.items())
            or t.word("probability" if is_normalised else "weight"),
            *(t.inline(substitute(weight, case)) for weight in dist.weights),
        ]
        for case in cases
    ]
    page.show(Grid([[t.solid(x), *map(t.solid, dist.values or ())], *body]))
