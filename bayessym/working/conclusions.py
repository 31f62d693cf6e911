"""Ending the chain of a mean or a probability."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from sympy import Expr, S

from bayessym.algebra.events import (
    Event,
    If,
    is_numeric,
)
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Line, Relation
from bayessym.tree.forms import (
    Cases,
    Form,
    Mean,
    Rounded,
    Times,
    forms_in,
    plain,
    times,
)
from bayessym.working.formulas import split_support
from bayessym.working.integrals import piecewise, shortest
from bayessym.working.legibility import fits, fitting
from bayessym.working.sheet import Found, Sheet


def concluded(sheet: Sheet, step: st.Step, chain: Chain, value: Expr) -> Found:
    sheet.add(step)
    return finished(sheet, chain, value)


def finished(sheet: Sheet, chain: Chain, value: Expr) -> Found:
    """End a chain. A formula that holds on one range has that beside it, and one that changes is written as cases."""
    changes = not is_numeric(plain(value)) and contains(value, Event) and not contains(value, DefiniteIntegral)
    if not changes or not fits(form := piecewise(value)):
        return sheet.found(chain, value)
    formula, support = split_support(value)
    if isinstance(form, Cases) and len(form.branches) == 1 and isinstance(only := form.branches[0][0], Expr):
        formula, support = only, form.branches[0][1]
    if not contains(formula, Event) and (isinstance(form, Cases) or support is not S.One):
        chain.where, form = support, formula * support
        lines = [replace(line, form=_without_indicator(line.form)) for line in chain.lines]
        chain.lines = [line for line in lines if not isinstance(line.form, Expr) or not contains(line.form, If)]
    chain.working = len(chain.lines)
    if chain.where is S.One:
        return Found(chain.left, value, form, chain.eq(form))
    return Found(chain.left, formula * support, form, chain.eq(formula))


def _without_indicator(form: Form) -> Form:
    if isinstance(form, Times):
        return times(*(factor for factor in form.factors if not isinstance(factor, Event)))
    return split_support(form)[0] if isinstance(form, Expr) else form


def combined(
    sheet: Sheet, step: type[st.Displayed], notation: Mean, each: Sequence[Found], formula: Callable[..., Form]
) -> Found:
    """A mean that is arithmetic on other means: first in notation, and then in their values."""
    chain = Chain(notation).eq(fitting(formula(*(found.notation if found.chain else found.form for found in each))))
    value = sheet.valuer.keeping_names(formula(*(found.value for found in each)))
    if fits(numbers := formula(*carried(sheet, each, formula, value))) and not _repeats_a_letter(numbers):
        chain.eq(numbers)
    return concluded(sheet, step(chain), chain, shortest(value))


def carried(sheet: Sheet, each: Sequence[Found], formula: Callable[..., Form], value: Expr) -> list[Form]:
    """Results as they enter a formula. Where digits cancel, they get enough for a reader to reach its value."""
    forms = [found.form for found in each]
    if not any(isinstance(form, Rounded) for form in forms) or not is_numeric(plain(value)):
        return forms
    enough = sheet.enough_digits([found.value for found in each], formula, value)
    return [
        new if isinstance(new, Rounded) or not isinstance(old, Rounded) else old
        for old, new in zip(forms, enough, strict=True)
    ]


def _repeats_a_letter(form: Form) -> bool:
    """Whether a product would read as x x."""
    letters = [one for one in forms_in(form) if isinstance(one, Unknown)] if isinstance(form, Times) else []
    return len(set(letters)) < len(letters)


def leads_to(sheet: Sheet, mark: int, left: Form, found: Found) -> bool:
    """If the steps since a mark end on the chain of a result, let that chain start from something equal to it."""
    if (chain := found.chain) is None or sheet.last_chains(mark) != [chain]:
        return False
    chain.lines.insert(0, Line(Relation.EQUALS, chain.left))
    chain.left, chain.working = left, None if chain.working is None else chain.working + 1
    return True
