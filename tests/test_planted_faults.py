"""Faults are planted in the rules, the routes, the tree and the typesetter, and none may reach a page unseen."""

from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal

import pytest
from page_models import MODELS, chains_of, derived, found_in
from proofreading import proofread
from sympy import Rational, S

import bayessym as bs
from bayessym.algebra.events import Not
from bayessym.distributions.continuous import Beta
from bayessym.distributions.multivariate import Dirichlet
from bayessym.exact.kernels import GammaKernel, NormalKernel
from bayessym.tree import forms
from bayessym.tree.displays import Chain, Claim, Sign, Solved, Table
from bayessym.working import conjugate
from bayessym.working.check import Checker, FalseLine, UncheckedLine
from bayessym.writing.brackets import Raw
from bayessym.writing.typeset import Typesetter

COIN = "p ~ Beta(2, 2)\nk ~ Binomial(10, p)\ndata k = 7\nask mean(p)"  # the posterior is Beta(9, 5)
SLIGHTLY = Rational(1001, 1000)
PAGES = ["beta", "symbols", "pareto", "bounded_cdf", "switched_prior", "regression", "truncated_normal", "dice"]


def coin():
    return bs.loads(COIN).derivation(digits=8)


@contextmanager
def changed(record, **values):
    """Change a record in place for a while, even if it is frozen."""
    saved = {name: getattr(record, name) for name in values}
    vars(record).update(values)
    try:
        yield
    finally:
        vars(record).update(saved)


def with_line(chain, j, form):
    lines = list(chain.lines)
    lines[j] = replace(lines[j], form=form)
    return changed(chain, lines=lines)


# Faults in the solver. The answer is then wrong too, so there must be no page at all.


def test_a_wrong_gamma_integral_in_the_rule(monkeypatch):
    part = GammaKernel.part

    def wrong(*args):
        value, converges = part(*args)
        return value * SLIGHTLY, converges

    monkeypatch.setattr(GammaKernel, "part", wrong)
    model = "r ~ Gamma(shape=2, rate=1)\nk ~ Poisson(r)\ndata k = 5\nask evidence()"
    with pytest.raises(FalseLine):
        bs.loads(model).derivation(digits=8).latex()


@pytest.mark.parametrize("question", ["mean(m)", "P(m > 1)"])
def test_a_wrong_gaussian_mean_in_the_rule(monkeypatch, question):
    match = NormalKernel.match

    def wrong(shape):
        kernel = match(shape)
        return replace(kernel, origin=kernel.origin + Rational(1, 100))

    monkeypatch.setattr(NormalKernel, "match", wrong)
    model = f"m ~ Truncated(Normal(0, 2), 0, inf)\ny ~ Normal(m, 1)\ndata y = [1, 2]\nask {question}"
    with pytest.raises(FalseLine):
        bs.loads(model).derivation(digits=8).latex()


# Faults in a route.


def test_a_wrong_posterior_in_every_route_leaves_the_answer_alone(monkeypatch):
    monkeypatch.setattr(conjugate, "with_formulas", lambda dist, xs, formulas: forms.Family(Beta(S(10), S(6)), xs))
    derivation = coin()
    assert "Beta}(10" not in derivation.latex()
    assert "found by computer" in derivation.markdown()
    assert [type(fault) for fault in derivation.worked.set_aside] == [FalseLine, FalseLine]


def test_a_wrong_posterior_in_the_first_route_sets_it_aside(monkeypatch):
    def wrong_once(dist, xs, formulas):
        monkeypatch.undo()
        return forms.Family(Beta(S(10), S(6)), xs)

    monkeypatch.setattr(conjugate, "with_formulas", wrong_once)
    derivation = coin()
    assert [type(fault) for fault in derivation.worked.set_aside] == [FalseLine]
    assert all(family.dist.given["alpha"] != 10 for family in found_in(derivation.worked.tree.steps, forms.Family))
    assert float(
        [line for chain in chains_of(derivation) for line in chain.lines if line.boxed][-1].form.value
    ) == pytest.approx(9 / 14)


# Faults in the finished tree.


def test_a_line_multiplied_by_a_little():
    derivation = coin()
    chain = chains_of(derivation)[-1]
    with with_line(chain, 0, forms.Times([chain.lines[0].form, SLIGHTLY])), pytest.raises(FalseLine):
        derivation.verify()


@pytest.mark.parametrize(
    ("model", "wrong"),
    [(COIN, Beta(S(10), S(6))), (MODELS["dirichlet"], Dirichlet([S(5), S(4), S(4)]))],
    ids=["beta", "dirichlet"],
)
def test_a_wrong_posterior_on_every_line_that_names_it(model, wrong):
    derivation = bs.loads(model).derivation(digits=8)
    chain = next(chain for chain in chains_of(derivation) if isinstance(chain.left, forms.Subject))
    family = forms.Family(wrong, chain.left.density.at)
    with changed(chain, lines=[replace(line, form=family) for line in chain.lines]), pytest.raises(FalseLine):
        derivation.verify()


def test_each_matrix_of_a_regression_doubled():
    derivation = derived("regression")
    blocks = found_in(derivation.worked.tree.steps, forms.Block)
    for block in blocks:
        doubled = [[2 * entry for entry in row] for row in block.value.rows]
        with changed(block.value, rows=doubled), pytest.raises(FalseLine):
            derivation.verify()
    assert len(blocks) >= 6


@pytest.mark.parametrize(
    "form",
    [forms.Frac(S.One, S.Zero), forms.Frac(S.Zero, S.Zero), Raw("1 + 1"), forms.Listed((S.One, S.One))],
    ids=["divided by zero", "zero over zero", "bare LaTeX", "a list"],
)
def test_a_line_with_no_value_is_not_passed(form):
    derivation = coin()
    with with_line(chains_of(derivation)[-1], 0, form), pytest.raises(UncheckedLine):
        derivation.verify()


def test_a_symbol_that_is_printed_as_something_other_than_its_value():
    derivation = coin()
    impostor = forms.defined(Rational(9, 14), look=forms.Plus([S.One, S.One]))
    with with_line(chains_of(derivation)[-1], 0, impostor), pytest.raises(FalseLine):
        derivation.verify()


# A fault in the typesetter.


def test_every_fraction_upside_down(monkeypatch):
    fraction = Typesetter.fraction
    assert proofread(coin()).misprints == []
    monkeypatch.setattr(Typesetter, "fraction", lambda self, top, bottom: fraction(self, bottom, top))
    assert proofread(coin()).misprints


# One fault at a time, in every place of a page.


def spoiled(valuer, form, variables=()):
    """A constant factor is no fault beside ∝, so there the factor depends on a variable."""
    if valuer.either(form) == 0:
        return SLIGHTLY - 1
    return forms.Times([form, 1 + variables[0] ** 2 / 1000 if variables else SLIGHTLY])


def in_lines(valuer, steps):
    for chain in found_in(steps, Chain):
        for j, line in enumerate(chain.lines):
            yield chain, with_line(chain, j, spoiled(valuer, line.form, chain.variables))


def in_left_sides(valuer, steps):
    for chain in found_in(steps, Chain):
        yield chain, changed(chain, left=spoiled(valuer, chain.left, chain.variables))


def in_ranges(valuer, steps):
    for chain in found_in(steps, Chain):
        if chain.where is not S.One:
            yield chain, changed(chain, where=Not(chain.where))


def in_signs(valuer, steps):
    for sign in found_in(steps, Sign):
        yield sign, changed(sign, is_positive=not sign.is_positive)


def in_equations(valuer, steps):
    for claim in found_in(steps, Solved):
        for x, at in claim.solution.items():
            yield claim, changed(claim, solution=claim.solution | {x: at * SLIGHTLY})


def in_cells(valuer, steps):
    for table in found_in(steps, Table):
        for column in table.columns:
            for j, cell in enumerate(column.cells):
                yield table, changed(column, cells=[*column.cells[:j], spoiled(valuer, cell), *column.cells[j + 1 :]])
            if column.total is not None:
                yield table, changed(column, total=spoiled(valuer, column.total))


def in_rounded_numbers(valuer, steps):
    for claim in found_in(steps, Claim):
        for rounded in found_in(claim, forms.Rounded):
            number = Decimal(rounded.text)
            yield claim, changed(rounded, text=str(number + Decimal(2).scaleb(number.as_tuple().exponent)).lower())


@pytest.fixture(scope="module")
def solutions():
    return {name: derived(name).worked for name in PAGES}


@pytest.mark.parametrize(
    ("plant", "least"),
    [
        (in_lines, 100),
        (in_left_sides, 50),
        (in_ranges, 8),
        (in_signs, 2),
        (in_equations, 2),
        (in_cells, 40),
        (in_rounded_numbers, 10),
    ],
)
def test_a_fault_in_any_one_place_is_caught(solutions, plant, least):
    planted, unseen = 0, []
    for name, worked in solutions.items():
        for facts, steps in worked.sections:
            for claim, fault in plant(worked.valuer, steps):
                planted += 1
                try:
                    with fault:
                        Checker(worked.valuer, facts, seed=1).steps([claim])
                    unseen.append((name, claim))
                except FalseLine:
                    continue
                except UncheckedLine:
                    if plant is not in_ranges:  # the opposite of a range may have no point in it
                        raise
    assert unseen == []
    assert planted >= least


def test_a_range_that_is_too_wide_is_caught():
    """The data rule out part of the range of the prior, and these formulas do not hold there."""
    derivation = derived("bounded_cdf")
    ranged = [chain for chain in chains_of(derivation) if chain.where is not S.One]
    for chain in ranged:
        with changed(chain, where=S.One), pytest.raises(FalseLine):
            derivation.verify()
    assert len(ranged) >= 2
