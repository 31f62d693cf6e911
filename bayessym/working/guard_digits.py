"""Guard digits: arithmetic on rounded numbers gets as many digits as a reader needs to reach its printed result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sympy import Expr, Rational, S

from bayessym.algebra.events import is_numeric
from bayessym.algebra.rewrite import TooLarge, substitute
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import symbols
from bayessym.distributions.base import leaves
from bayessym.errors import Refusal
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import with_numbers
from bayessym.numeric.pending import nesting, outermost
from bayessym.tree import forms
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Defined, Ends, Filled, Form, Rounded, Spelled, forms_in, plain, roundings_in
from bayessym.tree.steps import Step
from bayessym.working.legibility import is_simple
from bayessym.working.sheet import Sheet

MOST_GUARD_DIGITS = 6
Respelling = Callable[[Rounded], Form]


def add_guard_digits(sheet: Sheet, steps: Sequence[Step]) -> None:
    """Respell the rounded numbers of each chain whose arithmetic, as printed, would miss the number that ends it."""
    for chain in dict.fromkeys(one for one in forms_in(steps) if isinstance(one, Chain)):
        with suppress(Declined, Refusal, TooLarge):  # no more digits are to be had
            _guard(sheet, chain)


def _guard(sheet: Sheet, chain: Chain) -> None:
    last = _numbers_of(chain.lines[-1].form) if chain.lines else []
    results = [x.look if isinstance(x, Defined) and isinstance(x.look, Rounded) else x for x in last]
    if not all(isinstance(one, Rounded | Spelled | Rational) for one in results):
        return
    rough = {j: line.form for j, line in enumerate(chain.lines[:-1]) if _is_rough(sheet, line.form, len(results))}

    def holds(form: Form) -> bool:
        return all(_gives(sheet, *pair) for pair in zip(_numbers_of(form), results, strict=True))

    if all(map(holds, rough.values())):
        return
    for respelling in _respellings(sheet, roundings_in(list(rough.values()))):
        better = {j: _respelled_line(form, respelling) for j, form in rough.items()}
        if all(map(holds, better.values())):
            chain.lines = [replace(line, form=better.get(j, line.form)) for j, line in enumerate(chain.lines)]
            return


def _numbers_of(form: Form) -> list[Form]:
    """The numbers of a line: the ends of an interval, the parameters of a distribution, or the line itself."""
    match form:
        case Ends(lower, upper):
            return [lower, upper]
        case Filled(forms.Family() | Filled() as inner, values):
            return [Filled(one, values) for one in _numbers_of(inner)]
        case forms.Family(dist, _):
            return list(leaves(dist))
    return [form]


def _is_rough(sheet: Sheet, form: Form, count: int) -> bool:
    """Whether a line is plain arithmetic on numbers, some of them rounded, that gives `count` results."""
    ends = _numbers_of(form)
    if len(ends) != count or not roundings_in(form) or all(isinstance(one, Rounded) for one in ends):
        return False
    is_plain = all(
        isinstance(one, Expr | forms.Arithmetic | forms.Numeral | list | tuple | int | None) for one in forms_in(ends)
    )
    return is_plain and all(is_numeric(_as_read(sheet, one)) for one in ends)


def _respellings(sheet: Sheet, numbers: Sequence[Rounded]) -> Iterator[Respelling]:
    """Yield the exact fractions, if they are simple and already on the page, and then one more digit at a time."""
    shown = {
        one.value if isinstance(one, Spelled) else one
        for one in forms_in(sheet.steps)
        if isinstance(one, Spelled | Rational)
    }
    if all(is_simple(one.value) and one.value in shown for one in numbers):
        yield lambda number: number.value
    if all(nesting(integral) == 1 for one in numbers for integral in outermost(one.value, DefiniteIntegral)):
        yield from (partial(_longer, sheet, sheet.digits + more) for more in range(1, MOST_GUARD_DIGITS + 1))


def _longer(sheet: Sheet, digits: int, number: Rounded) -> Form:
    if number.figures >= digits or Rational(number.text) == number.value:
        return number
    return sheet.rounded(number.value, digits)


def _respelled_line(form: Form, respelling: Respelling) -> Form:
    """Respell the rounded numbers of a line, also where they are the looks of its symbols."""
    if isinstance(form, Ends):
        return Ends(*(_respelled_line(end, respelling) for end in _numbers_of(form)))
    named = (x for one in forms_in(form) if isinstance(one, Expr) for x in symbols(one) if isinstance(x, Defined))
    looks = {x: respelling(x.look) for x in named if isinstance(x.look, Rounded)}
    return Filled(_respelled(form, respelling), looks) if looks else _respelled(form, respelling)


def _respelled(form: Form, respelling: Respelling) -> Form:
    inner = partial(_respelled, respelling=respelling)
    match form:
        case Rounded():
            form = respelling(form)
        case Filled(whole, values):
            form = Filled(inner(whole), {x: inner(at) for x, at in values.items()})
        case forms.Times(factors, is_spaced):
            form = forms.Times([*map(inner, factors)], is_spaced)
        case forms.Plus(terms):
            form = forms.Plus([*map(inner, terms)])
        case forms.Minus(left, right):
            form = forms.Minus(None if left is None else inner(left), inner(right))
        case forms.Frac(first, second) | forms.Raised(first, second):
            form = type(form)(inner(first), inner(second))
    return form


def _as_read(sheet: Sheet, form: Form) -> Expr:
    """The value of a formula with each rounded number taken as it is printed."""
    value = sheet.valuer.keeping_names(_respelled(form, lambda number: Rational(number.text)))
    looks = {x: x.look for x in symbols(value) if isinstance(x, Defined) and isinstance(x.look, Rounded | Expr)}
    return with_numbers(plain(substitute(value, {x: _as_read(sheet, look) for x, look in looks.items()})))


def _gives(sheet: Sheet, formula: Form, result: Form) -> bool:
    """Whether a formula, as printed, rounds to a result. No more digits are asked than numbers have on the way."""
    if (wanted := sheet.valuer(result)) is S.Zero:
        return True
    if isinstance(result, Rounded) and result.figures <= sheet.digits:
        printed = result
    else:
        printed = sheet.rounded(_as_read(sheet, result) if isinstance(result, Rounded) else wanted)
    try:
        found = sheet.rounded(_as_read(sheet, formula), printed.figures)
    except (Declined, Refusal):  # every digit cancels
        return False
    return Rational(found.text) == Rational(printed.text)
