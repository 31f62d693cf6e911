"""The gain or loss of each option in a decision: its name, and its table."""

from __future__ import annotations

from sympy import Expr

from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import in_order, unknowns
from bayessym.model.variables import domain
from bayessym.tree.steps import Aim
from bayessym.writing import notation
from bayessym.writing.page import Displays, Grid, Math, Page, Statements
from bayessym.writing.typeset import Typesetter

MOST_STATES = 8  # of a table of payoffs


def name_payoff(t: Typesetter, aim: Aim) -> None:
    """Call it L(a, θ) or U(a, θ), unless the model has a letter for it."""
    if aim.payoff is None:
        return
    general, (x,) = aim.payoff.general, aim.symbols
    letter = t.aliases.get(general) or t.names.fresh(*("LC" if aim.sense > 0 else "UV"))
    states = notation.variables(t, in_order(unknowns(general)))
    t.aliases[general] = f"{letter}({t.solid(x)}, {states})"
    for value, formula in aim.payoff.each.items():
        if unknowns(formula) and formula.args:
            t.aliases.setdefault(formula, f"{letter}({t.solid(value)}, {states})")


def show_payoff(page: Page, aim: Aim) -> None:
    if aim.payoff is None:
        return
    t, (x,), each = page.t, aim.symbols, aim.payoff.each
    name, key = t.aliases[aim.payoff.general], "payoff_loss" if aim.sense > 0 else "payoff_gain"
    (state, *others) = in_order(unknowns(aim.payoff.general))
    is_tabled = bool(each) and not others and (state.count or MOST_STATES + 1) <= MOST_STATES
    if not aim.payoff.is_listed:
        with t.spelling_out([aim.payoff.general]):
            formula = Displays([Statements([(name, "=", t(aim.payoff.general))])])
        page.say("formula_loss" if aim.sense > 0 else "formula_gain", formula=formula)
        if not is_tabled:
            return
    if not is_tabled:
        with t.spelling_out(each.values()):
            rows = [(name.replace(f"({t.solid(x)},", f"({t.solid(at)},", 1), "=", t(one)) for at, one in each.items()]
        page.say(key, name=Math(name), values=Displays([Statements(rows)]))
        return
    states: list[Expr] = [*map(to_sympy, domain(state))]
    heads = [name, *(f"{t.solid(state)} = {t.solid(at)}" for at in states)]
    body = [
        [f"{t.solid(x)} = {t.solid(value)}", *(t.inline(decided(substitute(formula, {state: at}))) for at in states)]
        for value, formula in each.items()
    ]
    page.say(key, name=Math(name), values=Displays([Grid([heads, *body])]))
